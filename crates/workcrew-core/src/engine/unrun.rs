//! Accepted tasks that do not run.
//!
//! Such a task is counted at once, and its place freed. If it was claimed from under the pool, its
//! job stays in the source as a tombstone. Tombstones are swept out when they outnumber the live
//! jobs, so each costs a constant amount, and they never take more than half the memory.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use workcrew_sync::{drop_contained, thread};
use workcrew_task::__private::{Ending, HeldJob, Place, PoolId, Task};
use workcrew_task::{Job, RejectReason, TaskError};

use super::guard::StateGuard;
use super::{Pool, Source};

/// Fewer tombstones than this are not worth pausing the source for. Models sweep at the first.
const SWEEP_AT_LEAST: isize = if cfg!(workcrew_loom) { 1 } else { 64 };

impl<S: Source> StateGuard<'_, S> {
    pub(super) fn count_unrun(&mut self, ending: Ending) {
        self.pool.counters.count_unrun(ending);
        if self.pool.is_bounded {
            self.pool.gate.leave();
        }
        self.queue_change -= 1;
        self.note_progress();
    }
}

impl<S: Source> Pool<S> {
    /// Counts an accepted task that is not in the source, and will not run.
    pub fn count_unrun(&self, ending: Ending) {
        if self.is_bounded || self.published.target_wait().is_some() {
            return self.lock().count_unrun(ending);
        }
        self.counters.count_unrun(ending);
        self.observers.meter.queue_changed(-1);
        self.note_progress();
    }

    /// Queues an accepted job, and counts it as discarded if a user's storage or key panics with it.
    #[inline(never)]
    pub(super) fn push_or_discard(&self, job: Job) {
        let (task, start_by) = (job.task().cloned(), job.start_by());
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.source.push(job))) {
            match task.is_none_or(|task| task.was_dropped()) {
                true => self.count_unrun(Ending::Discarded),
                false => self.remove_tombstone(),
            }
            resume_unwind(panic);
        }
        self.weeding.expect(start_by);
    }

    #[cold]
    pub(super) fn count_tombstone(&self, ending: Ending) {
        self.count_unrun(ending);
        self.add_tombstone();
    }

    pub(super) fn add_tombstone(&self) {
        let tombstones = self.tombstones.fetch_add(1, Relaxed) + 1;
        if tombstones >= SWEEP_AT_LEAST && tombstones as usize > self.source.stored() / 2 {
            self.sweep(|_| ());
        }
    }

    pub(super) fn remove_tombstone(&self) {
        self.tombstones.fetch_sub(1, Release);
    }

    /// Drops the tombstones, and shows `visit` the other jobs.
    pub(super) fn sweep(&self, mut visit: impl FnMut(&Job)) {
        // A void stub may have the last reference to its lane, which must outlast the source's lock.
        let mut lanes = Vec::new();
        let swept = self.source.retain(|job| {
            let is_live = !job.is_cancelled();
            match is_live {
                true => visit(job),
                false => lanes.extend(job.keeper()),
            }
            is_live
        });
        self.tombstones.fetch_sub(swept as isize, Release);
        // The sweep may have hidden live jobs from a searcher for a moment.
        if self.source.has_work() {
            self.notify();
        }
        // The caller may be in the middle of ending a task, so no destructor can wait for the pool.
        self.id
            .hold_up(|| lanes.into_iter().for_each(drop_contained));
    }

    /// A void stub that no worker will come to would keep its lane, and so the pool, for ever.
    #[cold]
    pub(super) fn sweep_if_unstaffed(&self) {
        if self.state.lock().live == 0 {
            self.sweep(|_| ());
        }
    }

    /// Whether the source holds a job that is certainly not a tombstone.
    #[inline]
    pub(super) fn has_live_job(&self) -> bool {
        // A tombstone leaves the source before it leaves the count, and this acquires that.
        self.tombstones.load(Acquire) == 0 && self.source.has_work()
    }

    /// About how many jobs in the source are not tombstones.
    pub(super) fn live_jobs(&self) -> usize {
        (self.source.stored()).saturating_add_signed(-self.tombstones.load(Relaxed))
    }

    /// Takes back a job that has come out of the source, unless it is a tombstone. The caller must
    /// then count it as unrun, and drop `stubs` once it holds no lock.
    pub(super) fn reclaim(
        &self,
        job: Job,
        returned_by: Option<PoolId>,
        stubs: &mut Vec<Job>,
    ) -> Option<Job> {
        let job = match job.keeper() {
            Some(_) => (job.redeem(), stubs.push(job)).0,
            None => Some(job),
        };
        let live = job.filter(|job| job.bind(returned_by, Place::Returned).is_ok());
        if live.is_none() {
            self.remove_tombstone();
        }
        live
    }

    /// Takes back and counts jobs that have come out of the source. Returns all but the tombstones.
    fn reclaim_all(&self, jobs: Vec<Job>, returned_by: Option<PoolId>, ending: Ending) -> Vec<Job> {
        let mut stubs = Vec::new();
        let reclaim = |job| self.reclaim(job, returned_by, &mut stubs);
        let live: Vec<_> = jobs.into_iter().filter_map(reclaim).collect();
        // All in one go: a waker that runs in between might wait for the rest to be counted.
        let mut state = self.lock();
        live.iter().for_each(|_| state.count_unrun(ending));
        live
    }

    /// Takes every queued job, and waits for those on their way in, until `drain` gives `None`.
    pub(super) fn take_queued(
        &self,
        returned_by: Option<PoolId>,
        drain: impl Fn() -> Option<Vec<Job>>,
    ) -> Vec<Job> {
        let mut jobs = Vec::new();
        while let Some(batch) = drain() {
            jobs.extend(self.reclaim_all(batch, returned_by, Ending::Discarded));
            if self.counts().in_source() == 0 {
                break;
            }
            thread::yield_now();
        }
        jobs
    }

    /// Cancels a timer, and returns true, if it is still in the source. This does what a cancel
    /// through the task would, without the search for its pool.
    #[inline]
    pub fn cancel_delayed(&self, task: &Task) -> bool {
        let Some(job) = self.source.take_delayed(task) else {
            return false;
        };
        let count = || self.count_unrun(Ending::Cancelled);
        let is_cancelled = job.abandon_after(count, TaskError::Cancelled);
        if !is_cancelled {
            self.remove_tombstone();
        }
        is_cancelled
    }

    /// Cancels bound jobs that have been taken out of the source.
    pub fn cancel_taken(&self, jobs: Vec<Job>) {
        if !jobs.is_empty() {
            let jobs = self.reclaim_all(jobs, None, Ending::Cancelled);
            self.abandon_all(jobs, || TaskError::Cancelled);
        }
    }

    /// Fails the queued tasks if the pool has no worker and none is coming. Only a start that
    /// fails after it was confirmed, or a queue that came filled, leads here.
    pub(super) fn abandon_stranded(&self) {
        let drain_if_unstaffed = || {
            // Under the lock, or a worker could start meanwhile and let in tasks that it will run.
            let state = self.state.lock();
            (state.threads() == 0).then(|| self.source.drain())
        };
        let jobs = self.take_queued(None, drain_if_unstaffed);
        self.abandon_all(jobs, || TaskError::Rejected(RejectReason::SpawnFailed));
    }

    /// A worker may be joining a later one of these, so an earlier one's destructor must not wait
    /// for the pool.
    pub(super) fn abandon_all(&self, jobs: Vec<Job>, error: impl Fn() -> TaskError) {
        let abandon_each = || jobs.into_iter().for_each(|job| job.abandon(error()));
        self.id.hold_up(abandon_each);
    }
}
