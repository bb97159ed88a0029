//! `ThreadPoolExecutor`: the engine with one shared queue and a rejection policy.

mod backlog;
mod builder;
mod dispatch;
mod executor;
mod spawner;
mod submit_async;

pub use builder::{ThreadPoolBuilder, cached, single};
pub use executor::{SingleThreadExecutor, ThreadPoolExecutor};
pub use spawner::Spawner;
pub use submit_async::SubmitAsync;
