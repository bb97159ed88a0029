#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A doc example, in which `full_pool(policy)` has one busy thread and a full queue.
macro_rules! example {
    ($($line:literal),*) => {
        concat!(
            "\n```\n# use std::time::Duration;\n# use workcrew_policy::*;\n",
            "# use workcrew_core::{*, prelude::*, queue::ArrayBlockingQueue};\n",
            "# fn full_pool(policy: impl RejectionPolicy<Job> + 'static) -> ThreadPoolExecutor {\n",
            "#     let builder = ThreadPoolExecutor::builder().max_threads(1).on_drop(OnDrop::Detach);\n",
            "#     let pool = builder.queue(ArrayBlockingQueue::new(1).unwrap()).policy(policy).build().unwrap();\n",
            "#     pool.execute_all([|| _ = CancelToken::current().sleep(Duration::MAX); 2]).unwrap();\n",
            "#     pool\n# }\n",
            $($line, "\n",)*
            "# Ok::<(), Box<dyn std::error::Error>>(())\n```"
        )
    };
}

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
/// # use workcrew_policy::{Admission, RejectReason, Rejected, RejectionPolicy};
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
    #[doc = example!(
        "/// Counts refusals, and leaves the rest to another policy.",
        "struct Counted<P>(P, std::sync::atomic::AtomicU64);",
        "",
        "impl<T, P: RejectionPolicy<T>> RejectionPolicy<T> for Counted<P> {",
        "    fn reject(&self, task: T, reason: RejectReason, pool: &dyn Admission<T>) -> Result<(), Rejected<T>> {",
        "        self.1.fetch_add(1, std::sync::atomic::Ordering::Relaxed);",
        "        self.0.reject(task, reason, pool)",
        "    }",
        "}",
        "full_pool(Counted(Discard, 0.into())).execute(|| ())?;"
    )]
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

/// A doc example that is the body of a policy's `reject`, tried on a full pool.
macro_rules! reject_example {
    ($($line:literal),*) => {
        example!(
            "# struct Mine;\n# impl<T> RejectionPolicy<T> for Mine {",
            "# fn reject(&self, task: T, reason: RejectReason, pool: &dyn Admission<T>) -> Result<(), Rejected<T>> {",
            $($line,)*
            "# } }\n# _ = full_pool(Mine).execute(|| ());"
        )
    };
}

/// What a policy may ask of the executor that refused a task. None of it asks the policy again.
/// The examples of its methods are bodies of [`RejectionPolicy::reject`].
///
/// Any method added later will have a default.
#[doc = example!(
    "struct TryOnceMore;",
    "",
    "impl<T> RejectionPolicy<T> for TryOnceMore {",
    "    fn reject(&self, task: T, _: RejectReason, pool: &dyn Admission<T>) -> Result<(), Rejected<T>> {",
    "        pool.offer(task)",
    "    }",
    "}",
    "assert!(full_pool(TryOnceMore).execute(|| ()).is_err());"
)]
pub trait Admission<T> {
    /// Offers the task again, without waiting.
    #[doc = reject_example!(
        "std::thread::yield_now();",
        "pool.offer(task)"
    )]
    ///
    /// # Errors
    /// Hands the task back if it still cannot be admitted.
    fn offer(&self, task: T) -> Result<(), Rejected<T>>;

    /// Waits in line until the task can be admitted. `Duration::MAX` waits for ever.
    ///
    /// Check [`is_own_worker`](Self::is_own_worker) first: a worker may be waiting for room that
    /// only it can make.
    #[doc = reject_example!("pool.offer_timeout(task, Duration::from_millis(10))")]
    ///
    /// # Errors
    /// Hands the task back on time-out, on shutdown, or if it needs a thread that cannot start.
    fn offer_timeout(&self, task: T, timeout: Duration) -> Result<(), Rejected<T>>;

    /// Admits the task in place of the oldest queued one, which is returned unrun. Returns `None`
    /// if there was room after all.
    #[doc = reject_example!(
        "if pool.displace(task)?.is_some() {",
        "    eprintln!(\"dropped an older task\");",
        "}",
        "Ok(())"
    )]
    ///
    /// # Errors
    /// Hands the task back if there is nothing to evict, or the executor has shut down.
    fn displace(&self, task: T) -> Result<Option<T>, Rejected<T>>;

    /// Runs the task on this thread, without the executor's hooks. If 16 tasks run this way are on
    /// the stack already, workcrew's executors queue it over capacity instead.
    #[doc = reject_example!(
        "match reason {",
        "    RejectReason::Shutdown => Err(Rejected::new(task, reason)),",
        "    _ => Ok(pool.run_on_caller(task)),",
        "}"
    )]
    fn run_on_caller(&self, task: T);

    /// Whether this thread is one of the executor's own workers, or runs a cancellation callback
    /// that one of them waits for.
    #[doc = reject_example!(
        "let patience = if pool.is_own_worker() { 0 } else { 10 };",
        "pool.offer_timeout(task, Duration::from_millis(patience))"
    )]
    fn is_own_worker(&self) -> bool {
        false
    }
}
