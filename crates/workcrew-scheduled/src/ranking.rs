//! The order of the timers that are due, in a timetable where some have a priority.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use workcrew_sync::__private::{Clock, TimerKey};

use crate::timetable::{Found, Turn};

/// A place in the order of starts among the tasks that are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) turn: Turn,
}

impl Rank {
    #[inline]
    pub(crate) fn new(priority: i32, turn: Turn) -> Self {
        let priority = Reverse(priority);
        Self { priority, turn }
    }
}

/// An index of every timer in a timetable.
#[derive(Default)]
pub(crate) struct Ranking {
    /// The timers that were not due at the last look, with their priorities.
    early: BTreeMap<Turn, (i32, TimerKey)>,
    due: BTreeMap<Rank, TimerKey>,
}

impl Ranking {
    pub(crate) fn insert(&mut self, found: Found, priority: i32) {
        self.early.insert(found.turn, (priority, found.key));
    }

    pub(crate) fn remove(&mut self, turn: Turn, priority: i32) {
        if self.early.remove(&turn).is_none() {
            self.due.remove(&Rank::new(priority, turn));
        }
    }

    /// The most urgent of the timers that are due.
    pub(crate) fn first_due(&mut self, clock: &Clock) -> Option<(Rank, Found)> {
        while let Some(first) = self.early.first_entry()
            && clock.has_reached(first.key().due)
        {
            let (turn, (priority, key)) = first.remove_entry();
            self.due.insert(Rank::new(priority, turn), key);
        }
        let (&rank, &key) = self.due.first_key_value()?;
        Some((
            rank,
            Found {
                turn: rank.turn,
                key,
            },
        ))
    }
}
