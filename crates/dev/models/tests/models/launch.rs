//! Starting threads, and failing to.

use std::io;

use workcrew::prelude::*;
use workcrew::{RejectReason, TaskError, ThreadPoolBuilder};

use crate::harness::{Latch, Preemptions, Probe, arrange, check, cold, finish, fixed, race};

/// Makes the factory's first call fail.
fn failing_once(builder: ThreadPoolBuilder) -> ThreadPoolBuilder {
    let calls = Probe::default();
    builder.thread_factory(move |thread, work| match calls.hit() {
        0 => Err(io::Error::other("no thread")),
        _ => thread.spawn(work),
    })
}

/// Makes the factory's call number `dud` report success for a thread that drops its work.
fn dropping_work(builder: ThreadPoolBuilder, dud: usize) -> ThreadPoolBuilder {
    let calls = Probe::default();
    builder.thread_factory(move |thread, work| match calls.hit() == dud {
        true => thread.spawn(|| drop(work)),
        false => thread.spawn(work),
    })
}

/// One submitter is refused. The other must not be left queued behind the start that failed.
#[test]
fn failed_spawn_against_submit() {
    check(Preemptions(2), || {
        let pool = cold(failing_once(fixed(1)));
        let submit = |pool: &workcrew::ThreadPoolExecutor| match pool.submit(|| ()) {
            Ok(task) => task.join().map(|()| 1).unwrap(),
            Err(refused) => {
                assert_eq!(refused.reason(), RejectReason::SpawnFailed);
                0
            }
        };
        let rival = race(&pool, submit);
        let ran = submit(&pool) + rival.join().unwrap();
        assert!(ran >= 1);
        finish(&pool);
    });
}

/// Clearing up after a failed start must spare the tasks queued for a worker that came since.
#[test]
fn failed_spawn_against_recovery() {
    check(Preemptions(1), || {
        let pool = cold(failing_once(fixed(1)));
        let rival = race(&pool, |pool| drop(pool.execute(|| ())));
        let tasks = [pool.submit(|| ()), pool.submit(|| ())];
        for task in tasks.into_iter().flatten() {
            task.join().unwrap();
        }
        rival.join().unwrap();
        finish(&pool);
    });
}

/// With no worker left, the task is refused or its handle says why it will not run.
#[test]
fn only_thread_dropping_its_work_against_the_starter() {
    check(Preemptions(3), || {
        let pool = cold(dropping_work(fixed(1), 0));
        let reason = match pool.submit(|| ()).map(|task| task.join()) {
            Err(refused) => refused.reason(),
            Ok(Err(TaskError::Rejected(reason))) => reason,
            Ok(other) => panic!("{other:?}"),
        };
        assert_eq!(reason, RejectReason::SpawnFailed);
        finish(&pool);
    });
}

#[test]
fn second_thread_dropping_its_work_against_the_starter() {
    check(Preemptions(2), || {
        let (pool, done) = (cold(dropping_work(fixed(2), 1)), Latch::new(1));
        arrange(|| pool.execute(|| ()).unwrap());
        pool.execute(done.arriver()).unwrap();
        done.wait();
        finish(&pool);
    });
}
