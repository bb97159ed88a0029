//! The one allocation behind a task: its state, and its closure or result.
//!
//! All access to the slot is in this module. The state word hands out the right to it, first to
//! whoever claims the task, and then to whoever takes the result.

mod claim;
mod slot;

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::ptr;
use std::task::Waker;

pub(crate) use claim::Claim;
use slot::{Slot, TypedSlot};
use workcrew_sync::__private::Waiters;
use workcrew_sync::atomic::{AtomicU64, Ordering::Relaxed};
use workcrew_sync::{Mutex, MutexGuard};

use super::alloc::Lifetime;
use super::context::{Strand, ThreadId};
use super::counted::Counted;
use super::lazy::LazyBlock;
use super::state::{Access, ClaimedBy, Place, Purpose, ResultFor, State};
use super::{Closure, ClosureName};
use crate::harness::PoolId;
use crate::job::{Annex, Extras, FirstLink, Links, Options};
use crate::{CancelToken, TaskError, trace};

/// The part of a task that does not depend on its closure.
struct Header {
    state: State,
    name: ClosureName,
    /// For the pool that holds the task: when it was accepted, or where a timer is kept.
    stamp: AtomicU64,
    /// Until the task is claimed, the id of the first decorator that has had the job, or zero. From
    /// then on the strand that has claimed it, whose bits are above those of any id. The wait-for
    /// graph acts only on a strand that is asleep, and its lock orders the store before that.
    handler: std::sync::atomic::AtomicU64,
    /// Most tasks never need this, and without it one that captures 64 bytes fits two cache lines.
    trailer: LazyBlock<Mutex<Trailer>>,
}

/// Who must hear of a change.
#[derive(Default)]
pub(crate) struct Trailer {
    pub(crate) waker: Option<Waker>,
    /// The running body's token, if it has asked for one. It stays if a callback outlasts the body.
    pub(crate) token: Option<CancelToken>,
    pub(crate) extras: Extras,
    pub(crate) links: Links,
    /// The threads to wake when the task settles or changes hands.
    pub(crate) threads: Waiters<ThreadId>,
}

/// A shared reference to a task. The last one finds nothing of the user's in the slot, so dropping
/// it runs no user code.
#[derive(Clone)]
pub struct Task(Counted<Header, dyn Slot>);

impl PartialEq for Task {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.state(), other.state())
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.closure_name()).finish()
    }
}

/// A task whose result is known to be a `T`.
pub(crate) struct Typed<T> {
    task: Task,
    result: PhantomData<fn() -> T>,
}

impl<T: Send> Typed<T> {
    #[inline]
    pub(crate) fn new(
        closure: impl FnOnce() -> T + Send + 'static,
        name: ClosureName,
        result_for: ResultFor,
        options: impl Annex,
    ) -> Self
    where
        T: 'static,
    {
        // SAFETY: nothing is borrowed.
        unsafe { Self::borrowing(closure, name, result_for, options) }
    }

    /// # Safety
    /// Before anything that the closure or `T` borrows goes away, the task must be done, and its
    /// result taken and dropped.
    #[inline]
    pub(super) unsafe fn borrowing(
        closure: impl FnOnce() -> T + Send,
        name: ClosureName,
        result_for: ResultFor,
        options: impl Annex,
    ) -> Self {
        let cell = match trace::Context::capture() {
            None => allocate(closure, name, result_for, options),
            Some(context) => allocate(move || context.run(closure), name, result_for, options),
        };
        // SAFETY: only the lifetime changes. By the time it ends the slot is `Empty`, so what is
        // left of the task holds no borrow and uses none.
        let cell = unsafe {
            std::mem::transmute::<Counted<Header, dyn Slot + '_>, Counted<Header, dyn Slot>>(cell)
        };
        Self {
            task: Task(cell),
            result: PhantomData,
        }
    }
}

#[inline(always)]
fn allocate<'a, T: Send + 'a>(
    closure: impl FnOnce() -> T + Send + 'a,
    name: ClosureName,
    result_for: ResultFor,
    annex: impl Annex,
) -> Counted<Header, dyn Slot + 'a> {
    let header = Header {
        state: State::new(result_for, annex.options().is_some()),
        name,
        stamp: AtomicU64::new(0),
        handler: 0.into(),
        trailer: LazyBlock::new(),
    };
    let slot = TypedSlot::new(closure, annex);
    let lifetime = match result_for {
        ResultFor::Handle => Lifetime::Handle,
        ResultFor::Scope | ResultFor::Nobody => Lifetime::Task,
    };
    // SAFETY: the pointer is only coerced.
    unsafe { Counted::<Header, dyn Slot + 'a>::new(header, slot, lifetime, |cell| cell) }
}

impl<T> Typed<T> {
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// Another reference to the task.
    #[inline]
    pub(crate) fn share(&mut self) -> Task {
        self.task.share()
    }

    pub(crate) fn into_task(self) -> Task {
        self.task
    }

    /// The result, if the task is done and nobody has had it.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Result<T, TaskError>> {
        let access = self.task.access();
        if !self.task.state().take(access) {
            return None;
        }
        // The value comes by itself, because copying it out of a `Result` stalls the processor.
        let (slot, mut value) = (&*self.task.0, MaybeUninit::<T>::uninit());
        // SAFETY: this won the slot, and the constructor tied `T` to the slot's own type.
        unsafe {
            match slot.take_value(value.as_mut_ptr().cast()) {
                true => Some(Ok(value.assume_init())),
                false => slot.clear().map(Err),
            }
        }
    }
}

impl Task {
    /// A task with no handle, for a closure that already carries its tracing context.
    #[inline(always)]
    pub(crate) fn around(closure: Closure, annex: impl Annex) -> Self {
        let (name, stamp) = (closure.name(), closure.stamp());
        let task = Self(allocate(|| closure.call(), name, ResultFor::Nobody, annex));
        task.set_stamp(stamp);
        task
    }

    /// A task that is running in `strand` for `pool`, and stands for a bare closure that really is.
    /// It never ends, so it is of use only while its caller knows that the closure has not.
    pub fn stand_in(strand: Strand, pool: Option<PoolId>) -> Self {
        let task = Self::around(Closure::new::<Self, _>(|| ()), ());
        task.state().set_owner(0, pool, Place::Queued);
        (task.state()).claim(Access::Shared, Purpose::Run, ClaimedBy::Anyone);
        task.0.header().handler.store(strand.to_bits(), Relaxed);
        task
    }

    /// Whether this is such a task.
    pub fn is_stand_in(&self) -> bool {
        self.closure_name().get() == ClosureName::of::<Self>().get()
    }

    /// Another reference, which is cheaper than a clone for a sole owner.
    #[inline]
    pub(crate) fn share(&mut self) -> Self {
        Self(self.0.share())
    }

    /// Only a task that never had a handle can have one.
    #[inline]
    pub(crate) fn first_link(&self) -> Option<&FirstLink> {
        let is_unhandled = self.state().load().is_unhandled();
        is_unhandled.then(|| self.0.first_link()).flatten()
    }

    #[inline]
    pub(crate) fn trailer(&self) -> MutexGuard<'_, Trailer> {
        self.0.header().trailer.get().lock()
    }

    #[inline]
    pub(crate) fn stamp_cell(&self) -> &AtomicU64 {
        &self.0.header().stamp
    }

    pub(crate) fn first_decorator(&self) -> Option<NonZero<u32>> {
        NonZero::new(self.0.header().handler.load(Relaxed).try_into().ok()?)
    }

    /// Returns false if the task has one already, or has been claimed.
    pub(crate) fn set_first_decorator(&self, id: NonZero<u32>) -> bool {
        let handler = &self.0.header().handler;
        handler
            .compare_exchange(0, id.get().into(), Relaxed, Relaxed)
            .is_ok()
    }

    /// Records that this thread has claimed the task.
    #[inline]
    pub(crate) fn sign(&self) {
        self.0
            .header()
            .handler
            .store(Strand::current().to_bits(), Relaxed);
    }

    /// Where the task runs or is being dropped, once it has been claimed.
    pub fn runner(&self) -> Option<Strand> {
        Strand::from_bits(self.0.header().handler.load(Relaxed))
    }

    /// What tells the task from every other that is alive.
    #[inline]
    pub fn address(&self) -> usize {
        ptr::from_ref(self.state()).addr()
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.0.header().state
    }

    /// Exclusive if this is the only reference, which stays so until the caller clones it. Loom does
    /// not see the count, and so would miss what reading it acquires.
    #[inline]
    fn access(&mut self) -> Access {
        match self.0.is_alone() && !cfg!(workcrew_loom) {
            true => Access::Exclusive,
            false => Access::Shared,
        }
    }

    /// Whether nobody else can reach the task, and nothing waits to hear of it. A first link comes
    /// with its lane's reference. Such a task is run without being settled, so no hook may keep it.
    #[inline]
    pub(crate) fn is_unwatched(&mut self) -> bool {
        // In this order, so that what was added through a reference that has gone is seen.
        let (access, state) = (self.access(), self.state().load());
        access == Access::Exclusive && state.is_unhandled() && !state.has_extras()
    }

    /// Call before reading a task that this thread is about to claim.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.0.prefetch();
    }

    /// The path of the task's closure.
    #[inline]
    pub fn closure_name(&self) -> ClosureName {
        self.0.header().name
    }

    /// The task's options, if it was given any.
    #[inline]
    pub fn options(&self) -> Option<&Options> {
        let has_options = self.state().load().has_options();
        has_options.then(|| self.0.options()).flatten()
    }

    /// Drops the result, if the task is done and nobody has had it. An error is returned instead.
    pub(crate) fn reap(&self) -> Option<TaskError> {
        if !self.state().take(Access::Shared) {
            return None;
        }
        // SAFETY: `take` won the slot.
        unsafe { self.0.clear() }
    }
}
