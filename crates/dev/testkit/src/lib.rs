//! Latches, a watchdog, probes and ready-made executors for the tests of workcrew.

mod checks;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod failing_spawns;
mod nesting;
#[cfg(target_os = "linux")]
mod os_thread;
mod polling;
mod probes;
#[cfg(feature = "runtimes")]
mod runtimes;
mod waiting;

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub use failing_spawns::*;
#[cfg(target_os = "linux")]
pub use os_thread::OsThread;
#[cfg(feature = "runtimes")]
pub use runtimes::*;
pub use {checks::*, nesting::*, polling::*, probes::*, waiting::*};

#[cfg(feature = "executors")]
mod executors;
#[cfg(feature = "executors")]
pub use executors::*;

/// All of this crate, and the names from workcrew and `std` that nearly every test uses.
#[cfg(feature = "executors")]
pub mod prelude {
    pub use std::sync::Arc;
    pub use std::thread;
    pub use std::time::{Duration, Instant};

    pub use workcrew::prelude::*;
    pub use workcrew::{
        CancelOutcome, CancelToken, Executors, Job, RejectReason, TaskError, ThreadPoolExecutor,
    };

    pub use crate::*;
}
