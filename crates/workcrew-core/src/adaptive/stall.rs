//! Tells a pool in which nothing ends from one whose tasks are only slow.

use std::time::Duration;

use super::usage::{Stretch, Usage};

/// The shortest time without an end that counts as a stall.
pub(super) const STALL: Duration = Duration::from_millis(300);
/// Workers that compute are far more likely to be on long tasks than to be spinning for a queued
/// one, so they get this long before the first report, and at least `COMPUTING_AGAIN` after each.
const COMPUTING_FIRST: Duration = Duration::from_secs(5);
const COMPUTING_AGAIN: Duration = Duration::from_secs(2);
/// This many reports of one stall come quickly, which is enough to reach 48 threads from 1.
const QUICK_REPORTS: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct StallDetector {
    /// How long work has waited since a task ended.
    gap: Duration,
    /// A gap that slow tasks could explain.
    usual_gap: Duration,
    /// How often the present gap has been reported.
    reports: u32,
    unreported: Stretch,
}

impl StallDetector {
    /// Takes in how long tasks have been running for. If they start together, none ends for that long.
    pub(super) fn expect(&mut self, task: Duration) {
        self.usual_gap = task;
    }

    /// Takes in that `ended` tasks ended in `elapsed`, while work waited. If the pool is stalled
    /// and due more threads, returns what its workers have been doing.
    pub(super) fn observe(&mut self, elapsed: Duration, ended: u64, usage: Usage) -> Option<Usage> {
        if ended > 0 {
            *self = Self {
                usual_gap: self.usual_gap.max(self.gap),
                ..Self::default()
            };
            return None;
        }
        // One very late sample means that the process was suspended, and its tasks with it.
        let elapsed = elapsed.min(STALL / 2);
        self.gap += elapsed;
        self.unreported.extend(elapsed, usage);
        let usage = self.unreported.usage();
        let wait = match (self.reports, usage) {
            (0, Usage::Computing) => COMPUTING_FIRST.max(self.usual_gap * 2),
            (0, _) => STALL.max(self.usual_gap * 2),
            (_, Usage::Blocked) => STALL,
            // Each new thread slows tasks that compute, so at a steady pace none might ever end.
            (reports, Usage::Computing) => COMPUTING_AGAIN.max(STALL * (reports + 1)),
            (reports, Usage::Unknown) => STALL * (reports + 1).saturating_sub(QUICK_REPORTS).max(1),
        };
        (self.unreported.length >= wait).then(|| {
            self.reports += 1;
            self.unreported = Stretch::default();
            usage
        })
    }
}
