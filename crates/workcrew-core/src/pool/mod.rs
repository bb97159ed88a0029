//! `ThreadPoolExecutor`: the engine with one shared queue and a rejection policy.

mod builder;
mod executor;
mod queue;
mod reconfigure;
mod spawner;

pub use builder::{ThreadPoolBuilder, cached, single};
pub use executor::{SingleThreadExecutor, ThreadPoolExecutor};
pub use spawner::Spawner;
