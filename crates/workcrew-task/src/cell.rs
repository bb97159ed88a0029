//! The one allocation behind a task with a handle: its state, and its closure or result.
//!
//! All access to the slot is in this file, and follows the table in [`crate::state`].

use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::{Condvar, Deadline, Mutex, UnsafeCell, discard};

use crate::counted::{Counted, WithCount};
use crate::frame::{self, Exit};
use crate::inline::InlineFn;
use crate::owner::OwnerId;
use crate::state::{Audience, Purpose, Remains, State};
use crate::{CancelToken, Panic, TaskError, trace};

/// What few tasks have, kept apart so that the rest stay small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) priority: i32,
    pub(crate) tag: u64,
    pub(crate) start_by: Deadline,
}

/// The part of a task that does not depend on its closure.
pub(crate) struct Header {
    pub(crate) state: State,
    options: Option<Box<Options>>,
    /// For the pool that holds the task: when it was accepted, or where a timer is kept.
    pub(crate) stamp: AtomicU64,
    pub(crate) contacts: Mutex<Contacts>,
    pub(crate) changed: Condvar,
}

/// Who must hear of a change.
#[derive(Default)]
pub(crate) struct Contacts {
    pub(crate) waker: Option<Waker>,
    /// The running body's token, if it has asked for one.
    pub(crate) token: Option<CancelToken>,
}

impl Header {
    #[inline]
    fn new(audience: Audience, options: Option<Options>) -> Self {
        Self {
            state: State::new(audience),
            options: options.map(Box::new),
            stamp: AtomicU64::new(0),
            contacts: Mutex::default(),
            changed: Condvar::default(),
        }
    }

    #[inline]
    pub(crate) fn options(&self) -> Options {
        self.options.as_deref().copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_overdue(&self) -> bool {
        self.options
            .as_ref()
            .is_some_and(|options| options.start_by.has_passed())
    }

    /// Has blocked threads look at the state again.
    pub(crate) fn rouse_threads(&self) {
        // A waiter holds the lock from its look at the state until it sleeps.
        drop(self.contacts.lock());
        self.changed.notify_all();
    }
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

struct TypedSlot<F, T>(UnsafeCell<Content<F, T>>);

// SAFETY: the state word gives one thread at a time the content, as a lock would.
unsafe impl<F: Send, T: Send> Sync for TypedSlot<F, T> {}

/// A slot with its types erased. Every method needs the caller to have the right to the slot.
trait Slot: Send + Sync {
    /// Runs the closure and keeps its value, or returns its panic and is left empty.
    unsafe fn run(&self) -> Option<Panic>;
    /// Drops the content, and keeps `error` as the result.
    unsafe fn fail(&self, error: TaskError);
    /// Drops the content, unless it is a panic, which is returned.
    unsafe fn clear(&self) -> Option<Panic>;
    /// Moves the result to `out`, which must also point to an `Option<Result<T, TaskError>>`.
    unsafe fn take(&self, out: *mut ());
}

impl<F, T> TypedSlot<F, T> {
    /// # Safety
    /// The caller has the right to the slot.
    #[inline]
    unsafe fn replace(&self, content: Content<F, T>) -> Content<F, T> {
        // SAFETY: nobody else touches the slot, and no user code runs during the swap.
        self.0.with_mut(|slot| unsafe { slot.replace(content) })
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Slot for TypedSlot<F, T> {
    unsafe fn run(&self) -> Option<Panic> {
        // SAFETY: the caller has the right to the slot.
        let Content::Closure(closure) = (unsafe { self.replace(Content::Empty) }) else {
            unreachable!("a task is claimed only once");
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
        discard(unsafe { self.replace(Content::Result(Err(error))) });
    }

    unsafe fn clear(&self) -> Option<Panic> {
        // SAFETY: the caller has the right to the slot.
        match unsafe { self.replace(Content::Empty) } {
            Content::Result(Err(TaskError::Panicked(panic))) => Some(panic),
            other => {
                discard(other);
                None
            }
        }
    }

    unsafe fn take(&self, out: *mut ()) {
        // SAFETY: the caller has the right to the slot.
        if let Content::Result(result) = unsafe { self.replace(Content::Empty) } {
            // SAFETY: the caller vouches for the pointer and its type.
            unsafe {
                out.cast::<Option<Result<T, TaskError>>>()
                    .write(Some(result))
            };
        }
    }
}

/// A shared reference to a task. The last one finds the slot empty, or holding a plain error, so
/// dropping it runs no user code.
#[derive(Clone)]
pub(crate) struct Task(Counted<Cell<dyn Slot>>);

impl Deref for Task {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        &self.0.header
    }
}

/// A task whose result is known to be a `T`.
pub(crate) struct Typed<T> {
    task: Task,
    result: PhantomData<fn() -> T>,
}

impl<T: Send> Typed<T> {
    #[inline]
    pub(crate) fn new<F>(closure: F, audience: Audience, options: Option<Options>) -> Self
    where
        F: FnOnce() -> T + Send + 'static,
        T: 'static,
    {
        // SAFETY: nothing is borrowed.
        unsafe { Self::borrowing(closure, audience, options) }
    }

    /// # Safety
    /// Before anything that `F` or `T` borrows goes away, the task must be done, and its result
    /// taken and dropped.
    #[inline]
    pub(crate) unsafe fn borrowing<F>(
        closure: F,
        audience: Audience,
        options: Option<Options>,
    ) -> Self
    where
        F: FnOnce() -> T + Send,
    {
        let header = Header::new(audience, options);
        let cell = match trace::Context::capture() {
            None => allocate(header, closure),
            Some(context) => allocate(header, move || context.run(closure)),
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
fn allocate<'a, F, T>(header: Header, closure: F) -> Counted<Cell<dyn Slot + 'a>>
where
    F: FnOnce() -> T + Send + 'a,
    T: Send + 'a,
{
    let slot = TypedSlot(UnsafeCell::new(Content::Closure(closure)));
    let cell: Box<WithCount<Cell<dyn Slot>>> = Box::new(WithCount::new(Cell { header, slot }));
    cell.into()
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
    pub(crate) fn take(&self) -> Option<Result<T, TaskError>> {
        // SAFETY: `take` won the slot.
        self.task.state.take().then(|| unsafe { self.read() })?
    }

    /// As `take`, but only if there is no other reference to the task, and so no race to win.
    #[inline]
    pub(crate) fn take_if_alone(&mut self) -> Option<Result<T, TaskError>> {
        let won = self.task.0.is_alone() && self.task.state.take_unopposed();
        // SAFETY: nobody else can reach the slot.
        won.then(|| unsafe { self.read() })?
    }

    /// # Safety
    /// The caller has the right to the slot.
    #[inline]
    unsafe fn read(&self) -> Option<Result<T, TaskError>> {
        let mut result = None::<Result<T, TaskError>>;
        // SAFETY: the caller has the right, and the constructor tied `T` to the slot's own type.
        unsafe { self.task.0.slot.take((&raw mut result).cast()) };
        result
    }
}

impl Task {
    /// A task with no handle, for a closure that already carries its tracing context.
    pub(crate) fn around(closure: InlineFn) -> Self {
        Self(allocate(Header::new(Audience::Nobody, None), move || {
            closure.call()
        }))
    }

    /// Wins the closure, unless someone else has. With `only_from`, only from that pool.
    #[inline]
    pub(crate) fn claim(self, purpose: Purpose, only_from: Option<OwnerId>) -> Option<Claim> {
        let owner = self.state.claim(purpose, only_from)?.owner();
        Some(Claim {
            task: self,
            owner,
            remains: Remains::Result,
        })
    }

    /// Drops a job's reference. Every way a task goes unrun and uncancelled ends here.
    pub(crate) fn discard_unrun(self) {
        if let Some(claim) = self.claim(Purpose::Drop, None) {
            claim.abandon(TaskError::Discarded);
        }
    }

    /// Drops the result, if the task is done and nobody has had it. A panic is returned instead.
    pub(crate) fn reap(&self) -> Option<Panic> {
        // SAFETY: `take` won the slot.
        self.state
            .take()
            .then(|| unsafe { self.0.slot.clear() })
            .flatten()
    }
}

/// The right to a task's slot, from winning its closure until [`settle`](Self::settle).
pub(crate) struct Claim {
    task: Task,
    /// The pool that held the task when it was claimed.
    pub(crate) owner: Option<OwnerId>,
    remains: Remains,
}

impl Claim {
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// Runs the closure as the current task. After a panic, the caller must [`fail`](Self::fail) it.
    #[inline]
    pub(crate) fn run(&mut self) -> Exit<Option<Panic>> {
        // SAFETY: a claim is the right to the slot, and `&mut` keeps it to one call at a time.
        frame::enter(Some(&self.task), || unsafe { self.task.0.slot.run() })
    }

    /// Drops the closure if it is still there, and makes `error` the result.
    pub(crate) fn fail(&mut self, error: TaskError) {
        if matches!(error, TaskError::Panicked(_)) {
            self.remains = Remains::Panic;
        }
        // SAFETY: as in `run`.
        unsafe { self.task.0.slot.fail(error) }
    }

    /// Drops the result now if it is already known that nobody will ask for it.
    #[inline]
    pub(crate) fn drop_unwanted(&mut self) {
        let state = self.task.state.load();
        if state.is_detached() && !(state.is_scoped() && self.remains == Remains::Panic) {
            // SAFETY: as in `run`.
            discard(unsafe { self.task.0.slot.clear() });
            self.remains = Remains::Nothing;
        }
    }

    /// Publishes the result and wakes the waiters. Fails if the handle went away too late for
    /// `drop_unwanted`: a scope may return as soon as the task is done, so the result goes first.
    #[inline]
    pub(crate) fn try_settle(self) -> Result<(), Self> {
        let Some(state) = self.task.state.finish(self.remains) else {
            return Err(self);
        };
        if state.is_blocked_on() {
            self.task.rouse_threads();
        }
        if state.is_awaited() {
            let waker = self.task.contacts.lock().waker.take();
            workcrew_sync::contain(|| waker.map(Waker::wake));
        }
        Ok(())
    }

    /// As `try_settle`, but drops a result that nobody wants.
    #[inline]
    pub(crate) fn settle(mut self) {
        while let Err(unwanted) = self.try_settle() {
            self = unwanted;
            self.drop_unwanted();
        }
    }

    /// Settles the task as never run.
    pub(crate) fn abandon(mut self, error: TaskError) {
        self.fail(error);
        self.settle();
    }
}
