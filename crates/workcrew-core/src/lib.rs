#![doc = include_str!("../README.md")]

mod adaptive;
mod config;
mod engine;
mod lifecycle;
mod line;
mod macros;
mod managed;
mod observe;
mod pool;
mod pool_config;
mod ranked;
mod rejection;
mod stats;
mod wait_bound;

pub use config::{ConfigError, Growth, MAX_THREADS, OnDrop};
pub use managed::{Drain, Idle, ManagedExecutor, Terminated};
pub use observe::{Dump, Outcome, RunningTask, TaskInfo};
pub use pool::{SingleThreadExecutor, Spawner, ThreadPoolBuilder, ThreadPoolExecutor};
pub use pool_config::{PolicyConfig, PoolConfig};
pub use stats::Stats;
pub use workcrew_policy as policy;
pub use workcrew_queue as queue;
#[cfg(feature = "stream")]
pub use workcrew_task::TaskStream;
pub use workcrew_task::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Cancellation,
    Canceller, CompletionService, Executor, ExecutorExt, ExecutorService, Failure, InlineExecutor,
    Job, JobBuilder, ManualExecutor, Map, MapUnordered, Panic, Promise, RejectReason, Rejected,
    Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap, ScopedTaskBuilder, SubmitAsync,
    TaskBuilder, TaskError, TaskHandle, WorkerLocal,
};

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
    // Rustdoc would list each of these as `_`.
    #[doc(hidden)]
    pub use crate::{
        Executor as _, ExecutorExt as _, ExecutorService as _, ManagedExecutor as _,
        Scheduler as _, SchedulerExt as _,
        policy::{Admission as _, RejectionPolicy as _},
        queue::BlockingQueue as _,
    };
}

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use workcrew_sync::thread;
    pub use workcrew_task::__private::{Admit, Backend, Decorator};

    pub use crate::config::{
        CommonOptions, Limits, StallHook, check_nesting, check_rate_period, default_threads,
    };
    pub use crate::engine::{Closing, Owned, Pool, Source};
    pub use crate::lifecycle::Lifecycle;
    pub use crate::line::Line;
    pub use crate::managed::{HasService, Managed, Service};
    pub use crate::observe::{Meter, Sizes, restamp};
    pub use crate::pool::{cached, single};
    pub use crate::ranked::Ranked;
    pub use crate::rejection::{Bounded, Policy, ask_policy};
    pub use crate::wait_bound::{Servers, WaitBound};
}
