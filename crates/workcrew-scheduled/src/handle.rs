//! The submitter's end of a timer or a series.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use workcrew_task::__private::task_of;
use workcrew_task::{CancelOutcome, Canceller, TaskError, TaskHandle};

use crate::queue::TimerPool;
use crate::series::Series;

/// The result of a delayed task, or the end of a periodic one, to [`join`](Self::join) or to
/// `.await` on any runtime. Dropping it lets the task go on.
///
/// A periodic task never ends well: its handle gives [`TaskError::Cancelled`], or its panic.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::prelude::*;
/// use workcrew_scheduled::{CancelOutcome, ScheduledExecutor};
///
/// let scheduler = ScheduledExecutor::builder().build()?;
/// let reminder = scheduler.schedule(Duration::from_secs(3600), || "time is up")?;
/// assert!(reminder.due_in() > Duration::ZERO);
/// assert_eq!(reminder.cancel(), CancelOutcome::Prevented);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "ScheduledFuture")]
pub struct ScheduledHandle<T> {
    result: TaskHandle<T>,
    plan: Plan,
}

pub(crate) enum Plan {
    Once(Arc<TimerPool>),
    Repeat(Arc<Series>),
}

impl<T> ScheduledHandle<T> {
    #[inline]
    pub(crate) fn new(result: TaskHandle<T>, plan: Plan) -> Self {
        Self { result, plan }
    }

    /// Waits for the result. One of the scheduler's own workers runs the task in place once it is
    /// due, so this finishes even on one thread.
    ///
    /// # Errors
    /// Says why the task gave no result.
    #[doc(alias = "get")]
    pub fn join(self) -> Result<T, TaskError> {
        self.result.join()
    }

    /// Waits at most `timeout` of real time, and never runs the task. If true, `join` will not
    /// block.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.result.wait_timeout(timeout)
    }

    /// Whether the handle has settled, so that `join` will not block.
    #[doc(alias = "isDone")]
    pub fn is_finished(&self) -> bool {
        self.result.is_finished()
    }

    /// Frees the timer and its captures if it has not started, and signals its token if it is
    /// running. A periodic task ends after any current run.
    #[inline]
    pub fn cancel(&self) -> CancelOutcome {
        match &self.plan {
            Plan::Once(pool) if pool.cancel_delayed(task_of(&self.result)) => {
                CancelOutcome::Prevented
            }
            _ => self.result.cancel(),
        }
    }

    /// As [`TaskHandle::canceller`].
    pub fn canceller(&self) -> Canceller {
        self.result.canceller()
    }

    /// As [`TaskHandle::on_done`].
    pub fn on_done(self, callback: impl FnOnce(Result<T, TaskError>) + Send + 'static)
    where
        T: Send + 'static,
    {
        self.result.on_done(callback);
    }

    /// Makes dropping the handle cancel the task.
    #[must_use = "dropping the handle now cancels the task"]
    pub fn cancel_on_drop(self) -> Self {
        Self::new(self.result.cancel_on_drop(), self.plan)
    }

    /// The time until the task is next due. It is zero while the task is due or running and once it
    /// has ended, and `Duration::MAX` if it is due later than the clock can count.
    #[doc(alias = "getDelay")]
    pub fn due_in(&self) -> Duration {
        match &self.plan {
            Plan::Once(pool) => pool.source().due_in(task_of(&self.result)),
            Plan::Repeat(series) => series.due_in(),
        }
    }
}

/// For what takes a plain handle, such as [`TaskHandle::all`] and [`TaskHandle::then_on`].
impl<T> From<ScheduledHandle<T>> for TaskHandle<T> {
    fn from(handle: ScheduledHandle<T>) -> Self {
        handle.result
    }
}

impl<T> Future for ScheduledHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(context)
    }
}

// The result moves out whole, so a panic leaves nothing half-changed.
impl<T> UnwindSafe for ScheduledHandle<T> {}
impl<T> RefUnwindSafe for ScheduledHandle<T> {}

impl<T> fmt::Debug for ScheduledHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduledHandle")
            .field("finished", &self.is_finished())
            .field("due_in", &self.due_in())
            .finish()
    }
}
