//! What differs between the pools: where accepted jobs wait.

use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::__private::Clock;
use workcrew_sync::Deadline;
use workcrew_sync::atomic::{Ordering::SeqCst, fence};
use workcrew_task::__private::{Admit, Backend, Task};
use workcrew_task::{Job, Rejected};

use super::Pool;

/// How a pool was told to close. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    /// By `shutdown`, `close` or `drain`.
    Shutdown,
    /// By `shutdown_now`.
    ShutdownNow,
    /// By dropping its executor.
    Drop,
}

/// Where accepted jobs wait for a worker. It does no counting, waiting or waking.
#[allow(unused_variables)]
pub trait Source: Send + Sync + Sized + 'static {
    /// What each worker keeps to itself.
    type Local: Send + 'static;

    /// Called on a new worker, before anything else runs there.
    fn attach(pool: &Arc<Pool<Self>>) -> Self::Local;

    /// Called on a worker that has left.
    fn detach(&self, local: &Self::Local) {}

    /// Keeps a job. If this panics, the job must have been dropped.
    fn push(&self, job: Job);

    /// As `push`, for a job that has no task and no priority.
    #[inline(always)]
    fn push_plain(&self, job: Job) {
        self.push(job);
    }

    /// Whether [`push`](Self::push) runs user code.
    #[inline]
    fn push_may_panic(&self) -> bool {
        false
    }

    /// A `SeqCst` fence after [`push`](Self::push), or something cheaper that does as well.
    #[inline]
    fn fence_after_push(&self) {
        fence(SeqCst);
    }

    /// The next job for this worker.
    fn pop(&self, local: &Self::Local) -> Option<Job>;

    /// Whether a searching worker would find something to do. It may err towards yes, briefly.
    /// It is called under the pool's lock.
    fn has_work(&self) -> bool;

    /// How many jobs are kept, tombstones included.
    fn stored(&self) -> usize;

    /// Takes every job, in order. It may be called under the pool's lock, when there is no worker.
    fn drain(&self) -> Vec<Job>;

    /// Drops the jobs that `keep` refuses, which must be tombstones, and returns how many.
    fn retain(&self, keep: impl FnMut(&Job) -> bool) -> usize;

    /// Takes the job to evict, sparing the first `spared` live ones. It may give a tombstone
    /// instead. Only the source of a bounded pool is asked.
    fn evict(&self, spared: usize) -> Option<Job> {
        None
    }

    /// Whether workers keep what they submit, through [`push_local`](Self::push_local). Such a pool
    /// must be unbounded.
    const HAS_LOCAL_QUEUES: bool = false;

    /// Keeps a job that this worker has submitted.
    fn push_local(&self, local: &Self::Local, job: Job) {
        self.push(job);
    }

    /// Whether work also arrives by the clock. Then workers never spin, and each looks after the
    /// alarms when its task has settled, so a callback that sets a timer need not wake another.
    const KEEPS_TIME: bool = false;

    /// What delays count by.
    fn clock(&self) -> Clock {
        Clock::System
    }

    /// Takes a job that is to start after `delay`.
    ///
    /// # Errors
    /// If the pool refuses it.
    fn schedule(
        pool: &Pool<Self>,
        delay: Duration,
        job: Job,
        how: Admit,
    ) -> Result<(), Rejected<Job>> {
        match delay.is_zero() {
            true => pool.admit(job, how),
            false => pool.admit_timer(Deadline::after(delay), job, how),
        }
    }

    /// When a worker about to sleep must search again unasked. It is called under the pool's lock.
    fn set_alarm(&self, local: &Self::Local) -> Deadline {
        Deadline::NEVER
    }

    /// That worker has stopped sleeping.
    fn clear_alarm(&self, local: &Self::Local) {}

    /// That worker has finished with the job it popped.
    fn job_done(&self, local: &Self::Local) {}

    /// Takes out the job of a delayed task, if it is there.
    fn take_delayed(&self, task: &Task) -> Option<Job> {
        None
    }

    /// When a delayed task falls due on the system's clock, unless it is due already.
    fn not_before(&self, task: &Task) -> Option<Deadline> {
        None
    }

    /// Gives the job of a delayed task to `run` if it is due, for a worker that joins the task.
    fn run_if_due(pool: &Pool<Self>, task: &Task, run: impl FnOnce(Job)) {}

    /// The pool has been told to close, and refuses outsiders. No lock is held.
    fn closing(pool: &Pool<Self>, closing: Closing) {}
}
