//! What a lane knows of some of its keys, under one lock. Nothing here blocks or calls out, except
//! to compare and clone keys.
//!
//! Each key that is in use has a [`Queue`], and a plain lane has just one. A task waits in its queue
//! until there is a *permit* for it, and holds that from when it is released to the lane's parent
//! until it ends.

mod counts;
mod entry;
mod keys;
mod lending;
mod permits;
mod queue;
mod reach;
mod room;
mod shares;
mod table;
#[cfg(all(test, not(workcrew_loom)))]
mod tests;
mod time;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use counts::Counts;
pub(crate) use entry::{Entry, Stage, TaskId};
use hashbrown::HashTable;
pub(crate) use keys::Key;
pub(crate) use permits::{Arrival, Released};
use queue::Queue;
pub(crate) use room::{Capacity, Route};
use shares::Shares;
pub(crate) use table::Id;
use table::Table;
use time::Due;
use workcrew_sync::__private::{Clock, TimerHeap};
use workcrew_sync::drop_contained;
use workcrew_task::__private::{Link, PoolId, Submitter};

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
    pub(crate) counts: Counts,
    pub(crate) queues: Table<Queue<K>>,
    /// Each queue, with the hash of its key.
    keys: HashTable<(u32, Id)>,

    pub(crate) limits: Limits,
    /// What the tasks are linked to.
    link: Weak<dyn Link>,
    /// The pool that gets the stubs, if any does.
    pool: Option<PoolId>,
    /// The queue of a lane that has no keys, which is never forgotten.
    only_queue: Option<Id>,

    /// Whether any key has had a bound in time.
    has_wait_bounds: bool,
    /// Whether any task has had a priority.
    has_priorities: bool,
    shares: Option<Box<Shares<K>>>,
    pub(crate) leftovers: Option<Box<Leftovers<K>>>,
    /// How many submitters have a grant, and how many wait for one.
    granted: usize,
    pub(crate) waiting_submitters: usize,
    /// The first submitter of each key for which only a place in the whole lane is missing.
    fronts: BTreeSet<(Submitter, Id)>,
    /// Each queue that had a task to evict when they were last listed, by that task's number.
    by_age: BinaryHeap<Reverse<(u64, Id)>>,
    /// The number of the first task to come after that.
    listed_before: u64,
    /// Where a look for released tasks last found one.
    last_sampled: Option<Id>,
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
            counts: Counts::default(),
            queues: Table::default(),
            keys: HashTable::new(),
            only_queue: None,
            by_age: BinaryHeap::new(),
            listed_before: 0,
            last_sampled: None,
            link,
            pool,
            fronts: BTreeSet::new(),
            granted: 0,
            waiting_submitters: 0,
            shares: (limits.total != usize::MAX).then(Box::default),
            has_wait_bounds: false,
            has_priorities: false,
            clock,
            timers: TimerHeap::default(),

            leftovers: None,
        }
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.counts.tasks == 0
    }

    /// The entry, unless its task has settled.
    pub(crate) fn get(&self, id: TaskId) -> Option<&Entry> {
        self.queues.get(id.queue)?.entry(id.serial)
    }

    fn link(&self) -> Arc<dyn Link> {
        upgrade(&self.link)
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
        if self.follows_time() || self.waiting_submitters > 0 {
            self.refresh_settings(queue, capacity);
        }
        self.forget_if_idle(queue);
    }

    /// Whether a setting goes by when tasks start or how long they take.
    #[inline(always)]
    fn follows_time(&self) -> bool {
        self.limits.rate.is_some() || self.shares.is_some() || self.has_wait_bounds
    }

    #[inline(never)]
    fn refresh_settings(&mut self, queue: Id, capacity: impl FnOnce() -> Option<Capacity>) {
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
    }
}

impl<K> Drop for State<K> {
    /// The last reference to a shard can be a worker's, so a key's panic must not get out.
    fn drop(&mut self) {
        std::mem::take(&mut self.queues)
            .into_values()
            .for_each(drop_contained);
    }
}

fn upgrade(link: &Weak<dyn Link>) -> Arc<dyn Link> {
    link.upgrade()
        .expect("whoever has locked a shard has a reference to it")
}

impl<K> Index<TaskId> for State<K> {
    type Output = Entry;

    #[inline]
    fn index(&self, id: TaskId) -> &Entry {
        self.queues[id.queue]
            .entry(id.serial)
            .expect("the task has not settled")
    }
}

impl<K> IndexMut<TaskId> for State<K> {
    #[inline]
    fn index_mut(&mut self, id: TaskId) -> &mut Entry {
        self.queues[id.queue]
            .entry_mut(id.serial)
            .expect("the task has not settled")
    }
}
