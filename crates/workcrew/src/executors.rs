//! Ready-made executors.

use crate::policy::Block;
use crate::queue::LinkedBlockingQueue;
use crate::{ConfigError, Growth, InlineExecutor, SingleThreadExecutor, ThreadPoolExecutor};

/// Ready-made executors. For anything else, use an executor's builder.
///
/// ```
/// use workcrew::Executors;
/// use workcrew::prelude::*;
///
/// let pool = Executors::bounded(4, 100)?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Executors;

impl Executors {
    /// A pool of `threads` with an unbounded queue, which grows for as long as tasks arrive faster
    /// than they end. If they can, prefer [`bounded`](Self::bounded).
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let pool = Executors::fixed(4)?;
    /// pool.execute_all((1..=10).map(|page| move || println!("page {page}")))?;
    /// pool.close();
    /// assert_eq!(pool.stats().completed, 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `threads` is zero or above [`MAX_THREADS`](crate::MAX_THREADS).
    #[doc(alias = "newFixedThreadPool")]
    pub fn fixed(threads: usize) -> Result<ThreadPoolExecutor, ConfigError> {
        ThreadPoolExecutor::builder().max_threads(threads).build()
    }

    /// A pool of `threads` with room for `capacity` waiting tasks. A full queue blocks the
    /// submitter.
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let pool = Executors::bounded(4, 100)?;
    /// for line in 0..1000 {
    ///     pool.execute(move || println!("{line}"))?; // waits while 100 are queued
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If either is zero or past its limit.
    pub fn bounded(threads: usize, capacity: usize) -> Result<ThreadPoolExecutor, ConfigError> {
        ThreadPoolExecutor::builder()
            .max_threads(threads)
            .queue(LinkedBlockingQueue::bounded(capacity)?)
            .policy(Block::forever())
            .build()
    }

    /// A pool with no queue: each task goes to a free worker, or else a new thread. Threads leave
    /// after 60 idle seconds. Only [`MAX_THREADS`](crate::MAX_THREADS) and the OS limit it, unless
    /// you [`resize`](ThreadPoolExecutor::resize) it.
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let pool = Executors::cached();
    /// pool.submit(|| "first")?.join()?;
    /// pool.submit(|| "second")?.join()?;
    /// assert_eq!(pool.stats().largest_threads, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "newCachedThreadPool")]
    pub fn cached() -> ThreadPoolExecutor {
        workcrew_core::__private::cached()
    }

    /// A pool that finds its own size, up to `max_threads`, with an unbounded queue. It adds threads
    /// while that gets more done, or while nothing ends, and sheds them otherwise.
    ///
    /// Prefer a fixed size for pure computation, above all in tasks of a second or more, which look
    /// like a stall and make it grow. Prefer one too if the limit downstream is known, or if more
    /// than about fifty tasks wait for each other.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let pool = Executors::adaptive(200)?;
    /// let query = || std::thread::sleep(Duration::from_millis(1));
    /// pool.execute_all([query; 100])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `max_threads` is zero or above [`MAX_THREADS`](crate::MAX_THREADS).
    pub fn adaptive(max_threads: usize) -> Result<ThreadPoolExecutor, ConfigError> {
        ThreadPoolExecutor::builder()
            .max_threads(max_threads)
            .growth(Growth::Adaptive)
            .build()
    }

    /// An executor with no threads, which runs each job on its submitter.
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// assert!(Executors::inline().submit(|| 6 * 7)?.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn inline() -> InlineExecutor {
        InlineExecutor::new()
    }

    /// One thread with an unbounded queue, so tasks run in order.
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let log = Executors::single();
    /// log.execute(|| println!("first"))?;
    /// log.execute(|| println!("second"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "newSingleThreadExecutor")]
    pub fn single() -> SingleThreadExecutor {
        workcrew_core::__private::single()
    }

    /// A pool of `threads` for delayed and periodic tasks.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let timers = Executors::scheduled(1)?;
    /// assert_eq!(timers.schedule(Duration::from_millis(1), || "due")?.join()?, "due");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `threads` is zero or above [`MAX_THREADS`](crate::MAX_THREADS).
    #[cfg(feature = "scheduled")]
    #[doc(alias = "newScheduledThreadPool")]
    pub fn scheduled(threads: usize) -> Result<crate::ScheduledExecutor, ConfigError> {
        crate::ScheduledExecutor::builder().threads(threads).build()
    }

    /// A pool of `threads` for tasks that spawn tasks.
    ///
    /// ```
    /// use workcrew::Executors;
    /// use workcrew::prelude::*;
    ///
    /// let pool = Executors::work_stealing(4)?;
    /// let spawner = pool.spawner();
    /// let parent = pool.submit(move || spawner.submit(|| 6 * 7)?.join())?;
    /// assert_eq!(parent.join()??, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `threads` is zero or above [`MAX_THREADS`](crate::MAX_THREADS).
    #[cfg(feature = "steal")]
    #[doc(alias = "newWorkStealingPool")]
    pub fn work_stealing(threads: usize) -> Result<crate::WorkStealingExecutor, ConfigError> {
        crate::WorkStealingExecutor::builder()
            .threads(threads)
            .build()
    }
}
