//! How far a pool or a lane has closed, and what keeps it from ending.

use workcrew_sync::CachePadded;
use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use workcrew_task::__private::Children;

/// Outsiders are refused.
const DRAINING: u64 = 1;
/// Everyone is refused.
const SHUT_DOWN: u64 = 1 << 1;
const HOLD: u64 = 1 << 2;

/// An executor's phase and holds. A *hold* is a child's promise of later jobs, which keeps the
/// executor from being idle.
#[derive(Debug, Default)]
pub struct Lifecycle {
    /// The flags share the word with the count, so that a hold either fails or is seen by the
    /// shutdown.
    word: CachePadded<AtomicU64>,
    children: Children,
}

#[allow(missing_docs)]
impl Lifecycle {
    pub fn children(&self) -> &Children {
        &self.children
    }

    /// From now on only the executor's own tasks may submit.
    pub fn begin_drain(&self) {
        self.word.fetch_or(DRAINING, AcqRel);
    }

    /// Releases what the caller has done to stop submissions, to whoever sees the flag.
    pub fn shut_down(&self) {
        self.word.fetch_or(SHUT_DOWN, AcqRel);
    }

    #[inline]
    pub fn refuses_outsiders(&self) -> bool {
        !self.word.load(Acquire).is_multiple_of(HOLD)
    }

    /// Whether it takes a submission from this thread.
    #[inline]
    pub fn accepts(&self, is_insider: impl Fn() -> bool) -> bool {
        is_open(self.word.load(Acquire), &is_insider)
    }

    /// Takes a hold, if it [accepts](Self::accepts).
    pub fn hold(&self, is_insider: impl Fn() -> bool) -> bool {
        let add = |word| is_open(word, &is_insider).then_some(word + HOLD);
        // Only a refusal acquires anything.
        self.word.fetch_update(Relaxed, Acquire, add).is_ok()
    }

    /// Takes a hold in any case.
    pub fn hold_again(&self) {
        self.word.fetch_add(HOLD, Relaxed);
    }

    /// Returns whether it was the last.
    pub fn release_hold(&self) -> bool {
        // Releases the count of the jobs that the hold was for.
        self.word.fetch_sub(HOLD, AcqRel) / HOLD == 1
    }

    pub fn is_held(&self) -> bool {
        self.word.load(Acquire) >= HOLD
    }
}

#[inline]
fn is_open(word: u64, is_insider: &impl Fn() -> bool) -> bool {
    word & SHUT_DOWN == 0 && (word & DRAINING == 0 || is_insider())
}
