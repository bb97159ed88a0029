//! The timers that have not started, and who is watching the clock for them.
//!
//! The scheduler uses no timer thread, whose hand-over would make every timer late by a second wake-up. A
//! worker about to sleep sets its alarm for the first timer, unless another has. The next sets its
//! alarm for the second, so that the first can run without waking anyone to take over.
//!
//! A first timer that no alarm covers counts as work. So the pool's wake protocol, which leaves no
//! work unseen while a worker sleeps, also leaves no timer unwatched.

use std::time::Instant;

use workcrew_core::__private::Closing;
use workcrew_sync::__private::{Clock, TimerHeap, TimerKey, TimerRef};
use workcrew_sync::Deadline;
use workcrew_task::__private::{HeldJob, Task};
use workcrew_task::Job;

use crate::ranking::{Rank, Ranking};

/// A task's place in the order of starts. No two are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub(crate) due: Deadline,
    pub(crate) submission: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    OneShot,
    Periodic,
}

pub(crate) struct Entry {
    pub(crate) turn: Turn,
    pub(crate) job: Job,
}

struct Timer {
    submission: u64,
    kind: Kind,
    job: Job,
}

/// Where a timer is. It holds until the timetable is unlocked.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) turn: Turn,
    pub(crate) key: TimerKey,
}

impl From<TimerRef<'_, Timer>> for Found {
    #[inline]
    fn from(TimerRef { due, key, value }: TimerRef<'_, Timer>) -> Self {
        let submission = value.submission;
        let turn = Turn { due, submission };
        Self { turn, key }
    }
}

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
    heap: TimerHeap<Timer>,
    /// It is kept from when a timer has a priority until the heap is empty.
    ranking: Option<Ranking>,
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
            heap: TimerHeap::default(),
            ranking: None,
            alarms: Vec::new(),
            running: 0,
            watchers: 0,
            closing: None,
            after_shutdown,
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, turn: Turn, kind: Kind, job: Job) {
        let (submission, priority) = (turn.submission, job.priority());
        let timer = Timer {
            submission,
            kind,
            job,
        };
        let key = self.heap.insert(turn.due, timer);
        if priority != 0 || self.ranking.is_some() {
            self.rank(Found { turn, key }, priority);
        }
        let slot = key.slot();
        // A bare closure has no handle that could ask where it is.
        if let Some(task) = self.heap.in_slot(slot).and_then(|it| it.value.job.task()) {
            task.set_stamp(slot.into());
        }
    }

    #[inline(never)]
    fn rank(&mut self, found: Found, priority: i32) {
        let ranking = self.ranking.get_or_insert_with(|| {
            let mut ranking = Ranking::default();
            self.heap.iter().for_each(|it| ranking.insert(it.into(), 0));
            ranking
        });
        ranking.insert(found, priority);
    }

    /// Where the task's timer is. Once its job has left, its stamp means something else.
    #[inline]
    pub(crate) fn find(&self, task: &Task) -> Option<Found> {
        let timer = self.heap.in_slot(task.stamp() as u32)?;
        (timer.value.job.task() == Some(task)).then(|| timer.into())
    }

    /// The timer to start next, if one is due and comes before `rival`, a task that is ready.
    #[inline]
    pub(crate) fn next(&mut self, rival: Option<Rank>, clock: &Clock) -> Option<Found> {
        let (rank, found) = match &mut self.ranking {
            Some(ranking) => ranking.first_due(clock)?,
            None => self
                .heap
                .first()
                .map(Found::from)
                .map(|it| (Rank::new(0, it.turn), it))?,
        };
        // A timer whose turn is before the rival's is due, which saves a look at the clock.
        let is_due =
            || rival.is_some_and(|it| rank.turn < it.turn) || clock.has_reached(rank.turn.due);
        (rival.is_none_or(|rival| rank < rival) && is_due()).then_some(found)
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, found: Found) -> Job {
        let timer = self.heap.remove(found.key);
        let job = timer.expect("the timer was found under this lock").job;
        if let Some(ranking) = &mut self.ranking {
            ranking.remove(found.turn, job.priority());
            self.ranking.take_if(|_| self.heap.is_empty());
        }
        job
    }

    /// Removes the timers that are `unwanted`, and returns them in order.
    pub(crate) fn extract(&mut self, unwanted: impl Fn(Kind, Deadline) -> bool) -> Vec<Entry> {
        let timers = self
            .heap
            .iter()
            .filter(|it| unwanted(it.value.kind, it.due));
        let mut timers: Vec<_> = timers.map(Found::from).collect();
        timers.sort_unstable_by_key(|found| found.turn);
        let take = |found: Found| Entry {
            turn: found.turn,
            job: self.remove(found),
        };
        timers.into_iter().map(take).collect()
    }

    pub(crate) fn count_not_due(&self, now: Instant) -> usize {
        self.heap.len() - self.heap.count_due(now)
    }

    /// Whether the first timer needs a worker to come, to run it or to set an alarm for it.
    #[inline]
    pub(crate) fn needs_a_worker(&self, clock: &Clock) -> bool {
        match clock {
            Clock::System => (self.heap.first_due())
                .is_some_and(|due| due != Deadline::NEVER && self.alarms_by(due) == 0),
            Clock::Manual(_) => self.has_due(clock),
        }
    }

    pub(crate) fn has_due(&self, clock: &Clock) -> bool {
        self.heap
            .first_due()
            .is_some_and(|due| clock.has_reached(due))
    }

    #[inline]
    fn alarms_by(&self, due: Deadline) -> usize {
        self.alarms.iter().filter(|&&alarm| alarm <= due).count()
    }

    /// The alarm for a worker about to sleep. It must be [cleared](Self::clear_alarm) later.
    pub(crate) fn set_alarm(&mut self) -> Option<Deadline> {
        let next_two = [self.heap.first_due(), self.heap.second_due()];
        let (_, due) = next_two
            .into_iter()
            .flatten()
            .enumerate()
            .find(|&(earlier, due)| self.alarms_by(due) <= earlier)?;
        self.alarms.push(due);
        Some(due)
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
        self.extract(|kind, due| !rules.keeps(closing, kind, due, clock))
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
