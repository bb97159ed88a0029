//! How a task finds the pool that holds it, and how a thread knows whose worker it is.
//!
//! A task records only its pool's id. A counted reference would make every submitter and every
//! worker write one shared cache line, for the sake of the few tasks that are cancelled.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::num::NonZero;
use std::sync::{Arc, PoisonError, RwLock, Weak};

use workcrew_sync::drop_contained;

use super::Ending;
use crate::Job;
use crate::raw::context::{self, Depth, Frame};
use crate::raw::{Place, Snapshot, Task};
use crate::token::WorkerTokens;
use crate::wait::Blocker;

struct Registry {
    owners: BTreeMap<PoolId, Weak<dyn Owner>>,
    last: PoolId,
}

static REGISTRY: RwLock<Registry> = RwLock::new(Registry {
    owners: BTreeMap::new(),
    last: PoolId(NonZero::<u32>::MAX),
});

/// Names a live pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(NonZero<u32>);

/// A pool, as the tasks that it holds and the threads that wait for them see it.
pub trait Owner: Send + Sync {
    /// What a dump calls it.
    fn name(&self) -> &str;

    /// How many workers it has, with those that are starting.
    fn workers(&self) -> usize;

    /// Whether it promises to start its tasks in order.
    fn keeps_order(&self) -> bool;

    /// What keeps one of its timers from starting.
    fn blocker_of_delayed(&self, task: &Task) -> Blocker;

    /// Whether `shutdown_now` has emptied the queue, and signals the running tasks.
    fn is_stopped(&self) -> bool;

    /// The task has been taken from under the pool, and its job there is a tombstone.
    fn withdrawn(&self, task: &Task, place: Place, ending: Ending);
}

/// A worker, as the tasks that it runs see it.
pub trait Worker: Any + Send {
    /// Runs a task of this worker's pool inside the current one, if it is due and still there.
    fn run_in_place(&self, task: &Task);

    /// Whether every other worker of its pool is inside a task.
    fn is_last_free(&self) -> bool;

    /// Gives its pool a job for which a lane has reserved a place. It may keep the job to run next.
    fn push_reserved(&self, job: Job);

    /// Puts the job that it was to run next, if there is one, where the other workers find it.
    fn share_next_job(&self);

    /// It is about to sleep in a wait, and so cannot be counted on to look for work.
    fn about_to_block(&self);

    /// Starts a thread that is named and set up as its pool's, and has it run `take_over`.
    ///
    /// # Errors
    /// If the thread cannot be started.
    fn start_relay(&self, take_over: Box<dyn FnOnce() + Send>) -> io::Result<()>;

    /// The tokens of its running tasks.
    fn tokens(&self) -> &WorkerTokens;

    /// Whether `shutdown_now` has emptied its pool's queue, and signals the running tasks.
    fn is_stopped(&self) -> bool;
}

impl PoolId {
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

    /// Whether this thread is in a [`cleanup`](super::cleanup) for the pool.
    pub fn is_held_up_here(self) -> bool {
        let holds_up = |frame: Frame<'_>| matches!(frame, Frame::Cleanup(it) if it == Some(self));
        Depth::Cleanups.get() > 0 && context::with_frames(|mut frames| frames.any(holds_up))
    }

    /// Runs code that one of the pool's workers may be waiting for.
    pub fn hold_up<R>(self, code: impl FnOnce() -> R) -> R {
        super::cleanup(Some(self), code)
    }

    /// The pool, unless it has gone. This may become the last reference to its hooks.
    pub(crate) fn owner(self) -> Option<Arc<dyn Owner>> {
        let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
        registry.owners.get(&self).and_then(Weak::upgrade)
    }

    /// Gives `action` the pool, unless it has gone.
    pub(crate) fn with_owner<R>(self, action: impl FnOnce(&dyn Owner) -> R) -> Option<R> {
        let owner = self.owner()?;
        let result = action(&*owner);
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
