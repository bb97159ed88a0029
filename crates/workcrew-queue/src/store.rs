//! Where items are kept: no waiting, no closing, and no capacity but a physical one.

use std::fmt;

#[cfg(not(workcrew_loom))]
use crossbeam_queue::{ArrayQueue, SegQueue};
use workcrew_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use workcrew_sync::{Mutex, contain};

use crate::Storage;
#[cfg(workcrew_loom)]
use crate::model::{ArrayQueue, SegQueue};

/// Storage for many threads. A push releases and a pop acquires; neither is a fence.
pub enum Store<T> {
    /// A ring, allocated up front.
    Array(ArrayQueue<T>),
    /// Blocks, allocated and freed as needed.
    Linked(SegQueue<T>),
    /// Any [`Storage`], behind a lock.
    Locked(Locked<T>),
}

impl<T> Store<T> {
    /// A ring of `slots`, which must not be zero.
    pub fn array(slots: usize) -> Self {
        Self::Array(ArrayQueue::new(slots))
    }

    /// An empty linked store.
    pub fn linked() -> Self {
        Self::Linked(SegQueue::new())
    }

    pub(crate) fn locked(mut storage: impl Storage<T> + 'static) -> Self {
        let mut len = 0;
        storage.retain(&mut |_| {
            len += 1;
            true
        });
        Self::Locked(Locked {
            storage: Mutex::new(Box::new(storage)),
            len: AtomicUsize::new(len),
        })
    }

    /// Adds `item`, or hands it back if a ring is full. A user's storage or key may panic here.
    #[inline]
    pub fn push(&self, item: T) -> Result<(), T> {
        match self {
            Self::Array(ring) => return ring.push(item),
            Self::Linked(blocks) => blocks.push(item),
            Self::Locked(locked) => locked.push(item),
        }
        Ok(())
    }

    /// Takes the next item.
    #[inline]
    pub fn pop(&self) -> Option<T> {
        match self {
            Self::Array(ring) => ring.pop(),
            Self::Linked(blocks) => blocks.pop(),
            Self::Locked(locked) => locked.take(|storage| storage.pop()),
        }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        match self {
            Self::Array(ring) => ring.len(),
            Self::Linked(blocks) => blocks.len(),
            Self::Locked(locked) => locked.len.load(Relaxed),
        }
    }

    /// Whether there is no item. Takes no lock.
    #[inline]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Array(ring) => ring.is_empty(),
            Self::Linked(blocks) => blocks.is_empty(),
            Self::Locked(locked) => locked.len.load(Relaxed) == 0,
        }
    }
}

impl<T> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("len", &self.len()).finish()
    }
}

/// A [`Storage`] and its lock.
pub struct Locked<T> {
    storage: Mutex<Box<dyn Storage<T>>>,
    /// Written only under the lock.
    len: AtomicUsize,
}

impl<T> Locked<T> {
    fn push(&self, item: T) {
        let mut storage = self.storage.lock();
        storage.push(item);
        self.len.store(self.len.load(Relaxed) + 1, Relaxed);
    }

    fn take(&self, choose: impl FnOnce(&mut dyn Storage<T>) -> Option<T>) -> Option<T> {
        let mut storage = self.storage.lock();
        // The consumer may be a worker, and a panic must not cost a thread.
        let item = contain(|| choose(&mut **storage))??;
        self.len
            .store(self.len.load(Relaxed).saturating_sub(1), Relaxed);
        Some(item)
    }

    /// Takes the item that the storage would miss least.
    pub fn evict(&self) -> Option<T> {
        self.take(|storage| storage.evict())
    }

    /// Drops the items that `keep` refuses, under the lock, and returns how many.
    pub fn retain(&self, mut keep: impl FnMut(&T) -> bool) -> usize {
        let mut storage = self.storage.lock();
        let mut dropped = 0;
        contain(|| {
            storage.retain(&mut |item| {
                let kept = keep(item);
                dropped += usize::from(!kept);
                kept
            });
        });
        self.len
            .store(self.len.load(Relaxed).saturating_sub(dropped), Relaxed);
        dropped
    }
}

impl<T> fmt::Debug for Locked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locked").finish_non_exhaustive()
    }
}
