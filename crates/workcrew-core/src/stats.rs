//! A snapshot of an executor.

use std::fmt;

/// An executor's sizes and counters. The counters never fall.
///
/// The fields are read one after another while tasks go on. At rest, and while no task runs in
/// place, they add up:
/// `accepted` = `queued` + `active` + `completed` + `panicked` + `cancelled` + `discarded` +
/// `expired`.
///
/// ```
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_core::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().build()?;
/// pool.submit(|| ())?.join()?;
/// let stats = pool.stats();
/// assert_eq!((stats.accepted, stats.completed, stats.queued), (1, 1, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Worker threads now.
    #[doc(alias = "getPoolSize")]
    pub threads: usize,
    /// Workers that are running a task. Each counts once, however many tasks it runs in place.
    #[doc(alias = "getActiveCount")]
    pub active: usize,
    /// The most worker threads there have been at once.
    #[doc(alias = "getLargestPoolSize")]
    pub largest_threads: usize,
    /// The core size.
    #[doc(alias = "getCorePoolSize")]
    pub core_threads: usize,
    /// The most worker threads allowed.
    #[doc(alias = "getMaximumPoolSize")]
    pub max_threads: usize,
    /// Tasks waiting to start, also those that are not yet due.
    pub queued: usize,
    /// Threads and futures that wait for room.
    pub waiting_submitters: usize,
    /// Submissions the executor took.
    #[doc(alias = "getTaskCount")]
    pub accepted: u64,
    /// Submissions it did not take in the end: refused, discarded on arrival, or run by the caller.
    pub rejected: u64,
    /// Tasks that returned, even after their token was signalled.
    #[doc(alias = "getCompletedTaskCount")]
    pub completed: u64,
    /// Tasks that panicked.
    pub panicked: u64,
    /// Accepted tasks that were cancelled before they started.
    pub cancelled: u64,
    /// Accepted tasks that were evicted, or taken out by `shutdown_now`.
    pub discarded: u64,
    /// Accepted tasks that missed their start deadline.
    pub expired: u64,
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            threads,
            active,
            largest_threads,
            core_threads,
            max_threads,
            queued,
            ..
        } = self;
        let Self {
            accepted,
            rejected,
            completed,
            panicked,
            cancelled,
            discarded,
            expired,
            ..
        } = self;
        // A lane has no threads, and can never have any.
        if *max_threads > 0 {
            write!(
                f,
                "threads {threads} (core {core_threads}, max {max_threads}, largest {largest_threads}), "
            )?;
        }
        write!(
            f,
            "active {active}, queued {queued}, accepted {accepted}, rejected {rejected}, \
             completed {completed}, panicked {panicked}, cancelled {cancelled}, \
             discarded {discarded}, expired {expired}"
        )?;
        match self.waiting_submitters {
            0 => Ok(()),
            waiting => write!(f, ", waiting submitters {waiting}"),
        }
    }
}
