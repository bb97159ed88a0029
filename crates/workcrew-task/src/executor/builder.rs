//! Submitting a task with options.

use std::fmt;
use std::time::Duration;

use super::retry;
use crate::harness::{self, Admit};
use crate::job::{Settings, task_options};
use crate::{Executor, Job, JobBuilder, Rejected, Scheduler, SubmitAsync, TaskHandle};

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

    /// As [`SchedulerExt::submit_after`](crate::SchedulerExt::submit_after). A
    /// [`start_within`](Self::start_within) counts from when the task is due.
    ///
    /// ```
    /// use std::time::Duration;
    /// use workcrew_task::{ExecutorExt, ManualExecutor};
    ///
    /// let (manual, minute) = (ManualExecutor::new(), Duration::from_secs(60));
    /// let reminder = manual.task().name("reminder").submit_after(minute, || "time is up")?;
    /// manual.advance(minute);
    /// assert_eq!(reminder.join()?, "time is up");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    #[doc(alias = "delayedExecutor")]
    pub fn submit_after<T, F>(
        mut self,
        delay: Duration,
        closure: F,
    ) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        E: Scheduler,
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.settings.start_within = self.settings.start_within.saturating_add(delay);
        let executor = self.executor;
        let (job, handle) = self.into_job().build_with_handle(closure);
        executor.schedule_job(delay, job).map(|()| handle)
    }

    /// Submits `attempt`, and again after each of `delays` for as long as it fails. The handle gives
    /// the first `Ok` or the last `Err`.
    ///
    /// Each attempt is a task of its own, with these options, and no thread waits in between. Only
    /// the first can find the executor full. A cancel, a panic, or an attempt that never runs, as
    /// after a shutdown, ends them all. One that overruns [`run_within`](Self::run_within) does not.
    ///
    /// An executor of your own cannot be reached after this call. It gets one task, which makes all
    /// the attempts and sleeps between them.
    ///
    /// ```
    /// use std::time::Duration;
    /// use workcrew_task::{ExecutorExt, ManualExecutor};
    ///
    /// let manual = ManualExecutor::new();
    /// let mut replies = ["busy", "busy", "42"].into_iter();
    /// let ask = move || replies.next().unwrap_or_default().parse::<u8>();
    /// let answer = manual.task().submit_retrying([1, 2, 4].map(Duration::from_secs), ask)?;
    /// manual.advance(Duration::from_secs(3));
    /// assert_eq!(answer.join()??, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job of the first attempt back unrun if it is refused.
    #[doc(alias = "RetryTemplate")]
    pub fn submit_retrying<T, Error, D, F>(
        self,
        delays: D,
        attempt: F,
    ) -> Result<TaskHandle<Result<T, Error>>, Rejected<Job>>
    where
        D: IntoIterator<Item = Duration, IntoIter: Send + 'static>,
        F: FnMut() -> Result<T, Error> + Send + 'static,
        T: Send + 'static,
        Error: Send + 'static,
    {
        retry::submit(self.executor, self.settings, delays.into_iter(), attempt)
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
