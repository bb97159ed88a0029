//! The task's memory, the thread's context and a clock: all of the crate's `unsafe`, behind safe types.

#![allow(unsafe_code)]

mod alloc;
mod clock;
pub(crate) mod context;
mod counted;
mod lazy;
mod name;
mod packed;
mod pooled;
pub(crate) mod scoped;
mod state;
mod task;

pub use clock::{coarse_nanos, exact_nanos};
pub use name::{AtomicClosureName, ClosureName};
pub use packed::HAS_STUBS;
pub(crate) use packed::{Closure, JobRef, Packed, Unpacked, Wrapper};
pub(crate) use pooled::Pooled;
pub use state::Place;
pub(crate) use state::{ClaimedBy, Purpose, ResultFor, Snapshot};
pub use task::Task;
pub(crate) use task::{Claim, Trailer, Typed};
