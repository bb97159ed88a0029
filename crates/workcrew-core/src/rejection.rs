//! What follows a refusal: asking the policy, and doing what it asks for. Pools and lanes share it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::{Admission, RejectionPolicy};
use workcrew_sync::{Deadline, Spinner, drop_contained};
use workcrew_task::__private::{
    Admit, Backend, Blocker, HeldJob, Link, Need, Strand, Task, Unmet, Waiter, block,
    is_continuing, is_in_cleanup, run_on_caller,
};
use workcrew_task::{Job, RejectReason, Rejected};

/// An executor's rejection policy.
pub type Policy = Arc<dyn RejectionPolicy<Job>>;

/// An executor that can be full. None of these methods asks the policy or counts a rejection.
pub trait Bounded: Backend {
    /// Accepts the job if there is room, or in any case if `how` is `Force`.
    ///
    /// # Errors
    /// If the executor is full, has shut down or cannot start a thread that it needs.
    fn push(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>>;

    /// As [`Admission::displace`].
    ///
    /// # Errors
    /// If there is nothing to evict, or the executor has shut down.
    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>>;

    /// Whether this thread is inside one of the executor's own tasks, or their callbacks.
    fn is_insider(&self) -> bool;

    /// Accepts the job if room appears during a short spin.
    ///
    /// # Errors
    /// Hands the job back if it does not.
    fn spin_for_room(&self, job: Job, _: &mut Spinner) -> Result<(), Job> {
        Err(job)
    }

    /// The executor as a pool. Only a pool has a job run by its submitter, which in a lane would
    /// break the order and the limit.
    fn as_pool(&self) -> Option<&dyn RunsInPlace> {
        None
    }
}

/// A pool, as a policy that runs a job on its submitter sees it.
pub trait RunsInPlace {
    /// Whether this thread is at work as one of the pool's workers.
    fn is_working_here(&self) -> bool;

    /// How many tasks the queue has beyond its capacity.
    fn excess(&self) -> u64;

    /// Accepts the job and runs it on this worker.
    fn run_in_place(&self, job: Job);
}

pub(crate) fn is_saturated<T>(result: &Result<T, Rejected<Job>>) -> bool {
    matches!(result, Err(rejected) if rejected.reason() == RejectReason::Saturated)
}

/// Deals with a job that `executor` has refused, and counts it as rejected unless it gets in.
///
/// # Errors
/// If the job is to go back to its submitter.
pub fn ask_policy(
    executor: &dyn Bounded,
    policy: Policy,
    rejected: Rejected<Job>,
    how: Admit,
) -> Result<(), Rejected<Job>> {
    let reason = rejected.reason();
    let (job, cause) = rejected.into_task_and_source();
    let submission = Submission {
        executor,
        how: job.resolve(how),
        refusal: Cell::new(Some(reason)),
        late_refusal: Cell::new(None),
    };
    let verdict = match submission.how {
        Admit::Try | Admit::Force => Err(Rejected::new(job, reason)),
        Admit::Stage if reason != RejectReason::Shutdown && ran_stage_before(executor, &job) => {
            submission.force(job)
        }
        _ => policy.reject(job, reason, &submission),
    };
    // It may have been replaced meanwhile, and its destructor must not hide the verdict.
    drop_contained(policy);
    let verdict = verdict.and(submission.late_refusal.take().map_or(Ok(()), Err));
    verdict.map_err(|rejected| {
        if !submission.how.counts(rejected.reason()) {
            submission.refusal.set(None);
        }
        match cause {
            Some(cause) if rejected.reason() == reason => rejected.with_source(cause),
            _ => rejected,
        }
    })
}

/// Whether the stage follows one of the executor's own tasks, and so cannot be refused as full.
fn ran_stage_before(executor: &dyn Bounded, stage: &Job) -> bool {
    let pool = executor.as_pool().and(executor.pool());
    executor.is_insider()
        || pool
            .zip(stage.task())
            .is_some_and(|(pool, it)| it.follows_task_of(pool))
}

/// The executor as the policy sees it during one submission.
struct Submission<'a> {
    executor: &'a dyn Bounded,
    how: Admit,
    /// The latest reason for refusing, or `None` once the executor has taken the task.
    refusal: Cell<Option<RejectReason>>,
    /// The refusal of a job that the policy wanted run on the caller, and that was queued instead.
    late_refusal: Cell<Option<Rejected<Job>>>,
}

impl Submission<'_> {
    fn record<T>(&self, result: Result<T, Rejected<Job>>) -> Result<T, Rejected<Job>> {
        let latest = result.as_ref().err().map(Rejected::reason);
        self.refusal.set(self.refusal.get().and(latest));
        result
    }

    fn force(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.record(self.executor.push(job, Admit::Force))
    }

    /// The pool, if this submission lets a job run on its submitter.
    fn pool_to_run_for(&self) -> Option<&dyn RunsInPlace> {
        (self.executor.as_pool()).filter(|_| !matches!(self.how, Admit::Timed | Admit::Stage))
    }

    fn wait_for_room(&self, job: Job, deadline: Deadline) -> Result<(), Rejected<Job>> {
        let mut waiter = Waiter::for_thread(self.executor.share());
        let (task, start_by) = (job.task().cloned(), job.start_by());
        let need = Need::Room {
            backend: waiter.backend().clone(),
            submitter: waiter.submitter(),
            start_by,
        };
        let link: Arc<dyn Link> = Arc::new(Submitting(Strand::current()));
        if let Some(task) = &task {
            task.link(link.clone(), 0);
        }
        // A batch's own deadline makes this a timed wait, though it ends by the task's expiry.
        let deadline = deadline.min(if self.how == Admit::Timed {
            start_by
        } else {
            deadline
        });
        let mut unsent = Some(job);
        let waited = block(need, deadline, |waker| {
            // An attempt may take the task through a lane, which wakes those that watch it.
            task.iter().for_each(Task::unwatch);
            match waiter.poll_push(unsent.take()?, waker) {
                Err(rejected) if rejected.reason() == RejectReason::Saturated => {
                    unsent = Some(rejected.into_task());
                    // A cancel ends the wait too.
                    if task.as_ref().is_some_and(|task| !task.watch(waker)) {
                        waker.wake_by_ref();
                    }
                    None
                }
                result => Some(result),
            }
        });
        drop(waiter);
        task.inspect(|task| _ = task.unlink(&*link));
        match (waited, unsent) {
            (Ok(result), _) => result,
            (Err(Unmet::Deadlock), Some(job)) => self.executor.push(job, Admit::Force),
            (Err(_), job) => job.map_or(Ok(()), |job| self.executor.push(job, Admit::Try)),
        }
    }
}

/// Tells whoever waits for a task that it is with a submitter who waits for room.
struct Submitting(Strand);

impl Link for Submitting {
    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        Some(Blocker::Thread(self.0))
    }
}

impl Admission<Job> for Submission<'_> {
    fn offer(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.record(self.executor.push(job, Admit::Try))
    }

    fn offer_timeout(&self, job: Job, timeout: Duration) -> Result<(), Rejected<Job>> {
        if timeout.is_zero() {
            return self.offer(job);
        }
        if is_in_cleanup() || self.how == Admit::Stage && !is_continuing() {
            return self.force(job);
        }
        let deadline = Deadline::after(timeout);
        self.record(Spinner::of_this_thread(|spinner| {
            let spun = self.executor.spin_for_room(job, spinner);
            spun.or_else(|job| spinner.sleep(|| self.wait_for_room(job, deadline)))
        }))
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        self.record(self.executor.displace(job))
    }

    fn run_on_caller(&self, job: Job) {
        // An outsider that ran a lane's task would add a thread to those that the lane was given.
        let may_run = |pool: &&dyn RunsInPlace| {
            pool.is_working_here() || !job.task().is_some_and(Task::has_holder)
        };
        let admitted = match self.pool_to_run_for().filter(may_run) {
            Some(pool) => {
                run_on_caller(job, || pool.excess(), Job::run).or_else(|job| self.force(job))
            }
            None => self.offer_timeout(job, Duration::MAX),
        };
        self.late_refusal.set(admitted.err());
    }

    fn is_own_worker(&self) -> bool {
        self.executor.as_pool().is_some() && self.executor.is_insider()
    }

    fn __block(&self, job: Job, timeout: Duration) -> Result<(), Rejected<Job>> {
        match self.pool_to_run_for() {
            Some(pool) if pool.is_working_here() => {
                let ran = run_on_caller(job, || pool.excess(), |job| pool.run_in_place(job));
                ran.map_or_else(|job| self.force(job), |()| self.record(Ok(())))
            }
            // A callback that holds up a worker may go on to join the task, and so stands in for it.
            Some(_) if self.is_own_worker() => {
                self.run_on_caller(job);
                Ok(())
            }
            _ => self.offer_timeout(job, timeout),
        }
    }
}

impl Drop for Submission<'_> {
    /// Counts the rejection here, so that it counts even if the policy panics.
    fn drop(&mut self) {
        if let Some(reason) = self.refusal.get() {
            self.executor.count_rejected(reason);
        }
    }
}
