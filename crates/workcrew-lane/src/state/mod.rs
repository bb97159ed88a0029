//! What a lane knows of some of its keys, under one lock. Nothing here blocks or calls out, except
//! to compare and clone keys.
//!
//! A task is an [`Entry`] from its submission until it ends. Each key that is in use has a
//! [`Queue`], and a plain lane has just one. A task waits in its queue until there is a *permit*
//! for it, and holds that from when it is released to the lane's parent until it ends.

mod entry;
mod keys;
mod lending;
mod permits;
mod room;
mod shares;
mod table;
#[cfg(all(test, not(workcrew_loom)))]
mod tests;
mod time;

use std::collections::BTreeSet;
use std::sync::Weak;
use std::task::Waker;
use std::time::Duration;

pub(crate) use entry::{Entry, Stage};
use hashbrown::HashTable;
pub(crate) use keys::{Key, Queue};
pub(crate) use room::{Capacity, Route};
use shares::Shares;

pub(crate) use table::Id;
use table::{List, Table};
use time::Due;

use workcrew_sync::__private::{Clock, TimerHeap};
use workcrew_task::__private::{Link, PoolId, Submitter};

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

/// What every task writes comes first, so that it takes few cache lines from another core.
#[repr(C)]
pub(crate) struct State<K> {
    /// The tasks that have a permit and have not started.
    released: List<OF_ALL>,
    running: List<OF_ALL>,
    /// How many tasks are waiting or delayed.
    pub(crate) kept: usize,
    /// How many permits are out.
    permits: usize,
    /// How many tasks have ever been kept, and have not ended. While there are any, the lane has a
    /// hold on its parent.
    pub(crate) held: usize,
    pub(crate) entries: Table<Entry>,
    pub(crate) queues: Table<Queue<K>>,
    /// Each queue, with the hash of its key.
    keys: HashTable<(u32, Id)>,
    /// How many tasks have ended in each way.
    pub(crate) ended: [u64; 5],
    pub(crate) limits: Limits,
    /// What the tasks are linked to.
    link: Weak<dyn Link>,
    /// The pool that gets the stubs, if any does.
    pool: Option<PoolId>,
    /// The queue of a lane that has no keys, which is never forgotten.
    only_queue: Option<Id>,
    /// The waiting tasks of all keys. It is kept only for eviction from a capacity that they share.
    by_age: Option<List<OF_ALL>>,
    /// Whether any key has had a bound in time.
    has_wait_bounds: bool,
    shares: Option<Box<Shares<K>>>,
    pub(crate) leftovers: Option<Box<Leftovers<K>>>,
    /// How many submitters have a grant, and how many wait for one.
    granted: usize,
    pub(crate) waiting_submitters: usize,
    /// The first submitter of each key for which only a place in the whole lane is missing.
    fronts: BTreeSet<(Submitter, Id)>,
    clock: Clock,
    pub(crate) timers: TimerHeap<Due>,
}

/// User code that changes have called for, and that must run outside the lock.
pub(crate) struct Leftovers<K> {
    pub(crate) wakers: Vec<Waker>,
    /// The keys that have been forgotten, if they have a destructor.
    pub(crate) keys: Vec<K>,
    /// The queues in whose lines there are new grants, which may have to lapse.
    pub(crate) granted_in: Vec<Id>,
}

impl<K: Key> State<K> {
    pub(crate) fn new(
        limits: Limits,
        clock: Clock,
        link: Weak<dyn Link>,
        pool: Option<PoolId>,
    ) -> Self {
        Self {
            limits,
            entries: Table::default(),
            queues: Table::default(),
            keys: HashTable::new(),
            only_queue: None,
            by_age: None,
            released: List::default(),
            running: List::default(),
            kept: 0,
            permits: 0,
            held: 0,
            link,
            pool,
            fronts: BTreeSet::new(),
            granted: 0,
            waiting_submitters: 0,
            shares: (limits.total != usize::MAX).then(Box::default),
            has_wait_bounds: false,
            clock,
            timers: TimerHeap::default(),
            ended: [0; 5],
            leftovers: None,
        }
    }

    /// Keeps the waiting tasks of all keys in order of age from now on. There must be none yet.
    pub(crate) fn keep_ages(&mut self) {
        self.by_age = Some(List::default());
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.entries.len() == 0
    }

    pub(crate) fn unstarted(&self) -> usize {
        self.kept + self.released.len()
    }

    pub(crate) fn leftovers(&mut self) -> &mut Leftovers<K> {
        self.leftovers.get_or_insert_with(|| {
            Box::new(Leftovers {
                wakers: Vec::new(),
                keys: Vec::new(),
                granted_in: Vec::new(),
            })
        })
    }

    /// Brings everything that follows from a queue's tasks up to date, after any change to them. The
    /// queue may be gone afterwards.
    #[inline(always)]
    pub(crate) fn refresh(&mut self, queue: Id, capacity: impl FnOnce() -> Option<Capacity>) {
        if self.has_wait_bounds {
            self.observe_backlog(queue);
        }
        if self.waiting_submitters > 0 {
            self.grant_room(queue, capacity().as_ref());
        }
        if let Some(rate) = self.limits.rate
            && self.queues.contains(queue)
        {
            self.set_rate_timer(rate, queue);
        }
        if self.shares.is_some() && self.queues.contains(queue) {
            self.file_for_share(queue);
            self.forget_rested_keys();
        }
        self.forget_if_idle(queue);
    }
}
