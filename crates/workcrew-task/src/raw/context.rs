//! What this thread is doing: whose worker it is, and which tasks and callbacks are on its stack.
//!
//! The context has no destructor, so it still answers while the thread's other locals are dropped.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::ptr::{self, NonNull};

use super::Task;
use crate::CancelToken;
use crate::seam::{OwnerId, Worker};

struct Context {
    /// The pool that this thread is, or was, a worker of.
    pool: Cell<Option<OwnerId>>,
    /// A worker that `work_as` keeps borrowed further up this thread's stack.
    worker: Cell<Option<NonNull<dyn Worker>>>,
    /// Null, or an entry that `enter` keeps alive further up this thread's stack.
    top: Cell<*const Entry<'static>>,
    /// How many steps wait in all the [`Deferred`] of this thread's frames.
    deferred: Cell<usize>,
}

workcrew_sync::thread_local! {
    static CONTEXT: Context = Context {
        pool: Cell::new(None),
        worker: Cell::new(None),
        top: Cell::new(ptr::null()),
        deferred: Cell::new(0),
    };
}

/// The steps of one chain of callbacks that have been put off.
#[derive(Default)]
pub(crate) struct Deferred(RefCell<VecDeque<Box<dyn FnOnce()>>>);

impl Deferred {
    pub(crate) fn push(&self, step: Box<dyn FnOnce()>) {
        self.0.borrow_mut().push_back(step);
        _ = CONTEXT.try_with(|context| context.deferred.update(|steps| steps + 1));
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Box<dyn FnOnce()>> {
        let step = self.0.borrow_mut().pop_front()?;
        _ = CONTEXT.try_with(|context| context.deferred.update(|steps| steps - 1));
        Some(step)
    }

    /// Whether any chain on this thread has a step waiting. This spares a walk over a deep stack.
    #[inline]
    pub(crate) fn any() -> bool {
        CONTEXT
            .try_with(|context| context.deferred.get())
            .is_ok_and(|steps| steps > 0)
    }
}

/// Something that this thread is in the middle of.
#[derive(Clone, Copy)]
pub(crate) enum Frame<'a> {
    /// A task's body. A bare closure has no task, and a token is made only on request.
    Body {
        task: Option<&'a Task>,
        token: &'a OnceCell<CancelToken>,
    },
    /// One link of a chain of callbacks, whose outermost link runs what is deferred.
    Callback { depth: u32, deferred: &'a Deferred },
    /// Code that one of this pool's workers waits for.
    HoldingUp(OwnerId),
    /// The destructors of this task's closure and wrappers, which come before its handle settles.
    Dropping(&'a Task),
    /// A cancel in several steps, whose later ones a worker may be waiting for.
    Cancelling,
    /// A policy is running a task on its submitter.
    OnCaller,
}

struct Entry<'a> {
    frame: Frame<'a>,
    outer: *const Entry<'static>,
}

/// Runs its closure on drop, so also during a panic.
struct Restore<F: FnMut(&Context)>(F);

impl<F: FnMut(&Context)> Drop for Restore<F> {
    #[inline]
    fn drop(&mut self) {
        _ = CONTEXT.try_with(&mut self.0);
    }
}

/// Runs `code` with `frame` on top of this thread's frames.
#[inline]
pub(crate) fn enter<R>(frame: Frame<'_>, code: impl FnOnce() -> R) -> R {
    let outer = CONTEXT.try_with(|context| context.top.get());
    let outer = outer.unwrap_or(ptr::null());
    let entry = Entry { frame, outer };
    _ = CONTEXT.try_with(|context| context.top.set((&raw const entry).cast()));
    let _restore = Restore(|context: &Context| context.top.set(outer));
    code()
}

/// Gives `look` this thread's frames, innermost first.
#[inline]
pub(crate) fn with_frames<R>(look: impl for<'a> FnOnce(Frames<'a>) -> R) -> R {
    let top = CONTEXT.try_with(|context| context.top.get());
    // SAFETY: `enter` takes its entry off the list before the entry goes away. This call is inside
    // each `enter` whose entry is listed, and `look` cannot keep a frame.
    look(Frames(unsafe { top.unwrap_or(ptr::null()).as_ref() }))
}

pub(crate) struct Frames<'a>(Option<&'a Entry<'a>>);

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let entry = self.0?;
        // SAFETY: an outer entry outlives those inside it.
        self.0 = unsafe { entry.outer.as_ref() };
        Some(entry.frame)
    }
}

/// The pool that this thread is, or was, a worker of.
#[inline]
pub(crate) fn pool() -> Option<OwnerId> {
    CONTEXT.try_with(|context| context.pool.get()).ok()?
}

pub(crate) fn set_pool(pool: OwnerId) {
    CONTEXT.with(|context| context.pool.set(Some(pool)));
}

/// Runs `work` with `worker` as this thread's worker.
pub fn work_as(worker: &dyn Worker, work: impl FnOnce()) {
    let outer = CONTEXT.with(|context| context.worker.replace(Some(worker.into())));
    let _restore = Restore(|context: &Context| context.worker.set(outer));
    work();
}

/// Gives `action` this thread's worker, if it has one.
#[inline]
pub fn with_worker<R>(action: impl FnOnce(Option<&dyn Worker>) -> R) -> R {
    let worker = CONTEXT.try_with(|context| context.worker.get());
    // SAFETY: this call is inside the `work_as` that borrows the worker.
    action(
        worker
            .ok()
            .flatten()
            .map(|worker| unsafe { worker.as_ref() }),
    )
}
