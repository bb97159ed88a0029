//! The one allocation behind a task: its state, and its closure or result.
//!
//! All access to the slot is in this file. The state word hands out the right to it, first to
//! whoever claims the task, and then to whoever takes the result.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::task::Waker;

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::{Condvar, Mutex, MutexGuard, UnsafeCell, drop_contained};

use super::alloc::Lifetime;
use super::counted::Counted;
use super::lazy::LazyBlock;
use super::state::{Audience, Claimant, Purpose, Remains, Snapshot, State};
use super::{Closure, ClosureName};
use crate::job::{Extras, MaybeOptions, Options};
use crate::{CancelToken, Panic, TaskError, trace};

/// The part of a task that does not depend on its closure.
struct Header {
    state: State,
    name: ClosureName,
    /// For the pool that holds the task: when it was accepted, or where a timer is kept.
    stamp: AtomicU64,
    /// Most tasks never need this, and without it one that captures 64 bytes fits two cache lines.
    monitor: LazyBlock<Monitor>,
}

#[derive(Default)]
struct Monitor {
    contacts: Mutex<Contacts>,
    changed: Condvar,
}

/// Who must hear of a change.
#[derive(Default)]
pub(crate) struct Contacts {
    pub(crate) waker: Option<Waker>,
    /// The running body's token, if it has asked for one. It stays if a callback outlasts the body.
    pub(crate) token: Option<CancelToken>,
    pub(crate) extras: Extras,
}

struct Cell<S: ?Sized> {
    header: Header,
    slot: S,
}

enum Content<F, T> {
    Closure(F),
    Result(Result<T, TaskError>),
    Empty,
}

struct TypedSlot<F, T, O> {
    content: UnsafeCell<Content<F, T>>,
    options: O,
}

// SAFETY: the state word gives one thread at a time the content, as a lock would.
unsafe impl<F: Send, T: Send, O: Sync> Sync for TypedSlot<F, T, O> {}

/// A slot with its types erased. Each unsafe method needs the caller to have the right to it.
trait Slot: Send + Sync {
    fn options(&self) -> Option<&Options>;
    /// Runs the closure and keeps its value, or returns its panic and is left empty.
    unsafe fn run(&self) -> Option<Panic>;
    /// Drops the content, and keeps `error` as the result.
    unsafe fn fail(&self, error: TaskError);
    /// Drops the content, unless it is an error, which is returned.
    unsafe fn clear(&self) -> Option<TaskError>;
    /// Moves the result to `out`, which must also point to an `Option<Result<T, TaskError>>`.
    unsafe fn take(&self, out: *mut ());
}

impl<F, T, O> TypedSlot<F, T, O> {
    /// # Safety
    /// The caller has the right to the slot.
    #[inline]
    unsafe fn replace(&self, content: Content<F, T>) -> Content<F, T> {
        // SAFETY: nobody else touches the slot, and no user code runs during the swap.
        self.content
            .with_mut(|slot| unsafe { slot.replace(content) })
    }
}

impl<F: FnOnce() -> T + Send, T: Send, O: MaybeOptions> Slot for TypedSlot<F, T, O> {
    fn options(&self) -> Option<&Options> {
        self.options.get()
    }

    unsafe fn run(&self) -> Option<Panic> {
        // SAFETY: the caller has the right to the slot.
        let Content::Closure(closure) = (unsafe { self.replace(Content::Empty) }) else {
            unreachable!("a task is run only once");
        };
        match catch_unwind(AssertUnwindSafe(closure)) {
            Ok(value) => {
                // SAFETY: the caller still has it.
                unsafe { self.replace(Content::Result(Ok(value))) };
                None
            }
            Err(payload) => Some(Panic::new(payload)),
        }
    }

    unsafe fn fail(&self, error: TaskError) {
        // SAFETY: the caller has the right to the slot.
        drop_contained(unsafe { self.replace(Content::Result(Err(error))) });
    }

    unsafe fn clear(&self) -> Option<TaskError> {
        // SAFETY: the caller has the right to the slot.
        match unsafe { self.replace(Content::Empty) } {
            Content::Result(Err(error)) => Some(error),
            other => {
                drop_contained(other);
                None
            }
        }
    }

    unsafe fn take(&self, out: *mut ()) {
        // SAFETY: the caller has the right to the slot.
        if let Content::Result(result) = unsafe { self.replace(Content::Empty) } {
            let out = out.cast::<Option<Result<T, TaskError>>>();
            // SAFETY: the caller vouches for the pointer and its type.
            unsafe { out.write(Some(result)) };
        }
    }
}

/// A shared reference to a task. The last one finds the slot empty, or holding a plain error, so
/// dropping it runs no user code.
#[derive(Clone)]
pub struct Task(Counted<Cell<dyn Slot>>);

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
        audience: Audience,
        options: impl MaybeOptions,
    ) -> Self
    where
        T: 'static,
    {
        // SAFETY: nothing is borrowed.
        unsafe { Self::borrowing(closure, name, audience, options) }
    }

    /// # Safety
    /// Before anything that the closure or `T` borrows goes away, the task must be done, and its
    /// result taken and dropped.
    #[inline]
    pub(super) unsafe fn borrowing(
        closure: impl FnOnce() -> T + Send,
        name: ClosureName,
        audience: Audience,
        options: impl MaybeOptions,
    ) -> Self {
        let cell = match trace::Context::capture() {
            None => allocate(closure, name, audience, options),
            Some(context) => allocate(move || context.run(closure), name, audience, options),
        };
        // SAFETY: only the lifetime changes. By the time it ends the slot is `Empty`, so what is
        // left of the task holds no borrow and uses none.
        let cell = unsafe {
            std::mem::transmute::<Counted<Cell<dyn Slot + '_>>, Counted<Cell<dyn Slot>>>(cell)
        };
        Self {
            task: Task(cell),
            result: PhantomData,
        }
    }
}

#[inline]
fn allocate<'a, T: Send + 'a>(
    closure: impl FnOnce() -> T + Send + 'a,
    name: ClosureName,
    audience: Audience,
    options: impl MaybeOptions,
) -> Counted<Cell<dyn Slot + 'a>> {
    let header = Header {
        state: State::new(audience, options.get().is_some()),
        name,
        stamp: AtomicU64::new(0),
        monitor: LazyBlock::new(),
    };
    let content = UnsafeCell::new(Content::Closure(closure));
    let slot = TypedSlot { content, options };
    let lifetime = match audience {
        Audience::Handle => Lifetime::Handle,
        Audience::Scope | Audience::Nobody => Lifetime::Task,
    };
    // SAFETY: the pointer is only coerced.
    unsafe { Counted::<Cell<dyn Slot + 'a>>::new(Cell { header, slot }, lifetime, |cell| cell) }
}

impl<T> Typed<T> {
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// Another reference to the task.
    #[inline]
    pub(crate) fn share(&mut self) -> Task {
        Task(self.task.0.share())
    }

    pub(crate) fn into_task(self) -> Task {
        self.task
    }

    /// The result, if the task is done and nobody has had it.
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Result<T, TaskError>> {
        let won = match self.task.0.is_alone() {
            true => self.task.state().take_unopposed(),
            false => self.task.state().take(),
        };
        let mut result = None::<Result<T, TaskError>>;
        if won {
            // SAFETY: this won the slot, and the constructor tied `T` to the slot's own type.
            unsafe { self.task.0.slot.take((&raw mut result).cast()) };
        }
        result
    }
}

impl Task {
    /// A task with no handle, for a closure that already carries its tracing context.
    pub(crate) fn around(closure: Closure) -> Self {
        let name = closure.name();
        Self(allocate(|| closure.call(), name, Audience::Nobody, ()))
    }

    #[inline]
    pub(crate) fn contacts(&self) -> MutexGuard<'_, Contacts> {
        self.0.header.monitor.get().contacts.lock()
    }

    /// What threads that are blocked on the task wait on, with [`contacts`](Self::contacts).
    pub(crate) fn changed(&self) -> &Condvar {
        &self.0.header.monitor.get().changed
    }

    #[inline]
    pub(crate) fn stamp_cell(&self) -> &AtomicU64 {
        &self.0.header.stamp
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.0.header.state
    }

    /// Call before reading a task that this thread is about to claim.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.0.prefetch();
    }

    /// The path of the task's closure.
    #[inline]
    pub fn closure_name(&self) -> ClosureName {
        self.0.header.name
    }

    /// The task's options, if it was given any.
    #[inline]
    pub fn options(&self) -> Option<&Options> {
        let has_options = self.state().load().has_options();
        has_options.then(|| self.0.slot.options()).flatten()
    }

    /// Wins the closure, unless someone else has.
    #[inline]
    pub(crate) fn claim(self, purpose: Purpose, claimant: Claimant) -> Option<Claim> {
        let before = self.state().claim(purpose, claimant)?;
        Some(Claim {
            task: self,
            before,
            remains: Remains::Value,
            is_empty: false,
        })
    }

    /// Drops the result, if the task is done and nobody has had it. An error is returned instead.
    pub(crate) fn reap(&self) -> Option<TaskError> {
        // SAFETY: `take` won the slot.
        self.state()
            .take()
            .then(|| unsafe { self.0.slot.clear() })?
    }
}

/// The right to a task's slot, from winning its closure until [`end`](Self::end).
pub(crate) struct Claim {
    task: Task,
    /// The state just before the claim.
    pub(crate) before: Snapshot,
    remains: Remains,
    is_empty: bool,
}

impl Claim {
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// The task, and a way to run its closure, which gives the closure's panic. After one, the
    /// caller must [`fail`](Self::fail) the task.
    #[inline]
    pub(crate) fn body(&mut self) -> (&Task, impl FnOnce() -> Option<Panic>) {
        let task = &self.task;
        // SAFETY: a claim is the right to the slot, and `&mut` keeps it to one use at a time.
        (task, || unsafe { task.0.slot.run() })
    }

    /// Drops the closure or its value, and makes `error` the result.
    pub(crate) fn fail(&mut self, error: TaskError) {
        self.remains = match error {
            TaskError::Panicked(_) => Remains::Panic,
            _ => Remains::Error,
        };
        self.is_empty = false;
        // SAFETY: as in `body`.
        unsafe { self.task.0.slot.fail(error) }
    }

    /// Drops the result now if it is already known that nobody will ask for it.
    #[inline]
    pub(crate) fn drop_unwanted(&mut self) {
        let state = self.task.state().load();
        if state.is_detached() && !(state.is_scoped() && self.remains == Remains::Panic) {
            // SAFETY: as in `body`.
            drop_contained(unsafe { self.task.0.slot.clear() });
            self.is_empty = true;
        }
    }

    /// Fixes the result, after dropping it if its handle has gone. A scope may return as soon as
    /// the task is done, so an unwanted result cannot be left for later.
    #[inline]
    pub(crate) fn end(mut self) -> Ended {
        loop {
            if let Some(state) = self.task.state().end(self.remains, self.is_empty) {
                let task = self.task;
                return Ended { task, state };
            }
            self.drop_unwanted();
        }
    }
}

/// A task whose result is fixed. Others spin until it is published, so no user code may run first.
pub(crate) struct Ended {
    task: Task,
    pub(crate) state: Snapshot,
}

impl Ended {
    /// Publishes the result. Returns the task, and its state from then on.
    #[inline]
    pub(crate) fn publish(self) -> (Task, Snapshot) {
        let state = self.task.state().publish();
        (self.task, state)
    }
}
