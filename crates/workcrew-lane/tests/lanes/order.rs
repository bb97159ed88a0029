//! Order, limits, rates and joins.

use std::task::{Context, Wake, Waker};

use workcrew::{Lane, ManualExecutor};
use workcrew_testkit::prelude::*;

use crate::{on_each_lane, serial};

#[test]
fn tasks_run_one_at_a_time_in_order_whatever_ends_them() {
    on_each_lane(3, |lane| {
        let (log, inside) = (Log::new(), Arc::new(Concurrency::default()));
        let busy = occupy(&lane);
        let panics = lane.submit(boom).unwrap();
        assert_eq!(
            lane.submit(boom).unwrap().cancel(),
            CancelOutcome::Prevented
        );
        drop(busy);
        for n in 0..500 {
            lane.execute(with!(log, inside => move || inside.during(|| log.push(n))))
                .unwrap();
        }
        lane.submit(|| ()).unwrap().join().unwrap();
        assert_matches!(panics.join(), Err(TaskError::Panicked(_)));
        assert_eq!((log.events(), inside.peak()), ((0..500).collect(), 1));
    });
}

#[test]
fn racing_submitters_keep_their_order_and_every_limit() {
    on_each_route(3, |route, _| {
        let outer = Lane::builder().limit(2).build(route.clone()).unwrap();
        let keyed = Lane::builder().build_keyed(outer.clone()).unwrap();
        let inside = Arc::new(Concurrency::default());
        let logs = race(4, |key| {
            let log = Log::new();
            for n in 0..300 {
                let task = with!(log, inside => move || inside.during(|| log.push(n)));
                keyed.key(key).execute(task).unwrap();
            }
            log
        });
        assert!(keyed.wait_idle(FOR_EVER));
        assert!(logs.iter().all(|log| log.events().into_iter().eq(0..300)));
        assert!(inside.peak() <= 2);
        assert_eq!(
            (keyed.stats().accepted, outer.stats().completed),
            (1200, 1200)
        );
    });
}

#[test]
fn a_busy_lane_goes_to_the_back_of_the_pool() {
    on_each_executor(1, |pool| {
        let (lane, log, busy) = (Lane::serial(pool.dyn_spawner()), Log::new(), occupy(&pool));
        lane.execute_all([1, 3, 4].map(|n| log.recorder(n)))
            .unwrap();
        pool.execute(log.recorder(2)).unwrap();
        assert_eq!((pool.stats().queued, lane.stats().queued), (2, 3));
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(
            (log.events(), pool.stats().completed),
            (vec![1, 2, 3, 4], 5)
        );
    });
}

#[test]
fn the_rate_counts_real_starts_and_keys_are_forgotten_a_period_later() {
    let (manual, key) = (ManualExecutor::new(), Arc::new(0));
    let lanes = Lane::builder()
        .limit(9)
        .rate(2, HOUR)
        .build_keyed(manual.clone())
        .unwrap();
    lanes.key(key.clone()).execute_all([|| (); 3]).unwrap();
    assert_eq!(manual.pending(), 2);
    manual.advance(HOUR - MOMENT);
    assert_eq!(lanes.stats().completed, 2);
    manual.advance(HOUR);
    assert_eq!((lanes.stats().completed, Arc::strong_count(&key)), (3, 2));
    manual.advance(MOMENT);
    assert_eq!(Arc::strong_count(&key), 1);
}

#[test]
fn joins_finish_on_one_thread() {
    on_each_lane(1, |lane| {
        let order = on_worker(&lane, |lane| {
            let log = Log::new();
            lane.execute(log.recorder("earlier")).unwrap();
            lane.submit(log.recorder("joined")).unwrap().join().unwrap();
            log.events()
        });
        assert_eq!(order, ["joined"]);
    });
    on_each_executor(1, |pool| {
        let lane = Lane::serial(Lane::serial(pool.dyn_spawner()));
        let order = on_worker(&pool, move |_| {
            let log = Log::new();
            lane.execute_all([1, 2].map(|n| log.recorder(n))).unwrap();
            lane.submit(log.recorder(3)).unwrap().join().unwrap();
            log.events()
        });
        assert_eq!(order, [1, 2, 3]);
    });
}

#[test]
fn a_rate_or_delay_is_never_lent() {
    on_each_executor(1, |pool| {
        let start = Instant::now();
        let lane = Arc::new(
            serial()
                .rate(1, MOMENT * 5)
                .build(pool.dyn_spawner())
                .unwrap(),
        );
        on_worker(&lane, move |lane| {
            let second = lane.submit(Instant::now).unwrap().join().unwrap();
            let late = lane
                .submit_after(MOMENT * 10, Instant::now)
                .unwrap()
                .join()
                .unwrap();
            assert!(second - start >= MOMENT * 5 && late - second >= MOMENT * 10);
        });
    });
}

#[test]
fn a_long_backlog_on_the_inline_executor_needs_little_stack() {
    watchdog(|| {
        let (lane, ran) = (
            Lane::serial(Lane::serial(Executors::inline())),
            Counter::new(),
        );
        let fill =
            with!(lane, ran => move || lane.execute_all(vec![counting(&ran); 50_000]).unwrap());
        lane.execute(fill).unwrap();
        assert_eq!(ran.get(), 50_000);
        assert!(lane.wait_idle(NOW));
    });
}

#[test]
fn a_task_finds_the_handle_of_the_one_before_settled() {
    /// It runs after the turn has passed on, and dawdles until the next task has been claimed.
    struct Dawdle(Arc<ThreadPoolExecutor>);
    impl Wake for Dawdle {
        fn wake(self: Arc<Self>) {
            wait_until("the next task is claimed", || self.0.stats().queued == 0);
            linger();
        }
    }
    watchdog(|| {
        let (pool, gate) = (Arc::new(Executors::fixed(2).unwrap()), Gate::default());
        let lane = serial().capacity(1).build(pool.spawner()).unwrap();
        let first = lane.submit(gate.task()).unwrap();
        let second = lane.submit(move || first.is_finished()).unwrap();
        let third = std::pin::pin!(lane.submit_async(|| ()));
        let waker = Waker::from(Arc::new(Dawdle(pool.clone())));
        assert!(third.poll(&mut Context::from_waker(&waker)).is_pending());
        gate.open();
        assert!(second.join().unwrap());
    });
}

#[test]
fn a_callback_does_not_hold_up_the_next_task() {
    on_each_lane(2, |lane| {
        let (busy, next_ran, done) = (occupy(&lane), Latch::new(), Latch::new());
        let callback = with!(next_ran, done => move |_| (next_ran.wait(), done.open()).1);
        lane.submit(|| ()).unwrap().on_done(callback);
        lane.execute(move || next_ran.open()).unwrap();
        drop(busy);
        done.wait();
    });
}

#[test]
fn a_quiet_key_waits_for_one_task_of_each_flooded_key() {
    on_each_executor(1, |pool| {
        let lanes = Lane::builder().build_keyed(pool.dyn_spawner()).unwrap();
        let (log, busy) = (Log::new(), occupy(&pool));
        for key in [1, 2].repeat(100).into_iter().chain([3]) {
            lanes.key(key).execute(log.recorder(key)).unwrap();
        }
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(log.events()[..3], [1, 2, 3]);
    });
}
