//! Starting a worker, and failing to.
//!
//! The thread factory runs outside the lock, and may fail. Until it is known to have worked, the
//! worker counts against the maximum but offers no seat, and its first job is not yet accepted.
//! Whoever learns first *confirms* the start: the starter when the factory returns, or the new
//! thread when it runs. The starter does not wait for `on_thread_start`, which may be slow or call
//! the pool, so a panic there undoes a start that is already confirmed.

use std::io;
use std::sync::Arc;

use workcrew_sync::Mutex;
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_task::__private::{HeldJob, Place};
use workcrew_task::Job;

use super::guard::StateGuard;
use super::state::Phase;
use super::{Pool, Source, worker};

/// Shared by the starter and the new thread, and changed only under the pool's lock.
enum Start {
    Pending(Option<Job>),
    /// The factory dropped the work before it returned.
    Dropped(Option<Job>),
    Confirmed(Option<Job>),
    Over,
}

pub(super) struct FailedStart {
    pub(super) first_job: Option<Job>,
    pub(super) error: io::Error,
}

impl<S: Source> Pool<S> {
    /// Starts a worker, whose first job is accepted if and only if this succeeds.
    pub(super) fn start_worker(
        &self,
        mut state: StateGuard<'_, S>,
        first_job: Option<Job>,
    ) -> Result<(), FailedStart> {
        state.starting += 1;
        state.starting_with_job += usize::from(first_job.is_some());
        let hold = self.threads.hold();
        // Not before the factory has returned: a waker that submits would wait for this start.
        let _callouts = state.unlock();

        let start = Arc::new(Mutex::new(Start::Pending(first_job)));
        let pool = self.shared();
        let new_worker = NewWorker {
            pool,
            start: Some(start.clone()),
        };
        let spawned = hold.spawn(self.threads.stack, move || new_worker.run());

        let mut state = self.lock();
        let stage = std::mem::replace(&mut *start.lock(), Start::Over);
        match (stage, spawned) {
            (Start::Pending(job), Ok(())) => {
                state.confirm(job.as_ref());
                *start.lock() = Start::Confirmed(job);
            }
            (Start::Pending(first_job) | Start::Dropped(first_job), spawned) => {
                state.end_start(first_job.as_ref());
                // A drain may have been waiting for this job.
                state.check_idle();
                drop(state);
                self.abandon_stranded();
                let dropped =
                    || io::Error::other("the thread factory dropped its work without running it");
                return Err(FailedStart {
                    first_job,
                    error: spawned.err().unwrap_or_else(dropped),
                });
            }
            (Start::Confirmed(_) | Start::Over, _) => {}
        }
        Ok(())
    }

    /// Takes back a confirmed start whose thread will run no task. Its first job goes to the other
    /// workers. If there are none, it fails with the rest of the queue.
    pub(super) fn undo_start(&self, first_job: Option<Job>) {
        // Queued while this worker still counts, so that whoever leaves last finds it.
        if let Some(job) = first_job {
            self.counters.handed_over.fetch_sub(1, Relaxed);
            workcrew_sync::contain(|| self.push_or_discard(job));
        }
        let mut state = self.lock();
        state.live -= 1;
        state.setting_up -= 1;
        drop(state);
        self.after_departure();
        self.abandon_stranded();
    }

    /// Starts workers with no job while `wanted`, at most `most`. Returns how many started.
    fn start_idle_workers(
        &self,
        most: usize,
        wanted: impl Fn(&StateGuard<'_, S>) -> bool,
    ) -> usize {
        let start_one = |_: &usize| {
            let state = self.lock();
            // After shutdown only a backlog earns a thread. A live worker's hold keeps the pool
            // from terminating until the new thread has its own.
            let may_grow = state.phase < Phase::Shutdown || state.live > 0 && state.unstaffed() > 0;
            may_grow && wanted(&state) && self.start_worker(state, None).is_ok()
        };
        (0..most).take_while(start_one).count()
    }

    /// Starts the core threads that are missing, and returns how many started.
    pub fn prestart_core_threads(&self) -> usize {
        let core = self.published.sizes().core;
        self.start_idle_workers(core, |state| state.threads() < state.limits.core)
    }

    /// Starts a worker for each task that has none coming, at most `most`.
    #[cold]
    pub(super) fn staff_backlog(&self, most: usize) {
        let most = self.lock().unstaffed().min(most);
        self.start_idle_workers(most, |state| state.threads() < state.eager_threads());
    }
}

impl<S: Source> StateGuard<'_, S> {
    /// How many queued tasks have no worker coming.
    fn unstaffed(&self) -> usize {
        let counts = self.pool.counts();
        let workers = (self.threads() - self.starting_with_job) as u64;
        let unstaffed = counts.needing_a_worker().saturating_sub(workers);
        unstaffed.min(counts.in_source()) as usize
    }

    fn end_start(&mut self, first_job: Option<&Job>) {
        self.starting -= 1;
        self.starting_with_job -= usize::from(first_job.is_some());
        self.announce_start();
    }

    fn confirm(&mut self, first_job: Option<&Job>) {
        let pool = self.pool;
        self.end_start(first_job);
        self.live += 1;
        self.setting_up += 1;
        if let Some(job) = first_job {
            // Before the unlock adds the worker's seat, so that nobody else can take it.
            pool.gate.force_enter();
            self.queue_change += 1;
            pool.counters.handed_over.fetch_add(1, Relaxed);
            if let Err(ending) = job.bind(Some(pool.id), Place::Queued) {
                pool.tombstones.fetch_add(1, Relaxed);
                self.count_unrun(ending);
            }
        }
    }
}

/// The new thread's end of a start.
struct NewWorker<S: Source> {
    pool: Arc<Pool<S>>,
    /// `None` once the thread has begun.
    start: Option<Arc<Mutex<Start>>>,
}

impl<S: Source> NewWorker<S> {
    fn run(mut self) {
        let Some(start) = self.start.take() else {
            return;
        };
        self.pool.id.adopt_this_thread();
        let mut state = self.pool.lock();
        let stage = std::mem::replace(&mut *start.lock(), Start::Over);
        let first_job = match stage {
            Start::Pending(job) => {
                state.confirm(job.as_ref());
                job
            }
            Start::Confirmed(job) => job,
            // The factory reported a failure, and the starter has taken the job back.
            Start::Dropped(_) | Start::Over => return,
        };
        let is_adaptive = state.target.is_some();
        drop(state);
        let _watched = is_adaptive.then(|| self.pool.monitor.watch_this_thread());
        worker::work(&self.pool, first_job);
    }
}

impl<S: Source> Drop for NewWorker<S> {
    /// The work is being dropped unrun, as when a factory's own set-up panics on the new thread.
    fn drop(&mut self) {
        let Some(start) = self.start.take() else {
            return;
        };
        let pool = &self.pool;
        let state = pool.lock();
        let stage = std::mem::replace(&mut *start.lock(), Start::Over);
        match stage {
            Start::Pending(job) => *start.lock() = Start::Dropped(job),
            Start::Confirmed(job) => {
                drop(state);
                pool.undo_start(job);
            }
            Start::Dropped(_) | Start::Over => {}
        }
    }
}
