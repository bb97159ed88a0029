#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg_attr(not(test), expect(dead_code, unused_imports))]
mod adaptive;
mod config;
mod engine;
mod macros;
mod observe;
mod pool;
mod pool_config;
mod stats;

pub use config::{ConfigError, Growth, MAX_THREADS, OnDrop};
pub use engine::Terminated;
pub use observe::{Outcome, TaskInfo};
pub use pool::{SingleThreadExecutor, Spawner, SubmitAsync, ThreadPoolBuilder, ThreadPoolExecutor};
pub use pool_config::{PolicyConfig, PoolConfig};
pub use stats::Stats;
pub use workcrew_policy as policy;
pub use workcrew_queue as queue;
pub use workcrew_task::{
    AllFailed, CancelOutcome, CancelToken, CompletionService, Executor, ExecutorExt,
    ExecutorService, Failure, Job, Map, MapUnordered, Panic, RejectReason, Rejected, Scope,
    ScopedHandle, TaskBuilder, TaskError, TaskHandle,
};

/// The traits, imported without their names so that they collide with nothing.
pub mod prelude {
    #[doc(no_inline)]
    pub use workcrew_policy::{Admission as _, RejectionPolicy as _};
    #[doc(no_inline)]
    pub use workcrew_queue::BlockingQueue as _;
    #[doc(no_inline)]
    pub use workcrew_task::{Executor as _, ExecutorExt as _, ExecutorService as _};
}

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::config::{CrewOptions, Limits, default_threads};
    pub use crate::engine::{Closing, Owned, Pool, Source, Tally};
    pub use crate::pool::{cached, single};
    pub use workcrew_sync::thread;
}
