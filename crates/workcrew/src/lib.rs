#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(doctest)]
mod compile_fail;
mod executors;

pub use executors::Executors;
pub use workcrew_core::{
    AllFailed, CancelOutcome, CancelToken, CompletionService, ConfigError, Executor, ExecutorExt,
    ExecutorService, Failure, Growth, Job, MAX_THREADS, Map, MapUnordered, OnDrop, Outcome, Panic,
    PolicyConfig, PoolConfig, RejectReason, Rejected, Scope, ScopedHandle, SingleThreadExecutor,
    Spawner, Stats, SubmitAsync, TaskBuilder, TaskError, TaskHandle, TaskInfo, Terminated,
    ThreadPoolBuilder, ThreadPoolExecutor, prelude,
};
#[doc(inline)]
pub use workcrew_core::{policy, queue};
#[cfg(feature = "scheduled")]
pub use workcrew_scheduled::{
    ManualClock, MissedTicks, PeriodicPanic, ScheduleError, ScheduledBuilder, ScheduledExecutor,
    ScheduledHandle, ScheduledSpawner,
};
#[cfg(feature = "steal")]
pub use workcrew_steal::{WorkStealingBuilder, WorkStealingExecutor, WorkStealingSpawner};
