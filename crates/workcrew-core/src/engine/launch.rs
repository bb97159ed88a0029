//! Starting a worker, and failing to.
//!
//! The thread factory runs outside the lock, and may fail. Until it is known to have worked, the
//! worker counts against the maximum but offers no seat, and its first job is not yet accepted.
//! Whoever learns first *confirms* the start: the starter when the factory returns, or the new
//! thread when it runs.

use std::io;
use std::sync::Arc;

use workcrew_sync::Mutex;
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_task::__private::PoolJob;
use workcrew_task::Job;

use super::control::Control;
use super::{Loss, Pool, Source, worker};

/// Shared by the starter and the new thread, and changed only under the pool's lock.
enum Launch {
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
        mut control: Control<'_, S>,
        first_job: Option<Job>,
    ) -> Result<(), FailedStart> {
        control.starting += 1;
        control.starting_with_job += usize::from(first_job.is_some());
        let hold = self.threads.hold();
        // Not before the factory has returned: a waker that submits would wait for this start.
        let _callouts = control.unlock();

        let launch = Arc::new(Mutex::new(Launch::Pending(first_job)));
        let pool = self
            .this
            .upgrade()
            .expect("the caller keeps the pool alive");
        let recruit = Recruit {
            pool,
            launch: Some(launch.clone()),
        };
        let spawned = hold.spawn(move || recruit.report_for_work());

        let mut control = self.control();
        let stage = std::mem::replace(&mut *launch.lock(), Launch::Over);
        match (stage, spawned) {
            (Launch::Pending(job), Ok(())) => {
                control.confirm(job.as_ref());
                *launch.lock() = Launch::Confirmed(job);
            }
            (Launch::Pending(first_job) | Launch::Dropped(first_job), spawned) => {
                control.end_start(first_job.as_ref());
                drop(control);
                self.abandon_stranded();
                let dropped =
                    || io::Error::other("the thread factory dropped its work without running it");
                return Err(FailedStart {
                    first_job,
                    error: spawned.err().unwrap_or_else(dropped),
                });
            }
            (Launch::Confirmed(_) | Launch::Over, _) => {}
        }
        Ok(())
    }

    /// Starts workers with no job while `wanted`, at most `most`. Returns how many started.
    fn start_idle_workers(&self, most: usize, wanted: impl Fn(&Control<'_, S>) -> bool) -> usize {
        let start_one = |_: &usize| {
            let control = self.control();
            // After shutdown only a backlog earns a thread. A live worker's hold keeps the pool
            // from terminating until the new thread has its own.
            let may_grow = !control.shutdown || control.live > 0 && control.unstaffed() > 0;
            may_grow && wanted(&control) && self.start_worker(control, None).is_ok()
        };
        (0..most).take_while(start_one).count()
    }

    /// Starts the core threads that are missing, and returns how many started.
    pub fn prestart_core_threads(&self) -> usize {
        let core = self.bulletin.shape().core;
        self.start_idle_workers(core, |control| control.threads() < control.limits.core)
    }

    /// Starts a worker for each task that has none coming, at most `most`.
    #[cold]
    pub(super) fn staff_backlog(&self, most: usize) {
        let most = self.control().unstaffed().min(most);
        self.start_idle_workers(most, |control| {
            control.threads() < control.limits.eager_threads()
        });
    }
}

impl<S: Source> Control<'_, S> {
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
        self.announce();
    }

    fn confirm(&mut self, first_job: Option<&Job>) {
        let pool = self.pool;
        self.end_start(first_job);
        self.live += 1;
        if let Some(job) = first_job {
            // Before the unlock adds the worker's seat, so that nobody else can take it.
            pool.gate.force_enter();
            self.queue_change += 1;
            pool.ledger.handed_over.fetch_add(1, Relaxed);
            if !job.bind(pool.id) {
                pool.husks.fetch_add(1, Relaxed);
                self.write_off(Loss::Cancelled);
            }
        }
    }
}

/// The new thread's end of a launch.
struct Recruit<S: Source> {
    pool: Arc<Pool<S>>,
    /// `None` once the thread has reported.
    launch: Option<Arc<Mutex<Launch>>>,
}

impl<S: Source> Recruit<S> {
    fn report_for_work(mut self) {
        let Some(launch) = self.launch.take() else {
            return;
        };
        self.pool.id.adopt_this_thread();
        let mut control = self.pool.control();
        let stage = std::mem::replace(&mut *launch.lock(), Launch::Over);
        let first_job = match stage {
            Launch::Pending(job) => {
                control.confirm(job.as_ref());
                job
            }
            Launch::Confirmed(job) => job,
            // The factory reported a failure, and the starter has taken the job back.
            Launch::Dropped(_) | Launch::Over => return,
        };
        drop(control);
        worker::live(&self.pool, first_job);
    }
}

impl<S: Source> Drop for Recruit<S> {
    /// The work is being dropped unrun, as when a factory's own set-up panics on the new thread.
    fn drop(&mut self) {
        let Some(launch) = self.launch.take() else {
            return;
        };
        let pool = &self.pool;
        let control = pool.control();
        let stage = std::mem::replace(&mut *launch.lock(), Launch::Over);
        match stage {
            Launch::Pending(job) => *launch.lock() = Launch::Dropped(job),
            Launch::Confirmed(job) => {
                // Queued while this worker still counts, so that the others stay for it.
                drop(control);
                if let Some(job) = job {
                    pool.ledger.handed_over.fetch_sub(1, Relaxed);
                    workcrew_sync::contain(|| pool.push_or_write_off(job));
                }
                pool.control().live -= 1;
                pool.after_departure();
                pool.abandon_stranded();
            }
            Launch::Dropped(_) | Launch::Over => {}
        }
    }
}
