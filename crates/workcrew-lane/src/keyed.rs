//! A lane for each key.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use workcrew_core::__private::{Managed, Service};
use workcrew_core::{ConfigError, Drain, Dump, Idle, Job, Stats, Terminated};
#[cfg(doc)]
use workcrew_core::{ExecutorService, ManagedExecutor};

use crate::builder::{check_limit, check_rate};
use crate::engine::{KeyBackend, Shared};
use crate::state::Rate;
#[cfg(doc)]
use crate::{Lane, LaneBuilder};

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
        self.0.change_limits(|limits| limits.per_key = tasks);
        Ok(())
    }

    /// Changes the rate of every key, or sets one. The starts of the last period count against it.
    ///
    /// # Errors
    /// If `starts` or `period` is zero, or the period never ends.
    pub fn set_rate(&self, starts: usize, period: Duration) -> Result<(), ConfigError> {
        let rate = check_rate(Rate { starts, period })?;
        self.0.change_limits(|limits| limits.rate = Some(rate));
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
        self.0.set_weight(key, weight)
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
pub struct KeyLane<K>(pub(crate) KeyBackend<K>);

impl<K> fmt::Debug for KeyLane<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyLane").finish_non_exhaustive()
    }
}
