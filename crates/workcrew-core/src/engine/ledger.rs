//! Counting tasks. Each worker counts on a cache line of its own, and readers add them up.
//!
//! A task passes its counters in order: accepted, started, ended, settled. Writers release and
//! readers acquire in the opposite order, so a task seen at one stage is seen at all before it.

use std::sync::Arc;

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use workcrew_sync::{CachePadded, Mutex};
use workcrew_task::RejectReason;

use super::{Loss, Pool, Source};
use crate::Stats;

/// One worker's counters. Only that worker writes them.
#[derive(Debug, Default)]
pub struct Tally(CachePadded<Counters>);

#[derive(Debug, Default)]
struct Counters {
    /// Tasks that this worker submitted without passing the gate.
    accepted: AtomicU64,
    started: AtomicU64,
    /// Tasks running in place now, inside another.
    nested: AtomicU64,
    completed: AtomicU64,
    panicked: AtomicU64,
    expired: AtomicU64,
    settled: AtomicU64,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Completed,
    Panicked,
    Expired,
}

#[inline]
fn add_alone(counter: &AtomicU64, amount: i64) {
    counter.store(counter.load(Relaxed).wrapping_add_signed(amount), Release);
}

impl Tally {
    #[inline]
    pub(super) fn count_accepted(&self) {
        add_alone(&self.0.accepted, 1);
    }

    #[inline]
    pub(super) fn count_started(&self) {
        add_alone(&self.0.started, 1);
    }

    #[inline]
    pub(super) fn count_ended(&self, ending: Ending) {
        let counter = match ending {
            Ending::Completed => &self.0.completed,
            Ending::Panicked => &self.0.panicked,
            Ending::Expired => &self.0.expired,
        };
        add_alone(counter, 1);
    }

    #[inline]
    pub(super) fn count_settled(&self) {
        add_alone(&self.0.settled, 1);
    }

    pub(super) fn nest(&self, task: impl FnOnce()) {
        add_alone(&self.0.nested, 1);
        task();
        add_alone(&self.0.nested, -1);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    roster: CachePadded<Mutex<Roster>>,
    shared: CachePadded<Shared>,
    /// First jobs of new workers that are accepted, and not yet picked up.
    pub(super) handed_over: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Roster {
    workers: Vec<Arc<Tally>>,
    /// The sums of the workers that have left.
    departed: Counts,
}

/// What happens to tasks away from the workers.
#[derive(Default)]
struct Shared {
    rejected: AtomicU64,
    cancelled: AtomicU64,
    discarded: AtomicU64,
    expired: AtomicU64,
}

/// The counters, added up. A task that was written off counts as started, ended and settled.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    accepted: u64,
    handed_over: u64,
    started: u64,
    nested: u64,
    completed: u64,
    panicked: u64,
    cancelled: u64,
    discarded: u64,
    expired: u64,
    settled: u64,
    /// Tasks started and not ended, read worker by worker so that it is never too high.
    active: u64,
}

impl Counts {
    fn add_later_stages(&mut self, Tally(counters): &Tally) {
        self.settled += counters.settled.load(Acquire);
        let completed = counters.completed.load(Acquire);
        let panicked = counters.panicked.load(Acquire);
        let expired = counters.expired.load(Acquire);
        let nested = counters.nested.load(Acquire);
        let started = counters.started.load(Acquire);
        self.completed += completed;
        self.panicked += panicked;
        self.expired += expired;
        self.nested += nested;
        self.started += started;
        self.active += (started - completed - panicked - expired).min(1 + nested);
    }

    fn ended(&self) -> u64 {
        self.completed + self.panicked + self.cancelled + self.discarded + self.expired
    }

    /// Tasks in the source, or on their way there or from there.
    pub(super) fn in_source(&self) -> u64 {
        self.accepted
            .saturating_sub(self.started + self.handed_over)
    }

    /// Never too low, if the gate is shut.
    pub(super) fn needing_a_worker(&self) -> u64 {
        self.accepted.saturating_sub(self.settled + self.nested)
    }

    pub(super) fn all_ended(&self) -> bool {
        self.ended() >= self.accepted
    }

    pub(super) fn all_settled(&self) -> bool {
        self.settled >= self.accepted
    }
}

impl Ledger {
    pub(super) fn enrol(&self) -> Arc<Tally> {
        let tally = Arc::new(Tally::default());
        self.roster.lock().workers.push(tally.clone());
        tally
    }

    pub(super) fn discharge(&self, tally: &Arc<Tally>) {
        let mut roster = self.roster.lock();
        roster.workers.retain(|other| !Arc::ptr_eq(other, tally));
        roster.departed.add_later_stages(tally);
        roster.departed.accepted += tally.0.accepted.load(Relaxed);
    }

    #[inline]
    pub(super) fn count_loss(&self, loss: Loss) {
        let counter = match loss {
            Loss::Cancelled => &self.shared.cancelled,
            Loss::Discarded => &self.shared.discarded,
            Loss::Expired => &self.shared.expired,
        };
        counter.fetch_add(1, Release);
    }
}

impl<S: Source> Pool<S> {
    /// Counts a submission that the pool did not take in the end.
    #[cold]
    pub fn count_rejected(&self, reason: RejectReason) {
        self.ledger.shared.rejected.fetch_add(1, Relaxed);
        self.observers.meter.rejected(reason);
    }

    fn accepted(&self, roster: &Roster) -> u64 {
        let locally = roster
            .workers
            .iter()
            .map(|tally| tally.0.accepted.load(Relaxed));
        roster.departed.accepted + locally.sum::<u64>() + self.gate.total_entered()
    }

    pub(super) fn counts(&self) -> Counts {
        self.add_up(&self.ledger.roster.lock())
    }

    fn add_up(&self, roster: &Roster) -> Counts {
        let shared = &self.ledger.shared;
        let mut counts = roster.departed;
        counts.cancelled = shared.cancelled.load(Acquire);
        counts.discarded = shared.discarded.load(Acquire);
        let expired = shared.expired.load(Acquire);
        let written_off = counts.cancelled + counts.discarded + expired;
        counts.expired += expired;
        counts.started += written_off;
        counts.settled += written_off;
        roster
            .workers
            .iter()
            .for_each(|tally| counts.add_later_stages(tally));
        counts.handed_over = self.ledger.handed_over.load(Relaxed);
        counts.accepted = self.accepted(roster);
        counts
    }

    /// The counters and sizes now.
    pub fn stats(&self) -> Stats {
        let roster = self.ledger.roster.lock();
        // Tasks that come and go during the reading must not make the queue look longer.
        let accepted_before = self.accepted(&roster);
        let counts = self.add_up(&roster);
        drop(roster);
        let shape = self.bulletin.shape();
        let mut queued = Counts {
            accepted: accepted_before,
            ..counts
        }
        .in_source();
        if let Some(capacity) = shape.capacity {
            // Tasks beyond the capacity are on their way to free workers, unless it has shrunk.
            let seatless = accepted_before.saturating_sub(counts.ended() + shape.threads as u64);
            queued = queued.min(seatless.max(capacity as u64));
        }
        Stats {
            threads: shape.threads,
            active: counts.active as usize,
            largest_threads: self.bulletin.largest.load(Relaxed).max(shape.threads),
            core_threads: shape.core,
            max_threads: shape.max,
            queued: queued as usize,
            accepted: counts.accepted,
            rejected: self.ledger.shared.rejected.load(Relaxed),
            completed: counts.completed,
            panicked: counts.panicked,
            cancelled: counts.cancelled,
            discarded: counts.discarded,
            expired: counts.expired,
        }
    }
}
