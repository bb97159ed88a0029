//! The public executors.

use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_core::__private::{Admit, Backend, HasService, Managed, Service};
use workcrew_core::{
    ConfigError, Drain, Dump, Executor, ExecutorService, Idle, Job, ManagedExecutor, Rejected,
    Scheduler, Stats, Terminated,
};

use crate::LaneBuilder;
use crate::builder::{check_limit, check_rate};
use crate::engine::{KeyBackend, Shared};
use crate::state::Rate;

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
/// otherwise neither blocks nor cancels anything. In [`Stats`], `queued` counts every task that has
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
        self.0
            .shared
            .engine
            .change_limits(|limits| limits.per_key = tasks);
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
            .engine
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

/// A [`Lane`] for each key, from [`LaneBuilder::build_keyed`]. The limit and the rate count for each
/// key, while statistics, waiting and shutdown cover them all.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_lane::prelude::*;
/// use workcrew_lane::{KeyedLanes, Lane};
///
/// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
/// let accounts: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
/// accounts.key(7).execute(|| println!("deposit"))?;
/// accounts.key(7).execute(|| println!("then withdraw"))?;
/// accounts.key(8).execute(|| println!("meanwhile"))?;
/// assert!(accounts.drain(Duration::MAX).is_empty());
/// assert_eq!(accounts.stats().completed, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A key takes memory only while it has tasks, and under a rate for one period after its last start.
/// Keys are compared and cloned under a lock, so their `Eq` and `Clone` must not use these lanes.
#[derive(Clone)]
pub struct KeyedLanes<K>(pub(crate) Arc<Shared<K>>);

impl<K: Hash + Eq + Clone + Send + Sync + 'static> KeyedLanes<K> {
    /// The lane of one key. This takes no lock and stores nothing.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let files = Lane::builder().build_keyed(pool.spawner())?;
    /// assert_eq!(files.key("a.txt").submit(|| 42)?.join()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn key(&self, key: K) -> KeyLane<K> {
        KeyLane(KeyBackend::new(self.0.clone(), key))
    }

    /// Changes the limit of every key, as [`Lane::set_limit`] does.
    ///
    /// # Errors
    /// If `tasks` is zero.
    pub fn set_limit(&self, tasks: usize) -> Result<(), ConfigError> {
        let tasks = check_limit(tasks)?;
        self.0.engine.change_limits(|limits| limits.per_key = tasks);
        Ok(())
    }

    /// Changes the rate of every key, or sets one. The starts of the last period count against it.
    ///
    /// # Errors
    /// If `starts` or `period` is zero, or the period never ends.
    pub fn set_rate(&self, starts: usize, period: Duration) -> Result<(), ConfigError> {
        let rate = check_rate(Rate { starts, period })?;
        self.0
            .engine
            .change_limits(|limits| limits.rate = Some(rate));
        Ok(())
    }

    /// Sets a key's share of the [`total_limit`](LaneBuilder::total_limit), relative to the others'.
    /// The default is 1. A weight is kept while its key is idle, until it is set back to 1.
    ///
    /// ```
    /// use workcrew_core::ManualExecutor;
    /// use workcrew_lane::{Lane, prelude::*};
    ///
    /// let manual = ManualExecutor::new();
    /// let tenants = Lane::builder().total_limit(1).build_keyed(manual.clone())?;
    /// tenants.set_weight("paying", 3)?;
    /// let submit_20 = |key| (0..20).map(|_| tenants.key(key).submit(|| ())).collect::<Result<Vec<_>, _>>();
    /// let (free, paying) = (submit_20("free")?, submit_20("paying")?);
    ///
    /// (0..16).for_each(|_| _ = manual.run_one());
    /// let finished = [free, paying].map(|tasks| tasks.iter().filter(|it| it.is_finished()).count());
    /// assert_eq!(finished, [4, 12]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `weight` is zero, or the lanes have no total limit.
    pub fn set_weight(&self, key: K, weight: u32) -> Result<(), ConfigError> {
        self.0.engine.set_weight(key, weight)
    }

    /// As [`ManagedExecutor::stats`].
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.key(7).submit(|| ())?.join()?;
    /// assert_eq!(lanes.stats().completed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.0.engine.stats()
    }

    /// As [`ManagedExecutor::dump`].
    pub fn dump(&self) -> Dump {
        self.0.engine.dump()
    }

    /// As [`ManagedExecutor::wait_idle`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.key(7).execute(|| ())?;
    /// assert!(lanes.wait_idle(Duration::MAX));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wait_idle(&self, timeout: Duration) -> bool {
        self.managed().wait_idle(timeout)
    }

    /// As [`ManagedExecutor::idle`].
    pub fn idle(&self) -> Idle {
        self.managed().idle()
    }

    /// As [`ManagedExecutor::terminated`].
    pub fn terminated(&self) -> Terminated {
        self.managed().terminated()
    }

    /// As [`ManagedExecutor::drain`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.key(7).execute(|| ())?;
    /// assert!(lanes.drain(Duration::from_secs(30)).is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn drain(&self, timeout: Duration) -> Vec<Job> {
        self.managed().drain(timeout)
    }

    /// As [`ManagedExecutor::drain_async`].
    pub fn drain_async(&self, timeout: Duration) -> Drain {
        self.managed().drain_async(timeout)
    }

    /// As [`ExecutorService::shutdown`].
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.shutdown();
    /// assert!(lanes.key(7).execute(|| ()).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shutdown(&self) {
        self.0.engine.shutdown();
    }

    /// As [`ExecutorService::shutdown_now`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.key(7).submit_after(Duration::from_secs(60), || ())?;
    /// assert_eq!(lanes.shutdown_now().len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shutdown_now(&self) -> Vec<Job> {
        self.0.engine.shutdown_now()
    }

    /// As [`ExecutorService::await_termination`].
    pub fn await_termination(&self, timeout: Duration) -> bool {
        self.0.engine.await_termination(timeout)
    }

    /// As [`ExecutorService::close`].
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// let task = lanes.key(7).submit(|| ())?;
    /// lanes.close();
    /// assert!(task.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn close(&self) {
        self.shutdown();
        self.await_termination(Duration::MAX);
    }

    /// As [`ExecutorService::is_shutdown`].
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.shutdown();
    /// assert!(lanes.is_shutdown() && !pool.is_shutdown());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_shutdown(&self) -> bool {
        self.0.engine.is_shutdown()
    }

    /// As [`ExecutorService::is_terminated`].
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::prelude::*;
    /// use workcrew_lane::{KeyedLanes, Lane};
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner())?;
    /// lanes.close();
    /// assert!(lanes.is_terminated());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn is_terminated(&self) -> bool {
        self.0.engine.terminated_event().is_set()
    }

    fn managed(&self) -> Managed {
        Managed(self.0.engine.clone())
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> fmt::Debug for KeyedLanes<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.engine.fmt_as("KeyedLanes", f)
    }
}

/// The executor for one key of [`KeyedLanes`]. Those with equal keys are the same lane.
///
/// ```
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_lane::Lane;
/// use workcrew_lane::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
/// let hosts = Lane::builder().limit(2).build_keyed(pool.spawner())?;
/// let sizes: Result<Vec<_>, _> =
///     hosts.key("localhost").map(["/", "/a"], 8, str::len).collect();
/// assert_eq!(sizes?, [1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct KeyLane<K>(KeyBackend<K>);

impl<K> fmt::Debug for KeyLane<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyLane").finish_non_exhaustive()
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
