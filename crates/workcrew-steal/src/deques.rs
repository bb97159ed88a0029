//! Where a work-stealing pool's jobs wait: a deque per worker, and one queue for everyone else.
//!
//! A worker pushes to its own deque and takes its newest job, which keeps a tree of tasks small and
//! in cache. With nothing of its own it takes from the shared queue, and then steals the oldest job
//! of another. Every push notifies the pool, and every deque counts as work, so the jobs of a
//! worker that blocks are reached by the others.
//!
//! A worker that never runs dry would starve old jobs that way. So it regularly takes the oldest
//! job of the shared queue, and more rarely the oldest of every deque in turn.

use std::cell::Cell;
use std::sync::Arc;

use crossbeam_deque::Steal;
#[cfg(not(workcrew_loom))]
use crossbeam_deque::{Injector, Stealer, Worker};
use workcrew_core::__private::{Pool, Source};
use workcrew_sync::{CachePadded, Mutex, RwLock};
use workcrew_task::Job;

use crate::WorkStealingSpawner;
#[cfg(workcrew_loom)]
use crate::model::{Injector, Stealer, Worker};

/// How many jobs a worker takes for each that it takes from the shared queue out of turn.
const SHARED_QUEUE_TURN: u32 = 61;
/// How many it takes between its visits to the deques. Each visit opens another branch of a tree,
/// so they are as rare as they can be while no job is overtaken by more than 512.
const DEQUES_TURN: u32 = SHARED_QUEUE_TURN * 8;
/// A longer deque moves its older half to the shared queue, which gives memory back as it drains.
const MAX_DEQUE_LEN: usize = 1024;

#[derive(Default)]
pub(crate) struct Deques {
    shared: Injector<Job>,
    stealers: CachePadded<RwLock<Vec<Arc<Stealer<Job>>>>>,
    /// Held while jobs are out of the queues for a sweep, so that a drain misses none.
    sweeping: Mutex<()>,
}

pub(crate) struct Local {
    deque: Worker<Job>,
    stealer: Arc<Stealer<Job>>,
    turn: Cell<u32>,
    /// How many queues are still to be visited out of turn. The last is the shared queue.
    visits_left: Cell<usize>,
    /// The spawner that clones made on this worker share, so that they count on its cache line.
    pub(crate) spawner: WorkStealingSpawner,
}

/// "Retry" means that another thread got in the way, not that there is nothing.
fn insist(mut steal: impl FnMut() -> Steal<Job>) -> Option<Job> {
    std::iter::repeat_with(&mut steal)
        .find(|attempt| !attempt.is_retry())?
        .success()
}

impl Deques {
    /// The oldest job of the next queue that is due a visit and has one.
    #[inline(never)]
    fn visit(&self, local: &Local, turn: u32) -> Option<Job> {
        let visits_left = &local.visits_left;
        if turn.is_multiple_of(DEQUES_TURN) && visits_left.get() == 0 {
            visits_left.set(self.stealers.read().len() + 1);
        }
        visits_left.set(visits_left.get().max(1));
        while let Some(next) = visits_left.get().checked_sub(1) {
            let job = match next.checked_sub(1) {
                Some(deque) => {
                    (self.stealers.read().get(deque)).and_then(|it| insist(|| it.steal()))
                }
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

    #[cold]
    fn overflow(&self, local: &Local) {
        let older = (0..MAX_DEQUE_LEN / 2).map_while(|_| insist(|| local.stealer.steal()));
        older.for_each(|job| self.shared.push(job));
    }

    /// One job at a time: a batch on its way between deques would be hidden from a searcher.
    #[inline(never)]
    fn steal(&self, turn: u32) -> Option<Job> {
        insist(|| self.shared.steal()).or_else(|| {
            let stealers = self.stealers.read();
            let (before, after) = stealers.split_at(turn as usize % stealers.len().max(1));
            let mut victims = after
                .iter()
                .chain(before)
                .filter(|stealer| !stealer.is_empty());
            victims.find_map(|stealer| insist(|| stealer.steal()))
        })
    }

    fn take_all(&self) -> Vec<Job> {
        let mut jobs: Vec<_> = (0..self.shared.len())
            .map_while(|_| insist(|| self.shared.steal()))
            .collect();
        for stealer in self.stealers.read().iter() {
            jobs.extend((0..stealer.len()).map_while(|_| insist(|| stealer.steal())));
        }
        jobs
    }
}

impl Source for Deques {
    type Local = Local;

    const HAS_LOCAL_QUEUES: bool = true;

    fn attach(pool: &Arc<Pool<Self>>) -> Local {
        let deque = Worker::new_lifo();
        let stealer = Arc::new(deque.stealer());
        pool.source().stealers.write().push(stealer.clone());
        Local {
            deque,
            stealer,
            turn: Cell::new(0),
            visits_left: Cell::new(0),
            spawner: WorkStealingSpawner::new(pool.clone()),
        }
    }

    fn detach(&self, local: &Local) {
        std::iter::from_fn(|| local.deque.pop()).for_each(|job| self.shared.push(job));
        self.stealers
            .write()
            .retain(|other| !Arc::ptr_eq(other, &local.stealer));
    }

    #[inline]
    fn push(&self, job: Job) {
        self.shared.push(job);
    }

    #[inline]
    fn push_local(&self, local: &Local, job: Job) {
        if local.deque.len() >= MAX_DEQUE_LEN {
            self.overflow(local);
        }
        local.deque.push(job);
    }

    #[inline]
    fn pop(&self, local: &Local) -> Option<Job> {
        let turn = local.turn.get() % DEQUES_TURN + 1;
        local.turn.set(turn);
        if (turn.is_multiple_of(SHARED_QUEUE_TURN) || local.visits_left.get() > 0)
            && let Some(job) = self.visit(local, turn)
        {
            return Some(job);
        }
        local.deque.pop().or_else(|| self.steal(turn))
    }

    fn has_work(&self) -> bool {
        !self.shared.is_empty()
            || self
                .stealers
                .read()
                .iter()
                .any(|stealer| !stealer.is_empty())
    }

    fn stored(&self) -> usize {
        self.shared.len()
            + self
                .stealers
                .read()
                .iter()
                .map(|stealer| stealer.len())
                .sum::<usize>()
    }

    fn drain(&self) -> Vec<Job> {
        let _no_sweep = self.sweeping.lock();
        self.take_all()
    }

    fn retain(&self, keep: impl FnMut(&Job) -> bool) -> usize {
        let _alone = self.sweeping.lock();
        let (live, tombstones): (Vec<_>, Vec<_>) = self.take_all().into_iter().partition(keep);
        live.into_iter().for_each(|job| self.shared.push(job));
        tombstones.len()
    }
}
