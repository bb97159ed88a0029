//! The ways into one of our executors, beyond `execute_job`.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use workcrew_policy::__private::Builtin;
use workcrew_sync::__private::{Clock, Ticket};

use super::{Children, HeldJob, PoolId};
use crate::wait::Blocker;
use crate::{Executor, Job, RejectReason, Rejected};

/// What an executor that is full does with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admit {
    /// It asks its policy.
    Policy,
    /// As `Policy`, but a refusal is not counted, because the submitter will come again.
    Retry,
    /// As `Policy`, but it waits until the job's start deadline rather than run it here.
    Timed,
    /// As `Policy`, but only the worker that ended the stage before may be made to wait.
    Stage,
    /// It refuses.
    Try,
    /// It queues the job over capacity.
    Force,
}

impl Admit {
    pub(crate) const ALL: [Self; 6] = [
        Self::Policy,
        Self::Retry,
        Self::Timed,
        Self::Stage,
        Self::Try,
        Self::Force,
    ];

    /// Whether a job that goes back to its submitter for this reason counts as rejected.
    pub fn counts(self, reason: RejectReason) -> bool {
        self != Self::Retry || reason == RejectReason::Shutdown
    }
}

/// Someone who waits for room. Earlier tickets go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Submitter {
    ticket: Ticket,
    /// A future may never be polled again, so room that is set aside for it must lapse.
    pub is_future: bool,
    /// Its job has a delay, so that it needs a place to wait even when a permit is free.
    pub is_delayed: bool,
}

/// What a lane with no bound of its own takes from its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bound {
    /// The most tasks that may wait.
    pub capacity: Option<usize>,
    /// The longest wait that a new task may face.
    pub target_wait: Option<std::time::Duration>,
}

/// One of our executors, from [`Executor::__backend`]. The defaults suit one that is never full
/// and never shuts down.
#[allow(unused_variables)]
pub trait Backend: Send + Sync {
    /// Decorates and accepts the job, or counts it as rejected and hands it back.
    ///
    /// # Errors
    /// If the executor is full, has shut down or cannot start a thread that it needs.
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>>;

    /// As [`admit`](Self::admit), for a job that must not start before `delay` has passed.
    ///
    /// # Errors
    /// As `admit`. One that keeps no time is only ever given jobs that are due.
    fn schedule(&self, delay: Duration, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        debug_assert!(delay.is_zero());
        self.admit(job, how)
    }

    /// Accepts a decorated job even when full or shut down, from a caller that has a
    /// [hold](Self::hold).
    ///
    /// # Errors
    /// If the executor has no thread and can start none, or is not ours.
    fn force_push(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.admit(job, Admit::Force)
    }

    /// Accepts a decorated job that is still to come, if that needs neither a lock of the executor's
    /// nor user code.
    /// The caller must then [push](Self::push_reserved) it, and it may be a [stub](super::stub()).
    fn reserve(&self) -> bool {
        false
    }

    /// Queues a job for which a place has been reserved.
    fn push_reserved(&self, job: Job) {
        unreachable!("no place was reserved");
    }

    /// Accepts the job if it is the submitter's turn. This never blocks, and counts no rejection.
    ///
    /// # Errors
    /// After `Saturated` the submitter is in line, and `waker` is woken when it should come again.
    fn poll_push(
        &self,
        job: Job,
        submitter: Submitter,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        self.admit(job, Admit::Try)
    }

    /// Takes the submitter out of line, and passes on any room that was set aside for it.
    fn leave_line(&self, submitter: Submitter) {}

    /// What keeps the submitter waiting. See [`Link::blocker`](super::Link::blocker).
    fn blocker(&self, submitter: Submitter) -> Blocker {
        Blocker::NONE
    }

    /// The same executor, owned.
    fn share(&self) -> Arc<dyn Backend>;

    /// Counts a submission that the executor did not take in the end.
    fn count_rejected(&self, reason: RejectReason) {}

    /// Applies the decorators of this executor and its parents, unless they have had the job.
    fn decorate(&self, job: Job) -> Job {
        job
    }

    /// Whether `decorate` has anything to do now. Asking is cheaper than passing a job there and back.
    fn decorates(&self) -> bool {
        true
    }

    /// What a dump calls it.
    fn name(&self) -> &str {
        "an executor"
    }

    /// The pool whose workers run this executor's tasks.
    fn pool(&self) -> Option<PoolId> {
        None
    }

    /// How many lanes a job passes on its way from here.
    fn depth(&self) -> usize {
        0
    }

    /// The most of its tasks that could be running at once.
    fn parallelism(&self) -> usize {
        usize::MAX
    }

    /// What bounds the tasks that wait here.
    fn bound(&self) -> Bound {
        Bound::default()
    }

    /// Its policy, if that is a built-in one.
    fn policy(&self) -> Option<Builtin> {
        None
    }

    /// What this executor's delays count by.
    fn clock(&self) -> Clock {
        Clock::System
    }

    /// Whether submissions from outside are refused.
    fn is_shutdown(&self) -> bool {
        false
    }

    /// Whether a submission from this thread would get past any shutdown or drain.
    fn accepts(&self) -> bool {
        true
    }

    /// Keeps the executor from being idle and from terminating, so that jobs can be
    /// [forced](Self::force_push) on it later. It runs no user code, and fails unless the executor
    /// [accepts](Self::accepts).
    fn hold(&self) -> bool {
        true
    }

    /// Takes a further hold, which cannot fail, for a caller that has one.
    fn hold_again(&self) {}

    /// Gives up a hold. If that leaves the executor idle, it runs user code.
    fn release_hold(&self) {}

    /// Gives up a hold while a task of the executor has yet to settle. This runs no user code.
    fn release_hold_while_busy(&self) {}

    /// Those that must hear of its shutdown.
    fn children(&self) -> Option<&Children> {
        None
    }
}

/// Submits `job` to any executor.
///
/// # Errors
/// If the executor refuses.
#[inline]
pub fn submit(
    executor: &(impl Executor + ?Sized),
    job: Job,
    how: Admit,
) -> Result<(), Rejected<Job>> {
    if let Some(backend) = executor.__backend() {
        return backend.admit(job, how);
    }
    // The request travels with the job, in case this executor forwards it to one of ours.
    executor.execute_job(job.asking(how)).map_err(|rejected| {
        let reason = rejected.reason();
        let (job, source) = rejected.into_task_and_source();
        let rejected = Rejected::new(job.asking(Admit::Policy), reason);
        source.into_iter().fold(rejected, Rejected::with_source)
    })
}

/// A submitter's place in an executor's line. Dropping it passes its turn on.
pub struct Waiter {
    backend: Arc<dyn Backend>,
    submitter: Submitter,
    is_in_line: bool,
}

impl Waiter {
    /// For a thread that will block.
    pub fn for_thread(backend: Arc<dyn Backend>) -> Self {
        let submitter = Submitter {
            ticket: Ticket::issue(),
            is_future: false,
            is_delayed: false,
        };
        Self {
            backend,
            submitter,
            is_in_line: false,
        }
    }

    pub(crate) fn for_future(backend: Arc<dyn Backend>) -> Self {
        let mut waiter = Self::for_thread(backend);
        waiter.submitter.is_future = true;
        waiter
    }

    /// The executor that it waits for.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    /// Who it is to that executor.
    pub fn submitter(&self) -> Submitter {
        self.submitter
    }

    /// Submits the job if it is its turn. A job that was cancelled or expired while it waited needs
    /// no room, and is accepted and counted as such.
    ///
    /// # Errors
    /// After `Saturated`, `waker` is woken when it is worth asking again. No rejection is counted.
    pub fn poll_push(&mut self, job: Job, waker: &Waker) -> Result<(), Rejected<Job>> {
        if let Some(task) = job.task().filter(|task| task.start_by().has_passed()) {
            task.expire();
        }
        if job.is_cancelled() && !self.backend.is_shutdown() {
            self.leave_line();
            // Only a shutdown that has just begun refuses this, and the handle has its answer.
            _ = self.backend.admit(job, Admit::Force);
            return Ok(());
        }
        let has_waited = std::mem::replace(&mut self.is_in_line, true);
        let result = self.backend.poll_push(job, self.submitter, waker);
        // A line remembers a future whose grant has lapsed, until it leaves.
        self.is_in_line = result.is_err() || has_waited && self.submitter.is_future;
        result
    }

    fn leave_line(&mut self) {
        if std::mem::take(&mut self.is_in_line) {
            self.backend.leave_line(self.submitter);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.leave_line();
    }
}

impl fmt::Debug for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Waiter").field(&self.submitter).finish()
    }
}
