//! How a task finds the pool that holds it, and how a thread knows whose worker it is.
//!
//! A task records only its pool's id. A counted reference would make every submitter and every
//! worker write one shared cache line, for the sake of the few tasks that are cancelled.

use std::any::Any;
use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{PoisonError, RwLock, Weak};

use workcrew_sync::drop_contained;

use super::{Ending, Help};
use crate::raw::context::{self, Frame};
use crate::raw::{Place, Snapshot, Task};
use crate::token::WorkerTokens;

struct Registry {
    owners: BTreeMap<OwnerId, Weak<dyn Owner>>,
    last: OwnerId,
}

static REGISTRY: RwLock<Registry> = RwLock::new(Registry {
    owners: BTreeMap::new(),
    last: OwnerId(NonZero::<u32>::MAX),
});

/// Names a live pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerId(NonZero<u32>);

/// A pool, as the tasks that it holds see it.
pub trait Owner: Send + Sync {
    /// Whether `shutdown_now` has emptied the queue, and signals the running tasks.
    fn is_stopped(&self) -> bool;
    /// The task has been taken from under the pool, and its job there is a tombstone.
    fn withdrawn(&self, task: &Task, place: Place, ending: Ending);
}

/// How much a waiting worker wants to run a task itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It needs this task's result, so it loses nothing by running it.
    Needed,
    /// It may not need this task, so it runs it only if no other worker is free to.
    LastResort,
}

/// A worker, as the tasks that it runs see it.
pub trait Worker: Any {
    /// Runs a task of this worker's pool inside the current one, if it is due and still there.
    fn run_in_place(&self, task: &Task, place: Place, urgency: Urgency) -> Help;
    /// The tokens of its running tasks.
    fn tokens(&self) -> &WorkerTokens;
    /// Whether `shutdown_now` has emptied its pool's queue, and signals the running tasks.
    fn is_stopped(&self) -> bool;
}

impl OwnerId {
    /// A new id for `owner`, valid until [`retire`](Self::retire).
    pub fn register(owner: Weak<dyn Owner>) -> Self {
        let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
        let Registry { owners, last } = &mut *registry;
        loop {
            *last = Self(last.0.checked_add(1).unwrap_or(NonZero::<u32>::MIN));
            if !owners.contains_key(last) {
                owners.insert(*last, owner);
                return *last;
            }
        }
    }

    /// Forgets the owner.
    pub fn retire(self) {
        let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
        registry.owners.remove(&self);
    }

    /// Marks this thread as the pool's worker for the rest of its life.
    pub fn adopt_this_thread(self) {
        context::set_pool(self);
    }

    /// Whether this thread is, or was, one of the pool's workers.
    #[inline]
    pub fn is_this_thread(self) -> bool {
        context::pool() == Some(self)
    }

    /// Whether this thread is one of the pool's workers, or runs code that one of them waits for.
    pub fn depends_on_this_thread(self) -> bool {
        self.is_this_thread() || self.is_held_up_here()
    }

    /// Whether this thread runs code that one of the pool's workers may be waiting for.
    pub fn is_held_up_here(self) -> bool {
        let holds_up = |frame: Frame<'_>| matches!(frame, Frame::HoldingUp(pool) if pool == self);
        context::with_frames(|mut frames| frames.any(holds_up))
    }

    /// Runs code that one of the pool's workers may be waiting for.
    pub fn hold_up<R>(self, code: impl FnOnce() -> R) -> R {
        context::enter(Frame::HoldingUp(self), code)
    }

    /// Gives `action` the pool, unless it has gone.
    pub(super) fn with_owner<R>(self, action: impl FnOnce(&dyn Owner) -> R) -> Option<R> {
        let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
        let owner = registry.owners.get(&self).and_then(Weak::upgrade)?;
        drop(registry);
        let result = action(&*owner);
        // This may be the last reference to the pool's hooks, and a task may have yet to settle.
        drop_contained(owner);
        Some(result)
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u64 {
        self.0.get().into()
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZero::new(bits as u32).map(Self)
    }
}

/// Tells the pool that held the task in state `before` that it has been taken away.
pub(super) fn report(task: &Task, before: Snapshot, ending: Ending) {
    if let Some(pool) = before.owner().filter(|_| before.place() != Place::Returned) {
        pool.with_owner(|owner| owner.withdrawn(task, before.place(), ending));
    }
}
