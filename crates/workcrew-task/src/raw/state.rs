//! The word that says how far a task has got, and which pool holds it.
//!
//! Flags are only ever set. Some of them hand out the right to touch the task's slot, which holds
//! the closure and later the result:
//!
//! | State | Who may touch the slot |
//! |---|---|
//! | not `CLAIMED` | nobody |
//! | `CLAIMED`, not `DONE` | whoever set `CLAIMED` |
//! | `DONE`, not `TAKEN` | nobody |
//! | `TAKEN` | whoever set `TAKEN` |
//!
//! Setting `DONE` releases the slot, and loading it acquires. The closure needs no ordering, as it
//! was written before the task was shared. Naming a pool releases and claiming acquires, so that
//! whoever takes a task from a pool sees that pool's count of it.
//!
//! `ENDED` comes just before `DONE`, with no user code in between. From then on the claimant has
//! no more work to be given: whoever drops the handle or adds a callback later does that work.

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::CancelReason;
use crate::harness::{Admit, PoolId};

/// Someone has won the right to run the closure or to drop it.
const CLAIMED: u64 = 1;
/// The claim was to run it.
const RUNNING: u64 = 1 << 1;
/// The claim was made by dropping the job.
const DROPPED: u64 = 1 << 2;
/// The claim was made because the start deadline had passed.
const EXPIRED: u64 = 1 << 3;
/// The closure is gone, and the result is about to be published.
const ENDED: u64 = 1 << 4;
/// The result is an error. It is set together with `ENDED`.
const FAILED: u64 = 1 << 5;
/// That error is a panic.
const PANICKED: u64 = 1 << 6;
/// The slot holds the result.
const DONE: u64 = 1 << 7;
/// Someone has won the right to the result.
const TAKEN: u64 = 1 << 8;
/// No handle wants the result.
const DETACHED: u64 = 1 << 9;
/// A waker is registered.
const AWAITED: u64 = 1 << 10;
/// A thread has watched the task.
const BLOCKED_ON: u64 = 1 << 11;
/// The task has had something in its list of extras.
const EXTRAS: u64 = 1 << 12;
/// One of those is a callback for when the task has settled.
const CONTINUED: u64 = 1 << 13;
/// The task belongs to a scope. This and the next two are fixed at creation.
const SCOPED: u64 = 1 << 14;
/// The task never had a handle.
const UNHANDLED: u64 = 1 << 15;
/// The task has options.
const OPTIONS: u64 = 1 << 16;

/// Some bits of the word that hold a number.
#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

/// Why the running task was first signalled, or zero.
const SIGNAL: Field = Field { shift: 17, bits: 2 };
const PLACE: Field = Field { shift: 19, bits: 2 };
/// How the job asks to be admitted, while it passes through an executor that is not ours.
const ADMIT: Field = Field { shift: 21, bits: 3 };
const GENERATION: Field = Field { shift: 24, bits: 8 };
/// The id of the pool that holds the task, or zero.
const OWNER: Field = Field {
    shift: 32,
    bits: 32,
};

impl Field {
    #[inline]
    fn get(self, word: u64) -> u64 {
        word >> self.shift & ((1 << self.bits) - 1)
    }

    #[inline]
    fn set(self, word: u64, value: u64) -> u64 {
        word ^ (self.get(word) ^ value) << self.shift
    }
}

/// Who receives a task's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ResultFor {
    Handle,
    /// A handle, or else the scope.
    Scope,
    Nobody,
}

/// Where a pool keeps a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// It waits only for a worker.
    Queued,
    /// It is a timer, and may not be due.
    Delayed,
    /// The pool has handed it back from `shutdown_now`, and no longer counts it.
    Returned,
}

/// What a claim is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Run,
    Expire,
    /// To give the handle another reason why the task will not run.
    Withdraw,
    /// The job is being dropped, and nobody else knows.
    Drop,
}

/// Who asks for a claim.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ClaimedBy {
    /// A job, which must be of the task's current generation.
    Job(usize),
    /// A worker of the pool that must still hold the task in its queue.
    Worker(PoolId),
    Anyone,
}

/// What the claimant leaves in the slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ResultKind {
    Value,
    Error,
    /// An error that a scope turns into a panic if nobody takes it.
    Panic,
}

/// Whether another thread can reach the word. If none can, a change needs no atomic exchange.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Shared,
    Exclusive,
}

pub(crate) struct State(AtomicU64);

/// The word at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Snapshot(u64);

impl State {
    #[inline]
    pub(super) fn new(result_for: ResultFor, has_options: bool) -> Self {
        let flags = match result_for {
            ResultFor::Handle => 0,
            ResultFor::Scope => SCOPED,
            ResultFor::Nobody => UNHANDLED | DETACHED,
        };
        Self(AtomicU64::new(flags | (u64::from(has_options) * OPTIONS)))
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Changes the word, unless `change` declines. Returns the word before.
    #[inline(always)]
    fn update(
        &self,
        access: Access,
        order: Ordering,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<Snapshot> {
        if access == Access::Shared {
            return self
                .0
                .fetch_update(order, Relaxed, change)
                .ok()
                .map(Snapshot);
        }
        let before = self.0.load(Relaxed);
        self.0.store(change(before)?, Relaxed);
        Some(Snapshot(before))
    }

    /// Changes the word if `by` could claim the task. Returns the word before.
    #[inline]
    fn update_unclaimed(
        &self,
        by: ClaimedBy,
        order: Ordering,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<Snapshot> {
        let update = |word| change(word).filter(|_| Snapshot(word).is_open_to(by));
        self.update(Access::Shared, order, update)
    }

    /// Records which pool holds the task, and where. It fails if the job is a tombstone.
    #[inline]
    pub(crate) fn set_owner(
        &self,
        generation: usize,
        owner: Option<PoolId>,
        place: Place,
    ) -> Option<Snapshot> {
        self.update_unclaimed(ClaimedBy::Job(generation), Release, |word| {
            let word = OWNER.set(word, owner.map_or(0, PoolId::to_bits));
            Some(PLACE.set(ADMIT.set(word, 0), place as u64))
        })
    }

    pub(crate) fn set_admit(&self, generation: usize, how: Admit) {
        self.update_unclaimed(ClaimedBy::Job(generation), Relaxed, |word| {
            Some(ADMIT.set(word, how as u64))
        });
    }

    /// Makes a tombstone of the task's job, so that a job of the next generation can take over.
    pub(crate) fn retire_job(&self) -> Option<Snapshot> {
        self.update_unclaimed(ClaimedBy::Anyone, Acquire, |word| {
            let next =
                Some(GENERATION.get(word) + 1).filter(|next| next >> GENERATION.bits == 0)?;
            Some(GENERATION.set(OWNER.set(word, 0), next))
        })
    }

    /// Wins the closure. Returns the word before.
    #[inline]
    pub(super) fn claim(
        &self,
        access: Access,
        purpose: Purpose,
        by: ClaimedBy,
    ) -> Option<Snapshot> {
        let flags = match purpose {
            Purpose::Run => CLAIMED | RUNNING,
            Purpose::Expire => CLAIMED | EXPIRED,
            Purpose::Withdraw => CLAIMED,
            Purpose::Drop => CLAIMED | DROPPED,
        };
        let claim = |word| Snapshot(word).is_open_to(by).then_some(word | flags);
        self.update(access, Acquire, claim)
    }

    /// Sets `ENDED`, unless the slot holds a result that nobody wants. Returns the word after.
    #[inline]
    pub(super) fn end(
        &self,
        access: Access,
        result_kind: ResultKind,
        is_empty: bool,
    ) -> Option<Snapshot> {
        let flags = match result_kind {
            ResultKind::Value => ENDED,
            ResultKind::Error => ENDED | FAILED,
            ResultKind::Panic => ENDED | FAILED | PANICKED,
        } | (u64::from(is_empty) * TAKEN);
        let end = |word| Some(word | flags).filter(|&it| !Snapshot(it).holds_unwanted_result());
        Some(Snapshot(self.update(access, Relaxed, end)?.0 | flags))
    }

    /// Publishes the slot. Returns the word after.
    #[inline]
    pub(super) fn publish(&self, access: Access) -> Snapshot {
        if access == Access::Exclusive {
            self.update(access, Relaxed, |word| Some(word | DONE));
            return Snapshot(self.0.load(Relaxed));
        }
        // An addition is one instruction where `fetch_or` is a loop, and the flag is not yet set.
        Snapshot(self.0.fetch_add(DONE, Release) | DONE)
    }

    /// Wins the result, if it is there and nobody else has.
    #[inline]
    pub(super) fn take(&self, access: Access) -> bool {
        let take = |word| (word & TAKEN == 0).then_some(word | TAKEN);
        self.load().is_done() && self.update(access, Relaxed, take).is_some()
    }

    /// Records the first reason to signal the task. Returns the word before.
    pub(crate) fn signal(&self, reason: CancelReason) -> Snapshot {
        let first =
            |word| (SIGNAL.get(word) == 0).then(|| SIGNAL.set(word, reason.to_bits().into()));
        let (Ok(before) | Err(before)) = self.0.fetch_update(Relaxed, Relaxed, first);
        Snapshot(before)
    }

    #[inline]
    pub(crate) fn detach(&self) -> Snapshot {
        self.set(DETACHED)
    }

    pub(crate) fn mark_awaited(&self) -> Snapshot {
        self.set(AWAITED)
    }

    pub(crate) fn mark_blocked_on(&self) -> Snapshot {
        self.set(BLOCKED_ON)
    }

    #[inline]
    pub(crate) fn mark_extras(&self) -> Snapshot {
        let state = self.load();
        // Once the flag is set, every claimant takes the lock that the caller holds.
        if state.has_extras() {
            state
        } else {
            self.set(EXTRAS)
        }
    }

    #[inline]
    pub(crate) fn mark_continued(&self) -> Snapshot {
        self.set(EXTRAS | CONTINUED)
    }

    /// Returns the word after. Whoever goes on to the slot acquires it in `take`.
    #[inline]
    fn set(&self, flag: u64) -> Snapshot {
        Snapshot(self.0.fetch_or(flag, Relaxed) | flag)
    }
}

macro_rules! flag_tests {
    ($($name:ident => $flag:ident),* $(,)?) => {$(
        #[inline]
        pub(crate) fn $name(self) -> bool {
            self.0 & $flag != 0
        }
    )*};
}

impl Snapshot {
    flag_tests! {
        is_claimed => CLAIMED,
        has_started => RUNNING,
        was_dropped => DROPPED,
        is_expired => EXPIRED,
        has_ended => ENDED,
        has_failed => FAILED,
        is_done => DONE,
        is_taken => TAKEN,
        is_detached => DETACHED,
        is_awaited => AWAITED,
        is_blocked_on => BLOCKED_ON,
        has_extras => EXTRAS,
        is_continued => CONTINUED,
        is_scoped => SCOPED,
        is_unhandled => UNHANDLED,
        has_options => OPTIONS,
    }

    #[inline]
    pub(crate) fn owner(self) -> Option<PoolId> {
        PoolId::from_bits(OWNER.get(self.0))
    }

    #[inline]
    pub(crate) fn place(self) -> Place {
        match PLACE.get(self.0) {
            0 => Place::Queued,
            1 => Place::Delayed,
            _ => Place::Returned,
        }
    }

    pub(crate) fn admit(self) -> Admit {
        Admit::ALL[ADMIT.get(self.0) as usize]
    }

    #[inline]
    pub(crate) fn generation(self) -> usize {
        GENERATION.get(self.0) as usize
    }

    pub(crate) fn signal(self) -> Option<CancelReason> {
        CancelReason::from_bits(SIGNAL.get(self.0) as u8)
    }

    #[inline]
    pub(crate) fn is_open_to(self, by: ClaimedBy) -> bool {
        !self.is_claimed()
            && match by {
                ClaimedBy::Job(generation) => self.generation() == generation,
                ClaimedBy::Worker(pool) => {
                    self.owner() == Some(pool) && self.place() == Place::Queued
                }
                ClaimedBy::Anyone => true,
            }
    }

    /// Whether the task has not started, and belongs to the pool that this thread works for.
    #[inline]
    pub(crate) fn is_with_this_threads_pool(self) -> bool {
        !self.is_claimed() && self.owner().is_some_and(|pool| pool.is_this_thread())
    }

    pub(crate) fn is_running(self) -> bool {
        self.has_started() && !self.has_ended()
    }

    /// Whether the slot holds a result that nobody will ask for. A scope asks for panics.
    #[inline]
    pub(crate) fn holds_unwanted_result(self) -> bool {
        let kept_for_scope = self.is_scoped() && self.0 & PANICKED != 0;
        self.has_ended() && self.is_detached() && !self.is_taken() && !kept_for_scope
    }
}
