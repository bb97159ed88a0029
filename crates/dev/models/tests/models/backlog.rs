//! Taking jobs out of the middle of a pool's queue, while a worker takes from its front.

use workcrew::policy::DiscardOldest;
use workcrew::prelude::*;
use workcrew::queue::ArrayBlockingQueue;
use workcrew::{CancelOutcome, TaskError};
use workcrew_sync::advance;

use crate::harness::{
    Latch, Log, Preemptions, TIMEOUT, arrange, check, cold, finish, fixed, let_timer_leave, warm,
};

/// Cancelling the third of five sweeps the queue. The live tasks keep their order and their worker.
#[test]
fn compaction_against_pop() {
    check(Preemptions(2), || {
        let (pool, busy, log) = (cold(fixed(1)), Latch::new(1), Log::default());
        let (last, doomed) = arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.execute(log.task(1)).unwrap();
            let last = pool.submit(log.task(2)).unwrap();
            let doomed = [(); 3].map(|()| pool.submit(|| ()).unwrap());
            doomed[0].cancel();
            doomed[1].cancel();
            (last, doomed)
        });
        busy.arrive();
        doomed[2].cancel();
        last.join().unwrap();
        finish(&pool);
        assert_eq!(log.order(), [1, 2]);
    });
}

/// A cancelled task frees its place exactly once, whether the worker or the sweep meets its tombstone.
#[test]
fn cancel_against_dequeue() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1).queue(ArrayBlockingQueue::new(1).unwrap()));
        let task = pool.submit(|| ()).unwrap();
        let prevented = task.cancel() == CancelOutcome::Prevented;
        assert_eq!(task.join().is_err(), prevented);
        loom::skip_branch();
        let busy = Latch::new(1);
        let admitted = [(); 3].map(|()| pool.execute(busy.waiter()).is_ok());
        assert_eq!(admitted, [true, true, false]);
        busy.arrive();
        finish(&pool);
        assert_eq!(pool.stats().cancelled, u64::from(prevented));
    });
}

/// The oldest queued task is run or evicted, and the newcomer runs after it.
#[test]
fn eviction_against_pop() {
    check(Preemptions(2), || {
        let settings = fixed(1).queue(ArrayBlockingQueue::new(1).unwrap());
        let pool = cold(settings.policy(DiscardOldest));
        let (busy, log) = (Latch::new(1), Log::default());
        let oldest = arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            pool.submit(log.task(1)).unwrap()
        });
        busy.arrive();
        pool.submit(log.task(2)).unwrap().join().unwrap();
        finish(&pool);
        match oldest.join() {
            Ok(()) => assert_eq!(log.order(), [1, 2]),
            Err(TaskError::Discarded) => assert_eq!(log.order(), [2]),
            Err(other) => panic!("{other:?}"),
        }
    });
}

/// A sweep moves the only live job out of the store, after the worker has looked there in vain.
#[test]
fn compaction_against_falling_asleep() {
    check(Preemptions(2), || {
        let (pool, busy, done) = (cold(fixed(1)), Latch::new(1), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        busy.arrive();
        pool.execute(done.arriver()).unwrap();
        for doomed in [(); 2].map(|()| pool.submit(|| ()).unwrap()) {
            doomed.cancel();
        }
        done.wait();
        finish(&pool);
    });
}

/// The pool's one alarm is cleared by a worker that runs dry, just as a task comes that needs it.
#[test]
fn start_deadline_against_clearing_the_alarm() {
    check(Preemptions(2), || {
        let pool = cold(fixed(1).queue(ArrayBlockingQueue::new(3).unwrap()));
        let (first, second, expired) = (Latch::new(1), Latch::new(1), Latch::new(1));
        let timed = || pool.task().start_within(TIMEOUT);
        arrange(|| {
            pool.execute(first.waiter()).unwrap();
            timed().execute(|| ()).unwrap();
        });
        first.arrive();
        pool.execute(second.waiter()).unwrap();
        let capture = expired.on_drop();
        timed().execute(|| drop(capture)).unwrap();
        loom::skip_branch();
        advance(TIMEOUT);
        expired.wait();
        second.arrive();
        finish(&pool);
        let_timer_leave();
    });
}

/// The alarm fires for one task, just as another comes that is no more urgent.
#[test]
fn start_deadline_against_the_alarm() {
    check(Preemptions(2), || {
        let pool = cold(fixed(1).queue(ArrayBlockingQueue::new(2).unwrap()));
        let (busy, expired) = (Latch::new(1), Latch::new(2));
        let [first, second] = [expired.on_drop(), expired.on_drop()].map(|capture| {
            let timed = workcrew::Job::builder().start_within(TIMEOUT);
            timed.build(|| drop(capture))
        });
        arrange(|| pool.execute(busy.waiter()).unwrap());
        arrange(|| pool.execute_job(first).unwrap());
        advance(TIMEOUT);
        pool.execute_job(second).unwrap();
        expired.wait();
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
        assert_eq!(pool.stats().expired, 2);
        let_timer_leave();
    });
}
