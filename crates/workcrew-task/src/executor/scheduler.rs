//! Executors that can run a job later.

use std::time::{Duration, Instant};

use crate::{Executor, Job, Rejected, TaskHandle};

/// An executor with a clock, as every pool, spawner and lane is. Code that takes a `Scheduler` can be tested on a
/// [`ManualExecutor`](crate::ManualExecutor), with no threads and no sleeping.
///
/// Any method added later will have a default.
///
/// ```
/// use std::time::Duration;
/// use workcrew_task::*;
/// fn remind(scheduler: &dyn Scheduler) -> Result<(), Rejected<Job>> {
///     let asked = scheduler.now();
///     scheduler.schedule_job(Duration::from_secs(60), Job::new(move || println!("{asked:?}")))
/// }
/// let manual = ManualExecutor::new();
/// remind(&manual)?;
/// assert_eq!(manual.pending(), 1);
/// # Ok::<(), TaskError>(())
/// ```
pub trait Scheduler: Executor {
    /// Takes `job`, to run it no sooner than `delay` from now.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_task::{Job, ManualExecutor, Scheduler};
    ///
    /// let manual = ManualExecutor::new();
    /// let job = Job::builder().name("retry").build(|| println!("again"));
    /// manual.schedule_job(Duration::from_secs(5), job)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    fn schedule_job(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>>;

    /// The time on the clock that delays count by.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_task::{ManualExecutor, Scheduler};
    ///
    /// let manual = ManualExecutor::new();
    /// let start = manual.now();
    /// manual.advance(Duration::from_secs(5));
    /// assert_eq!(manual.now() - start, Duration::from_secs(5));
    /// ```
    fn now(&self) -> Instant;
}

/// Delayed closures, for every [`Scheduler`].
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_task::{ManualExecutor, Scheduler, SchedulerExt};
///
/// let scheduler: &dyn Scheduler = &ManualExecutor::new();
/// assert!(
///     !scheduler
///         .submit_after(Duration::from_secs(5), || "later")?
///         .is_finished()
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait SchedulerExt: Scheduler {
    /// Runs `closure` no sooner than `delay` from now, and returns a handle to its result.
    ///
    /// ```
    /// use std::time::Duration;
    /// use workcrew_task::*;
    /// let manual = ManualExecutor::new();
    /// let retry = manual.submit_after(Duration::from_secs(5), || "second try")?;
    /// manual.advance(Duration::from_secs(5));
    /// assert_eq!(retry.join()?, "second try");
    /// # Ok::<(), TaskError>(())
    /// ```
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    fn submit_after<T, F>(
        &self,
        delay: Duration,
        closure: F,
    ) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, handle) = Job::with_handle(closure);
        self.schedule_job(delay, job).map(|()| handle)
    }
}

impl<S: Scheduler + ?Sized> SchedulerExt for S {}
