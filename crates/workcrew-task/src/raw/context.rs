//! What this thread is doing: whose worker it is, and which tasks and callbacks are on its stack.
//!
//! The context has no destructor, so it still answers while the thread's other locals are dropped.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::num::NonZero;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc;

use super::Task;
use crate::CancelToken;
use crate::harness::{PoolId, Worker};
use crate::job::{Attached, Links};

#[derive(Clone)]
struct Context {
    /// The pool that this thread is, or was, a worker of.
    pool: Cell<Option<PoolId>>,
    /// A worker that `work_as` keeps borrowed further up the stack.
    worker: Cell<Option<NonNull<dyn Worker>>>,
    /// Null, or an entry that `enter` keeps alive further up the stack.
    top: Cell<*const Entry<'static>>,
    /// How many steps wait in all the [`Deferred`] of this thread's frames.
    deferred: Cell<usize>,
    thread: Cell<Option<ThreadId>>,
    depths: [Cell<u32>; 4],
}

workcrew_sync::thread_local! {
    static CONTEXT: Context = Context {
        pool: Cell::new(None),
        worker: Cell::new(None),
        top: Cell::new(ptr::null()),
        deferred: Cell::new(0),
        thread: Cell::new(None),
        depths: [const { Cell::new(0) }; 4],
    };
}

/// Names a thread, together with any that carry on its work when its stack is short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(NonZero<u32>);

impl ThreadId {
    /// This thread's.
    #[inline]
    pub fn current() -> Self {
        let id = CONTEXT.try_with(|context| context.thread.get());
        id.ok().flatten().unwrap_or_else(Self::assign)
    }

    #[cold]
    fn assign() -> Self {
        static LAST: AtomicU32 = AtomicU32::new(0);
        let id = Self(NonZero::<u32>::MIN.saturating_add(LAST.fetch_add(1, Relaxed)));
        _ = CONTEXT.try_with(|context| context.thread.set(Some(id)));
        id
    }
}

/// A stretch of one thread's stack in which each task is joining the next, so that all of them
/// wait for whatever the innermost waits for. Any other task that is run on top begins a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Strand {
    pub(crate) thread: ThreadId,
    /// How many strands are below it on that thread.
    pub(crate) level: u32,
}

impl Strand {
    /// The innermost of this thread.
    #[inline]
    pub fn current() -> Self {
        Self {
            thread: ThreadId::current(),
            level: Depth::Strands.get(),
        }
    }

    /// The thread whose stack it is on.
    pub fn thread(self) -> ThreadId {
        self.thread
    }

    /// Never below 2<sup>32</sup>.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.thread.0.get()) << 32 | u64::from(self.level)
    }

    /// The inverse of `to_bits`.
    pub fn from_bits(bits: u64) -> Option<Self> {
        Some(Self {
            thread: ThreadId(NonZero::new((bits >> 32) as u32)?),
            level: bits as u32,
        })
    }
}

/// How often something is on this thread's stack. Counting spares a walk over a deep stack.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    Strands,
    /// Tasks that a policy runs on their submitter.
    OnCaller,
    /// Frames of [`Frame::Cleanup`].
    Cleanups,
    /// Tasks that hold a permit of a lane with a limit.
    Permits,
}

impl Depth {
    #[inline]
    pub(crate) fn get(self) -> u32 {
        let depth = CONTEXT.try_with(|context| context.depths[self as usize].get());
        depth.unwrap_or(0)
    }

    /// Runs `code` one deeper.
    #[inline]
    pub(crate) fn nested<R>(self, code: impl FnOnce() -> R) -> R {
        self.nested_by(1, code)
    }

    #[inline]
    pub(crate) fn nested_by<R>(self, levels: u32, code: impl FnOnce() -> R) -> R {
        let outer = self.get();
        _ = CONTEXT.try_with(|context| context.depths[self as usize].set(outer + levels));
        let _restore = Restore(|context: &Context| context.depths[self as usize].set(outer));
        code()
    }
}

/// The steps of one chain of callbacks that have been put off.
#[derive(Default)]
pub(crate) struct Deferred(RefCell<VecDeque<Box<dyn FnOnce() + Send>>>);

impl Deferred {
    pub(crate) fn push(&self, step: Box<dyn FnOnce() + Send>) {
        self.0.borrow_mut().push_back(step);
        _ = CONTEXT.try_with(|context| context.deferred.update(|steps| steps + 1));
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<Box<dyn FnOnce() + Send>> {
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
        /// The lane that keeps a bare closure, and can make a task to stand in for it.
        stub: Option<&'a Attached>,
        token: &'a OnceCell<CancelToken>,
    },
    /// A task that has links, from its start until its callbacks have run.
    Linked(&'a Links),
    /// The callbacks of a task that this worker has just run.
    Continuing,
    /// One link of a chain of callbacks, whose outermost link runs what is deferred.
    Callback { depth: u32, deferred: &'a Deferred },
    /// Destructors, wakers or `on_cancel` callbacks, which this pool's workers may be waiting for.
    Cleanup(Option<PoolId>),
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
pub(crate) fn pool() -> Option<PoolId> {
    CONTEXT.try_with(|context| context.pool.get()).ok()?
}

pub(crate) fn set_pool(pool: PoolId) {
    CONTEXT.with(|context| context.pool.set(Some(pool)));
}

/// Runs `work` with `worker` as this thread's worker.
pub fn work_as(worker: &dyn Worker, work: impl FnOnce()) {
    let outer = CONTEXT.with(|context| context.worker.replace(Some(worker.into())));
    let _restore = Restore(|context: &Context| context.worker.set(outer));
    work();
}

/// Gives `action` this thread's worker, if it has one.
#[inline(always)]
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

/// A thread's context and the code to run in it, lent to another thread while the first one waits.
pub(crate) struct Baton {
    context: Context,
    code: NonNull<dyn FnMut() + Send>,
    /// Dropping this lets the lender go on, with the count of deferred steps if one was sent.
    back: mpsc::Sender<usize>,
}

// SAFETY: the lender does nothing until the baton is dropped, so one thread at a time uses what it
// points to, as under a lock. All of that is `Send`: the code and a `Worker` by their bounds, and
// the frames because they borrow only tasks, tokens, links, stubs and steps that are.
unsafe impl Send for Baton {}

impl Baton {
    /// Has `pass` give a baton for `code` to another thread, and waits until that has run or
    /// dropped it.
    pub(crate) fn lend(code: &mut (dyn FnMut() + Send), pass: mpsc::Sender<Self>) {
        // Assigned now, so that both threads go by the same id.
        ThreadId::current();
        let (back, returned) = mpsc::channel();
        // SAFETY: only the lifetime changes, and this call outlasts the baton.
        let code = unsafe {
            std::mem::transmute::<NonNull<dyn FnMut() + Send + '_>, NonNull<dyn FnMut() + Send>>(
                code.into(),
            )
        };
        let context = CONTEXT.with(Context::clone);
        // If the other thread has gone, the baton comes back in the error and is dropped here.
        drop(pass.send(Self {
            context,
            code,
            back,
        }));
        if let Some(deferred) = returned.iter().last() {
            CONTEXT.with(|context| context.deferred.set(deferred));
        }
    }

    /// Runs the code as if on the lender's stack.
    pub(crate) fn run(mut self) {
        let own = CONTEXT.with(|context| context.replace(&self.context));
        let _restore = Restore(|context: &Context| {
            _ = self.back.send(context.replace(&own).deferred.get());
        });
        // SAFETY: the lender keeps the code borrowed until the baton is dropped, which is after
        // `_restore` has taken the lender's pointers out of this thread's context.
        unsafe { self.code.as_mut()() };
    }
}

impl Context {
    fn replace(&self, new: &Self) -> Self {
        let old = self.clone();
        self.pool.set(new.pool.get());
        self.worker.set(new.worker.get());
        self.top.set(new.top.get());
        self.deferred.set(new.deferred.get());
        self.thread.set(new.thread.get());
        (self.depths.iter().zip(&new.depths)).for_each(|(depth, new)| depth.set(new.get()));
        old
    }
}
