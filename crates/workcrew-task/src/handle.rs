//! The submitter's end of a task.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::{Deadline, discard};

use crate::TaskError;
use crate::cell::{Task, Typed};

/// What [`TaskHandle::cancel`] achieved.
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
/// # use workcrew_task::{CancelOutcome, Job, TaskError};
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
    /// joins finish even on one thread.
    ///
    /// # Errors
    /// Says why the task gave no result. If an `.await` has already taken the result, that is
    /// [`TaskError::Discarded`].
    #[doc(alias = "get")]
    #[inline]
    pub fn join(mut self) -> Result<T, TaskError> {
        self.task().join();
        let result = self.typed.take_if_alone();
        result.unwrap_or_else(|| self.take_result())
    }

    /// Waits at most `timeout`, and never runs the task. If true, `join` will not block.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.task().wait_until(Deadline::after(timeout))
    }

    /// Whether the handle has settled, so that `join` will not block.
    #[doc(alias = "isDone")]
    pub fn is_finished(&self) -> bool {
        self.task().is_settled()
    }

    /// Prevents the task if it has not started, and signals its token if it is running.
    pub fn cancel(&self) -> CancelOutcome {
        self.task().cancel()
    }

    /// Makes dropping the handle cancel the task, as when an async caller gives up.
    #[must_use = "dropping the handle now cancels the task"]
    pub fn cancel_on_drop(mut self) -> Self {
        self.cancel_on_drop = true;
        self
    }
}

/// What a scheduler does with a handle that it shares.
pub trait PoolHandle<T> {
    /// What was last given to [`PoolJob::set_position`](crate::job::PoolJob::set_position), or
    /// nonsense once the job has moved on.
    fn position(&self) -> usize;
    /// Waits as `join` does, but leaves the result.
    fn wait(&self);
    /// Takes the result of a task that has settled.
    fn take_result(&self) -> Result<T, TaskError>;
    /// Has `waker` woken when the task settles, which it must not have done yet.
    fn wake_when_settled(&self, waker: Waker);
}

impl<T> PoolHandle<T> for TaskHandle<T> {
    #[inline]
    fn position(&self) -> usize {
        self.task().stamp.load(Relaxed) as usize
    }

    fn wait(&self) {
        self.task().join();
    }

    #[inline]
    fn take_result(&self) -> Result<T, TaskError> {
        self.typed.take().unwrap_or(Err(TaskError::Discarded))
    }

    fn wake_when_settled(&self, waker: Waker) {
        self.task().wake_when_done(waker);
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_finished() && self.task().wake_when_done(context.waker().clone()) {
            return Poll::Pending;
        }
        Poll::Ready(self.take_result())
    }
}

impl<T> Drop for TaskHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if self.task().state.load().is_taken() {
            return;
        }
        if let Some(result) = self.typed.take_if_alone() {
            return discard(result);
        }
        let task = self.task();
        if self.cancel_on_drop {
            task.cancel();
        }
        if task.state.detach().holds_unwanted_result() {
            discard(task.reap());
        }
    }
}

// The result moves out whole, so a panic leaves nothing half-changed.
impl<T> UnwindSafe for TaskHandle<T> {}
impl<T> RefUnwindSafe for TaskHandle<T> {}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finished = self.task().state.load().is_done();
        f.debug_struct("TaskHandle")
            .field("finished", &finished)
            .finish_non_exhaustive()
    }
}
