//! The work-stealing pool's deques, against workers that fall asleep and against shutdown.

use std::sync::Arc;
use std::time::Duration;

use workcrew::WorkStealingExecutor;
use workcrew::prelude::*;

use crate::harness::{Latch, Preemptions, Probe, arrange, assert_all_ended, check};

/// A pool whose threads have started and are asleep.
fn warm(threads: usize) -> Arc<WorkStealingExecutor> {
    arrange(|| {
        let pool = WorkStealingExecutor::builder().threads(threads).build();
        let pool = Arc::new(pool.unwrap());
        (0..threads).for_each(|_| pool.execute(|| ()).unwrap());
        pool
    })
}

fn finish(pool: &WorkStealingExecutor) {
    loom::skip_branch();
    pool.close();
    assert_all_ended(pool.stats());
}

#[test]
fn submit_against_falling_asleep() {
    check(Preemptions(3), || {
        let (pool, busy, done) = (warm(1), Latch::new(1), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        busy.arrive();
        pool.execute(done.arriver()).unwrap();
        done.wait();
        finish(&pool);
    });
}

/// A worker blocks on a job in its own deque, just as the only other one runs out of work.
#[test]
fn local_push_against_falling_asleep() {
    check(Preemptions(2), || {
        let (pool, start, done) = (warm(2), Latch::new(1), Latch::new(1));
        let (spawner, wait, stolen) = (pool.spawner(), start.waiter(), done.clone());
        arrange(|| {
            pool.execute(start.waiter()).unwrap();
            let parent = move || {
                wait();
                spawner.execute(stolen.arriver()).unwrap();
                stolen.wait();
            };
            pool.execute(parent).unwrap();
        });
        start.arrive();
        done.wait();
        finish(&pool);
    });
}

/// A child is refused, returned or run, though it never passes the gate.
#[test]
fn local_push_against_shutdown_now() {
    check(Preemptions(3), || {
        let (pool, start, ran) = (warm(1), Latch::new(1), Probe::default());
        let (spawner, wait, child) = (pool.spawner(), start.waiter(), ran.task());
        let parent = move || {
            wait();
            spawner.execute(child).is_ok()
        };
        let parent = arrange(|| pool.submit(parent).unwrap());
        start.arrive();
        let returned = pool.shutdown_now().len();
        assert!(pool.await_termination(Duration::MAX));
        assert_eq!(ran.hits() + returned, usize::from(parent.join().unwrap()));
        finish(&pool);
    });
}

/// A sweep takes the live job out for a moment, in which the worker may look and fall asleep.
#[test]
fn compaction_against_falling_asleep() {
    check(Preemptions(2), || {
        let (pool, busy, done) = (warm(1), Latch::new(1), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        let doomed = arrange(|| {
            pool.execute(done.arriver()).unwrap();
            let doomed = [(); 2].map(|()| pool.submit(|| ()).unwrap());
            doomed[0].cancel();
            doomed
        });
        busy.arrive();
        doomed[1].cancel();
        done.wait();
        finish(&pool);
    });
}

/// A pool is not idle while a task that has settled has left a child behind.
#[test]
fn wait_idle_against_a_local_push() {
    check(Preemptions(2), || {
        let (pool, ran) = (warm(1), Probe::default());
        let (spawner, child) = (pool.spawner(), ran.task());
        pool.execute(move || spawner.execute(child).unwrap())
            .unwrap();
        assert!(pool.wait_idle(Duration::MAX));
        assert_eq!(ran.hits(), 1);
        finish(&pool);
    });
}

/// A child that is accepted has a worker, even if the idle one left before it was counted.
#[test]
fn local_push_against_shutdown() {
    check(Preemptions(2), || {
        let (pool, start) = (warm(2), Latch::new(1));
        let (spawner, wait) = (pool.spawner(), start.waiter());
        let parent = move || {
            wait();
            let stolen = Latch::new(1);
            if spawner.execute(stolen.arriver()).is_ok() {
                stolen.wait();
            }
        };
        let parent = arrange(|| pool.submit(parent).unwrap());
        start.arrive();
        pool.shutdown();
        parent.join().unwrap();
        finish(&pool);
    });
}
