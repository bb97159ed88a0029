//! The list in which threads and futures wait, for a task, for room or for an event.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

/// A waiter's place in any list. Earlier tickets go first, so a waiter that leaves a list and comes
/// back with its ticket has lost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

impl Ticket {
    /// A ticket that comes after every earlier one.
    pub fn issue() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(ISSUED.fetch_add(1, Relaxed))
    }
}

/// Waiters in the order of their keys, kept under their owner's lock. A waker is user code, so any
/// that a method returns must be woken or dropped outside that lock.
#[derive(Debug)]
pub struct Waiters<K = Ticket>(BTreeMap<K, Waker>);

impl<K> Default for Waiters<K> {
    #[inline]
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord> Waiters<K> {
    /// Lists a waiter, or gives it a new waker and returns the old one.
    pub fn insert(&mut self, key: K, waker: Waker) -> Option<Waker> {
        self.0.insert(key, waker)
    }

    /// Takes a waiter off the list.
    pub fn remove(&mut self, key: K) -> Option<Waker> {
        self.0.remove(&key)
    }

    /// Whether that waiter is listed.
    pub fn contains(&self, key: K) -> bool {
        self.0.contains_key(&key)
    }

    /// The waiter that is next.
    pub fn first(&self) -> Option<K> {
        self.0.keys().next().copied()
    }

    /// Takes the next waiter off the list.
    pub fn pop(&mut self) -> Option<(K, Waker)> {
        self.0.pop_first()
    }

    /// Takes every waiter off the list.
    pub fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<K> {
        std::mem::take(&mut self.0).into_values()
    }

    /// How many are listed.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether nobody is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
