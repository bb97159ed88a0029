//! Accepted tasks that do not run.
//!
//! Such a task is *written off* at once: counted, and its place freed. If its handle claimed it,
//! its job stays in the source as a husk. Husks are swept out when they outnumber the live jobs,
//! so each costs a constant amount, and they never take more than half the memory.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::thread;
use workcrew_task::__private::{Owner, PoolJob, Withdrawal};
use workcrew_task::{Job, RejectReason, TaskError};

use super::control::{Callouts, Control};
use super::{Pool, Source};

/// Fewer husks than this are not worth pausing the source for. Models sweep at the first.
const SWEEP_AT_LEAST: isize = if cfg!(workcrew_loom) { 1 } else { 64 };

#[derive(Clone, Copy)]
pub(crate) enum Loss {
    Cancelled,
    Discarded,
    Expired,
}

impl<S: Source> Owner for Pool<S> {
    fn withdrawn(&self, why: Withdrawal) {
        self.count_husk(match why {
            Withdrawal::Cancelled => Loss::Cancelled,
            Withdrawal::Expired => Loss::Expired,
        });
    }
}

impl<S: Source> Control<'_, S> {
    pub(super) fn write_off(&mut self, loss: Loss) {
        self.pool.ledger.count_loss(loss);
        if self.pool.metered {
            self.pool.gate.leave();
        }
        self.queue_change -= 1;
        self.note_progress();
    }
}

impl<S: Source> Pool<S> {
    pub(super) fn write_off(&self, loss: Loss) {
        self.write_off_quietly(loss);
    }

    /// Leaves the user code that follows from it until the result is dropped.
    pub(crate) fn write_off_quietly(&self, loss: Loss) -> Callouts<'_> {
        let mut control = self.control();
        control.write_off(loss);
        control.unlock()
    }

    /// Queues an accepted job, and squares the books if a user's storage or key panics with it.
    #[inline(never)]
    pub(super) fn push_or_write_off(&self, job: Job) {
        let witness = job.witness();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.source.push(job))) {
            if witness.was_husk() {
                self.husks.fetch_sub(1, Relaxed);
            } else {
                self.write_off(Loss::Discarded);
            }
            resume_unwind(panic);
        }
    }

    #[cold]
    pub(super) fn count_husk(&self, loss: Loss) {
        self.write_off(loss);
        self.add_husk();
    }

    pub(super) fn add_husk(&self) {
        let husks = self.husks.fetch_add(1, Relaxed) + 1;
        if husks >= SWEEP_AT_LEAST && husks as usize > self.source.stored() / 2 {
            self.husks.fetch_sub(self.source.sweep() as isize, Relaxed);
            // The sweep may have hidden live jobs from a searcher for a moment.
            if self.source.has_work() {
                self.notify();
            }
        }
    }

    /// About how many jobs in the source are not husks.
    pub(crate) fn live_jobs(&self) -> usize {
        self.source
            .stored()
            .saturating_add_signed(-self.husks.load(Relaxed))
    }

    /// Takes back a job that has come out of the source, unless it is a husk. The caller must then
    /// write it off.
    pub(crate) fn reclaim(&self, job: Job) -> Option<Job> {
        let job = job.unbind();
        if job.is_none() {
            self.husks.fetch_sub(1, Relaxed);
        }
        job
    }

    /// Takes back and writes off jobs that have come out of the source. Returns all but the husks.
    pub(super) fn write_off_all(
        &self,
        jobs: impl IntoIterator<Item = Job>,
        loss: Loss,
    ) -> Vec<Job> {
        let live: Vec<_> = jobs
            .into_iter()
            .filter_map(|job| self.reclaim(job))
            .collect();
        // All in one go: a waker that runs in between might wait for the rest to be counted.
        let mut control = self.control();
        live.iter().for_each(|_| control.write_off(loss));
        live
    }

    /// Takes every queued job, and waits for those on their way in, until `drain` gives `None`.
    pub(super) fn take_queued(&self, drain: impl Fn() -> Option<Vec<Job>>) -> Vec<Job> {
        let mut jobs = Vec::new();
        while let Some(batch) = drain() {
            jobs.extend(self.write_off_all(batch, Loss::Discarded));
            if self.counts().in_source() == 0 {
                break;
            }
            thread::yield_now();
        }
        jobs
    }

    /// Fails the queued tasks if the pool has no worker and none is coming. Only a factory that
    /// reports success and then never runs its work, or a queue that came filled, leads here.
    pub(super) fn abandon_stranded(&self) {
        let drain_if_unstaffed = || {
            // Under the lock, or a worker could start meanwhile and let in tasks that it will run.
            let state = self.state.lock();
            (state.threads() == 0).then(|| self.source.drain())
        };
        for job in self.take_queued(drain_if_unstaffed) {
            job.abandon(TaskError::Rejected(RejectReason::SpawnFailed));
        }
    }
}
