#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(doctest)]
mod compile_fail;
mod executors;

pub use executors::Executors;
#[cfg(feature = "stream")]
pub use workcrew_core::TaskStream;
pub use workcrew_core::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Cancellation,
    Canceller, CompletionService, ConfigError, Drain, Dump, Executor, ExecutorExt, ExecutorService,
    Failure, Growth, Idle, InlineExecutor, Job, JobBuilder, MAX_THREADS, ManagedExecutor,
    ManualExecutor, Map, MapUnordered, OnDrop, Outcome, Panic, PolicyConfig, PoolConfig, Promise,
    RejectReason, Rejected, RunningTask, Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap,
    ScopedTaskBuilder, SingleThreadExecutor, Spawner, Stats, SubmitAsync, TaskBuilder, TaskError,
    TaskHandle, TaskInfo, Terminated, ThreadPoolBuilder, ThreadPoolExecutor, WorkerLocal,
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

/// The traits, imported without their names so that they collide with nothing.
///
/// | Trait | Its methods |
/// |---|---|
/// | [`Executor`], [`ExecutorExt`] | Submit tasks: `execute`, `submit`, `scope`, `map` |
/// | [`ExecutorService`] | Shut an executor down |
/// | [`ManagedExecutor`] | Wait for an executor, drain it, or dump it |
/// | [`Scheduler`], [`SchedulerExt`] | Run a task after a delay |
/// | [`BlockingQueue`](queue::BlockingQueue) | Put into a queue and take from it |
/// | [`RejectionPolicy`](policy::RejectionPolicy), [`Admission`](policy::Admission) | Decide what becomes of a refused task |
///
/// To implement one of them or name it in a bound, import it by name.
pub mod prelude {
    // Rustdoc would list each of these as `_`, as it would if the module itself were re-exported.
    #[doc(hidden)]
    pub use workcrew_core::prelude::*;
}
