//! What an executor does with a job that it holds, and with that job's task.
//!
//! A held task can be claimed from under its job: by a cancel, by its deadline, or by a worker that
//! joins it. The job that is left is a *tombstone*. Running or dropping one does nothing.

use std::sync::Arc;

use workcrew_sync::Deadline;
use workcrew_sync::atomic::Ordering::Relaxed;

use super::claimed::NoHandle;
use super::stub::run_stub;
use super::{Admit, Ending, Link, PoolId, Supervisor, abandon, nest, pool, run};
use crate::job::{Attached, FirstLink};
use crate::raw::{ClaimedBy, ClosureName, JobRef, Place, Purpose, Task, Unpacked};
use crate::{CancelReason, Job, Rejected, TaskError, TaskHandle};

/// The methods of [`Job`] that only executors need.
pub trait HeldJob: Sized {
    /// As [`Job::with_handle`], for a closure that should go by another's name.
    fn with_name<T: Send + 'static>(
        closure: impl FnOnce() -> T + Send + 'static,
        name: ClosureName,
    ) -> (Self, TaskHandle<T>);
    /// The job's task, unless it is a bare closure.
    fn task(&self) -> Option<&Task>;
    /// Whether it has neither a task nor a priority.
    fn is_plain(&self) -> bool;
    /// The same job, with a task even if it was a bare closure.
    #[must_use]
    fn with_task(self) -> Self;
    /// The same job, and its task. A plain closure is given one, which is linked to `link`.
    fn with_linked_task(self, link: impl FnOnce() -> Arc<dyn Link>, key: u64) -> (Self, Task);
    /// The job's [stamp](Task::stamp), which a bare closure can have too.
    fn stamp(&self) -> u64;
    /// Sets that, and returns true, unless this is a closure that needs a task for it.
    fn try_stamp(&mut self, stamp: u64) -> bool;
    /// The job that a stub stands for, unless this is no stub, or a void one.
    fn redeem(&self) -> Option<Self>;
    /// The lane that a stub is from. Dropping the last reference to that runs user code.
    fn keeper(&self) -> Option<Arc<dyn Link>>;
    /// Records that a pool holds the job, or with `None` that none does.
    ///
    /// # Errors
    /// If the job is a tombstone, with how that should be counted.
    fn bind(&self, pool: Option<PoolId>, place: Place) -> Result<(), Ending>;
    /// Takes the job from its holders, to give it to the user. `shutdown_now` names its pool, whose
    /// workers then never wait for the job.
    fn hand_back(&self, returned_by: Option<PoolId>);
    /// Runs and settles the job, and returns true, unless it is a tombstone.
    fn run_with(self, supervisor: &mut impl Supervisor) -> bool;
    /// Settles the job as never run.
    fn abandon(self, error: TaskError) {
        self.abandon_after(|| (), error);
    }
    /// As `abandon`, but calls `count` before any user code runs. If the job is a tombstone, this
    /// does nothing and returns false.
    fn abandon_after(self, count: impl FnOnce(), error: TaskError) -> bool;
    /// Has the job ask to be admitted like this by the first of our executors that it reaches.
    #[must_use]
    fn asking(self, how: Admit) -> Self;
    /// How the job asks to be admitted, if it was given `how` with no more said.
    fn resolve(&self, how: Admit) -> Admit;
    /// When the job expires if it has not started.
    fn start_by(&self) -> Deadline;
}

impl HeldJob for Job {
    fn with_name<T: Send + 'static>(
        closure: impl FnOnce() -> T + Send + 'static,
        name: ClosureName,
    ) -> (Self, TaskHandle<T>) {
        Self::named(closure, name)
    }

    #[inline]
    fn task(&self) -> Option<&Task> {
        self.0.as_task().map(|job| &job.task)
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.task().is_none() && self.0.own_priority().is_none()
    }

    #[inline(always)]
    fn with_task(self) -> Self {
        Self(self.into_task().into())
    }

    #[inline(always)]
    fn with_linked_task(self, link: impl FnOnce() -> Arc<dyn Link>, key: u64) -> (Self, Task) {
        debug_assert!(self.0.own_priority().is_none(), "the task would lose it");
        let mut job = self.into_task_with(|| FirstLink::new(Some(Attached { link: link(), key })));
        let task = job.task.share();
        (Self(job.into()), task)
    }

    #[inline(always)]
    fn stamp(&self) -> u64 {
        self.task().map_or(self.0.own_stamp(), Task::stamp)
    }

    #[inline(always)]
    fn try_stamp(&mut self, stamp: u64) -> bool {
        self.0.set_own_stamp(stamp) || self.task().inspect(|it| it.set_stamp(stamp)).is_some()
    }

    fn redeem(&self) -> Option<Self> {
        let stub = self.0.as_stub()?;
        stub.link.take(stub.key)
    }

    fn keeper(&self) -> Option<Arc<dyn Link>> {
        Some(self.0.as_stub()?.link.clone())
    }

    #[inline]
    fn bind(&self, pool: Option<PoolId>, place: Place) -> Result<(), Ending> {
        let Some(JobRef { task, generation }) = self.0.as_task() else {
            return Ok(());
        };
        match task.state().set_owner(*generation, pool, place) {
            // The joiner may be this pool's worker, which must now run the task itself.
            Some(before) if before.is_blocked_on() => task.wake_threads(),
            Some(_) => {}
            None if task.state().load().is_expired() => return Err(Ending::Expired),
            None => return Err(Ending::Cancelled),
        }
        Ok(())
    }

    fn hand_back(&self, returned_by: Option<PoolId>) {
        if self.bind(returned_by, Place::Returned).is_ok()
            && let Some(task) = self.task()
        {
            task.release_holders();
            if returned_by.is_some_and(|pool| task.was_polled_by(pool)) {
                task.cancel(CancelReason::Shutdown);
            }
        }
    }

    #[inline(always)]
    fn run_with(self, supervisor: &mut impl Supervisor) -> bool {
        match self.0.unpack() {
            Unpacked::Stub(Attached { link, key }) => run_stub(link, key, supervisor),
            Unpacked::Task(job) => {
                run::run_task(job.task, ClaimedBy::Job(job.generation), supervisor)
            }
            Unpacked::Closure(closure) => {
                run::run_closure(closure, &mut NoHandle, supervisor);
                true
            }
        }
    }

    #[inline]
    fn abandon_after(self, count: impl FnOnce(), error: TaskError) -> bool {
        let job = self.into_task();
        let claim = job
            .task
            .claim(Purpose::Withdraw, ClaimedBy::Job(job.generation));
        let settle = |claim| {
            count();
            abandon(claim, error);
        };
        claim.map(settle).is_some()
    }

    fn asking(self, how: Admit) -> Self {
        if how == Admit::Policy && self.task().is_none() {
            return self;
        }
        let job = self.into_task();
        job.task.state().set_admit(job.generation, how);
        Self(job.into())
    }

    #[inline]
    fn resolve(&self, how: Admit) -> Admit {
        match (how, self.task()) {
            (Admit::Policy, Some(task)) => task.state().load().admit(),
            _ => how,
        }
    }

    #[inline]
    fn start_by(&self) -> Deadline {
        self.task().map_or(Deadline::NEVER, Task::start_by)
    }
}

/// Settles a job that has been refused, and has no submitter to go back to.
pub fn abandon_refused(rejected: Rejected<Job>) {
    let error = TaskError::Rejected(rejected.reason());
    // Its end may pass on another job, which may be refused in its turn.
    nest(|| rejected.into_task().abandon(error));
}

impl JobRef {
    /// Drops a job's reference. Every way a task goes unrun and uncancelled ends here.
    pub(crate) fn discard(self) {
        let by = ClaimedBy::Job(self.generation);
        if let Some(claim) = self.task.claim(Purpose::Drop, by) {
            // The closure may own another job, whose closure owns another.
            nest(|| abandon(claim, TaskError::Discarded));
        }
    }
}

impl Task {
    /// Runs the task here, and returns true, if it is still in the queue of `pool`. Its job stays
    /// there as a tombstone.
    pub fn run_queued_in(&self, pool: PoolId, supervisor: &mut impl Supervisor) -> bool {
        run::run_task(self.clone(), ClaimedBy::Worker(pool), supervisor)
    }

    /// Takes the unstarted task from wherever it is held, and returns a new job for it. The old
    /// job becomes a tombstone, and the holders count the task as discarded.
    pub fn take_back(&self) -> Option<Job> {
        let before = self.state().retire_job()?;
        let job = JobRef {
            task: self.clone(),
            generation: before.generation() + 1,
        };
        pool::report(self, before, Ending::Discarded);
        self.release_holders();
        Some(Job(job.into()))
    }

    fn release_holders(&self) {
        while let Some(Attached { link, key }) = self.take_link(|link| link.is_holder()) {
            link.ended(key, self, Ending::Discarded);
            link.settled(key);
        }
    }

    /// A number that the holding pool keeps with the task.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.stamp_cell().load(Relaxed)
    }

    /// Sets the [`stamp`](Self::stamp). Whatever passes the job on also publishes this.
    #[inline]
    pub fn set_stamp(&self, stamp: u64) {
        self.stamp_cell().store(stamp, Relaxed);
    }

    /// The pool that had the task in its queue, if this thread is one of its workers.
    #[inline]
    pub fn run_by(&self) -> Option<PoolId> {
        let state = self.state().load();
        (state.owner()).filter(|pool| pool.is_this_thread() && state.place() != Place::Returned)
    }

    /// Whether the task's body has begun.
    pub fn has_started(&self) -> bool {
        self.state().load().has_started()
    }

    /// Whether the task borrows from a scope, and so must not be handed to the user.
    pub fn is_scoped(&self) -> bool {
        self.state().load().is_scoped()
    }

    /// Whether the task was claimed by its job being dropped, and not from under that job.
    pub fn was_dropped(&self) -> bool {
        self.state().load().was_dropped()
    }

    /// When the task expires if it has not started.
    #[inline]
    pub fn start_by(&self) -> Deadline {
        self.options()
            .map_or(Deadline::NEVER, |options| options.start_by)
    }
}
