//! Each key's queue, from the key's first task until it is idle.

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use workcrew_task::__private::Ticket;

use super::time::TimerKey;
use super::{Id, List, OF_KEY, State};

/// A table of keys this small is not worth shrinking.
const SMALL: usize = 1024;

/// What a lane needs of its keys.
pub(crate) trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// The tasks of one key.
pub(crate) struct Queue<K> {
    key: K,
    pub(super) hash: u64,
    /// The tasks that have been released and have not ended, and behind them those that wait.
    pub(super) tasks: List<OF_KEY>,
    pub(super) first_waiting: Option<Id>,
    pub(super) waiting: u32,
    pub(super) delayed: u32,
    /// How many of the released tasks have not started. Each has a start reserved.
    pub(super) unstarted: u32,
    /// How many of the released tasks are on the turn of a task that joins them.
    pub(super) borrowing: u32,
    /// The task that a thread is taking to the executor beneath, which the next must not overtake.
    pub(super) in_transit: Option<u64>,
    rare: Option<Box<Rare>>,
}

/// What a queue needs only under a rate, or when it is full.
#[derive(Default)]
pub(super) struct Rare {
    /// The starts of the last period, oldest first.
    pub(super) starts: VecDeque<Instant>,
    pub(super) timer: Option<TimerKey>,
    /// The submitters that wait for room.
    pub(super) line: BTreeSet<Ticket>,
    /// How many submitters have had a place or a turn set aside.
    pub(super) granted: usize,
}

impl<K> Queue<K> {
    pub(super) fn rare(&self) -> Option<&Rare> {
        self.rare.as_deref()
    }

    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn granted(&self) -> usize {
        self.rare().map_or(0, |rare| rare.granted)
    }

    /// How many tasks have been released and have not ended.
    pub(super) fn released(&self) -> usize {
        self.tasks.len() - self.waiting as usize
    }

    /// Whether a task or a submitter waits for a turn.
    pub(crate) fn is_in_demand(&self) -> bool {
        self.waiting > 0 || self.rare().is_some_and(|rare| !rare.line.is_empty())
    }

    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        self.tasks.is_empty() && !self.is_in_demand() && self.delayed == 0 && self.granted() == 0
    }
}

impl<K: Key> State<K> {
    /// Makes this a lane without keys.
    pub(crate) fn keep_one_queue(&mut self, key: &K) {
        self.only_queue = Some(self.queue_of(key, 0));
    }

    /// The key's queue, which is made if there is none. If the key's own code panics, nothing has
    /// changed.
    #[inline]
    pub(crate) fn queue_of(&mut self, key: &K, hash: u64) -> Id {
        if let Some(queue) = self.only_queue {
            return queue;
        }
        let is_match =
            |&(other, queue): &(u64, Id)| other == hash && self.queues[queue].key == *key;
        if let Some(&(_, queue)) = self.keys.find(hash, is_match) {
            return queue;
        }
        let queue = self.queues.insert(Queue {
            key: key.clone(),
            hash,
            tasks: List::default(),
            first_waiting: None,
            waiting: 0,
            delayed: 0,
            unstarted: 0,
            borrowing: 0,
            in_transit: None,
            rare: None,
        });
        self.keys.insert_unique(hash, (hash, queue), |it| it.0);
        queue
    }

    /// Forgets the queue if it is unused and has no recent start. Its key must be dropped outside
    /// the lock.
    #[inline(always)]
    pub(crate) fn forget_if_idle(&mut self, id: Id) -> Option<K> {
        let queue = &self.queues[id];
        let has_recent_start = || queue.rare().is_some_and(|rare| !rare.starts.is_empty());
        let is_kept = self.only_queue.is_some() || !queue.is_unused() || has_recent_start();
        (!is_kept).then(|| self.forget(id))
    }

    #[inline(never)]
    fn forget(&mut self, id: Id) -> K {
        let queue = self.queues.remove(id);
        if let Some(timer) = queue.rare().and_then(|rare| rare.timer) {
            self.timers.remove(timer);
        }
        if let Ok(entry) = self.keys.find_entry(queue.hash, |it| it.1 == id) {
            entry.remove();
        }
        let len = self.keys.len();
        if self.keys.capacity() > SMALL.max(len * 8) {
            self.keys.shrink_to(len * 2, |it| it.0);
        }
        queue.key
    }
}
