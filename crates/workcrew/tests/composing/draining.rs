//! Shutting down while the executor's own tasks finish what they began.

use futures::executor::block_on;
use workcrew::policy::Block;
use workcrew::{CancelReason, Executor};
use workcrew_testkit::prelude::*;

/// Submits a task that submits two more, down to `levels`.
fn tree(executor: &Arc<dyn Executor>, levels: u32, runs: &Counter) {
    let node = with!(executor, runs => move || {
        runs.add();
        (0..2).filter(|_| levels > 1).for_each(|_| tree(&executor, levels - 1, &runs));
    });
    executor.execute(node).unwrap();
}

#[test]
fn a_tree_finishes_and_then_the_executor_terminates() {
    for threads in [1, 3] {
        on_each_route(threads, |executor, pool| {
            let runs = Counter::new();
            tree(executor, 9, &runs);
            assert!(pool.drain(FOR_EVER).is_empty());
            assert_eq!(runs.get(), 511);
            assert!(pool.is_terminated());
            assert!(pool.drain(NOW).is_empty());
        });
    }
}

#[test]
fn a_tree_finishes_on_a_pool_that_it_fills() {
    watchdog(|| {
        let (pool, runs) = (Executors::bounded(2, 1).unwrap(), Counter::new());
        tree(&pool.dyn_spawner(), 9, &runs);
        assert!(pool.drain(HOUR).is_empty());
        assert_eq!(runs.get(), 511);
    });
}

#[test]
fn outsiders_are_refused_from_the_call_while_own_tasks_go_on() {
    on_each_route(1, |executor, pool| {
        let (busy, runs) = (occupy(executor), Counter::new());
        tree(executor, 9, &runs);
        let draining = pool.drain_async(HOUR);
        assert_eq!(refusal(executor.execute(|| ())), RejectReason::Shutdown);
        let stranger =
            Executors::single().submit(with!(executor => move || executor.execute(|| ())));
        assert_eq!(
            refusal(stranger.unwrap().join().unwrap()),
            RejectReason::Shutdown
        );

        let draining = Polled::pending(draining);
        drop(busy);
        assert!(draining.finish().is_empty());
        assert_eq!((runs.get(), pool.is_terminated()), (511, true));
    });
}

#[test]
fn continuations_callbacks_and_batches_count_as_the_executors_own() {
    on_each_route(1, |executor, pool| {
        let (busy, runs) = (occupy(executor), Counter::new());
        let first = executor.submit(|| 0).unwrap();
        let last = (0..100).fold(first, |before, _| {
            before.then_on(executor.clone(), |n| n + 1)
        });
        let callback = with!(executor, runs => move |_| tree(&executor, 2, &runs));
        executor.submit(|| ()).unwrap().on_done(callback);
        let batch = executor
            .submit(with!(executor => move || executor.map(0..9, 2, |n| n).flatten().count()));
        let draining = pool.drain_async(FOR_EVER);
        drop(busy);
        assert!(block_on(draining).is_empty());
        assert_eq!(
            (
                last.join().unwrap(),
                batch.unwrap().join().unwrap(),
                runs.get()
            ),
            (100, 9, 3)
        );
    });
}

#[test]
fn a_pool_still_grows_for_tasks_that_need_each_other() {
    on_each_executor(3, |pool| {
        let gate = Gate::default();
        let parent =
            pool.submit(with!(pool, gate => move || (gate.pass(), run_together(&pool, 2))));
        let draining = pool.drain_async(FOR_EVER);
        gate.open();
        assert!(block_on(draining).is_empty());
        parent.unwrap().join().unwrap();
    });
}

#[test]
fn outsiders_that_wait_for_room_are_refused_too() {
    watchdog(|| {
        let pool = tiny_pool_with(Block::forever());
        let (_full, waiter) = (saturate(&pool), Polled::pending(pool.submit_async(|| ())));
        thread::scope(|scope| {
            let blocked = scope.spawn(|| pool.execute(|| ()));
            linger();
            let _draining = pool.drain_async(HOUR);
            assert_eq!(refusal(waiter.finish()), RejectReason::Shutdown);
            assert_eq!(refusal(blocked.join().unwrap()), RejectReason::Shutdown);
        });
    });
}

#[test]
fn a_racing_submission_is_refused_or_run() {
    for _ in 0..20 {
        on_each_executor(2, |pool| {
            let runs = Counter::new();
            let accepted = race(3, |racer| match racer {
                0 => pool.drain(FOR_EVER).len(),
                _ => (0..100)
                    .filter(|_| pool.execute(counting(&runs)).is_ok())
                    .count(),
            });
            assert_eq!((accepted[0], accepted[1] + accepted[2]), (0, runs.get()));
        });
    }
}

#[test]
fn the_time_out_returns_the_queued_jobs_and_does_not_wait_for_a_stuck_task() {
    let drains: [fn(&dyn Pool) -> Vec<Job>; 3] = [
        |pool| pool.drain(NOW),
        |pool| pool.drain(MOMENT),
        |pool| block_on(pool.drain_async(MOMENT)),
    ];
    for drain in drains {
        on_each_executor(1, move |pool| {
            let gate = Gate::default();
            let stuck = pool.submit(with!(pool, gate => move || {
                gate.pass();
                (CancelToken::current().reason(), refusal(pool.execute(|| ())))
            }));
            gate.started.wait_for(1);
            let queued = pool.submit(|| 7).unwrap();
            let unrun = promptly(|| drain(&*pool));
            assert_eq!((unrun.len(), pool.is_terminated()), (1, false));
            unrun.into_iter().for_each(Job::run);
            assert_eq!(queued.join().unwrap(), 7);
            gate.open();
            let seen = stuck.unwrap().join().unwrap();
            assert_eq!(seen, (Some(CancelReason::Shutdown), RejectReason::Shutdown));
        });
    }
}

#[test]
fn the_time_out_of_a_drain_that_nobody_polls_still_passes() {
    on_each_executor(1, |pool| {
        pool.execute(wait_for_cancel).unwrap();
        let _unpolled = pool.drain_async(MOMENT);
        assert!(pool.await_termination(PATIENCE / 4));
    });
}

#[test]
fn dropping_a_drain_withdraws_the_time_out_but_not_the_drain() {
    on_each_executor(1, |pool| {
        let (busy, queued) = (occupy(&pool), pool.submit(|| 7).unwrap());
        let (timeout, start) = (Duration::from_millis(30), Instant::now());
        drop(pool.drain_async(timeout));
        // On a loaded machine the time-out can pass before the drop.
        let withdrawn = start.elapsed() < timeout;
        assert!(!(queued.wait_timeout(2 * timeout) && withdrawn));
        drop(busy);
        assert!(pool.await_termination(FOR_EVER));
        assert!(queued.join().is_ok() || !withdrawn);
    });
}

#[test]
fn a_drain_outlives_its_executor() {
    on_every_executor!(|| {
        let pool: Pool = builder!(1)
            .on_drop(workcrew::OnDrop::Detach)
            .build()
            .unwrap();
        let (busy, queued) = (occupy(&pool), pool.submit(|| 7).unwrap());
        let draining = Polled::pending(pool.drain_async(HOUR));
        drop((pool, busy));
        assert!(draining.finish().is_empty());
        assert_eq!(queued.join().unwrap(), 7);
    });
}

#[test]
fn a_worker_that_drains_its_own_pool_does_not_wait_for_itself() {
    on_each_executor(1, |pool| {
        assert!(on_worker(&pool, |pool| pool.drain(FOR_EVER).is_empty()));
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn a_drain_after_shutdown_does_not_reopen_the_executor() {
    on_each_executor(1, |pool| {
        let late = on_worker(&pool, |pool| {
            pool.shutdown();
            let _draining = pool.drain_async(HOUR);
            pool.execute(|| ())
        });
        assert_eq!(refusal(late), RejectReason::Shutdown);
    });
}

#[test]
fn a_timer_that_a_timer_sets_still_runs_and_a_series_ends() {
    with_rig(threads(1), |rig| {
        let (spawner, note) = (rig.spawner(), rig.diary.task());
        rig.schedule(seconds(1), move || {
            spawner.schedule(seconds(1), note).unwrap()
        })
        .unwrap();
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        let draining = Polled::pending(rig.drain_async(FOR_EVER));
        assert_eq!(refusal(rig.schedule(NOW, || ())), RejectReason::Shutdown);
        rig.tick_until(2);
        assert!(draining.finish().is_empty());
        assert_eq!(rig.diary.starts(), [2]);
        assert_cancelled(series);
    });
}
