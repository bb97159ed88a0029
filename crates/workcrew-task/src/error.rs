//! Why a task gave no result.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use crate::{RejectReason, Rejected};

/// Why a task gave no result.
///
/// ```
/// use workcrew_task::{ExecutorExt, InlineExecutor, TaskError};
///
/// let pool = InlineExecutor::new();
/// match pool.submit(|| 6 * 7)?.join() {
///     Ok(answer) => assert_eq!(answer, 42),
///     Err(TaskError::Panicked(panic)) => std::panic::resume_unwind(panic.into_payload()),
///     Err(unrun) => eprintln!("{unrun}"),
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(alias = "ExecutionException", alias = "CancellationException")]
pub enum TaskError {
    /// The task panicked.
    #[error("{0}")]
    Panicked(Panic),
    /// The task was cancelled unstarted, a periodic task ended, or a token cut a sleep short.
    #[error("the task was cancelled")]
    Cancelled,
    /// The task was dropped unrun: by a policy, or by whoever held its [`Job`](crate::Job).
    #[error("the task was discarded before it started")]
    Discarded,
    /// The task's deadline passed.
    #[error("the task's deadline passed")]
    Expired,
    /// The executor did not take the task.
    #[error("task refused: {0}")]
    Rejected(RejectReason),
    /// The wait could never end, because the task in turn waits for the waiter, or for a permit or
    /// a thread that the waiter holds. A task that has started goes on, and any other never runs.
    #[error("deadlock: the task cannot end before the one that waits for it does")]
    Deadlock,
}

impl<T> From<Rejected<T>> for TaskError {
    /// Keeps the reason and drops the task.
    fn from(rejected: Rejected<T>) -> Self {
        Self::Rejected(rejected.reason())
    }
}

impl From<TaskError> for io::Error {
    /// Wraps the error. Its kind is `TimedOut` for an expiry, `Deadlock` for a deadlock, as for a
    /// [`Rejected`] for a refusal, and otherwise `Other`.
    fn from(error: TaskError) -> Self {
        let kind = match error {
            TaskError::Expired => io::ErrorKind::TimedOut,
            TaskError::Deadlock => io::ErrorKind::Deadlock,
            TaskError::Rejected(reason) => Self::from(Rejected::new((), reason)).kind(),
            // A cancel is not `Interrupted`, which `read_exact` and `io::copy` would retry for ever.
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// A panic caught in a task.
///
/// ```
/// use workcrew_task::{ExecutorExt, InlineExecutor, TaskError};
///
/// let pool = InlineExecutor::new();
/// let Err(TaskError::Panicked(panic)) = pool.submit(|| panic!("a bug"))?.join() else {
///     unreachable!()
/// };
/// assert_eq!(panic.message(), Some("a bug"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(thiserror::Error)]
#[error("the task panicked: {}", self.message().unwrap_or("(no message)"))]
pub struct Panic(Box<Caught>);

struct Caught {
    message: Option<String>,
    /// Never locked while shared: the lock only makes the error `Sync`.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl Panic {
    #[cold]
    pub(crate) fn new(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
        let message = literal.or_else(|| payload.downcast_ref::<String>().cloned());
        Self(Box::new(Caught {
            message,
            payload: Mutex::new(payload),
        }))
    }

    #[doc(hidden)]
    pub fn __new(payload: Box<dyn Any + Send>) -> Self {
        Self::new(payload)
    }

    /// A payload with the same message, of the same type if that is a string.
    pub(crate) fn copy_of_payload(&mut self) -> Box<dyn Any + Send> {
        let payload = self.0.payload.get_mut();
        match payload
            .unwrap_or_else(PoisonError::into_inner)
            .downcast_ref::<&str>()
        {
            Some(&literal) => Box::new(literal),
            None => Box::new(self.message().unwrap_or_default().to_owned()),
        }
    }

    /// The panic's message, if its payload is a string.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The payload, as [`std::panic::resume_unwind`] takes it.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.0
            .payload
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

/// No closure given to [`invoke_any`](crate::ExecutorExt::invoke_any) succeeded.
///
/// ```
/// use workcrew_task::{ExecutorExt, InlineExecutor};
///
/// let pool = InlineExecutor::new();
/// let attempts = ["x", "y"].map(|text| move || text.parse::<u8>());
/// assert_eq!(pool.invoke_any(attempts).unwrap_err().failures().len(), 2);
/// ```
#[derive(Debug, thiserror::Error)]
#[error("none of {} tasks succeeded", failures.len())]
pub struct AllFailed<E> {
    pub(crate) failures: Vec<Failure<E>>,
}

impl<E> AllFailed<E> {
    /// How each closure failed, in input order. Empty if there were none.
    pub fn failures(&self) -> &[Failure<E>] {
        &self.failures
    }

    /// The same, by value.
    pub fn into_failures(self) -> Vec<Failure<E>> {
        self.failures
    }
}

/// How one closure given to [`invoke_any`](crate::ExecutorExt::invoke_any) or
/// [`try_invoke_all`](crate::ExecutorExt::try_invoke_all) failed.
///
/// ```
/// use workcrew_task::{ExecutorExt, Failure, InlineExecutor};
///
/// let pool = InlineExecutor::new();
/// let failure = pool.try_invoke_all([|| Err::<(), _>("no disk")]).unwrap_err();
/// assert!(matches!(failure, Failure::Returned("no disk")));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure<E> {
    /// It returned this error.
    #[error("{0}")]
    Returned(E),
    /// It panicked or never ran.
    #[error(transparent)]
    Task(TaskError),
}
