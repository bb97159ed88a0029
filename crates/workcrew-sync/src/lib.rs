//! Internal synchronisation primitives of the workcrew thread pools.
//!
//! **This crate has no stable API.** Depend on `workcrew`, or on one of its other crates.
//!
//! Every atomic, lock, thread and clock reading in workcrew comes from here, so that building with
//! `--cfg workcrew_loom` puts the shipped code under the loom model checker.
#![forbid(unsafe_code)]

mod contain;
mod deadline;
mod gate;
mod parker;
#[cfg_attr(workcrew_loom, path = "platform/model.rs")]
#[cfg_attr(not(workcrew_loom), path = "platform/native.rs")]
mod platform;
mod spin;
mod wait_list;

pub use contain::{contain, discard};
pub use crossbeam_utils::CachePadded;
pub use deadline::Deadline;
pub use gate::{Barred, Gate};
pub use parker::Parker;
pub use platform::*;
pub use spin::{Pace, Spinner};
pub use wait_list::WaitList;
