//! Promises, cancellers, and waiting for all of several handles.

use workcrew::{Promise, TaskHandle};
use workcrew_testkit::prelude::*;

fn promises(count: usize) -> (Vec<Promise<usize>>, Vec<TaskHandle<usize>>) {
    (0..count).map(|_| TaskHandle::promise()).unzip()
}

#[test]
fn a_promise_settles_its_handle_with_a_value_or_an_error() {
    let (promise, handle) = TaskHandle::promise();
    let waiter = Polled::pending(handle);
    promise.complete(Ok(7));
    assert_matches!(waiter.finish(), Ok(7));

    let (promise, handle) = TaskHandle::<u8>::promise();
    promise.complete(Err(TaskError::Expired));
    assert_matches!(handle.join(), Err(TaskError::Expired));
}

#[test]
fn a_dropped_promise_is_discarded() {
    let (promise, handle) = TaskHandle::<u8>::promise();
    let waiter = Polled::pending(handle);
    drop(promise);
    assert_matches!(waiter.finish(), Err(TaskError::Discarded));
}

#[test]
fn a_cancelled_promise_knows_it_and_drops_a_late_value() {
    let ((promise, handle), probe) = (TaskHandle::promise(), Probe::new());
    assert!(!promise.is_cancelled());
    assert_eq!(handle.cancel(), CancelOutcome::Prevented);
    assert!(promise.is_cancelled() && handle.is_finished());
    promise.complete(Ok(probe.task()));
    probe.assert_dropped_unrun(1);
    assert_matches!(handle.join().err(), Some(TaskError::Cancelled));
}

#[test]
fn a_worker_waits_for_a_promise_that_another_thread_completes() {
    on_each_executor(1, |pool| {
        let (promise, handle) = TaskHandle::promise();
        let waiter = pool.submit(move || handle.join()).unwrap();
        assert!(!waiter.wait_timeout(MOMENT));
        promise.complete(Ok(7));
        assert_matches!(waiter.join(), Ok(Ok(7)));
    });
}

#[test]
fn a_canceller_acts_as_its_handle_and_outlives_it() {
    on_each_route(1, |executor, pool| {
        let started = Latch::new();
        let running =
            executor.submit(with!(started => move || (started.open(), wait_for_cancel())));
        let running = running.unwrap();
        started.wait();
        let queued = executor.submit(|| ()).unwrap().canceller();
        assert_eq!(queued.clone().cancel(), CancelOutcome::Prevented);
        assert_eq!(pool.stats().queued, 0);

        let canceller = running.canceller();
        let signal = thread::spawn(with!(canceller => move || canceller.cancel()));
        running.join().unwrap();
        assert_eq!(signal.join().unwrap(), CancelOutcome::Signalled);
        assert_eq!(canceller.cancel(), CancelOutcome::TooLate);
    });
}

#[test]
fn a_canceller_neither_cancels_when_dropped_nor_keeps_the_result() {
    let (probe, (job, handle)) = (Probe::new(), Job::with_handle(|| ()));
    drop(handle.canceller());
    assert!(!job.is_cancelled());

    let result = probe.task();
    let (job, handle) = Job::with_handle(|| result);
    let _kept = handle.canceller();
    job.run();
    drop(handle);
    probe.assert_dropped_unrun(1);
}

#[test]
fn all_keeps_the_input_order() {
    let (promises, handles) = promises(5);
    let mut all = Polled::pending(TaskHandle::all(handles));
    for (index, promise) in promises.into_iter().enumerate().rev() {
        assert!(all.poll().is_pending());
        promise.complete(Ok(index));
    }
    assert_eq!(all.finish().unwrap(), [0, 1, 2, 3, 4]);
}

#[test]
fn all_of_nothing_is_ready() {
    let all = TaskHandle::all(promises(0).1);
    assert!(all.is_finished());
    assert!(all.join().unwrap().is_empty());
}

#[test]
fn the_first_error_of_all_cancels_the_rest() {
    for fails_before_the_call in [false, true] {
        watchdog(move || {
            let (mut promises, handles) = promises(4);
            let mut failing = Some(promises.remove(2));
            drop(failing.take_if(|_| fails_before_the_call));
            let all = TaskHandle::all(handles);
            drop(failing);
            assert_matches!(all.join(), Err(TaskError::Discarded));
            assert!(promises.iter().all(Promise::is_cancelled));
        });
    }
}

#[test]
fn cancelling_all_cancels_each() {
    watchdog(|| {
        let (promises, handles) = promises(3);
        let all = TaskHandle::all(handles);
        all.cancel();
        assert!(promises.iter().all(Promise::is_cancelled));
        assert_matches!(all.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn all_inherits_cancel_on_drop() {
    for armed in [false, true] {
        let (promises, handles) = promises(3);
        let arm = |handle: TaskHandle<_>| {
            if armed {
                handle.cancel_on_drop()
            } else {
                handle
            }
        };
        let all = TaskHandle::all(handles.into_iter().map(arm));
        assert!(!promises.iter().any(Promise::is_cancelled));
        drop(all);
        assert!(
            promises
                .iter()
                .all(|promise| promise.is_cancelled() == armed)
        );
    }
}

#[test]
fn the_only_worker_can_join_all_and_what_follows_it() {
    on_each_route(1, |executor, _| {
        let sum = on_worker(executor, |executor| {
            let double = |n: u64| {
                executor
                    .submit(move || n)
                    .unwrap()
                    .then_on(executor.clone(), |n| 2 * n)
            };
            let all = TaskHandle::all((0..10_000).map(double));
            all.then_on(executor.clone(), |values| values.iter().sum::<u64>())
                .join()
        });
        assert_eq!(sum.unwrap(), 9_999 * 10_000);
    });
}

#[test]
fn a_worker_that_joins_all_runs_its_task_behind_a_promise_that_the_task_completes() {
    on_each_executor(1, |pool| {
        let values = on_worker(&pool, |pool| {
            let (promise, first) = TaskHandle::promise();
            let second = pool.submit(move || (promise.complete(Ok(1)), 2).1).unwrap();
            TaskHandle::all([first, second]).join()
        });
        assert_eq!(values.unwrap(), [1, 2]);
    });
}
