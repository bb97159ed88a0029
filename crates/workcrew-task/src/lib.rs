#![doc = include_str!("../README.md")]

mod combinators;
mod error;
mod executor;
mod handle;
mod harness;
mod job;
mod raw;
mod token;
mod trace;
mod wait;
mod worker_local;

pub use combinators::{
    CompletionService, Map, MapUnordered, ScopedHandle, ScopedMap, ScopedTaskBuilder,
};
pub use error::{AllFailed, Failure, Panic, TaskError};
#[cfg(feature = "stream")]
pub use executor::TaskStream;
pub use executor::{
    Executor, ExecutorExt, ExecutorService, InlineExecutor, ManualExecutor, Scheduler,
    SchedulerExt, SubmitAsync, TaskBuilder,
};
pub use handle::{CancelOutcome, Canceller, Promise, TaskHandle};
pub use job::{Body, Job, JobBuilder};
pub use raw::scoped::Scope;
pub use token::{CancelGuard, CancelReason, CancelToken, Cancellation};
pub use workcrew_policy::{RejectReason, Rejected};
pub use worker_local::WorkerLocal;

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::handle::{release_stalled_stages, task_of};
    pub use crate::harness::{
        Admit, Backend, Bound, Child, ChildKey, Children, Decorator, Ending, Finished, Handover,
        HeldJob, Link, Owner, PoolId, Running, Stack, Submitter, Supervisor, Waiter, Worker,
        abandon_refused, cleanup, is_continuing, is_in_cleanup, is_inside, is_nested, nest,
        run_deferred, run_on_caller, stub, submit, wake,
    };
    pub use crate::job::Name;
    pub use crate::raw::context::{Strand, with_worker, work_as};
    pub use crate::raw::{
        AtomicClosureName, ClosureName, HAS_STUBS, Place, Task, coarse_nanos, exact_nanos,
    };
    pub use crate::token::{TokenList, WorkerTokens};
    pub use crate::trace::without_span;
    pub use crate::wait::{
        Awaited, Blocker, Kept, Need, Obstacle, Permits, Unmet, announce, block, block_on,
        waiting_for,
    };
    pub use crate::worker_local::drop_worker_locals;
}
