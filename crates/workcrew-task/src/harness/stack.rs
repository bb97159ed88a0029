//! Giving every task its stack, however many others it runs inside.
//!
//! A worker's thread is started with more stack than its tasks are promised. Tasks nest in the
//! spare part. When that is used up, a new thread takes over the worker's context and runs the
//! next task, while the first thread waits.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{LazyLock, mpsc};

use crate::raw::context::{self, Baton};

/// How much stack nested tasks may use on a thread that is not ours, and whose size is unknown.
const SPARE_ON_UNKNOWN_THREAD: usize = 512 << 10;
/// The least spare stack of a thread that takes over, so that a long chain needs few of them.
const SPARE_ON_RELAY: usize = 32 << 20;
/// What a thread uses for its start, its thread-locals and the library's frames around a task.
const OVERHEAD: usize = 64 << 10;

workcrew_sync::thread_local! {
    /// The address below which too little stack is left for a task, or zero if it is not known.
    static FLOOR: Cell<usize> = Cell::new(0);
}

/// The stack of a thread that runs tasks.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// What each task is promised.
    per_task: usize,
    /// How much more there is for tasks to nest in.
    spare: usize,
    /// Whether the thread is sure to get the size that is asked for.
    is_granted: bool,
}

impl Stack {
    /// For a thread whose tasks are promised `bytes`, or the default of `std::thread`.
    pub fn new(bytes: Option<usize>) -> Self {
        static DEFAULT: LazyLock<usize> = LazyLock::new(|| {
            let set = std::env::var("RUST_MIN_STACK").ok();
            set.and_then(|bytes| bytes.parse().ok()).unwrap_or(2 << 20)
        });
        let per_task = bytes.unwrap_or(*DEFAULT);
        Self {
            per_task,
            spare: per_task,
            is_granted: true,
        }
    }

    /// For a thread that a user's factory starts. A factory may ignore the size, so tasks nest only
    /// as far as a thread of the plain size could bear.
    #[must_use]
    pub fn through_factory(self) -> Self {
        Self {
            spare: self.per_task / 2,
            is_granted: false,
            ..self
        }
    }

    /// For a thread that takes over from one whose stack is short.
    #[must_use]
    pub fn for_relay(self) -> Self {
        match self.is_granted {
            true => Self {
                spare: self.spare.max(SPARE_ON_RELAY),
                ..self
            },
            false => self,
        }
    }

    /// The size to ask for.
    pub fn size(self) -> usize {
        (self.per_task.saturating_add(self.spare)).saturating_add(OVERHEAD)
    }

    /// Notes that this thread has just started with this stack.
    pub fn adopt_this_thread(self) {
        FLOOR.with(|floor| floor.set(position().saturating_sub(self.spare).max(1)));
    }
}

/// About where the top of the stack is. Stacks grow down on every platform that Rust supports.
#[inline(always)]
fn position() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}

/// Whether a task that started here might not have its stack.
#[inline]
pub(super) fn is_short() -> bool {
    // Neither Miri nor loom keeps a thread's locals in one range of addresses.
    !cfg!(any(miri, workcrew_loom)) && position() < FLOOR.try_with(Cell::get).unwrap_or(0)
}

/// Runs `code` here. If this thread is not ours, its stack counts from the outermost such call.
#[inline]
pub(super) fn measured<R>(code: impl FnOnce() -> R) -> R {
    struct Forget;

    impl Drop for Forget {
        fn drop(&mut self) {
            FLOOR.with(|floor| floor.set(0));
        }
    }

    let _outermost = matches!(FLOOR.try_with(Cell::get), Ok(0)).then(|| {
        FLOOR.with(|floor| floor.set(position().saturating_sub(SPARE_ON_UNKNOWN_THREAD)));
        Forget
    });
    code()
}

/// Runs `code` with a task's stack free, on another thread if need be. It hands the code back if
/// that thread cannot start.
#[inline]
pub(crate) fn with_stack<F: FnOnce() + Send>(code: F) -> Result<(), F> {
    if is_short() {
        return on_relay(code);
    }
    measured(code);
    Ok(())
}

/// As [`with_stack`], for code that has nobody to report to. With no other thread, it runs here.
#[inline]
pub(crate) fn with_any_stack(code: impl FnOnce() + Send) {
    with_stack(code).unwrap_or_else(|code| code());
}

#[cold]
fn on_relay<F: FnOnce() + Send>(code: F) -> Result<(), F> {
    // The baton is sent only once the thread has been started, because a factory is user code and
    // may use this thread's context.
    let (pass, passed) = mpsc::channel::<Baton>();
    let take_over = Box::new(move || passed.recv().into_iter().for_each(Baton::run));
    let started = context::with_worker(|worker| match worker {
        Some(worker) => worker.start_relay(take_over),
        None => start_plain_relay(take_over),
    });
    let (mut code, mut result) = (Some(code), Ok(()));
    if started.is_ok() {
        let mut run =
            || result = catch_unwind(AssertUnwindSafe(|| code.take().map(|it| it()))).map(drop);
        Baton::lend(&mut run, pass);
    }
    result.unwrap_or_else(|panic| resume_unwind(panic));
    code.map_or(Ok(()), Err)
}

fn start_plain_relay(take_over: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    let stack = Stack::new(None).for_relay();
    let mut builder = std::thread::Builder::new().stack_size(stack.size());
    if let Some(name) = std::thread::current().name() {
        builder = builder.name(name.to_owned());
    }
    let main = move || {
        stack.adopt_this_thread();
        take_over();
    };
    builder.spawn(main).map(drop)
}
