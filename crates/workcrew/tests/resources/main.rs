//! What the executors cost in memory and in wake-ups.

mod bursts;
mod heap;
#[cfg(target_os = "linux")]
mod helpers;
#[cfg(target_os = "linux")]
mod idleness;
#[cfg(target_os = "linux")]
mod inheritance;
mod links;
mod memory;
#[cfg(target_os = "linux")]
mod monitoring;
#[cfg(target_os = "linux")]
mod timer_thread;

use std::sync::{Mutex, PoisonError};

/// Runs `test` under a watchdog with no other test beside it: the allocator counts them all.
fn alone(test: impl FnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    workcrew_testkit::watchdog(test);
}
