//! The ways into one of our executors, beyond `execute_job`.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use workcrew_sync::__private::Clock;

use super::{HeldJob, OwnerId};
use crate::job::Extra;
use crate::raw::Task;
use crate::{Executor, Job, RejectReason, Rejected};

/// What an executor that is full does with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admit {
    /// It asks its policy.
    Policy,
    /// It refuses.
    Try,
    /// It asks its policy, but waits until the job's start deadline rather than run it here.
    Timed,
    /// It asks its policy, but lets the job wait without a thread rather than block or run it here.
    Continuation,
    /// It queues the job over capacity.
    Overflow,
    /// As `Overflow`, even after shutdown. This uses up a [hold](Backend::hold), even if it fails.
    Owed,
    /// As `Owed`, but the job runs on this thread, inside the task that waits for it.
    InPlace,
}

impl Admit {
    pub(crate) const ALL: [Self; 7] = [
        Self::Policy,
        Self::Try,
        Self::Timed,
        Self::Continuation,
        Self::Overflow,
        Self::Owed,
        Self::InPlace,
    ];
}

/// A submitter's place among those that wait for room. Lower tickets go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// An executor that borrows another's threads, as that other one sees it.
pub trait Tenant: Send + Sync {
    /// The executor beneath has shut down.
    fn shut_down(&self);
    /// The executor beneath is stopping. Returns the jobs that have not been passed to it.
    fn stop(&self) -> Vec<Job>;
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

    /// The same executor, owned.
    fn share(&self) -> Arc<dyn Backend>;

    /// Accepts the job if it is its turn. This never blocks, and counts no rejection.
    ///
    /// # Errors
    /// After `Saturated` the job has a ticket, and `waker` is woken when it should come again.
    fn admit_in_turn(
        &self,
        job: Job,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        self.admit(job, Admit::Try)
    }

    /// Gives up a ticket, and passes on any room that was set aside for it.
    fn give_up(&self, ticket: Ticket) {}

    /// Counts a submission that the executor did not take in the end.
    fn count_rejected(&self, reason: RejectReason) {}

    /// Applies the decorators of this executor and those beneath it, unless they have had the job.
    fn decorate(&self, job: Job) -> Job {
        job
    }

    /// The pool whose workers run this executor's tasks.
    fn pool(&self) -> Option<OwnerId> {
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

    /// Promises to take one job later, as [`Admit::Owed`]. Until then the executor is not idle
    /// and does not terminate. It runs no user code. It fails if a submission now would be refused
    /// because of shutdown.
    fn hold(&self) -> bool {
        true
    }

    /// Gives up a hold whose job will not come. The caller must hold no lock.
    fn release_hold(&self) {}

    /// Has `tenant` told of shutdown from now on.
    fn add_tenant(&self, tenant: Weak<dyn Tenant>) {}
}

/// Submits `job` to any executor. `how` must not be one that needs a hold.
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

/// A submitter that waits for room. Dropping it passes its turn on.
pub struct Waiter {
    backend: Arc<dyn Backend>,
    ticket: Option<Ticket>,
}

impl Waiter {
    /// A submitter that has not asked yet.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let ticket = None;
        Self { backend, ticket }
    }

    /// The executor that it waits for.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Submits the job if it is its turn. A job that was cancelled or expired while it waited needs
    /// no room, and is accepted and counted as such.
    ///
    /// # Errors
    /// After `Saturated`, `waker` is woken when it is worth asking again. No rejection is counted.
    pub fn admit(&mut self, job: Job, waker: &Waker) -> Result<(), Rejected<Job>> {
        if let Some(task) = job.task().filter(|task| task.start_by().has_passed()) {
            // First, since the closure's destructor may wait for room too, behind this ticket.
            self.give_up();
            task.expire();
        }
        if job.is_cancelled() && !self.backend.is_shutdown() {
            self.give_up();
            // Only a shutdown that has just begun refuses this, and the handle has its answer.
            _ = self.backend.admit(job, Admit::Overflow);
            return Ok(());
        }
        self.backend.admit_in_turn(job, &mut self.ticket, waker)
    }

    /// Passes its turn on now.
    pub fn give_up(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.backend.give_up(ticket);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl fmt::Debug for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Waiter").field(&self.ticket).finish()
    }
}

/// A user's function that an executor applies to each job, once.
pub struct Decorator {
    id: u64,
    function: Box<dyn Fn(Job) -> Job + Send + Sync>,
}

impl Decorator {
    /// A decorator that applies `earlier`, if there is one, and then `function`.
    pub fn new(
        earlier: Option<Self>,
        function: impl Fn(Job) -> Job + Send + Sync + 'static,
    ) -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(1);
        Self {
            id: ISSUED.fetch_add(1, Relaxed),
            function: match earlier {
                None => Box::new(function),
                Some(earlier) => Box::new(move |job| function((earlier.function)(job))),
            },
        }
    }

    /// Decorates the job, unless this decorator has had it.
    pub fn apply(&self, job: Job) -> Job {
        if job.task().is_some_and(|task| self.has_had(task)) || job.is_cancelled() {
            return job;
        }
        let job = (self.function)(job).into_task();
        match job.task.decorated_by().load(Relaxed) {
            0 => job.task.decorated_by().store(self.id, Relaxed),
            _ => _ = job.task.add(Extra::DecoratedBy(self.id)),
        }
        Job(job.into())
    }

    fn has_had(&self, task: &Task) -> bool {
        let is_mine = |extra: &Extra| matches!(extra, Extra::DecoratedBy(id) if *id == self.id);
        match task.decorated_by().load(Relaxed) {
            0 => false,
            first => first == self.id || task.contacts().extras.iter().any(is_mine),
        }
    }
}

impl fmt::Debug for Decorator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decorator").finish_non_exhaustive()
    }
}
