//! Reading a running pool's settings as a [`PoolConfig`], and applying one.

use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::__private::Builtin;
use workcrew_policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
use workcrew_queue::__private::check_capacity;
use workcrew_queue::MAX_CAPACITY;

use crate::config::{GivenSizes, Limits};
use crate::rejection::Policy;
use crate::{ConfigError, Growth, PolicyConfig, PoolConfig, ThreadPoolExecutor};

impl ThreadPoolExecutor {
    /// The settings now. A policy of your own reads as absent.
    ///
    /// ```
    /// use workcrew_core::{PolicyConfig, ThreadPoolExecutor};
    /// let config = ThreadPoolExecutor::builder().max_threads(8).build()?.config();
    /// assert_eq!((config.max_threads, config.policy), (Some(8), Some(PolicyConfig::Abort)));
    /// # Ok::<(), workcrew_core::ConfigError>(())
    /// ```
    pub fn config(&self) -> PoolConfig {
        let (limits, policy) = self.pool.settings();
        PoolConfig {
            core_threads: Some(limits.core),
            max_threads: Some(limits.max),
            keep_alive: Some(limits.keep_alive),
            allow_core_timeout: Some(limits.core_timeout),
            queue_capacity: Some(limits.capacity.unwrap_or(PoolConfig::UNBOUNDED)),
            target_queue_wait: limits.target_wait,
            growth: Some(limits.growth),
            policy: policy.map(PolicyConfig::from_builtin),
        }
    }

    /// Applies all of `config` in one step, or none of it. What it leaves out stays as it is,
    /// except that a size which has never been set is derived again, as on the builder.
    ///
    /// ```
    /// use workcrew_core::{PoolConfig, ThreadPoolExecutor};
    /// let pool = ThreadPoolExecutor::builder().max_threads(2).build()?;
    /// let mut config = PoolConfig::default();
    /// (config.core_threads, config.max_threads) = (Some(8), Some(8));
    /// pool.reconfigure(&config)?;
    /// assert_eq!(pool.stats().max_threads, 8);
    /// # Ok::<(), workcrew_core::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// If [`build`](crate::ThreadPoolBuilder::build) would refuse the result, or a value cannot
    /// change while the pool runs. Only a bounded linked, priority or custom queue can change its
    /// capacity, and only to another bound. With an unbounded queue, the growth cannot change to or
    /// from `ThreadsFirst`.
    pub fn reconfigure(&self, config: &PoolConfig) -> Result<(), ConfigError> {
        let mut _dropped_after_unlock = None;
        self.pool.change_limits(|old| {
            let new = Limits {
                capacity: self.new_capacity(old.capacity, config.queue_capacity)?,
                ..config.applied_to(old)
            };
            new.check()?;
            if new.is_bounded() != old.is_bounded() {
                return Err(ConfigError::CannotChange {
                    setting: "growth",
                    from: growth_name(old.growth),
                    to: growth_name(new.growth),
                });
            }
            _dropped_after_unlock = config.policy.map(|it| self.replace_policy(it.build()));
            Ok(new)
        })
    }

    fn new_capacity(
        &self,
        old: Option<usize>,
        wanted: Option<usize>,
    ) -> Result<Option<usize>, ConfigError> {
        let from = old.unwrap_or(PoolConfig::UNBOUNDED);
        match wanted.unwrap_or(from) {
            to if to == from => Ok(old),
            to if self.queue_is_resizable && to != 0 && to != PoolConfig::UNBOUNDED => {
                Ok(Some(check_capacity(to, MAX_CAPACITY)?))
            }
            to => Err(ConfigError::CannotChange {
                setting: "queue_capacity",
                from: capacity_name(from),
                to: capacity_name(to),
            }),
        }
    }

    pub(super) fn replace_policy(&self, policy: Policy) -> Policy {
        std::mem::replace(&mut *self.pool.policy.lock(), policy)
    }
}

fn capacity_name(capacity: usize) -> String {
    match capacity {
        PoolConfig::UNBOUNDED => "unbounded".to_owned(),
        _ => capacity.to_string(),
    }
}

fn growth_name(growth: Growth) -> String {
    let name = match growth {
        Growth::QueueFirst => "queue-first",
        Growth::ThreadsFirst => "threads-first",
        Growth::Adaptive => "adaptive",
    };
    name.to_owned()
}

impl PoolConfig {
    /// `limits` with every setting that this has, except the capacity.
    pub(super) fn applied_to(&self, limits: Limits) -> Limits {
        Limits {
            given: GivenSizes {
                core: self.core_threads.or(limits.given.core),
                max: self.max_threads.or(limits.given.max),
            },
            keep_alive: self.keep_alive.unwrap_or(limits.keep_alive),
            core_timeout: self.allow_core_timeout.unwrap_or(limits.core_timeout),
            growth: self.growth.unwrap_or(limits.growth),
            target_wait: self.target_queue_wait.or(limits.target_wait),
            ..limits
        }
        .with_derived_sizes()
    }
}

impl PolicyConfig {
    pub(super) fn build(self) -> Policy {
        match self {
            Self::Abort => Arc::new(Abort),
            Self::CallerRuns => Arc::new(CallerRuns),
            Self::Discard => Arc::new(Discard),
            Self::DiscardOldest => Arc::new(DiscardOldest),
            Self::Block => Arc::new(Block::forever()),
            Self::BlockFor(timeout) => Arc::new(Block::timeout(timeout)),
        }
    }

    fn from_builtin(policy: Builtin) -> Self {
        match policy {
            Builtin::Abort => Self::Abort,
            Builtin::CallerRuns => Self::CallerRuns,
            Builtin::Discard => Self::Discard,
            Builtin::DiscardOldest => Self::DiscardOldest,
            Builtin::Block(Duration::MAX) => Self::Block,
            Builtin::Block(timeout) => Self::BlockFor(timeout),
        }
    }
}
