//! Shutting down, and waiting for termination.

use std::time::Duration;

use workcrew::prelude::*;
use workcrew::{CancelToken, Job, RejectReason, TaskHandle, ThreadPoolExecutor};

use crate::harness::{
    Latch, Preemptions, Probe, arrange, block_on, check, cold, finish, fixed, race, warm,
};

/// The task is refused or run, and has run by the time the pool has terminated.
fn submit_while_closing(pool: &std::sync::Arc<ThreadPoolExecutor>) {
    let ran = Probe::default();
    let task = ran.task();
    let submitter = race(pool, |pool| pool.execute(task).map_err(|no| no.reason()));
    pool.close();
    let ran_by_then = ran.hits();
    match submitter.join().unwrap() {
        Ok(()) => assert_eq!(ran_by_then, 1),
        Err(reason) => assert_eq!((reason, ran.hits()), (RejectReason::Shutdown, 0)),
    }
    finish(pool);
}

#[test]
fn submit_against_shutdown() {
    check(Preemptions(2), || submit_while_closing(&warm(fixed(1))));
}

#[test]
fn first_submit_against_shutdown() {
    check(Preemptions(2), || submit_while_closing(&cold(fixed(1))));
}

#[test]
fn submit_against_shutdown_now() {
    check(Preemptions(2), || {
        let (pool, ran) = (warm(fixed(1)), Probe::default());
        let task = ran.task();
        let submitter = race(&pool, |pool| pool.execute(task).is_ok());
        let returned = pool.shutdown_now().len();
        let accepted = submitter.join().unwrap();
        assert!(pool.await_termination(Duration::MAX));
        assert_eq!(ran.hits() + returned, usize::from(accepted));
        finish(&pool);
    });
}

/// Behind a busy worker, an accepted job is returned even if it was still on its way to the queue.
#[test]
fn queueing_against_shutdown_now() {
    check(Preemptions(2), || {
        let (pool, busy) = (cold(fixed(1)), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        let submitter = race(&pool, |pool| pool.execute(|| ()).is_ok());
        let returned = pool.shutdown_now().len();
        assert_eq!(returned, usize::from(submitter.join().unwrap()));
        busy.arrive();
        finish(&pool);
    });
}

#[test]
fn shutdown_now_against_the_first_use_of_the_token() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1));
        let sleeper = || drop(CancelToken::current().sleep(Duration::MAX));
        pool.execute(sleeper).unwrap();
        drop(pool.shutdown_now());
        assert!(pool.await_termination(Duration::MAX));
        finish(&pool);
    });
}

/// The last worker stays for a task that is still on the books, and must hear that it is not.
#[test]
fn cancel_against_shutdown() {
    check(Preemptions(2), || {
        let (pool, busy) = (cold(fixed(1)), Latch::new(1));
        let task = arrange(|| {
            pool.execute(busy.waiter()).unwrap();
            let task = pool.submit(|| ()).unwrap();
            pool.shutdown();
            task
        });
        busy.arrive();
        task.cancel();
        assert!(pool.await_termination(Duration::MAX));
        finish(&pool);
    });
}

#[test]
fn two_workers_leaving_against_termination() {
    check(Preemptions(2), || {
        let (stopped, terminated) = (Probe::default(), Probe::default());
        let settings = fixed(2).on_thread_stop(stopped.task());
        let pool = warm(settings.on_terminated(terminated.task()));
        pool.shutdown();
        block_on(pool.terminated());
        assert_eq!((stopped.hits(), terminated.hits()), (2, 1));
        finish(&pool);
    });
}

/// One waiter joins the thread, and the other must not return before that.
#[test]
fn two_waiters_against_the_last_exit() {
    check(Preemptions(1), || {
        let exited = Probe::default();
        let exit = exited.clone();
        let pool = warm(fixed(1).thread_factory(move |thread, work| {
            let exit = exit.task();
            thread.spawn(move || {
                work();
                loom::thread::yield_now();
                exit();
            })
        }));
        let close = move |pool: &ThreadPoolExecutor| {
            pool.close();
            assert_eq!(exited.hits(), 1);
        };
        let rival = race(&pool, close.clone());
        close(&pool);
        rival.join().unwrap();
    });
}

#[test]
fn seen_shutdown_against_submit() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1));
        let observer = race(&pool, |pool| {
            assert!(!pool.is_shutdown() || pool.execute(|| ()).is_err());
        });
        pool.shutdown();
        observer.join().unwrap();
        finish(&pool);
    });
}

/// The user keeps the job, so the worker that waits for it must cancel it, however it waits.
fn wait_on_a_worker_while_stopping(wait: fn(TaskHandle<()>)) {
    let (pool, start) = (cold(fixed(1)), Latch::new(1));
    let (job, inner) = Job::with_handle(|| ());
    let started = start.waiter();
    arrange(|| {
        let outer = move || {
            started();
            wait(inner);
        };
        pool.execute(outer).unwrap();
        pool.execute_job(job).unwrap();
    });
    start.arrive();
    let _kept = pool.shutdown_now();
    assert!(pool.await_termination(Duration::MAX));
    finish(&pool);
}

#[test]
fn await_on_a_worker_against_shutdown_now() {
    check(Preemptions(2), || {
        wait_on_a_worker_while_stopping(|task| drop(block_on(task)));
    });
}

#[test]
fn untimed_wait_on_a_worker_against_shutdown_now() {
    check(Preemptions(2), || {
        wait_on_a_worker_while_stopping(|task| assert!(task.wait_timeout(Duration::MAX)));
    });
}
