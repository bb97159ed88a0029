//! The thread pool and the work-stealing executor, through the public API alone.

mod admission;
mod blocking;
mod callbacks;
mod configuration;
mod facade;
mod handles;
mod panics;
mod policies;
mod reentrancy;
mod reference_cases;
mod resize;
mod self_waits;
mod shutdown;
mod spawn_failure;
mod statistics;
#[cfg(feature = "steal")]
mod stealing;
mod submit_async;
mod termination;
mod workers;
