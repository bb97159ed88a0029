//! Ready-made executors.

use crate::policy::Block;
use crate::queue::LinkedBlockingQueue;
use crate::{ConfigError, Growth, InlineExecutor, SingleThreadExecutor, ThreadPoolExecutor};

/// Ready-made executors. For anything else, use an executor's builder.
#[derive(Debug)]
#[non_exhaustive]
pub struct Executors;

impl Executors {
    /// A pool of `threads` with an unbounded queue, which grows for as long as tasks arrive faster
    /// than they end. If they can, prefer [`bounded`](Self::bounded).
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
    #[doc(alias = "newCachedThreadPool")]
    pub fn cached() -> ThreadPoolExecutor {
        workcrew_core::__private::cached()
    }

    /// A pool that finds its own size, up to `max_threads`, with an unbounded queue. It adds threads
    /// while that gets more done, or while nothing ends, and sheds them otherwise.
    ///
    /// # Errors
    /// If `max_threads` is zero or above [`MAX_THREADS`](crate::MAX_THREADS).
    pub fn adaptive(max_threads: usize) -> Result<ThreadPoolExecutor, ConfigError> {
        ThreadPoolExecutor::builder()
            .core_threads(1)
            .max_threads(max_threads)
            .growth(Growth::Adaptive)
            .build()
    }

    /// An executor with no threads, which runs each job on its submitter.
    pub fn inline() -> InlineExecutor {
        InlineExecutor::new()
    }

    /// One thread with an unbounded queue, so tasks run in order.
    #[doc(alias = "newSingleThreadExecutor")]
    pub fn single() -> SingleThreadExecutor {
        workcrew_core::__private::single()
    }

    /// A pool of `threads` for delayed and periodic tasks.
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
