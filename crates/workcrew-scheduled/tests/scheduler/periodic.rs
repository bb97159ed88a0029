//! Tasks that repeat: their grids, missed ticks and panics.

use workcrew_core::TaskError;
use workcrew_scheduled::{MissedTicks, PeriodicPanic, ScheduleError};
use workcrew_testkit::prelude::*;

const PERIOD: Duration = seconds(10);

#[test]
fn fixed_rate_counts_from_the_last_due_time() {
    for policy in [MissedTicks::Skip, MissedTicks::CatchUp, MissedTicks::Delay] {
        with_rig(threads(2).missed_ticks(policy), |rig| {
            let task = rig.diary.slow_at_first(seconds(4));
            let series = rig.schedule_at_fixed_rate(seconds(5), PERIOD, task);
            rig.tick_until(38);
            assert_eq!(rig.diary.starts(), [5, 15, 25, 35]);
            assert_eq!(series.unwrap().due_in(), seconds(7));
        });
    }
}

#[test]
fn fixed_delay_counts_from_the_last_end() {
    with_rig(threads(2), |rig| {
        let task = rig.diary.slow_at_first(seconds(4));
        rig.schedule_with_fixed_delay(seconds(5), PERIOD, task)
            .unwrap();
        rig.tick_until(40);
        assert_eq!(rig.diary.starts(), [5, 19, 29, 39]);
    });
}

#[test]
fn ticks_missed_during_a_long_run_follow_the_policy() {
    let cases: [(_, &[u64]); 3] = [
        (MissedTicks::Skip, &[10, 35, 40, 50]),
        (MissedTicks::CatchUp, &[10, 35, 35, 40, 50]),
        (MissedTicks::Delay, &[10, 35, 45, 55]),
    ];
    for (policy, starts) in cases {
        with_rig(threads(2).missed_ticks(policy), move |rig| {
            let task = rig.diary.slow_at_first(seconds(25));
            rig.schedule_at_fixed_rate(PERIOD, PERIOD, task).unwrap();
            rig.tick_until(55);
            assert_eq!(rig.diary.starts(), starts, "{policy:?}");
        });
    }
}

#[test]
fn ticks_that_the_clock_jumps_over_follow_the_policy() {
    let cases: [(_, &[u64]); 3] = [
        (MissedTicks::Skip, &[35, 40, 50]),
        (MissedTicks::CatchUp, &[35, 35, 35, 40, 50]),
        (MissedTicks::Delay, &[35, 45, 55]),
    ];
    for (policy, starts) in cases {
        with_rig(threads(2).missed_ticks(policy), move |rig| {
            rig.schedule_at_fixed_rate(PERIOD, PERIOD, rig.diary.task())
                .unwrap();
            rig.advance(seconds(35));
            rig.tick_until(55);
            assert_eq!(rig.diary.starts(), starts, "{policy:?}");
        });
    }
}

#[test]
fn a_late_start_within_the_period_keeps_the_grid() {
    with_rig(threads(1).missed_ticks(MissedTicks::Delay), |rig| {
        rig.schedule_at_fixed_rate(PERIOD, PERIOD, rig.diary.task())
            .unwrap();
        rig.advance(seconds(13));
        rig.tick_until(30);
        assert_eq!(rig.diary.starts(), [13, 20, 30]);
    });
}

#[test]
fn runs_never_overlap_and_each_is_counted() {
    with_rig(threads(4).missed_ticks(MissedTicks::CatchUp), |rig| {
        let inside = Arc::new(Concurrency::default());
        let watched = inside.clone();
        let task = move || watched.during(std::thread::yield_now);
        rig.schedule_at_fixed_rate(seconds(1), seconds(1), task)
            .unwrap();
        rig.advance(seconds(500));
        let stats = rig.stats();
        assert_eq!((stats.completed, stats.queued), (500, 1));
        assert_eq!((inside.peak(), stats.accepted, rig.pending()), (1, 501, 1));
    });
}

#[test]
fn a_series_keeps_time_on_the_system_clock() {
    watchdog(|| {
        let scheduler = threads(2).build().unwrap();
        let (period, start) = (Duration::from_millis(1), Instant::now());
        let (times, runs) = std::sync::mpsc::channel();
        let task = move || _ = times.send(Instant::now());
        scheduler
            .schedule_at_fixed_rate(period, period, task)
            .unwrap();
        for (number, time) in (1..=10).zip(&runs) {
            assert!(time >= start + number * period);
        }
    });
}

#[test]
fn a_series_that_is_always_due_lets_other_tasks_run() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let period = Duration::from_nanos(1);
        scheduler
            .schedule_at_fixed_rate(NOW, period, || ())
            .unwrap();
        scheduler.submit(|| ()).unwrap().join().unwrap();
        let timer = scheduler.schedule(Duration::from_millis(1), || ());
        timer.unwrap().join().unwrap();
    });
}

#[test]
fn a_panic_stops_the_series_and_settles_its_handle() {
    let (reported, dropped) = (Counter::new(), Latch::new());
    let report = reported.clone();
    with_rig(threads(1).on_panic(move |_| report.add()), move |rig| {
        let mut hold = holding(&dropped);
        let task = move || {
            hold();
            boom();
        };
        let series = rig.schedule_at_fixed_rate(PERIOD, PERIOD, task).unwrap();
        rig.tick_until(50);
        assert!(dropped.is_open());
        match series.join() {
            Err(TaskError::Panicked(panic)) => assert_eq!(panic.message(), Some("boom")),
            other => panic!("{other:?}"),
        }
        assert_eq!((reported.get(), rig.stats().panicked), (1, 1));
        assert_eq!(rig.pending(), 0);
    });
}

#[test]
fn a_series_can_go_on_after_a_panic_with_its_state() {
    let reported = Counter::new();
    let report = reported.clone();
    let settings = threads(1).periodic_panic(PeriodicPanic::Continue);
    with_rig(settings.on_panic(move |_| report.add()), move |rig| {
        let mut runs = 0;
        let task = move || {
            runs += 1;
            if runs % 2 == 1 {
                boom();
            }
        };
        let series = rig.schedule_at_fixed_rate(PERIOD, PERIOD, task).unwrap();
        rig.tick_until(50);
        let stats = rig.stats();
        assert_eq!((reported.get(), stats.panicked, stats.completed), (3, 3, 2));
        assert!(!series.is_finished());
    });
}

#[test]
fn a_zero_period_is_an_error_that_hands_the_task_back() {
    with_rig(threads(1), |rig| {
        let refusals = [
            rig.schedule_at_fixed_rate(PERIOD, NOW, rig.diary.task()),
            rig.schedule_with_fixed_delay(PERIOD, NOW, rig.diary.task()),
        ];
        for (ran, refusal) in refusals.into_iter().enumerate() {
            let error = refusal.unwrap_err();
            assert!(matches!(error, ScheduleError::ZeroPeriod(_)));
            assert!(error.to_string().contains("above zero"));
            assert_eq!(rig.diary.starts().len(), ran);
            error.into_task().run();
        }
        assert_eq!((rig.diary.starts().len(), rig.stats().accepted), (2, 0));
    });
}

#[test]
fn the_only_worker_can_join_a_series() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let spawner = scheduler.spawner();
        let mut runs = 0;
        let task = move || {
            runs += 1;
            if runs == 3 {
                boom();
            }
        };
        let outer = scheduler.submit(move || {
            let series = spawner.schedule_at_fixed_rate(NOW, Duration::from_millis(1), task);
            series.unwrap().join()
        });
        let ending = outer.unwrap().join().unwrap();
        assert!(matches!(ending, Err(TaskError::Panicked(_))));
    });
}
