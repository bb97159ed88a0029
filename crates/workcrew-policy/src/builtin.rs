//! The built-in policies. Each acts only on a saturated executor, and otherwise refuses: running
//! or dropping a task after shutdown would hide a mistake.

use std::time::Duration;

use crate::__private::Builtin;
use crate::{Admission, RejectReason, Rejected, RejectionPolicy};

fn if_saturated<T>(task: T, reason: RejectReason) -> Result<T, Rejected<T>> {
    match reason {
        RejectReason::Saturated => Ok(task),
        _ => Err(Rejected::new(task, reason)),
    }
}

/// Hands the task back in an error.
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
/// let refused = pool.execute(|| ()).unwrap_err();
/// assert_eq!(refused.reason(), RejectReason::Saturated);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "AbortPolicy")]
pub struct Abort;

impl<T> RejectionPolicy<T> for Abort {
    fn __builtin(&self) -> Option<Builtin> {
        Some(Builtin::Abort)
    }

    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        _: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        Err(Rejected::new(task, reason))
    }
}

/// Runs the task on the submitting thread, which slows the submitter down.
///
/// A panic goes to the task's handle. If it has none, the panic unwinds into the submitter.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
/// use workcrew_policy::CallerRuns;
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(CallerRuns)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// let ran_on = pool.submit(|| std::thread::current().id())?.join()?;
/// assert_eq!(ran_on, std::thread::current().id());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "CallerRunsPolicy")]
pub struct CallerRuns;

impl<T> RejectionPolicy<T> for CallerRuns {
    fn __builtin(&self) -> Option<Builtin> {
        Some(Builtin::CallerRuns)
    }

    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        if_saturated(task, reason).map(|task| pool.run_on_caller(task))
    }
}

/// Drops the new task. Its handle says `Discarded`.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, TaskError, ThreadPoolExecutor};
/// use workcrew_policy::Discard;
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(Discard)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// let task = pool.submit(|| ())?;
/// assert!(matches!(task.join(), Err(TaskError::Discarded)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "DiscardPolicy")]
pub struct Discard;

impl<T> RejectionPolicy<T> for Discard {
    fn __builtin(&self) -> Option<Builtin> {
        Some(Builtin::Discard)
    }

    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        _: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        if_saturated(task, reason).map(drop)
    }
}

/// Drops the oldest queued task to make room for the new one. Its handle says `Discarded`.
///
/// Where priorities differ, that is the oldest task of the lowest. With nothing queued, the new
/// task is refused. If a custom queue gives up nothing, the new task is dropped instead.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, TaskError, ThreadPoolExecutor};
/// use workcrew_policy::DiscardOldest;
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(DiscardOldest)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// let (older, _newer) = (pool.submit(|| 1)?, pool.submit(|| 2)?);
/// assert!(matches!(older.join(), Err(TaskError::Discarded)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "DiscardOldestPolicy")]
pub struct DiscardOldest;

impl<T> RejectionPolicy<T> for DiscardOldest {
    fn __builtin(&self) -> Option<Builtin> {
        Some(Builtin::DiscardOldest)
    }

    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        pool.displace(if_saturated(task, reason)?).map(drop)
    }
}

/// Makes the submitter wait for room, first come, first served.
///
/// One of the pool's own workers does not wait, since the room might never come. It runs the task
/// itself, as the pool's task: with the hooks, and with no panic reaching the submitter. If full
/// pools wait for each other [`forever`](Self::forever), one task is admitted over capacity.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
/// use workcrew_policy::{Block, RejectReason};
///
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(Block::timeout(Duration::from_millis(10)))
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    timeout: Duration,
}

impl Block {
    /// Waits until the task is admitted or the executor shuts down.
    pub const fn forever() -> Self {
        Self::timeout(Duration::MAX)
    }

    /// Waits at most `timeout`, then hands the task back.
    pub const fn timeout(timeout: Duration) -> Self {
        Self { timeout }
    }
}

impl<T> RejectionPolicy<T> for Block {
    fn __builtin(&self) -> Option<Builtin> {
        Some(Builtin::Block(self.timeout))
    }

    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        pool.__block(if_saturated(task, reason)?, self.timeout)
    }
}
