//! Configuring a thread pool.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::{Abort, RejectionPolicy};
use workcrew_queue::__private::{Parts, Store};
use workcrew_queue::BlockingQueue;
use workcrew_task::Job;

use super::backlog::Backlog;
use super::dispatch::{Dispatcher, Policy};
use crate::config::{CrewOptions, Limits, default_threads};
use crate::engine::Pool;
use crate::{
    ConfigError, Growth, MAX_THREADS, SingleThreadExecutor, ThreadPoolExecutor, crew_options,
};

/// The most slots added to an array queue for jobs on their way to free workers.
const MAX_SPARE_SLOTS: usize = 1024;

/// Settings for a [`ThreadPoolExecutor`], from [`ThreadPoolExecutor::builder`].
#[must_use = "no pool exists until `build`"]
pub struct ThreadPoolBuilder {
    core: Option<usize>,
    max: Option<usize>,
    /// But for the two sizes and the capacity, which `build` fills in.
    limits: Limits,
    queue: Box<Parts<Job>>,
    policy: Policy,
    crew: CrewOptions,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self {
            core: None,
            max: None,
            limits: Limits::fixed(1),
            queue: Box::new(Parts {
                store: Store::linked(),
                capacity: None,
                closed: false,
            }),
            policy: Arc::new(Abort),
            crew: CrewOptions::default(),
        }
    }
}

impl ThreadPoolBuilder {
    /// Sets how many threads stay when idle. The default is `max_threads` if that is set, and
    /// otherwise the available parallelism.
    #[doc(alias = "corePoolSize")]
    pub fn core_threads(mut self, threads: usize) -> Self {
        self.core = Some(threads);
        self
    }

    /// Sets the most threads there can be. The default is `core_threads`, and at least 1.
    #[doc(alias = "maximumPoolSize")]
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.max = Some(threads);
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

    crew_options!();

    /// Makes the pool, which has no threads until it has tasks.
    ///
    /// # Errors
    /// If the settings cannot work. The error names the values and the cure.
    pub fn build(self) -> Result<ThreadPoolExecutor, ConfigError> {
        let limits = self.limits();
        limits.check()?;
        self.crew.check()?;
        if self.queue.closed {
            return Err(ConfigError::QueueClosed);
        }
        Ok(self.assemble(limits))
    }

    fn limits(&self) -> Limits {
        let core = self.core.or(self.max).unwrap_or_else(default_threads);
        Limits {
            core,
            max: self.max.unwrap_or(core.max(1)),
            capacity: self.queue.capacity,
            ..self.limits
        }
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
        let pool = Pool::assemble(Backlog::new(store), limits, self.crew);
        pool.inherit(inherited);
        let dispatcher = Arc::new(Dispatcher::new(Arc::clone(&pool), self.policy));
        ThreadPoolExecutor {
            pool,
            dispatcher,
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
    let ThreadPoolExecutor {
        pool, dispatcher, ..
    } = ThreadPoolBuilder::default().assemble(Limits::fixed(1));
    SingleThreadExecutor { pool, dispatcher }
}

impl fmt::Debug for ThreadPoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("limits", &self.limits())
            .field("crew", &self.crew)
            .finish_non_exhaustive()
    }
}
