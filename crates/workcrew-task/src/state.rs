//! The word that says how far a task has got, and which pool holds it.
//!
//! Flags are only ever set. Two of them hand out the right to touch the task's slot, which holds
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

use workcrew_sync::atomic::AtomicU64;
use workcrew_sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::owner::OwnerId;

/// Someone has won the right to run the closure or to drop it.
const CLAIMED: u64 = 1;
/// The claim was to run it.
const RUNNING: u64 = 1 << 1;
/// The closure is gone, and the slot holds the result.
const DONE: u64 = 1 << 2;
/// The result is a panic. Set together with `DONE`.
const PANICKED: u64 = 1 << 3;
/// Someone has won the right to the result.
const TAKEN: u64 = 1 << 4;
/// No handle wants the result.
const DETACHED: u64 = 1 << 5;
/// The task was cancelled while running.
const SIGNALLED: u64 = 1 << 6;
/// A waker is registered.
const AWAITED: u64 = 1 << 7;
/// A thread is blocked on the task's condition variable.
const BLOCKED_ON: u64 = 1 << 8;
/// The task belongs to a scope. Fixed at creation.
const SCOPED: u64 = 1 << 9;
/// The task never had a handle. Fixed at creation.
const UNHANDLED: u64 = 1 << 10;
/// The claim was made by dropping the job.
const DROPPED: u64 = 1 << 11;
/// The rest of the word is the id of the pool that holds the task, or zero.
const OWNER_SHIFT: u32 = 16;
const FLAGS: u64 = (1 << OWNER_SHIFT) - 1;

/// Who receives a task's result.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Audience {
    Handle,
    /// A handle, or else the scope.
    Scope,
    Nobody,
}

/// What a claim is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Run,
    /// To give the handle a reason why the task will not run.
    Withdraw,
    /// The job is being dropped, and nobody else knows.
    Drop,
}

/// What the claimant leaves in the slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remains {
    Result,
    Panic,
    Nothing,
}

pub(crate) struct State(AtomicU64);

/// The word at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Snapshot(u64);

impl State {
    #[inline]
    pub(crate) fn new(audience: Audience) -> Self {
        Self(AtomicU64::new(match audience {
            Audience::Handle => 0,
            Audience::Scope => SCOPED,
            Audience::Nobody => UNHANDLED | DETACHED,
        }))
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Changes an unclaimed word, if `change` agrees. Returns the word before.
    #[inline]
    fn update_unclaimed(
        &self,
        order: Ordering,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<Snapshot> {
        let update = |word| {
            if word & CLAIMED == 0 {
                change(word)
            } else {
                None
            }
        };
        self.0
            .fetch_update(order, Relaxed, update)
            .ok()
            .map(Snapshot)
    }

    /// Records which pool holds the task. Fails if it is claimed.
    #[inline]
    pub(crate) fn set_owner(&self, owner: Option<OwnerId>) -> Option<Snapshot> {
        let owner = owner.map_or(0, OwnerId::get) << OWNER_SHIFT;
        self.update_unclaimed(Release, |word| Some(word & FLAGS | owner))
    }

    /// Wins the closure. With `only_from`, only while that pool holds the task.
    #[inline]
    pub(crate) fn claim(&self, purpose: Purpose, only_from: Option<OwnerId>) -> Option<Snapshot> {
        let flags = match purpose {
            Purpose::Run => CLAIMED | RUNNING,
            Purpose::Withdraw => CLAIMED,
            Purpose::Drop => CLAIMED | DROPPED,
        };
        self.update_unclaimed(Acquire, |word| {
            (only_from.is_none() || Snapshot(word).owner() == only_from).then_some(word | flags)
        })
    }

    /// Publishes the slot, unless it holds a result that nobody wants. Returns the word after.
    #[inline]
    pub(crate) fn finish(&self, remains: Remains) -> Option<Snapshot> {
        let flags = match remains {
            Remains::Result => DONE,
            Remains::Panic => DONE | PANICKED,
            Remains::Nothing => DONE | TAKEN,
        };
        let publish = |word| Some(word | flags).filter(|&it| !Snapshot(it).holds_unwanted_result());
        let before = self.0.fetch_update(Release, Relaxed, publish).ok()?;
        Some(Snapshot(before | flags))
    }

    /// Wins the result, if it is there and nobody else has.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.load().is_done() && self.0.fetch_or(TAKEN, Relaxed) & TAKEN == 0
    }

    /// As `take`, when no other thread can reach the word.
    #[inline]
    pub(crate) fn take_unopposed(&self) -> bool {
        let state = self.load();
        let won = state.is_done() && !state.is_taken();
        if won {
            self.0.store(state.0 | TAKEN, Relaxed);
        }
        won
    }

    #[inline]
    pub(crate) fn detach(&self) -> Snapshot {
        self.set(DETACHED)
    }

    pub(crate) fn signal(&self) -> Snapshot {
        self.set(SIGNALLED)
    }

    pub(crate) fn mark_awaited(&self) -> Snapshot {
        self.set(AWAITED)
    }

    pub(crate) fn mark_blocked_on(&self) -> Snapshot {
        self.set(BLOCKED_ON)
    }

    /// Returns the word after. Whoever goes on to the slot acquires it in `take`.
    #[inline]
    fn set(&self, flag: u64) -> Snapshot {
        Snapshot(self.0.fetch_or(flag, Relaxed) | flag)
    }
}

impl Snapshot {
    #[inline]
    fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub(crate) fn owner(self) -> Option<OwnerId> {
        OwnerId::from_bits(self.0 >> OWNER_SHIFT)
    }

    #[inline]
    pub(crate) fn is_claimed(self) -> bool {
        self.has(CLAIMED)
    }

    #[inline]
    pub(crate) fn waits_in(self, pool: OwnerId) -> bool {
        !self.is_claimed() && self.owner() == Some(pool)
    }

    /// Whether the task was claimed from under its job, leaving that job a husk.
    pub(crate) fn left_a_husk(self) -> bool {
        self.has(CLAIMED) && !self.has(DROPPED)
    }

    pub(crate) fn is_running(self) -> bool {
        self.has(RUNNING) && !self.has(DONE)
    }

    #[inline]
    pub(crate) fn is_done(self) -> bool {
        self.has(DONE)
    }

    #[inline]
    pub(crate) fn is_taken(self) -> bool {
        self.has(TAKEN)
    }

    #[inline]
    pub(crate) fn is_detached(self) -> bool {
        self.has(DETACHED)
    }

    pub(crate) fn is_signalled(self) -> bool {
        self.has(SIGNALLED)
    }

    #[inline]
    pub(crate) fn is_awaited(self) -> bool {
        self.has(AWAITED)
    }

    #[inline]
    pub(crate) fn is_blocked_on(self) -> bool {
        self.has(BLOCKED_ON)
    }

    #[inline]
    pub(crate) fn is_scoped(self) -> bool {
        self.has(SCOPED)
    }

    pub(crate) fn is_unhandled(self) -> bool {
        self.has(UNHANDLED)
    }

    /// Whether the slot holds a result that nobody will ask for. A scope asks for panics.
    #[inline]
    pub(crate) fn holds_unwanted_result(self) -> bool {
        let kept_for_scope = self.has(SCOPED) && self.has(PANICKED);
        self.has(DONE) && self.has(DETACHED) && !self.has(TAKEN) && !kept_for_scope
    }
}
