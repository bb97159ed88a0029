//! An executor that a test steps by hand.

use std::cmp::Reverse;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_sync::__private::{Clock, ManualTime, TimerHeap, TimerRef};
use workcrew_sync::{Deadline, Mutex};

use crate::harness::{Admit, Backend, Children, Ending, HeldJob, Link};
use crate::raw::{Place, Task};
use crate::wait::{Blocker, HelpWanted};
use crate::{Executor, Job, Rejected, Scheduler};

/// An executor for tests, with no threads and a clock of its own. It runs nothing until told to,
/// except that whoever joins one of its tasks runs that task, if it is due.
///
/// Clones share one queue. Jobs that are left when the last clone goes are discarded, also those in
/// its lanes. As with [`Job::run`], the panic of a job that has no handle unwinds into the call that
/// steps the executor. It is contained if a wait runs that job on the way to its own, as on a lane.
///
/// ```
/// use std::time::Duration;
/// use workcrew_task::*;
/// let manual = ManualExecutor::new();
/// let now = manual.submit(|| "now")?;
/// let later = manual.submit_after(Duration::from_secs(3600), || "later")?;
///
/// assert_eq!(manual.run_until_idle(), 1);
/// assert!(now.is_finished() && !later.is_finished());
/// manual.advance(Duration::from_secs(3600));
/// assert_eq!(later.join()?, "later");
/// # Ok::<(), TaskError>(())
/// ```
#[derive(Clone)]
pub struct ManualExecutor(Arc<Shared>);

struct Shared {
    backend: ManualBackend,
    _help_wanted: HelpWanted,
}

/// The way into the queue. Tasks keep the queue alive, and so do their lanes through this, so
/// neither must be what keeps the tasks queued.
#[derive(Clone, Default)]
struct ManualBackend(Arc<Queue>);

#[derive(Default)]
struct Queue {
    time: Arc<ManualTime>,
    state: Mutex<State>,
    children: Children,
}

#[derive(Default)]
struct State {
    jobs: TimerHeap<Job>,
    /// Whether any job has had a priority, so that the first to be due may not be the next.
    has_priorities: bool,
    /// The last clone of the executor has gone.
    is_closed: bool,
}

impl ManualExecutor {
    /// An executor with no jobs, whose clock stands at the present moment.
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            backend: ManualBackend::default(),
            _help_wanted: HelpWanted::new(),
        }))
    }

    fn queue(&self) -> &Arc<Queue> {
        &self.0.backend.0
    }

    /// Runs the next job that is due, and says whether there was one.
    pub fn run_one(&self) -> bool {
        let queue = self.queue();
        queue.time.run_due_alarms();
        let next_due = || queue.state.lock().pop_due(queue.time.now());
        let is_live = |job: &Job| !job.task().is_some_and(Task::is_settled);
        std::iter::from_fn(next_due)
            .find(is_live)
            .map(Job::run)
            .is_some()
    }

    /// Runs jobs until none is due, also those that they submit, and returns how many ran.
    pub fn run_until_idle(&self) -> usize {
        std::iter::repeat_with(|| self.run_one())
            .take_while(|&ran| ran)
            .count()
    }

    /// Moves the clock on by `time`. It stops at each due time on the way to run what is due, so a
    /// timer that is set by a timer fires in the same call.
    pub fn advance(&self, time: Duration) {
        let queue = self.queue();
        let end = queue.time.saturating_after(time);
        self.run_until_idle();
        while self.now() < end {
            let next_job = queue
                .state
                .lock()
                .jobs
                .first_due()
                .and_then(Deadline::instant);
            queue
                .time
                .step_towards(next_job.map_or(end, |due| due.min(end)));
            self.run_until_idle();
        }
    }

    /// How many jobs wait, whether or not they are due.
    pub fn pending(&self) -> usize {
        self.queue().state.lock().jobs.len()
    }
}

impl State {
    fn pop_due(&mut self, now: Instant) -> Option<Job> {
        if !self.has_priorities {
            return self.jobs.pop_due(now);
        }
        let due = self.jobs.iter().filter(|it| it.due <= Deadline::at(now));
        let next = due.min_by_key(|it| (Reverse(it.value.priority()), it.due, it.key))?;
        self.jobs.remove(next.key)
    }

    /// The task's job, which a link knows by its slot.
    fn find(&self, slot: u64, task: &Task) -> Option<TimerRef<'_, Job>> {
        (self.jobs.in_slot(slot as u32)).filter(|found| found.value.task() == Some(task))
    }
}

impl Queue {
    fn push(self: &Arc<Self>, delay: Duration, job: Job) {
        let due = Deadline::from_start(self.time.now(), delay);
        let task = job.task().cloned();
        let mut state = self.state.lock();
        if state.is_closed || job.bind(None, Place::Queued).is_err() {
            drop(state);
            return drop(job);
        }
        state.has_priorities |= job.priority() != 0;
        let key = state.jobs.insert(due, job);
        // Under the lock, so that a cancel that follows the link finds the job.
        let is_live = (task.as_ref()).is_none_or(|task| task.link(self.clone(), key.slot().into()));
        let _tombstone = (!is_live).then(|| state.jobs.remove(key));
        drop(state);
        // Whoever is waiting for the task can run it now.
        task.inspect(Task::wake_threads);
    }

    fn remove(&self, slot: u64, task: &Task) -> Option<Job> {
        let mut state = self.state.lock();
        let key = state.find(slot, task)?.key;
        state.jobs.remove(key)
    }
}

impl Link for Queue {
    fn is_holder(&self) -> bool {
        true
    }

    fn ended(&self, slot: u64, task: &Task, _: Ending) {
        self.remove(slot, task);
    }

    fn blocker(&self, slot: u64, task: &Task) -> Option<Blocker> {
        let due = self.state.lock().find(slot, task).map(|found| found.due);
        Some(
            match due.is_some_and(|due| due <= Deadline::at(self.time.now())) {
                true => Blocker::Anyone,
                false => Blocker::NONE,
            },
        )
    }

    fn run(&self, slot: u64, task: &Task) {
        self.remove(slot, task).into_iter().for_each(Job::run);
    }
}

impl Backend for ManualBackend {
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        self.schedule(Duration::ZERO, job, how)
    }

    fn schedule(&self, delay: Duration, job: Job, _: Admit) -> Result<(), Rejected<Job>> {
        self.0.push(delay, job);
        Ok(())
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }

    fn clock(&self) -> Clock {
        Clock::Manual(self.0.time.clone())
    }

    fn children(&self) -> Option<&Children> {
        Some(&self.0.children)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let queue = &self.backend.0;
        queue.time.stop();
        let closed = State {
            is_closed: true,
            ..State::default()
        };
        let _left = std::mem::replace(&mut *queue.state.lock(), closed);
        // The lanes go first, or each job that is discarded would make its lane send the next.
        let _discarded = queue.children.stop();
    }
}

impl Executor for ManualExecutor {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0.backend.admit(job, Admit::Policy)
    }

    fn __backend(&self) -> Option<&dyn Backend> {
        Some(&self.0.backend)
    }
}

impl Scheduler for ManualExecutor {
    fn schedule_job(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>> {
        self.0.backend.schedule(delay, job, Admit::Policy)
    }

    fn now(&self) -> Instant {
        self.queue().time.now()
    }
}

impl Default for ManualExecutor {
    fn default() -> Self {
        Self::new()
    }
}

// No user code runs under its lock, so a panic leaves nothing half-changed.
impl UnwindSafe for ManualExecutor {}
impl RefUnwindSafe for ManualExecutor {}

impl fmt::Debug for ManualExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualExecutor")
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}
