#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cadence;
mod clock;
mod executor;
mod handle;
mod queue;
mod ranking;
mod series;
mod spawner;
mod timetable;

pub use cadence::MissedTicks;
pub use clock::ManualClock;
pub use executor::{ScheduledBuilder, ScheduledExecutor};
pub use handle::ScheduledHandle;
pub use series::PeriodicPanic;
pub use spawner::{ScheduleError, ScheduledSpawner};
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
