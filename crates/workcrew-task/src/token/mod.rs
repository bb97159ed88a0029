//! Asking running code to stop.

mod cancellation;
mod dependents;
mod of_task;
mod of_worker;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::Deadline;

pub use self::cancellation::Cancellation;
use self::dependents::{Registration, Shared};
pub use self::of_worker::{TokenList, WorkerTokens};
use crate::TaskError;
use crate::wait::Need;

/// Why a token was first signalled.
///
/// ```
/// use workcrew_task::{CancelReason, CancelToken};
/// let token = CancelToken::new();
/// token.cancel();
/// assert_eq!(token.reason(), Some(CancelReason::Requested));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CancelReason {
    /// Someone called `cancel`.
    Requested,
    /// The task ran for longer than its [`run_within`](crate::TaskBuilder::run_within).
    TimedOut,
    /// The executor was stopped with `shutdown_now`.
    Shutdown,
}

impl CancelReason {
    pub(crate) fn to_bits(self) -> u8 {
        self as u8 + 1
    }

    pub(crate) fn from_bits(bits: u8) -> Option<Self> {
        let reasons = [Self::Requested, Self::TimedOut, Self::Shutdown];
        reasons.into_iter().find(|reason| reason.to_bits() == bits)
    }
}

/// A request to stop, which running code may check, sleep on or be called back by.
///
/// A task's token is signalled by [`TaskHandle::cancel`](crate::TaskHandle::cancel), by its time
/// limit or parent token, and by [`shutdown_now`](crate::ExecutorService::shutdown_now). Clones
/// share one state.
///
/// ```
/// use std::time::Duration;
/// use workcrew_task::{CancelToken, TaskError};
///
/// fn poll_until_cancelled() -> Result<(), TaskError> {
///     let token = CancelToken::current();
///     loop {
///         // ... one round of work ...
///         # token.cancel();
///         token.sleep(Duration::from_secs(5))?;
///     }
/// }
/// # assert!(poll_until_cancelled().is_err());
/// ```
#[derive(Clone, Default)]
#[doc(alias = "interrupt")]
pub struct CancelToken(Arc<Shared>);

impl CancelToken {
    /// A token that belongs to no task.
    pub fn new() -> Self {
        Self::default()
    }

    /// The token of the task running on this thread. Outside a task, a new token.
    pub fn current() -> Self {
        Self::of_current_body().unwrap_or_default()
    }

    /// A token that is cancelled when this one is, and for the same reason. Cancelling the child
    /// leaves this one alone.
    ///
    /// ```
    /// use workcrew_task::CancelToken;
    /// let server = CancelToken::new();
    /// let request = server.child();
    /// server.cancel();
    /// assert!(request.is_cancelled());
    /// ```
    #[must_use]
    pub fn child(&self) -> Self {
        Self(self.0.new_child())
    }

    /// Signals the token, cancels its children and tasks, and runs its callbacks on this thread.
    /// Later calls do nothing.
    pub fn cancel(&self) {
        self.cancel_because(CancelReason::Requested);
    }

    pub(crate) fn cancel_because(&self, reason: CancelReason) {
        self.signal(reason).finish();
    }

    /// The half of a cancel that runs no user code.
    pub(crate) fn signal(&self, reason: CancelReason) -> dependents::Signal {
        self.0.signal(reason)
    }

    /// Whether the token has been signalled.
    #[doc(alias = "isInterrupted")]
    pub fn is_cancelled(&self) -> bool {
        self.reason().is_some()
    }

    /// Why the token was first signalled, if it has been.
    pub fn reason(&self) -> Option<CancelReason> {
        self.0.reason()
    }

    /// A future that is ready once the token has been signalled. It borrows nothing.
    pub fn cancelled(&self) -> Cancellation {
        Cancellation::of(self)
    }

    /// Sleeps for `duration`, or until the token is signalled.
    ///
    /// # Errors
    /// [`TaskError::Cancelled`] if the token is signalled before or during the sleep.
    pub fn sleep(&self, duration: Duration) -> Result<(), TaskError> {
        let deadline = Deadline::after(duration);
        match (self.0).wait(Need::Outside, deadline, |_| self.is_cancelled()) {
            true => Err(TaskError::Cancelled),
            false => Ok(()),
        }
    }

    /// Runs `callback` when the token is signalled, or at once if it has been. Use it to break a
    /// blocking call, for example by closing its socket. To withdraw it again, use
    /// [`on_cancel_guard`](Self::on_cancel_guard).
    ///
    /// When the token's task ends, callbacks that have not fired are dropped, and its thread waits
    /// for those still running before it starts another task. So a callback counts as part of its
    /// task: closing the pool from it does not wait. A panic in a callback is contained.
    pub fn on_cancel(&self, callback: impl FnOnce() + Send + 'static) {
        self.0.add_callback(Box::new(callback));
    }

    /// As [`on_cancel`](Self::on_cancel), until the guard is dropped.
    pub fn on_cancel_guard(&self, callback: impl FnOnce() + Send + 'static) -> CancelGuard {
        let key = self.0.add_callback(Box::new(callback));
        let token = self.0.clone();
        CancelGuard(Registration { token, key })
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}

/// Withdraws a callback when dropped, from [`CancelToken::on_cancel_guard`].
///
/// After the drop the callback is running on no other thread, and never will. So the drop waits if
/// another thread is inside it.
///
/// ```
/// use workcrew_task::CancelToken;
/// let token = CancelToken::new();
/// let guard = token.on_cancel_guard(|| unreachable!("the query is over"));
/// // ... a blocking query, which the callback would interrupt ...
/// drop(guard);
/// token.cancel();
/// ```
#[must_use = "dropping the guard withdraws the callback"]
pub struct CancelGuard(Registration);

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.0.token.withdraw_callback(self.0.key);
    }
}

impl fmt::Debug for CancelGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelGuard").finish_non_exhaustive()
    }
}
