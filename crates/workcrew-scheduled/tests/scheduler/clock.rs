//! The manual clock.

use std::time::Duration;

use workcrew_core::CancelToken;
use workcrew_core::prelude::*;
use workcrew_scheduled::ScheduledSpawner;
use workcrew_testkit::{Latch, wait_until};

use crate::support::*;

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
            gate.latch.open();
        });
        assert!(timer.is_finished());
    });
}

#[test]
fn advance_also_waits_for_timers_that_its_runs_make_due() {
    fn chain(spawner: ScheduledSpawner, order: Order, link: usize) {
        order.task(link)();
        if link < 3 {
            let next = spawner.clone();
            let sequel = spawner.schedule(NOW, move || chain(next, order, link + 1));
            sequel.unwrap();
        }
    }

    with_rig(threads(2), |rig| {
        let (spawner, order) = (rig.spawner(), Order::default());
        let seen = order.clone();
        rig.schedule(HOUR, || chain(spawner, order, 0)).unwrap();
        rig.advance(HOUR);
        assert_eq!(seen.labels(), [0, 1, 2, 3]);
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
