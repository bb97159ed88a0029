//! Callbacks and later stages, against the end of the task that they follow.

use std::time::Duration;

use loom::thread;
use workcrew::prelude::*;
use workcrew::queue::SynchronousQueue;
use workcrew::{CancelOutcome, InlineExecutor, Job, RejectReason, TaskError, TaskHandle};

use crate::harness::{
    Latch, Preemptions, Probe, ThreadPerJob, arrange, check, cold, finish, fixed, race, saturated,
    warm,
};

/// The callback runs once and gets the value, on whichever side comes second.
#[test]
fn on_done_against_settling() {
    check(Preemptions(5), || {
        let called = Probe::default();
        let (call, (job, task)) = (called.task(), Job::with_handle(|| 7));
        let runner = thread::spawn(|| job.run());
        task.on_done(move |result| {
            assert_eq!(result.unwrap(), 7);
            call();
        });
        runner.join().unwrap();
        assert_eq!(called.hits(), 1);
    });
}

#[test]
fn on_done_against_cancel() {
    check(Preemptions(5), || {
        let called = Probe::default();
        let (call, (_job, task)) = (called.task(), Job::with_handle(|| ()));
        let canceller = task.canceller();
        let canceller = thread::spawn(move || canceller.cancel());
        task.on_done(move |result| {
            assert!(matches!(result, Err(TaskError::Cancelled)));
            call();
        });
        canceller.join().unwrap();
        assert_eq!(called.hits(), 1);
    });
}

/// The pool is not idle before a callback that its worker runs has returned.
#[test]
fn on_done_against_wait_idle() {
    check(Preemptions(2), || {
        let (pool, called) = (warm(fixed(1)), Probe::default());
        let call = called.task();
        pool.submit(|| ()).unwrap().on_done(move |_| {
            thread::yield_now();
            call();
        });
        assert!(pool.wait_idle(Duration::MAX));
        assert_eq!(called.hits(), 1);
        finish(&pool);
    });
}

/// A look at the pool does not wait for a callback, which may be waiting for the one who looks.
#[test]
fn on_done_against_a_look_for_idleness() {
    check(Preemptions(2), || {
        let (pool, start, looked) = (cold(fixed(1)), Latch::new(1), Latch::new(1));
        let wait = looked.waiter();
        arrange(|| pool.submit(start.waiter()).unwrap().on_done(|_| wait()));
        start.arrive();
        thread::yield_now();
        assert!(!pool.wait_idle(Duration::ZERO));
        loom::skip_branch();
        looked.arrive();
        finish(&pool);
    });
}

/// The value reaches the later stage or is dropped, once.
#[test]
fn stage_cancel_against_the_stage_before() {
    check(Preemptions(2), || {
        let dropped = Probe::default();
        let value = dropped.on_drop();
        let (job, first) = Job::with_handle(|| value);
        let _keeps_the_task = first.canceller();
        let second = first.then_on(InlineExecutor::new(), drop);
        let runner = thread::spawn(|| job.run());
        let prevented = second.cancel() == CancelOutcome::Prevented;
        assert_eq!(second.join().is_err(), prevented);
        runner.join().unwrap();
        assert_eq!(dropped.hits(), 1);
    });
}

/// The only worker may hold the only place when the stage is submitted, from either thread.
#[test]
fn stage_on_the_same_full_pool_against_settling() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1).queue(SynchronousQueue::new()));
        let first = pool.submit(|| 6).unwrap();
        let second = first.then_on(pool.spawner(), |six| six * 7);
        assert_eq!(second.join().unwrap(), 42);
        finish(&pool);
    });
}

/// The stage finds room, or is queued over capacity.
#[test]
fn stage_for_a_full_pool_against_room() {
    check(Preemptions(2), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let (promise, first) = TaskHandle::promise();
        let second = first.then_on(pool.spawner(), |six| six * 7);
        busy.arrive();
        promise.complete(Ok(6));
        assert_eq!(second.join().unwrap(), 42);
        finish(&pool);
    });
}

/// A stage that hangs on a promise is refused, or is taken and runs before the pool terminates.
#[test]
fn promised_stage_against_shutdown() {
    check(Preemptions(2), || {
        let (busy, ran) = (Latch::new(1), Probe::default());
        let (pool, run) = (saturated(&busy), ran.task());
        let (promise, first) = TaskHandle::promise();
        let second = first.then_on(pool.spawner(), move |()| run());
        let closer = race(&pool, |pool| pool.shutdown());
        promise.complete(Ok(()));
        closer.join().unwrap();
        loom::skip_branch();
        busy.arrive();
        finish(&pool);
        assert!(matches!(
            (ran.hits(), second.join()),
            (1, Ok(())) | (0, Err(TaskError::Rejected(RejectReason::Shutdown)))
        ));
    });
}

/// The stage is submitted before its target shuts down, or has a hold on it by then.
#[test]
fn stage_against_its_targets_shutdown() {
    check(Preemptions(2), || {
        let (source, target) = (cold(fixed(1)), warm(fixed(1)));
        let (busy, ran) = (Latch::new(1), Probe::default());
        let run = ran.task();
        let first = arrange(|| source.submit(busy.waiter()).unwrap());
        let _second = arrange(|| first.then_on(target.spawner(), move |()| run()));
        busy.arrive();
        target.close();
        assert_eq!(ran.hits(), 1);
        finish(&target);
        finish(&source);
    });
}

/// A stage over capacity that is cancelled as the worker reaches it leaves room for a submitter.
#[test]
fn stage_cancel_against_room() {
    check(Preemptions(2), || {
        let busy = Latch::new(1);
        let pool = saturated(&busy);
        let stage = arrange(|| {
            let first = InlineExecutor::new().submit(|| ()).unwrap();
            first.then_on(pool.spawner(), |()| ())
        });
        busy.arrive();
        let prevented = stage.cancel() == CancelOutcome::Prevented;
        assert_eq!(stage.join().is_err(), prevented);
        loom::skip_branch();
        pool.submit(|| ()).unwrap().join().unwrap();
        finish(&pool);
    });
}

/// The only worker waits for a stage that another thread is about to submit, and must then run it.
#[test]
fn stage_join_on_a_worker_against_the_stage_before() {
    check(Preemptions(2), || {
        let pool = cold(fixed(1));
        let (promise, first) = TaskHandle::promise();
        let second = first.then_on(pool.spawner(), |six| six * 7);
        let joiner = pool.submit(|| second.join().unwrap()).unwrap();
        promise.complete(Ok(6));
        assert_eq!(joiner.join().unwrap(), 42);
        finish(&pool);
    });
}

#[test]
fn all_against_its_last_two_tasks() {
    check(Preemptions(2), || {
        let threads = ThreadPerJob::default();
        let tasks = [1, 2].map(|value| threads.submit(move || value).unwrap());
        assert_eq!(TaskHandle::all(tasks).join().unwrap(), [1, 2]);
    });
}

/// The failure is the result, and the other task's value is dropped however far that had got.
#[test]
fn failure_in_all_against_the_other_task() {
    check(Preemptions(3), || {
        let dropped = Probe::default();
        let value = dropped.on_drop();
        let (job, other) = Job::with_handle(|| value);
        let _keeps_the_task = other.canceller();
        let (promise, failing) = TaskHandle::promise();
        let all = TaskHandle::all([other, failing]);
        let runner = thread::spawn(|| job.run());
        promise.complete(Err(TaskError::Expired));
        assert!(matches!(all.join(), Err(TaskError::Expired)));
        runner.join().unwrap();
        assert_eq!(dropped.hits(), 1);
    });
}
