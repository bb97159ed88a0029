//! What follows a refusal: asking the policy, and doing what it asks for. Pools and lanes share it.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use workcrew_policy::{Admission, RejectionPolicy};
use workcrew_sync::__private::{Alarm, Clock};
use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_sync::{Deadline, Mutex, Parker, Spinner, drop_contained};
use workcrew_task::__private::{
    Admit, Backend, Ending, HeldJob, Help, Link, OwnerId, Task, Waiter, run_deferred, run_on_caller,
};
use workcrew_task::{Job, RejectReason, Rejected, TaskError};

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

    /// Whether this thread is inside one of the executor's tasks, though it may be no pool's worker.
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
            if reason == RejectReason::Saturated && executor.ran_stage_before(&job) =>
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
            spun.or_else(|job| {
                spinner.sleep(|| block_for_room(self.executor, waiter(), job, deadline))
            })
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

/// Wakes a blocked submitter: when it is granted room, or when its task is cancelled meanwhile.
struct Unpark {
    parker: Parker,
    pool: Option<OwnerId>,
    /// One of the pool's workers waits for the task. The parker orders this.
    is_needed: AtomicBool,
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.parker.unpark();
    }
}

impl Link for Unpark {
    fn ended(&self, _: u64, _: &Task, _: Ending) {
        self.parker.unpark();
    }

    /// A worker that waits for the task may be the only one that could make room for it.
    fn help(&self, _: u64, _: &Task) -> Help {
        if self.pool.is_some_and(OwnerId::is_this_thread) {
            self.is_needed.store(true, Relaxed);
            self.parker.unpark();
        }
        Help::Wait
    }
}

fn block_for_room(
    executor: &dyn Bounded,
    mut waiter: Waiter,
    mut job: Job,
    deadline: Deadline,
) -> Result<(), Rejected<Job>> {
    let unpark = Arc::new(Unpark {
        parker: Parker::default(),
        pool: waiter.backend().pool(),
        is_needed: AtomicBool::new(false),
    });
    let waker = Waker::from(unpark.clone());
    if let Some(task) = job.task() {
        task.link(unpark.clone(), 0);
    }
    loop {
        match waiter.admit(job, &waker) {
            Err(rejected)
                if rejected.reason() == RejectReason::Saturated && !deadline.has_passed() =>
            {
                job = rejected.into_task();
                // A waker that this thread has put off may be the one that makes room, or its own.
                run_deferred();
                unpark.parker.park(deadline.min(job.start_by()));
                if unpark.is_needed.load(Relaxed) {
                    waiter.give_up();
                    return executor.offer(job, Admit::Overflow);
                }
            }
            result => return result,
        }
    }
}

/// A continuation that waits for room with no thread. Whoever wakes it submits it.
struct WaitingStage {
    deadline: Deadline,
    state: Mutex<StageState>,
}

#[derive(Default)]
struct StageState {
    /// `None` while a thread is submitting the job, and once that is over.
    unsent: Option<Unsent>,
    /// Something has changed since that thread began.
    is_woken: bool,
}

struct Unsent {
    waiter: Waiter,
    job: Job,
    _time_out: Alarm,
}

impl WaitingStage {
    /// Fails if the wait has a time-out, and the timer thread cannot start.
    fn start(waiter: Waiter, job: Job, deadline: Deadline) -> Result<(), Rejected<Job>> {
        let state = Mutex::default();
        let stage = Arc::new(Self { deadline, state });
        let timed_out = stage.clone();
        let _time_out = match Clock::System.set_alarm(deadline, || timed_out.wake()) {
            Ok(alarm) => alarm,
            Err(cause) => {
                return Err(Rejected::new(job, RejectReason::SpawnFailed).with_source(cause));
            }
        };
        if let Some(task) = job.task() {
            task.link(Arc::new(StageLink(stage.clone())), 0);
            task.expire_on_time();
        }
        stage.submit(Unsent {
            waiter,
            job,
            _time_out,
        });
        Ok(())
    }

    fn submit(self: &Arc<Self>, mut unsent: Unsent) {
        loop {
            let Err(rejected) = unsent.waiter.admit(unsent.job, &self.clone().into()) else {
                return;
            };
            let reason = rejected.reason();
            unsent.job = rejected.into_task();
            if reason != RejectReason::Saturated || self.deadline.has_passed() {
                unsent.waiter.give_up();
                unsent.waiter.backend().count_rejected(reason);
                return unsent.job.abandon(TaskError::Rejected(reason));
            }
            let mut state = self.state.lock();
            if !std::mem::take(&mut state.is_woken) {
                state.unsent = Some(unsent);
                return;
            }
        }
    }
}

impl Wake for WaitingStage {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        let unsent = state.unsent.take();
        state.is_woken = unsent.is_none();
        drop(state);
        if let Some(unsent) = unsent {
            self.submit(unsent);
        }
    }
}

struct StageLink(Arc<WaitingStage>);

impl Link for StageLink {
    fn ended(&self, _: u64, _: &Task, _: Ending) {
        self.0.clone().wake();
    }

    /// A worker that joins the stage may be the only one that could make room for it.
    fn help(&self, _: u64, _: &Task) -> Help {
        let is_own = |it: &mut Unsent| {
            it.waiter
                .backend()
                .pool()
                .is_some_and(|it| it.is_this_thread())
        };
        let Some(mut unsent) = self.0.state.lock().unsent.take_if(is_own) else {
            return Help::Wait;
        };
        unsent.waiter.give_up();
        if let Err(rejected) = unsent.waiter.backend().admit(unsent.job, Admit::Overflow) {
            let error = TaskError::Rejected(rejected.reason());
            rejected.into_task().abandon(error);
        }
        Help::Progress
    }
}
