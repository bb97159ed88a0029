//! Submitting a task with options.

use std::fmt;

use crate::harness::{self, Admit};
use crate::job::{Settings, task_options};
use crate::{Executor, Job, JobBuilder, Rejected, SubmitAsync, TaskHandle};

/// Options for one task, from [`ExecutorExt::task`](crate::ExecutorExt::task).
///
/// ```
/// use std::time::Duration;
/// use workcrew_task::*;
///
/// let pool = InlineExecutor::new();
/// let request = CancelToken::new();
/// let task = pool.task().name("GET /users").run_within(Duration::from_secs(2)).token(&request);
/// assert_eq!(task.submit(|| 200)?.join()?, 200);
/// # Ok::<(), TaskError>(())
/// ```
#[must_use = "nothing runs until `execute` or `submit`"]
pub struct TaskBuilder<'a, E: ?Sized> {
    executor: &'a E,
    settings: Settings,
}

impl<'a, E: Executor + ?Sized> TaskBuilder<'a, E> {
    #[inline]
    pub(crate) fn new(executor: &'a E) -> Self {
        let settings = Settings::default();
        Self { executor, settings }
    }

    task_options!();

    /// Submits `closure` with no handle.
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    #[inline]
    pub fn execute(self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
        self.executor.execute_job(self.into_job().build(closure))
    }

    /// Submits `closure`, and returns a handle to its result.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.task().priority(5).submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    #[inline]
    pub fn submit<T, F>(self, closure: F) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let executor = self.executor;
        let (job, handle) = self.into_job().build_with_handle(closure);
        executor.execute_job(job).map(|()| handle)
    }

    /// As [`ExecutorExt::try_execute`](crate::ExecutorExt::try_execute).
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused. The policy is not asked.
    pub fn try_execute(self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
        harness::submit(self.executor, self.into_job().build(closure), Admit::Try)
    }

    /// As [`ExecutorExt::try_submit`](crate::ExecutorExt::try_submit).
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.task().priority(5).try_submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused. The policy is not asked.
    pub fn try_submit<T, F>(self, closure: F) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let executor = self.executor;
        let (job, handle) = self.into_job().build_with_handle(closure);
        harness::submit(executor, job, Admit::Try).map(|()| handle)
    }

    /// As [`ExecutorExt::submit_async`](crate::ExecutorExt::submit_async). If the task expires or is
    /// cancelled while it waits for room, the future gives its handle, which says so.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// futures::executor::block_on(async {
    ///     assert_eq!(pool.task().priority(5).submit_async(|| 42).await?.await?, 42);
    ///     Ok::<(), Box<dyn std::error::Error>>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit_async<T, F>(self, closure: F) -> SubmitAsync<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let executor = self.executor;
        let (job, handle) = self.into_job().build_with_handle(closure);
        SubmitAsync::new(executor, job, handle)
    }

    #[inline]
    fn into_job(self) -> JobBuilder {
        let settings = self.settings;
        JobBuilder { settings }
    }
}

impl<E: ?Sized> fmt::Debug for TaskBuilder<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskBuilder").field(&self.settings).finish()
    }
}
