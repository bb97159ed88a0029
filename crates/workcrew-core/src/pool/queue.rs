//! The pool's queue.
//!
//! Lock-free storage can only push and pop. To sweep it, to make room in a full ring, or to evict
//! from its middle, jobs are moved to the *front*: a plain deque whose jobs all come before those
//! in the store. Producers never notice. Consumers must keep out during a move, or one could take a
//! job ahead of an older one:
//!
//! - A worker raises its own flag, fences, and pops from the store only if there is no detour.
//! - A mover sets the detour, fences, and waits for the raised flags to fall.
//!
//! During a detour workers take the lock, and whoever empties the front ends it.
//!
//! Jobs with a priority wait beside all that, unless the order is a promise or the user's to decide.

use std::collections::VecDeque;
use std::sync::Arc;

use workcrew_queue::__private::Store;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use workcrew_sync::atomic::{AtomicBool, AtomicUsize, fence};
use workcrew_sync::{CachePadded, Mutex, MutexGuard, fence_after_exchange, thread};
use workcrew_task::Job;

use crate::engine::{Pool, Source};
use crate::ranked::Ranked;

type PoppingFlag = Arc<CachePadded<AtomicBool>>;

struct Lower<'a>(&'a AtomicBool);

impl Drop for Lower<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Releases the pop to a mover that waits for this.
        self.0.store(false, Release);
    }
}

pub(crate) struct Queue {
    store: Store<Job>,
    ranked: Ranked,
    heeds_priority: bool,
    detour: AtomicBool,
    front: CachePadded<Mutex<Front>>,
    /// The length of the front when it was last unlocked.
    front_len: CachePadded<AtomicUsize>,
}

#[derive(Default)]
struct Front {
    jobs: VecDeque<Job>,
    workers: Vec<PoppingFlag>,
}

/// The front, locked. Unlocking ends the detour if it is empty.
struct Held<'a> {
    queue: &'a Queue,
    front: MutexGuard<'a, Front>,
}

impl Held<'_> {
    /// Keeps workers away from the store, so that jobs can move from it to the front.
    fn pause(self) -> Self {
        self.queue.detour.store(true, Relaxed);
        // Pairs with the fence in `pop_plain`.
        fence(SeqCst);
        for popping in &self.front.workers {
            while popping.load(Acquire) {
                thread::yield_now();
            }
        }
        self
    }

    fn pop(&mut self) -> Option<Job> {
        self.front
            .jobs
            .pop_front()
            .or_else(|| self.queue.store.pop())
    }

    /// Moves what the store holds now. Producers cannot keep this going.
    fn gather(&mut self) {
        let store = &self.queue.store;
        self.front
            .jobs
            .extend((0..store.len()).map_while(|_| store.pop()));
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let jobs = &mut self.front.jobs;
        if jobs.len() < jobs.capacity() / 4 {
            jobs.shrink_to(jobs.len() * 2);
        }
        self.queue.front_len.store(jobs.len(), Relaxed);
        if jobs.is_empty() && self.queue.detour.load(Relaxed) {
            self.queue.detour.store(false, Relaxed);
        }
    }
}

impl Queue {
    pub(crate) fn new(store: Store<Job>, keeps_order: bool) -> Self {
        Self {
            ranked: Ranked::default(),
            heeds_priority: !keeps_order && !matches!(store, Store::Locked(_)),
            store,
            detour: AtomicBool::new(false),
            front: CachePadded::default(),
            front_len: CachePadded::default(),
        }
    }

    fn hold(&self) -> Held<'_> {
        Held {
            queue: self,
            front: self.front.lock(),
        }
    }

    /// A ring has room for the queue and a job per worker, so only tombstones or a resize can fill it.
    #[cold]
    fn push_to_full_ring(&self, mut job: Job) {
        loop {
            self.hold().pause().gather();
            match self.store.push(job) {
                Ok(()) => return,
                Err(again) => job = again,
            }
        }
    }

    fn evict_plain(&self, spared: usize) -> Option<Job> {
        let mut held = if spared == 0 {
            self.hold()
        } else {
            self.hold().pause()
        };
        let mut kept = Vec::new();
        let victim = loop {
            match held.pop() {
                Some(job) if kept.len() < spared && !job.is_cancelled() => kept.push(job),
                victim => break victim,
            }
        };
        kept.into_iter()
            .rev()
            .for_each(|job| held.front.jobs.push_front(job));
        victim
    }

    #[inline(always)]
    fn pop_plain(&self, popping: &PoppingFlag) -> Option<Job> {
        popping.store(true, Relaxed);
        // Pairs with the fence in `pause`.
        fence(SeqCst);
        if self.detour.load(Relaxed) {
            popping.store(false, Relaxed);
            return self.pop_by_detour();
        }
        // A guard lets the job go straight to the caller, where a local would be copied.
        let _lowered_after_the_pop = Lower(popping);
        self.store.pop()
    }

    #[inline(never)]
    fn pop_by_detour(&self) -> Option<Job> {
        self.hold().pop()
    }
}

impl Source for Queue {
    type Local = PoppingFlag;

    fn attach(pool: &Arc<Pool<Self>>) -> PoppingFlag {
        let popping = PoppingFlag::default();
        pool.source().front.lock().workers.push(popping.clone());
        popping
    }

    fn detach(&self, popping: &PoppingFlag) {
        self.front
            .lock()
            .workers
            .retain(|other| !Arc::ptr_eq(other, popping));
    }

    #[inline(always)]
    fn push(&self, job: Job) {
        match job.priority() {
            priority if priority != 0 && self.heeds_priority => self.ranked.push(priority, job),
            _ => self.push_plain(job),
        }
    }

    #[inline(always)]
    fn push_plain(&self, job: Job) {
        if let Err(job) = self.store.push(job) {
            self.push_to_full_ring(job);
        }
    }

    #[inline(always)]
    fn push_may_panic(&self) -> bool {
        matches!(self.store, Store::Locked(_))
    }

    #[inline(always)]
    fn fence_after_push(&self) {
        match self.store {
            // Producers share the tail, so they move it by an exchange, and `has_work` reads it.
            Store::Array(_) | Store::Linked(_) => fence_after_exchange(),
            Store::Locked(_) => fence(SeqCst),
        }
    }

    #[inline(always)]
    fn pop(&self, popping: &PoppingFlag) -> Option<Job> {
        self.ranked.pop(|| self.pop_plain(popping))
    }

    #[inline]
    fn has_work(&self) -> bool {
        // In this order: a job that has left the store for the front was preceded by the detour.
        !self.store.is_empty() || self.detour.load(Relaxed) || !self.ranked.is_empty()
    }

    fn stored(&self) -> usize {
        self.store.len() + self.front_len.load(Relaxed) + self.ranked.len()
    }

    fn drain(&self) -> Vec<Job> {
        let mut held = self.hold().pause();
        held.gather();
        self.ranked.drain(std::mem::take(&mut held.front.jobs))
    }

    fn retain(&self, mut keep: impl FnMut(&Job) -> bool) -> usize {
        if let Store::Locked(locked) = &self.store {
            return locked.retain(keep);
        }
        let mut held = self.hold().pause();
        held.gather();
        let before = held.front.jobs.len();
        held.front.jobs.retain(&mut keep);
        before - held.front.jobs.len() + self.ranked.retain(&mut keep)
    }

    fn evict(&self, spared: usize) -> Option<Job> {
        if let Store::Locked(locked) = &self.store {
            return locked.evict();
        }
        self.ranked.evict(spared, |spared| self.evict_plain(spared))
    }
}
