//! What every executor offers.

use std::time::Duration;

use crate::combinators::batch;
use crate::harness::{self, Admit};
use crate::raw::scoped;
use crate::{
    AllFailed, Executor, Failure, Job, Map, MapUnordered, Rejected, Scope, SubmitAsync,
    TaskBuilder, TaskError, TaskHandle,
};

/// Submitting, batching and scoping, for every [`Executor`].
///
/// The untimed waits here are safe on the workers of workcrew's executors, which run the awaited
/// tasks in place if nobody has started them. That holds through a wrapper that forwards its jobs.
/// An executor with threads of its own cannot do that, so nested waits can use them all up.
///
/// ```
/// use workcrew_task::{Executor, ExecutorExt, InlineExecutor, TaskError};
///
/// let pool = InlineExecutor::new();
/// fn length(executor: &dyn Executor, text: String) -> Result<usize, TaskError> {
///     executor.submit(move || text.len())?.join()
/// }
/// assert_eq!(length(&pool, "four".into())?, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait ExecutorExt: Executor {
    /// Submits `closure` with no handle. A closure of up to three words needs no allocation.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// pool.execute(|| println!("hello"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    #[inline]
    fn execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
        self.execute_job(Job::new(closure))
    }

    /// Submits `closure`, and returns a handle to its result.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused. To keep the handle too, see [`Job::with_handle`].
    #[inline]
    fn submit<T, F>(&self, closure: F) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, handle) = Job::with_handle(closure);
        self.execute_job(job).map(|()| handle)
    }

    /// As [`execute`](Self::execute), but a refusal comes straight back: the policy is not asked.
    /// That holds through a wrapper too, but this cannot stop a foreign executor from blocking.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// if pool.try_execute(|| println!("served")).is_err() {
    ///     println!("503");
    /// }
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if the executor is full or shut down, or cannot start a thread that
    /// it needs.
    #[inline]
    fn try_execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
        harness::submit(self, Job::new(closure), Admit::Try)
    }

    /// As [`submit`](Self::submit), but a refusal comes straight back: the policy is not asked.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.try_submit(|| 6 * 7)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`try_execute`](Self::try_execute).
    #[inline]
    fn try_submit<T, F>(&self, closure: F) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, handle) = Job::with_handle(closure);
        harness::submit(self, job, Admit::Try).map(|()| handle)
    }

    /// As [`submit`](Self::submit), but awaits room instead of asking the policy: back-pressure for
    /// async code, on any runtime. A foreign executor is given the job at this call.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// # futures::executor::block_on(async {
    /// let handle = pool.submit_async(|| 6 * 7).await?;
    /// assert_eq!(handle.await?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    fn submit_async<T, F>(&self, closure: F) -> SubmitAsync<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, handle) = Job::with_handle(closure);
        SubmitAsync::new(self, job, handle)
    }

    /// Submits each closure in turn, with no handles.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// pool.execute_all((1..=3).map(|page| move || println!("page {page}")))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands back the first job that is refused, and takes no more closures.
    fn execute_all<I>(&self, closures: I) -> Result<(), Rejected<Job>>
    where
        I: IntoIterator<Item: FnOnce() + Send + 'static>,
    {
        (closures.into_iter()).try_for_each(|closure| self.execute(closure))
    }

    /// Starts a submission with a name, a priority, time limits or a parent token.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let urgent = pool
    ///     .task()
    ///     .priority(5)
    ///     .start_within(Duration::from_secs(60))
    ///     .submit(|| 42)?;
    /// assert_eq!(urgent.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn task(&self) -> TaskBuilder<'_, Self> {
        TaskBuilder::new(self)
    }

    /// Runs the closures, which may borrow, and returns their results in input order. One failure
    /// or refusal spoils no other result.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let numbers = [1, 2, 3, 4];
    /// let sums = pool.invoke_all(numbers.chunks(2).map(|pair| move || pair[0] + pair[1]));
    /// assert_eq!(sums.into_iter().collect::<Result<Vec<_>, _>>()?, [3, 7]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "invokeAll")]
    fn invoke_all<T, I>(&self, closures: I) -> Vec<Result<T, TaskError>>
    where
        I: IntoIterator<Item: FnOnce() -> T + Send>,
        T: Send,
    {
        batch::all(&self, closures.into_iter())
    }

    /// As [`invoke_all`](Self::invoke_all), with one deadline for the lot. What has not finished by
    /// then is cancelled and reported as [`TaskError::Expired`], without waiting for it. Where the
    /// policy would run a task on this thread, this waits for room instead.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let pings = ["a", "b"].map(|host| move || format!("{host} is up"));
    /// let replies = pool.invoke_all_timeout(pings, Duration::from_secs(60));
    /// assert!(replies.iter().all(Result::is_ok));
    /// ```
    fn invoke_all_timeout<T, I>(&self, closures: I, timeout: Duration) -> Vec<Result<T, TaskError>>
    where
        I: IntoIterator<Item: FnOnce() -> T + Send + 'static>,
        T: Send + 'static,
    {
        batch::all_within(&self, closures.into_iter(), timeout)
    }

    /// Runs the closures, which may borrow, and returns their values in input order. The first
    /// failure cancels the others. So does cancelling the task that makes this call.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, Failure, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let parse_all =
    ///     |texts: [&str; 2]| pool.try_invoke_all(texts.map(|text| || text.parse::<u8>()));
    /// assert_eq!(parse_all(["1", "2"]).ok(), Some(vec![1, 2]));
    /// assert!(matches!(parse_all(["x", "2"]), Err(Failure::Returned(_))));
    /// ```
    ///
    /// # Errors
    /// The failure that came first, once every other task has ended.
    #[doc(alias = "ShutdownOnFailure")]
    fn try_invoke_all<T, E, I>(&self, closures: I) -> Result<Vec<T>, Failure<E>>
    where
        I: IntoIterator<Item: FnOnce() -> Result<T, E> + Send>,
        T: Send,
        E: Send,
    {
        batch::all_or_first_failure(&self, closures.into_iter())
    }

    /// Returns the first `Ok` of any closure, and cancels the others.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let first_number = pool.invoke_any(["x", "7"].map(|text| move || text.parse::<u8>()));
    /// assert_eq!(first_number.ok(), Some(7));
    /// ```
    ///
    /// # Errors
    /// Every failure, if no closure succeeds or there is none.
    #[doc(alias = "invokeAny")]
    fn invoke_any<T, E, I>(&self, closures: I) -> Result<T, AllFailed<E>>
    where
        I: IntoIterator<Item: FnOnce() -> Result<T, E> + Send + 'static>,
        T: Send + 'static,
        E: Send + 'static,
    {
        batch::any(&self, closures.into_iter(), Duration::MAX)
    }

    /// As [`invoke_any`](Self::invoke_any), with one deadline for the lot.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let attempts = ["x", "7"].map(|text| move || text.parse::<u8>());
    /// assert_eq!(pool.invoke_any_timeout(attempts, Duration::from_secs(60)).ok(), Some(7));
    /// ```
    ///
    /// # Errors
    /// Every failure, if no closure succeeds in time. Those still unfinished are cancelled and
    /// reported as [`TaskError::Expired`], without waiting for them.
    fn invoke_any_timeout<T, E, I>(&self, closures: I, timeout: Duration) -> Result<T, AllFailed<E>>
    where
        I: IntoIterator<Item: FnOnce() -> Result<T, E> + Send + 'static>,
        T: Send + 'static,
        E: Send + 'static,
    {
        batch::any(&self, closures.into_iter(), timeout)
    }

    /// Applies `function` to each input on the executor, and yields the results in input order.
    ///
    /// Inputs are pulled lazily, at most `window` ahead of the results taken; a window of 0 counts
    /// as 1. Dropping the iterator cancels what is outstanding.
    ///
    /// A refused input is tried again after one of the iterator's own tasks has finished. If there
    /// is none to wait for, the refusal is that input's result. After shutdown, the iterator yields
    /// one error and ends.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let squares = pool
    ///     .map(1u64.., 16, |n| n * n)
    ///     .take(3)
    ///     .collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(squares, [1, 4, 9]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn map<T, I, F>(
        &self,
        inputs: I,
        window: usize,
        function: F,
    ) -> Map<'_, Self, I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        Map::new(self, inputs.into_iter(), window, function)
    }

    /// As [`map`](Self::map), but yields the results as they finish, and before it pulls more input.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let squares = pool.map_unordered(1..=3, 16, |n| n * n);
    /// assert_eq!(squares.sum::<Result<i32, _>>()?, 14);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn map_unordered<T, I, F>(
        &self,
        inputs: I,
        window: usize,
        function: F,
    ) -> MapUnordered<'_, Self, I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        MapUnordered::new(self, inputs.into_iter(), window, function)
    }

    /// Pulls a blocking iterator on the executor, and yields its items to async code, in order.
    ///
    /// From the first poll on, it keeps at most `buffer` items ahead; 0 counts as 1. Each task pulls
    /// as many as there is room for, so no thread is held while the buffer is full. A full executor
    /// is awaited. If the iterator panics or a task never runs, that error is the last item.
    ///
    /// Dropping the stream stops the pulling, and signals the token of a pull that is under way.
    ///
    /// ```
    /// use futures::TryStreamExt;
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let spawner = InlineExecutor::new();
    /// let rows = spawner.stream((1..=3).map(|id| format!("row {id}")), 16);
    /// let rows: Vec<_> = futures::executor::block_on(rows.try_collect())?;
    /// assert_eq!(rows, ["row 1", "row 2", "row 3"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "stream")]
    #[doc(alias = "SubmissionPublisher")]
    fn stream<I>(self, iterator: I, buffer: usize) -> crate::TaskStream<I::Item>
    where
        Self: Sized + 'static,
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static>,
    {
        crate::TaskStream::new(self, iterator.into_iter(), buffer)
    }

    /// Runs tasks that borrow from the caller, as [`std::thread::scope`] does.
    ///
    /// It returns only when every closure has ended or been dropped, and every unclaimed result
    /// too. So an executor that leaks a job makes it wait, unless that task is cancelled.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// let mut numbers = [1, 2, 3, 4];
    /// pool.scope(|scope| {
    ///     numbers
    ///         .chunks_mut(2)
    ///         .try_for_each(|pair| scope.execute(|| pair.reverse()))
    /// })?;
    /// assert_eq!(numbers, [2, 1, 4, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// Resumes a panic of `body`, or else of a task that nobody joined. It also panics if such a
    /// task ended with [`TaskError::Deadlock`], and so never ran.
    fn scope<'env, R, F>(&self, body: F) -> R
    where
        F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    {
        scoped::run(&self, body)
    }
}

impl<E: Executor + ?Sized> ExecutorExt for E {}
