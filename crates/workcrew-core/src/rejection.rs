//! What follows a refusal: asking the policy, and doing what it asks for. Pools and lanes share it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::{Admission, RejectionPolicy};
use workcrew_sync::{Deadline, Spinner, drop_contained};
use workcrew_task::__private::{Admit, Backend, HeldJob, Waiter, run_on_caller};
use workcrew_task::{Job, RejectReason, Rejected};

use crate::room::{WaitingStage, block_for_room};

/// An executor's rejection policy.
pub type Policy = Arc<dyn RejectionPolicy<Job>>;

/// An executor that can be full. None of these methods asks the policy or counts a rejection.
pub trait Bounded: Backend {
    /// Accepts the job if there is room, or in any case if `how` is `Overflow`.
    ///
    /// # Errors
    /// If the executor is full, has shut down or cannot start a thread that it needs.
    fn offer(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>>;

    /// As [`Admission::displace`].
    ///
    /// # Errors
    /// If there is nothing to evict, or the executor has shut down.
    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>>;

    /// Accepts the job if room appears during a short spin.
    ///
    /// # Errors
    /// Hands the job back if it does not.
    fn spin_for_room(&self, job: Job, _: &mut Spinner) -> Result<(), Job> {
        Err(job)
    }

    /// Whether a job may run on its submitter. If not, the submitter waits for room instead, and a
    /// worker, which cannot, queues the job over capacity.
    fn runs_on_caller(&self) -> bool {
        true
    }

    /// Whether a continuation follows one of the executor's own tasks, and so cannot be refused as
    /// full.
    fn ran_stage_before(&self, stage: &Job) -> bool {
        self.pool().is_some_and(|pool| {
            pool.depends_on_this_thread() || stage.task().is_some_and(|it| it.follows_task_of(pool))
        })
    }

    /// Whether the executor needs this thread to make room, though [`Backend::pool`] does not say so.
    fn is_running_here(&self) -> bool {
        false
    }
}

pub(crate) fn is_saturated<T>(result: &Result<T, Rejected<Job>>) -> bool {
    matches!(result, Err(rejected) if rejected.reason() == RejectReason::Saturated)
}

/// Deals with a job that `executor` has refused, and counts it as rejected unless it gets in.
///
/// # Errors
/// If the job is to go back to its submitter.
pub fn refused(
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
        Admit::Try | Admit::Overflow => Err(Rejected::new(job, reason)),
        Admit::Continuation
            if reason != RejectReason::Shutdown && executor.ran_stage_before(&job) =>
        {
            submission.overflow(job)
        }
        _ => policy.reject(job, reason, &submission),
    };
    // It may have been replaced meanwhile, and its destructor must not hide the verdict.
    drop_contained(policy);
    let verdict = verdict.and(submission.late_refusal.take().map_or(Ok(()), Err));
    verdict.map_err(|rejected| match cause {
        Some(cause) if rejected.reason() == reason => rejected.with_source(cause),
        _ => rejected,
    })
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

    fn overflow(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.record(self.executor.offer(job, Admit::Overflow))
    }
}

impl Admission<Job> for Submission<'_> {
    fn offer(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.record(self.executor.offer(job, Admit::Try))
    }

    fn offer_timeout(&self, job: Job, timeout: Duration) -> Result<(), Rejected<Job>> {
        let (waiter, deadline) = (
            || Waiter::new(self.executor.share()),
            Deadline::after(timeout),
        );
        if self.how == Admit::Continuation && !timeout.is_zero() {
            return self.record(WaitingStage::start(waiter(), job, deadline));
        }
        self.record(Spinner::of_this_thread(|spinner| {
            let spun = match timeout.is_zero() {
                true => Err(job),
                false => self.executor.spin_for_room(job, spinner),
            };
            let overflow = |job| self.executor.offer(job, Admit::Overflow);
            spun.or_else(|job| spinner.sleep(|| block_for_room(waiter(), job, deadline, overflow)))
        }))
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        self.record(self.executor.displace(job))
    }

    fn run_on_caller(&self, job: Job) {
        let must_not_run = matches!(self.how, Admit::Timed | Admit::Continuation);
        let admitted = if !must_not_run && self.executor.runs_on_caller() {
            run_on_caller(job).or_else(|job| self.overflow(job))
        } else if !must_not_run && self.is_own_worker() {
            self.overflow(job)
        } else {
            self.offer_timeout(job, Duration::MAX)
        };
        self.late_refusal.set(admitted.err());
    }

    fn is_own_worker(&self) -> bool {
        (self.executor.pool()).is_some_and(|pool| pool.depends_on_this_thread())
            || self.executor.is_running_here()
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
