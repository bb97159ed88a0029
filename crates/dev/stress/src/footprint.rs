//! Checks that memory and threads return to where they started.

use std::fmt;
use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;

use crate::watchdog::poll_until;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Room for garbage that crossbeam's epochs have yet to free. It is a total for the whole run, so
/// the longer the run, the smaller the leak that it catches.
const HEAP_SLACK: usize = 2 << 20;
/// The system lists a thread for a moment after it has been joined.
const THREAD_EXIT: Duration = Duration::from_secs(10);

/// The process's live heap and thread count with no executor alive.
#[derive(Debug)]
pub struct Footprint {
    heap: usize,
    threads: Option<usize>,
    most_growth: usize,
}

impl Footprint {
    /// Takes the measure that later ones are held to.
    pub fn baseline() -> Self {
        Self {
            heap: HEAP.current_usage(),
            threads: threads(),
            most_growth: 0,
        }
    }

    /// Fails unless the process is back at its baseline. This waits out the timer thread, which
    /// lingers for longer than a round lasts.
    pub fn assert_flat(&mut self) {
        let start = Instant::now();
        poll_until(|| threads() <= self.threads || start.elapsed() > THREAD_EXIT);
        assert!(threads() <= self.threads, "threads were left: {self}");
        self.assert_heap_is_flat();
    }

    /// Fails unless the heap is back at its baseline.
    pub fn assert_heap_is_flat(&mut self) {
        let growth = HEAP.current_usage().saturating_sub(self.heap);
        self.most_growth = self.most_growth.max(growth);
        assert!(growth <= HEAP_SLACK, "the heap grew: {self}");
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "live heap {} KiB (from {}, never more than {} above), resident {} MiB",
            HEAP.current_usage() >> 10,
            self.heap >> 10,
            self.most_growth >> 10,
            resident_bytes() >> 20,
        )?;
        match threads().zip(self.threads) {
            Some((now, before)) => write!(f, ", {now} threads (from {before})"),
            None => write!(f, ", threads not counted on this system"),
        }
    }
}

/// The process's resident memory, which unlike the heap includes thread stacks.
pub fn resident_bytes() -> usize {
    let usage = memory_stats::memory_stats();
    usage.expect("the process's memory use").physical_mem
}

fn threads() -> Option<usize> {
    num_threads::num_threads().map(usize::from)
}
