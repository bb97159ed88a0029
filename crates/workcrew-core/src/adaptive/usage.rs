//! Whether a pool's workers compute or are blocked, which its counters cannot tell for long tasks.

use std::time::Duration;

/// What most of a pool's workers are doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Usage {
    /// They are asleep in the kernel, so more threads would not slow them.
    Blocked,
    /// They compute, and are enough for every CPU.
    Computing,
    /// Neither, or nobody can tell.
    Unknown,
}

/// A stretch of time, and what the workers did during it.
#[derive(Debug, Default)]
pub(super) struct Stretch {
    pub(super) length: Duration,
    blocked: Duration,
    computing: Duration,
}

impl Stretch {
    pub(super) fn extend(&mut self, elapsed: Duration, usage: Usage) {
        self.length += elapsed;
        match usage {
            Usage::Blocked => self.blocked += elapsed,
            Usage::Computing => self.computing += elapsed,
            Usage::Unknown => {}
        }
    }

    /// What held for most of it, so that one odd sample decides nothing.
    pub(super) fn usage(&self) -> Usage {
        match self.length / 2 {
            half if self.blocked > half => Usage::Blocked,
            half if self.computing > half => Usage::Computing,
            _ => Usage::Unknown,
        }
    }
}
