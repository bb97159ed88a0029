//! Counting tasks. Each worker counts on a cache line of its own, and readers add them up.
//!
//! A task passes its counters in order: accepted, started, ended, freed, settled. It is *freed* when
//! its worker has no more user code to run for it. Writers release and readers acquire in the
//! opposite order, so a task seen at one stage is seen at all before it.

use std::sync::Arc;

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use workcrew_sync::{CachePadded, Mutex};
use workcrew_task::__private::{Ending, TokenList};

use super::{Pool, Source};
use crate::Stats;
use crate::observe::Activity;

/// One count for each [`Ending`].
type ByEnding<T> = [T; 5];

/// A count that only one thread writes.
#[derive(Default)]
pub(super) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub(super) fn add(&self, amount: i64) {
        let count = self.0.load(Relaxed).wrapping_add_signed(amount);
        self.0.store(count, Release);
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

/// What other threads can see of one worker.
#[derive(Default)]
pub(super) struct WorkerStatus {
    /// Tasks that this worker submitted without passing the gate.
    pub(super) accepted: Count,
    pub(super) started: Count,
    /// Tasks running in place now, inside another.
    pub(super) nested: Count,
    pub(super) ended: ByEnding<Count>,
    pub(super) freed: Count,
    pub(super) settled: Count,
    /// The tokens that its running tasks have asked for.
    pub(super) tokens: Arc<TokenList>,
    pub(super) activity: Activity,
}

pub(super) type SharedStatus = Arc<CachePadded<WorkerStatus>>;

#[derive(Default)]
pub(super) struct Counters {
    workers: CachePadded<Mutex<Workers>>,
    rejected: CachePadded<AtomicU64>,
    /// Accepted tasks that never reached a worker.
    unrun: CachePadded<ByEnding<AtomicU64>>,
    /// First jobs of new workers that are accepted, and not yet picked up.
    pub(super) handed_over: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Workers {
    present: Vec<SharedStatus>,
    /// The sums of the workers that have left.
    departed: Counts,
}

impl Workers {
    fn accepted_locally(&self) -> u64 {
        let present = self.present.iter().map(|worker| worker.accepted.get());
        self.departed.accepted + present.sum::<u64>()
    }
}

/// The counters, added up. A task that never reached a worker counts at every stage.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) accepted: u64,
    handed_over: u64,
    started: u64,
    nested: u64,
    ended: ByEnding<u64>,
    freed: u64,
    settled: u64,
    /// Workers with a task that has started and not ended.
    active: u64,
}

impl Counts {
    fn add_later_stages(&mut self, worker: &WorkerStatus) {
        self.settled += worker.settled.get();
        self.freed += worker.freed.get();
        let ended = worker.ended.each_ref().map(Count::get);
        let (nested, started) = (worker.nested.get(), worker.started.get());
        self.add_ended(ended);
        self.nested += nested;
        self.started += started;
        self.active += (started - ended.iter().sum::<u64>()).min(1);
    }

    fn add_ended(&mut self, more: ByEnding<u64>) {
        (self.ended.iter_mut().zip(more)).for_each(|(count, more)| *count += more);
    }

    /// Tasks in the source, or on their way there or from there.
    pub(super) fn in_source(&self) -> u64 {
        (self.accepted).saturating_sub(self.started + self.handed_over)
    }

    /// Never too low, if the gate is shut.
    pub(super) fn needing_a_worker(&self) -> u64 {
        self.accepted.saturating_sub(self.freed + self.nested)
    }

    /// Tasks that have not ended, less those that run in place of another.
    pub(super) fn unended(&self) -> u64 {
        (self.accepted).saturating_sub(self.ended.iter().sum::<u64>() + self.nested)
    }

    pub(super) fn all_freed(&self) -> bool {
        self.freed >= self.accepted
    }

    pub(super) fn all_settled(&self) -> bool {
        self.settled >= self.accepted
    }
}

impl Counters {
    /// Adds the calling thread.
    pub(super) fn add_worker(&self) -> SharedStatus {
        let status = SharedStatus::default();
        self.workers.lock().present.push(status.clone());
        status
    }

    pub(super) fn remove_worker(&self, status: &SharedStatus) {
        let mut workers = self.workers.lock();
        workers.present.retain(|other| !Arc::ptr_eq(other, status));
        workers.departed.add_later_stages(status);
        workers.departed.accepted += status.accepted.get();
    }

    pub(super) fn workers(&self) -> Vec<SharedStatus> {
        self.workers.lock().present.clone()
    }

    /// How many workers other than `me` are inside a task or its callbacks.
    pub(super) fn busy_besides(&self, me: &SharedStatus) -> usize {
        let is_busy =
            |it: &&SharedStatus| !Arc::ptr_eq(it, me) && it.started.get() > it.freed.get();
        self.workers.lock().present.iter().filter(is_busy).count()
    }

    #[inline]
    pub(super) fn count_unrun(&self, ending: Ending) {
        self.unrun[ending as usize].fetch_add(1, Release);
    }

    pub(super) fn count_rejected(&self) {
        self.rejected.fetch_add(1, Relaxed);
    }

    fn add_up(&self, workers: &Workers, gate: &workcrew_sync::Gate) -> Counts {
        let mut counts = workers.departed;
        let unrun = self.unrun.each_ref().map(|count| count.load(Acquire));
        counts.add_ended(unrun);
        for stage in [&mut counts.started, &mut counts.freed, &mut counts.settled] {
            *stage += unrun.iter().sum::<u64>();
        }
        for worker in &workers.present {
            counts.add_later_stages(worker);
        }
        counts.handed_over = self.handed_over.load(Relaxed);
        counts.accepted = workers.accepted_locally() + gate.total_entered();
        counts
    }
}

impl<S: Source> Pool<S> {
    pub(super) fn accepted(&self) -> u64 {
        self.counters.workers.lock().accepted_locally() + self.gate.total_entered()
    }

    pub(super) fn counts(&self) -> Counts {
        self.counters
            .add_up(&self.counters.workers.lock(), &self.gate)
    }

    /// The counters and sizes now.
    pub fn statistics(&self) -> Stats {
        // Tasks that come and go during the reading must not make the queue look longer.
        let accepted_before = self.accepted();
        let counts = self.counts();
        let sizes = self.published.sizes();
        let earlier = Counts {
            accepted: accepted_before,
            ..counts
        };
        let mut queued = earlier.in_source();
        if let Some(capacity) = sizes.capacity {
            // Tasks beyond the capacity are on their way to free workers, unless it was exceeded.
            let ended: u64 = counts.ended.iter().sum();
            let seatless = accepted_before.saturating_sub(ended + sizes.threads as u64);
            queued = queued.min(seatless.max(capacity as u64));
        }
        let ended = |ending| counts.ended[ending as usize];
        let stats = Stats {
            threads: sizes.threads,
            active: counts.active as usize,
            largest_threads: self.published.largest.load(Relaxed).max(sizes.threads),
            core_threads: sizes.core,
            max_threads: sizes.max,
            queued: queued as usize,
            waiting_submitters: self.published.waiting_submitters.load(Relaxed),
            accepted: counts.accepted,
            rejected: self.counters.rejected.load(Relaxed),
            completed: ended(Ending::Completed),
            panicked: ended(Ending::Panicked),
            cancelled: ended(Ending::Cancelled),
            discarded: ended(Ending::Discarded),
            expired: ended(Ending::Expired),
        };
        self.timers.lock().add_to(stats)
    }
}
