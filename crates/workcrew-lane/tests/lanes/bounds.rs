//! What bounds a lane: its own capacity, or else its parent's.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use workcrew::policy::{Block, CallerRuns, DiscardOldest};
use workcrew::{ConfigError, Executor, Lane, LaneBuilder, ManualExecutor};
use workcrew_testkit::prelude::*;

use crate::serial;

/// How many tasks the executor takes before it is full, up to a thousand.
fn fill(executor: &impl Executor) -> usize {
    (0..1000)
        .take_while(|_| executor.try_execute(|| ()).is_ok())
        .count()
}

#[test]
fn each_key_inherits_the_pools_capacity_and_blocks_as_it_does() {
    watchdog(|| {
        let pool = Executors::bounded(1, 5).unwrap();
        let (keys, busy) = (
            Lane::builder().build_keyed(pool.spawner()).unwrap(),
            occupy(&pool),
        );
        assert_eq!(fill(&keys.key("hot")), 1 + 5);
        let blocked = thread::spawn(with!(keys => move || keys.key("hot").execute(|| ())));
        wait_until("it waits", || keys.stats().waiting_submitters == 1);
        assert_eq!(fill(&keys.key("quiet")), 1 + 5);
        drop(busy);
        blocked.join().unwrap().unwrap();
        keys.close();
        assert_eq!(keys.stats().completed, 13);
    });
}

#[test]
fn the_default_policy_keeps_a_time_out_and_otherwise_refuses() {
    watchdog(|| {
        for pool in [
            tiny_pool_with(Block::timeout(MOMENT)),
            tiny_pool(),
            tiny_pool_with(DiscardOldest),
        ] {
            let (lane, _busy) = (Lane::serial(pool.spawner()), occupy(&pool));
            assert_eq!(fill(&lane), 2);
            assert_eq!(refusal(lane.execute(|| ())), RejectReason::Saturated);
        }
    });
}

#[test]
fn a_bound_is_inherited_through_a_group_and_follows_a_resize() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let (lane, busy) = (Lane::serial(Lane::new(pool.spawner())), occupy(&pool));
        assert_eq!(fill(&lane), 2);
        pool.set_queue_capacity(4).unwrap();
        assert_eq!(fill(&lane), 3);
        let blocked = thread::spawn(with!(lane => move || lane.execute(|| ())));
        wait_until("it waits", || lane.stats().waiting_submitters == 1);
        drop(busy);
        blocked.join().unwrap().unwrap();
    });
}

#[test]
fn an_inherited_bound_leaves_out_timers_and_the_pools_own_workers() {
    watchdog(|| {
        let pool = tiny_pool();
        let lane = Lane::serial(pool.spawner());
        (0..10).for_each(|_| drop(lane.submit_after(HOUR, || ()).unwrap()));
        let fed = pool.submit(with!(lane => move || fill(&lane)));
        assert_eq!(fed.unwrap().join().unwrap(), 1000);
    });
}

#[test]
fn nothing_is_inherited_from_an_unbounded_parent_or_after_opting_out() {
    watchdog(|| {
        let (unbounded, bounded) = (Executors::fixed(1).unwrap(), tiny_pool());
        let _busy = [occupy(&unbounded), occupy(&bounded)];
        assert_eq!(fill(&Lane::serial(unbounded.spawner())), 1000);
        assert_eq!(
            fill(
                &serial()
                    .capacity(usize::MAX)
                    .build(bounded.spawner())
                    .unwrap()
            ),
            1000
        );
    });
}

#[test]
fn a_capacity_counts_the_tasks_of_distinct_keys_in_the_pools_queue() {
    watchdog(|| {
        let pool = Executors::fixed(4).unwrap();
        let keys = Lane::builder()
            .capacity(10)
            .build_keyed(pool.spawner())
            .unwrap();
        let gate = Gate::default();
        let taken = (0..1000).take_while(|&key| keys.key(key).execute(gate.task()).is_ok());
        assert_eq!(taken.count(), 4 + 10);
        gate.open();
    });
}

#[test]
fn discard_oldest_reaches_into_the_pools_queue() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let keys = Lane::builder().capacity(2).policy(DiscardOldest);
        let (keys, busy) = (keys.build_keyed(pool.spawner()).unwrap(), occupy(&pool));
        let tasks = [1, 2, 3, 4, 5].map(|key| keys.key(key).submit(move || key).unwrap());
        drop(busy);
        assert_eq!(
            tasks.map(|task| task.join().ok()),
            [None, None, Some(3), Some(4), Some(5)]
        );
        close_and_audit(&pool);
    });
}

#[test]
fn a_worker_that_feeds_a_full_lane_keeps_its_capacity() {
    for threads in [1, 4] {
        watchdog(move || {
            let pool = Executors::fixed(threads).unwrap();
            let lane = serial().capacity(10).policy(Block::forever());
            let lane = lane.build(pool.spawner()).unwrap();
            let queued_after_one_more = with!(lane => move |_| {
                lane.execute(|| ()).unwrap();
                lane.stats().queued
            });
            let most = pool.submit(move || (0..2000).map(queued_after_one_more).max());
            assert!(most.unwrap().join().unwrap() <= Some(1 + 10));
            lane.close();
            assert_eq!(lane.stats().completed, 2000);
        });
    }
}

#[test]
fn actors_that_keep_a_pool_full_let_an_outsider_in() {
    fn step(lane: Lane, stopped: Arc<AtomicBool>) {
        if !stopped.load(SeqCst) {
            _ = lane.clone().execute(move || step(lane, stopped));
        }
    }
    for actors in [6, 7, 50] {
        watchdog(move || {
            let (pool, stopped) = (
                Executors::bounded(2, 4).unwrap(),
                Arc::<AtomicBool>::default(),
            );
            (0..actors).for_each(|_| step(Lane::serial(pool.spawner()), stopped.clone()));
            pool.execute(move || stopped.store(true, SeqCst)).unwrap();
            assert!(pool.wait_idle(FOR_EVER));
        });
    }
}

#[test]
fn futures_that_are_not_polled_do_not_stop_a_lane() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let lane = serial()
            .capacity(1)
            .policy(Block::forever())
            .build(pool.spawner())
            .unwrap();
        let busy = occupy(&lane);
        lane.execute(|| ()).unwrap();
        let ran = Counter::new();
        let idle: Vec<_> = (0..500)
            .map(|_| Polled::pending(lane.submit_async(counting(&ran))))
            .collect();
        drop(busy);
        (0..10).for_each(|_| lane.submit(|| ()).unwrap().join().unwrap());
        assert_eq!(ran.get(), 0);
        idle.into_iter()
            .for_each(|future| drop(future.finish().unwrap()));
        ran.wait_for(500);
    });
}

#[test]
fn a_period_that_never_ends_is_an_error() {
    let build = |builder: LaneBuilder| builder.build(ManualExecutor::new());
    let error = build(Lane::builder().rate(1, FOR_EVER)).unwrap_err();
    assert_matches!(error, ConfigError::EndlessRatePeriod { .. });
    let lane = build(Lane::builder()).unwrap();
    assert_eq!(lane.set_rate(1, FOR_EVER), Err(error));
    assert_eq!(lane.set_rate(0, HOUR), Err(ConfigError::ZeroRate));
    assert_eq!(lane.set_rate(1, NOW), Err(ConfigError::ZeroRatePeriod));
}

#[test]
fn lanes_nest_128_deep_and_refuse_beyond_that() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let deepest = (1..128).fold(Lane::serial(pool.spawner()), |lane, _| Lane::serial(lane));
        let tasks = [1, 2].map(|n| deepest.submit(move || n).unwrap());
        assert_eq!(tasks.map(|task| task.join().unwrap()), [1, 2]);
        let error = Lane::builder().build(deepest.clone()).unwrap_err();
        assert_matches!(error, ConfigError::NestedTooDeep { limit: 128, .. });
        let too_deep = (0..4000).fold(deepest, |lane, _| Lane::new(lane));
        assert_eq!(refusal(too_deep.execute(|| ())), RejectReason::Shutdown);
        too_deep.close();
    });
}
