//! One worker's jobs, kept so that crossbeam runs foreign code only where that is harmless.
//!
//! crossbeam's deque pins the epoch when it resizes and when it is stolen from. A pin may run any
//! destructor that any part of the process has deferred, which may submit to the pool, wait or
//! panic. In a resize that corrupts the deque or loses the job in hand, so the deque is kept
//! within its first buffer, and older jobs move to a list behind a lock. A steal pins before it
//! takes anything, so it only has to hold no lock and to try again after a panic.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use crossbeam_deque::Steal;
#[cfg(not(workcrew_loom))]
use crossbeam_deque::{Stealer, Worker};
use workcrew_sync::atomic::{AtomicUsize, Ordering::Relaxed};
use workcrew_sync::{Mutex, contain};
use workcrew_task::Job;

#[cfg(workcrew_loom)]
use crate::model::{Stealer, Worker};
use crate::thread_exit;

/// The size of the buffer that crossbeam's deque starts with, and never shrinks below.
const MAX_NEWER: usize = 64;
/// A longer list gives up its older half, so that a burst leaves no large buffer behind.
const MAX_OLDER: usize = 1024;

/// The end that the worker itself uses, where the newest job is.
pub(crate) struct Owner {
    newer: Worker<Job>,
    deque: Arc<Deque>,
}

/// The end that any thread may use, where the oldest job is.
pub(crate) struct Deque {
    newer: Stealer<Job>,
    older: Mutex<VecDeque<Job>>,
    /// Written under the lock of `older`. The pool's fences order it, as they do a push.
    older_len: AtomicUsize,
}

/// "Retry" means that another thread got in the way, not that there is nothing.
pub(crate) fn insist(steal: impl FnMut() -> Steal<Job>) -> Option<Job> {
    iter::repeat_with(steal)
        .find(|attempt| !attempt.is_retry())?
        .success()
}

impl Owner {
    pub(crate) fn new() -> Self {
        thread_exit::prepare();
        let newer = Worker::new_lifo();
        let deque = Arc::new(Deque {
            newer: newer.stealer(),
            older: Mutex::default(),
            older_len: AtomicUsize::new(0),
        });
        Self { newer, deque }
    }

    pub(crate) fn deque(&self) -> &Arc<Deque> {
        &self.deque
    }

    /// Keeps `job`, and gives `overflow` the oldest jobs if there are too many. A searcher may
    /// miss jobs that are being moved, so the caller must notify the pool afterwards.
    #[inline(always)]
    pub(crate) fn push(&self, job: Job, overflow: impl FnMut(Job)) {
        if self.newer.len() >= MAX_NEWER {
            self.make_room(overflow);
        }
        self.newer.push(job);
    }

    #[cold]
    fn make_room(&self, overflow: impl FnMut(Job)) {
        self.deque.change_older(|older| {
            if older.len() + MAX_NEWER > MAX_OLDER {
                older.drain(..MAX_OLDER / 2).for_each(overflow);
            }
            // Popping never pins, but gives the newest first.
            let start = older.len();
            older.extend(iter::from_fn(|| self.newer.pop()));
            let moved = older.len() - start;
            (0..moved / 2).for_each(|n| older.swap(start + n, start + moved - 1 - n));
        });
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Job> {
        (self.newer.pop()).or_else(|| self.deque.take_older(VecDeque::pop_back))
    }
}

impl Deque {
    pub(crate) fn len(&self) -> usize {
        self.newer.len() + self.older_len.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the oldest job. This may run foreign destructors, so the caller must hold no lock
    /// and no other job.
    pub(crate) fn steal(&self) -> Option<Job> {
        self.take_older(VecDeque::pop_front).or_else(|| {
            let job = insist(|| contain(|| self.newer.steal()).unwrap_or(Steal::Retry));
            thread_exit::protect();
            job
        })
    }

    #[inline(never)]
    fn take_older(&self, take: fn(&mut VecDeque<Job>) -> Option<Job>) -> Option<Job> {
        (self.older_len.load(Relaxed) > 0).then(|| self.change_older(take))?
    }

    fn change_older<R>(&self, change: impl FnOnce(&mut VecDeque<Job>) -> R) -> R {
        let mut older = self.older.lock();
        let result = change(&mut older);
        self.older_len.store(older.len(), Relaxed);
        result
    }
}
