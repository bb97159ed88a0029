//! A worker's life: find a job, run it, count it.

use std::rc::Rc;
use std::sync::Arc;

use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_task::__private::{
    Bare, Ended, Finished, Host, Opened, PoolJob, Started, TokenSet, Unclaimed, set_host,
};
use workcrew_task::Job;

use super::idle::Search;
use super::ledger::Ending;
use super::{Pool, Source, Tally};

struct Worker<S: Source> {
    pool: Arc<Pool<S>>,
    local: S::Local,
    tally: Arc<Tally>,
}

/// Works for `pool` on this thread, until it is time to leave.
pub(super) fn live<S: Source>(pool: &Arc<Pool<S>>, first_job: Option<Job>) {
    let tally = pool.ledger.enrol();
    let worker = Rc::new(Worker {
        pool: pool.clone(),
        local: S::attach(pool, &tally),
        tally,
    });
    set_host(Some(worker.clone()));
    pool.observers.thread_started();

    let mut search = Search::new(pool, &worker.local);
    if first_job.is_some() {
        pool.ledger.handed_over.fetch_sub(1, Relaxed);
    }
    let mut next = first_job.or_else(|| search.seek());
    while let Some(job) = next {
        worker.run(job, &mut search);
        // A loop of its own, so that a job goes from the source to its call without being copied.
        while let Some(job) = search.job_at_hand() {
            worker.run(job, &mut search);
        }
        next = search.seek();
    }

    // From here on this thread has no seat, so it must run no task in place.
    set_host(None);
    pool.source.detach(&worker.local);
    pool.ledger.discharge(&worker.tally);
    pool.after_departure();
    pool.observers.thread_stopping();
}

impl<S: Source> Worker<S> {
    #[inline(always)]
    fn run(&self, job: Job, search: &mut Search<'_, S>) {
        match job.open() {
            Opened::Bare(bare) => self.run_bare(bare, search),
            Opened::Task(task) => self.run_task(task, search),
        }
        self.pool.source.job_done(&self.local);
    }

    /// The steps of `run_task`, less those that concern a handle.
    #[inline(always)]
    fn run_bare(&self, bare: Bare, search: &mut Search<'_, S>) {
        self.tally.count_started();
        if let Some(finished) = bare.run() {
            return self.finish_bare(finished, search);
        }
        self.tally.count_ended(Ending::Completed);
        self.free_seat(false, search);
        search.task_settled();
        self.tally.count_settled();
    }

    #[cold]
    fn finish_bare(&self, finished: Finished, search: &mut Search<'_, S>) {
        self.pool.observers.report_panic(&finished);
        self.settle(self.count(finished, Ending::Completed), false, search);
    }

    #[inline(never)]
    fn run_task(&self, task: Unclaimed, search: &mut Search<'_, S>) {
        let Some(task) = task.start() else {
            self.pool.husks.fetch_sub(1, Relaxed);
            return;
        };
        self.tally.count_started();
        self.settle(self.run_body(task), true, search);
    }

    #[inline(always)]
    fn free_seat(&self, awaited: bool, search: &mut Search<'_, S>) {
        search.leave_if_excess();
        self.pool.release_place();
        search.task_ended(awaited);
    }

    #[inline(always)]
    fn settle(&self, ended: Ended, awaited: bool, search: &mut Search<'_, S>) {
        if ended.has_callbacks_running() {
            return self.settle_during_callbacks(ended, search);
        }
        // Before the handle settles, so that whoever joins and submits again finds a free worker.
        self.free_seat(awaited, search);
        self.settle_handle(ended, search);
    }

    /// This worker is not free until the callbacks end. Their thread frees the seat, so that a task
    /// submitted once `cancel` has returned is not refused.
    #[cold]
    fn settle_during_callbacks(&self, ended: Ended, search: &mut Search<'_, S>) {
        let dismissed = Arc::new(AtomicBool::new(false));
        let (pool, verdict) = (self.pool.clone(), dismissed.clone());
        ended.after_callbacks(move || {
            verdict.store(pool.dismiss_excess_worker(), Relaxed);
            pool.release_place();
        });
        self.settle_handle(ended, search);
        // Ordered by the wait for the callbacks.
        if dismissed.load(Relaxed) {
            search.leave();
        }
    }

    #[inline(always)]
    fn settle_handle(&self, ended: Ended, search: &mut Search<'_, S>) {
        let aftermath = ended.settle();
        search.task_settled();
        if let Some(aftermath) = aftermath {
            search.pause();
            aftermath.clear_up();
        }
        self.tally.count_settled();
    }

    #[inline(always)]
    fn run_body(&self, task: Started) -> Ended {
        let ending = match task.is_expired() {
            true => Ending::Expired,
            false => Ending::Completed,
        };
        self.count(self.pool.observers.run(task), ending)
    }

    #[inline(always)]
    fn count(&self, finished: Finished, unless_panicked: Ending) -> Ended {
        let ending = match finished.panic() {
            Some(_) => Ending::Panicked,
            None => unless_panicked,
        };
        let ended = finished.tidy();
        self.tally.count_ended(ending);
        ended
    }
}

impl<S: Source> Host for Worker<S> {
    fn run_in_place(&self, task: Started) {
        self.tally.count_started();
        // The task shares the seat of the one that waits for it, so its own place is free now.
        self.tally.nest(|| {
            self.pool.release_place();
            self.pool.add_husk();
            if let Some(aftermath) = self.run_body(task).settle() {
                aftermath.clear_up();
            }
        });
        self.tally.count_settled();
    }

    fn tokens(&self) -> &TokenSet {
        &self.pool.tokens
    }
}

impl<S: Source> Pool<S> {
    #[inline]
    fn release_place(&self) {
        if self.metered && self.gate.leave() {
            // Unlocking serves the line.
            drop(self.control());
        }
    }
}
