//! An owned task that has not run.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use workcrew_sync::Deadline;
use workcrew_sync::atomic::Ordering::Relaxed;

use crate::cell::{Options, Task, Typed};
use crate::inline::{Packed, Unpacked};
use crate::owner::OwnerId;
use crate::run::{Bare, Opened, Unclaimed, Withdrawn, Witness};
use crate::state::{Audience, Purpose};
use crate::{TaskError, TaskHandle, trace};

/// An owned task that has not run: what queues hold, and what a refusal hands back.
///
/// It is four words long, and holds a closure of up to three without allocating. If it is dropped
/// unrun, its handle says [`TaskError::Discarded`], and a panic in the closure's destructor is
/// contained.
///
/// ```
/// # use workcrew_task::Job;
///
/// let (job, handle) = Job::with_handle(|| 6 * 7);
/// job.run();
/// assert_eq!(handle.join()?, 42);
/// # Ok::<(), workcrew_task::TaskError>(())
/// ```
#[doc(alias = "Runnable", alias = "FutureTask")]
pub struct Job(Packed);

impl Job {
    /// A job with no handle.
    #[inline]
    pub fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        Self(match trace::Context::capture() {
            None => Packed::closure(closure),
            Some(context) => Packed::closure(move || context.run(closure)),
        })
    }

    /// A job, and a handle that settles wherever the job ends up. Unlike with `submit`, a refusal
    /// leaves you both, so the job can be tried elsewhere.
    #[inline]
    pub fn with_handle<T, F>(closure: F) -> (Self, TaskHandle<T>)
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Self::handled(Typed::new(closure, Audience::Handle, None))
    }

    #[inline]
    pub(crate) fn handled<T>(mut typed: Typed<T>) -> (Self, TaskHandle<T>) {
        (Self::from_task(typed.share()), TaskHandle::new(typed))
    }

    pub(crate) fn unhandled(
        closure: impl FnOnce() + Send + 'static,
        options: Option<Options>,
    ) -> Self {
        Self::from_task(Typed::new(closure, Audience::Nobody, options).into_task())
    }

    #[inline]
    fn from_task(task: Task) -> Self {
        Self(Packed::task(task))
    }

    /// Runs the job on this thread, unless it has been cancelled or its deadline has passed.
    ///
    /// # Panics
    /// If the closure does, and the job was made without a handle.
    pub fn run(self) {
        trace::apart(|| self.open().run_unsupervised());
    }

    /// The priority given with [`TaskBuilder::priority`](crate::TaskBuilder::priority), or 0.
    pub fn priority(&self) -> i32 {
        self.options().priority
    }

    /// The tag given with [`TaskBuilder::tag`](crate::TaskBuilder::tag), or 0.
    pub fn tag(&self) -> u64 {
        self.options().tag
    }

    fn options(&self) -> Options {
        self.task().map(|task| task.options()).unwrap_or_default()
    }

    #[inline]
    fn task(&self) -> Option<&Task> {
        self.0.as_task()
    }
}

/// What a pool does with a job.
///
/// From [`bind`](Self::bind) on, a job's task can be claimed from under the pool, which is then
/// told through [`Owner`](crate::owner::Owner) or [`Host`](crate::owner::Host). The job that is
/// left is a *husk*. Dropping a husk runs no user code.
pub trait PoolJob: Sized {
    /// Records that `owner` holds the job. Returns false if it is a husk already.
    fn bind(&self, owner: OwnerId) -> bool;
    /// Takes the job back from its pool, unless it is a husk.
    fn unbind(self) -> Option<Self>;
    /// What there is to run.
    fn open(self) -> Opened;
    /// Claims the job so as not to run it, unless it is a husk. A bare closure is dropped.
    fn withdraw(self) -> Option<Withdrawn>;
    /// Settles the job as never run.
    fn abandon(self, error: TaskError);
    /// Attaches a time for [`Started::stamp`](crate::run::Started::stamp). Allocates if the job is a bare closure.
    fn stamped(self, stamp: u64) -> Self;
    /// Tells the job's handle where the job is kept, until it is [stamped](Self::stamped).
    fn set_position(&self, position: usize);
    /// Whether the job's task has been claimed.
    fn is_husk(&self) -> bool;
    /// A way to ask that once the job has gone.
    fn witness(&self) -> Witness;
    /// Whether the job borrows from a scope.
    fn is_scoped(&self) -> bool;
    /// When the job expires if it has not started.
    fn start_by(&self) -> Deadline;
}

impl PoolJob for Job {
    #[inline]
    fn bind(&self, owner: OwnerId) -> bool {
        let Some(task) = self.task() else { return true };
        let before = task.state.set_owner(Some(owner));
        if before.is_some_and(|state| state.is_blocked_on()) {
            // The joiner may be this pool's worker, which must now run the task itself.
            task.rouse_threads();
        }
        before.is_some()
    }

    fn unbind(self) -> Option<Self> {
        self.task()
            .is_none_or(|task| task.state.set_owner(None).is_some())
            .then_some(self)
    }

    #[inline(always)]
    fn open(self) -> Opened {
        match self.0.unpack() {
            Unpacked::Closure(closure) => Opened::Bare(Bare(closure)),
            Unpacked::Task(task) => Opened::Task(Unclaimed(task)),
        }
    }

    #[inline]
    fn withdraw(self) -> Option<Withdrawn> {
        match self.0.unpack() {
            Unpacked::Closure(_) => None,
            Unpacked::Task(task) => task.claim(Purpose::Withdraw, None).map(Withdrawn),
        }
    }

    fn abandon(self, error: TaskError) {
        if let Some(withdrawn) = self.withdraw() {
            withdrawn.settle(error);
        }
    }

    fn stamped(self, stamp: u64) -> Self {
        let task = match self.0.unpack() {
            Unpacked::Closure(closure) => Task::around(closure),
            Unpacked::Task(task) => task,
        };
        // Published by the queue's push.
        task.stamp.store(stamp, Relaxed);
        Self::from_task(task)
    }

    #[inline]
    fn set_position(&self, position: usize) {
        if let Some(task) = self.task() {
            // Published by the lock around wherever the job is kept.
            task.stamp.store(position as u64, Relaxed);
        }
    }

    fn is_husk(&self) -> bool {
        self.task()
            .is_some_and(|task| task.state.load().is_claimed())
    }

    fn witness(&self) -> Witness {
        Witness(self.task().cloned())
    }

    fn is_scoped(&self) -> bool {
        self.task()
            .is_some_and(|task| task.state.load().is_scoped())
    }

    fn start_by(&self) -> Deadline {
        self.options().start_by
    }
}

// A job is only ever consumed, so a panic leaves none half-changed.
impl UnwindSafe for Job {}
impl RefUnwindSafe for Job {}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("priority", &self.priority())
            .field("tag", &self.tag())
            .finish_non_exhaustive()
    }
}
