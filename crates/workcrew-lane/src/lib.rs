#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod engine;
mod keyed;
mod lane;
mod state;

pub use builder::LaneBuilder;
pub use keyed::{KeyLane, KeyedLanes};
pub use lane::Lane;
#[cfg(feature = "stream")]
#[doc(no_inline)]
pub use workcrew_core::TaskStream;
#[doc(no_inline)]
pub use workcrew_core::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Cancellation,
    Canceller, CompletionService, ConfigError, Drain, Dump, Executor, ExecutorExt, ExecutorService,
    Failure, Idle, Job, JobBuilder, ManagedExecutor, Map, MapUnordered, Panic, Promise,
    RejectReason, Rejected, RunningTask, Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap,
    ScopedTaskBuilder, Stats, SubmitAsync, TaskBuilder, TaskError, TaskHandle, Terminated, policy,
    prelude,
};
