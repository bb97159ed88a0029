//! Finding each key's queue, from the key's first task until it is idle.

use std::collections::BinaryHeap;
use std::hash::Hash;

use super::{Id, Queue, State};

/// A table of keys this small is not worth shrinking.
const SMALL: usize = 256;

/// What a lane needs of its keys.
pub(crate) trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// A table goes by a hash's lowest and highest bits, so half of one does if it is in both places.
#[inline(always)]
pub(super) fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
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
        let rare = self
            .shares
            .as_ref()
            .map(|shares| shares.new_account(key, hash));
        let queue = self.queues.insert(|| Queue::new(key.clone(), hash, rare));
        (self.keys).insert_unique(widen(hash), (hash, queue), |it| widen(it.0));
        queue
    }

    #[inline(always)]
    pub(super) fn forget_if_idle(&mut self, id: Id) {
        if self.only_queue.is_none() && self.queues.get(id).is_some_and(Queue::can_be_forgotten) {
            self.forget(id);
        }
    }

    #[inline(never)]
    fn forget(&mut self, id: Id) {
        let queue = self.queues.remove(id);
        if let Some((_, timer)) = queue.rare.as_ref().and_then(|rare| rare.timer) {
            self.timers.remove(timer);
        }
        if let Ok(entry) = self.keys.find_entry(widen(queue.hash), |it| it.1 == id) {
            entry.remove();
        }
        let len = self.keys.len();
        if self.keys.capacity() > SMALL.max(len * 8) {
            self.keys.shrink_to(len * 2, |it| widen(it.0));
            // This can be as large as the table was, and the next eviction lists the keys again.
            self.by_age = BinaryHeap::new();
        }
        if std::mem::needs_drop::<K>() {
            self.leftovers().keys.push(queue.key);
        }
    }
}
