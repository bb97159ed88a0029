//! A task against its handle, its token and its scope, with a bare thread in place of a pool.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
use loom::thread::{self, JoinHandle};
use workcrew::{
    CancelOutcome, CancelToken, CompletionService, Executor, ExecutorExt, Job, Rejected, TaskError,
};
use workcrew_sync::advance;

use crate::harness::{Preemptions, Probe, TIMEOUT, block_on, check};

/// Runs each job on a new thread, and joins them when dropped.
#[derive(Default)]
struct ThreadPerJob(std::sync::Mutex<Vec<JoinHandle<()>>>);

impl Executor for ThreadPerJob {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        let thread = thread::spawn(|| job.run());
        self.0.lock().unwrap().push(thread);
        Ok(())
    }
}

impl ThreadPerJob {
    fn join_all(&self) {
        let threads = std::mem::take(&mut *self.0.lock().unwrap());
        threads.into_iter().for_each(|it| it.join().unwrap());
    }
}

impl Drop for ThreadPerJob {
    fn drop(&mut self) {
        self.join_all();
    }
}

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
fn cancel_against_the_first_use_of_the_token() {
    check(Preemptions(5), || {
        let threads = ThreadPerJob::default();
        let task = threads.submit(|| CancelToken::current().sleep(Duration::MAX));
        let task = task.unwrap();
        match (task.cancel(), task.join()) {
            (CancelOutcome::Prevented, Err(TaskError::Cancelled))
            | (CancelOutcome::Signalled, Ok(Err(TaskError::Cancelled))) => {}
            other => panic!("{other:?}"),
        }
    });
}

/// By the time the task's thread is free, its callback has finished or been dropped.
#[test]
fn cancel_callback_against_finish() {
    check(Preemptions(4), || {
        let gone = Probe::default();
        let capture = gone.on_drop();
        let (job, task) = Job::with_handle(|| {
            CancelToken::current().on_cancel(|| {
                thread::yield_now();
                drop(capture);
            });
        });
        let canceller = thread::spawn(move || task.cancel());
        job.run();
        let gone_by_then = gone.hits();
        if canceller.join().unwrap() != CancelOutcome::Prevented {
            assert_eq!(gone_by_then, 1);
        }
    });
}

#[test]
fn token_publishes_what_led_to_the_cancel() {
    check(Preemptions(5), || {
        let (token, reason) = (CancelToken::new(), Arc::new(AtomicBool::new(false)));
        let watcher = thread::spawn({
            let (token, reason) = (token.clone(), reason.clone());
            move || assert!(!token.is_cancelled() || reason.load(Relaxed))
        });
        reason.store(true, Relaxed);
        token.cancel();
        watcher.join().unwrap();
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
