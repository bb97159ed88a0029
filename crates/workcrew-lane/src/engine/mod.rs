//! The executor behind both kinds of lane: a semaphore for each key, whose permit rides on the task.
//!
//! Keys are spread over shards, each with a lock of its own, unless a setting spans all keys. A
//! task takes its shard's lock when it is submitted, when it starts, and when it ends. Under that
//! last one its result is published and its permit passed on. A plain closure stays in its shard until
//! it starts, and the pool gets a stub for it.
//!
//! | Module | Its job |
//! |---|---|
//! | `backend` | the lane as submitters, its own lanes and waiters see it |
//! | `submission` | one job's way in |
//! | `link` | what the lane hears from its tasks |
//! | `shard` | the lock, and what follows a change under it |
//! | `lifecycle` | idleness, draining and shutdown |
//! | `observe` | statistics, dumps and stalls |
//! | `foreign` | a parent that is not ours |

mod backend;
mod foreign;
mod lifecycle;
mod link;
mod observe;
mod shard;
mod submission;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use foreign::{Foreign, TooDeep};
use shard::{Guard, Shard};
use workcrew_core::__private::{
    Decorator, Lifecycle, Meter, Policy, Sizes, StallHook, check_nesting,
};
use workcrew_core::ConfigError;
use workcrew_sync::__private::{Clock, Event};
use workcrew_sync::atomic::AtomicBool;
use workcrew_sync::{CachePadded, Mutex};
use workcrew_task::__private::{Backend, Bound, ChildKey, PoolId};
use workcrew_task::Executor;

use crate::state::{Capacity, Key, Limits};

pub(crate) use backend::KeyBackend;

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
    /// Each has a reference to the engine.
    shards: OnceLock<Box<[Weak<Shard<K>>]>>,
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
    intake: CachePadded<Intake>,
    ended_in_dropped_shards: [AtomicU64; 5],
    options: Options,
    meter: Meter,
    /// Whether `meter` can ever report.
    is_metered: bool,
    lifecycle: Lifecycle,
    /// Whether `idle_event` may have a waiter. It is written under that lock.
    is_awaited_idle: AtomicBool,
    idle_event: Mutex<Weak<Event>>,
    terminated: Arc<Event>,
}

/// The counts that only submitters write.
#[derive(Default)]
struct Intake {
    /// Numbers the tasks of all shards.
    submitted: AtomicU64,
    /// Those that no shard counts: tasks that the parent took after their shard was unlocked, and
    /// those of shards that have been dropped.
    accepted: AtomicU64,
    rejected: AtomicU64,
}

/// What the clones of a lane share. The executor that the lane was given goes with the last of
/// them, while the engine stays for as long as it has tasks.
pub(crate) struct Shared<K> {
    pub(crate) engine: Arc<Engine<K>>,
    shards: Arc<[Arc<Shard<K>>]>,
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
        let sizes = Sizes {
            capacity,
            ..Sizes::default()
        };
        let name = options.name.as_ref().filter(|_| !options.no_metrics);
        let meter = name.map_or_else(Meter::off, |name| Meter::new(name, sizes));
        meter.resized(Sizes::default(), sizes);
        let (limit, is_metered) = (limits.per_key.min(limits.total), name.is_some());
        let engine = Arc::new_cyclic(|this| Engine {
            this: this.clone(),
            shards: OnceLock::new(),
            hasher: only_key.is_none().then(RandomState::new),
            child_key: OnceLock::new(),
            pool: parent.pool(),
            depth: parent.depth().saturating_add(1),
            clock: parent.clock(),
            parent,
            limit: limit.into(),
            is_limited: (limit != usize::MAX || limits.rate.is_some()).into(),
            intake: CachePadded::default(),
            ended_in_dropped_shards: Default::default(),
            is_metered,
            options,
            meter,
            lifecycle: Lifecycle::default(),
            is_awaited_idle: AtomicBool::new(false),
            idle_event: Mutex::default(),
            terminated: Arc::default(),
        });
        let new_shard = |_| {
            let shard = Shard::new(engine.clone(), limits);
            only_key
                .iter()
                .for_each(|key| shard.lock().keep_one_queue(key));

            shard
        };
        let is_sharded = only_key.is_none() && !spans_keys;
        let shards: Arc<[_]> = (0..if is_sharded { SHARDS } else { 1 })
            .map(new_shard)
            .collect();
        (engine.shards).get_or_init(|| shards.iter().map(Arc::downgrade).collect());
        engine.join_parent();
        Arc::new(Self {
            engine,
            shards,
            _executor: executor,
        })
    }

    /// The same lane, without a share in the executor that it was given.
    fn detached(&self) -> Arc<Self> {
        Arc::new(Self {
            engine: self.engine.clone(),
            shards: self.shards.clone(),
            _executor: None,
        })
    }

    /// Locks the key's shard, and gives the key's hash.
    #[inline(always)]
    fn lock_key(&self, key: &K) -> (Guard<'_, K>, u32) {
        let hash = (self.engine.hasher.as_ref()).map_or(0, |hasher| hasher.hash_one(key));
        let shard = &self.shards[(hash >> 32) as usize & (self.shards.len() - 1)];
        (shard.lock(), hash as u32)
    }

    /// Changes the limit or the rate of every key.
    pub(crate) fn change_limits(&self, change: impl Fn(&mut Limits)) {
        for shard in &*self.shards {
            let mut state = shard.lock();
            change(&mut state.limits);
            let limit = state.limits.per_key.min(state.limits.total);
            self.engine.limit.store(limit, Relaxed);
            let is_limited = limit != usize::MAX || state.limits.rate.is_some();
            self.engine.is_limited.store(is_limited, Relaxed);
            let queues: Vec<_> = state.queues.iter().map(|(id, _)| id).collect();
            drop(state);
            (queues.into_iter()).for_each(|queue| shard.lock().advance(queue));
        }
    }

    pub(crate) fn set_weight(&self, key: K, weight: u32) -> Result<(), ConfigError> {
        if weight == 0 {
            return Err(ConfigError::ZeroWeight);
        }
        let (mut state, hash) = self.lock_key(&key);
        let is_set = state.set_weight(key, hash, weight);
        state.conclude_unchanged().run(&self.engine);
        (is_set.then_some(())).ok_or(ConfigError::WeightWithoutTotalLimit)
    }
}

impl<K: Key> Engine<K> {
    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the caller has a reference")
    }

    pub(crate) fn now(&self) -> std::time::Instant {
        self.clock.now()
    }

    /// The shards that are still there. The others had no task, and can get none.
    fn shards(&self) -> Vec<Arc<Shard<K>>> {
        let shards = self.shards.get().into_iter().flatten();
        shards.filter_map(Weak::upgrade).collect()
    }

    /// Whether the lane must time a task that is run by this pool, or by none.
    #[inline(always)]
    fn times(&self, run_by: Option<PoolId>) -> bool {
        // A dump asks the lane's own pool about the tasks that it runs.
        let is_listed = run_by.is_some() && run_by == self.pool;
        !is_listed || self.meter.is_on() || self.options.on_stall.is_some()
    }

    fn has_own_bound(&self) -> bool {
        self.options.capacity.is_some()
            || self.options.capacity_per_key.is_some()
            || self.options.target_wait.is_some()
    }

    /// What bounds the lane now. This takes no lock.
    #[inline(always)]
    fn capacity(&self) -> Option<Capacity> {
        let is_own = self.has_own_bound();
        let (per_key, target_wait) = match is_own {
            true => (self.options.capacity_per_key, self.options.target_wait),
            false => (self.inherited_bound()).map(|it| (it.capacity, it.target_wait))?,
        };
        Some(Capacity {
            is_own,
            total: self.options.capacity.unwrap_or(usize::MAX),
            per_key: per_key.unwrap_or(usize::MAX),
            target_wait,
            parallelism: self.parent.parallelism(),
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
