//! Settings, capacities and policies.

use workcrew::policy::{Block, CallerRuns, DiscardOldest};
use workcrew::{Lane, ManualExecutor, Rejected};
use workcrew_testkit::prelude::*;

use crate::serial;

#[test]
fn a_zero_is_an_error_that_names_it() {
    for (builder, name) in [
        (serial().limit(0), "limit of 0"),
        (serial().rate(0, HOUR), "rate of 0"),
        (serial().rate(1, NOW), "period of 0"),
        (serial().capacity(0), "capacity of 0"),
        (serial().capacity_per_key(0), "capacity_per_key of 0"),
    ] {
        let error = builder.build(Executors::inline()).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
    assert!(Lane::new(Executors::inline()).set_limit(0).is_err());
}

#[test]
fn a_task_whose_turn_has_come_meets_the_pool_and_a_waiting_one_is_never_refused() {
    watchdog(|| {
        let pool = tiny_pool();
        let (lane, full) = (Lane::serial(pool.spawner()), saturate(&pool));
        assert_eq!(refusal(lane.execute(|| ())), RejectReason::Saturated);
        assert_eq!((lane.stats().accepted, lane.stats().rejected), (0, 1));
        let waits_for_pool = Polled::pending(lane.submit_async(|| 1));
        drop(full);
        assert_eq!(waits_for_pool.finish().unwrap().join().unwrap(), 1);

        let busy = occupy(&lane);
        let waiting = lane.submit(|| 2).unwrap();
        pool.execute(|| ()).unwrap();
        pool.shutdown();
        drop(busy);
        assert_eq!(waiting.join().unwrap(), 2);
    });
}

#[test]
fn the_pools_caller_runs_makes_an_outsider_wait_and_a_worker_hold_the_permit() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let (lane, log, full) = (Lane::serial(pool.spawner()), Log::new(), saturate(&pool));
        let outsider = thread::spawn(with!(lane => move || lane.submit(thread::current).unwrap()));
        wait_until("it waits", || pool.stats().waiting_submitters == 1);
        drop(full);
        let ran_on = outsider.join().unwrap().join().unwrap();
        assert!(ran_on.name().unwrap().starts_with("pool-"));
        assert!(pool.wait_idle(FOR_EVER));

        let spawner = pool.spawner();
        let worker = pool.submit(with!(lane, log => move || {
            spawner.execute(|| ()).unwrap();
            let first = with!(lane, log => move || {
                lane.execute(log.recorder(2)).unwrap();
                log.push(1);
            });
            lane.execute(first).unwrap();
            log.events()
        }));
        assert_eq!(worker.unwrap().join().unwrap(), [1]);
        assert!(lane.wait_idle(FOR_EVER));
        assert_eq!(log.events(), [1, 2]);
    });
}

#[test]
fn a_full_lane_blocks_outsiders_and_lets_workers_overflow() {
    on_each_route(2, |route, _| {
        for builder in [
            serial().policy(CallerRuns),
            serial().policy(Block::forever()),
        ] {
            let (lane, log) = (
                Arc::new(builder.capacity(1).build(route.clone()).unwrap()),
                Log::new(),
            );
            let own = with!(log => move |lane: &Arc<Lane>| {
                lane.execute_all((0..5).map(|n| log.recorder(n))).unwrap();
                lane.stats().queued
            });
            assert_eq!(on_worker(&lane, own), 5);
            for n in 5..200 {
                lane.execute(log.recorder(n)).unwrap();
                assert!(lane.stats().queued <= 2);
            }
            lane.close();
            assert!(log.events().into_iter().eq(0..200));
        }
    });
}

#[test]
fn a_submitter_waits_for_a_place_or_for_its_own_keys_turn() {
    let keeper = Arc::new(Keeper::new());
    let lanes = serial().capacity(1).build_keyed(keeper.clone()).unwrap();
    lanes.key('a').execute_all([|| (); 2]).unwrap();
    lanes.key('b').execute(|| ()).unwrap();
    let mut for_a = Polled::pending(lanes.key('a').submit_async(|| ()));
    let for_b = Polled::pending(lanes.key('b').submit_async(|| ()));
    let mut released = keeper.take();
    released.pop().unwrap().run();
    for_b.finish().unwrap();
    assert!(for_a.poll().is_pending());
    lanes.shutdown();
    assert_eq!(refusal(for_a.finish()), RejectReason::Shutdown);
}

#[test]
fn discard_oldest_evicts_from_the_full_key_or_else_the_oldest_of_all() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let builder = serial()
        .capacity(3)
        .capacity_per_key(2)
        .policy(DiscardOldest);
    let lanes = builder.build_keyed(manual.clone()).unwrap();
    for n in [10, 20, 30, 11, 21, 22, 23, 31] {
        lanes.key(n / 10).execute(log.recorder(n)).unwrap();
    }
    manual.run_until_idle();
    assert_eq!(
        (log.sorted(), lanes.stats().discarded),
        (vec![10, 20, 22, 23, 30, 31], 2)
    );
}

#[test]
fn discard_oldest_comes_back_to_a_key_once_its_less_urgent_tasks_have_gone() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let builder = Lane::builder().limit(2).capacity(4).policy(DiscardOldest);
    let lanes = builder.build_keyed(manual.clone()).unwrap();
    for key in [1, 1, 2, 2] {
        lanes.key(key).execute(|| ()).unwrap();
    }
    lanes
        .key(1)
        .task()
        .priority(1)
        .execute(log.recorder(10))
        .unwrap();
    for n in [11, 20, 21, 22, 23] {
        lanes.key(n / 10).execute(log.recorder(n)).unwrap();
    }
    manual.run_until_idle();
    assert_eq!(log.sorted(), [20, 21, 22, 23]);
}

#[test]
fn a_foreign_refusal_settles_each_waiting_handle() {
    let (keeper, closed) = (Arc::new(Keeper::new()), Latch::new());
    let lane = Lane::serial(FnExecutor(
        with!(keeper, closed => move |job| match closed.is_open() {
            true => Err(Rejected::new(job, RejectReason::Shutdown)),
            false => keeper.execute_job(job),
        }),
    ));
    let handles: Vec<_> = (0..20_000).map(|_| lane.submit(|| ()).unwrap()).collect();
    closed.open();
    keeper.run_all();
    for handle in handles.into_iter().skip(1) {
        assert_matches!(
            handle.join(),
            Err(TaskError::Rejected(RejectReason::Shutdown))
        );
    }
    assert!(lane.wait_idle(NOW));
    assert_balanced(&lane.stats());
}

#[test]
fn the_only_worker_never_blocks_on_a_full_lane_above_it() {
    on_each_route(1, |route, _| {
        on_worker(route, |route| {
            let builder = serial().capacity(1).policy(Block::forever());
            let lane = builder.build(route.clone()).unwrap();
            lane.execute_all([|| (); 5]).unwrap();
            lane.close();
            assert_eq!(lane.stats().completed, 5);
        });
    });
}

#[test]
fn a_full_lane_refuses_a_stage_that_follows_the_pools_task_but_not_its_own() {
    watchdog(|| {
        let (pool, gate) = (Executors::single(), Gate::default());
        let lane = Lane::builder().rate(1, HOUR).capacity(1);
        let lane = lane.build(pool.spawner()).unwrap();
        let own = lane.submit(gate.task()).unwrap();
        let after_own = own.then_on(lane.clone(), drop);
        let after_pools = pool.submit(|| ()).unwrap().then_on(lane.clone(), drop);
        lane.execute(|| ()).unwrap();
        gate.open();
        assert_matches!(
            after_pools.join(),
            Err(TaskError::Rejected(RejectReason::Saturated))
        );
        assert!(!after_own.is_finished());
        assert_eq!(lane.shutdown_now().len(), 2);
    });
}
