//! The thread pool's owner.

use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::RejectionPolicy;
use workcrew_queue::__private::check_capacity;
use workcrew_queue::MAX_CAPACITY;
use workcrew_task::Job;

use super::queue::Queue;
use crate::config::Limits;
use crate::engine::Owned;
use crate::{ConfigError, Spawner, ThreadPoolBuilder, executor_service};

/// A pool of threads with a queue in front, and a policy for when both are full.
///
/// Threads start as tasks arrive, in the order that [`Growth`](crate::Growth) sets. To submit and
/// to shut down, import the [prelude](crate::prelude).
///
/// **Dropping the pool blocks** until its accepted work has run. Async code should call `shutdown`
/// and await [`terminated`](crate::ManagedExecutor::terminated) first, or use [`OnDrop::Detach`](crate::OnDrop). The
/// drop does not wait during a panic, after `shutdown_now`, or on one of the pool's own workers.
///
/// A process made by `fork` has none of the pool's threads, so it must neither use nor drop a pool
/// that has started any.
///
/// ```
/// use workcrew_core::{ThreadPoolExecutor, policy::CallerRuns, prelude::*, queue::ArrayBlockingQueue};
///
/// let pool = ThreadPoolExecutor::builder()
///     .core_threads(2)
///     .max_threads(8)
///     .queue(ArrayBlockingQueue::new(50)?)
///     .policy(CallerRuns)
///     .build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// pool.close();
/// assert_eq!(pool.stats().completed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ThreadPoolExecutor {
    pub(super) pool: Owned<Queue>,
    pub(super) queue_is_resizable: bool,
}

impl ThreadPoolExecutor {
    /// Starts from the defaults: one thread per CPU and an unbounded queue.
    pub fn builder() -> ThreadPoolBuilder {
        ThreadPoolBuilder::default()
    }

    /// A cheap, cloneable way to submit that does not keep the pool open.
    pub fn spawner(&self) -> Spawner {
        Spawner {
            pool: Arc::clone(&self.pool),
        }
    }

    /// Changes both sizes in one step.
    ///
    /// Growing starts threads for the tasks that are queued. Threads above a lowered maximum leave
    /// now if idle, and otherwise after their task.
    ///
    /// # Errors
    /// If [`build`](ThreadPoolBuilder::build) would refuse these sizes.
    #[doc(alias = "setCorePoolSize", alias = "setMaximumPoolSize")]
    pub fn resize(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        self.pool
            .change_limits(|limits| Ok(limits.resized(core, max)))
    }

    /// Changes the keep-alive, also for workers that are idle already.
    ///
    /// # Errors
    /// If it is zero while core threads may time out.
    #[doc(alias = "setKeepAliveTime")]
    pub fn set_keep_alive(&self, keep_alive: Duration) -> Result<(), ConfigError> {
        self.pool.change_limits(|limits| {
            Ok(Limits {
                keep_alive,
                ..limits
            })
        })
    }

    /// Changes whether core threads time out too.
    ///
    /// # Errors
    /// If they would with a keep-alive of zero.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub fn set_allow_core_timeout(&self, allow: bool) -> Result<(), ConfigError> {
        self.pool.change_limits(|limits| {
            Ok(Limits {
                core_timeout: allow,
                ..limits
            })
        })
    }

    /// Changes the capacity of a bounded linked, priority or custom queue. Growing wakes waiting
    /// submitters; shrinking evicts nothing.
    ///
    /// # Errors
    /// If the queue is of another kind, or the capacity is zero or past the limit.
    pub fn set_queue_capacity(&self, capacity: usize) -> Result<(), ConfigError> {
        if !self.queue_is_resizable {
            return Err(ConfigError::FixedCapacity { capacity });
        }
        let capacity = Some(check_capacity(capacity, MAX_CAPACITY)?);
        self.pool
            .change_limits(|limits| Ok(Limits { capacity, ..limits }))
    }

    /// Changes the policy for later refusals.
    #[doc(alias = "setRejectedExecutionHandler")]
    pub fn set_policy(&self, policy: impl RejectionPolicy<Job> + 'static) {
        let _dropped_after_unlock = self.replace_policy(Arc::new(policy));
    }
}

/// One thread and an unbounded queue, so tasks run one at a time, in order. It cannot be resized.
///
/// The one exception to that order: a task that joins a later one runs it in place. Dropping the
/// executor blocks, as dropping a [`ThreadPoolExecutor`] does. For a name or hooks, build one of
/// those with one thread instead.
///
/// ```
/// use workcrew_core::prelude::*;
/// # struct Executors;
/// # impl Executors { fn single() -> workcrew_core::SingleThreadExecutor { workcrew_core::__private::single() } }
/// let single = Executors::single();
/// let (first, second) = (single.submit(|| 1)?, single.submit(|| 2)?);
/// second.join()?;
/// assert!(first.is_finished());
/// # Ok::<(), workcrew_core::TaskError>(())
/// ```
pub struct SingleThreadExecutor {
    pub(super) pool: Owned<Queue>,
}

impl SingleThreadExecutor {
    /// A cheap, cloneable way to submit that does not keep the executor open.
    pub fn spawner(&self) -> Spawner {
        Spawner {
            pool: Arc::clone(&self.pool),
        }
    }
}

executor_service!(ThreadPoolExecutor);
executor_service!(SingleThreadExecutor);
