//! One timer, from the outside: setting it, cancelling it and waiting for it.

use std::time::Duration;

use workcrew_core::__private::Source;
use workcrew_sync::Deadline;
use workcrew_task::__private::PoolHandle;
use workcrew_task::{CancelOutcome, Job, TaskHandle};

use crate::agenda::Scheduler;
use crate::heap::{Entry, Kind, Turn};
use crate::timetable::Timetable;

/// What setting a timer leaves for the caller to do, once it holds no lock.
#[must_use]
pub(crate) enum Set {
    Watched,
    /// Only a worker on its way to search may leave the others asleep.
    NeedsWorker,
    /// The scheduler closed after accepting it.
    TooLate(Job),
}

impl Set {
    #[inline]
    pub(crate) fn follow_up(self, pool: &Scheduler) {
        match self {
            Self::Watched => {}
            Self::NeedsWorker => pool.notify(),
            Self::TooLate(job) => pool.cancel_taken([job]),
        }
    }
}

/// Puts an accepted job in the timetable.
#[inline]
pub(crate) fn set(pool: &Scheduler, entry: Entry) -> Set {
    let agenda = pool.source();
    let mut timetable = agenda.timetable.lock();
    if !timetable.keeps(entry.kind, entry.turn.due, &agenda.clock) {
        return Set::TooLate(agenda.bound(entry.job));
    }
    timetable.heap.push(entry);
    match timetable.needs_a_worker(&agenda.clock) {
        true => Set::NeedsWorker,
        false => Set::Watched,
    }
}

/// Whether a periodic run due then would be kept.
pub(crate) fn may_repeat(pool: &Scheduler, due: Deadline) -> bool {
    let agenda = pool.source();
    let timetable = agenda.timetable.lock();
    timetable.keeps(Kind::Periodic, due, &agenda.clock)
}

/// A timer that has been set, and may have left the timetable since.
pub(crate) struct Timer<'a, T> {
    pub(crate) pool: &'a Scheduler,
    pub(crate) turn: Turn,
    pub(crate) handle: &'a TaskHandle<T>,
}

impl<T> Timer<'_, T> {
    #[inline]
    fn position(&self, timetable: &Timetable) -> Option<usize> {
        let position = self.handle.position();
        (timetable.heap.turn_at(position) == Some(self.turn)).then_some(position)
    }

    pub(crate) fn due_in(&self) -> Duration {
        let agenda = self.pool.source();
        match self.position(&agenda.timetable.lock()) {
            Some(_) => agenda.clock.time_until(self.turn.due),
            None => Duration::ZERO,
        }
    }

    #[inline]
    pub(crate) fn cancel(&self) -> CancelOutcome {
        let agenda = self.pool.source();
        let mut timetable = agenda.timetable.lock();
        let Some(position) = self.position(&timetable) else {
            drop(timetable);
            return self.handle.cancel();
        };
        agenda.announce(&timetable);
        let job = timetable.heap.remove(position).job;
        let cancellation = self.pool.cancel_deferred(job, timetable.heap.len());
        drop(timetable);
        cancellation.complete();
        CancelOutcome::Prevented
    }

    /// Waits for the timer on one of the scheduler's own workers, which runs it once it is due if
    /// no other has started it. The run counts as going on until `await_sequel` returns.
    pub(crate) fn wait_as_worker(&self, await_sequel: impl FnOnce()) {
        let Some(job) = self.take_when_due() else {
            // Not `wait`, which would run a timer that was taken out early, to be cancelled.
            self.handle.wait_timeout(Duration::MAX);
            return await_sequel();
        };
        let agenda = self.pool.source();
        let since = || agenda.clock.fell_due_at(self.turn.due);
        agenda.push(self.pool.stamp_at(job, since));
        self.pool.notify();
        self.handle.wait();
        await_sequel();
        agenda.run_finished();
        // This worker is not about to search, so it cannot answer for a series' next run.
        self.pool.notify();
    }

    fn take_when_due(&self) -> Option<Job> {
        let agenda = self.pool.source();
        let mut timetable = agenda.timetable.lock();
        loop {
            let position = self.position(&timetable)?;
            if agenda.clock.has_reached(self.turn.due) {
                timetable.running += 1;
                return Some(agenda.take(&mut timetable, position));
            }
            timetable = agenda.wait(timetable, agenda.clock.alarm_for(self.turn.due));
        }
    }
}
