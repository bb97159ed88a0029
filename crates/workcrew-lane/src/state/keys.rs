//! Each key's queue, from the key's first task until it is idle.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use workcrew_core::__private::Line;
use workcrew_sync::__private::TimerKey;
use workcrew_sync::Deadline;

use super::shares::Account;
use super::{Id, List, OF_KEY, State};

/// A table of keys this small is not worth shrinking.
const SMALL: usize = 64;

/// What a lane needs of its keys.
pub(crate) trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// A table goes by a hash's lowest and highest bits, so half of one does if it is in both places.
#[inline(always)]
pub(super) fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The tasks of one key.
pub(crate) struct Queue<K> {
    pub(super) key: K,
    pub(super) hash: u32,
    /// The released tasks, and then the waiting ones whose priority is 0 or does not count.
    pub(super) unstarted: List<OF_KEY>,
    /// The first of those that waits.
    pub(super) next: Option<Id>,
    /// How many tasks have a permit and have not started.
    pub(super) released: u32,
    /// How many tasks wait for a permit, whatever their priority.
    pub(super) waiting: u32,
    pub(super) delayed: u32,
    /// How many of the key's permits are out.
    pub(super) permits: u32,
    /// How many tasks are running, on a permit of their own or a borrowed one.
    pub(super) running: u32,
    /// A thread is taking a task to the lane's parent, and the next must not overtake it.
    pub(crate) is_delivering: bool,
    pub(super) rare: Option<Box<Rare>>,
}

/// What a queue needs only with a rate, priorities or shares, or when it is full.
#[derive(Default)]
pub(super) struct Rare {
    /// The other waiting tasks, by priority and then by age.
    pub(super) by_priority: BTreeMap<(Reverse<i32>, u64), Id>,
    /// The starts of the last period, oldest first.
    pub(super) starts: VecDeque<Instant>,
    /// A task has taken a start that another had reserved, so that one must check the rate again.
    pub(super) is_overdrawn: bool,
    pub(super) timer: Option<(Deadline, TimerKey)>,
    pub(super) line: Line,
    pub(super) timed: Option<Box<super::room::Timed>>,
    pub(super) account: Account,
}

impl<K> Queue<K> {
    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        self.waiting + self.delayed + self.running + self.released > 0
    }

    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        let has_line = || self.rare.as_ref().is_some_and(|rare| !rare.line.is_empty());
        !self.has_tasks() && !has_line() && !self.is_delivering
    }
}

impl<K: Key> State<K> {
    /// Makes this a lane without keys.
    pub(crate) fn keep_one_queue(&mut self, key: &K) {
        self.only_queue = Some(self.queue_of(key, 0));
    }

    /// The key's queue, if it has one.
    #[inline(always)]
    pub(crate) fn find(&self, key: &K, hash: u32) -> Option<Id> {
        let is_match = |&(other, id): &(u32, Id)| other == hash && self.queues[id].key == *key;
        (self.only_queue).or_else(|| self.keys.find(widen(hash), is_match).map(|&(_, id)| id))
    }

    /// The key's queue, which is made if there is none. If the key's own code panics, nothing has
    /// changed.
    #[inline(always)]
    pub(crate) fn queue_of(&mut self, key: &K, hash: u32) -> Id {
        if let Some(queue) = self.find(key, hash) {
            return queue;
        }
        let rare = self.shares.as_ref().map(|shares| {
            let account = shares.new_account(key, hash);
            Box::new(Rare {
                account,
                ..Rare::default()
            })
        });
        let queue = self.queues.insert(Queue {
            key: key.clone(),
            hash,
            unstarted: List::default(),
            next: None,
            released: 0,
            waiting: 0,
            delayed: 0,
            permits: 0,
            running: 0,
            is_delivering: false,
            rare,
        });
        self.keys
            .insert_unique(widen(hash), (hash, queue), |it| widen(it.0));
        queue
    }

    /// Forgets the queue if it is unused, and neither its starts nor its share still count.
    #[inline(always)]
    pub(super) fn forget_if_idle(&mut self, id: Id) {
        let is_remembered = |rare: &Rare| !rare.starts.is_empty() || rare.account.is_listed();
        let is_idle =
            |it: &Queue<K>| it.is_unused() && !it.rare.as_deref().is_some_and(is_remembered);
        if self.only_queue.is_none() && self.queues.get(id).is_some_and(is_idle) {
            self.forget(id);
        }
    }

    fn forget(&mut self, id: Id) {
        let queue = self.queues.remove(id);
        if let Some((_, timer)) = queue.rare.and_then(|rare| rare.timer) {
            self.timers.remove(timer);
        }
        if let Ok(entry) = self.keys.find_entry(widen(queue.hash), |it| it.1 == id) {
            entry.remove();
        }
        let len = self.keys.len();
        if self.keys.capacity() > SMALL.max(len * 8) {
            self.keys.shrink_to(len * 2, |it| widen(it.0));
        }
        if std::mem::needs_drop::<K>() {
            self.leftovers().keys.push(queue.key);
        }
    }
}
