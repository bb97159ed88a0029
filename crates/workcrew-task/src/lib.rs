#![doc = include_str!("../README.md")]

mod batch;
mod builder;
#[allow(unsafe_code)]
mod cell;
mod completion;
#[allow(unsafe_code)]
mod counted;
mod error;
mod executor;
mod ext;
#[allow(unsafe_code)]
mod frame;
mod handle;
#[allow(unsafe_code)]
mod inline;
mod job;
mod map;
mod owner;
mod run;
#[allow(unsafe_code)]
mod scope;
mod state;
mod token;
mod trace;
mod wait;

pub use builder::TaskBuilder;
pub use completion::CompletionService;
pub use error::{AllFailed, Failure, Panic, TaskError};
pub use executor::{Executor, ExecutorService};
pub use ext::ExecutorExt;
pub use handle::{CancelOutcome, TaskHandle};
pub use job::Job;
pub use map::{Map, MapUnordered};
pub use scope::{Scope, ScopedHandle};
pub use token::CancelToken;
pub use workcrew_policy::{RejectReason, Rejected};

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::handle::PoolHandle;
    pub use crate::job::PoolJob;
    pub use crate::owner::{Host, Owner, OwnerId, Withdrawal, set_host};
    pub use crate::run::{
        Aftermath, Bare, Ended, Finished, Opened, Started, Unclaimed, Withdrawn, Witness,
    };
    pub use crate::token::TokenSet;
    pub use crate::trace::repeat_in_span;
}
