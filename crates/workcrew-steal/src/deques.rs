//! Where a work-stealing pool's jobs wait: a deque per worker, and one queue for everyone else.
//!
//! A worker pushes to its own deque and takes its newest job, which keeps a tree of tasks small and
//! in cache. With nothing of its own it takes from the shared queue, and then steals the oldest job
//! of another. Every push notifies the pool, and every deque counts as work, so the jobs of a
//! worker that blocks are reached by the others.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use crossbeam_deque::Steal;
#[cfg(not(workcrew_loom))]
use crossbeam_deque::{Injector, Stealer, Worker};
use workcrew_core::__private::{Pool, Source, Tally};
use workcrew_sync::{CachePadded, Mutex, RwLock};
use workcrew_task::__private::PoolJob;
use workcrew_task::{Job, Rejected};

use crate::WorkStealingSpawner;
#[cfg(workcrew_loom)]
use crate::model::{Injector, Stealer, Worker};

/// How often a worker with jobs of its own takes the oldest from the shared queue instead, so that
/// tasks which keep spawning cannot starve those from outside.
const SHARED_QUEUE_TURN: u32 = 61;
/// How often it takes its own oldest job, so that such tasks cannot bury that either. Rarely, since
/// each turn opens another branch of a tree.
const OLDEST_JOB_TURN: u32 = SHARED_QUEUE_TURN << 10;

workcrew_sync::thread_local! {
    static LOCAL: RefCell<Option<Rc<Local>>> = RefCell::new(None);
}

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
    tally: Arc<Tally>,
    turn: Cell<u32>,
    /// The spawner that clones made on this worker share, so that they count on its cache line.
    pub(crate) spawner: WorkStealingSpawner,
}

/// Runs `action` with this thread's part of `pool`, if it is one of its workers.
#[inline(always)]
pub(crate) fn with_local<R>(
    pool: &Arc<Pool<Deques>>,
    action: impl FnOnce(Option<&Local>) -> R,
) -> R {
    let local = match pool.is_own_worker() {
        true => LOCAL
            .try_with(|local| local.borrow().clone())
            .ok()
            .flatten(),
        false => None,
    };
    action(local.as_deref())
}

#[inline]
pub(crate) fn submit(pool: &Arc<Pool<Deques>>, job: Job) -> Result<(), Rejected<Job>> {
    with_local(pool, |local| match local {
        Some(local) => pool.submit_locally(job, &local.tally, |job| local.deque.push(job)),
        None => submit_from_outside(pool, job),
    })
}

#[inline(never)]
fn submit_from_outside(pool: &Pool<Deques>, job: Job) -> Result<(), Rejected<Job>> {
    pool.submit(job)
}

/// "Retry" means that another thread got in the way, not that there is nothing.
fn insist(mut steal: impl FnMut() -> Steal<Job>) -> Option<Job> {
    std::iter::repeat_with(&mut steal)
        .find(|attempt| !attempt.is_retry())?
        .success()
}

impl Deques {
    #[inline(never)]
    fn take_turn(&self, local: &Local, turn: u32) -> Option<Job> {
        let own_oldest = turn
            .is_multiple_of(OLDEST_JOB_TURN)
            .then(|| local.stealer.steal().success());
        own_oldest
            .flatten()
            .or_else(|| self.shared.steal().success())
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
    type Local = Rc<Local>;

    fn attach(pool: &Arc<Pool<Self>>, tally: &Arc<Tally>) -> Rc<Local> {
        let deque = Worker::new_lifo();
        let stealer = Arc::new(deque.stealer());
        pool.source().stealers.write().push(stealer.clone());
        let spawner = WorkStealingSpawner::new(pool.clone());
        let local = Rc::new(Local {
            deque,
            stealer,
            tally: tally.clone(),
            turn: Cell::new(0),
            spawner,
        });
        LOCAL.with(|slot| slot.replace(Some(local.clone())));
        local
    }

    fn detach(&self, local: &Rc<Local>) {
        LOCAL.with(RefCell::take);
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
    fn pop(&self, local: &Rc<Local>) -> Option<Job> {
        let turn = local.turn.get().wrapping_add(1);
        local.turn.set(turn);
        if turn.is_multiple_of(SHARED_QUEUE_TURN)
            && let Some(job) = self.take_turn(local, turn)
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

    fn sweep(&self) -> usize {
        let _alone = self.sweeping.lock();
        let (husks, live): (Vec<_>, Vec<_>) = self.take_all().into_iter().partition(Job::is_husk);
        live.into_iter().for_each(|job| self.shared.push(job));
        husks.len()
    }
}
