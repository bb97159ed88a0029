//! Submitting to a thread pool without owning it.

use std::fmt;
use std::sync::Arc;

use workcrew_task::{Executor, Job, Rejected};

use super::dispatch::Dispatcher;

/// Submits to a thread pool without keeping it open. This is what a task should capture.
///
/// Once the pool has shut down or been dropped, submissions are refused. A spawner kept by the
/// pool's own hooks or policy keeps the pool's memory, though not its threads.
#[derive(Clone)]
pub struct Spawner {
    pub(super) dispatcher: Arc<Dispatcher>,
}

/// The ways to submit that only thread pools have. The type needs a field `dispatcher`.
macro_rules! submission_methods {
    ($($name:ident),*) => {$(
        impl $name {
            /// As `execute`, but a refusal comes straight back: the policy is not asked.
            ///
            /// # Errors
            /// Hands the job back unrun if the pool is full or shut down, or cannot start a thread
            /// that it needs.
            #[inline]
            pub fn try_execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
                self.dispatcher.try_execute(Job::new(closure))
            }

            /// As `submit`, but a refusal comes straight back: the policy is not asked.
            ///
            /// # Errors
            /// As [`try_execute`](Self::try_execute).
            #[inline]
            pub fn try_submit<T, F>(&self, closure: F) -> Result<$crate::TaskHandle<T>, Rejected<Job>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                let (job, handle) = Job::with_handle(closure);
                self.dispatcher.try_execute(job).map(|()| handle)
            }

            /// As `submit`, but awaits room instead of asking the policy: back-pressure for async
            /// code, on any runtime.
            pub fn submit_async<T, F>(&self, closure: F) -> $crate::SubmitAsync<T>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                $crate::SubmitAsync::new(self.dispatcher.pool.clone(), closure)
            }
        }

        impl Executor for $name {
            #[inline]
            fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
                self.dispatcher.execute(job)
            }
        }
    )*};
}
pub(super) use submission_methods;

submission_methods!(Spawner);

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner")
            .field(&self.dispatcher.pool)
            .finish()
    }
}
