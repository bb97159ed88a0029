//! What all the executors share: admission, workers, statistics and shutdown, around a [`Source`]
//! that decides where jobs wait.
//!
//! | Module | Its job |
//! |---|---|
//! | `admission` | taking a task, or saying why not |
//! | `deferred` | tasks that are accepted now, and reach a worker later |
//! | `line` | submitters that wait for room |
//! | `control` | the state behind the pool's one lock, and what the lock-free paths see of it |
//! | `launch` | starting a worker, and failing to |
//! | `worker` | running tasks |
//! | `idle` | searching, sleeping, waking and retiring |
//! | `ledger` | counting |
//! | `losses` | accepted tasks that do not run |
//! | `lifecycle` | shutting down and waiting |
//! | `threads` | OS threads, and termination |

mod admission;
mod control;
mod deferred;
mod idle;
mod launch;
mod ledger;
mod lifecycle;
mod line;
mod losses;
mod threads;
mod worker;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use workcrew_sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst, fence};
use workcrew_sync::{CachePadded, Condvar, Deadline, Gate, Mutex};
use workcrew_task::__private::{OwnerId, TokenSet};
use workcrew_task::Job;

pub(crate) use admission::Patience;
pub use ledger::Tally;
pub use lifecycle::{Closing, Owned};
pub(crate) use line::PlaceInLine;
pub(crate) use losses::Loss;
pub use threads::Terminated;

use self::control::{Bulletin, State};
use self::idle::Idle;
use self::ledger::Ledger;
use self::threads::Threads;
use crate::config::{ConfigError, CrewOptions, Limits};
use crate::observe::{Meter, Observers, Shape};

/// Where accepted jobs wait for a worker. It does no counting, waiting or waking.
pub trait Source: Send + Sync + Sized + 'static {
    /// What each worker keeps to itself.
    type Local: 'static;

    /// Called on a new worker, before anything else runs there.
    fn attach(pool: &Arc<Pool<Self>>, tally: &Arc<Tally>) -> Self::Local;

    /// Called on a worker that has left.
    fn detach(&self, local: &Self::Local);

    /// Keeps a job. If this panics, the job must have been dropped.
    fn push(&self, job: Job);

    /// Whether [`push`](Self::push) runs user code.
    #[inline]
    fn push_may_panic(&self) -> bool {
        false
    }

    /// A `SeqCst` fence after [`push`](Self::push), or something cheaper that does as well.
    #[inline]
    fn fence_after_push(&self) {
        fence(SeqCst);
    }

    /// The next job for this worker.
    fn pop(&self, local: &Self::Local) -> Option<Job>;

    /// Whether a searching worker would find something to do. It may err towards yes, briefly.
    /// It is called under the pool's lock.
    fn has_work(&self) -> bool;

    /// How many jobs are kept, husks included.
    fn stored(&self) -> usize;

    /// Takes every job, in order. It may be called under the pool's lock, when there is no worker.
    fn drain(&self) -> Vec<Job>;

    /// Drops the husks, and returns how many there were.
    fn sweep(&self) -> usize;

    /// Whether work also arrives by the clock. Then workers never spin, and each looks after the
    /// alarms when its task has settled, so a waker that adds work need not wake another.
    const KEEPS_TIME: bool = false;

    /// When a worker about to sleep must search again unasked. It is called under the pool's lock.
    fn set_alarm(&self, _: &Self::Local) -> Deadline {
        Deadline::NEVER
    }

    /// That worker has stopped sleeping.
    fn clear_alarm(&self, _: &Self::Local) {}

    /// That worker has finished with the job it popped.
    fn job_done(&self, _: &Self::Local) {}

    /// The pool has been told to close, and refuses new tasks. No lock is held.
    fn closing(_: &Pool<Self>, _: Closing) {}
}

/// An executor's shared state. Whatever a task writes has a cache line of its own.
pub struct Pool<S: Source> {
    source: S,
    id: OwnerId,
    this: Weak<Self>,
    name: String,
    /// Counts the tasks that are queued or running. While it is shut, submitters take the lock.
    gate: Gate,
    /// Whether tasks leave the gate. If not, it only counts them in.
    metered: bool,
    idle: CachePadded<Idle>,
    state: CachePadded<Mutex<State>>,
    /// With `state`: a start has succeeded or failed, or the pool may have become idle.
    changed: Condvar,
    bulletin: Bulletin,
    /// Jobs in the source whose task has been claimed. Briefly negative if one is found first.
    husks: CachePadded<AtomicIsize>,
    ledger: Ledger,
    observers: Observers,
    threads: Arc<Threads>,
    tokens: CachePadded<TokenSet>,
    /// `shutdown_now` has been called.
    stopped: AtomicBool,
}

impl<S: Source> Pool<S> {
    /// A running pool with no threads.
    ///
    /// # Errors
    /// If the limits or the options cannot work.
    pub fn build(source: S, limits: Limits, options: CrewOptions) -> Result<Owned<S>, ConfigError> {
        limits.check()?;
        options.check()?;
        Ok(Self::assemble(source, limits, options))
    }

    /// As `build`, for settings that are known to be valid.
    pub(crate) fn assemble(source: S, limits: Limits, mut options: CrewOptions) -> Owned<S> {
        static UNNAMED: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
        let name = options.name.clone().unwrap_or_else(|| {
            format!(
                "pool-{}",
                UNNAMED.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
            )
        });
        // Asked once per process, and here, so that no submitter or worker pays for it.
        workcrew_sync::can_spin();
        let state = State::new(limits);
        let meter = Meter::new(&name, state.shape());
        let observers = Observers::take_from(&mut options, meter);
        let on_drop = options.on_drop;
        let pool = Arc::new_cyclic(|this: &Weak<Self>| Self {
            source,
            id: OwnerId::register(this.clone()),
            this: this.clone(),
            gate: Gate::new(0),
            metered: limits.is_metered(),
            idle: CachePadded::default(),
            state: CachePadded::new(Mutex::new(state)),
            changed: Condvar::default(),
            bulletin: Bulletin::default(),
            husks: CachePadded::default(),
            ledger: Ledger::default(),
            observers,
            threads: Threads::new(&name, options),
            tokens: CachePadded::default(),
            stopped: AtomicBool::new(false),
            name,
        });
        // Unlocking publishes the first state.
        drop(pool.control());
        Owned::new(pool, on_drop)
    }

    /// Where this pool's jobs wait.
    #[inline]
    pub fn source(&self) -> &S {
        &self.source
    }

    /// Whether this thread is, or was, one of this pool's workers.
    #[inline]
    pub fn is_own_worker(&self) -> bool {
        OwnerId::of_this_thread() == Some(self.id)
    }

    /// Whether this thread is a worker, or runs a callback that a worker waits for.
    pub(crate) fn has_a_seat(&self) -> bool {
        self.is_own_worker() || self.id.is_held_up_by_this_thread()
    }
}

impl<S: Source> Drop for Pool<S> {
    fn drop(&mut self) {
        self.id.retire();
        let shape = self.state.lock().shape();
        self.observers.meter.reshaped(shape, Shape::default());
    }
}

// User code runs contained and outside the locks, so a panic leaves the pool whole.
impl<S: Source> UnwindSafe for Pool<S> {}
impl<S: Source> RefUnwindSafe for Pool<S> {}

impl<S: Source> fmt::Debug for Pool<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("name", &self.name)
            .field("shutdown", &self.is_shutdown())
            .field("terminated", &self.is_terminated())
            .field("idle", &*self.idle)
            .field("stats", &self.stats())
            .finish()
    }
}
