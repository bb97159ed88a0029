//! Tells a pool in which nothing ends from one whose tasks are only slow.

use std::time::Duration;

/// The shortest time without an end that counts as a stall.
const STALL: Duration = Duration::from_millis(300);
/// This many reports of one stall come quickly, which is enough to reach 48 threads from 1.
const QUICK_REPORTS: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct StallDetector {
    /// How long work has waited since a task ended.
    gap: Duration,
    /// A gap that slow tasks could explain.
    usual_gap: Duration,
    /// How often the present gap has been reported, and its length the last time.
    reports: u32,
    reported_gap: Duration,
}

impl StallDetector {
    /// Takes in how long tasks have been running for. If they start together, none ends for that long.
    pub(super) fn expect(&mut self, task: Duration) {
        self.usual_gap = task;
    }

    /// Takes in that `ended` tasks ended in `elapsed`, while work waited. Returns whether the pool
    /// is stalled and due more threads.
    pub(super) fn observe(&mut self, elapsed: Duration, ended: u64) -> bool {
        if ended > 0 {
            *self = Self {
                usual_gap: self.usual_gap.max(self.gap),
                ..Self::default()
            };
            return false;
        }
        // One very late sample means that the process was suspended, and its tasks with it.
        self.gap += elapsed.min(STALL / 2);
        let wait = match self.reports {
            0 => STALL.max(self.usual_gap * 2),
            // Each new thread slows tasks that compute, so at a steady pace none might ever end.
            reports => STALL * (reports + 1).saturating_sub(QUICK_REPORTS).max(1),
        };
        let stalled = self.gap - self.reported_gap >= wait;
        if stalled {
            self.reports += 1;
            self.reported_gap = self.gap;
        }
        stalled
    }
}
