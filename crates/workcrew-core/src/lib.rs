#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A doc example, which may await, with a default pool in `pool`.
macro_rules! example {
    ($($line:literal),*) => {
        concat!(
            "\n```\n# use std::time::Duration;\n",
            "# use workcrew_core::{*, policy::*, prelude::*, queue::*};\n",
            "# let pool = ThreadPoolExecutor::builder().build()?;\n",
            "# futures::executor::block_on(async {\n",
            $($line, "\n",)*
            "# Ok::<(), Box<dyn std::error::Error>>(()) })?;\n",
            "# Ok::<(), Box<dyn std::error::Error>>(())\n```"
        )
    };
}

mod adaptive;
mod config;
mod engine;
mod macros;
mod managed;
mod observe;
mod pool;
mod pool_config;
mod rejection;
mod room;
mod stats;
mod tenants;
mod waiters;

pub use config::{ConfigError, Growth, MAX_THREADS, OnDrop};
pub use managed::{Drain, Idle, ManagedExecutor, Terminated};
pub use observe::{Dump, Outcome, RunningTask, TaskInfo};
pub use pool::{SingleThreadExecutor, Spawner, ThreadPoolBuilder, ThreadPoolExecutor};
pub use pool_config::{PolicyConfig, PoolConfig};
pub use stats::Stats;
pub use workcrew_policy as policy;
pub use workcrew_queue as queue;
pub use workcrew_task::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Canceller,
    CompletionService, Executor, ExecutorExt, ExecutorService, Failure, InlineExecutor, Job,
    JobBuilder, ManualExecutor, Map, MapUnordered, Panic, Promise, RejectReason, Rejected,
    Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap, ScopedTaskBuilder, SubmitAsync,
    TaskBuilder, TaskError, TaskHandle, WorkerLocal,
};

/// The traits, imported without their names so that they collide with nothing.
pub mod prelude {
    #[doc(no_inline)]
    pub use workcrew_policy::{Admission as _, RejectionPolicy as _};
    #[doc(no_inline)]
    pub use workcrew_queue::BlockingQueue as _;
    #[doc(no_inline)]
    pub use workcrew_task::{
        Executor as _, ExecutorExt as _, ExecutorService as _, Scheduler as _, SchedulerExt as _,
    };

    #[doc(no_inline)]
    pub use crate::ManagedExecutor as _;
}

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use workcrew_sync::thread;
    pub use workcrew_task::__private::{Admit, Backend, Decorator};

    pub use crate::config::{CommonOptions, Limits, StallHook, default_threads};
    pub use crate::engine::{Closing, Owned, Pool, Source};
    pub use crate::managed::{HasService, Managed, Service};
    pub use crate::observe::{Meter, Sizes};
    pub use crate::pool::{cached, single};
    pub use crate::rejection::{Bounded, Policy, refused};
    pub use crate::tenants::Tenants;
    pub use crate::waiters::Waiters;
}
