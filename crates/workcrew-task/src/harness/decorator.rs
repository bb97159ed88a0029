//! Applying a user's function to each job once, however often the job is offered.

use std::fmt;
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::HeldJob;
use crate::Job;
use crate::job::Extra;
use crate::raw::Task;

/// A user's function that an executor applies to each job, once.
pub struct Decorator {
    id: NonZero<u32>,
    function: Box<dyn Fn(Job) -> Job + Send + Sync>,
}

impl Decorator {
    /// A decorator that applies `earlier`, if there is one, and then `function`.
    pub fn new(
        earlier: Option<Self>,
        function: impl Fn(Job) -> Job + Send + Sync + 'static,
    ) -> Self {
        static ISSUED: AtomicU32 = AtomicU32::new(0);
        Self {
            id: NonZero::<u32>::MIN.saturating_add(ISSUED.fetch_add(1, Relaxed)),
            function: match earlier {
                None => Box::new(function),
                Some(earlier) => Box::new(move |job| function((earlier.function)(job))),
            },
        }
    }

    /// Decorates the job, unless this decorator has had it.
    pub fn apply(&self, job: Job) -> Job {
        if job.task().is_some_and(|task| self.has_had(task)) || job.is_cancelled() {
            return job;
        }
        let job = (self.function)(job).into_task();
        if !job.task.set_first_decorator(self.id) {
            job.task.add(Extra::DecoratedBy(self.id));
        }
        Job(job.into())
    }

    fn has_had(&self, task: &Task) -> bool {
        let is_mine = |extra: &Extra| matches!(extra, Extra::DecoratedBy(id) if *id == self.id);
        (task.first_decorator())
            .is_some_and(|first| first == self.id || task.trailer().extras.iter().any(is_mine))
    }
}

impl fmt::Debug for Decorator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decorator").finish_non_exhaustive()
    }
}
