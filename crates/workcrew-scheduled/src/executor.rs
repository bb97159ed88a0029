//! The scheduler's owner, and its builder.

use std::sync::Arc;

use workcrew_core::__private::{CommonOptions, Limits, Owned, Pool, default_threads};
use workcrew_core::{ConfigError, common_options, executor_service};
use workcrew_sync::__private::Clock;

use crate::queue::TimerQueue;
use crate::series::SeriesRules;
use crate::timetable::AfterShutdown;
use crate::{ManualClock, MissedTicks, PeriodicPanic, ScheduledSpawner};

/// A fixed number of threads for delayed and periodic tasks.
///
/// Tasks start in the order of their due times, then of their submission, and never early. One
/// given to `execute` or `submit` is due at once. Timers count as queued, so `wait_idle` waits for
/// them. Delays count on the monotonic clock, which may stand still while the machine is suspended.
///
/// | | One-shot timers not yet due | Periodic tasks |
/// |---|---|---|
/// | `shutdown`, `close`, `drain` | [run when due](ScheduledBuilder::run_timers_after_shutdown) | [cancelled](ScheduledBuilder::repeat_after_shutdown) |
/// | `shutdown_now` | returned as jobs | cancelled |
/// | drop | cancelled | cancelled |
///
/// **Dropping it blocks** until the tasks that are already due have run, as dropping a
/// [`ThreadPoolExecutor`](workcrew_core::ThreadPoolExecutor) does.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::ScheduledExecutor;
/// use workcrew_scheduled::prelude::*;
///
/// let scheduler = ScheduledExecutor::builder().threads(2).build()?;
/// assert_eq!(scheduler.schedule(Duration::from_millis(1), || "due")?.join()?, "due");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(
    alias = "ScheduledThreadPoolExecutor",
    alias = "ScheduledExecutorService"
)]
pub struct ScheduledExecutor {
    pub(crate) pool: Owned<TimerQueue>,
    pub(crate) spawner: ScheduledSpawner,
}

impl ScheduledExecutor {
    /// Starts from the defaults: one thread per CPU, and the system's clock.
    pub fn builder() -> ScheduledBuilder {
        ScheduledBuilder::default()
    }

    /// A cheap, cloneable way to submit and schedule that does not keep the executor open.
    pub fn spawner(&self) -> ScheduledSpawner {
        self.spawner.clone()
    }

    /// Changes the number of threads. Those above a lowered number leave now if idle, and otherwise
    /// after their task.
    ///
    /// # Errors
    /// If `threads` is zero or past the limit.
    #[doc(alias = "setCorePoolSize")]
    pub fn resize(&self, threads: usize) -> Result<(), ConfigError> {
        (self.pool).change_limits(|limits| Ok(limits.resized(threads, threads)))
    }

    /// How many timers are not yet due. A periodic task has one, except while it is due or running.
    pub fn pending(&self) -> usize {
        let queue = self.pool.source();
        let now = queue.clock.now();
        queue.timetable.lock().count_not_due(now)
    }
}

executor_service!(ScheduledExecutor);

/// Settings for a [`ScheduledExecutor`].
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::prelude::*;
/// use workcrew_scheduled::{MissedTicks, ScheduledExecutor};
///
/// let scheduler = ScheduledExecutor::builder()
///     .name("timers")
///     .threads(1)
///     .missed_ticks(MissedTicks::Delay)
///     .on_panic(|panic| eprintln!("{panic}"))
///     .build()?;
///
/// let thread = scheduler
///     .schedule(Duration::from_millis(1), std::thread::current)?
///     .join()?;
/// assert_eq!(thread.name(), Some("timers-1"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "no executor exists until `build`"]
pub struct ScheduledBuilder {
    threads: Option<usize>,
    clock: Option<ManualClock>,
    rules: SeriesRules,
    after_shutdown: AfterShutdown,
    common: CommonOptions,
}

impl ScheduledBuilder {
    /// Sets the number of threads. The default is the available parallelism.
    ///
    /// ```
    /// use workcrew_scheduled::ScheduledExecutor;
    ///
    /// assert_eq!(ScheduledExecutor::builder().threads(2).build()?.stats().max_threads, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "corePoolSize")]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Has timers follow `clock` instead of the system's. Keep a clone, to move it with.
    ///
    /// ```
    /// use workcrew_scheduled::prelude::*;
    /// use workcrew_scheduled::{ManualClock, ScheduledExecutor};
    ///
    /// let clock = ManualClock::new();
    /// let scheduler = ScheduledExecutor::builder().clock(clock.clone()).build()?;
    /// assert_eq!(scheduler.now(), clock.now());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Sets what fixed-rate tasks do about ticks they missed. The default is to skip them.
    pub fn missed_ticks(mut self, missed_ticks: MissedTicks) -> Self {
        self.rules.missed_ticks = missed_ticks;
        self
    }

    /// Sets what a periodic task does after a panic. The default is to stop.
    pub fn periodic_panic(mut self, on_panic: PeriodicPanic) -> Self {
        self.rules.on_panic = on_panic;
        self
    }

    /// Sets whether one-shot timers not yet due at `shutdown` still run, as they do by default, or
    /// are cancelled. Those that can never fall due are cancelled either way.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_scheduled::prelude::*;
    /// use workcrew_scheduled::{ScheduledExecutor, TaskError};
    ///
    /// let scheduler = ScheduledExecutor::builder()
    ///     .run_timers_after_shutdown(false)
    ///     .build()?;
    /// let reminder = scheduler.schedule(Duration::from_secs(3600), || "too late")?;
    /// scheduler.close();
    /// assert!(matches!(reminder.join(), Err(TaskError::Cancelled)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "setExecuteExistingDelayedTasksAfterShutdownPolicy")]
    pub fn run_timers_after_shutdown(mut self, run: bool) -> Self {
        self.after_shutdown.one_shot = run;
        self
    }

    /// Sets whether periodic tasks go on after `shutdown`, so that the executor terminates only
    /// once they have been cancelled. By default `shutdown` cancels them.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_scheduled::ScheduledExecutor;
    /// use workcrew_scheduled::prelude::*;
    ///
    /// let scheduler = ScheduledExecutor::builder().repeat_after_shutdown(true).build()?;
    /// let hour = Duration::from_secs(3600);
    /// let series = scheduler.schedule_at_fixed_rate(hour, hour, || println!("tick"))?;
    /// scheduler.shutdown();
    /// assert!(!series.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "setContinueExistingPeriodicTasksAfterShutdownPolicy")]
    pub fn repeat_after_shutdown(mut self, repeat: bool) -> Self {
        self.after_shutdown.periodic = repeat;
        self
    }

    common_options!();

    /// Makes the executor, which has no threads until it has tasks.
    ///
    /// ```
    /// use workcrew_scheduled::{ConfigError, ScheduledExecutor};
    ///
    /// assert_eq!(
    ///     ScheduledExecutor::builder().threads(0).build().err(),
    ///     Some(ConfigError::ZeroThreads)
    /// );
    /// ```
    ///
    /// # Errors
    /// If the number of threads is zero or past the limit, or the name contains a NUL.
    pub fn build(self) -> Result<ScheduledExecutor, ConfigError> {
        let limits = Limits::fixed(self.threads.unwrap_or_else(default_threads));
        let clock = self
            .clock
            .as_ref()
            .map_or(Clock::System, ManualClock::for_scheduler);
        let pool = Pool::build(
            TimerQueue::new(clock, self.after_shutdown),
            limits,
            self.common,
        )?;
        if let Some(clock) = &self.clock {
            clock.drive(&pool);
        }
        let spawner = ScheduledSpawner {
            pool: Arc::clone(&pool),
            rules: self.rules,
        };
        Ok(ScheduledExecutor { pool, spawner })
    }
}
