//! Reading the statistics, while a task passes from one counter to the next.

use std::panic::resume_unwind;
use std::time::Duration;

use workcrew::ThreadPoolExecutor;
use workcrew::prelude::*;

use crate::harness::{Latch, Preemptions, arrange, check, cold, finish, fixed, race, warm};

/// A reader that has no other tie to `action` sees no task end before it was accepted and started.
fn read_during(pool: &std::sync::Arc<ThreadPoolExecutor>, action: impl FnOnce()) {
    let reader = race(pool, |pool| {
        let stats = pool.stats();
        let ran = stats.completed + stats.panicked;
        let seen = ran + stats.cancelled + stats.discarded + stats.expired + stats.active as u64;
        assert!(seen <= stats.accepted, "{stats:?}");
    });
    action();
    reader.join().unwrap();
}

fn read_during_a_run(submit: fn(&ThreadPoolExecutor)) {
    let pool = warm(fixed(1));
    read_during(&pool, || submit(&pool));
    finish(&pool);
}

fn read_during_a_write_off(submit_and_lose: fn(&ThreadPoolExecutor)) {
    let (pool, busy) = (cold(fixed(1)), Latch::new(1));
    arrange(|| pool.execute(busy.waiter()).unwrap());
    read_during(&pool, || submit_and_lose(&pool));
    loom::skip_branch();
    busy.arrive();
    finish(&pool);
}

#[test]
fn reading_against_completion() {
    check(Preemptions(1), || {
        read_during_a_run(|pool| pool.submit(|| ()).unwrap().join().unwrap());
    });
}

#[test]
fn reading_against_a_panic() {
    check(Preemptions(1), || {
        // Not `panic!`, which the harness takes for a verdict.
        read_during_a_run(|pool| {
            pool.execute(|| resume_unwind(Box::new(()))).unwrap();
            assert!(pool.wait_idle(Duration::MAX));
        });
    });
}

#[test]
fn reading_against_expiry_on_a_worker() {
    check(Preemptions(1), || {
        read_during_a_run(|pool| {
            let late = pool.task().start_within(Duration::ZERO);
            late.execute(|| ()).unwrap();
            assert!(pool.wait_idle(Duration::MAX));
        });
    });
}

#[test]
fn reading_against_expiry_in_the_queue() {
    check(Preemptions(1), || {
        read_during_a_write_off(|pool| {
            let late = pool.task().start_within(Duration::ZERO);
            late.submit(|| ()).unwrap().join().unwrap_err();
        });
    });
}

#[test]
fn reading_against_cancel() {
    check(Preemptions(1), || {
        read_during_a_write_off(|pool| _ = pool.submit(|| ()).unwrap().cancel());
    });
}

#[test]
fn reading_against_shutdown_now() {
    check(Preemptions(1), || {
        read_during_a_write_off(|pool| {
            pool.execute(|| ()).unwrap();
            assert_eq!(pool.shutdown_now().len(), 1);
        });
    });
}

/// A new worker's first job is counted as handed over or as started, and never as both.
#[test]
fn reading_against_a_hand_over() {
    check(Preemptions(2), || {
        let (pool, busy) = (cold(fixed(1)), Latch::new(1));
        pool.execute(busy.waiter()).unwrap();
        pool.execute(|| ()).unwrap();
        assert_ne!(pool.stats().queued, 0);
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// The canceller had the handle before the job was submitted, so only the task ties the two.
#[test]
fn cancel_and_reading_against_submit() {
    check(Preemptions(2), || {
        let (pool, busy) = (cold(fixed(1)), Latch::new(1));
        // Enough live jobs that there is no sweep, whose fence would order the two as well.
        arrange(|| (0..3).for_each(|_| pool.execute(busy.waiter()).unwrap()));
        let (job, task) = workcrew::Job::with_handle(|| ());
        let canceller = race(&pool, move |pool| {
            task.cancel();
            let stats = pool.stats();
            assert!(3 + stats.cancelled <= stats.accepted, "{stats:?}");
        });
        pool.execute_job(job).unwrap();
        canceller.join().unwrap();
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// Only the task ties the thread that takes it away to its submitter, and only that thread's count
/// ties the reader to either.
fn read_while_taking_away<R: 'static>(
    pool: &std::sync::Arc<ThreadPoolExecutor>,
    take_away: impl FnOnce() -> R + 'static,
    submit: impl FnOnce(),
) {
    let busy = Latch::new(1);
    arrange(|| (0..3).for_each(|_| pool.execute(busy.waiter()).unwrap()));
    let taker = loom::thread::spawn(take_away);
    let reader = race(pool, |pool| pool.stats());
    submit();
    let _taken = taker.join().unwrap();
    let stats = reader.join().unwrap();
    assert!(
        3 + stats.cancelled + stats.discarded <= stats.accepted,
        "{stats:?}"
    );
    loom::skip_branch();
    busy.arrive();
    finish(pool);
}

#[test]
fn reading_against_cancel_against_submit() {
    check(Preemptions(1), || {
        let (pool, (job, task)) = (cold(fixed(1)), workcrew::Job::with_handle(|| ()));
        read_while_taking_away(
            &pool,
            move || task.cancel(),
            || pool.execute_job(job).unwrap(),
        );
    });
}

#[test]
fn reading_against_lane_shutdown_now_against_submit() {
    check(Preemptions(1), || {
        let pool = cold(fixed(1));
        let lane = arrange(|| workcrew::Lane::new(pool.spawner()));
        let stopper = lane.clone();
        read_while_taking_away(
            &pool,
            move || stopper.shutdown_now(),
            || drop(lane.execute(|| ())),
        );
    });
}
