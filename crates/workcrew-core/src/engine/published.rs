//! What the lock-free paths know of the pool's state.

use std::time::Duration;

use workcrew_sync::CachePadded;
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

use crate::observe::Sizes;

/// Jobs need more than queueing before they are admitted.
pub(super) const PREPARES_JOBS: u8 = 1;
/// The pool needs the timer thread while it is busy.
pub(super) const MONITORED: u8 = 1 << 1;
/// Someone waits for the pool to be idle.
pub(super) const AWAITED_IDLE: u8 = 1 << 2;

/// Copies of parts of [`State`](super::state::State), written under the lock and read without it.
#[derive(Default)]
pub(super) struct Published {
    pub(super) has_excess: AtomicBool,
    pub(super) flags: AtomicU8,
    threads: AtomicUsize,
    pub(super) largest: AtomicUsize,
    /// In one word, so that a resize is seen whole.
    core_and_max: AtomicU64,
    /// `usize::MAX` if unbounded.
    capacity: AtomicUsize,
    /// In nanoseconds, and 0 if there is none.
    pub(super) target_wait: AtomicU64,
    /// It changes often, and so is kept from what submitters read.
    pub(super) waiting_submitters: CachePadded<AtomicUsize>,
}

impl Published {
    pub(super) fn store_sizes(&self, sizes: Sizes) {
        self.largest.fetch_max(sizes.threads, Relaxed);
        self.threads.store(sizes.threads, Relaxed);
        let core_and_max = (sizes.core as u64) << 32 | sizes.max as u64;
        self.core_and_max.store(core_and_max, Relaxed);
        let capacity = sizes.capacity.unwrap_or(usize::MAX);
        self.capacity.store(capacity, Relaxed);
    }

    #[inline]
    pub(super) fn sizes(&self) -> Sizes {
        let core_and_max = self.core_and_max.load(Relaxed);
        Sizes {
            threads: self.threads.load(Relaxed),
            core: (core_and_max >> 32) as usize,
            max: core_and_max as u32 as usize,
            capacity: Some(self.capacity.load(Relaxed)).filter(|&capacity| capacity != usize::MAX),
        }
    }

    #[inline]
    pub(super) fn target_wait(&self) -> Option<Duration> {
        let nanos = self.target_wait.load(Relaxed);
        (nanos > 0).then(|| Duration::from_nanos(nanos))
    }

    /// Whether there are more workers than are allowed.
    #[inline]
    pub(super) fn has_excess(&self) -> bool {
        self.has_excess.load(Relaxed)
    }

    /// Whether a job is decorated or stamped, or must first note an idle moment.
    #[inline]
    pub(super) fn prepares_jobs(&self) -> bool {
        self.flags.load(Relaxed) & !MONITORED != 0
    }

    #[inline]
    pub(super) fn is_monitored(&self) -> bool {
        self.flags.load(Relaxed) & MONITORED != 0
    }

    #[inline]
    pub(super) fn is_awaited_idle(&self) -> bool {
        self.flags.load(Relaxed) & AWAITED_IDLE != 0
    }
}
