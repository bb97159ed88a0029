//! The executor behind both kinds of lane.
//!
//! Each change takes the lock, alters one queue, and ends in [`Engine::advance`]. That releases what
//! the change has let go, and does outside the lock whatever may run user code.
//!
//! A task that stays in the lane has a hold on the executor beneath, which is thereby not idle, and
//! bound to take the task later. The tasks' links keep the engine alive.

mod admission;
mod foreign;
mod lifecycle;
mod link;
mod observe;
mod release;
mod wait;

use std::hash::RandomState;
use std::sync::{Arc, Weak};

pub(crate) use admission::Entrance;
use foreign::Foreign;
use workcrew_core::__private::{Decorator, Meter, Policy, Sizes, StallHook, Tenants};
use workcrew_sync::__private::Clock;
use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::{BackoffMutex, CachePadded, MutexGuard};
use workcrew_task::__private::{Backend, OwnerId, Tenant};
use workcrew_task::Executor;

use crate::state::{Key, Limits, State};

type Guard<'a, K> = MutexGuard<'a, State<K>>;

/// What a lane is built from, besides its limits.
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) policy: Policy,
    pub(crate) decorator: Option<Decorator>,
    pub(crate) on_stall: Option<StallHook>,
    pub(crate) metrics: bool,
}

pub(crate) struct Engine<K> {
    this: Weak<Self>,
    state: CachePadded<BackoffMutex<State<K>>>,
    /// The accepted tasks that went straight to the executor beneath. They are counted once it has
    /// taken them, which spares their submitter a second visit to the lock.
    passed_through: CachePadded<AtomicU64>,
    beneath: Arc<dyn Backend>,
    /// The pool whose workers run the tasks, if that is known to be one of ours.
    pool: Option<OwnerId>,
    clock: Clock,
    /// `None` if the lane has no keys.
    hasher: Option<RandomState>,
    options: Options,
    meter: Meter,
    tenants: Tenants,
    terminated: Arc<workcrew_sync::__private::Event>,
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
        let beneath = match executor.__backend() {
            Some(backend) => backend.share(),
            None => Arc::new(Foreign(executor.clone())),
        };
        let mut state = State::new(limits, beneath.clock());
        if let Some(key) = &only_key {
            state.keep_one_queue(key);
        }
        let sizes = Sizes {
            capacity: Some(limits.capacity).filter(|&capacity| capacity != usize::MAX),
            ..Sizes::default()
        };
        let name = options.name.as_ref().filter(|_| options.metrics);
        let meter = name.map_or_else(Meter::off, |name| Meter::new(name, sizes));
        meter.resized(Sizes::default(), sizes);

        let engine = Arc::new_cyclic(|this| Engine {
            this: this.clone(),
            state: BackoffMutex::new(state).into(),
            passed_through: CachePadded::default(),
            pool: beneath.pool(),
            clock: beneath.clock(),
            beneath,
            hasher: only_key.is_none().then(RandomState::new),
            options,
            meter,
            tenants: Tenants::default(),
            terminated: Arc::default(),
        });
        engine.beneath.add_tenant(engine.this.clone());
        // A shutdown that came before the lane did is never announced to it.
        match engine.beneath.hold() {
            true => engine.beneath.release_hold(),
            false => engine.shut_down(),
        }
        let _executor = Some(executor);
        Arc::new(Self { engine, _executor })
    }

    /// The same lane, without a share in the executor that it was given.
    fn detached(&self) -> Arc<Self> {
        Arc::new(Self {
            engine: self.engine.clone(),
            _executor: None,
        })
    }
}

impl<K> Engine<K> {
    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the caller has a reference")
    }

    pub(crate) fn now(&self) -> std::time::Instant {
        self.clock.now()
    }
}
