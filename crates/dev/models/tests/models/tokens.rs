//! Cancel tokens, against their tasks, callbacks, children and time limits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
use loom::thread;
use workcrew::{CancelOutcome, CancelReason, CancelToken, ExecutorExt, Job, TaskError};
use workcrew_sync::advance;

use crate::harness::{
    Latch, Preemptions, Probe, TIMEOUT, ThreadPerJob, arrange, check, let_timer_leave,
};

fn cancel_elsewhere(token: &CancelToken) -> thread::JoinHandle<()> {
    let token = token.clone();
    thread::spawn(move || token.cancel())
}

/// A task's body that ends only when its token is signalled.
fn await_signal() -> Option<CancelReason> {
    let token = CancelToken::current();
    token.sleep(Duration::MAX).unwrap_err();
    token.reason()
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

/// After the drop, the callback has run to its end or never will begin.
#[test]
fn guard_drop_against_firing() {
    check(Preemptions(5), || {
        let (token, steps) = (CancelToken::new(), Probe::default());
        let step = steps.task();
        let guard = token.on_cancel_guard(move || {
            step();
            thread::yield_now();
            step();
        });
        let canceller = cancel_elsewhere(&token);
        drop(guard);
        let steps_by_then = steps.hits();
        canceller.join().unwrap();
        assert!(matches!((steps_by_then, steps.hits()), (0, 0) | (2, 2)));
    });
}

/// The drop waits for its own callback, and not for a later one that may be waiting for it.
#[test]
fn guard_drop_against_a_later_callback() {
    check(Preemptions(4), || {
        let (token, dropped) = (CancelToken::new(), Latch::new(1));
        let guard = token.on_cancel_guard(thread::yield_now);
        token.on_cancel(dropped.waiter());
        let canceller = cancel_elsewhere(&token);
        thread::yield_now();
        drop(guard);
        dropped.arrive();
        canceller.join().unwrap();
    });
}

#[test]
fn new_callback_against_cancel() {
    check(Preemptions(5), || {
        let (token, fired) = (CancelToken::new(), Probe::default());
        let canceller = cancel_elsewhere(&token);
        token.on_cancel(fired.task());
        canceller.join().unwrap();
        assert_eq!(fired.hits(), 1);
    });
}

/// The token in the middle is held only by its child.
#[test]
fn new_grandchild_against_cancel() {
    check(Preemptions(4), || {
        let root = CancelToken::new();
        let canceller = cancel_elsewhere(&root);
        let grandchild = root.child().child();
        canceller.join().unwrap();
        assert!(grandchild.is_cancelled());
    });
}

/// A child's callback is fired or dropped, and the two tokens' locks do not deadlock.
#[test]
fn child_drop_against_cancel() {
    check(Preemptions(4), || {
        let (root, gone) = (CancelToken::new(), Probe::default());
        let (child, capture) = (root.child(), gone.on_drop());
        child.on_cancel(|| drop(capture));
        let canceller = cancel_elsewhere(&root);
        drop(child);
        canceller.join().unwrap();
        assert_eq!(gone.hits(), 1);
    });
}

#[test]
fn child_cancel_against_parent_cancel() {
    check(Preemptions(4), || {
        let (root, fired) = (CancelToken::new(), Probe::default());
        let child = root.child();
        child.on_cancel(fired.task());
        let canceller = cancel_elsewhere(&root);
        child.cancel();
        canceller.join().unwrap();
        assert_eq!(fired.hits(), 1);
    });
}

/// The cancel reaches the task while it is being linked, queued or run.
#[test]
fn parent_cancel_against_its_task() {
    check(Preemptions(2), || {
        let (threads, parent) = (ThreadPerJob::default(), CancelToken::new());
        let canceller = cancel_elsewhere(&parent);
        let task = threads.task().token(&parent).submit(await_signal);
        match task.unwrap().join() {
            Ok(Some(CancelReason::Requested)) | Err(TaskError::Cancelled) => {}
            other => panic!("{other:?}"),
        }
        canceller.join().unwrap();
    });
}

/// A thread that the parent's signal has freed does not start the parent's next task.
#[test]
fn seen_parent_cancel_against_start() {
    check(Preemptions(4), || {
        let parent = CancelToken::new();
        let (job, task) = Job::builder().token(&parent).build_with_handle(|| ());
        let canceller = cancel_elsewhere(&parent);
        parent.sleep(Duration::MAX).unwrap_err();
        job.run();
        assert!(matches!(task.join(), Err(TaskError::Cancelled)));
        canceller.join().unwrap();
    });
}

/// The timer thread may be leaving, after an earlier task, just as this one needs it.
#[test]
fn time_limit_against_the_timer_thread_leaving() {
    check(Preemptions(3), || {
        let limited = |limit| Job::builder().run_within(limit);
        limited(TIMEOUT).build(|| ()).run();
        let (job, task) = limited(Duration::ZERO).build_with_handle(await_signal);
        job.run();
        assert_eq!(task.join().unwrap(), Some(CancelReason::TimedOut));
        let_timer_leave();
    });
}

/// The first reason stays and the callback fires once, as the body ends on either signal.
#[test]
fn cancel_against_time_out_against_the_end() {
    check(Preemptions(2), || {
        let (threads, fired) = (ThreadPerJob::default(), Probe::default());
        let (started, callback) = (Latch::new(1), fired.task());
        let start = started.arriver();
        let body = || {
            let token = CancelToken::current();
            token.on_cancel(callback);
            start();
            (await_signal(), token)
        };
        let task = arrange(|| {
            let task = threads.task().run_within(TIMEOUT).submit(body);
            started.wait();
            task.unwrap()
        });
        advance(TIMEOUT);
        let outcome = task.cancel();
        let (reason, token) = task.join().unwrap();
        drop(threads);
        assert_eq!((token.reason(), fired.hits()), (reason, 1));
        match (outcome, reason) {
            (CancelOutcome::Signalled, Some(_))
            | (CancelOutcome::TooLate, Some(CancelReason::TimedOut)) => {}
            other => panic!("{other:?}"),
        }
        let_timer_leave();
    });
}

/// A token that is cancelled directly keeps its reason, whenever the time-out reaches it.
#[test]
fn own_cancel_against_time_out() {
    check(Preemptions(3), || {
        let limited = Job::builder().run_within(Duration::ZERO);
        let (job, task) = limited.build_with_handle(|| {
            let token = CancelToken::current();
            token.cancel();
            let first = token.reason();
            thread::yield_now();
            (first, token.reason())
        });
        job.run();
        let (first, later) = task.join().unwrap();
        assert_eq!(first, later);
        let_timer_leave();
    });
}

/// An alarm that fires as its task ends signals nothing of the next task on that thread.
#[test]
fn time_out_against_the_next_task() {
    check(Preemptions(3), || {
        let first = Job::builder().run_within(Duration::ZERO);
        first.build(|| drop(CancelToken::current())).run();
        let (job, next) = Job::with_handle(CancelToken::current);
        job.run();
        let_timer_leave();
        assert!(!next.join().unwrap().is_cancelled());
    });
}
