//! The jobs whose priority is not 0, kept beside a pool's lock-free queue of plain ones.
//!
//! Submitters take no lock: they push to an *inbox*. A worker sorts that into lines, by priority,
//! when the lines are empty or the inbox has something more urgent than they do.

use std::collections::btree_map::OccupiedEntry;
use std::collections::{BTreeMap, VecDeque};

use workcrew_queue::__private::Store;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use workcrew_sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, fence};
use workcrew_sync::{BackoffMutex, CachePadded, MutexGuard, fence_after_exchange};
use workcrew_task::Job;

/// Jobs that go before or after all plain ones.
#[derive(Debug, Default)]
pub struct Ranked {
    /// Until there has been one, a worker looks at nothing else here.
    is_used: AtomicBool,
    urgent: Side,
    background: Side,
}

/// One line for each priority, oldest first. No line is empty.
type Lines = BTreeMap<i32, VecDeque<Job>>;

/// The jobs on one side of priority 0.
#[derive(Debug)]
struct Side {
    inbox: Store<(i32, Job)>,
    /// No job in the inbox whose push has returned has a higher priority.
    inbox_top: CachePadded<AtomicI64>,
    sorted: CachePadded<Sorted>,
}

#[derive(Debug, Default)]
struct Sorted {
    /// Written only under the lock. A job is counted before it leaves the inbox.
    len: AtomicUsize,
    lines: BackoffMutex<Lines>,
}

impl Default for Side {
    fn default() -> Self {
        Self {
            inbox: Store::linked(),
            inbox_top: AtomicI64::new(i64::MIN).into(),
            sorted: CachePadded::default(),
        }
    }
}

impl Side {
    /// A job that is being sorted counts twice.
    fn len(&self) -> usize {
        self.inbox.len() + self.sorted.len.load(Relaxed)
    }

    fn is_empty(&self) -> bool {
        // In this order, and acquiring the count that came before a job left the inbox.
        self.inbox.is_empty() && {
            fence(Acquire);
            self.sorted.len.load(Relaxed) == 0
        }
    }

    #[inline]
    fn push(&self, priority: i32, job: Job) {
        _ = self.inbox.push((priority, job));
        // Pairs with the fence in `sort`, since a push moves the inbox's tail by an exchange. The pool
        // may count on it too, before it looks for sleepers.
        fence_after_exchange();
        if self.inbox_top.load(Relaxed) < priority.into() {
            // Releases the job to a worker that resets this top.
            self.inbox_top.fetch_max(priority.into(), Release);
        }
    }

    fn sort(&self, lines: &mut Lines) {
        self.inbox_top.swap(i64::MIN, Acquire);
        // A submitter sees that the top has been reset, or its job is seen here.
        fence(SeqCst);
        let arrived = self.inbox.len();
        self.sorted
            .len
            .store(self.sorted.len.load(Relaxed) + arrived, Relaxed);
        // Whoever finds the inbox empty must find the jobs counted here.
        fence(Release);
        let pop = |_| self.inbox.pop().expect("only the lock's holder pops");
        let mut jobs = (0..arrived).map(pop).peekable();
        while let Some(&(priority, _)) = jobs.peek() {
            let line = lines.entry(priority).or_default();
            while let Some((_, job)) = jobs.next_if(|&(next, _)| next == priority) {
                line.push_back(job);
            }
        }
    }

    fn lock_sorted(&self) -> MutexGuard<'_, Lines> {
        let mut lines = self.sorted.lines.lock();
        self.sort(&mut lines);
        lines
    }

    fn pop(&self) -> Option<Job> {
        // The count first, because the inbox is on a line that submitters write.
        if self.sorted.len.load(Relaxed) == 0 && self.is_empty() {
            return None;
        }
        let mut lines = self.sorted.lines.lock();
        let is_overtaken = |(&top, _): (&i32, _)| self.inbox_top.load(Relaxed) > top.into();
        if lines.last_key_value().is_none_or(is_overtaken) {
            self.sort(&mut lines);
        }
        self.take_oldest(lines.last_entry()?)
    }

    fn evict(&self) -> Option<Job> {
        self.take_oldest(self.lock_sorted().first_entry()?)
    }

    #[inline]
    fn take_oldest(&self, mut line: OccupiedEntry<'_, i32, VecDeque<Job>>) -> Option<Job> {
        let job = line.get_mut().pop_front();
        if line.get().is_empty() {
            line.remove();
        }
        self.sorted
            .len
            .store(self.sorted.len.load(Relaxed) - 1, Relaxed);
        job
    }

    fn drain(&self) -> impl Iterator<Item = Job> {
        let mut lines = self.lock_sorted();
        self.sorted.len.store(0, Relaxed);
        std::mem::take(&mut *lines).into_values().rev().flatten()
    }

    fn retain(&self, keep: &mut impl FnMut(&Job) -> bool) -> usize {
        let mut lines = self.lock_sorted();
        lines.retain(|_, line| {
            line.retain(&mut *keep);
            !line.is_empty()
        });
        let left = lines.values().map(VecDeque::len).sum();
        self.sorted.len.swap(left, Relaxed) - left
    }
}

impl Ranked {
    /// Keeps a job whose priority is not 0.
    #[inline(never)]
    pub fn push(&self, priority: i32, job: Job) {
        if !self.is_used() {
            self.is_used.store(true, Relaxed);
        }
        let side = if priority > 0 {
            &self.urgent
        } else {
            &self.background
        };
        side.push(priority, job);
    }

    /// The fence after a push orders this as it does the job.
    #[inline(always)]
    fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// The most urgent job, of these and of those that `plain` gives.
    #[inline(always)]
    pub fn pop(&self, plain: impl FnOnce() -> Option<Job>) -> Option<Job> {
        match self.is_used() {
            true => self.pop_used(plain),
            false => plain(),
        }
    }

    #[inline(never)]
    fn pop_used(&self, plain: impl FnOnce() -> Option<Job>) -> Option<Job> {
        (self.urgent.pop().or_else(plain)).or_else(|| self.background.pop())
    }

    /// The oldest job of the lowest priority. `plain` is told how many of its own are among the
    /// `spared` that start first.
    pub(crate) fn evict(
        &self,
        spared: usize,
        plain: impl FnOnce(usize) -> Option<Job>,
    ) -> Option<Job> {
        if !self.is_used() {
            return plain(spared);
        }
        let spared = spared.saturating_sub(self.urgent.len());
        // Where a plain job has been spared, so has every urgent one.
        (self.background.evict())
            .or_else(|| plain(spared))
            .or_else(|| (spared == 0).then(|| self.urgent.evict())?)
    }

    /// About how many jobs there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self.is_used() {
            true => self.urgent.len() + self.background.len(),
            false => 0,
        }
    }

    /// Whether there is none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.is_used() || self.urgent.is_empty() && self.background.is_empty()
    }

    /// Takes every job, and gives them with `plain` in the order in which they would have started.
    pub fn drain(&self, plain: impl IntoIterator<Item = Job>) -> Vec<Job> {
        match self.is_used() {
            true => (self
                .urgent
                .drain()
                .chain(plain)
                .chain(self.background.drain()))
            .collect(),
            false => plain.into_iter().collect(),
        }
    }

    /// Drops the jobs that `keep` refuses, which must be tombstones, and returns how many.
    pub fn retain(&self, keep: &mut impl FnMut(&Job) -> bool) -> usize {
        match self.is_used() {
            true => self.urgent.retain(keep) + self.background.retain(keep),
            false => 0,
        }
    }
}
