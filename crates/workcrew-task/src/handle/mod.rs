//! The submitter's end of a task.

mod compose;
mod promise;
mod proxy;
mod stage;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

pub use promise::Promise;
pub(crate) use proxy::Proxy;
pub use stage::release_stalled_stages;
use workcrew_sync::{Deadline, drop_contained};

use crate::harness::{cleanup, nest};
use crate::raw::{Task, Typed};
use crate::{CancelReason, TaskError};

/// What [`TaskHandle::cancel`] achieved.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_task::{CancelOutcome, ExecutorExt, InlineExecutor};
///
/// let pool = InlineExecutor::new();
/// let task = pool.submit(|| 42)?;
/// task.wait_timeout(Duration::MAX);
/// assert_eq!(task.cancel(), CancelOutcome::TooLate);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CancelOutcome {
    /// The task will never start. Its closure has been dropped and its place in the queue freed.
    Prevented,
    /// The task is running, and its [`CancelToken`](crate::CancelToken) has been signalled. The
    /// handle gives whatever it returns.
    Signalled,
    /// The task had already ended, or been cancelled, discarded or expired.
    TooLate,
}

/// A task's result, to [`join`](Self::join) or to `.await` on any runtime.
///
/// It settles once, when the task has ended or will never start. By then the task's captures are
/// dropped. Dropping the handle lets the task go on.
///
/// ```
/// use workcrew_task::{CancelOutcome, Job, TaskError};
///
/// let (job, handle) = Job::with_handle(|| "never");
/// assert_eq!(handle.cancel(), CancelOutcome::Prevented);
/// job.run();
/// assert!(matches!(handle.join(), Err(TaskError::Cancelled)));
/// ```
#[doc(alias = "Future")]
pub struct TaskHandle<T> {
    typed: Typed<T>,
    cancel_on_drop: bool,
}

impl<T> TaskHandle<T> {
    #[inline]
    pub(crate) fn new(typed: Typed<T>) -> Self {
        Self {
            typed,
            cancel_on_drop: false,
        }
    }

    #[inline]
    pub(crate) fn task(&self) -> &Task {
        self.typed.task()
    }

    /// Waits for the result.
    ///
    /// A worker that joins an unstarted task of its own pool runs that task in place, so nested
    /// joins finish even on one thread. That task nests inside the joining one: it runs between its
    /// hooks, sees its thread-locals, and finds `std::thread::panicking` true if the join is made
    /// during unwinding.
    ///
    /// # Errors
    /// Says why the task gave no result. That is [`TaskError::Deadlock`] if the task in turn waits
    /// for this one. If an `.await` has already taken the result, that is [`TaskError::Discarded`].
    #[doc(alias = "get")]
    #[inline]
    pub fn join(mut self) -> Result<T, TaskError> {
        let joined = self.task().join(Deadline::NEVER);
        joined.map_err(|_| TaskError::Deadlock)?;
        self.take_result()
    }

    /// Waits at most `timeout`. If true, `join` will not block. It never runs the task, except that
    /// with `Duration::MAX` it waits as `join` does.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.task().join(Deadline::after(timeout)).is_ok()
    }

    /// Whether the handle has settled, so that `join` will not block.
    #[doc(alias = "isDone")]
    pub fn is_finished(&self) -> bool {
        self.task().is_settled()
    }

    /// Prevents the task if it has not started, and signals its token if it is running.
    pub fn cancel(&self) -> CancelOutcome {
        self.task().cancel(CancelReason::Requested)
    }

    /// A way to cancel the task that can be cloned, and kept while the handle is joined.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.task().clone())
    }

    /// Makes dropping the handle cancel the task, as when an async caller gives up. The drop then
    /// runs the task's `on_cancel` callbacks, or its closure's destructor, on the dropping thread.
    #[must_use = "dropping the handle now cancels the task"]
    pub fn cancel_on_drop(mut self) -> Self {
        self.cancel_on_drop = true;
        self
    }

    #[inline]
    fn take_result(&mut self) -> Result<T, TaskError> {
        self.typed.take().unwrap_or(Err(TaskError::Discarded))
    }
}

/// The task behind a handle.
#[inline]
pub fn task_of<T>(handle: &TaskHandle<T>) -> &Task {
    handle.task()
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.task().note_poll();
        if !self.is_finished() && self.task().wake_when_done(context.waker().clone()) {
            return Poll::Pending;
        }
        Poll::Ready(self.take_result())
    }
}

impl<T> Drop for TaskHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let state = self.task().state().load();
        if state.is_taken() {
            return;
        }
        if state.is_done() && !state.is_scoped() && !std::mem::needs_drop::<T>() {
            return drop_contained(self.typed.take());
        }
        let (task, cancel) = (self.task(), self.cancel_on_drop);
        let needs_user_code = cancel || {
            let state = task.state().detach();
            state.holds_unwanted_result()
        };
        if needs_user_code {
            let_go(task.clone(), cancel);
        }
    }
}

/// Cancels the task if asked to, and drops its result if that is there.
fn let_go(task: Task, cancel: bool) {
    // A scope may return once its tasks have ended, so what they borrow cannot be left for later.
    let is_scoped = task.is_scoped();
    let let_go = move || {
        if cancel {
            task.cancel(CancelReason::Requested);
        }
        if task.state().detach().holds_unwanted_result() {
            task.await_publication();
            cleanup(None, || drop_contained(task.reap()));
        }
    };
    // The closure or the result may own the handle of the next task in a long chain.
    if is_scoped { let_go() } else { nest(let_go) }
}

// The result moves out whole, so a panic leaves nothing half-changed.
impl<T> UnwindSafe for TaskHandle<T> {}
impl<T> RefUnwindSafe for TaskHandle<T> {}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finished = self.task().state().load().is_done();
        f.debug_struct("TaskHandle")
            .field("finished", &finished)
            .finish_non_exhaustive()
    }
}

/// Cancels a task whose handle is elsewhere, from [`TaskHandle::canceller`].
///
/// ```
/// use workcrew_task::{CancelOutcome, Job};
/// let (_job, handle) = Job::with_handle(|| "never");
/// let canceller = handle.canceller();
/// let waiter = std::thread::spawn(|| handle.join());
/// assert_eq!(canceller.cancel(), CancelOutcome::Prevented);
/// assert!(waiter.join().unwrap().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Canceller(Task);

impl Canceller {
    /// As [`TaskHandle::cancel`].
    pub fn cancel(&self) -> CancelOutcome {
        self.0.cancel(CancelReason::Requested)
    }
}

impl UnwindSafe for Canceller {}
impl RefUnwindSafe for Canceller {}
