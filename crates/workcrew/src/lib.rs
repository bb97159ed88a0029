#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(doctest)]
mod compile_fail;
mod executors;

pub use executors::Executors;
pub use workcrew_core::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Canceller,
    CompletionService, ConfigError, Drain, Dump, Executor, ExecutorExt, ExecutorService, Failure,
    Growth, Idle, InlineExecutor, Job, JobBuilder, MAX_THREADS, ManagedExecutor, ManualExecutor,
    Map, MapUnordered, OnDrop, Outcome, Panic, PolicyConfig, PoolConfig, Promise, RejectReason,
    Rejected, RunningTask, Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap,
    ScopedTaskBuilder, SingleThreadExecutor, Spawner, Stats, SubmitAsync, TaskBuilder, TaskError,
    TaskHandle, TaskInfo, Terminated, ThreadPoolBuilder, ThreadPoolExecutor, WorkerLocal, prelude,
};
#[doc(inline)]
pub use workcrew_core::{policy, queue};
#[cfg(feature = "lane")]
pub use workcrew_lane::{KeyLane, KeyedLanes, Lane, LaneBuilder};
#[cfg(feature = "scheduled")]
pub use workcrew_scheduled::{
    ManualClock, MissedTicks, PeriodicPanic, ScheduleError, ScheduledBuilder, ScheduledExecutor,
    ScheduledHandle, ScheduledSpawner,
};
#[cfg(feature = "steal")]
pub use workcrew_steal::{WorkStealingBuilder, WorkStealingExecutor, WorkStealingSpawner};
