#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builtin;
mod rejected;

use std::sync::Arc;
use std::time::Duration;

pub use builtin::{Abort, Block, CallerRuns, Discard, DiscardOldest};
pub use rejected::{RejectReason, Rejected};

/// Decides what becomes of a task that an executor cannot take.
///
/// It is asked on the submitting thread, with no lock held, for every [`RejectReason`].
///
/// ```
/// use workcrew_policy::{Admission, RejectReason, Rejected, RejectionPolicy};
///
/// struct LogAndRefuse;
///
/// impl<T> RejectionPolicy<T> for LogAndRefuse {
///     fn reject(&self, task: T, reason: RejectReason, _: &dyn Admission<T>) -> Result<(), Rejected<T>> {
///         eprintln!("refused a task: {reason}");
///         Err(Rejected::new(task, reason))
///     }
/// }
/// ```
#[doc(alias = "RejectedExecutionHandler")]
pub trait RejectionPolicy<T>: Send + Sync {
    /// Deals with `task`. What this returns is what the submitter gets.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::prelude::*;
    /// use workcrew_core::queue::ArrayBlockingQueue;
    /// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
    /// use workcrew_policy::{Admission, Discard, RejectReason, Rejected, RejectionPolicy};
    ///
    /// /// Counts refusals, and leaves the rest to another policy.
    /// struct Counted<P>(P, std::sync::atomic::AtomicU64);
    ///
    /// impl<T, P: RejectionPolicy<T>> RejectionPolicy<T> for Counted<P> {
    ///     fn reject(
    ///         &self,
    ///         task: T,
    ///         reason: RejectReason,
    ///         pool: &dyn Admission<T>,
    ///     ) -> Result<(), Rejected<T>> {
    ///         self.1.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    ///         self.0.reject(task, reason, pool)
    ///     }
    /// }
    /// let pool = ThreadPoolExecutor::builder()
    ///     .max_threads(1)
    ///     .queue(ArrayBlockingQueue::new(1)?)
    ///     .policy(Counted(Discard, 0.into()))
    ///     .on_drop(OnDrop::Detach)
    ///     .build()?;
    /// // One task takes the thread, and another fills the queue.
    /// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
    ///
    /// pool.execute(|| ())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Return an error to hand the task back unrun.
    #[doc(alias = "rejectedExecution")]
    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>>;

    /// Which built-in policy this is. Not part of the stable API.
    #[doc(hidden)]
    fn __builtin(&self) -> Option<__private::Builtin> {
        None
    }
}

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    /// A built-in policy, as a configuration names it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[allow(missing_docs)]
    pub enum Builtin {
        Abort,
        CallerRuns,
        Discard,
        DiscardOldest,
        Block(std::time::Duration),
    }
}

impl<T, P: RejectionPolicy<T> + ?Sized> RejectionPolicy<T> for Box<P> {
    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        (**self).reject(task, reason, pool)
    }

    fn __builtin(&self) -> Option<__private::Builtin> {
        (**self).__builtin()
    }
}

impl<T, P: RejectionPolicy<T> + ?Sized> RejectionPolicy<T> for Arc<P> {
    fn reject(
        &self,
        task: T,
        reason: RejectReason,
        pool: &dyn Admission<T>,
    ) -> Result<(), Rejected<T>> {
        (**self).reject(task, reason, pool)
    }

    fn __builtin(&self) -> Option<__private::Builtin> {
        (**self).__builtin()
    }
}

/// What a policy may ask of the executor that refused a task. None of it asks the policy again.
/// The examples of its methods are bodies of [`RejectionPolicy::reject`].
///
/// Any method added later will have a default.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
/// use workcrew_core::{CancelToken, OnDrop, ThreadPoolExecutor};
/// use workcrew_policy::{Admission, RejectReason, Rejected, RejectionPolicy};
///
/// struct TryOnceMore;
///
/// impl<T> RejectionPolicy<T> for TryOnceMore {
///     fn reject(
///         &self,
///         task: T,
///         _: RejectReason,
///         pool: &dyn Admission<T>,
///     ) -> Result<(), Rejected<T>> {
///         pool.offer(task)
///     }
/// }
/// let pool = ThreadPoolExecutor::builder()
///     .max_threads(1)
///     .queue(ArrayBlockingQueue::new(1)?)
///     .policy(TryOnceMore)
///     .on_drop(OnDrop::Detach)
///     .build()?;
/// // One task takes the thread, and another fills the queue.
/// pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2])?;
///
/// assert!(pool.execute(|| ()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Admission<T> {
    /// Offers the task again, without waiting.
    ///
    /// # Errors
    /// Hands the task back if it still cannot be admitted.
    fn offer(&self, task: T) -> Result<(), Rejected<T>>;

    /// Waits in line until the task can be admitted. `Duration::MAX` waits for ever.
    ///
    /// If an untimed wait could never end, the task is admitted over capacity. So is one that a
    /// destructor, a waker or an `on_cancel` callback submits.
    ///
    /// # Errors
    /// Hands the task back on time-out, on shutdown, or if it needs a thread that cannot start.
    fn offer_timeout(&self, task: T, timeout: Duration) -> Result<(), Rejected<T>>;

    /// Admits the task in place of the oldest queued one, which is returned unrun. Returns `None`
    /// if there was room after all.
    ///
    /// # Errors
    /// Hands the task back if there is nothing to evict, or the executor has shut down.
    fn displace(&self, task: T) -> Result<Option<T>, Rejected<T>>;

    /// Runs the task on this thread, without the executor's hooks. If 64 tasks run this way are on
    /// the stack already, or the stack is short, workcrew's executors queue it over capacity instead.
    fn run_on_caller(&self, task: T);

    /// Whether this thread is one of the executor's own workers, or runs a cancellation callback
    /// that one of them waits for.
    fn is_own_worker(&self) -> bool {
        false
    }

    /// What [`Block`] does with a task. Not part of the stable API.
    #[doc(hidden)]
    fn __block(&self, task: T, timeout: Duration) -> Result<(), Rejected<T>> {
        if !self.is_own_worker() {
            return self.offer_timeout(task, timeout);
        }
        self.run_on_caller(task);
        Ok(())
    }
}
