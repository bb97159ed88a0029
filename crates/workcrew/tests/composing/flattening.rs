//! `TaskHandle::flatten`.

use workcrew::{ManualExecutor, TaskHandle};
use workcrew_testkit::prelude::*;

use crate::routes::{HOUR, MOMENT, Route, on_each_scheduler};

/// Either is enough for recursion to overflow the stack, and for quadratic time to meet the watchdog.
const DEEP: u32 = if cfg!(debug_assertions) {
    20_000
} else {
    100_000
};

/// Each task returns the handle of the rest of the chain.
fn nested_right(route: &Route, depth: u32, last: TaskHandle<u32>) -> TaskHandle<u32> {
    if depth == 0 {
        return last;
    }
    let rest = with!(route => move || nested_right(&route, depth - 1, last));
    TaskHandle::flatten(route.submit(rest).unwrap())
}

/// Each step comes after the whole of the chain so far, and adds one.
fn nested_left(route: &Route, depth: u32, first: TaskHandle<u32>) -> TaskHandle<u32> {
    (0..depth).fold(first, |chain, _| {
        let step = with!(route => move |n| route.submit(move || n + 1).unwrap());
        TaskHandle::flatten(chain.then_on(route.clone(), step))
    })
}

#[test]
fn the_handle_gives_the_inner_result_or_either_error() {
    on_each_scheduler(|route, _| {
        let flat = |inner: fn() -> u32| {
            let outer = with!(route => move || route.submit_after(MOMENT, inner).unwrap());
            TaskHandle::flatten(route.submit(outer).unwrap()).join()
        };
        assert_eq!(flat(|| 7).unwrap(), 7);
        assert_matches!(flat(|| fail("inner")), Err(TaskError::Panicked(_)));
        let outer = route.submit(|| fail::<TaskHandle<()>>("outer")).unwrap();
        assert_matches!(
            TaskHandle::flatten(outer).join(),
            Err(TaskError::Panicked(_))
        );
    });
}

#[test]
fn the_only_worker_can_join_through_it() {
    on_each_scheduler(|route, _| {
        let result = on_worker(route, |route| {
            let chain = nested_right(route, 20, route.submit_after(MOMENT, || 1).unwrap());
            nested_left(route, 20, chain).join()
        });
        assert_eq!(result.unwrap(), 21);
    });
}

#[test]
fn a_cancel_that_finds_the_outer_task_running_reaches_the_inner_one() {
    on_each_scheduler(|route, _| {
        let started = Latch::new();
        let outer = with!(route, started => move || {
            started.open();
            wait_for_cancel();
            route.submit_after(HOUR, || ()).unwrap()
        });
        let flat = TaskHandle::flatten(route.submit(outer).unwrap());
        started.wait();
        assert_eq!(flat.cancel(), CancelOutcome::Signalled);
        assert_matches!(flat.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn dropping_it_cancels_only_if_the_outer_handle_would() {
    let manual = ManualExecutor::new();
    let outer =
        || manual.submit(with!(manual => move || manual.submit_after(HOUR, || ()).unwrap()));
    let handles = [outer().unwrap(), outer().unwrap().cancel_on_drop()].map(TaskHandle::flatten);
    manual.run_until_idle();
    assert_eq!(manual.pending(), 2);
    drop(handles);
    assert_eq!(manual.pending(), 1);
}

#[test]
fn a_handle_that_is_flattened_into_itself_can_be_cancelled() {
    watchdog(|| {
        let (promise, outer) = TaskHandle::promise();
        let flat: TaskHandle<()> = TaskHandle::flatten(outer);
        let canceller = flat.canceller();
        promise.complete(Ok(flat));
        assert_eq!(canceller.cancel(), CancelOutcome::Prevented);
    });
}

#[test]
fn a_task_that_joins_a_handle_which_stands_for_itself_is_told() {
    watchdog(|| {
        let (pool, log) = (Executors::single(), Log::new());
        let (promise, outer) = TaskHandle::promise();
        let flat: TaskHandle<()> = TaskHandle::flatten(outer);
        let join = with!(log => move || log.push(matches!(flat.join(), Err(TaskError::Deadlock))));
        promise.complete(Ok(pool.submit(join).unwrap()));
        pool.close();
        assert_eq!(log.events(), [true]);
    });
}

#[test]
fn deep_chains_need_no_stack_even_for_the_only_worker() {
    for (nest, expected) in [(nested_right as fn(&_, _, _) -> _, 0), (nested_left, DEEP)] {
        watchdog(move || {
            let pool: Route = Arc::new(Executors::single());
            let join = move |pool: &Route| nest(pool, DEEP, pool.submit(|| 0).unwrap()).join();
            assert_eq!(on_worker(&pool, join).unwrap(), expected);
        });
    }
}

#[test]
fn a_cancel_reaches_the_far_end_of_a_deep_chain() {
    for nest in [nested_right, nested_left] {
        watchdog(move || {
            let manual = ManualExecutor::new();
            let route: Route = Arc::new(manual.clone());
            let chain = nest(&route, DEEP, manual.submit_after(HOUR, || 0).unwrap());
            manual.run_until_idle();
            assert_eq!(chain.cancel(), CancelOutcome::Prevented);
            assert_matches!(chain.join(), Err(TaskError::Cancelled));
            assert_eq!(manual.pending(), 0);
        });
    }
}
