//! A worker's life: find a job, run it, count it.

use std::rc::Rc;
use std::sync::Arc;

use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_task::__private::{Ended, Host, PoolJob, Started, TokenSet, set_host};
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
    let mut next = first_job.or_else(|| search.next_job());
    while let Some(job) = next {
        worker.run(job, &mut search);
        pool.source.job_done(&worker.local);
        next = search.next_job();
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
        let Some(task) = job.start() else {
            self.pool.husks.fetch_sub(1, Relaxed);
            return;
        };
        self.tally.count_started();
        let awaited = task.may_be_awaited();
        let ended = self.run_body(task);

        // The worker becomes free before the handle settles, so whoever joins and submits again
        // finds it free.
        search.leave_if_excess();
        self.pool.release_place();
        search.task_ended(awaited);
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
        let expired = task.is_expired();
        let finished = self.pool.observers.run(task);
        let ending = match finished.panic() {
            Some(_) => Ending::Panicked,
            None if expired => Ending::Expired,
            None => Ending::Completed,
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
