//! An executor with no threads and no queue.

use crate::{Executor, Job, Rejected};

/// Runs each job at once, on the thread that submits it. As with [`Job::run`], the panic of a job
/// that has no handle unwinds into the caller.
///
/// ```
/// use workcrew_task::*;
/// assert!(InlineExecutor::new().submit(|| 42)?.is_finished());
/// # Ok::<(), TaskError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[doc(alias = "directExecutor")]
pub struct InlineExecutor;

impl InlineExecutor {
    /// The executor, which has no state.
    pub const fn new() -> Self {
        Self
    }
}

impl Executor for InlineExecutor {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        job.run();
        Ok(())
    }
}
