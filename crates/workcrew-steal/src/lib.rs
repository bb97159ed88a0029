#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod deque;
mod deques;
mod executor;
#[cfg(workcrew_loom)]
mod model;
mod spawner;
mod thread_exit;

pub use executor::{WorkStealingBuilder, WorkStealingExecutor};
pub use spawner::WorkStealingSpawner;
#[cfg(feature = "stream")]
#[doc(no_inline)]
pub use workcrew_core::TaskStream;
#[doc(no_inline)]
pub use workcrew_core::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Cancellation,
    Canceller, CompletionService, ConfigError, Drain, Dump, Executor, ExecutorExt, ExecutorService,
    Failure, Idle, Job, JobBuilder, MAX_THREADS, ManagedExecutor, Map, MapUnordered, OnDrop,
    Outcome, Panic, Promise, RejectReason, Rejected, RunningTask, Scheduler, SchedulerExt, Scope,
    ScopedHandle, ScopedMap, ScopedTaskBuilder, Stats, SubmitAsync, TaskBuilder, TaskError,
    TaskHandle, TaskInfo, Terminated, WorkerLocal, prelude,
};
