//! What an executor must provide.

mod builder;
mod ext;
mod inline;
mod manual;
mod retry;
mod scheduler;
#[cfg(feature = "stream")]
mod stream;
mod submit_async;

use std::sync::Arc;
use std::time::Duration;

pub use builder::TaskBuilder;
pub use ext::ExecutorExt;
pub use inline::InlineExecutor;
pub use manual::ManualExecutor;
pub use scheduler::{Scheduler, SchedulerExt};
#[cfg(feature = "stream")]
pub use stream::TaskStream;
pub use submit_async::SubmitAsync;

use crate::harness::Backend;
use crate::{Job, Rejected};

/// Something that runs jobs. [`ExecutorExt`](crate::ExecutorExt) builds everything else on this.
///
/// Any method added later will have a default.
///
/// ```
/// use workcrew_task::{Executor, ExecutorExt, Job, Rejected};
///
/// struct ThreadPerJob;
///
/// impl Executor for ThreadPerJob {
///     fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
///         std::thread::spawn(|| job.run());
///         Ok(())
///     }
/// }
/// assert_eq!(ThreadPerJob.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Executor: Send + Sync {
    /// Takes `job`, to run it or to drop it.
    ///
    /// ```
    /// use workcrew_task::{Executor, InlineExecutor, Job};
    ///
    /// let pool = InlineExecutor::new();
    /// let (job, handle) = Job::with_handle(|| 6 * 7);
    /// pool.execute_job(job)
    ///     .unwrap_or_else(|refused| refused.into_task().run());
    /// assert_eq!(handle.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_core::prelude::*;
/// use workcrew_task::ExecutorService;
///
/// let pool = ThreadPoolExecutor::builder().build()?;
/// futures::executor::block_on(async {
///     fn stop(service: &dyn ExecutorService) {
///         service.shutdown();
///         if !service.await_termination(Duration::from_secs(30)) {
///             eprintln!("{} tasks never ran", service.shutdown_now().len());
///         }
///     }
///     stop(&pool);
///     Ok::<(), Box<dyn std::error::Error>>(())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait ExecutorService: Executor {
    /// Refuses new tasks from now on, and returns at once. Accepted tasks still run.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let accepted = pool.submit(|| 42)?;
    /// pool.shutdown();
    /// assert!(pool.execute(|| ()).is_err());
    /// assert_eq!(accepted.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn shutdown(&self);

    /// Shuts down, signals the token of every running task, and returns the queued jobs in queue
    /// order. Jobs that borrow from a scope are dropped instead.
    ///
    /// A returned job settles its handle when it is run, resubmitted or dropped. If one of the
    /// executor's workers waits for it before that, it is cancelled, so that the worker can end.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// for job in pool.shutdown_now() {
    ///     eprintln!("{} never ran", job.name());
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "shutdownNow")]
    fn shutdown_now(&self) -> Vec<Job>;

    /// Waits at most `timeout` for termination. If true, every thread the executor started has
    /// exited; thread-local destructors may overrun the time-out. On Windows, those destructors
    /// also hold up the start and exit of every other thread in the process.
    ///
    /// On one of the executor's own workers it is false at once.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// futures::executor::block_on(async {
    ///     pool.shutdown();
    ///     assert!(pool.await_termination(Duration::from_secs(30)));
    ///     Ok::<(), Box<dyn std::error::Error>>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "awaitTermination")]
    fn await_termination(&self, timeout: Duration) -> bool;

    /// Shuts down and waits for termination. On one of the executor's own workers it does not wait.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let task = pool.submit(|| 42)?;
    /// pool.close();
    /// assert!(task.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn close(&self) {
        self.shutdown();
        self.await_termination(Duration::MAX);
    }

    /// Whether new tasks are refused.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.shutdown();
    /// assert!(pool.is_shutdown());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "isShutdown")]
    fn is_shutdown(&self) -> bool;

    /// Whether the executor has shut down and all its work has ended.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// pool.close();
    /// assert!(pool.is_terminated());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
