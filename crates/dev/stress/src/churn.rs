//! Takes one pool through 100,000 short-lived threads, and checks that they leave nothing behind.

use std::sync::Arc;
use std::time::Duration;

use workcrew::prelude::*;
use workcrew::{ThreadPoolExecutor, queue::SynchronousQueue};

use crate::footprint::{Footprint, resident_bytes};
use crate::ledger::Count;
use crate::watchdog::{poll_until, watch};

const THREADS: u64 = 100_000;
/// Tasks submitted before the pool is left to empty, which makes the next wave start threads.
const WAVE: usize = 32;
/// A stack that is never reclaimed keeps at least a page, so all of them would keep 390 MiB.
const RESIDENT_SLACK: usize = 32 << 20;

/// Runs the phase.
pub fn run() {
    let started = Arc::new(Count::default());
    let counted = Arc::clone(&started);
    let builder = ThreadPoolExecutor::builder()
        .core_threads(0)
        .max_threads(WAVE)
        .keep_alive(Duration::from_micros(1))
        .queue(SynchronousQueue::new())
        .on_thread_start(move || counted.add());
    let pool = Arc::new(builder.build().expect("a valid pool"));

    let mut footprint = Footprint::baseline();
    let resident_before = resident_bytes();
    let mut next_check = 0;
    while started.get() < THREADS {
        let watched = Arc::downgrade(&pool);
        watch("thread churn", move || format!("{:#?}", watched.upgrade()));
        run_wave(&pool);
        if started.get() >= next_check.min(THREADS) {
            next_check += THREADS / 20;
            footprint.assert_flat();
            let growth = resident_bytes().saturating_sub(resident_before);
            assert!(growth <= RESIDENT_SLACK, "memory grew: {footprint}");
        }
    }
    println!("churn: {} threads; {footprint}", started.get());
}

fn run_wave(pool: &ThreadPoolExecutor) {
    let submit = |n| pool.submit(move || n).expect("a thread for each task");
    let handles: Vec<_> = (0..WAVE).map(submit).collect();
    for (n, handle) in handles.into_iter().enumerate() {
        assert_eq!(handle.join().expect("a result"), n);
    }
    poll_until(|| pool.stats().threads == 0);
}
