//! Contains the panic of a foreign destructor that crossbeam-epoch runs as a thread exits.
//!
//! crossbeam's thread-local pins the epoch once more when it is dropped, and a panic there would
//! abort the process. If the thread is pinned at that moment, the guard's drop does that work
//! instead. Thread-locals are dropped in the reverse order of their first use, so one of ours pins
//! just before crossbeam's goes, and another drops the guard afterwards. In any other order the
//! two have no effect.

use std::cell::Cell;

use crossbeam_epoch::Guard;
use workcrew_sync::{contain, drop_contained};

thread_local! {
    static UNPIN: Unpin = const { Unpin(Cell::new(None)) };
    static PIN: Pin = const { Pin };
}

struct Pin;
struct Unpin(Cell<Option<Guard>>);

/// Call this on a new thread, before anything can have pinned.
pub(crate) fn prepare() {
    _ = UNPIN.try_with(|_| ());
}

/// Call this after a pin.
pub(crate) fn protect() {
    _ = PIN.try_with(|_| ());
}

impl Drop for Pin {
    fn drop(&mut self) {
        // The pin that follows one that has panicked collects nothing.
        let pin = || contain(crossbeam_epoch::pin);
        _ = UNPIN.try_with(|unpin| unpin.0.set(pin().or_else(pin)));
    }
}

impl Drop for Unpin {
    fn drop(&mut self) {
        drop_contained(self.0.take());
    }
}
