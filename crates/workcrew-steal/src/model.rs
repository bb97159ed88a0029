//! Stand-ins for crossbeam's deques, which loom cannot see into.
//!
//! They promise only that a push releases and a take acquires. The items sit behind a lock that
//! loom does not know of, so it hides no missing fence.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crossbeam_deque::Steal;
use workcrew_sync::atomic::AtomicUsize;
use workcrew_sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub(crate) type Injector<T> = Deque<T>;
pub(crate) type Stealer<T> = Deque<T>;
pub(crate) type Worker<T> = Deque<T>;

pub(crate) struct Deque<T>(Arc<Shared<T>>);

struct Shared<T> {
    len: AtomicUsize,
    items: Mutex<VecDeque<T>>,
}

impl<T> Default for Deque<T> {
    fn default() -> Self {
        Self(Arc::new(Shared {
            len: AtomicUsize::new(0),
            items: Mutex::default(),
        }))
    }
}

impl<T> Deque<T> {
    pub(crate) fn new_lifo() -> Self {
        Self::default()
    }

    pub(crate) fn stealer(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn push(&self, item: T) {
        self.0.len.fetch_add(1, Release);
        self.0.items.lock().unwrap().push_back(item);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let one_fewer = |len: usize| len.checked_sub(1);
        self.0.len.fetch_update(AcqRel, Acquire, one_fewer).ok()?;
        self.0.items.lock().unwrap().pop_back()
    }

    /// Makes one attempt, and answers `Retry` if another thread got in between.
    pub(crate) fn steal(&self) -> Steal<T> {
        let Shared { len, items } = &*self.0;
        let seen = len.load(Acquire);
        if seen == 0 {
            return Steal::Empty;
        }
        match len.compare_exchange(seen, seen - 1, AcqRel, Acquire) {
            Ok(_) => Steal::Success(items.lock().unwrap().pop_front().unwrap()),
            Err(_) => Steal::Retry,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len.load(Acquire)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
