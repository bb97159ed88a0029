//! Trees of tokens, the reasons for a cancellation, and callbacks that can be withdrawn.

use std::sync::Mutex;

use workcrew::CancelReason::{Requested, Shutdown, TimedOut};
use workcrew::{CancelReason, Executor, TaskBuilder, TaskHandle};
use workcrew_testkit::prelude::*;

/// Starts a task that gives the reason for which it was cancelled, and gives its token too.
fn start<E: Executor + ?Sized>(
    task: TaskBuilder<'_, E>,
) -> (TaskHandle<Option<CancelReason>>, CancelToken) {
    let (share, shared) = std::sync::mpsc::channel();
    let handle = task.submit(move || {
        share.send(CancelToken::current()).unwrap();
        wait_for_cancel();
        CancelToken::current().reason()
    });
    (handle.unwrap(), shared.recv().unwrap())
}

#[test]
fn cancelling_reaches_descendants_but_neither_parent_nor_sibling() {
    let root = CancelToken::new();
    let (child, sibling, fired) = (root.child(), root.child(), Counter::new());
    let grandchild = child.child();
    grandchild.on_cancel(counting(&fired));
    child.cancel();
    let reasons = [&root, &sibling, &child, &grandchild].map(CancelToken::reason);
    assert_eq!(reasons, [None, None, Some(Requested), Some(Requested)]);
    root.cancel();
    assert!(sibling.is_cancelled() && root.child().is_cancelled());
    assert_eq!(fired.get(), 1);
}

#[test]
fn a_grandchild_stays_linked_when_the_token_between_is_dropped() {
    let root = CancelToken::new();
    let grandchild = root.child().child();
    root.cancel();
    assert!(grandchild.is_cancelled());
}

#[test]
fn a_child_made_while_its_parent_is_being_cancelled_is_cancelled() {
    watchdog(|| {
        for _ in 0..200 {
            let root = CancelToken::new();
            let children = race(2, |racer| {
                if racer == 0 {
                    root.cancel();
                }
                [(); 20].map(|()| root.child())
            });
            assert!(children.iter().flatten().all(CancelToken::is_cancelled));
        }
    });
}

#[test]
fn a_long_line_of_children_is_cancelled_and_dropped_without_a_deep_stack() {
    watchdog(|| {
        let root = CancelToken::new();
        let descendant = || (0..100_000).fold(root.clone(), |token, _| token.child());
        drop(descendant());
        let last = descendant();
        root.cancel();
        assert!(last.is_cancelled());
    });
}

#[test]
fn each_way_to_cancel_has_its_reason_and_the_first_stays() {
    on_each_route(1, |executor, pool| {
        let (task, requested) = start(executor.task().run_within(HOUR));
        assert_eq!(requested.reason(), None);
        task.cancel();
        assert_eq!(task.join().unwrap(), Some(Requested));

        let (task, timed_out) = start(executor.task().run_within(MOMENT));
        let child = timed_out.child();
        assert_eq!(task.join().unwrap(), Some(TimedOut));
        child.sleep(FOR_EVER).unwrap_err();

        let (task, shut_down) = start(executor.task());
        pool.shutdown_now();
        assert_eq!(task.join().unwrap(), Some(Shutdown));

        let tokens = [&timed_out, &child, &shut_down];
        tokens.into_iter().for_each(CancelToken::cancel);
        assert_eq!(
            tokens.map(CancelToken::reason),
            [TimedOut, TimedOut, Shutdown].map(Some)
        );
    });
}

#[test]
fn a_task_that_asks_for_its_token_late_still_learns_the_reason() {
    on_each_executor(1, |pool| {
        let gate = Gate::default();
        let task =
            pool.submit(with!(gate => move || (gate.pass(), CancelToken::current().reason()).1));
        let task = task.unwrap();
        gate.started.wait_for(1);
        pool.shutdown_now();
        task.cancel();
        gate.open();
        assert_eq!(task.join().unwrap(), Some(Shutdown));
    });
}

#[test]
fn the_first_reason_stays_when_an_earlier_task_has_looked_at_its_token() {
    on_each_executor(1, |pool| {
        assert!(!on_worker(&pool, |_| is_cancelled()));
        let gate = Gate::default();
        let ask_late = with!(gate => move || (gate.pass(), CancelToken::current().reason()).1);
        let task = pool.submit(ask_late).unwrap();
        gate.started.wait_for(1);
        task.cancel();
        pool.shutdown_now();
        gate.open();
        assert_eq!(task.join().unwrap(), Some(Requested));
    });
}

#[test]
fn a_parent_token_cancels_running_queued_and_later_tasks() {
    on_each_route(1, |executor, pool| {
        let (parent, probe) = (CancelToken::new(), Probe::new());
        let child = || executor.task().token(&parent);
        let bystander = occupy(executor);
        let queued = child().submit(probe.task()).unwrap();
        child().execute(probe.task()).unwrap();
        parent.cancel();
        probe.assert_dropped_unrun(2);
        assert_eq!((pool.stats().queued, pool.stats().cancelled), (0, 2));
        let later = child().submit(probe.task()).unwrap();
        assert_matches!(
            [queued.join(), later.join()],
            [Err(TaskError::Cancelled), Err(TaskError::Cancelled)]
        );
        probe.assert_dropped_unrun(3);
        drop(bystander);

        let parent = CancelToken::new();
        let (running, _) = start(executor.task().token(&parent));
        parent.cancel();
        assert_eq!(running.join().unwrap(), Some(Requested));
    });
}

#[test]
fn a_task_never_cancels_its_parent_token() {
    on_each_executor(1, |pool| {
        let parent = CancelToken::new();
        let (task, token) = start(pool.task().token(&parent));
        token.cancel();
        task.join().unwrap();
        start(pool.task().token(&parent).run_within(MOMENT))
            .0
            .join()
            .unwrap();
        assert!(!parent.is_cancelled());
    });
}

#[test]
fn cancelling_a_task_reaches_the_children_that_it_submitted_under_its_token() {
    fn descend(executor: Arc<dyn Executor>, levels: usize, bottom: Latch) {
        if levels == 0 {
            bottom.open();
            return wait_for_cancel();
        }
        let below = with!(executor => move || descend(executor, levels - 1, bottom));
        let token = CancelToken::current();
        executor
            .task()
            .token(&token)
            .submit(below)
            .unwrap()
            .join()
            .unwrap();
    }
    for threads in [1, 3] {
        on_each_route(threads, |executor, _| {
            let bottom = Latch::new();
            let top =
                executor.submit(with!(executor, bottom => move || descend(executor, 5, bottom)));
            let top = top.unwrap();
            bottom.wait();
            top.cancel();
            assert_matches!(top.join(), Ok(()));
        });
    }
}

#[test]
fn a_guard_fires_while_it_is_held_and_not_after() {
    let (token, held, withdrawn) = (CancelToken::new(), Probe::new(), Probe::new());
    let _before = token.on_cancel_guard(held.task());
    drop(token.on_cancel_guard(withdrawn.task()));
    withdrawn.assert_dropped_unrun(1);
    token.cancel();
    let _after = token.on_cancel_guard(held.task());
    assert_eq!((held.runs(), withdrawn.runs()), (2, 0));
}

#[test]
fn dropping_a_guard_waits_for_its_callback_on_another_thread() {
    watchdog(|| {
        let (token, started, ended) = (CancelToken::new(), Latch::new(), Latch::new());
        let guard = token.on_cancel_guard(with!(started, ended => move || {
            started.open();
            linger();
            ended.open();
        }));
        thread::scope(|scope| {
            scope.spawn(|| token.cancel());
            started.wait();
            drop(guard);
            assert!(ended.is_open());
        });
    });
}

#[test]
fn a_guard_dropped_while_other_callbacks_fire_neither_waits_for_them_nor_fires_later() {
    watchdog(|| {
        let (token, other, probe) = (CancelToken::new(), Gate::default(), Probe::new());
        token.on_cancel(other.task());
        let guard = token.on_cancel_guard(probe.task());
        token.on_cancel(other.task());
        thread::scope(|scope| {
            scope.spawn(|| token.cancel());
            other.started.wait_for(1);
            promptly(|| drop(guard));
            other.open();
        });
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_callback_may_drop_its_own_guard() {
    watchdog(|| {
        let (token, slot, ended) = (CancelToken::new(), Arc::new(Mutex::new(None)), Latch::new());
        let guard = token.on_cancel_guard(with!(slot, ended => move || {
            drop(slot.lock().unwrap().take());
            ended.open();
        }));
        *slot.lock().unwrap() = Some(guard);
        token.cancel();
        assert!(ended.is_open());
    });
}

#[test]
fn a_guard_can_be_dropped_after_its_callback_panicked() {
    watchdog(|| {
        let (token, fired) = (CancelToken::new(), Counter::new());
        let guards = [
            token.on_cancel_guard(boom),
            token.on_cancel_guard(counting(&fired)),
        ];
        token.cancel();
        thread::spawn(move || drop(guards)).join().unwrap();
        assert_eq!(fired.get(), 1);
    });
}

/// Runs `test` inside each number of nested callbacks, up to past where later ones are put off.
fn at_each_depth_of_callbacks(test: fn()) {
    fn descend(levels: usize, bottom: impl FnOnce() + Send + 'static) {
        let ready = Executors::inline().submit(|| ()).unwrap();
        match levels {
            0 => bottom(),
            _ => ready.on_done(move |_| descend(levels - 1, bottom)),
        }
    }
    watchdog(move || {
        for depth in 0..40 {
            let passed = Latch::new();
            descend(depth, with!(passed => move || (test(), passed.open()).1));
            assert!(passed.is_open(), "at depth {depth}");
        }
    });
}

#[test]
fn a_callback_may_wait_for_its_tasks_continuation_however_deep_that_task_runs() {
    at_each_depth_of_callbacks(|| {
        let (started, firing, continued) = (Latch::new(), Latch::new(), Latch::new());
        let (job, handle) = Job::with_handle(with!(started, continued => move || {
            CancelToken::current().on_cancel(with!(firing => move || {
                firing.open();
                continued.wait();
            }));
            started.open();
            firing.wait();
        }));
        let canceller = handle.canceller();
        let canceller = thread::spawn(move || (started.wait(), canceller.cancel()).1);
        handle.on_done(move |_| continued.open());
        job.run();
        assert_eq!(canceller.join().unwrap(), CancelOutcome::Signalled);
    });
}

#[test]
fn a_guards_callback_may_wait_for_a_continuation_however_deep_the_guard_is_dropped() {
    at_each_depth_of_callbacks(|| {
        let (token, firing) = (CancelToken::new(), Latch::new());
        let (promise, first) = TaskHandle::promise();
        let second = first.then_on(Executors::inline(), |()| ());
        let guard = token.on_cancel_guard(with!(firing => move || {
            firing.open();
            second.join().unwrap();
        }));
        let canceller = thread::spawn(move || token.cancel());
        firing.wait();
        promise.complete(Ok(()));
        drop(guard);
        canceller.join().unwrap();
    });
}
