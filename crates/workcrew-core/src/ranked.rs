//! The jobs whose priority is not 0, kept beside a pool's lock-free queue of plain ones.

use std::collections::{BTreeMap, VecDeque};

use workcrew_sync::atomic::Ordering::{Relaxed, SeqCst};
use workcrew_sync::atomic::{AtomicUsize, fence};
use workcrew_sync::{CachePadded, Mutex};
use workcrew_task::Job;

/// Jobs that go before or after all plain ones. While there are none, nothing here is written.
#[derive(Debug, Default)]
pub struct Ranked {
    urgent: CachePadded<Side>,
    background: CachePadded<Side>,
}

/// The jobs on one side of priority 0.
#[derive(Debug, Default)]
struct Side {
    /// Written only under the lock.
    len: AtomicUsize,
    /// One line for each priority, oldest first. No line is empty.
    lines: Mutex<BTreeMap<i32, VecDeque<Job>>>,
}

#[derive(Clone, Copy)]
enum Priority {
    Highest,
    Lowest,
}

impl Side {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline(never)]
    fn take_oldest(&self, of: Priority) -> Option<Job> {
        let mut lines = self.lines.lock();
        let mut line = match of {
            Priority::Highest => lines.last_entry()?,
            Priority::Lowest => lines.first_entry()?,
        };
        let job = line.get_mut().pop_front();
        if line.get().is_empty() {
            line.remove();
        }
        self.len.store(self.len() - 1, Relaxed);
        job
    }

    #[inline(always)]
    fn pop(&self) -> Option<Job> {
        (self.len() > 0).then(|| self.take_oldest(Priority::Highest))?
    }

    fn drain(&self) -> impl Iterator<Item = Job> {
        let mut lines = self.lines.lock();
        self.len.store(0, Relaxed);
        std::mem::take(&mut *lines).into_values().rev().flatten()
    }

    fn retain(&self, keep: &mut impl FnMut(&Job) -> bool) -> usize {
        let mut lines = self.lines.lock();
        lines.retain(|_, line| {
            line.retain(&mut *keep);
            !line.is_empty()
        });
        let left = lines.values().map(VecDeque::len).sum();
        self.len.swap(left, Relaxed) - left
    }
}

impl Ranked {
    /// Keeps a job whose priority is not 0.
    #[inline(never)]
    pub fn push(&self, job: Job) {
        let priority = job.priority();
        let side = if priority > 0 {
            &self.urgent
        } else {
            &self.background
        };
        let mut lines = side.lines.lock();
        lines.entry(priority).or_default().push_back(job);
        side.len.store(side.len() + 1, Relaxed);
        drop(lines);
        // The pool must fence before it looks for sleepers, and may count on the push for that.
        fence(SeqCst);
    }

    /// The most urgent job, of these and of those that `plain` gives.
    #[inline(always)]
    pub fn pop(&self, plain: impl FnOnce() -> Option<Job>) -> Option<Job> {
        (self.urgent.pop())
            .or_else(plain)
            .or_else(|| self.background.pop())
    }

    /// The oldest job of the lowest priority. `plain` is told how many jobs go before its own.
    pub(crate) fn evict(&self, plain: impl FnOnce(usize) -> Option<Job>) -> Option<Job> {
        (self.background.take_oldest(Priority::Lowest))
            .or_else(|| plain(self.urgent.len()))
            .or_else(|| self.urgent.take_oldest(Priority::Lowest))
    }

    /// How many jobs there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.urgent.len() + self.background.len()
    }

    /// Whether there is none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes every job, and gives them with `plain` in the order in which they would have started.
    pub fn drain(&self, plain: impl IntoIterator<Item = Job>) -> Vec<Job> {
        (self
            .urgent
            .drain()
            .chain(plain)
            .chain(self.background.drain()))
        .collect()
    }

    /// Drops the jobs that `keep` refuses, which must be tombstones, and returns how many.
    pub fn retain(&self, keep: &mut impl FnMut(&Job) -> bool) -> usize {
        self.urgent.retain(keep) + self.background.retain(keep)
    }
}
