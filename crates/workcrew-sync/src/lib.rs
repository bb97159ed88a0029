#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod clock;
mod contain;
mod deadline;
mod event;
mod gate;
mod parker;
#[cfg_attr(workcrew_loom, path = "platform/model.rs")]
#[cfg_attr(not(workcrew_loom), path = "platform/native.rs")]
mod platform;
mod spin;
mod timer;
mod timer_heap;
mod wait_list;
mod waiters;

pub use contain::{contain, drop_contained};
pub use crossbeam_utils::CachePadded;
pub use deadline::Deadline;
pub use gate::{Barred, Gate};
pub use parker::Parker;
pub use platform::*;
pub use spin::{Pace, Spinner, fall_behind};
pub use wait_list::WaitList;

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::clock::{Alarm, Clock, ManualTime};
    pub use crate::event::{Event, Listener};
    pub use crate::timer::{RunOn, TimerGuard, hand_to_helper, start_timer};
    pub use crate::timer_heap::{TimerHeap, TimerKey, TimerRef};
    pub use crate::waiters::{Ticket, Waiters};
}
