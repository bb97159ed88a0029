//! A worker never waits for itself.

use std::sync::{Arc, Weak};

use workcrew::{CancelOutcome, Executors, TaskError};
use workcrew_testkit::prelude::*;

#[test]
fn on_a_worker_the_waits_are_false_at_once_and_close_only_shuts_down() {
    on_every_executor!(|| {
        let pool = Arc::new(builder!(1).build().unwrap());
        let own = pool.clone();
        let answers = pool.submit(move || {
            let idle = own.wait_idle(FOR_EVER);
            own.close();
            [idle, own.await_termination(FOR_EVER), own.is_shutdown()]
        });
        assert_eq!(answers.unwrap().join().unwrap(), [false, false, true]);
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn the_last_hooks_do_not_wait_either() {
    // With no thread, `on_terminated` runs on the thread that shuts the pool down.
    for tasks in [0, 1] {
        on_every_executor!(move || {
            let answers = Log::new();
            let pool = Arc::new_cyclic(|pool: &Weak<Pool>| {
                let (pool, answers) = (pool.clone(), answers.clone());
                let hook = move || {
                    let pool = pool.upgrade().unwrap();
                    pool.close();
                    answers.push([pool.await_termination(FOR_EVER), pool.wait_idle(FOR_EVER)]);
                };
                let builder = builder!(1).on_thread_stop(hook.clone());
                builder.on_terminated(hook).build().unwrap()
            });
            (0..tasks).for_each(|_| pool.execute(|| ()).unwrap());
            let threads = pool.stats().threads;
            pool.close();
            assert_eq!(answers.events(), vec![[false; 2]; threads + 1]);
        });
    }
}

#[test]
fn a_worker_does_wait_for_another_pool() {
    on_every_executor!(|| {
        let (outer, inner) = (builder!(1).build().unwrap(), builder!(1).build().unwrap());
        inner.execute(linger).unwrap();
        let answers = outer.submit(move || {
            let idle = inner.wait_idle(FOR_EVER);
            inner.close();
            [idle, inner.is_terminated()]
        });
        assert_eq!(answers.unwrap().join().unwrap(), [true; 2]);
    });
}

#[test]
fn the_last_owner_may_be_a_task_and_the_backlog_still_runs() {
    on_every_executor!(|| {
        let (ended, runs) = (Counter::new(), Counter::new());
        let pool = Arc::new(builder!(1).on_terminated(counting(&ended)).build().unwrap());
        let gate = Gate::holding(&pool, 1);
        pool.execute(owning(pool.clone())).unwrap();
        (0..3).for_each(|_| pool.execute(counting(&runs)).unwrap());
        drop(pool);
        gate.open();
        ended.wait_for(1);
        assert_eq!(runs.get(), 3);
    });
}

#[test]
fn the_last_owner_may_be_an_unclaimed_result() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let pool = Arc::new(builder!(1).on_terminated(counting(&ended)).build().unwrap());
        let (gate, result) = (Gate::holding(&pool, 1), pool.clone());
        drop(pool.submit(move || result).unwrap());
        drop(pool);
        gate.open();
        ended.wait_for(1);
    });
}

#[test]
fn the_last_owner_may_be_a_task_that_is_cancelled() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let pool = Arc::new(builder!(1).on_terminated(counting(&ended)).build().unwrap());
        let gate = Gate::holding(&pool, 1);
        // The gate opens as the captures drop, so the drop of the pool has something to wait for.
        let captures = (
            workcrew_testkit::Defer::new(move || gate.open()),
            pool.clone(),
        );
        let handle = pool.submit(owning(captures)).unwrap();
        drop(pool);
        assert!(matches!(handle.cancel(), CancelOutcome::Prevented));
        assert!(matches!(handle.join(), Err(TaskError::Cancelled)));
        ended.wait_for(1);
    });
}

#[test]
fn the_last_owner_may_be_a_thread_local_of_a_retiring_worker() {
    watchdog(|| {
        let (ended, dropped) = (Counter::new(), Latch::new());
        let builder = sized(0, 1).keep_alive(MOMENT / 10);
        let pool = Arc::new(builder.on_terminated(counting(&ended)).build().unwrap());
        let (spawner, announce) = (pool.spawner(), dropped.clone());
        let last_act = move || {
            drop(pool);
            announce.open();
        };
        spawner.execute(|| at_thread_exit(last_act)).unwrap();
        dropped.wait();
        ended.wait_for(1);
    });
}

#[test]
fn a_thread_local_destructor_may_close_the_pool_that_is_being_closed() {
    on_every_executor!(|| {
        let (pool, closes) = (Arc::new(builder!(1).build().unwrap()), Counter::new());
        let (own, note) = (pool.clone(), counting(&closes));
        let last_act = move || {
            own.close();
            note();
        };
        pool.execute(|| at_thread_exit(last_act)).unwrap();
        pool.close();
        assert_eq!(closes.get(), 1);
    });
}

#[test]
fn a_task_may_stop_its_own_pool_at_once() {
    watchdog(|| {
        let executor = Arc::new(Executors::single());
        let (gate, own) = (Gate::holding(&executor, 1), executor.clone());
        let returned = executor.submit(move || own.shutdown_now().len()).unwrap();
        (0..3).for_each(|_| executor.execute(boom).unwrap());
        gate.open();
        assert_eq!(returned.join().unwrap(), 3);
        assert!(executor.await_termination(FOR_EVER));
    });
}
