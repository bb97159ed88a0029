//! A task against its handle and its scope, with a bare thread in place of a pool.

use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicBool;
use loom::thread;
use workcrew::{CancelOutcome, CompletionService, ExecutorExt, Job, TaskError};
use workcrew_sync::advance;

use crate::harness::{Preemptions, Probe, TIMEOUT, ThreadPerJob, block_on, check, let_timer_leave};

#[test]
fn join_against_completion() {
    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        assert_eq!(threads.submit(|| 7).unwrap().join().unwrap(), 7);
    });
}

#[test]
fn waker_against_completion() {
    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        assert_eq!(block_on(threads.submit(|| 7).unwrap()).unwrap(), 7);
    });
}

#[test]
fn completion_service_against_completion() {
    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        let service = CompletionService::new(&threads);
        service.submit(|| 7).unwrap();
        assert_eq!(service.map(Result::unwrap).collect::<Vec<_>>(), [7]);
    });
}

/// One of the two sides drops the result, and does not leave that to the task's last reference.
#[test]
fn handle_drop_against_completion() {
    check(Preemptions(5), || {
        let (threads, dropped) = (ThreadPerJob::default(), Probe::default());
        let result = dropped.on_drop();
        drop(threads.submit(|| result).unwrap());
        drop(threads);
        assert_eq!(dropped.hits(), 1);
    });
}

/// A canceller keeps the task alive, so the result goes only if one of the two sides drops it.
#[test]
fn handle_drop_against_the_end_of_a_shared_task() {
    check(Preemptions(5), || {
        let dropped = Probe::default();
        let result = dropped.on_drop();
        let (job, task) = Job::with_handle(|| result);
        let _keeps_the_task = task.canceller();
        let dropper = thread::spawn(|| drop(task));
        job.run();
        dropper.join().unwrap();
        assert_eq!(dropped.hits(), 1);
    });
}

/// Whichever of the closure and the result exists is dropped, once.
#[test]
fn cancel_on_drop_against_the_run() {
    check(Preemptions(4), || {
        let dropped = Probe::default();
        let capture = dropped.on_drop();
        let (job, task) = Job::with_handle(|| capture);
        let _keeps_the_task = task.canceller();
        let dropper = thread::spawn(|| drop(task.cancel_on_drop()));
        job.run();
        dropper.join().unwrap();
        assert_eq!(dropped.hits(), 1);
    });
}

#[test]
fn cancel_against_start_and_finish() {
    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        let (ran, dropped) = (Probe::default(), Probe::default());
        let (run, capture) = (ran.task(), dropped.on_drop());
        let task = threads.submit(move || {
            let _capture = capture;
            run();
        });
        let task = task.unwrap();
        if task.cancel() == CancelOutcome::Prevented {
            assert_eq!(dropped.hits(), 1);
            assert!(matches!(task.join(), Err(TaskError::Cancelled)));
            drop(threads);
            assert_eq!(ran.hits(), 0);
        } else {
            task.join().unwrap();
            assert_eq!((ran.hits(), dropped.hits()), (1, 1));
        }
    });
}

#[test]
fn start_deadline_against_start() {
    check(Preemptions(3), || {
        let (threads, ran) = (ThreadPerJob::default(), Probe::default());
        let task = threads.task().start_within(TIMEOUT).submit(ran.task());
        let clock = thread::spawn(|| advance(TIMEOUT));
        let result = task.unwrap().join();
        drop(threads);
        clock.join().unwrap();
        assert!(matches!(
            (result, ran.hits()),
            (Ok(()), 1) | (Err(TaskError::Expired), 0)
        ));
    });
}

/// Nobody but the timer thread looks at an awaited task whose job is held up.
#[test]
fn awaited_start_deadline_against_the_clock() {
    check(Preemptions(3), || {
        let (_job, task) = Job::builder()
            .start_within(TIMEOUT)
            .build_with_handle(|| ());
        let clock = thread::spawn(|| advance(TIMEOUT));
        assert!(matches!(block_on(task), Err(TaskError::Expired)));
        clock.join().unwrap();
        let_timer_leave();
    });
}

/// When the scope returns, the task's writes are visible and its unclaimed result is gone.
#[test]
fn last_scoped_task_against_the_return() {
    check(Preemptions(5), || {
        let (threads, dropped) = (ThreadPerJob::default(), Probe::default());
        let written = AtomicBool::new(false);
        threads.scope(|scope| {
            let task = scope.submit(|| {
                written.store(true, Relaxed);
                dropped.on_drop()
            });
            drop(task.unwrap());
        });
        assert!(written.load(Relaxed));
        assert_eq!(dropped.hits(), 1);
    });
}

/// The result's destructor lets others run, so a scope that left it to the worker would return first.
#[test]
fn scoped_result_drop_against_the_return() {
    struct Slow<'a>(&'a AtomicBool);

    impl Drop for Slow<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        let dropped = AtomicBool::new(false);
        threads.scope(|scope| drop(scope.submit(|| Slow(&dropped)).unwrap()));
        assert!(dropped.load(Relaxed));
    });
}

#[test]
fn scoped_task_that_spawns_against_the_return() {
    check(Preemptions(3), || {
        let threads = ThreadPerJob::default();
        let written = AtomicBool::new(false);
        threads.scope(|scope| {
            let parent = || scope.execute(|| written.store(true, Relaxed)).unwrap();
            scope.execute(parent).unwrap();
        });
        assert!(written.load(Relaxed));
    });
}

/// A result that nobody wants goes when its task ends, and is not kept until the scope does.
#[test]
fn scoped_handle_drop_against_completion() {
    check(Preemptions(5), || {
        let (threads, dropped) = (ThreadPerJob::default(), Probe::default());
        threads.scope(|scope| {
            drop(scope.submit(|| dropped.on_drop()).unwrap());
            threads.join_all();
            assert_eq!(dropped.hits(), 1);
        });
    });
}
