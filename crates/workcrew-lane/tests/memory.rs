//! What idle keys leave behind. It counts the whole process's heap, so it is a program of its own.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use workcrew::Lane;
use workcrew_testkit::prelude::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

#[test]
fn a_million_idle_keys_leave_under_a_megabyte() {
    let keeper = Arc::new(Keeper::new());
    let lanes = Lane::builder().build_keyed(keeper.clone()).unwrap();
    // One key stays in use throughout, so the tables never start afresh.
    lanes.key(u32::MAX).submit_after(HOUR, || ()).unwrap();
    let before = live_bytes();
    (0..1_000_000).for_each(|key| lanes.key(key).execute(|| ()).unwrap());
    keeper.run_all();
    assert_eq!(lanes.stats().completed, 1_000_000);
    let kept = live_bytes().saturating_sub(before);
    assert!(kept < 1_000_000, "{kept} bytes stayed");
    assert_eq!(lanes.shutdown_now().len(), 1);
}
