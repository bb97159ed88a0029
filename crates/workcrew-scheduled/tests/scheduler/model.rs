//! Random timers, cancels and steps of the clock, against a plain sorted list.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use workcrew_core::CancelOutcome;
use workcrew_scheduled::{MissedTicks, ScheduledHandle};
use workcrew_testkit::prelude::*;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
enum Step {
    Schedule { delay: u64, period: Option<u64> },
    Cancel(prop::sample::Index),
    Advance(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let period = prop::option::weighted(0.2, 1..15u64);
    prop_oneof![
        5 => (1..40u64, period).prop_map(|(delay, period)| Step::Schedule { delay, period }),
        2 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        1 => (0..20u64).prop_map(Step::Advance),
    ]
}

struct Listed {
    due: u64,
    period: Option<u64>,
    label: usize,
}

#[derive(Default)]
struct List {
    now: u64,
    timers: Vec<Listed>,
    fired: Vec<usize>,
}

impl List {
    fn insert(&mut self, timer: Listed) {
        let place = self.timers.partition_point(|other| other.due <= timer.due);
        self.timers.insert(place, timer);
    }

    fn cancel(&mut self, label: usize) -> CancelOutcome {
        let place = self.timers.iter().position(|timer| timer.label == label);
        match place.map(|place| self.timers.remove(place)) {
            Some(_) => CancelOutcome::Prevented,
            None => CancelOutcome::TooLate,
        }
    }

    fn advance(&mut self, time: u64) {
        self.now += time;
        while self.timers.first().is_some_and(|next| next.due <= self.now) {
            let timer = self.timers.remove(0);
            self.fired.push(timer.label);
            if let Some(period) = timer.period {
                let due = timer.due + period;
                self.insert(Listed { due, ..timer });
            }
        }
    }
}

fn replay(rig: &Rig, steps: Vec<Step>) {
    let (mut list, order) = (List::default(), Log::new());
    let mut handles: Vec<ScheduledHandle<()>> = Vec::new();
    for step in steps {
        match step {
            Step::Schedule { delay, period } => {
                let (due, label) = (list.now + delay, handles.len());
                let (delay, task) = (seconds(delay), order.recorder(label));
                handles.push(match period.map(seconds) {
                    None => rig.schedule(delay, task).unwrap(),
                    Some(period) => rig.schedule_at_fixed_rate(delay, period, task).unwrap(),
                });
                list.insert(Listed { due, period, label });
            }
            Step::Cancel(_) if handles.is_empty() => {}
            Step::Cancel(which) => {
                let label = which.index(handles.len());
                assert_eq!(handles[label].cancel(), list.cancel(label));
            }
            Step::Advance(time) => {
                rig.advance(seconds(time));
                list.advance(time);
            }
        }
        assert_eq!(order.events(), list.fired);
        assert_eq!(rig.pending(), list.timers.len());
        assert_eq!(rig.stats().queued, list.timers.len());
        for timer in &list.timers {
            assert_eq!(handles[timer.label].due_in(), seconds(timer.due - list.now));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(0x71AE),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn timers_fire_and_cancel_as_a_sorted_list_says(steps in prop::collection::vec(step(), 0..120)) {
        with_rig(threads(1).missed_ticks(MissedTicks::CatchUp), |rig| replay(rig, steps));
    }
}
