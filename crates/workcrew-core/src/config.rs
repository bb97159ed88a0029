//! Settings, and what makes them invalid.

use std::num::NonZero;
use std::time::Duration;
use std::{fmt, io};

use workcrew_queue::CapacityError;
use workcrew_sync::Deadline;
use workcrew_sync::thread::{Builder, JoinHandle};
use workcrew_task::__private::Decorator;
use workcrew_task::Panic;

use crate::{Dump, Outcome, TaskInfo};

/// The most threads a pool can be set to. The OS usually gives out far fewer.
pub const MAX_THREADS: usize = 1 << 20;

/// What a pool at its core size does with a task that no worker is free for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Growth {
    /// Java's order: below core, start a thread; else queue; else, below max, start a thread.
    #[default]
    QueueFirst,
    /// An idle worker; else, below max, a new thread; else the queue.
    ThreadsFirst,
    /// As `ThreadsFirst`, up to a size between core and max that the pool finds for itself. It adds
    /// threads while work waits and either throughput rises with them or no task ends.
    Adaptive,
}

/// What dropping an executor does after shutting it down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnDrop {
    /// Block until the accepted work has run, so that none is lost at the end of `main`.
    #[default]
    Wait,
    /// Return at once. The work goes on for as long as the process lives.
    Detach,
}

/// A setting that cannot work. Nothing was changed.
///
/// ```
/// use workcrew_core::{ConfigError, ThreadPoolExecutor};
///
/// let pool = ThreadPoolExecutor::builder().build()?;
/// let error = pool.resize(8, 4).unwrap_err();
/// assert!(matches!(
///     error,
///     ConfigError::CoreAboveMax {
///         core: 8,
///         max: 4,
///         ..
///     }
/// ));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The most threads allowed was zero.
    #[error("a maximum of 0 threads could run nothing: allow at least 1")]
    ZeroThreads,
    /// A thread count was above [`MAX_THREADS`].
    #[error("{threads} threads is past the limit: use at most {MAX_THREADS}")]
    #[non_exhaustive]
    TooManyThreads {
        /// What was asked for.
        threads: usize,
    },
    /// The core size was above the maximum.
    #[error(
        "core_threads ({core}) is above max_threads ({max}): lower core_threads or raise max_threads"
    )]
    #[non_exhaustive]
    CoreAboveMax {
        /// The core size.
        core: usize,
        /// The maximum.
        max: usize,
    },
    /// The pool grows past core only when its queue is full, and that queue never is.
    #[error(
        "max_threads ({max}) can never be reached from core_threads ({core}), because an unbounded queue is \
         never full: bound the queue, set a target_queue_wait, use Growth::ThreadsFirst, or make the two equal"
    )]
    #[non_exhaustive]
    UnreachableMax {
        /// The core size.
        core: usize,
        /// The maximum.
        max: usize,
    },
    /// Core threads were to time out after no time at all.
    #[error(
        "a keep_alive of 0 with core time-out would end a thread after every task: use a longer keep_alive, \
         or turn allow_core_timeout off"
    )]
    ZeroKeepAlive,
    /// The pool's name cannot be a thread's name.
    #[error("the name {name:?} contains a NUL, which a thread's name cannot: remove it")]
    #[non_exhaustive]
    NulInName {
        /// What was asked for.
        name: String,
    },
    /// The queue's capacity is fixed.
    #[error(
        "the capacity of an array, synchronous or unbounded queue cannot change to {capacity}: build the pool \
         with a bounded linked or priority queue"
    )]
    #[non_exhaustive]
    FixedCapacity {
        /// What was asked for.
        capacity: usize,
    },
    /// An adaptive pool was given a queue that stores nothing.
    #[error(
        "Growth::Adaptive sizes the pool by its backlog, and a queue_capacity of 0 has none: use a \
         queue that stores tasks, or another growth"
    )]
    AdaptiveWithoutQueue,
    /// A queue was to be bounded by a wait of no time at all.
    #[error("a target_queue_wait of 0 lets no task wait: use a longer one, such as 100ms")]
    ZeroTargetQueueWait,
    /// A target wait was given for a queue that stores nothing.
    #[error(
        "target_queue_wait has no effect with a queue_capacity of 0, where no task waits: use a \
         queue that stores tasks, or set no target"
    )]
    TargetQueueWaitWithoutQueue,
    /// A setting cannot take this value while the pool exists.
    #[error(
        "{setting} cannot change from {from} to {to} while the pool runs: build a new pool for that"
    )]
    #[non_exhaustive]
    CannotChange {
        /// The setting, as a [`PoolConfig`](crate::PoolConfig) names it.
        setting: &'static str,
        /// Its present value.
        from: String,
        /// What was asked for.
        to: String,
    },
    /// The queue had been closed.
    #[error("the queue is closed, so the pool could take no task: give it an open one")]
    QueueClosed,
    /// The queue's capacity was out of range.
    #[error(transparent)]
    Capacity(#[from] CapacityError),
    /// A lane's limit was zero.
    #[error("a limit of 0 could run nothing: allow at least 1 task at once")]
    ZeroLimit,
    /// A lane's rate allowed no starts.
    #[error("a rate of 0 could start nothing: allow at least 1 start in a period")]
    ZeroRate,
    /// The period of a lane's rate was zero.
    #[error("a rate with a period of 0 limits nothing: use a longer period, or set no rate")]
    ZeroRatePeriod,
    /// The period of a lane's rate was longer than the clock can count.
    #[error(
        "a rate's period of {period:?} never ends, so later tasks would never start: use a shorter period"
    )]
    #[non_exhaustive]
    EndlessRatePeriod {
        /// What was asked for.
        period: Duration,
    },
    /// A lane was to be built on too many others.
    #[error(
        "lanes can be nested at most {limit} deep: build this one on the pool, or on a lane nearer to it"
    )]
    #[non_exhaustive]
    NestedTooDeep {
        /// The most lanes that a task can pass.
        limit: usize,
    },
    /// A weight was zero.
    #[error("a weight of 0 would give the key no share of the threads: use at least 1")]
    ZeroWeight,
    /// A weight was given for lanes whose keys do not share a limit.
    #[error(
        "a weight has no effect unless the keys share a limit: build the lanes with total_limit"
    )]
    WeightWithoutTotalLimit,
    /// A lane without keys was given a limit over all keys.
    #[error(
        "total_limit is shared between keys, and this lane has none: use limit, or build_keyed"
    )]
    TotalLimitWithoutKeys,
    /// A lane's limit over all keys was zero.
    #[error("a total_limit of 0 could run nothing: allow at least 1 task at once")]
    ZeroTotalLimit,
    /// A lane's capacity was zero.
    #[error("a capacity of 0 lets no task wait its turn: allow at least 1")]
    ZeroCapacity,
    /// A lane's capacity for each key was zero.
    #[error("a capacity_per_key of 0 lets no task wait its turn: allow at least 1")]
    ZeroCapacityPerKey,
}

/// Refuses a period that a lane's rate cannot have.
pub fn check_rate_period(period: Duration) -> Result<(), ConfigError> {
    // The clock must be able to count it from any moment of the process's life, and not only now.
    match Deadline::after(period.saturating_mul(2)) {
        _ if period.is_zero() => Err(ConfigError::ZeroRatePeriod),
        Deadline::NEVER => Err(ConfigError::EndlessRatePeriod { period }),
        _ => Ok(()),
    }
}

/// Refuses to nest a lane on `depth` others if that is too many.
pub fn check_nesting(depth: usize) -> Result<(), ConfigError> {
    /// A job passes each of them by a call inside the last one's.
    const LIMIT: usize = 128;
    match depth < LIMIT {
        true => Ok(()),
        false => Err(ConfigError::NestedTooDeep { limit: LIMIT }),
    }
}

/// One thread per CPU that this process may use.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The default maximum of an adaptive pool, which uses only as many of them as do it good.
const ADAPTIVE_MAX_THREADS: usize = 512;

/// The sizes that the user has set. One that is `None` follows from the other settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GivenSizes {
    pub(crate) core: Option<usize>,
    pub(crate) max: Option<usize>,
}

impl GivenSizes {
    fn both(core: usize, max: usize) -> Self {
        let (core, max) = (Some(core), Some(max));
        Self { core, max }
    }
}

/// The settings that decide how many threads and tasks a pool holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) given: GivenSizes,
    pub(crate) keep_alive: Duration,
    pub(crate) core_timeout: bool,
    pub(crate) growth: Growth,
    /// `None` if unbounded.
    pub(crate) capacity: Option<usize>,
    pub(crate) target_wait: Option<Duration>,
}

impl Limits {
    /// A fixed number of threads, and an unbounded queue.
    pub fn fixed(threads: usize) -> Self {
        Self {
            core: threads,
            max: threads,
            given: GivenSizes::both(threads, threads),
            keep_alive: Duration::from_secs(60),
            core_timeout: false,
            growth: Growth::QueueFirst,
            capacity: None,
            target_wait: None,
        }
    }

    /// The same limits with other sizes.
    #[must_use]
    pub fn resized(self, core: usize, max: usize) -> Self {
        let given = GivenSizes::both(core, max);
        Self { given, ..self }.with_derived_sizes()
    }

    /// Works out `core` and `max` from the sizes that were given, and from the growth.
    pub(crate) fn with_derived_sizes(self) -> Self {
        let GivenSizes { core, max } = self.given;
        let (core, default_max) = if self.growth == Growth::Adaptive {
            // A pool whose core is its maximum would have nothing to adapt.
            let core = core.unwrap_or(1);
            (
                core,
                core.saturating_mul(2)
                    .clamp(ADAPTIVE_MAX_THREADS, MAX_THREADS),
            )
        } else {
            let core = core.or(max).unwrap_or_else(default_threads);
            (core, core.max(1))
        };
        let max = max.unwrap_or(default_max);
        Self { core, max, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Self { core, max, .. } = *self;
        let is_never_full = self.capacity.is_none() && self.target_wait.is_none();
        if max == 0 {
            Err(ConfigError::ZeroThreads)
        } else if core.max(max) > MAX_THREADS {
            Err(ConfigError::TooManyThreads {
                threads: core.max(max),
            })
        } else if core > max {
            Err(ConfigError::CoreAboveMax { core, max })
        } else if self.core_timeout && self.keep_alive.is_zero() {
            Err(ConfigError::ZeroKeepAlive)
        } else if self.growth == Growth::Adaptive && self.capacity == Some(0) {
            Err(ConfigError::AdaptiveWithoutQueue)
        } else if self.target_wait == Some(Duration::ZERO) {
            Err(ConfigError::ZeroTargetQueueWait)
        } else if self.target_wait.is_some() && self.capacity == Some(0) {
            Err(ConfigError::TargetQueueWaitWithoutQueue)
        } else if self.growth == Growth::QueueFirst && is_never_full && max > core.max(1) {
            Err(ConfigError::UnreachableMax { core, max })
        } else {
            Ok(())
        }
    }

    /// Whether the gate must know how many tasks are unfinished. Never changes for a pool.
    pub(crate) fn is_bounded(&self) -> bool {
        self.capacity.is_some() || self.growth == Growth::ThreadsFirst
    }
}

/// A worker thread's whole life, for a thread factory to run.
pub(crate) type Work = Box<dyn FnOnce() + Send>;
pub(crate) type Factory = Box<dyn Fn(Builder, Work) -> io::Result<JoinHandle<()>> + Send + Sync>;
pub(crate) type Hook = Box<dyn Fn() + Send + Sync>;
pub(crate) type BeforeHook = Box<dyn Fn(&TaskInfo) + Send + Sync>;
pub(crate) type AfterHook = Box<dyn Fn(&TaskInfo, Outcome) + Send + Sync>;
pub(crate) type PanicHook = Box<dyn Fn(&Panic) + Send + Sync>;

/// What to call for each task that has run for a given time.
#[allow(missing_docs)]
pub struct StallHook {
    pub after: Duration,
    pub hook: Box<dyn Fn(&Dump) + Send + Sync>,
}

impl fmt::Debug for StallHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StallHook").field(&self.after).finish()
    }
}

/// The options that every executor's builder has. `common_options!` documents them.
#[derive(Default)]
#[allow(missing_docs)]
pub struct CommonOptions {
    pub name: Option<String>,
    pub stack_size: Option<usize>,
    pub factory: Option<Factory>,
    pub on_thread_start: Option<Hook>,
    pub on_thread_stop: Option<Hook>,
    pub before_execute: Option<BeforeHook>,
    pub after_execute: Option<AfterHook>,
    pub on_panic: Option<PanicHook>,
    pub on_terminated: Option<Work>,
    pub on_drop: OnDrop,
    pub decorator: Option<Decorator>,
    pub on_stall: Option<StallHook>,
    pub no_metrics: bool,
    /// Whether the pool promises to start its tasks in order.
    pub keeps_order: bool,
}

impl CommonOptions {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        match &self.name {
            Some(name) if name.contains('\0') => Err(ConfigError::NulInName { name: name.clone() }),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for CommonOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommonOptions")
            .field("name", &self.name)
            .field("stack_size", &self.stack_size)
            .field("on_drop", &self.on_drop)
            .finish_non_exhaustive()
    }
}
