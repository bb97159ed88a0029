//! How a task finds the pool that holds it, and how a thread knows whose worker it is.
//!
//! A task records only its pool's id. A counted reference would make every submitter and every
//! worker write one shared cache line, for the sake of the few tasks that are cancelled.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock, Weak};

use workcrew_sync::discard;

use crate::run::Started;
use crate::token::TokenSet;

static OWNERS: RwLock<BTreeMap<OwnerId, Weak<dyn Owner>>> = RwLock::new(BTreeMap::new());

workcrew_sync::thread_local! {
    /// Has no destructor, so it still answers while the thread's other locals are dropped.
    static WORKER_OF: Cell<Option<OwnerId>> = Cell::new(None);
}
workcrew_sync::thread_local! {
    static HOST: RefCell<Option<Rc<dyn Host>>> = RefCell::new(None);
}
workcrew_sync::thread_local! {
    /// The pools with a worker that waits, or will, for a callback that this thread is inside.
    static HELD_UP: RefCell<Vec<OwnerId>> = RefCell::new(Vec::new());
}

/// Names a pool. Never reused: a task has room for 48 bits of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerId(NonZero<u64>);

/// Why a queued task was taken from under its pool.
#[derive(Clone, Copy, Debug)]
pub enum Withdrawal {
    /// Its handle cancelled it.
    Cancelled,
    /// Someone waiting for it saw its deadline pass.
    Expired,
}

/// A pool, as its queued tasks see it.
pub trait Owner: Send + Sync {
    /// A task will never run. Its job stays in the queue as a husk.
    fn withdrawn(&self, why: Withdrawal);
}

/// A worker, as the tasks that it runs see it.
pub trait Host {
    /// Runs a task that was claimed out of turn. Its job stays in the queue as a husk.
    fn run_in_place(&self, task: Started);
    /// The tokens that the pool signals when told to stop.
    fn tokens(&self) -> &TokenSet;
}

impl OwnerId {
    /// A new id for `owner`, valid until [`retire`](Self::retire).
    pub fn register(owner: Weak<dyn Owner>) -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        let id = Self(NonZero::<u64>::MIN.saturating_add(ISSUED.fetch_add(1, Ordering::Relaxed)));
        OWNERS
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id, owner);
        id
    }

    /// Forgets the owner.
    pub fn retire(self) {
        OWNERS
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&self);
    }

    /// The pool that this thread is, or was, a worker of.
    #[inline]
    pub fn of_this_thread() -> Option<Self> {
        WORKER_OF.try_with(Cell::get).ok().flatten()
    }

    /// Marks this thread as the pool's worker for the rest of its life.
    pub fn adopt_this_thread(self) {
        WORKER_OF.with(|worker_of| worker_of.set(Some(self)));
    }

    /// Whether this thread is inside an `on_cancel` callback of one of the pool's running tasks.
    pub fn is_held_up_by_this_thread(self) -> bool {
        let held_up = HELD_UP.try_with(|pools| pools.borrow().contains(&self));
        held_up.unwrap_or(false)
    }

    /// Runs such callbacks, which must not unwind.
    pub(crate) fn hold_up(self, callbacks: impl FnOnce()) {
        _ = HELD_UP.try_with(|pools| pools.borrow_mut().push(self));
        callbacks();
        _ = HELD_UP.try_with(|pools| pools.borrow_mut().pop());
    }

    pub(crate) fn report(self, why: Withdrawal) {
        let owners = OWNERS.read().unwrap_or_else(PoisonError::into_inner);
        let owner = owners.get(&self).and_then(Weak::upgrade);
        drop(owners);
        if let Some(owner) = owner {
            owner.withdrawn(why);
            // This may be the last reference to the pool's hooks, and the task has yet to settle.
            discard(owner);
        }
    }

    #[inline]
    pub(crate) fn get(self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZero::new(bits).map(Self)
    }
}

/// Sets or clears this thread's worker.
pub fn set_host(host: Option<Rc<dyn Host>>) {
    drop(HOST.with(|slot| slot.replace(host)));
}

pub(crate) fn host() -> Option<Rc<dyn Host>> {
    // Checked first, so that other threads never set up a local with a destructor.
    OwnerId::of_this_thread()?;
    HOST.try_with(|slot| slot.borrow().clone()).ok().flatten()
}
