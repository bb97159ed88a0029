//! A lane without keys, and what makes it and a key's lane executors.

use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_core::__private::{Admit, Backend, HasService, Service};
use workcrew_core::{
    ConfigError, Executor, ExecutorService, Job, ManagedExecutor, Rejected, Scheduler,
};

use crate::builder::{check_limit, check_rate};
use crate::engine::{KeyBackend, Shared};
use crate::state::Rate;
use crate::{KeyLane, LaneBuilder};

/// An executor with no threads, which passes its tasks to another in order, within a limit and a
/// rate. It can be waited for, counted and shut down apart from its parent.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_lane::Lane;
/// use workcrew_lane::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
/// let log = Lane::serial(pool.spawner());
/// for line in ["one", "two", "three"] {
///     log.execute(move || println!("{line}"))?;
/// }
/// assert!(log.wait_idle(Duration::MAX));
/// assert_eq!(log.stats().completed, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Clones share one lane. Dropping the last drops the executor that the lane was given, and
/// otherwise neither blocks nor cancels anything. In [`Stats`](crate::Stats), `queued` counts every task that has
/// not started, also those that have been passed on, and the numbers of threads are zero.
///
/// # Waiting inside a task
/// A task holds one of the lane's permits from when it is passed on until it ends. If it waits for
/// another task of the same lane, with no time-out, it lends that task its permit, as in a nested
/// call. A rate or a delay is never skipped. Two running tasks that each join a task of the other's
/// full lane are like two locks taken in opposite orders, and one of the joins gives
/// [`TaskError::Deadlock`](crate::TaskError::Deadlock).
///
/// A worker that waits for a lane with no time-out runs the lane's tasks if no other worker is free.
/// So a task can use a lane as a group, and wait for it. Inside one of the lane's own tasks or
/// callbacks, `close`, `wait_idle`, `await_termination` and `drain` return at once.
///
/// ```
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_lane::Lane;
/// use workcrew_lane::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
/// let spawner = pool.spawner();
/// let request = pool.submit(move || {
///     let group = Lane::new(spawner);
///     group.execute_all([|| println!("a part"); 3]).unwrap();
///     group.close();
///     group.stats().completed
/// })?;
/// assert_eq!(request.join()?, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[doc(
    alias = "SequentialExecutor",
    alias = "SerialExecutor",
    alias = "strand"
)]
pub struct Lane(pub(crate) KeyBackend<()>);

impl Lane {
    /// A lane with no limit: a group of tasks to await, count or cancel together.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let request = Lane::new(pool.spawner());
    /// let retry = request.submit_after(Duration::from_secs(60), || "again")?;
    /// drop(request.shutdown_now());
    /// assert!(retry.join().is_err() && !pool.is_shutdown());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(executor: impl Executor + 'static) -> Self {
        Self::builder().build_unchecked(executor)
    }

    /// A lane that runs one task at a time, in order. Each sees all that the one before did.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lane = Lane::serial(pool.spawner());
    /// let (first, second) = (lane.submit(|| 1)?, lane.submit(|| 2)?);
    /// assert_eq!(second.join()?, 2);
    /// assert_eq!(first.join()?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn serial(executor: impl Executor + 'static) -> Self {
        Self::builder().limit(1).build_unchecked(executor)
    }

    /// Starts from the default: no limit, no rate and no capacity.
    pub fn builder() -> LaneBuilder {
        LaneBuilder::default()
    }

    /// Changes the limit. Tasks that have already been passed on are not recalled.
    ///
    /// # Errors
    /// If `tasks` is zero.
    pub fn set_limit(&self, tasks: usize) -> Result<(), ConfigError> {
        let tasks = check_limit(tasks)?;
        self.0.shared.change_limits(|limits| limits.per_key = tasks);
        Ok(())
    }

    /// Changes the rate, or sets one. The starts of the last period count against it.
    ///
    /// # Errors
    /// If `starts` or `period` is zero, or the period never ends.
    pub fn set_rate(&self, starts: usize, period: Duration) -> Result<(), ConfigError> {
        let rate = check_rate(Rate { starts, period })?;
        self.0
            .shared
            .change_limits(|limits| limits.rate = Some(rate));
        Ok(())
    }
}

impl HasService for Lane {
    fn __service(&self) -> Arc<dyn Service> {
        self.0.shared.engine.clone()
    }
}

impl ManagedExecutor for Lane {}

impl ExecutorService for Lane {
    fn shutdown(&self) {
        self.0.shared.engine.shutdown();
    }

    fn shutdown_now(&self) -> Vec<Job> {
        self.0.shared.engine.shutdown_now()
    }

    fn await_termination(&self, timeout: Duration) -> bool {
        self.0.shared.engine.await_termination(timeout)
    }

    fn is_shutdown(&self) -> bool {
        self.0.shared.engine.is_shutdown()
    }

    fn is_terminated(&self) -> bool {
        self.0.shared.engine.terminated_event().is_set()
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.shared.engine.fmt_as("Lane", f)
    }
}

macro_rules! scheduler {
    ($name:ty $(, $key:ident)?) => {
        impl$(<$key: Hash + Eq + Clone + Send + Sync + 'static>)? Executor for $name {
            #[inline]
            fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
                self.0.admit(job, Admit::Policy)
            }

            #[inline]
            fn __backend(&self) -> Option<&dyn Backend> {
                Some(&self.0)
            }
        }

        /// A delayed task takes a place under the capacity, and joins the back of the lane when it
        /// is due. Delays follow the clock of its parent.
        impl$(<$key: Hash + Eq + Clone + Send + Sync + 'static>)? Scheduler for $name {
            fn schedule_job(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>> {
                self.0.schedule(delay, job, Admit::Policy)
            }

            fn now(&self) -> Instant {
                self.0.shared.engine.now()
            }
        }
    };
}

scheduler!(Lane);
scheduler!(KeyLane<K>, K);

// A panic in user code finds a lane's state whole.
impl<K> UnwindSafe for Shared<K> {}
impl<K> RefUnwindSafe for Shared<K> {}
