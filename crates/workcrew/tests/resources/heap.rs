//! Counting what the process allocates.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use workcrew_testkit::wait_until;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The test harness allocates a little on its own threads while a test is counting.
pub const STRAY_ALLOCATIONS: usize = 300;
pub const STRAY_BYTES: usize = 24 << 10;
/// The most that the process may keep for reuse once a burst has drained.
pub const CACHE_BYTES: usize = 2 << 20;

pub fn allocations_during(work: impl FnOnce()) -> usize {
    let count = || ALLOCATOR.stats().allocations + ALLOCATOR.stats().reallocations;
    let before = count();
    work();
    count() - before
}

/// Measures how far the heap has grown since it was made.
pub struct Growth {
    start: usize,
}

impl Growth {
    pub fn from_now() -> Self {
        Self {
            start: Self::live(),
        }
    }

    fn live() -> usize {
        // Frees are read last, so that another thread's work in between cannot look like growth.
        let allocated = ALLOCATOR.stats().bytes_allocated;
        allocated.saturating_sub(ALLOCATOR.stats().bytes_deallocated)
    }

    pub fn bytes(&self) -> usize {
        Self::live().saturating_sub(self.start)
    }

    #[track_caller]
    pub fn assert_at_most(&self, limit: usize) {
        let bytes = self.bytes();
        assert!(bytes <= limit, "grew by {bytes} bytes, over {limit}");
    }

    /// For memory that another thread may still be freeing.
    #[track_caller]
    pub fn assert_shrinks_to(&self, limit: usize) {
        wait_until("the memory comes back", || self.bytes() <= limit);
    }
}
