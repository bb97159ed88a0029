//! The timers that have not started, and who is watching the clock for them.
//!
//! The scheduler uses no timer thread, whose hand-over would make every timer late by a second wake-up. A
//! worker about to sleep sets its alarm for the first timer, unless another has. The next sets its
//! alarm for the second, so that the first can run without waking anyone to take over.
//!
//! A first timer that no alarm covers counts as work. So the pool's wake protocol, which leaves no
//! work unseen while a worker sleeps, also leaves no timer unwatched.

use workcrew_core::__private::Closing;
use workcrew_sync::__private::Clock;
use workcrew_sync::Deadline;

use crate::heap::{Entry, Heap, Kind};

/// Which timers outlive `shutdown`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AfterShutdown {
    pub(crate) one_shot: bool,
    pub(crate) periodic: bool,
}

impl Default for AfterShutdown {
    fn default() -> Self {
        Self {
            one_shot: true,
            periodic: false,
        }
    }
}

/// No user code runs while this is locked.
pub(crate) struct Timetable {
    pub(crate) heap: Heap,
    /// When sleeping workers will wake unasked.
    alarms: Vec<Deadline>,
    /// Timers that have left the heap to run, and have not finished.
    pub(crate) running: usize,
    /// Threads waiting on `TimerQueue::changed`.
    pub(crate) watchers: usize,
    closing: Option<Closing>,
    after_shutdown: AfterShutdown,
}

impl Timetable {
    pub(crate) fn new(after_shutdown: AfterShutdown) -> Self {
        Self {
            heap: Heap::default(),
            alarms: Vec::new(),
            running: 0,
            watchers: 0,
            closing: None,
            after_shutdown,
        }
    }

    /// Whether the first timer needs a worker to come, to run it or to set an alarm for it.
    #[inline]
    pub(crate) fn needs_a_worker(&self, clock: &Clock) -> bool {
        match clock {
            Clock::System => self.heap.first().is_some_and(|first| {
                first.due != Deadline::NEVER && self.alarms_by(first.due) == 0
            }),
            Clock::Manual(_) => self.has_due(clock),
        }
    }

    pub(crate) fn has_due(&self, clock: &Clock) -> bool {
        self.heap
            .first()
            .is_some_and(|first| clock.has_reached(first.due))
    }

    #[inline]
    fn alarms_by(&self, due: Deadline) -> usize {
        self.alarms.iter().filter(|&&alarm| alarm <= due).count()
    }

    /// The alarm for a worker about to sleep. It must be [cleared](Self::clear_alarm) later.
    pub(crate) fn set_alarm(&mut self) -> Option<Deadline> {
        let next_two = [self.heap.first(), self.heap.second()];
        let (_, turn) = next_two
            .into_iter()
            .flatten()
            .enumerate()
            .find(|(earlier, turn)| self.alarms_by(turn.due) <= *earlier)?;
        self.alarms.push(turn.due);
        Some(turn.due)
    }

    pub(crate) fn clear_alarm(&mut self, alarm: Deadline) {
        if let Some(place) = self.alarms.iter().position(|&other| other == alarm) {
            self.alarms.swap_remove(place);
        }
    }

    /// Whether such a timer may wait here, given how far the scheduler has closed.
    #[inline]
    pub(crate) fn keeps(&self, kind: Kind, due: Deadline, clock: &Clock) -> bool {
        self.closing
            .is_none_or(|closing| self.after_shutdown.keeps(closing, kind, due, clock))
    }

    /// Removes the timers that do not outlive `closing`, or any closing before it.
    pub(crate) fn close(&mut self, closing: Option<Closing>, clock: &Clock) -> Vec<Entry> {
        self.closing = self.closing.max(closing);
        let (Some(closing), rules) = (self.closing, self.after_shutdown) else {
            return Vec::new();
        };
        self.heap
            .extract(|entry| !rules.keeps(closing, entry.kind, entry.turn.due, clock))
    }
}

impl AfterShutdown {
    fn keeps(self, closing: Closing, kind: Kind, due: Deadline, clock: &Clock) -> bool {
        match (closing, kind) {
            (Closing::Shutdown, Kind::Periodic) => self.periodic && clock.can_reach(due),
            (Closing::Shutdown, Kind::OneShot) => {
                self.one_shot && clock.can_reach(due) || clock.has_reached(due)
            }
            // It is about to be handed back.
            (Closing::ShutdownNow, Kind::OneShot) => true,
            (Closing::Drop, Kind::OneShot) => clock.has_reached(due),
            (Closing::ShutdownNow | Closing::Drop, Kind::Periodic) => false,
        }
    }
}
