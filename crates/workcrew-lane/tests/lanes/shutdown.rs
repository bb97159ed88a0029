//! Closing a lane, and the pool beneath it.

use workcrew::{Lane, ManualExecutor};
use workcrew_testkit::prelude::*;

use crate::serial;

#[test]
fn shutdown_cancels_timers_and_runs_waiting_tasks_at_their_rate() {
    for of_pool in [true, false] {
        on_each_executor(2, move |pool| {
            let outer = Lane::new(pool.dyn_spawner());
            let lane = serial().rate(1, MOMENT).build(outer.clone()).unwrap();
            let (timer, start) = (lane.submit_after(HOUR, || ()).unwrap(), Instant::now());
            lane.execute_all([|| (); 5]).unwrap();
            assert!(!pool.wait_idle(MOMENT));
            if of_pool {
                pool.close()
            } else {
                outer.close()
            }
            assert!(start.elapsed() >= MOMENT * 4);
            assert!(lane.await_termination(FOR_EVER));
            assert_matches!(timer.join(), Err(TaskError::Cancelled));
            assert_eq!(refusal(lane.execute(|| ())), RejectReason::Shutdown);
            assert_eq!((lane.stats().completed, pool.is_shutdown()), (5, of_pool));
        });
    }
}

#[test]
fn shutdown_now_returns_released_waiting_and_delayed_jobs() {
    for of_pool in [true, false] {
        on_each_executor(1, move |pool| {
            let lane = Lane::builder().limit(2).build(pool.dyn_spawner()).unwrap();
            let (started, log) = (Latch::new(), Log::new());
            let running = lane.submit(with!(started => move || {
                // A token that is first asked for during the stop ends the task too early.
                let token = CancelToken::current();
                started.open();
                token.sleep(FOR_EVER).unwrap_err();
            }));
            started.wait();
            lane.submit_after(HOUR, log.recorder(4)).unwrap();
            lane.execute_all([1, 2, 3].map(|n| log.recorder(n)))
                .unwrap();
            let jobs = if of_pool {
                pool.shutdown_now()
            } else {
                lane.shutdown_now()
            };
            running.unwrap().join().unwrap();
            assert!(lane.await_termination(FOR_EVER) && pool.wait_idle(FOR_EVER));
            jobs.into_iter().for_each(Job::run);
            assert_eq!(
                (log.events(), lane.stats().discarded),
                (vec![1, 2, 3, 4], 4)
            );
        });
    }
}

#[test]
fn a_drain_refuses_outsiders_and_waits_for_children_and_timers() {
    for of_pool in [true, false] {
        on_each_executor(2, move |pool| {
            let (lane, ran) = (Lane::serial(pool.dyn_spawner()), Counter::new());
            let busy = occupy(&lane);
            let parent =
                with!(lane, ran => move || lane.submit_after(MOMENT, counting(&ran)).unwrap());
            lane.submit(parent).unwrap();
            let drain = if of_pool {
                pool.drain_async(HOUR)
            } else {
                lane.drain_async(HOUR)
            };
            let drain = Polled::pending(drain);
            assert_eq!(refusal(lane.execute(|| ())), RejectReason::Shutdown);
            drop(busy);
            assert!(drain.finish().is_empty());
            assert_eq!(ran.get(), 1);
        });
    }
}

#[test]
fn dropping_a_lane_loses_no_task_even_with_the_pool_that_it_owns() {
    watchdog(|| {
        let (pool, ran) = (Executors::fixed(2).unwrap(), Counter::new());
        let lane = Lane::serial(pool.spawner());
        let busy = occupy(&lane);
        lane.execute(counting(&ran)).unwrap();
        drop((lane, busy));
        ran.wait_for(1);

        let lane = serial().rate(1, MOMENT).build(Lane::new(pool)).unwrap();
        lane.execute_all(vec![counting(&ran); 5]).unwrap();
        drop(lane);
        assert_eq!(ran.get(), 6);
    });
}

#[test]
fn dropping_a_manual_executor_discards_the_tasks_of_its_lanes() {
    for lane_goes_first in [true, false] {
        let (manual, probe) = (ManualExecutor::new(), Probe::new());
        let lane = Lane::serial(Lane::new(manual.clone()));
        let submit = |delay| lane.submit_after(delay, probe.task()).unwrap();
        let handles = [NOW, NOW, HOUR].map(submit);
        match lane_goes_first {
            true => drop((lane, manual)),
            false => drop((manual, lane)),
        }
        probe.assert_dropped_unrun(3);
        for handle in handles {
            assert_matches!(handle.join(), Err(TaskError::Discarded));
        }
    }
}

#[test]
fn the_closure_of_a_cancelled_task_can_close_its_lane_and_its_pool() {
    on_each_executor(1, |pool| {
        let (lane, ran) = (Lane::serial(pool.dyn_spawner()), Counter::new());
        let busy = occupy(&lane);
        let close = with!(lane, pool => move || {
            drop(busy);
            lane.close();
            pool.close();
        });
        let handle = lane.submit(owning(Defer::new(close))).unwrap();
        lane.execute(counting(&ran)).unwrap();
        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn a_pools_drain_lets_its_tasks_stage_wait_for_a_full_lane() {
    watchdog(|| {
        let (pool, turn, first) = (
            Executors::fixed(2).unwrap(),
            Gate::default(),
            Gate::default(),
        );
        let lane = Lane::builder().limit(1).capacity(1);
        let lane = lane.policy(workcrew::policy::Block::forever());
        let lane = lane.build(pool.spawner()).unwrap();
        lane.execute(turn.task()).unwrap();
        let in_the_way = lane.submit(|| ()).unwrap();
        let stage = pool.submit(first.task()).unwrap().then_on(lane, |()| 7);
        let afterwards = pool.submit(|| ()).unwrap();
        let drain = Polled::pending(pool.drain_async(FOR_EVER));
        first.open();
        // The only free worker takes this once it has left the stage in line.
        afterwards.join().unwrap();
        // An outsider makes the room, and so submits the stage.
        in_the_way.cancel();
        turn.open();
        assert_eq!(stage.join().unwrap(), 7);
        assert!(drain.finish().is_empty());
    });
}
