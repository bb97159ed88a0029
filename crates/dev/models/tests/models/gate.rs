//! The gate's two counters, against a reader that has no other tie to their writer.

use std::sync::Arc;

use workcrew_sync::Gate;

use crate::harness::{Preemptions, check, race};

/// A gate of two places with one taken, where a rival leaves and then `retakes` its place.
fn with_a_rival(retakes: fn(&Gate), look: impl FnOnce(&Gate)) {
    let gate = Arc::new(Gate::new(2));
    gate.try_enter().unwrap();
    let rival = race(&gate, move |gate| {
        gate.leave();
        retakes(gate);
    });
    look(&gate);
    rival.join().unwrap();
}

#[test]
fn entry_against_an_exit_and_an_entry() {
    check(Preemptions(3), || {
        let enter = |gate: &Gate| gate.try_enter().unwrap();
        with_a_rival(enter, enter);
    });
}

#[test]
fn occupancy_against_an_exit_and_a_forced_entry() {
    check(Preemptions(3), || {
        with_a_rival(Gate::force_enter, |gate| assert!(gate.occupancy() <= 1));
    });
}
