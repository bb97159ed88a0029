//! The line of submitters that wait for room, threads and futures alike.
//!
//! When there is room, the first in line gets a *grant*: one place is set aside for it, and it is
//! woken to come and use it. A future may never come, so its grant lapses. It keeps its ticket, and
//! with that its place, should it be polled after all. Its next grant then lasts twice as long, so
//! that a future on a slow runtime gets in too.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use workcrew_sync::__private::{Alarm, Clock, Waiters};
use workcrew_sync::Deadline;
use workcrew_task::__private::Submitter;

/// A future's first grant lapses after between one and two of these.
const TICK: Duration = Duration::from_millis(1);
/// The most ticks that any of its grants lasts.
const MOST_TICKS: u16 = 256;

/// One executor's or key's line, kept under its owner's lock. A waker is user code, so each one
/// that a method returns must be woken or dropped outside that lock.
#[derive(Debug, Default)]
pub struct Line {
    waiting: Waiters<Submitter>,
    /// With each grant, how many more ticks it outlasts.
    granted: BTreeMap<Submitter, u16>,
    /// The futures whose grant has lapsed, with the ticks that their next one gets.
    lapsed: BTreeMap<Submitter, u16>,
    alarm: Option<Alarm>,
    /// How many ticks have ended grants since one was last used.
    lapses: u32,
}

impl Line {
    /// Whether it knows of no submitter.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.granted.is_empty() && self.lapsed.is_empty()
    }

    /// How many are waiting for a grant.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// How many places are set aside.
    pub fn granted(&self) -> usize {
        self.granted.len()
    }

    /// Who would get the next grant.
    pub fn first(&self) -> Option<Submitter> {
        self.waiting.first()
    }

    /// Whether the submitter is in line, and has no grant.
    pub fn is_waiting(&self, submitter: Submitter) -> bool {
        self.waiting.contains(submitter)
    }

    /// Puts a submitter in line, or gives it a new waker.
    pub fn wait(&mut self, submitter: Submitter, waker: Waker) -> Option<Waker> {
        self.waiting.insert(submitter, waker)
    }

    /// Sets a place aside for the first in line.
    pub fn grant_next(&mut self) -> Option<Waker> {
        let (submitter, waker) = self.waiting.pop()?;
        let ticks = self.lapsed.get(&submitter).copied().unwrap_or(1);
        self.granted.insert(submitter, ticks);
        Some(waker)
    }

    /// Uses up the submitter's grant, and says whether it had one.
    pub fn take_grant(&mut self, submitter: Submitter) -> bool {
        let had_grant = self.granted.remove(&submitter).is_some();
        if had_grant {
            self.lapses = 0;
        }
        had_grant
    }

    /// Takes the submitter out of line, with any grant that it had, for an attempt of its own.
    pub fn step_out(&mut self, submitter: Submitter) -> Option<Waker> {
        self.take_grant(submitter);
        self.waiting.remove(submitter)
    }

    /// Forgets the submitter, and any grant that it had.
    pub fn leave(&mut self, submitter: Submitter) -> Option<Waker> {
        self.lapsed.remove(&submitter);
        self.granted.remove(&submitter);
        self.waiting.remove(submitter)
    }

    /// Takes everyone out of line, to be told that the executor has closed.
    pub fn dismiss(&mut self) -> impl Iterator<Item = Waker> + use<> {
        self.waiting.take_all()
    }

    /// Call after granting. If a future has a grant, the action that `on_tick` makes is run soon,
    /// and must call [`tick`](Self::tick).
    pub fn watch<F: FnOnce() + Send + 'static>(&mut self, on_tick: impl FnOnce() -> F) {
        // A model has too few threads for the timer's.
        let is_needed = self.alarm.is_none() && !cfg!(workcrew_loom);
        if is_needed && self.granted.keys().any(|submitter| submitter.is_future) {
            self.alarm = Clock::System
                .set_alarm(Deadline::after(TICK), on_tick())
                .ok();
            if self.alarm.is_none() {
                self.granted.retain(|submitter, _| !submitter.is_future);
            }
        }
    }

    /// Ends the grants that futures have left unused. Returns wakers for some of those next in
    /// line: twice as many each time, so that any number of idle futures is passed in a moment.
    pub fn tick(&mut self) -> Vec<Waker> {
        self.alarm = None;
        let before = self.granted.len();
        self.granted.retain(|&submitter, ticks| {
            let lapses = submitter.is_future && *ticks == 0;
            *ticks = ticks.saturating_sub(1);
            if lapses {
                let next = self.lapsed.entry(submitter).or_insert(1);
                *next = (*next * 2).min(MOST_TICKS);
            }
            !lapses
        });
        if self.granted.len() == before {
            return Vec::new();
        }
        self.lapses += 1;
        let next_future = || {
            self.waiting.first().filter(|next| next.is_future)?;
            self.waiting.pop().map(|(_, waker)| waker)
        };
        let how_many = 2usize.saturating_pow(self.lapses - 1) - 1;
        std::iter::from_fn(next_future).take(how_many).collect()
    }
}
