#![doc = include_str!("../README.md")]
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
