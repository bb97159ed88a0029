//! The work-stealing pool's owner, and its builder.

use std::sync::Arc;

use workcrew_core::__private::{CommonOptions, Limits, Owned, Pool, default_threads};
use workcrew_core::{ConfigError, common_options, executor_service};

use crate::WorkStealingSpawner;
use crate::deques::Deques;

/// A fixed number of threads for tasks that spawn tasks. It has no capacity, and keeps no order
/// among tasks of equal priority.
///
/// Shutdown refuses new tasks from workers too, so to let a tree of tasks finish, use
/// [`drain`](workcrew_core::ManagedExecutor::drain).
///
/// **Dropping it blocks** until its accepted work has run, as dropping a
/// [`ThreadPoolExecutor`](workcrew_core::ThreadPoolExecutor) does.
///
/// ```
/// use workcrew_steal::WorkStealingExecutor;
/// use workcrew_steal::prelude::*;
///
/// let pool = WorkStealingExecutor::builder().build()?;
/// let total: Result<u64, _> = pool.map(1..=100u64, 16, |n| n * n).sum();
/// assert_eq!(total?, 338_350);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "ForkJoinPool")]
pub struct WorkStealingExecutor {
    pool: Owned<Deques>,
    spawner: WorkStealingSpawner,
}

impl WorkStealingExecutor {
    /// Starts from the default: one thread per CPU.
    pub fn builder() -> WorkStealingBuilder {
        WorkStealingBuilder::default()
    }

    /// A cheap, cloneable way to submit that does not keep the executor open.
    pub fn spawner(&self) -> WorkStealingSpawner {
        self.spawner.clone()
    }
}

executor_service!(WorkStealingExecutor);

/// Settings for a [`WorkStealingExecutor`].
///
/// ```
/// use workcrew_steal::WorkStealingExecutor;
/// use workcrew_steal::prelude::*;
///
/// let pool = WorkStealingExecutor::builder()
///     .name("search")
///     .threads(1)
///     .stack_size(8 << 20)
///     .on_panic(|panic| eprintln!("{panic}"))
///     .build()?;
///
/// let thread = pool.submit(std::thread::current)?.join()?;
/// assert_eq!(thread.name(), Some("search-1"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "no executor exists until `build`"]
pub struct WorkStealingBuilder {
    threads: Option<usize>,
    common: CommonOptions,
}

impl WorkStealingBuilder {
    /// Sets the number of threads. The default is the available parallelism.
    ///
    /// ```
    /// use workcrew_steal::WorkStealingExecutor;
    ///
    /// assert_eq!(
    ///     WorkStealingExecutor::builder()
    ///         .threads(2)
    ///         .build()?
    ///         .stats()
    ///         .max_threads,
    ///     2
    /// );
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "parallelism")]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    common_options!();

    /// Makes the executor, which has no threads until it has tasks.
    ///
    /// ```
    /// use workcrew_steal::{ConfigError, WorkStealingExecutor};
    ///
    /// assert_eq!(
    ///     WorkStealingExecutor::builder().threads(0).build().err(),
    ///     Some(ConfigError::ZeroThreads)
    /// );
    /// ```
    ///
    /// # Errors
    /// If the number of threads is zero or past the limit, or the name contains a NUL.
    pub fn build(self) -> Result<WorkStealingExecutor, ConfigError> {
        let limits = Limits::fixed(self.threads.unwrap_or_else(default_threads));
        let pool = Pool::build(Deques::default(), limits, self.common)?;
        Ok(WorkStealingExecutor {
            spawner: WorkStealingSpawner::new(Arc::clone(&pool)),
            pool,
        })
    }
}
