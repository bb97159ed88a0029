//! Tasks that are accepted now, and reach a worker later: timers.
//!
//! Such a task counts as queued, and so keeps a worker. Its source keeps it unbound, which stops a
//! joiner from running it early, and binds it in the same step as letting it go. Only a pool with
//! no capacity may defer tasks.

use std::io;
use std::time::Instant;

use workcrew_sync::Deadline;
use workcrew_task::__private::{OwnerId, PoolJob, Withdrawn};
use workcrew_task::{Job, RejectReason, Rejected, TaskError};

use super::admission::{Standing, Step, refusal};
use super::{Loss, Pool, Source};

struct Refused {
    reason: RejectReason,
    spawn_error: Option<io::Error>,
}

impl<S: Source> Pool<S> {
    /// Accepts a task and leaves it with the caller, who must put a job for it in the source or
    /// [cancel](Self::cancel_taken) one. Below the core size, this starts an idle worker.
    ///
    /// # Errors
    /// Hands the task back `as_job` if the pool is shut down, or has no thread and can start none.
    #[inline]
    pub fn accept_deferred<T>(
        &self,
        task: T,
        as_job: impl FnOnce(T) -> Job,
    ) -> Result<T, Rejected<Job>> {
        if self.gate.try_enter().is_err()
            && let Err(refused) = self.enter_locked()
        {
            self.count_rejected(refused.reason);
            return Err(refusal(as_job(task), refused.reason, refused.spawn_error));
        }
        self.observers.meter.queue_changed(1);
        Ok(task)
    }

    #[inline(never)]
    fn enter_locked(&self) -> Result<(), Refused> {
        let mut started = None;
        let mut control = self.control();
        loop {
            let (reason, spawn_error) =
                match control.next_step(Standing::Newcomer, started.is_some()) {
                    Step::Enqueue => return Ok(()),
                    Step::StartThread => {
                        started = Some(self.start_worker(control, None));
                        control = self.control();
                        continue;
                    }
                    Step::AwaitFirstThread => match control.await_first_thread(Deadline::NEVER) {
                        Ok(()) => continue,
                        Err(error) => (RejectReason::SpawnFailed, Some(error)),
                    },
                    Step::Refuse(reason) => (
                        reason,
                        started.and_then(Result::err).map(|failed| failed.error),
                    ),
                };
            return Err(Refused {
                reason,
                spawn_error,
            });
        }
    }

    /// Accepts a sequel to a task that has not yet been counted as settled, even after shutdown.
    pub fn accept_sequel(&self) {
        self.gate.force_enter();
        self.observers.meter.queue_changed(1);
    }

    /// What a source binds jobs to.
    #[inline]
    pub fn id(&self) -> OwnerId {
        self.id
    }

    /// Notes on the job when its wait for a worker began, if tasks are timed.
    pub fn stamp_at(&self, job: Job, since: impl FnOnce() -> Instant) -> Job {
        self.observers.stamp_at(job, since)
    }

    /// Cancels bound jobs that have been taken out of the source.
    pub fn cancel_taken(&self, jobs: impl IntoIterator<Item = Job>) {
        for job in self.write_off_all(jobs, Loss::Cancelled) {
            job.abandon(TaskError::Cancelled);
        }
    }

    /// Cancels an unbound job as it leaves the source, under the source's lock. If `others` stay
    /// there, the pool is neither idle nor near its end, so nobody is told and its lock is spared:
    /// whoever takes the last of them sees this count through the source's lock.
    #[inline]
    pub fn cancel_deferred(&self, job: Job, others: usize) -> Cancellation<'_, S> {
        let task = job.withdraw();
        self.ledger.count_loss(Loss::Cancelled);
        Cancellation {
            pool: self,
            task,
            was_last: others == 0,
        }
    }
}

/// What is left of cancelling a deferred task, for when the source's lock has been released.
#[derive(Debug)]
#[must_use]
pub struct Cancellation<'a, S: Source> {
    pool: &'a Pool<S>,
    task: Option<Withdrawn>,
    was_last: bool,
}

impl<S: Source> Cancellation<'_, S> {
    /// Tells the pool, and then the handle: the closure's destructor may wait for the pool.
    #[inline]
    pub fn complete(self) {
        if self.was_last {
            self.pool.control().note_progress();
        }
        self.pool.observers.meter.queue_changed(-1);
        if let Some(task) = self.task {
            task.settle(TaskError::Cancelled);
        }
    }
}
