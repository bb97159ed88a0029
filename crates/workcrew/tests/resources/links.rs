//! Continuations, tokens and time limits hold nothing of the tasks that have ended.

use workcrew::{TaskHandle, WorkerLocal};
use workcrew_testkit::prelude::*;

use crate::alone;
use crate::heap::{CACHE_BYTES, Growth, STRAY_BYTES};

const MILLION: usize = 1_000_000;

#[test]
fn a_chain_of_a_million_links_leaves_nothing_behind() {
    alone(|| {
        let (pool, growth) = (Executors::single(), Growth::from_now());
        let (promise, first) = TaskHandle::promise();
        let link = |before: TaskHandle<usize>, _| before.then_on(pool.spawner(), |count| count + 1);
        let last = (0..MILLION).fold(first, link);
        promise.complete(Ok(0));
        // The last handle is still held, and must not hold the links before it.
        assert!(last.wait_timeout(FOR_EVER));
        growth.assert_shrinks_to(CACHE_BYTES);
        assert_eq!(last.join().unwrap(), MILLION);
    });
}

#[test]
fn a_root_token_holds_nothing_of_a_million_tasks() {
    alone(|| {
        let (pool, root) = (Executors::fixed(2).unwrap(), CancelToken::new());
        let growth = Growth::from_now();
        (0..MILLION).for_each(|_| pool.task().token(&root).execute(|| ()).unwrap());
        assert!(pool.wait_idle(FOR_EVER));
        growth.assert_shrinks_to(CACHE_BYTES);
    });
}

/// Asserts that, once caches are warm, repeating `round` keeps less than a word each time.
#[track_caller]
fn assert_steady(round: impl Fn()) {
    (0..2_000).for_each(|_| round());
    let growth = Growth::from_now();
    (0..20_000).for_each(|_| round());
    growth.assert_shrinks_to(4 * STRAY_BYTES);
}

#[test]
fn a_root_token_holds_nothing_of_children_guards_and_tasks_that_never_ran() {
    alone(|| {
        let (root, keeper) = (CancelToken::new(), Keeper::new());
        assert_steady(|| {
            drop(root.child().child());
            drop(root.on_cancel_guard(|| ()));
            keeper.task().token(&root).submit(|| ()).unwrap().cancel();
            keeper.task().token(&root).execute(|| ()).unwrap();
            drop(keeper.take());
        });
    });
}

#[test]
fn a_task_holds_nothing_of_the_batches_and_scopes_that_it_has_finished() {
    alone(|| {
        on_worker(&Arc::new(Executors::single()), |pool| {
            assert_steady(|| drop(pool.try_invoke_all([|| Ok::<_, ()>(())])));
            pool.scope(|scope| assert_steady(|| scope.submit(|| ()).unwrap().join().unwrap()));
        });
    });
}

#[test]
fn time_limits_that_were_met_leave_nothing_behind() {
    alone(|| {
        let keeper = Keeper::new();
        assert_steady(|| {
            let task = keeper.task().start_within(HOUR).run_within(HOUR);
            let waiter = Polled::pending(task.submit(|| ()).unwrap());
            keeper.run_all();
            waiter.finish().unwrap();
        });
    });
}

#[test]
fn futures_that_are_given_up_leave_nothing_behind() {
    alone(|| {
        let pool = Executors::single();
        let _busy = occupy(&pool);
        assert_steady(|| drop(Polled::pending(pool.idle())));
        assert_steady(|| drop(Polled::pending(pool.drain_async(HOUR))));
    });
}

#[test]
fn dropped_worker_locals_leave_nothing_behind() {
    alone(|| {
        assert_steady(|| {
            WorkerLocal::new(|| Ok::<_, ()>([0_u8; 64]))
                .with(|_| ())
                .unwrap()
        })
    });
}
