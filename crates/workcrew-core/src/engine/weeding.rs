//! Keeping cancelled and overdue jobs from reaching the `pop` of a user's storage.
//!
//! A storage that takes turns would spend one on such a job. So a worker that is about to take its
//! next job first sweeps them out, if there are any. A sweep looks at every job, so after sweeping a
//! long queue the workers leave it alone for many times as long as that took.

use std::time::Instant;

use workcrew_sync::atomic::{AtomicU64, Ordering::Relaxed};
use workcrew_sync::{Deadline, now};
use workcrew_task::__private::HeldJob;

use super::{Pool, Source};

const NEVER: u64 = u64::MAX;
/// A queue this short is swept whenever there is a reason.
const SHORT_QUEUE: usize = 128;
/// The pause after a sweep, for each further job.
const PAUSE_NANOS: u64 = 100;

/// Moments are in nanoseconds from `epoch`. They only time the sweeps, and so order nothing.
pub(super) struct Weeding {
    epoch: Instant,
    /// No queued job is overdue before this.
    first_deadline: AtomicU64,
    paused_until: AtomicU64,
}

impl Weeding {
    pub(super) fn new() -> Self {
        Self {
            epoch: now(),
            first_deadline: AtomicU64::new(NEVER),
            paused_until: AtomicU64::new(0),
        }
    }

    fn moment(&self, instant: Instant) -> u64 {
        u64::try_from(instant.saturating_duration_since(self.epoch).as_nanos()).unwrap_or(NEVER)
    }

    /// Call once a job with this start deadline is in the storage.
    pub(super) fn expect(&self, start_by: Deadline) {
        if let Some(start_by) = start_by.instant() {
            self.first_deadline
                .fetch_min(self.moment(start_by), Relaxed);
        }
    }
}

impl<S: Source> Pool<S> {
    /// Call between two jobs. Expiring a task runs user code.
    #[inline(never)]
    pub(super) fn weed(&self) {
        let weeding = &self.weeding;
        let has_tombstones = || self.tombstones.load(Relaxed) > 0;
        let first_deadline = weeding.first_deadline.load(Relaxed);
        if first_deadline == NEVER && !has_tombstones() || !self.source.has_work() {
            return;
        }
        let now = now();
        let moment = weeding.moment(now);
        if moment < weeding.paused_until.load(Relaxed)
            || moment < first_deadline && !has_tombstones()
        {
            return;
        }
        let pause = self.source.stored().saturating_sub(SHORT_QUEUE) as u64 * PAUSE_NANOS;
        weeding.paused_until.store(moment + pause, Relaxed);
        weeding.first_deadline.store(NEVER, Relaxed);
        let (mut overdue, mut next_deadline) = (Vec::new(), Deadline::NEVER);
        self.sweep(|job| match job.start_by() {
            start_by if start_by <= Deadline::at(now) => overdue.extend(job.task().cloned()),
            start_by => next_deadline = next_deadline.min(start_by),
        });
        weeding.expect(next_deadline);
        if overdue.iter().filter(|task| task.expire()).count() > 0 {
            self.sweep(|_| ());
        }
    }
}
