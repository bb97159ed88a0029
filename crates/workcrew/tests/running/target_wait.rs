//! Queues that are bounded in time.

use workcrew::policy::{Block, DiscardOldest};
use workcrew::{ConfigError, Executor, Lane, ManualExecutor, ThreadPoolBuilder};
use workcrew_testkit::prelude::*;

use crate::only;

const TARGET: Duration = Duration::from_millis(5);

/// Queues a task behind the busy workers, and lets it wait for the target.
fn fall_behind(executor: &impl Executor) -> workcrew::TaskHandle<()> {
    let oldest = executor.try_submit(|| ()).unwrap();
    thread::sleep(TARGET);
    oldest
}

/// Runs `test` on one thread with a target, on the unbounded queue and on each bounded one.
fn on_each_queue(test: fn(ThreadPoolBuilder)) {
    watchdog(move || test(sized(1, 1).target_queue_wait(TARGET)));
    on_every_queue(move |queue| test(queue.pool(1, 1, 1000).target_queue_wait(TARGET)));
}

#[test]
fn a_pool_that_is_behind_refuses_and_drops_nothing() {
    on_each_queue(|builder| {
        let pool = builder.build().unwrap();
        let (busy, oldest) = (occupy(&pool), fall_behind(&pool));
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        drop(busy);
        oldest.join().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().rejected, 1);
    });
}

#[test]
fn a_burst_is_cut_by_the_time_that_earlier_tasks_took() {
    watchdog(|| {
        let pool = sized(1, 1).target_queue_wait(TARGET * 10).build().unwrap();
        pool.submit(|| thread::sleep(TARGET))
            .unwrap()
            .join()
            .unwrap();
        let _busy = occupy(&pool);
        let accepted = (0..100).filter(|_| pool.execute(|| ()).is_ok()).count();
        assert!((1..=11).contains(&accepted), "{accepted}");
    });
}

#[test]
fn a_pool_that_is_behind_grows_first() {
    watchdog(|| {
        let pool = sized(1, 2).target_queue_wait(TARGET).build().unwrap();
        let (_busy, _) = (occupy(&pool), fall_behind(&pool));
        let _also_busy = occupy(&pool);
        assert_eq!(pool.stats().threads, 2);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
    });
}

#[test]
fn a_blocked_submitter_is_woken_by_an_end_or_a_cancel() {
    on_each_queue(|builder| {
        let pool = builder.policy(Block::forever()).build().unwrap();
        for cancels in [false, true] {
            let (busy, oldest) = (Gate::holding(&pool, 1), fall_behind(&pool));
            thread::scope(|scope| {
                scope.spawn(|| pool.execute(|| ()).unwrap());
                wait_until("it blocks", || pool.stats().waiting_submitters == 1);
                match cancels {
                    true => _ = oldest.cancel(),
                    false => busy.open(),
                }
            });
            busy.open();
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

#[test]
fn blocked_submitters_and_futures_all_get_in() {
    on_each_queue(|builder| {
        let builder = builder.target_queue_wait(Duration::from_nanos(1));
        let pool = builder.policy(Block::forever()).build().unwrap();
        let submit = |racer| match racer % 2 {
            0 => pool.submit(|| ()).unwrap(),
            _ => futures::executor::block_on(pool.submit_async(|| ())).unwrap(),
        };
        race(4, |racer| (0..200).for_each(|_| drop(submit(racer))));
        pool.close();
        assert_eq!(pool.stats().completed, 800);
    });
}

#[test]
fn discard_oldest_makes_room_in_a_pool_that_is_behind() {
    on_each_queue(|builder| {
        let pool = builder.policy(DiscardOldest).build().unwrap();
        let (busy, oldest) = (occupy(&pool), fall_behind(&pool));
        let newest = pool.submit(|| ()).unwrap();
        assert_matches!(oldest.join(), Err(TaskError::Discarded));
        drop(busy);
        newest.join().unwrap();
    });
}

#[test]
fn a_running_pool_can_be_given_a_target_and_then_another() {
    watchdog(|| {
        let pool = sized(1, 1).build().unwrap();
        let set = |target| pool.reconfigure(&only(|it| it.target_queue_wait = Some(target)));
        let _busy = occupy(&pool);
        pool.execute(|| ()).unwrap();
        set(TARGET).unwrap();
        thread::sleep(TARGET);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        set(FOR_EVER).unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(set(NOW), Err(ConfigError::ZeroTargetQueueWait));
        assert_eq!(pool.config().target_queue_wait, Some(FOR_EVER));
    });
}

#[test]
fn a_target_that_could_have_no_effect_is_refused() {
    let error = hand_off(1, 1).target_queue_wait(TARGET).build().err();
    assert_eq!(error, Some(ConfigError::TargetQueueWaitWithoutQueue));
    let lane = Lane::builder().target_queue_wait(NOW);
    let error = lane.build(ManualExecutor::new()).err();
    assert_eq!(error, Some(ConfigError::ZeroTargetQueueWait));
}

#[test]
fn keys_are_judged_one_by_one_under_an_own_or_an_inherited_target() {
    watchdog(|| {
        let (plain, timed) = (sized(2, 2), sized(2, 2).target_queue_wait(TARGET));
        let own = Lane::builder().target_queue_wait(TARGET);
        for (pool, lanes) in [(plain, own), (timed, Lane::builder())] {
            let pool = pool.build().unwrap();
            let lanes = lanes.build_keyed(pool.spawner()).unwrap();
            let hot = lanes.key("hot");
            let (busy, oldest) = (occupy(&hot), fall_behind(&hot));
            assert_eq!(refusal(hot.execute(|| ())), RejectReason::Saturated);
            lanes.key("quiet").submit(|| ()).unwrap().join().unwrap();
            thread::scope(|scope| {
                scope.spawn(|| futures::executor::block_on(hot.submit_async(|| ())).unwrap());
                wait_until("it waits", || lanes.stats().waiting_submitters == 1);
                drop(busy);
            });
            oldest.join().unwrap();
        }
    });
}

#[test]
fn a_lane_without_a_limit_bounds_its_tasks_in_the_pool() {
    watchdog(|| {
        let pool = sized(1, 1).build().unwrap();
        let lane = Lane::builder().target_queue_wait(TARGET);
        let lane = lane.build(pool.spawner()).unwrap();
        let (_busy, _) = (occupy(&lane), fall_behind(&lane));
        assert_eq!(refusal(lane.execute(|| ())), RejectReason::Saturated);
        pool.execute(|| ()).unwrap();
    });
}

#[test]
fn a_lane_takes_as_many_as_its_rate_can_start_in_time() {
    let lane = Lane::builder().rate(1, seconds(1));
    let lane = lane.target_queue_wait(seconds(10));
    let lane = lane.build(ManualExecutor::new()).unwrap();
    let accepted = (0..100).filter(|_| lane.execute(|| ()).is_ok()).count();
    assert!((11..=12).contains(&accepted), "{accepted}");
}
