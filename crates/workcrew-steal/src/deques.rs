//! Where a work-stealing pool's jobs wait: a deque per worker, and one queue for everyone else.
//!
//! A worker pushes to its own deque and takes its newest job, which keeps a tree of tasks small and
//! in cache. With nothing of its own it takes from the shared queue, and then steals the oldest job
//! of another. Every push notifies the pool, and every deque counts as work, so the jobs of a
//! worker that blocks are reached by the others.
//!
//! A worker that never runs dry would starve old jobs that way. So it regularly takes the oldest
//! job of the shared queue, and more rarely the oldest of every deque in turn.
//!
//! Jobs with a priority are shared by all workers, and go before or after all of those.

use std::cell::Cell;
use std::iter;
use std::sync::Arc;

#[cfg(not(workcrew_loom))]
use crossbeam_deque::Injector;
use workcrew_core::__private::{Pool, Ranked, Source};
use workcrew_sync::{CachePadded, Mutex, RwLock};
use workcrew_task::Job;

use crate::WorkStealingSpawner;
use crate::deque::{Deque, Owner, insist};
#[cfg(workcrew_loom)]
use crate::model::Injector;

/// How many jobs a worker takes for each that it takes from the shared queue out of turn.
const SHARED_QUEUE_TURN: u32 = 61;
/// How many it takes between its visits to the deques. Each visit opens another branch of a tree,
/// so they are as rare as they can be while no job is overtaken by more than 512.
const DEQUES_TURN: u32 = SHARED_QUEUE_TURN * 8;

#[derive(Default)]
pub(crate) struct Deques {
    shared: Injector<Job>,
    ranked: Ranked,
    /// Never locked during a steal, which may run code that uses the pool.
    deques: CachePadded<RwLock<Vec<Arc<Deque>>>>,
    /// Held while jobs are out of the queues for a sweep, so that a drain misses none.
    sweeping: Mutex<()>,
}

pub(crate) struct Local {
    own: Owner,
    turn: Cell<u32>,
    /// How many queues are still to be visited out of turn. The last is the shared queue.
    visits_left: Cell<usize>,
    /// The spawner that clones made on this worker share, so that they count on its cache line.
    pub(crate) spawner: WorkStealingSpawner,
}

impl Deques {
    #[inline(always)]
    fn pop_plain(&self, local: &Local) -> Option<Job> {
        let turn = local.turn.get() % DEQUES_TURN + 1;
        local.turn.set(turn);
        if (turn.is_multiple_of(SHARED_QUEUE_TURN) || local.visits_left.get() > 0)
            && let Some(job) = self.visit(local, turn)
        {
            return Some(job);
        }
        match local.own.pop() {
            None => self.steal(turn),
            job => job,
        }
    }

    /// The oldest job of the next queue that is due a visit and has one.
    #[inline(never)]
    fn visit(&self, local: &Local, turn: u32) -> Option<Job> {
        let visits_left = &local.visits_left;
        if turn.is_multiple_of(DEQUES_TURN) && visits_left.get() == 0 {
            visits_left.set(self.deques.read().len() + 1);
        }
        visits_left.set(visits_left.get().max(1));
        while let Some(next) = visits_left.get().checked_sub(1) {
            let job = match next.checked_sub(1) {
                Some(index) => self.deque(index).and_then(|deque| deque.steal()),
                None => insist(|| self.shared.steal()),
            };
            // A tombstone does not use up the visit, since the oldest task is behind it.
            if !job.as_ref().is_some_and(Job::is_cancelled) {
                visits_left.set(next);
            }
            if job.is_some() {
                return job;
            }
        }
        None
    }

    /// The deque at `index`, unless it is empty.
    fn deque(&self, index: usize) -> Option<Arc<Deque>> {
        let deques = self.deques.read();
        deques.get(index).filter(|it| !it.is_empty()).cloned()
    }

    /// A deque that has jobs. Workers start to look in different places, by their `turn`.
    fn victim(&self, turn: u32) -> Option<Arc<Deque>> {
        let deques = self.deques.read();
        let (before, after) = deques.split_at(turn as usize % deques.len().max(1));
        after
            .iter()
            .chain(before)
            .find(|it| !it.is_empty())
            .cloned()
    }

    /// One job at a time: a batch on its way between deques would be hidden from a searcher.
    #[inline(never)]
    fn steal(&self, turn: u32) -> Option<Job> {
        insist(|| self.shared.steal())
            .or_else(|| iter::from_fn(|| self.victim(turn)).find_map(|victim| victim.steal()))
    }

    /// Gives every job to `sweep`. They are first gathered in the shared queue, because taking
    /// from that runs no foreign code and so can be done under a lock.
    fn take_all<R>(&self, sweep: impl FnOnce(Vec<Job>) -> R) -> R {
        let deques = self.deques.read().clone();
        for deque in deques {
            let jobs = (0..deque.len()).map_while(|_| deque.steal());
            jobs.for_each(|job| self.shared.push(job));
        }
        let _alone = self.sweeping.lock();
        let jobs = (0..self.shared.len()).map_while(|_| insist(|| self.shared.steal()));
        sweep(jobs.collect())
    }
}

impl Source for Deques {
    type Local = Local;

    const HAS_LOCAL_QUEUES: bool = true;

    fn attach(pool: &Arc<Pool<Self>>) -> Local {
        let own = Owner::new();
        pool.source().deques.write().push(own.deque().clone());
        Local {
            own,
            turn: Cell::new(0),
            visits_left: Cell::new(0),
            spawner: WorkStealingSpawner::new(pool.clone()),
        }
    }

    fn detach(&self, local: &Local) {
        iter::from_fn(|| local.own.pop()).for_each(|job| self.shared.push(job));
        self.deques
            .write()
            .retain(|other| !Arc::ptr_eq(other, local.own.deque()));
    }

    #[inline]
    fn push(&self, job: Job) {
        match job.priority() {
            0 => self.shared.push(job),
            priority => self.ranked.push(priority, job),
        }
    }

    #[inline(always)]
    fn push_local(&self, local: &Local, job: Job) {
        match job.priority() {
            0 => local.own.push(job, |oldest| self.shared.push(oldest)),
            priority => self.ranked.push(priority, job),
        }
    }

    #[inline(always)]
    fn pop(&self, local: &Local) -> Option<Job> {
        self.ranked.pop(|| self.pop_plain(local))
    }

    fn has_work(&self) -> bool {
        !self.shared.is_empty()
            || !self.ranked.is_empty()
            || self.deques.read().iter().any(|deque| !deque.is_empty())
    }

    fn stored(&self) -> usize {
        self.shared.len()
            + self.ranked.len()
            + self
                .deques
                .read()
                .iter()
                .map(|deque| deque.len())
                .sum::<usize>()
    }

    fn drain(&self) -> Vec<Job> {
        self.ranked.drain(self.take_all(|jobs| jobs))
    }

    fn retain(&self, mut keep: impl FnMut(&Job) -> bool) -> usize {
        self.ranked.retain(&mut keep)
            + self.take_all(|jobs| {
                let (live, tombstones): (Vec<_>, Vec<_>) = jobs.into_iter().partition(keep);
                live.into_iter().for_each(|job| self.shared.push(job));
                tombstones.len()
            })
    }
}
