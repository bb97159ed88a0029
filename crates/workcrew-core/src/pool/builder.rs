//! Configuring a thread pool.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::{Abort, RejectionPolicy};
use workcrew_queue::__private::{Parts, Store, check_capacity, max_array_capacity};
use workcrew_queue::{BlockingQueue, MAX_CAPACITY};
use workcrew_task::Job;

use super::queue::Queue;
use crate::config::{CommonOptions, GivenSizes, Limits};
use crate::engine::Pool;
use crate::rejection::Policy;
use crate::{
    ConfigError, Growth, MAX_THREADS, PoolConfig, SingleThreadExecutor, ThreadPoolExecutor,
    common_options,
};

/// The most slots added to an array queue for jobs on their way to free workers.
const MAX_SPARE_SLOTS: usize = 1024;

/// Settings for a [`ThreadPoolExecutor`], from [`ThreadPoolExecutor::builder`].
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_core::policy::Block;
/// use workcrew_core::prelude::*;
/// use workcrew_core::queue::ArrayBlockingQueue;
///
/// let pool = ThreadPoolExecutor::builder()
///     .name("db")
///     .core_threads(2)
///     .max_threads(8)
///     .keep_alive(Duration::from_secs(10))
///     .queue(ArrayBlockingQueue::new(100)?)
///     .policy(Block::timeout(Duration::from_secs(2)))
///     .on_panic(|panic| eprintln!("{panic}"))
///     .build()?;
///
/// let thread = pool.submit(std::thread::current)?.join()?;
/// assert_eq!(thread.name(), Some("db-1"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "no pool exists until `build`"]
pub struct ThreadPoolBuilder {
    /// But for the derived sizes and the capacity, which `build` fills in.
    limits: Limits,
    queue: Box<Parts<Job>>,
    /// From a configuration. It overrides the capacity of `queue`.
    capacity: Option<usize>,
    policy: Policy,
    common: CommonOptions,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self {
            limits: Limits {
                given: GivenSizes::default(),
                ..Limits::fixed(1)
            },
            queue: Box::new(Parts {
                store: Store::linked(),
                capacity: None,
                closed: false,
            }),
            capacity: None,
            policy: Arc::new(Abort),
            common: CommonOptions::default(),
        }
    }
}

impl ThreadPoolBuilder {
    /// Sets how many threads stay when idle. The default is `max_threads` if that is set, and
    /// otherwise the available parallelism. Under [`Growth::Adaptive`] it is 1.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(4).build()?;
    /// assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (4, 4));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "corePoolSize")]
    pub fn core_threads(mut self, threads: usize) -> Self {
        self.limits.given.core = Some(threads);
        self
    }

    /// Sets the most threads there can be. The default is `core_threads`, and at least 1. Under
    /// [`Growth::Adaptive`] it is 512, or twice `core_threads` if that is more.
    #[doc(alias = "maximumPoolSize")]
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.limits.given.max = Some(threads);
        self
    }

    /// Sets how long a thread above the core size may be idle before it leaves. The default is 60
    /// seconds.
    #[doc(alias = "keepAliveTime")]
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.limits.keep_alive = keep_alive;
        self
    }

    /// Sets whether core threads leave after the keep-alive too. By default they stay.
    #[doc(alias = "allowCoreThreadTimeOut")]
    pub fn allow_core_timeout(mut self, allow: bool) -> Self {
        self.limits.core_timeout = allow;
        self
    }

    /// Sets the queue. The default is linked and unbounded. Jobs already in it are accepted.
    #[doc(alias = "workQueue")]
    pub fn queue(mut self, queue: impl BlockingQueue<Job>) -> Self {
        *self.queue = Box::new(queue).into_parts(workcrew_queue::__private::Private);
        self
    }

    /// Bounds the queue in time: it is also full when a new task would wait longer than `target`,
    /// or when its oldest task has. While overload lasts that falls to about a tenth of `target`, so
    /// that the tasks which get in start promptly. By default only the queue's capacity bounds it.
    ///
    /// A full pool grows, and then its [`policy`](Self::policy) decides. No accepted task is dropped.
    /// The wait is estimated from the tasks that have run, so a burst that comes before the first
    /// has ended is accepted. Each task takes the pool's lock when it is submitted and when it ends.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_core::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder()
    ///     .max_threads(8)
    ///     .target_queue_wait(Duration::from_millis(100))
    ///     .build()?;
    /// let status = match pool.submit(|| "a page") {
    ///     Ok(page) => page.join().map_or(500, |_| 200),
    ///     Err(_overloaded) => 503,
    /// };
    /// assert_eq!(status, 200);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "CoDel")]
    pub fn target_queue_wait(mut self, target: Duration) -> Self {
        self.limits.target_wait = Some(target);
        self
    }

    /// Sets what becomes of a task that the pool cannot take. The default is [`Abort`].
    pub fn policy(mut self, policy: impl RejectionPolicy<Job> + 'static) -> Self {
        self.policy = Arc::new(policy);
        self
    }

    /// Sets whether the pool queues or grows first. The default is [`Growth::QueueFirst`].
    pub fn growth(mut self, growth: Growth) -> Self {
        self.limits.growth = growth;
        self
    }

    /// Takes the settings that `config` has, and leaves the others. Its `queue_capacity` applies to
    /// whatever [`queue`](Self::queue) is set, and 0 makes the default queue a synchronous one.
    ///
    /// ```
    /// use workcrew_core::{PoolConfig, ThreadPoolExecutor};
    /// let mut config = PoolConfig::default();
    /// config.max_threads = Some(16);
    /// config.queue_capacity = Some(1000);
    /// let pool = ThreadPoolExecutor::builder().core_threads(4).config(&config).build()?;
    /// assert_eq!((pool.stats().core_threads, pool.stats().max_threads), (4, 16));
    /// # Ok::<(), workcrew_core::ConfigError>(())
    /// ```
    pub fn config(mut self, config: &PoolConfig) -> Self {
        self.capacity = config.queue_capacity.or(self.capacity);
        self.limits = config.applied_to(self.limits);
        self.policy = config.policy.map_or(self.policy, |policy| policy.build());
        self
    }

    common_options!();

    /// Makes the pool, which has no threads until it has tasks.
    ///
    /// ```
    /// use workcrew_core::{ConfigError, ThreadPoolExecutor};
    ///
    /// assert_eq!(
    ///     ThreadPoolExecutor::builder().max_threads(0).build().err(),
    ///     Some(ConfigError::ZeroThreads)
    /// );
    /// ```
    ///
    /// # Errors
    /// If the settings cannot work. The error names the values and the cure.
    pub fn build(mut self) -> Result<ThreadPoolExecutor, ConfigError> {
        self.queue.capacity = match (self.capacity, &self.queue.store) {
            (None, _) => self.queue.capacity,
            (Some(PoolConfig::UNBOUNDED), Store::Linked(_) | Store::Locked(_)) => None,
            (Some(0), Store::Linked(_)) => Some(0),
            (Some(capacity), Store::Array(_)) => {
                Some(check_capacity(capacity, max_array_capacity::<Job>())?)
            }
            (Some(capacity), _) => Some(check_capacity(capacity, MAX_CAPACITY)?),
        };
        let limits = self.limits();
        limits.check()?;
        self.common.check()?;
        if self.queue.closed {
            return Err(ConfigError::QueueClosed);
        }
        Ok(self.assemble(limits))
    }

    fn limits(&self) -> Limits {
        let capacity = self.queue.capacity;
        Limits {
            capacity,
            ..self.limits
        }
        .with_derived_sizes()
    }

    fn assemble(self, limits: Limits) -> ThreadPoolExecutor {
        let mut store = self.queue.store;
        let inherited: Vec<Job> = std::iter::from_fn(|| store.pop()).collect();
        let is_array = matches!(store, Store::Array(_));
        let capacity = limits.capacity.unwrap_or(0);
        if is_array {
            drop(store);
            store = Store::array(capacity + limits.max.min(MAX_SPARE_SLOTS));
        }
        let queue = Queue::new(store, self.common.keeps_order);
        let pool = Pool::assemble(queue, limits, self.common);
        *pool.policy.lock() = self.policy;
        pool.inherit(inherited);
        ThreadPoolExecutor {
            pool,
            queue_is_resizable: capacity > 0 && !is_array,
        }
    }
}

/// See `Executors::cached`.
pub fn cached() -> ThreadPoolExecutor {
    let builder = ThreadPoolBuilder::default()
        .core_threads(0)
        .max_threads(MAX_THREADS)
        .queue(workcrew_queue::SynchronousQueue::new());
    let limits = builder.limits();
    builder.assemble(limits)
}

/// See `Executors::single`.
pub fn single() -> SingleThreadExecutor {
    let mut builder = ThreadPoolBuilder::default();
    builder.common.keeps_order = true;
    let ThreadPoolExecutor { pool, .. } = builder.assemble(Limits::fixed(1));
    SingleThreadExecutor { pool }
}

impl fmt::Debug for ThreadPoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("limits", &self.limits())
            .field("common", &self.common)
            .finish_non_exhaustive()
    }
}
