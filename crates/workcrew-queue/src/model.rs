//! Stand-ins for crossbeam's queues, which loom cannot see into.
//!
//! They promise only what the real ones do: a push releases and a pop acquires. The items sit
//! behind a lock that loom does not know of, so it hides no missing fence.
//!
//! A real push takes its place and then writes its item, and a pop that comes in between waits for
//! the write. No caller can tell that from a slow pop, so here a push is one step.

use std::collections::VecDeque;
use std::sync::Mutex;

use workcrew_sync::atomic::AtomicUsize;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Stands in for `crossbeam_queue::SegQueue`.
#[derive(Debug)]
pub struct SegQueue<T> {
    pushed: AtomicUsize,
    popped: AtomicUsize,
    items: Mutex<VecDeque<T>>,
}

impl<T> SegQueue<T> {
    pub(crate) fn new() -> Self {
        Self {
            pushed: AtomicUsize::new(0),
            popped: AtomicUsize::new(0),
            items: Mutex::default(),
        }
    }

    pub(crate) fn push(&self, item: T) {
        self.pushed.fetch_add(1, Release);
        self.items.lock().unwrap().push_back(item);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let claim = |popped| (popped < self.pushed.load(Acquire)).then_some(popped + 1);
        let mut popped = self.popped.load(Relaxed);
        // The real head moves by a `SeqCst` exchange, which both acquires and releases.
        while let Err(newer) = self.popped.compare_exchange(
            popped,
            claim(popped)?,
            workcrew_sync::atomic::Ordering::AcqRel,
            Acquire,
        ) {
            popped = newer;
        }
        self.items.lock().unwrap().pop_front()
    }

    pub(crate) fn len(&self) -> usize {
        let popped = self.popped.load(Acquire);
        self.pushed.load(Acquire).saturating_sub(popped)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Stands in for `crossbeam_queue::ArrayQueue`.
#[derive(Debug)]
pub struct ArrayQueue<T> {
    queue: SegQueue<T>,
    slots: usize,
}

impl<T> ArrayQueue<T> {
    pub(crate) fn new(slots: usize) -> Self {
        Self {
            queue: SegQueue::new(),
            slots,
        }
    }

    pub(crate) fn push(&self, item: T) -> Result<(), T> {
        let mut pushed = self.queue.pushed.load(Relaxed);
        loop {
            if pushed >= self.queue.popped.load(Acquire) + self.slots {
                return Err(item);
            }
            match self
                .queue
                .pushed
                .compare_exchange(pushed, pushed + 1, Release, Relaxed)
            {
                Ok(_) => break,
                Err(newer) => pushed = newer,
            }
        }
        self.queue.items.lock().unwrap().push_back(item);
        Ok(())
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.queue.pop()
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}
