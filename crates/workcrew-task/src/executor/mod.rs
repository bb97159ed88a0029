//! What an executor must provide.

mod builder;
mod ext;
mod inline;
mod manual;
mod scheduler;
mod submit_async;

use std::sync::Arc;
use std::time::Duration;

pub use builder::TaskBuilder;
pub use ext::ExecutorExt;
pub use inline::InlineExecutor;
pub use manual::ManualExecutor;
pub use scheduler::{Scheduler, SchedulerExt};
pub use submit_async::SubmitAsync;

use crate::seam::Backend;
use crate::{Job, Rejected};

/// Something that runs jobs. [`ExecutorExt`](crate::ExecutorExt) builds everything else on this.
///
/// Any method added later will have a default.
pub trait Executor: Send + Sync {
    /// Takes `job`, to run it or to drop it.
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>>;

    /// The other ways into one of workcrew's own executors. Not part of the stable API.
    #[doc(hidden)]
    #[inline]
    fn __backend(&self) -> Option<&dyn Backend> {
        None
    }
}

/// An executor that can be shut down. Its state only moves forward: running, shut down, terminated.
///
/// Any method added later will have a default.
pub trait ExecutorService: Executor {
    /// Refuses new tasks from now on, and returns at once. Accepted tasks still run.
    fn shutdown(&self);

    /// Shuts down, signals the token of every running task, and returns the queued jobs in queue
    /// order. Jobs that borrow from a scope are dropped instead.
    ///
    /// A returned job settles its handle when it is run, resubmitted or dropped.
    #[doc(alias = "shutdownNow")]
    fn shutdown_now(&self) -> Vec<Job>;

    /// Waits at most `timeout` for termination. If true, every thread the executor started has
    /// exited; thread-local destructors may overrun the time-out.
    ///
    /// On one of the executor's own workers it is false at once.
    #[doc(alias = "awaitTermination")]
    fn await_termination(&self, timeout: Duration) -> bool;

    /// Shuts down and waits for termination. On one of the executor's own workers it does not wait.
    fn close(&self) {
        self.shutdown();
        self.await_termination(Duration::MAX);
    }

    /// Whether new tasks are refused.
    #[doc(alias = "isShutdown")]
    fn is_shutdown(&self) -> bool;

    /// Whether the executor has shut down and all its work has ended.
    #[doc(alias = "isTerminated")]
    fn is_terminated(&self) -> bool;
}

macro_rules! through_pointer {
    ($($pointer:ty),*) => {$(
        impl<E: Executor + ?Sized> Executor for $pointer {
            #[inline]
            fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
                (**self).execute_job(job)
            }
            #[inline]
            fn __backend(&self) -> Option<&dyn Backend> {
                (**self).__backend()
            }
        }

        impl<E: Scheduler + ?Sized> Scheduler for $pointer {
            fn schedule_job(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>> {
                (**self).schedule_job(delay, job)
            }
            fn now(&self) -> std::time::Instant {
                (**self).now()
            }
        }

        impl<E: ExecutorService + ?Sized> ExecutorService for $pointer {
            fn shutdown(&self) {
                (**self).shutdown();
            }
            fn shutdown_now(&self) -> Vec<Job> {
                (**self).shutdown_now()
            }
            fn await_termination(&self, timeout: Duration) -> bool {
                (**self).await_termination(timeout)
            }
            fn close(&self) {
                (**self).close();
            }
            fn is_shutdown(&self) -> bool {
                (**self).is_shutdown()
            }
            fn is_terminated(&self) -> bool {
                (**self).is_terminated()
            }
        }
    )*};
}

through_pointer!(&E, Box<E>, Arc<E>);
