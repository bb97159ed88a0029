#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod deques;
mod executor;
#[cfg(workcrew_loom)]
mod model;
mod spawner;

pub use executor::{WorkStealingBuilder, WorkStealingExecutor};
pub use spawner::WorkStealingSpawner;
#[doc(no_inline)]
pub use workcrew_core::{
    AllFailed, CancelOutcome, CancelToken, CompletionService, ConfigError, Executor, ExecutorExt,
    ExecutorService, Failure, Job, MAX_THREADS, Map, MapUnordered, OnDrop, Outcome, Panic,
    RejectReason, Rejected, Scope, ScopedHandle, Stats, TaskBuilder, TaskError, TaskHandle,
    TaskInfo, Terminated, prelude,
};
