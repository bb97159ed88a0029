#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A doc example, with a pool of two threads in `pool`.
macro_rules! example {
    ($($line:literal),*) => {
        concat!(
            "\n```\n# use std::time::Duration;\n",
            "# use workcrew_core::{ManualExecutor, ThreadPoolExecutor, policy};\n",
            "# use workcrew_lane::{KeyedLanes, Lane, prelude::*};\n",
            "# let pool = ThreadPoolExecutor::builder().core_threads(2).build()?;\n",
            $($line, "\n",)*
            "# Ok::<(), Box<dyn std::error::Error>>(())\n```"
        )
    };
}

mod builder;
mod engine;
mod lane;
mod state;

pub use builder::LaneBuilder;
pub use lane::{KeyLane, KeyedLanes, Lane};
#[doc(no_inline)]
pub use workcrew_core::{
    AllFailed, Body, CancelGuard, CancelOutcome, CancelReason, CancelToken, Canceller,
    CompletionService, ConfigError, Drain, Dump, Executor, ExecutorExt, ExecutorService, Failure,
    Idle, Job, JobBuilder, ManagedExecutor, Map, MapUnordered, Panic, Promise, RejectReason,
    Rejected, RunningTask, Scheduler, SchedulerExt, Scope, ScopedHandle, ScopedMap,
    ScopedTaskBuilder, Stats, SubmitAsync, TaskBuilder, TaskError, TaskHandle, Terminated, policy,
    prelude,
};
