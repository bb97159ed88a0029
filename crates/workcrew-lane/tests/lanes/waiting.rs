//! Waiting for a lane, or for its tasks, from a worker beneath it.

use workcrew::policy::Block;
use workcrew::{Lane, ManualExecutor};
use workcrew_testkit::prelude::*;

use crate::serial;

const WAITS: [fn(&Lane); 4] = [
    |lane| assert!(lane.wait_idle(FOR_EVER)),
    |lane| lane.close(),
    |lane| assert!(lane.drain(FOR_EVER).is_empty()),
    |lane| {
        lane.shutdown();
        assert!(lane.await_termination(FOR_EVER));
    },
];

#[test]
fn the_only_worker_runs_the_lane_that_it_waits_for() {
    on_each_route(1, |route, _| {
        for wait in WAITS {
            for builder in [Lane::builder(), serial(), serial().rate(40, MOMENT)] {
                let order = on_worker(route, move |route| {
                    let (group, log) = (builder.build(route.clone()).unwrap(), Log::new());
                    group
                        .execute_all((0..100).map(|n| log.recorder(n)))
                        .unwrap();
                    wait(&group);
                    log.events()
                });
                assert!(order.into_iter().eq(0..100));
            }
        }
    });
}

#[test]
fn every_worker_can_wait_for_a_group_of_its_own() {
    on_each_executor(3, |pool| {
        let (arrived, ran) = (Counter::new(), Counter::new());
        let spawner = pool.dyn_spawner();
        let handler = with!(ran => move || {
            arrived.add();
            arrived.wait_for(3);
            let lanes = Lane::builder().build_keyed(Lane::new(spawner)).unwrap();
            for n in 0..200 {
                let (key, task) = (lanes.key(n % 50), counting(&ran));
                let parent = move || drop(key.submit_after(MOMENT, task).unwrap());
                lanes.key(n % 50).execute(parent).unwrap();
            }
            assert!(lanes.wait_idle(FOR_EVER));
        });
        let handles = vec![handler; 3].into_iter().map(|it| pool.submit(it));
        for handle in handles.collect::<Vec<_>>() {
            handle.unwrap().join().unwrap();
        }
        assert_eq!(ran.get(), 600);
    });
}

#[test]
fn a_group_on_the_waiters_own_lane_runs_on_its_turn() {
    on_each_executor(2, |pool| {
        let lane = Arc::new(Lane::serial(pool.dyn_spawner()));
        let order = on_worker(&lane, |lane| {
            let (group, log) = (Lane::new(lane.clone()), Log::new());
            lane.execute(log.recorder(0)).unwrap();
            group.execute_all([1, 2].map(|n| log.recorder(n))).unwrap();
            group.close();
            log.events()
        });
        assert_eq!(order, [1, 2]);
    });
}

#[test]
fn a_wait_with_a_time_out_runs_nothing() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            let group = Lane::new(pool.dyn_spawner());
            group.execute(boom).unwrap();
            assert!(!group.wait_idle(MOMENT) && !group.await_termination(MOMENT));
            assert_eq!(group.drain(MOMENT).len(), 1);
        });
    });
}

#[test]
fn a_wait_or_join_leaves_the_lanes_tasks_to_a_free_worker() {
    watchdog(|| {
        let pool = Arc::new(Executors::fixed(2).unwrap());
        run_together(&pool, 2);
        for joins in [true, false] {
            assert!(pool.wait_idle(FOR_EVER));
            on_worker(&pool, move |pool| {
                let lane = Lane::serial(pool.spawner());
                let first = lane.submit(thread_name).unwrap();
                match joins {
                    true => lane.submit(|| ()).unwrap().join().unwrap(),
                    false => lane.close(),
                }
                assert_ne!(first.join().unwrap(), thread_name());
            });
        }
    });
}

#[test]
fn a_joiner_runs_earlier_tasks_once_the_last_other_worker_is_taken() {
    watchdog(|| {
        let pool = Arc::new(Executors::fixed(2).unwrap());
        on_worker(&pool, |pool| {
            let (lane, gate, log) = (Lane::serial(pool.spawner()), Gate::default(), Log::new());
            // The other worker leaves the lane for this task, which is ahead of the lane's next.
            let (spawner, stuck) = (pool.spawner(), gate.task());
            let busy = occupy(&lane);
            lane.execute(move || spawner.execute(stuck).unwrap())
                .unwrap();
            lane.execute(log.recorder(1)).unwrap();
            drop(busy);
            lane.submit(log.recorder(2)).unwrap().join().unwrap();
            assert_eq!(log.events(), [1, 2]);
            gate.open();
        });
    });
}

#[test]
fn a_wait_for_the_first_result_reaches_through_a_lane_on_one_thread() {
    on_each_route(1, |route, _| {
        on_worker(route, |route| {
            let (lane, log) = (Lane::serial(route.clone()), Log::new());
            lane.execute(log.recorder("earlier")).unwrap();
            let tasks = [Err(1), Ok(2), Ok(3)].map(|result| move || result);
            assert_eq!(lane.invoke_any(tasks).unwrap(), 2);
            assert_eq!(log.events(), ["earlier"]);
            let results = lane.map_unordered(0..9, 3, |n| n);
            assert!(results.map(Result::unwrap).eq(0..9));
        });
    });
}

#[test]
fn closing_a_lane_on_a_manual_executor_runs_its_tasks() {
    watchdog(|| {
        let (manual, log) = (ManualExecutor::new(), Log::new());
        let lane = Lane::serial(manual.clone());
        manual.execute(log.recorder(0)).unwrap();
        lane.execute_all([1, 2].map(|n| log.recorder(n))).unwrap();
        lane.close();
        assert_eq!(log.events(), [1, 2]);
    });
}

#[test]
fn the_callback_of_a_cancelled_task_does_not_wait_for_its_own_lane() {
    on_each_executor(1, |pool| {
        let (lane, busy) = (Lane::serial(pool.dyn_spawner()), occupy(&pool));
        let (handle, log) = (lane.submit(|| ()).unwrap(), Log::new());
        let canceller = handle.canceller();
        handle.on_done(with!(lane, log => move |_| log.push(lane.wait_idle(FOR_EVER))));
        canceller.cancel();
        assert_eq!(log.events(), [false]);
        drop(busy);
    });
}

#[test]
fn the_destructor_of_an_unwanted_result_can_join_its_lane() {
    on_each_executor(2, |pool| {
        let (lane, ran) = (Lane::serial(pool.dyn_spawner()), Counter::new());
        let busy = occupy(&lane);
        let flush =
            with!(lane, ran => move || lane.submit(counting(&ran)).unwrap().join().unwrap());
        drop((lane.submit(|| Defer::new(flush)).unwrap(), busy));
        assert!(lane.wait_idle(FOR_EVER));
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn a_lent_turn_keeps_the_limit_when_a_rate_beneath_holds_its_task_back() {
    on_each_executor(4, |pool| {
        let api = Lane::builder().rate(3, MOMENT * 10);
        let lane = Arc::new(Lane::serial(api.build(pool.dyn_spawner()).unwrap()));
        let peak = on_worker(&lane, |lane| {
            let inside = Concurrency::default();
            lane.scope(|scope| {
                for _ in 0..12 {
                    scope.execute(|| inside.during(linger)).unwrap();
                }
            });
            inside.peak()
        });
        assert_eq!(peak, 1);
    });
}

#[test]
fn an_on_cancel_callback_does_not_wait_for_the_lane_that_waits_for_it() {
    for canceller in ["the lane", "an outsider", "a worker"] {
        on_each_executor(2, move |pool| {
            let (lane, started) = (Lane::serial(pool.dyn_spawner()), Latch::new());
            let task = lane.submit(with!(lane, started => move || {
                let token = CancelToken::current();
                token.on_cancel(move || lane.close());
                started.open();
                token.sleep(FOR_EVER).unwrap_err();
            }));
            let task = task.unwrap();
            started.wait();
            let handle = task.canceller();
            match canceller {
                "the lane" => assert!(lane.shutdown_now().is_empty()),
                "an outsider" => _ = handle.cancel(),
                _ => _ = on_worker(&pool, move |_| handle.cancel()),
            }
            task.join().unwrap();
            assert!(lane.await_termination(FOR_EVER));
        });
    }
}

#[test]
fn a_lane_behind_a_pointer_is_waited_for_in_the_same_way() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            let group = Arc::new(Lane::new(pool.dyn_spawner()));
            group.execute(|| ()).unwrap();
            assert!(group.wait_idle(FOR_EVER));
        });
    });
}

#[test]
fn a_join_finishes_when_the_turn_is_with_a_submitter_that_waits_for_the_joiners_pool() {
    watchdog(|| {
        let (pool, gate) = (tiny_pool_with(Block::forever()), Gate::default());
        let (lane, log) = (Lane::serial(pool.spawner()), Log::new());
        let joiner = with!(lane, gate, log => move || {
            gate.pass();
            lane.submit(log.recorder(2)).unwrap().join().unwrap();
        });
        pool.execute(joiner).unwrap();
        gate.started.wait_for(1);
        pool.execute(|| ()).unwrap();
        let outsider = thread::spawn(with!(lane, log => move || lane.execute(log.recorder(1))));
        wait_until("it has the turn", || lane.stats().queued == 1);
        gate.open();
        outsider.join().unwrap().unwrap();
        pool.close();
        assert_eq!(log.events(), [1, 2]);
    });
}
