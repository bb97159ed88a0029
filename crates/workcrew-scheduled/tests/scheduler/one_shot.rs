//! Timers that run once: when, in what order, and on which thread.

use std::error::Error;
use std::io;

use workcrew_core::{RejectReason, TaskError, prelude::*};
use workcrew_testkit::prelude::*;

const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn five_delays_on_two_threads_all_run_and_none_early() {
    with_rig(threads(2), |rig| {
        let schedule = |_| rig.schedule(seconds(3), rig.diary.task()).unwrap();
        let timers: Vec<_> = (0..5).map(schedule).collect();
        rig.advance(seconds(3) - Duration::from_nanos(1));
        assert_eq!((rig.diary.starts().len(), rig.pending()), (0, 5));
        rig.advance(Duration::from_nanos(1));
        assert!(timers.iter().all(|timer| timer.is_finished()));
        assert_eq!(rig.diary.starts(), [3; 5]);
        assert_eq!((rig.stats().largest_threads, rig.pending()), (2, 0));
    });
}

#[test]
fn nothing_starts_early_on_the_system_clock() {
    watchdog(|| {
        let scheduler = threads(2).build().unwrap();
        let start = Instant::now();
        let due = |index: u32| start + MILLISECOND * (index * 37 % 100) / 10;
        let schedule = |index| scheduler.schedule_at(due(index), Instant::now).unwrap();
        let timers: Vec<_> = (0..100).map(schedule).collect();
        for (index, timer) in (0..).zip(timers) {
            assert!(timer.join().unwrap() >= due(index));
        }
    });
}

#[test]
fn order_is_by_due_time_and_then_by_submission() {
    with_rig(threads(1), |rig| {
        let order = Log::new();
        for (label, delay) in [3, 1, 2, 1, 3, 1].into_iter().enumerate() {
            rig.schedule(seconds(delay), order.recorder(label)).unwrap();
        }
        rig.advance(HOUR);
        assert_eq!(order.events(), [1, 3, 5, 2, 0, 4]);
    });
}

#[test]
fn a_plain_task_is_due_at_once_and_takes_its_turn_among_timers() {
    with_rig(threads(1), |rig| {
        let (gate, order) = (Gate::default(), Log::new());
        let past = rig.diary.clock.now();
        rig.advance(HOUR);
        rig.execute(gate.task()).unwrap();
        gate.started.wait_for(1);
        rig.schedule(NOW, order.recorder(1)).unwrap();
        rig.execute(order.recorder(2)).unwrap();
        rig.schedule(NOW, order.recorder(3)).unwrap();
        rig.schedule_at(past, order.recorder(0)).unwrap();
        assert_eq!((rig.pending(), rig.stats().queued), (0, 4));
        gate.open();
        assert!(rig.wait_idle(FOR_EVER));
        assert_eq!(order.events(), [0, 1, 2, 3]);
    });
}

#[test]
fn an_earlier_timer_is_not_held_up_by_a_later_one() {
    watchdog(|| {
        for count in 1..=3 {
            let scheduler = threads(count).build().unwrap();
            let _later = [HOUR; 3].map(|delay| scheduler.schedule(delay, || ()).unwrap());
            for _ in 0..5 {
                let earlier = scheduler.schedule(MILLISECOND, || ()).unwrap();
                earlier.join().unwrap();
            }
        }
    });
}

#[test]
fn a_due_timer_waits_only_for_a_free_worker() {
    watchdog(|| {
        let (scheduler, gate) = (threads(4).build().unwrap(), Gate::default());
        for delay in [1, 1, 2, 3] {
            let timer = scheduler.schedule(delay * MILLISECOND, gate.task());
            timer.unwrap();
        }
        gate.started.wait_for(4);
        gate.open();
    });
}

#[test]
fn no_more_run_at_once_than_there_are_threads() {
    with_rig(threads(2), |rig| {
        let inside = std::sync::Arc::new(Concurrency::default());
        for _ in 0..200 {
            let inside = inside.clone();
            let task = move || inside.during(std::thread::yield_now);
            rig.schedule(seconds(1), task).unwrap();
        }
        rig.advance(seconds(1));
        assert!(inside.peak() <= 2);
        assert_eq!(rig.stats().completed, 200);
    });
}

#[test]
fn huge_delays_neither_panic_nor_disturb_the_rest() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let huge = [FOR_EVER, FOR_EVER / 2, FOR_EVER / 4, seconds(1 << 40)];
        let far = huge.map(|delay| scheduler.schedule(delay, || ()).unwrap());
        let rare = scheduler.schedule_at_fixed_rate(NOW, FOR_EVER, || ());
        let slow = scheduler.schedule_with_fixed_delay(NOW, FOR_EVER, || ());
        let soon = scheduler.schedule(MILLISECOND, || 7).unwrap();
        assert_eq!(soon.join().unwrap(), 7);
        assert_eq!((scheduler.pending(), scheduler.stats().completed), (6, 3));
        assert_eq!(far[0].due_in(), FOR_EVER);
        assert!(far.iter().all(|timer| timer.due_in() > HOUR));
        drop(scheduler);
        far.into_iter().for_each(assert_cancelled);
        assert_cancelled(rare.unwrap());
        assert_cancelled(slow.unwrap());
    });
}

#[test]
fn due_in_counts_down_to_zero() {
    with_rig(threads(1), |rig| {
        let timer = rig.schedule(seconds(10), || ()).unwrap();
        assert_eq!(timer.due_in(), seconds(10));
        rig.advance(seconds(4));
        assert_eq!(timer.due_in(), seconds(6));
        assert!(!timer.wait_timeout(NOW));
        rig.advance(HOUR);
        assert_eq!(timer.due_in(), NOW);
        assert!(timer.wait_timeout(NOW));
    });
}

#[test]
fn a_handle_can_be_awaited() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let timer = scheduler.schedule(MILLISECOND, || 7).unwrap();
        assert_eq!(futures::executor::block_on(timer).unwrap(), 7);
    });
}

#[test]
fn a_panic_goes_to_the_handle_and_costs_no_thread() {
    with_rig(threads(1).name("timer"), |rig| {
        let failed = rig.schedule(NOW, boom).unwrap().join();
        assert!(matches!(failed, Err(TaskError::Panicked(_))));
        let name = || std::thread::current().name().map(str::to_owned);
        let name = rig.schedule(NOW, name).unwrap().join().unwrap();
        assert_eq!(name.as_deref(), Some("timer-1"));
    });
}

#[test]
fn the_only_worker_can_join_a_timer_and_runs_it_no_earlier() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let spawner = scheduler.spawner();
        let due = Instant::now() + 5 * MILLISECOND;
        let outer = scheduler.submit(move || spawner.schedule_at(due, Instant::now)?.join());
        assert!(outer.unwrap().join().unwrap().unwrap() >= due);
    });
}

#[test]
fn a_worker_that_joins_a_timer_follows_the_manual_clock() {
    with_rig(threads(1), |rig| {
        let inner = rig.schedule(HOUR, rig.diary.task()).unwrap();
        let joining = Latch::new();
        let announce = joining.clone();
        let outer = rig.submit(move || {
            announce.open();
            inner.join()
        });
        joining.wait();
        rig.advance(HOUR);
        assert_eq!(rig.diary.starts(), [3600]);
        outer.unwrap().join().unwrap().unwrap();
    });
}

#[test]
fn hooks_count_the_wait_from_the_due_time() {
    watchdog(|| {
        let (waits, seen) = std::sync::mpsc::channel();
        let settings = threads(1).before_execute(move |task| {
            waits.send((task.queue_wait(), Instant::now())).unwrap();
        });
        let scheduler = settings.build().unwrap();
        let due = Instant::now() + 10 * MILLISECOND;
        scheduler.schedule_at(due, || ()).unwrap();
        let (wait, started) = seen.recv().unwrap();
        assert!(wait <= started - due, "{wait:?}");
    });
}

#[test]
fn with_no_thread_to_be_had_the_task_comes_back() {
    let no_threads = threads(1).thread_factory(|_, _| Err(io::Error::other("none left")));
    with_rig(no_threads, |rig| {
        let runs = Counter::new();
        let counter = runs.clone();
        let refused = rig.schedule(NOW, move || counter.add()).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::SpawnFailed);
        assert_eq!(refused.source().unwrap().to_string(), "none left");
        assert_eq!((runs.get(), rig.stats().rejected), (0, 1));
        refused.into_task().run();
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn zero_threads_is_an_error() {
    let error = threads(0).build().unwrap_err().to_string();
    assert!(error.contains('0'), "{error}");
}
