//! What all the pools share: admission, workers, statistics and shutdown, around a [`Source`] that
//! decides where jobs wait.
//!
//! | Module | Its job |
//! |---|---|
//! | `backend` | the pool as submitters, lanes and waiters see it |
//! | `admission` | the rules for taking a task |
//! | `waiting` | submitters that wait for room, and eviction |
//! | `state` | what the pool's one lock guards |
//! | `guard` | that lock, and what follows each change under it |
//! | `published` | copies of the state, for those who hold no lock |
//! | `spawn` | starting a worker, and failing to |
//! | `worker` | running tasks |
//! | `idle` | searching, sleeping, waking and retiring |
//! | `counters` | counting |
//! | `unrun` | accepted tasks that do not run |
//! | `expiry` | start deadlines in a bounded queue |
//! | `timers` | jobs that are not yet due |
//! | `weeding` | keeping dead jobs from a user's storage |
//! | `monitor` | the periodic look that finds stalls and sizes an adaptive pool |
//! | `lifecycle` | idleness, draining and shutdown |
//! | `threads` | OS threads, and termination |

mod admission;
mod backend;
mod counters;
mod expiry;
mod guard;
mod idle;
mod lifecycle;
mod monitor;
mod published;
mod source;
mod spawn;
mod state;
mod threads;
mod timers;
mod unrun;
mod waiting;
mod weeding;
mod worker;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

pub use lifecycle::Owned;
pub use source::{Closing, Source};
use workcrew_policy::Abort;
use workcrew_sync::atomic::{AtomicBool, AtomicIsize};
use workcrew_sync::{CachePadded, Gate, Mutex};
use workcrew_task::__private::{Decorator, PoolId};

use self::counters::Counters;
use self::expiry::Expiry;
use self::idle::Idle;

use self::monitor::Monitor;
use self::published::Published;
use self::state::State;
use self::threads::Threads;
use self::timers::Timers;
use self::weeding::Weeding;
use crate::config::{CommonOptions, ConfigError, Limits};
use crate::lifecycle::Lifecycle;
use crate::observe::{Meter, Observers, pools};
use crate::rejection::Policy;

/// An executor's shared state. Whatever a task writes has a cache line of its own.
pub struct Pool<S: Source> {
    source: S,
    id: PoolId,
    this: Weak<Self>,
    name: String,
    /// Counts the tasks that are queued or running. While it is shut, submitters take the lock.
    gate: Gate,
    /// Whether tasks leave the gate. If not, it only counts them in.
    is_bounded: bool,
    keeps_order: bool,
    idle: CachePadded<Idle>,
    state: CachePadded<Mutex<State>>,

    published: Published,
    /// Jobs in the source whose task has been claimed. Briefly negative if one is found first.
    tombstones: CachePadded<AtomicIsize>,
    counters: Counters,
    observers: Observers,
    decorator: Option<Decorator>,
    pub(crate) policy: CachePadded<Mutex<Policy>>,
    /// One eviction at a time: two could each wait for the other's job to arrive.
    evicting: Mutex<()>,
    expiry: Expiry,
    timers: Timers,
    weeding: Weeding,
    monitor: Monitor,
    lifecycle: Lifecycle,
    /// `shutdown_now` has emptied the queue, and signals the running tasks.
    is_stopped: AtomicBool,
    threads: Arc<Threads>,
}

impl<S: Source> Pool<S> {
    /// A running pool with no threads.
    ///
    /// # Errors
    /// If the limits or the options cannot work.
    pub fn build(
        source: S,
        limits: Limits,
        options: CommonOptions,
    ) -> Result<Owned<S>, ConfigError> {
        limits.check()?;
        options.check()?;
        Ok(Self::assemble(source, limits, options))
    }

    /// As `build`, for settings that are known to be valid.
    pub(crate) fn assemble(source: S, limits: Limits, mut options: CommonOptions) -> Owned<S> {
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        static UNNAMED: AtomicUsize = AtomicUsize::new(1);
        let unnamed = || format!("pool-{}", UNNAMED.fetch_add(1, Relaxed));
        let name = options.name.clone().unwrap_or_else(unnamed);
        // Asked once per process, and here, so that no submitter or worker pays for it.
        workcrew_sync::can_spin();
        let state = State::new(limits);
        let meter = match options.no_metrics {
            true => Meter::off(),
            false => Meter::new(options.name.as_deref().unwrap_or("unnamed"), state.sizes()),
        };
        let on_drop = options.on_drop;
        let pool = Arc::new_cyclic(|this: &Weak<Self>| Self {
            source,
            id: PoolId::register(this.clone()),
            this: this.clone(),
            gate: Gate::new(0),
            is_bounded: limits.is_bounded(),
            keeps_order: options.keeps_order,
            idle: CachePadded::default(),
            state: CachePadded::new(Mutex::new(state)),

            published: Published::default(),
            tombstones: CachePadded::default(),
            counters: Counters::default(),
            observers: Observers::take_from(&mut options, meter),
            decorator: options.decorator.take(),
            policy: CachePadded::new(Mutex::new(Arc::new(Abort))),
            evicting: Mutex::new(()),
            expiry: Expiry::new(),
            timers: Timers::default(),
            weeding: Weeding::new(),
            monitor: Monitor::new(options.on_stall.take()),
            lifecycle: Lifecycle::default(),
            is_stopped: AtomicBool::new(false),
            threads: Threads::new(&name, options),
            name,
        });
        // Releasing the lock publishes the first state.
        drop(pool.lock());
        pools().insert(pool.id, pool.this.clone());
        Owned::new(pool, on_drop)
    }

    /// Where this pool's jobs wait.
    #[inline]
    pub fn source(&self) -> &S {
        &self.source
    }

    /// What this pool's jobs are bound to.
    #[inline]
    pub fn id(&self) -> PoolId {
        self.id
    }

    fn shared(&self) -> Arc<Self> {
        self.this
            .upgrade()
            .expect("the caller keeps the pool alive")
    }
}

impl<S: Source> Drop for Pool<S> {
    fn drop(&mut self) {
        pools().remove(&self.id);
        self.id.retire();
    }
}

// User code runs contained and outside the locks, so a panic leaves the pool whole.
impl<S: Source> UnwindSafe for Pool<S> {}
impl<S: Source> RefUnwindSafe for Pool<S> {}

impl<S: Source> fmt::Debug for Pool<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("name", &self.name)
            .field("shutdown", &self.refuses_outsiders())
            .field("terminated", &self.threads.terminated.is_set())
            .field("idle", &*self.idle)
            .field("stats", &self.statistics())
            .finish()
    }
}
