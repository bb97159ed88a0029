//! Scheduling, from an executor or without owning one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_core::executor;
use workcrew_sync::Deadline;
use workcrew_task::{Job, Rejected};

use crate::cadence::Cadence;
use crate::handle::Plan;
use crate::queue::{TimerPool, TimerQueue};
use crate::series::{Series, SeriesRules};
use crate::{ScheduledExecutor, ScheduledHandle};

/// Why a periodic task was not scheduled. It holds the task, unrun, as a job that runs it once.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::prelude::*;
/// use workcrew_scheduled::{ScheduleError, ScheduledExecutor};
///
/// let scheduler = ScheduledExecutor::builder().build()?;
/// let refused = scheduler.schedule_at_fixed_rate(Duration::ZERO, Duration::ZERO, || ());
/// assert!(matches!(refused, Err(ScheduleError::ZeroPeriod(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The period or delay between runs was zero.
    #[error("a period of 0 would repeat the task without pause: use a period above zero")]
    ZeroPeriod(Job),
    /// The scheduler has shut down, or has no thread and can start none.
    #[error(transparent)]
    Rejected(#[from] Rejected<Job>),
}

impl ScheduleError {
    /// The task, as a job that runs it once.
    pub fn into_task(self) -> Job {
        match self {
            Self::ZeroPeriod(job) => job,
            Self::Rejected(rejected) => rejected.into_task(),
        }
    }
}

/// Submits to and schedules on a [`ScheduledExecutor`] without keeping it open. This is what a task
/// should capture.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::ScheduledExecutor;
/// use workcrew_scheduled::prelude::*;
///
/// let scheduler = ScheduledExecutor::builder().build()?;
/// let spawner = scheduler.spawner();
/// let attempt =
///     scheduler.submit(move || spawner.schedule(Duration::from_millis(1), || "retried"))?;
/// assert_eq!(attempt.join()??.join()?, "retried");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ScheduledSpawner {
    pub(crate) pool: Arc<TimerPool>,
    pub(crate) rules: SeriesRules,
}

impl ScheduledSpawner {
    #[inline]
    fn once<T, F>(&self, due: Deadline, closure: F) -> Result<ScheduledHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, result) = Job::with_handle(closure);
        self.set_timer(due, job)?;
        Ok(ScheduledHandle::new(result, Plan::Once(self.pool.clone())))
    }

    #[inline]
    fn set_timer(&self, due: Deadline, job: Job) -> Result<(), Rejected<Job>> {
        TimerQueue::admit(&self.pool, due, job)
    }

    fn repeat(
        &self,
        initial_delay: Duration,
        cadence: Cadence,
        closure: impl FnMut() + Send + 'static,
    ) -> Result<ScheduledHandle<()>, ScheduleError> {
        if cadence.is_zero() {
            return Err(ScheduleError::ZeroPeriod(Job::new(closure)));
        }
        let due = self.pool.source().clock.after(initial_delay);
        Ok(Series::start(
            self.pool.clone(),
            cadence,
            self.rules,
            closure,
            due,
        )?)
    }
}

/// The ways to submit to a scheduler, for a type with a field `pool` and a way to a spawner.
macro_rules! scheduling_methods {
    ($name:ident, |$this:ident| $spawner:expr) => {
        impl $name {
            #[inline]
            fn as_spawner(&self) -> &ScheduledSpawner {
                let $this = self;
                $spawner
            }

            /// Runs `closure` once, no sooner than `delay` from now.
            ///
            /// # Errors
            /// Hands the job back unrun if the scheduler has shut down, or has no thread and can
            /// start none.
            #[inline]
            pub fn schedule<T, F>(
                &self,
                delay: Duration,
                closure: F,
            ) -> Result<ScheduledHandle<T>, Rejected<Job>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                let due = self.pool.source().clock.after(delay);
                self.as_spawner().once(due, closure)
            }

            /// Runs `closure` once, no sooner than `instant`.
            ///
            /// # Errors
            /// As [`schedule`](Self::schedule).
            #[inline]
            pub fn schedule_at<T, F>(
                &self,
                instant: Instant,
                closure: F,
            ) -> Result<ScheduledHandle<T>, Rejected<Job>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                self.as_spawner().once(Deadline::at(instant), closure)
            }

            /// Runs `closure` after `initial_delay`, and then a `period` after each time it was
            /// due. Runs never overlap: see [`MissedTicks`](crate::MissedTicks). A run can end the
            /// series by cancelling `CancelToken::current()`.
            ///
            /// With the feature `tracing`, every run is inside the span that is current now, and
            /// keeps it open. To leave a request's span, make this call inside a span with no parent.
            ///
            /// # Errors
            /// If `period` is zero, and as [`schedule`](Self::schedule).
            #[doc(alias = "scheduleAtFixedRate")]
            pub fn schedule_at_fixed_rate(
                &self,
                initial_delay: Duration,
                period: Duration,
                closure: impl FnMut() + Send + 'static,
            ) -> Result<ScheduledHandle<()>, ScheduleError> {
                self.as_spawner()
                    .repeat(initial_delay, Cadence::FixedRate(period), closure)
            }

            /// Runs `closure` after `initial_delay`, and then `delay` after the end of each run.
            ///
            /// # Errors
            /// If `delay` is zero, and as [`schedule`](Self::schedule).
            #[doc(alias = "scheduleWithFixedDelay")]
            pub fn schedule_with_fixed_delay(
                &self,
                initial_delay: Duration,
                delay: Duration,
                closure: impl FnMut() + Send + 'static,
            ) -> Result<ScheduledHandle<()>, ScheduleError> {
                self.as_spawner()
                    .repeat(initial_delay, Cadence::FixedDelay(delay), closure)
            }
        }
    };
}

executor!(ScheduledSpawner, |spawner| spawner.pool);
scheduling_methods!(ScheduledSpawner, |spawner| spawner);
scheduling_methods!(ScheduledExecutor, |executor| &executor.spawner);
