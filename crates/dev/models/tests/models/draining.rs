//! Idle moments and draining, against submitters and the last task.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use workcrew::RejectReason;
use workcrew::prelude::*;
use workcrew_sync::advance;

use crate::harness::{
    Latch, Preemptions, Probe, TIMEOUT, arrange, block_on, check, cold, finish, fixed,
    let_timer_leave, race, saturated, warm,
};

#[test]
fn wait_idle_against_the_last_task() {
    check(Preemptions(3), || {
        let pool = warm(fixed(1));
        let task = pool.submit(|| ()).unwrap();
        assert!(pool.wait_idle(Duration::MAX));
        assert!(task.is_finished());
        assert_eq!(pool.stats().completed, 1);
        finish(&pool);
    });
}

/// The pool is idle between the join and the next submission, though the worker may never sleep.
#[test]
fn idle_moment_against_submit() {
    check(Preemptions(2), || {
        let (pool, first, second) = (cold(fixed(1)), Latch::new(1), Latch::new(1));
        let task = arrange(|| pool.submit(first.waiter()).unwrap());
        let idle = arrange(|| pool.idle());
        first.arrive();
        task.join().unwrap();
        pool.execute(second.waiter()).unwrap();
        block_on(idle);
        loom::skip_branch();
        second.arrive();
        finish(&pool);
    });
}

/// The tombstone of a cancelled task is still in the queue at that moment.
#[test]
fn idle_moment_behind_a_tombstone_against_submit() {
    check(Preemptions(2), || {
        let (pool, first, second) = (cold(fixed(1)), Latch::new(1), Latch::new(1));
        let task = arrange(|| {
            pool.execute(first.waiter()).unwrap();
            let task = pool.submit(|| ()).unwrap();
            pool.submit(|| ()).unwrap().cancel();
            task
        });
        let idle = arrange(|| pool.idle());
        first.arrive();
        task.join().unwrap();
        pool.execute(second.waiter()).unwrap();
        block_on(idle);
        loom::skip_branch();
        second.arrive();
        finish(&pool);
    });
}

/// An outsider's task is refused, or has run by the time the drain returns.
#[test]
fn submit_against_drain() {
    check(Preemptions(2), || {
        let (pool, ran) = (warm(fixed(1)), Probe::default());
        let task = ran.task();
        let submitter = race(&pool, |pool| pool.execute(task).is_ok());
        assert!(pool.drain(Duration::MAX).is_empty());
        let ran_by_then = ran.hits();
        assert_eq!(ran_by_then, usize::from(submitter.join().unwrap()));
        finish(&pool);
    });
}

/// The pool's own task is never refused, and its child has run by the time the drain returns.
#[test]
fn own_submit_against_drain() {
    check(Preemptions(3), || {
        let (pool, ran) = (warm(fixed(1)), Probe::default());
        let (spawner, child) = (pool.spawner(), ran.task());
        pool.execute(move || spawner.execute(child).unwrap())
            .unwrap();
        assert!(pool.drain(Duration::MAX).is_empty());
        assert_eq!(ran.hits(), 1);
        finish(&pool);
    });
}

/// An outsider is refused at once, even if it was only just beginning to wait for room.
#[test]
fn blocked_submit_against_drain() {
    check(Preemptions(3), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let drainer = race(&pool, |pool| drop(pool.drain_async(Duration::MAX)));
        let refused = pool.execute(|| ()).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Shutdown);
        drainer.join().unwrap();
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
    });
}

/// The queued job is run or returned, and the future that returns it is woken either way.
#[test]
fn drain_time_out_against_the_last_task() {
    check(Preemptions(2), || {
        let (pool, busy, ran) = (cold(fixed(1)), Latch::new(1), Probe::default());
        let mut drain = pin!(arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.execute(ran.task()).unwrap();
            pool.drain_async(TIMEOUT)
        }));
        let mut unheeded = Context::from_waker(Waker::noop());
        arrange(|| assert!(drain.as_mut().poll(&mut unheeded).is_pending()));
        busy.arrive();
        advance(TIMEOUT);
        let returned = block_on(drain).len();
        finish(&pool);
        assert_eq!(ran.hits() + returned, 1);
        let_timer_leave();
    });
}
