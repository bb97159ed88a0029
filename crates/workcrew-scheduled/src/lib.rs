#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agenda;
mod cadence;
mod clock;
mod executor;
mod handle;
mod heap;
mod series;
mod spawner;
mod timer;
mod timetable;

pub use cadence::MissedTicks;
pub use clock::ManualClock;
pub use executor::{ScheduledBuilder, ScheduledExecutor};
pub use handle::ScheduledHandle;
pub use series::PeriodicPanic;
pub use spawner::{ScheduleError, ScheduledSpawner};
#[doc(no_inline)]
pub use workcrew_core::{
    AllFailed, CancelOutcome, CancelToken, CompletionService, ConfigError, Executor, ExecutorExt,
    ExecutorService, Failure, Job, MAX_THREADS, Map, MapUnordered, OnDrop, Outcome, Panic,
    RejectReason, Rejected, Scope, ScopedHandle, Stats, TaskBuilder, TaskError, TaskHandle,
    TaskInfo, Terminated, prelude,
};
