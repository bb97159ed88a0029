//! What stays in memory once a burst of tasks has drained.

use std::hint::black_box;

use workcrew::Executor;
use workcrew_testkit::prelude::*;

use crate::alone;
use crate::heap::{CACHE_BYTES, Growth, STRAY_BYTES};

const BURST: usize = 30_000;

/// A task that captures that many bytes.
fn capturing<const BYTES: usize>() -> impl FnOnce() + Send {
    let capture = [0_u8; BYTES];
    move || _ = black_box(capture)
}

/// Submits tasks of several sizes, with and without handles and options.
fn mixed_burst(executor: &impl Executor, rounds: usize) {
    for _ in 0..rounds {
        executor.execute(capturing::<64>()).unwrap();
        executor.submit(capturing::<200>()).unwrap();
        let urgent = executor.task().priority(1);
        urgent.execute(capturing::<400>()).unwrap();
    }
}

#[test]
fn little_stays_cached_once_a_burst_has_drained() {
    alone(|| {
        let growth = Growth::from_now();
        on_each_executor(2, move |pool| {
            let busy = Gate::holding(&pool, 2);
            mixed_burst(&pool, BURST);
            assert!(growth.bytes() > 4 * CACHE_BYTES, "the allocator counts");
            busy.open();
            assert!(pool.wait_idle(FOR_EVER));
            growth.assert_shrinks_to(CACHE_BYTES);
        });
    });
}

#[test]
fn a_stealing_worker_gives_back_the_room_that_its_own_burst_took() {
    for stolen in [false, true] {
        alone(move || {
            let pool = Arc::new(Executors::work_stealing(2).unwrap());
            let (colleague, growth) = (occupy(&pool), Growth::from_now());
            let colleague = on_worker(&pool, move |pool| {
                (0..10 * BURST).for_each(|_| pool.execute(|| ()).unwrap());
                let colleague = (!stolen).then_some(colleague);
                wait_until("the burst is stolen", || {
                    !stolen || pool.stats().queued == 0
                });
                colleague
            });
            wait_until("the burst has run", || pool.stats().queued == 0);
            drop(colleague);
            growth.assert_shrinks_to(CACHE_BYTES);
        });
    }
}

#[test]
fn one_handle_in_a_hundred_pins_at_most_a_kilobyte_each() {
    const TASKS: usize = 1_000_000;
    alone(|| {
        let (pool, growth) = (Executors::fixed(2).unwrap(), Growth::from_now());
        let submit = |_| pool.submit(capturing::<64>()).unwrap();
        let kept = Vec::from_iter(
            (0..TASKS)
                .map(submit)
                .enumerate()
                .filter(|(index, _)| index % 100 == 0),
        );
        pool.close();
        growth.assert_at_most(1_000 * kept.len());
    });
}

#[test]
fn submitters_and_workers_that_come_and_go_leave_nothing() {
    alone(|| {
        let pool = Arc::new(sized(0, 1).keep_alive(NOW).build().unwrap());
        let come_and_go = |threads| {
            for _ in 0..threads {
                thread::spawn(with!(pool => move || mixed_burst(&pool, 5)))
                    .join()
                    .unwrap();
                wait_until("the worker retires", || pool.stats().threads == 0);
            }
        };
        come_and_go(100);
        let growth = Growth::from_now();
        come_and_go(400);
        growth.assert_shrinks_to(2 * STRAY_BYTES);
    });
}
