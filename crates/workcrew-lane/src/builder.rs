//! The settings of a lane.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use workcrew_core::__private::{Decorator, StallHook, check_nesting, check_rate_period};
use workcrew_core::policy::RejectionPolicy;
use workcrew_core::{ConfigError, Dump, Executor, Job};

use crate::engine::{KeyBackend, Options, Shared};
use crate::state::{Limits, Rate};
use crate::{KeyedLanes, Lane};

/// Settings for a [`Lane`] or for [`KeyedLanes`], from [`Lane::builder`].
///
/// ```
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_lane::Lane;
/// use workcrew_lane::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
/// let database = Lane::builder()
///     .name("db")
///     .limit(4)
///     .capacity(1000)
///     .build(pool.spawner())?;
/// assert_eq!(database.submit(|| "a row")?.join()?, "a row");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "no lane exists until `build` or `build_keyed`"]
#[derive(Default)]
pub struct LaneBuilder {
    limit: Option<usize>,
    total_limit: Option<usize>,
    rate: Option<Rate>,
    options: Options,
}

impl LaneBuilder {
    /// Lets at most this many tasks be with the parent at once, running or about to. By
    /// default a lane has no limit, and keyed lanes have a limit of 1 for each key.
    #[doc(alias = "limitedParallelism")]
    pub fn limit(mut self, tasks: usize) -> Self {
        self.limit = Some(tasks);
        self
    }

    /// Lets at most this many tasks of all keys together be with the parent at once. The keys that
    /// have work share those threads by time, in proportion to their
    /// [weights](KeyedLanes::set_weight), however long their tasks are.
    ///
    /// Each key still has its own [`limit`](Self::limit), which is 1 unless it is set.
    pub fn total_limit(mut self, tasks: usize) -> Self {
        self.total_limit = Some(tasks);
        self
    }

    /// Lets at most `starts` tasks start in any `period`, for each key if there are keys. By default
    /// there is no such limit.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_core::ManualExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let manual = ManualExecutor::new();
    /// let api = Lane::builder()
    ///     .rate(2, Duration::from_secs(1))
    ///     .build(manual.clone())?;
    /// api.execute_all((0..5).map(|_| || println!("a call")))?;
    /// manual.advance(Duration::from_secs(1));
    /// assert_eq!(api.stats().completed, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rate(mut self, starts: usize, period: Duration) -> Self {
        self.rate = Some(Rate { starts, period });
        self
    }

    /// Lets at most this many tasks wait, over all the lane's keys: for a permit, for their delay, or
    /// in the parent's queue beyond as many as it could be running.
    ///
    /// A lane with a limit or a rate and no capacity takes its parent's, for each key. That leaves
    /// out delayed tasks, and does not hold back the pool's own workers. `usize::MAX` is no bound.
    ///
    /// ```
    /// use workcrew_core::ManualExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let lane = Lane::builder().limit(1).capacity(1).build(ManualExecutor::new())?;
    /// lane.execute(|| println!("has the turn"))?;
    /// lane.execute(|| println!("waits"))?;
    /// assert!(lane.execute(|| println!("is refused")).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn capacity(mut self, tasks: usize) -> Self {
        self.options.capacity = Some(tasks);
        self
    }

    /// Lets at most this many tasks of one key wait, so that no key can use up the whole
    /// [`capacity`](Self::capacity). A lane without keys counts as one key.
    ///
    /// ```
    /// use workcrew_core::ManualExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let users = Lane::builder()
    ///     .capacity_per_key(1)
    ///     .build_keyed(ManualExecutor::new())?;
    /// assert!(users.key("busy").execute_all([|| (); 3]).is_err());
    /// assert!(users.key("quiet").execute_all([|| (); 2]).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn capacity_per_key(mut self, tasks: usize) -> Self {
        self.options.capacity_per_key = Some(tasks);
        self
    }

    /// Bounds each key's tasks in time, as [a pool's target][pool] does: a key is also full when a
    /// new task would wait longer than `target`, so a key that overloads the lane is refused alone.
    ///
    /// A lane with a limit or a rate, and with neither a target nor a [`capacity`](Self::capacity),
    /// takes both from its parent. An idle key is forgotten with its tasks' run time, so a burst that
    /// comes before one of them has ended is accepted.
    ///
    /// [pool]: workcrew_core::ThreadPoolBuilder::target_queue_wait
    pub fn target_queue_wait(mut self, target: Duration) -> Self {
        self.options.target_wait = Some(target);
        self
    }

    /// Sets what becomes of a task when the lane is full. The default is
    /// [`Abort`](crate::policy::Abort), except that a lane which takes its capacity from a parent that
    /// blocks or runs on the caller blocks too. A task that gets a permit at once also meets the
    /// parent's policy.
    ///
    /// Running a task on its submitter would break the lane's order and limit, so `CallerRuns`
    /// waits as `Block` does.
    ///
    /// `DiscardOldest` takes a key's oldest waiting task of the lowest priority, or failing that one
    /// in the parent's queue. Where the whole lane is full, it takes the oldest such task of any key.
    ///
    /// ```
    /// use workcrew_core::{ThreadPoolExecutor, policy};
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let writer = Lane::builder().limit(1).capacity(8).policy(policy::Block::forever());
    /// let writer = writer.build(pool.spawner())?;
    /// writer.execute_all((0..100).map(|line| move || println!("{line}")))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn policy(mut self, policy: impl RejectionPolicy<Job> + 'static) -> Self {
        self.options.policy = Some(Arc::new(policy));
        self
    }

    /// Names the lane. Only a lane with a name reports [metrics](Self::metrics).
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let lane = Lane::builder().name("db").build(pool.spawner())?;
    /// assert!(format!("{lane:?}").contains("db"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Applies `decorator` to each job, once, on the thread that submits it. The decorators of the
    /// parent executors follow, in the same call. A second decorator is applied after the first.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let logged = Lane::builder().decorate(|job| {
    ///     let name = job.name().to_owned();
    ///     job.around(move |body| {
    ///         body.run();
    ///         println!("{name} is done");
    ///     })
    /// });
    /// logged.build(pool.spawner())?.task().name("upload").execute(|| ())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "TaskDecorator")]
    pub fn decorate(mut self, decorator: impl Fn(Job) -> Job + Send + Sync + 'static) -> Self {
        let earlier = self.options.decorator.take();
        self.options.decorator = Some(Decorator::new(earlier, decorator));
        self
    }

    /// Runs `hook` once for each of the lane's tasks that has run for `after`, on a thread that is
    /// not a worker.
    pub fn on_stall(
        mut self,
        after: Duration,
        hook: impl Fn(&Dump) + Send + Sync + 'static,
    ) -> Self {
        let hook = Box::new(hook);
        self.options.on_stall = Some(StallHook { after, hook });
        self
    }

    /// Sets whether the lane reports through the `metrics` crate. By default it does if it has a
    /// name, the feature `metrics` is on, and a recorder is installed when it is built. Keys never
    /// become labels.
    pub fn metrics(mut self, report: bool) -> Self {
        self.options.no_metrics = !report;
        self
    }

    /// Makes a lane on `executor`, which is usually a pool's spawner or another lane.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// assert!(Lane::builder().limit(0).build(pool.spawner()).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a limit, the rate, its period, a capacity or the target wait is zero, if that period never
    /// ends, or if the lane would be more than 128 deep.
    pub fn build(self, executor: impl Executor + 'static) -> Result<Lane, ConfigError> {
        self.check(&executor)?;
        if self.total_limit.is_some() {
            return Err(ConfigError::TotalLimitWithoutKeys);
        }
        Ok(self.build_unchecked(executor))
    }

    pub(crate) fn build_unchecked(self, executor: impl Executor + 'static) -> Lane {
        let limits = self.limits(usize::MAX);
        let shared = Shared::new(Arc::new(executor), limits, self.options, Some(()));
        Lane(KeyBackend::new(shared, ()))
    }

    fn limits(&self, default_per_key: usize) -> Limits {
        Limits {
            per_key: self.limit.unwrap_or(default_per_key),
            total: self.total_limit.unwrap_or(usize::MAX),
            rate: self.rate,
        }
    }

    /// Makes a lane for each key, on `executor`.
    ///
    /// ```
    /// use workcrew_core::ThreadPoolExecutor;
    /// use workcrew_lane::Lane;
    /// use workcrew_lane::prelude::*;
    ///
    /// let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;
    /// let hosts = Lane::builder().limit(2).build_keyed::<String>(pool.spawner())?;
    /// hosts.key("localhost".to_owned()).execute(|| println!("fetching"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a limit, the rate, its period, a capacity or the target wait is zero, if that period never
    /// ends, or if the lane would be more than 128 deep.
    pub fn build_keyed<K>(
        self,
        executor: impl Executor + 'static,
    ) -> Result<KeyedLanes<K>, ConfigError>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        self.check(&executor)?;
        let limits = self.limits(1);
        Ok(KeyedLanes(Shared::new(
            Arc::new(executor),
            limits,
            self.options,
            None,
        )))
    }

    fn check(&self, parent: &impl Executor) -> Result<(), ConfigError> {
        self.limit.map(check_limit).transpose()?;
        self.rate.map(check_rate).transpose()?;
        if self.total_limit == Some(0) {
            Err(ConfigError::ZeroTotalLimit)
        } else if self.options.capacity == Some(0) {
            Err(ConfigError::ZeroCapacity)
        } else if self.options.capacity_per_key == Some(0) {
            Err(ConfigError::ZeroCapacityPerKey)
        } else if self.options.target_wait == Some(Duration::ZERO) {
            Err(ConfigError::ZeroTargetQueueWait)
        } else {
            check_nesting(parent.__backend().map_or(0, |parent| parent.depth()))
        }
    }
}

impl fmt::Debug for LaneBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaneBuilder")
            .field("name", &self.options.name)
            .field("limit", &self.limit)
            .field("rate", &self.rate)
            .finish_non_exhaustive()
    }
}

pub(crate) fn check_limit(tasks: usize) -> Result<usize, ConfigError> {
    (tasks > 0).then_some(tasks).ok_or(ConfigError::ZeroLimit)
}

pub(crate) fn check_rate(rate: Rate) -> Result<Rate, ConfigError> {
    if rate.starts == 0 {
        return Err(ConfigError::ZeroRate);
    }
    check_rate_period(rate.period).map(|()| rate)
}
