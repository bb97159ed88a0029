//! The executor behind both kinds of lane: a semaphore for each key, whose permit rides on the task.
//!
//! Keys are spread over shards, each with a lock of its own, unless a setting spans all keys. A
//! task takes its shard's lock when it is submitted, when it starts, and when it ends. Under that
//! last one its result is published and its permit passed on.
//!
//! | Module | Its job |
//! |---|---|
//! | `admission` | the way in |
//! | `link` | what the lane hears from its tasks |
//! | `release` | what follows a change: releasing tasks, setting alarms, waking submitters |
//! | `lifecycle` | idleness, draining and shutdown |
//! | `observe` | statistics, dumps and stalls |
//! | `foreign` | a parent that is not ours |

mod admission;
mod foreign;
mod lifecycle;
mod link;
mod observe;
mod release;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

pub(crate) use admission::KeyBackend;
use foreign::{Foreign, TooDeep};
use workcrew_core::__private::{
    Decorator, Lifecycle, Meter, Policy, Sizes, StallHook, check_nesting,
};
use workcrew_sync::__private::{Alarm, Clock, Event, TimerGuard};
use workcrew_sync::atomic::AtomicBool;
use workcrew_sync::{BackoffMutex, CachePadded, Deadline, Mutex, MutexGuard};
use workcrew_task::__private::{Backend, Bound, ChildKey, PoolId};
use workcrew_task::Executor;

use crate::state::{Capacity, Key, Limits, State, Target};

/// Enough that a submitter and a few workers seldom meet.
const SHARDS: usize = if cfg!(workcrew_loom) { 1 } else { 16 };

/// What a lane is built from, besides its limits.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) capacity: Option<usize>,
    pub(crate) capacity_per_key: Option<usize>,
    pub(crate) target_wait: Option<std::time::Duration>,
    pub(crate) policy: Option<Policy>,
    pub(crate) decorator: Option<Decorator>,
    pub(crate) on_stall: Option<StallHook>,
    pub(crate) no_metrics: bool,
}

pub(crate) struct Engine<K> {
    this: Weak<Self>,
    shards: Box<[Shard<K>]>,
    /// `None` if the lane has no keys.
    hasher: Option<RandomState>,
    parent: Arc<dyn Backend>,
    /// What the parent lists this lane under.
    child_key: OnceLock<ChildKey>,
    /// The pool whose workers run the tasks, if that is known to be one of ours.
    pool: Option<PoolId>,
    /// How many lanes a task passes, with this one.
    depth: usize,
    clock: Clock,
    /// The most tasks of one key that can have a permit, for those who hold no lock.
    limit: AtomicUsize,
    /// Whether there is a limit or a rate, so that tasks can have to wait here.
    is_limited: std::sync::atomic::AtomicBool,
    /// Numbers the tasks of all shards. Only submitters write it.
    submissions: CachePadded<AtomicU64>,
    options: Options,
    meter: Meter,
    lifecycle: Lifecycle,
    /// Whether `idle_event` may have a waiter. It is written under that lock.
    is_awaited_idle: AtomicBool,
    idle_event: Mutex<Weak<Event>>,
    terminated: Arc<Event>,
}

struct Shard<K> {
    locked: CachePadded<BackoffMutex<Locked<K>>>,
    /// The accepted tasks that went straight to the parent. They are counted once it has taken
    /// them, which spares their submitter a second visit to the lock.
    passed_through: CachePadded<AtomicU64>,
}

struct Locked<K> {
    state: State<K>,
    /// The alarm for the first of the state's timers, and when it is due.
    alarm: Option<(Deadline, Alarm)>,
    /// While there are tasks that need alarms, this makes sure that those can be set.
    timer_guard: Option<TimerGuard>,
}

/// One shard, locked.
struct Guard<'a, K> {
    shard: usize,
    locked: MutexGuard<'a, Locked<K>>,
}

impl<K> std::ops::Deref for Guard<'_, K> {
    type Target = State<K>;

    #[inline]
    fn deref(&self) -> &State<K> {
        &self.locked.state
    }
}

impl<K> std::ops::DerefMut for Guard<'_, K> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State<K> {
        &mut self.locked.state
    }
}

/// What the clones of a lane share. The executor that the lane was given goes with the last of
/// them, while the engine stays for as long as it has tasks.
pub(crate) struct Shared<K> {
    pub(crate) engine: Arc<Engine<K>>,
    _executor: Option<Arc<dyn Executor>>,
}

impl<K: Key> Shared<K> {
    /// Builds a lane. One that has no keys puts every task under `only_key`.
    pub(crate) fn new(
        executor: Arc<dyn Executor>,
        limits: Limits,
        options: Options,
        only_key: Option<K>,
    ) -> Arc<Self> {
        let parent = match executor.__backend() {
            Some(backend) => backend.share(),
            None => Arc::new(Foreign(executor.clone())),
        };
        // A lane that is too deep takes no task, and must not lengthen a chain that is dropped by
        // recursion.
        let (parent, executor) = match check_nesting(parent.depth()) {
            Ok(()) => (parent, Some(executor)),
            Err(_) => (Arc::new(TooDeep) as Arc<dyn Backend>, None),
        };
        let capacity = options.capacity.filter(|&places| places != usize::MAX);
        let spans_keys = capacity.is_some() || limits.total != usize::MAX;
        let new_shard = |_| {
            let mut state = State::new(limits, parent.clock());
            only_key.iter().for_each(|key| state.keep_one_queue(key));
            capacity.iter().for_each(|_| state.keep_ages());
            let (alarm, timer_guard) = (None, None);
            Shard {
                locked: BackoffMutex::new(Locked {
                    state,
                    alarm,
                    timer_guard,
                })
                .into(),
                passed_through: CachePadded::default(),
            }
        };
        let shards = if only_key.is_some() || spans_keys {
            1
        } else {
            SHARDS
        };
        let shards = (0..shards).map(new_shard).collect();
        let sizes = Sizes {
            capacity,
            ..Sizes::default()
        };
        let name = options.name.as_ref().filter(|_| !options.no_metrics);
        let meter = name.map_or_else(Meter::off, |name| Meter::new(name, sizes));
        meter.resized(Sizes::default(), sizes);
        let limit = limits.per_key.min(limits.total);
        let engine = Arc::new_cyclic(|this| Engine {
            this: this.clone(),
            shards,
            hasher: only_key.is_none().then(RandomState::new),
            child_key: OnceLock::new(),
            pool: parent.pool(),
            depth: parent.depth().saturating_add(1),
            clock: parent.clock(),
            parent,
            limit: limit.into(),
            is_limited: (limit != usize::MAX || limits.rate.is_some()).into(),
            submissions: CachePadded::default(),
            options,
            meter,
            lifecycle: Lifecycle::default(),
            is_awaited_idle: AtomicBool::new(false),
            idle_event: Mutex::default(),
            terminated: Arc::default(),
        });
        engine.join_parent();
        Arc::new(Self {
            engine,
            _executor: executor,
        })
    }

    /// The same lane, without a share in the executor that it was given.
    fn detached(&self) -> Arc<Self> {
        Arc::new(Self {
            engine: self.engine.clone(),
            _executor: None,
        })
    }
}

impl<K: Key> Engine<K> {
    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the caller has a reference")
    }

    pub(crate) fn now(&self) -> std::time::Instant {
        self.clock.now()
    }

    #[inline]
    fn lock(&self, shard: usize) -> Guard<'_, K> {
        let locked = self.shards[shard].locked.lock();
        Guard { shard, locked }
    }

    fn lock_each(&self) -> impl Iterator<Item = Guard<'_, K>> {
        (0..self.shards.len()).map(|shard| self.lock(shard))
    }

    /// Locks the key's shard, and gives the key's hash.
    #[inline]
    fn lock_key(&self, key: &K) -> (Guard<'_, K>, u64) {
        let hash = self
            .hasher
            .as_ref()
            .map_or(0, |hasher| hasher.hash_one(key));
        // A shard's table goes by the lowest and the highest bits, so these must be others.
        (
            self.lock((hash >> 40) as usize & (self.shards.len() - 1)),
            hash,
        )
    }

    fn has_own_bound(&self) -> bool {
        self.options.capacity.is_some()
            || self.options.capacity_per_key.is_some()
            || self.options.target_wait.is_some()
    }

    /// What bounds the lane now. This takes no lock.
    #[inline]
    fn capacity(&self) -> Capacity {
        let target = |wait| Target {
            wait,
            parallelism: self.parent.parallelism(),
        };
        if self.has_own_bound() {
            return Capacity::Own {
                target: self.options.target_wait.map(target),
                total: self.options.capacity.unwrap_or(usize::MAX),
                per_key: self.options.capacity_per_key.unwrap_or(usize::MAX),
                parallelism: self.parent.parallelism(),
            };
        }
        (self.inherited_bound()).map_or(Capacity::NONE, |bound| Capacity::Inherited {
            places: bound.capacity.unwrap_or(usize::MAX),
            target: bound.target_wait.map(target),
        })
    }

    #[inline]
    fn inherited_bound(&self) -> Option<Bound> {
        let inherits = !self.has_own_bound() && self.is_limited.load(Relaxed);
        inherits
            .then(|| self.parent.bound())
            .filter(|bound| *bound != Bound::default())
    }
}

impl<K> Drop for Engine<K> {
    fn drop(&mut self) {
        if let Some((children, &key)) = self.parent.children().zip(self.child_key.get()) {
            children.remove(key);
        }
    }
}
