//! Cancelling timers and series.

use std::sync::mpsc;

use workcrew_core::{CancelOutcome, CancelToken, TaskError};
use workcrew_testkit::prelude::*;

#[test]
fn cancel_frees_a_timer_and_its_captures_at_once() {
    with_rig(threads(1), |rig| {
        let dropped = [Latch::new(), Latch::new()];
        let once = rig.schedule(HOUR, holding(&dropped[0])).unwrap();
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, holding(&dropped[1]));
        for (timer, dropped) in [once, series.unwrap()].into_iter().zip(dropped) {
            assert!(!dropped.is_open());
            assert_eq!(timer.cancel(), CancelOutcome::Prevented);
            assert!(dropped.is_open() && timer.is_finished());
            assert_eq!(timer.cancel(), CancelOutcome::TooLate);
            assert_eq!(timer.due_in(), NOW);
            assert_cancelled(timer);
        }
        let stats = rig.stats();
        assert_eq!((rig.pending(), stats.queued, stats.cancelled), (0, 0, 2));
        assert!(rig.wait_idle(NOW));
    });
}

#[test]
fn a_timer_that_is_due_but_has_no_worker_can_be_prevented() {
    with_rig(threads(1), |rig| {
        let gate = Gate::default();
        rig.execute(gate.task()).unwrap();
        gate.started.wait_for(1);
        let timer = rig.schedule(NOW, rig.diary.task()).unwrap();
        assert_eq!(timer.cancel(), CancelOutcome::Prevented);
        gate.open();
        assert!(rig.wait_idle(FOR_EVER));
        assert_eq!(rig.diary.starts(), []);
    });
}

#[test]
fn dropping_a_handle_cancels_only_if_asked_to() {
    with_rig(threads(1), |rig| {
        let order = Log::new();
        drop(rig.schedule(HOUR, order.recorder(0)).unwrap());
        drop(
            rig.schedule(HOUR, order.recorder(1))
                .unwrap()
                .cancel_on_drop(),
        );
        drop(rig.schedule_at_fixed_rate(HOUR, HOUR, order.recorder(2)));
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, order.recorder(3));
        drop(series.unwrap().cancel_on_drop());
        assert_eq!(rig.pending(), 2);
        rig.advance(HOUR);
        assert_eq!(order.events(), [0, 2]);
    });
}

#[test]
fn cancelling_a_running_timer_signals_its_token() {
    with_rig(threads(1), |rig| {
        let started = Latch::new();
        let announce = started.clone();
        let timer = rig.schedule(NOW, move || {
            announce.open();
            CancelToken::current().sleep(FOR_EVER)
        });
        let timer = timer.unwrap();
        started.wait();
        assert_eq!(timer.cancel(), CancelOutcome::Signalled);
        assert!(matches!(timer.join(), Ok(Err(TaskError::Cancelled))));
    });
}

#[test]
fn a_cancelled_series_ends_only_after_its_current_run() {
    with_rig(threads(2), |rig| {
        let gate = Gate::default();
        let series = rig.schedule_at_fixed_rate(NOW, HOUR, gate.task()).unwrap();
        gate.started.wait_for(1);
        assert_eq!(series.cancel(), CancelOutcome::Signalled);
        assert!(!series.is_finished());
        gate.open();
        assert_cancelled(series);
        rig.advance(HOUR);
        assert_eq!((gate.started.get(), rig.pending()), (1, 0));
    });
}

#[test]
fn a_series_can_cancel_itself_through_its_token() {
    with_rig(threads(1), |rig| {
        let (note, mut runs) = (rig.diary.task(), 0);
        let task = move || {
            note();
            runs += 1;
            if runs == 3 {
                CancelToken::current().cancel();
            }
        };
        let series = rig.schedule_with_fixed_delay(seconds(1), seconds(1), task);
        rig.tick_until(10);
        assert_eq!(rig.diary.starts(), [1, 2, 3]);
        assert_cancelled(series.unwrap());
    });
}

#[test]
fn a_token_that_a_run_gave_away_ends_the_series() {
    with_rig(threads(1), |rig| {
        let (give, tokens) = mpsc::channel();
        let task = move || give.send(CancelToken::current()).unwrap();
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, task).unwrap();
        rig.advance(HOUR);
        tokens.recv().unwrap().cancel();
        assert_eq!(rig.pending(), 0);
        assert_cancelled(series);
    });
}

#[test]
fn a_destructor_may_use_the_scheduler_or_panic() {
    with_rig(threads(1), |rig| {
        let order = Log::new();
        let hostile = |label| {
            let (spawner, sequel) = (rig.spawner(), order.recorder(label));
            let capture = Defer::new(move || {
                spawner.schedule(HOUR, sequel).unwrap();
                boom();
            });
            move || _ = &capture
        };
        let once = rig.schedule(HOUR, hostile(0)).unwrap();
        let series = rig.schedule_at_fixed_rate(HOUR, HOUR, hostile(1)).unwrap();
        for timer in [once, series] {
            assert_eq!(timer.cancel(), CancelOutcome::Prevented);
            assert_cancelled(timer);
        }
        rig.advance(HOUR);
        assert_eq!(order.events(), [0, 1]);
    });
}
