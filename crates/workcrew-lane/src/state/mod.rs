//! What a lane knows of some of its keys, under one lock. Nothing here blocks or calls out, except
//! to compare and clone keys.
//!
//! A task is an [`Entry`] from its submission until it ends. Each key that is in use has a
//! [`Queue`], and a plain lane has just one. A task waits in its queue until there is a *permit*
//! for it, and holds that from when it is released to the lane's parent until it ends.

mod keys;
mod permits;
mod room;
mod shares;
mod table;
#[cfg(all(test, not(workcrew_loom)))]
mod tests;
mod time;

use std::collections::BTreeSet;
use std::task::Waker;
use std::time::Duration;

use hashbrown::HashTable;
pub(crate) use keys::{Key, Queue};
pub(crate) use permits::{Entry, Holder, Run, Stage, link_key};
pub(crate) use room::{Capacity, Route, Target};
use shares::Shares;
use slab::Slab;
pub(crate) use table::Id;
use table::{List, Table};
use time::Due;
use workcrew_core::Stats;
use workcrew_sync::__private::{Clock, TimerHeap};
use workcrew_task::__private::Submitter;

/// The kind of list that holds tasks of one key.
const OF_KEY: usize = 0;
/// The kind of list that holds tasks of all keys.
const OF_ALL: usize = 1;

/// At most `starts` tasks start in any `period`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    pub(crate) starts: usize,
    pub(crate) period: Duration,
}

/// What decides how many permits there are. `usize::MAX` stands for no limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) per_key: usize,
    pub(crate) total: usize,
    pub(crate) rate: Option<Rate>,
}

pub(crate) struct State<K> {
    pub(crate) limits: Limits,
    pub(crate) entries: Table<Entry>,
    pub(crate) queues: Table<Queue<K>>,
    /// Each queue, with the hash of its key.
    keys: HashTable<(u64, Id)>,
    /// The queue of a lane that has no keys, which is never forgotten.
    only_queue: Option<Id>,
    /// The waiting tasks of all keys. It is kept only for eviction from a capacity that they share.
    by_age: Option<List<OF_ALL>>,
    /// The tasks that have a permit and have not started.
    released: List<OF_ALL>,
    pub(crate) runs: Slab<Run>,
    /// How many tasks are waiting or delayed.
    kept: usize,
    /// How many permits are out.
    permits: usize,
    /// How many tasks have ever been kept, and have not ended. While there are any, the lane has a
    /// hold on its parent.
    pub(crate) held: usize,
    /// While there are any, this keeps the lane alive for those that have no link yet.
    pub(crate) holder: Option<Holder>,
    /// How many tasks have ended, and have yet to be dropped or to run their callbacks.
    pub(crate) settling: usize,
    /// The queues that get their next permit once a task that never ran has settled.
    pub(crate) postponed: Vec<Id>,
    /// The first submitter of each key for which only a place in the whole lane is missing.
    fronts: BTreeSet<(Submitter, Id)>,
    /// How many submitters have a grant, and how many wait for one.
    granted: usize,
    pub(crate) waiting_submitters: usize,
    shares: Option<Box<Shares<K>>>,
    /// Whether any key has had a bound in time.
    has_wait_bounds: bool,
    clock: Clock,
    pub(crate) timers: TimerHeap<Due>,
    /// Only the counts of tasks that have been accepted, refused or ended are kept here.
    pub(crate) counts: Stats,
    pub(crate) leftovers: Leftovers<K>,
}

/// User code that changes have called for, and that must run outside the lock.
pub(crate) struct Leftovers<K> {
    pub(crate) wakers: Vec<Waker>,
    /// The keys that have been forgotten, if they have a destructor.
    pub(crate) keys: Vec<K>,
    /// The queues in whose lines there are new grants, which may have to lapse.
    pub(crate) granted_in: Vec<Id>,
}

impl<K> Default for Leftovers<K> {
    fn default() -> Self {
        let (wakers, keys, granted_in) = Default::default();
        Self {
            wakers,
            keys,
            granted_in,
        }
    }
}

impl<K> Leftovers<K> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.wakers.is_empty() && self.keys.is_empty()
    }
}

impl<K: Key> State<K> {
    pub(crate) fn new(limits: Limits, clock: Clock) -> Self {
        Self {
            limits,
            entries: Table::default(),
            queues: Table::default(),
            keys: HashTable::new(),
            only_queue: None,
            by_age: None,
            released: List::default(),
            runs: Slab::new(),
            kept: 0,
            permits: 0,
            held: 0,
            holder: None,
            settling: 0,
            postponed: Vec::new(),
            fronts: BTreeSet::new(),
            granted: 0,
            waiting_submitters: 0,
            shares: (limits.total != usize::MAX).then(Box::default),
            has_wait_bounds: false,
            clock,
            timers: TimerHeap::default(),
            counts: Stats::default(),
            leftovers: Leftovers::default(),
        }
    }

    /// Keeps the waiting tasks of all keys in order of age from now on. There must be none yet.
    pub(crate) fn keep_ages(&mut self) {
        self.by_age = Some(List::default());
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.entries.len() == 0 && self.settling == 0
    }

    /// Brings everything that follows from a queue's tasks up to date, after any change to them. The
    /// queue may be gone afterwards.
    #[inline]
    pub(crate) fn refresh(&mut self, queue: Id, capacity: impl FnOnce() -> Capacity) {
        if self.has_wait_bounds {
            self.observe_backlog(queue);
        }
        if self.waiting_submitters > 0 {
            self.grant_room(queue, capacity());
        }
        if !self.queues.contains(queue) {
            return;
        }
        if let Some(rate) = self.limits.rate {
            self.set_rate_timer(rate, queue);
        }
        if self.shares.is_some() {
            self.file_for_share(queue);
            self.forget_rested_keys();
        }
        self.forget_if_idle(queue);
    }
}
