//! The error that hands a task back.

use std::{fmt, io};

/// Why an executor did not take a task.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
/// use workcrew_policy::{Abort, RejectReason};
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(Abort)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// let status = match pool.execute(|| ()).map_err(|refused| refused.reason()) {
///     Ok(()) => 202,
///     Err(RejectReason::Saturated) => 429,
///     Err(_) => 503,
/// };
/// assert_eq!(status, 429);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectReason {
    /// The pool or lane can neither start the task now nor queue it.
    Saturated,
    /// The executor has been shut down.
    Shutdown,
    /// The task needed a new thread, and none could be started.
    SpawnFailed,
}

impl fmt::Display for RejectReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Saturated => "the task cannot start now and the queue is full",
            Self::Shutdown => "the executor has shut down",
            Self::SpawnFailed => "no thread could be started",
        })
    }
}

/// A refusal, holding the task unrun.
///
/// After [`RejectReason::SpawnFailed`], its `source()` is the error from the OS or the thread
/// factory.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
/// use workcrew_policy::Abort;
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(Abort)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// if let Err(refused) = pool.execute(|| println!("hello")) {
///     refused.into_task().run();
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(thiserror::Error)]
#[error("task refused: {reason}")]
#[doc(alias = "RejectedExecutionException")]
pub struct Rejected<T> {
    task: T,
    reason: RejectReason,
    source: Option<io::Error>,
}

impl<T> Rejected<T> {
    /// Refuses `task`.
    pub fn new(task: T, reason: RejectReason) -> Self {
        Self {
            task,
            reason,
            source: None,
        }
    }

    /// Records the error behind the refusal.
    #[must_use]
    pub fn with_source(mut self, source: io::Error) -> Self {
        self.source = Some(source);
        self
    }

    /// Why the task was refused.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// Takes the task back, to run it or to offer it elsewhere.
    pub fn into_task(self) -> T {
        self.task
    }

    /// Takes the task back together with the error behind the refusal, if there is one.
    pub fn into_task_and_source(self) -> (T, Option<io::Error>) {
        (self.task, self.source)
    }
}

impl<T> From<Rejected<T>> for io::Error {
    /// Drops the task, and wraps the rest as a `Rejected<()>`. The kind is `BrokenPipe` after a
    /// shutdown, and otherwise `ResourceBusy`.
    fn from(Rejected { reason, source, .. }: Rejected<T>) -> Self {
        let kind = match reason {
            RejectReason::Shutdown => io::ErrorKind::BrokenPipe,
            // Not `WouldBlock`, after which async I/O would wait for an event that never comes.
            RejectReason::Saturated | RejectReason::SpawnFailed => io::ErrorKind::ResourceBusy,
        };
        let task = ();
        Self::new(
            kind,
            Rejected {
                task,
                reason,
                source,
            },
        )
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("reason", &self.reason)
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
