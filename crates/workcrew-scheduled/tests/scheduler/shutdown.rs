//! What each way of closing does to timers.

use workcrew_core::{CancelOutcome, RejectReason, TaskError};
use workcrew_scheduled::{ManualClock, ScheduleError};
use workcrew_testkit::prelude::*;

#[test]
fn by_default_timers_outlive_shutdown_and_series_do_not() {
    with_rig(threads(2), |rig| {
        let once = rig.schedule(HOUR, || 7).unwrap();
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, rig.diary.task());
        rig.shutdown();
        assert_cancelled(series.unwrap());
        assert!(!once.is_finished() && !rig.await_termination(NOW));
        rig.advance(HOUR);
        assert_eq!(once.join().unwrap(), 7);
        assert!(rig.await_termination(FOR_EVER));
        assert_eq!(rig.diary.starts(), []);
    });
}

#[test]
fn close_waits_for_a_timer_on_the_system_clock() {
    watchdog(|| {
        let scheduler = threads(2).build().unwrap();
        let due = Instant::now() + Duration::from_millis(5);
        let timers = [(); 3].map(|()| scheduler.schedule_at(due, Instant::now).unwrap());
        scheduler.close();
        for timer in timers {
            assert!(timer.is_finished() && timer.join().unwrap() >= due);
        }
    });
}

#[test]
fn shutdown_can_cancel_the_timers_that_are_not_yet_due() {
    with_rig(threads(1).run_timers_after_shutdown(false), |rig| {
        let gate = Gate::default();
        rig.execute(gate.task()).unwrap();
        let due = rig.schedule(NOW, || 7).unwrap();
        let later = rig.schedule(HOUR, || ()).unwrap();
        rig.shutdown();
        assert_cancelled(later);
        gate.open();
        assert_eq!(due.join().unwrap(), 7);
        assert!(rig.await_termination(FOR_EVER));
    });
}

#[test]
fn a_series_can_outlive_shutdown_until_it_is_cancelled() {
    with_rig(threads(2).repeat_after_shutdown(true), |rig| {
        let series = rig.schedule_at_fixed_rate(seconds(1), seconds(1), rig.diary.task());
        rig.shutdown();
        rig.tick_until(3);
        assert_eq!(rig.diary.starts(), [1, 2, 3]);
        assert!(!rig.is_terminated());
        series.unwrap().cancel();
        assert!(rig.await_termination(FOR_EVER));
    });
}

#[test]
fn a_series_that_is_running_at_shutdown_ends_after_that_run() {
    with_rig(threads(1), |rig| {
        let gate = Gate::default();
        let series = rig.schedule_at_fixed_rate(NOW, HOUR, gate.task()).unwrap();
        gate.started.wait_for(1);
        rig.shutdown();
        assert!(!series.is_finished());
        gate.open();
        assert_cancelled(series);
        assert!(rig.await_termination(FOR_EVER));
    });
}

#[test]
fn cancelling_the_last_timer_lets_the_scheduler_terminate() {
    watchdog(|| {
        let (scheduler, dropped) = (threads(2).build().unwrap(), Latch::new());
        let timer = scheduler.schedule(HOUR, holding(&dropped)).unwrap();
        scheduler.shutdown();
        assert!(!scheduler.await_termination(Duration::from_millis(2)));
        assert_eq!(timer.cancel(), CancelOutcome::Prevented);
        assert!(dropped.is_open());
        assert!(scheduler.await_termination(FOR_EVER));
    });
}

#[test]
fn timers_that_can_never_fall_due_do_not_hold_up_close() {
    watchdog(|| {
        let scheduler = threads(1).repeat_after_shutdown(true).build().unwrap();
        let never = scheduler.schedule(FOR_EVER, || ()).unwrap();
        let rare = scheduler.schedule_at_fixed_rate(NOW, FOR_EVER, || ());
        scheduler.close();
        assert_cancelled(never);
        assert_cancelled(rare.unwrap());
    });
}

#[test]
fn timers_of_a_clock_that_nobody_can_move_do_not_hold_up_close() {
    watchdog(|| {
        for drop_the_clock_first in [true, false] {
            let mut clock = Some(ManualClock::new());
            let scheduler = threads(1).clock(clock.clone().unwrap()).build().unwrap();
            let timer = scheduler.schedule(HOUR, || ()).unwrap();
            clock.take_if(|_| drop_the_clock_first);
            scheduler.shutdown();
            drop(clock);
            assert!(scheduler.await_termination(FOR_EVER));
            assert_cancelled(timer);
        }
    });
}

#[test]
fn scheduling_after_shutdown_hands_the_task_back() {
    with_rig(threads(1), |rig| {
        let spawner = rig.spawner();
        rig.shutdown();
        let once = spawner.schedule(NOW, rig.diary.task()).unwrap_err();
        let series = rig.schedule_at_fixed_rate(NOW, HOUR, rig.diary.task());
        let ScheduleError::Rejected(series) = series.unwrap_err() else {
            panic!("not a refusal");
        };
        assert_eq!(rig.diary.starts(), []);
        for refused in [once, series] {
            assert_eq!(refused.reason(), RejectReason::Shutdown);
            refused.into_task().run();
        }
        assert_eq!((rig.diary.starts().len(), rig.stats().rejected), (2, 2));
    });
}

#[test]
fn shutdown_now_returns_timers_in_due_order_and_ends_series() {
    with_rig(threads(1).repeat_after_shutdown(true), |rig| {
        let order = Log::new();
        let schedule = |hours| rig.schedule(HOUR * hours, order.recorder(hours as usize));
        let [third, first, second] = [3, 1, 2].map(|hours| schedule(hours).unwrap());
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, order.recorder(9));
        let mut jobs = rig.shutdown_now();
        assert_cancelled(series.unwrap());
        assert!(rig.await_termination(FOR_EVER));
        assert_eq!((jobs.len(), rig.stats().discarded), (3, 3));
        drop(jobs.pop());
        jobs.into_iter().for_each(|job| job.run());
        assert_eq!(order.events(), [1, 2]);
        assert!(first.join().is_ok() && second.join().is_ok());
        assert!(matches!(third.join(), Err(TaskError::Discarded)));
    });
}

#[test]
fn a_drop_runs_what_is_due_and_waits_for_nothing_else() {
    watchdog(|| {
        for shut_down_first in [false, true] {
            let scheduler = threads(1).repeat_after_shutdown(true).build().unwrap();
            let due = scheduler.schedule(NOW, || 7).unwrap();
            let later = scheduler.schedule(HOUR, || ()).unwrap();
            let series = scheduler.schedule_at_fixed_rate(HOUR, HOUR, || ());
            if shut_down_first {
                scheduler.shutdown();
            }
            drop(scheduler);
            assert!(due.is_finished());
            assert_eq!(due.join().unwrap(), 7);
            assert_cancelled(later);
            assert_cancelled(series.unwrap());
        }
    });
}

#[test]
fn a_drop_frees_a_worker_that_is_joining_a_timer() {
    watchdog(|| {
        let scheduler = threads(1).build().unwrap();
        let inner = scheduler.schedule(HOUR, || ()).unwrap();
        let outer = scheduler.submit(|| inner.join()).unwrap();
        wait_until("the join begins", || scheduler.stats().active == 1);
        drop(scheduler);
        assert!(matches!(outer.join(), Ok(Err(TaskError::Cancelled))));
    });
}
