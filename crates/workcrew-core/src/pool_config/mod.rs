//! A pool's settings as plain data, to keep in a file.

#[cfg(feature = "serde")]
mod format;
#[cfg(all(test, feature = "serde"))]
mod tests;
#[cfg(feature = "serde")]
mod value;

use std::time::Duration;

use crate::Growth;

/// The settings of a pool that can come from a file. One that is `None` stays as it is, or goes
/// on following the others if it is a size that has never been set.
///
/// ```
/// use workcrew_core::{PolicyConfig, PoolConfig};
///
/// let mut config = PoolConfig::default();
/// config.max_threads = Some(200);
/// config.policy = Some(PolicyConfig::CallerRuns);
/// assert_eq!(config.core_threads, None);
/// ```
///
/// # In a file
///
/// With the feature `serde`, it reads and writes TOML, JSON and other self-describing formats.
/// Later versions will read what this one writes.
///
/// ```
/// # #[cfg(feature = "serde")] {
/// use std::time::Duration;
/// use workcrew_core::PoolConfig;
///
/// let config: PoolConfig = toml::from_str(r#"
///     core_threads = 5          # every key is optional
///     max_threads = 200
///     keep_alive = "1m 30s"
///     allow_core_timeout = false
///     queue_capacity = 100000   # or "unbounded"
///     target_queue_wait = "100ms"
///     growth = "queue-first"    # threads-first, adaptive
///     policy = "abort"          # caller-runs, discard, discard-oldest, block, { block = "2s" }
/// "#)?;
/// assert_eq!(config.keep_alive, Some(Duration::from_secs(90)));
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Keys are spelt exactly as above. In values, letter case does not matter (so `1M` is a minute),
/// and `_` may stand for `-`. Numbers and booleans may be strings, as environment variables give
/// them. Each term of a duration other than 0 needs a unit. An unknown key or value is an error
/// that names it and the choices. Whether the settings make sense together is checked when they
/// are given to a pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolConfig {
    /// The threads that stay when idle.
    pub core_threads: Option<usize>,
    /// The most threads.
    pub max_threads: Option<usize>,
    /// How long a thread above the core size may be idle before it ends.
    pub keep_alive: Option<Duration>,
    /// Whether `keep_alive` also ends core threads.
    pub allow_core_timeout: Option<bool>,
    /// The most tasks that may wait, or [`PoolConfig::UNBOUNDED`].
    pub queue_capacity: Option<usize>,
    /// The [longest wait](crate::ThreadPoolBuilder::target_queue_wait) that a new task may face.
    pub target_queue_wait: Option<Duration>,
    /// When the pool grows past its core size.
    pub growth: Option<Growth>,
    /// What happens to a task that the pool has no room for.
    pub policy: Option<PolicyConfig>,
}

impl PoolConfig {
    /// The `queue_capacity` of a queue that is never full. A file spells it `"unbounded"`.
    pub const UNBOUNDED: usize = usize::MAX;
}

/// One of the built-in rejection policies, as a [`PoolConfig`] names it.
///
/// ```
/// use std::time::Duration;
/// use workcrew_core::{PolicyConfig, PoolConfig};
///
/// let mut config = PoolConfig::default();
/// config.policy = Some(PolicyConfig::BlockFor(Duration::from_secs(2)));
/// # #[cfg(feature = "serde")]
/// assert_eq!(serde_json::to_string(&config)?, r#"{"policy":{"block":"2s"}}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PolicyConfig {
    /// [`Abort`](crate::policy::Abort), spelt `"abort"`.
    Abort,
    /// [`CallerRuns`](crate::policy::CallerRuns), spelt `"caller-runs"`.
    CallerRuns,
    /// [`Discard`](crate::policy::Discard), spelt `"discard"`.
    Discard,
    /// [`DiscardOldest`](crate::policy::DiscardOldest), spelt `"discard-oldest"`.
    DiscardOldest,
    /// [`Block::forever`](crate::policy::Block::forever), spelt `"block"`.
    Block,
    /// [`Block::timeout`](crate::policy::Block::timeout), spelt `{ block = "2s" }`.
    BlockFor(Duration),
}
