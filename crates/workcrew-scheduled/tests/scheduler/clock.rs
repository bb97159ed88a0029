//! The manual clock.

use workcrew_core::CancelToken;
use workcrew_scheduled::ScheduledSpawner;
use workcrew_testkit::prelude::*;

#[test]
fn advance_returns_only_when_the_due_runs_have_finished() {
    with_rig(threads(1), |rig| {
        let (gate, returned) = (Gate::default(), Latch::new());
        let timer = rig.schedule(HOUR, gate.task()).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rig.advance(HOUR);
                returned.open();
            });
            gate.started.wait_for(1);
            assert!(!timer.wait_timeout(Duration::from_millis(2)));
            assert!(!returned.is_open());
            gate.open();
        });
        assert!(timer.is_finished());
    });
}

#[test]
fn advance_also_waits_for_timers_that_its_runs_make_due() {
    fn chain(spawner: ScheduledSpawner, order: Log<usize>, link: usize) {
        order.recorder(link)();
        if link < 3 {
            let next = spawner.clone();
            let sequel = spawner.schedule(NOW, move || chain(next, order, link + 1));
            sequel.unwrap();
        }
    }

    with_rig(threads(2), |rig| {
        let (spawner, order) = (rig.spawner(), Log::new());
        let seen = order.clone();
        rig.schedule(HOUR, || chain(spawner, order, 0)).unwrap();
        rig.advance(HOUR);
        assert_eq!(seen.events(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_run_that_was_due_already_happens_at_the_old_time() {
    with_rig(threads(1), |rig| {
        rig.schedule_with_fixed_delay(NOW, seconds(10), rig.diary.task())
            .unwrap();
        rig.advance(seconds(10));
        assert_eq!(rig.diary.starts(), [0, 10]);
    });
}

#[test]
fn one_clock_drives_several_schedulers() {
    with_rig(threads(1), |rig| {
        let other = threads(1).clock(rig.diary.clock.clone()).build().unwrap();
        rig.schedule(seconds(1), rig.diary.task()).unwrap();
        other.schedule(seconds(2), rig.diary.task()).unwrap();
        rig.tick_until(2);
        assert_eq!(rig.diary.starts(), [1, 2]);
    });
}

#[test]
fn only_timers_follow_the_clock() {
    with_rig(threads(1), |rig| {
        let nap = || CancelToken::current().sleep(Duration::from_millis(1));
        rig.submit(nap).unwrap().join().unwrap().unwrap();
        let sleeper = rig.submit(|| CancelToken::current().sleep(HOUR)).unwrap();
        wait_until("the sleep begins", || rig.stats().active == 1);
        rig.advance(2 * HOUR);
        assert!(!sleeper.wait_timeout(Duration::from_millis(2)));
    });
}

#[test]
fn advancing_for_ever_runs_all_that_can_fall_due() {
    with_rig(threads(1), |rig| {
        let far = rig.schedule(seconds(1 << 32), || ()).unwrap();
        let never = rig.schedule(FOR_EVER, || ()).unwrap();
        rig.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        rig.advance(FOR_EVER);
        rig.advance(FOR_EVER);
        assert!(far.is_finished() && !never.is_finished());
        assert_eq!(rig.stats().completed, 2);
    });
}

#[test]
fn advance_waits_for_the_end_of_a_series_that_a_worker_has_joined() {
    // Either worker may settle the last run, and the joiner may or may not be waiting by then.
    for workers in [1, 2].repeat(20) {
        with_rig(threads(workers), |rig| {
            let dropped = Latch::new();
            let capture = slow_to_drop(&dropped);
            let last_run = move || {
                let _owned = &capture;
                CancelToken::current().cancel();
            };
            let series = rig.schedule_at_fixed_rate(HOUR, HOUR, last_run).unwrap();
            let joiner = rig.submit(move || series.join()).unwrap();
            wait_until("the joiner starts", || rig.stats().active == 1);
            rig.advance(HOUR);
            assert!(dropped.is_open(), "the series had not ended");
            assert_matches!(joiner.join(), Ok(Err(TaskError::Cancelled)));
        });
    }
}
