//! An executor that a test steps by hand.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use workcrew_sync::__private::{Clock, ManualTime};
use workcrew_sync::{Deadline, Mutex, contain};

use crate::raw::{Place, Task};
use crate::seam::{Admit, Backend, Ending, HeldJob, Help, HelpWanted, Link, Tenant};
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
    entrance: Entrance,
    _help_wanted: HelpWanted,
}

/// The way into the queue. Tasks keep the queue alive, and so do their lanes through this, so
/// neither must be what keeps the tasks queued.
#[derive(Clone, Default)]
struct Entrance(Arc<Queue>);

#[derive(Default)]
struct Queue {
    time: Arc<ManualTime>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By due time, and then by number.
    jobs: BTreeMap<(Deadline, u64), Job>,
    due_times: HashMap<u64, Deadline>,
    submitted: u64,
    lanes: Vec<Weak<dyn Tenant>>,
    /// The last clone of the executor has gone.
    is_closed: bool,
}

impl ManualExecutor {
    /// An executor with no jobs, whose clock stands at the present moment.
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            entrance: Entrance::default(),
            _help_wanted: HelpWanted::new(),
        }))
    }

    fn queue(&self) -> &Arc<Queue> {
        &self.0.entrance.0
    }

    /// Runs the first job that is due, and says whether there was one.
    pub fn run_one(&self) -> bool {
        let queue = self.queue();
        queue.time.run_due_alarms();
        loop {
            let first = queue.state.lock().jobs.keys().next().copied();
            let Some((_, number)) = first.filter(|&(due, _)| queue.is_due(due)) else {
                return false;
            };
            // That job may have expired, or another thread may have taken it meanwhile.
            if queue.run(number) {
                return true;
            }
        }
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
            let first = queue.state.lock().jobs.keys().next().copied();
            let next_job = first.and_then(|(due, _)| due.instant());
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

impl Queue {
    fn is_due(&self, due: Deadline) -> bool {
        due <= Deadline::at(self.time.now())
    }

    fn push(self: &Arc<Self>, delay: Duration, job: Job) {
        let due = Deadline::from_start(self.time.now(), delay);
        let mut state = self.state.lock();
        state.submitted += 1;
        let number = state.submitted;
        // Under the lock, so that a cancel that follows the link finds the job.
        let is_live = !state.is_closed
            && job.bind(None, Place::Queued).is_ok()
            && job
                .task()
                .is_none_or(|task| task.link(self.clone(), number));
        if is_live {
            state.due_times.insert(number, due);
            state.jobs.insert((due, number), job);
        }
    }

    fn remove(&self, number: u64) -> Option<Job> {
        let mut state = self.state.lock();
        let due = state.due_times.remove(&number)?;
        state.jobs.remove(&(due, number))
    }

    fn run(&self, number: u64) -> bool {
        let is_live = |job: &Job| !job.task().is_some_and(Task::is_settled);
        self.remove(number).filter(is_live).map(Job::run).is_some()
    }
}

impl Link for Queue {
    fn is_holder(&self) -> bool {
        true
    }

    fn ended(&self, number: u64, _: &Task, _: Ending) {
        self.remove(number);
    }

    fn help(&self, number: u64, _: &Task) -> Help {
        let due = self.state.lock().due_times.get(&number).copied();
        if !due.is_some_and(|due| self.is_due(due)) {
            return Help::Wait;
        }
        // The job may have no handle to take its panic, and a scope's wait must not unwind.
        contain(|| self.run(number));
        Help::Progress
    }
}

impl Backend for Entrance {
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        match how {
            Admit::InPlace => job.run(),
            _ => self.0.push(Duration::ZERO, job),
        }
        Ok(())
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }

    fn clock(&self) -> Clock {
        Clock::Manual(self.0.time.clone())
    }

    fn add_tenant(&self, lane: Weak<dyn Tenant>) {
        let lanes = &mut self.0.state.lock().lanes;
        if lanes.len() == lanes.capacity() {
            lanes.retain(|lane| lane.strong_count() > 0);
            lanes.reserve(lanes.len());
        }
        lanes.push(lane);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let queue = &self.entrance.0;
        queue.time.stop();
        let closed = State {
            is_closed: true,
            ..State::default()
        };
        let left = std::mem::replace(&mut *queue.state.lock(), closed);
        // The lanes go first, or each job that is discarded would make its lane send the next.
        let lanes = left.lanes.iter().filter_map(Weak::upgrade);
        let _discarded: Vec<Job> = lanes.flat_map(|lane| lane.stop()).collect();
    }
}

impl Executor for ManualExecutor {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.0.entrance.admit(job, Admit::Policy)
    }

    fn __backend(&self) -> Option<&dyn Backend> {
        Some(&self.0.entrance)
    }
}

impl Scheduler for ManualExecutor {
    fn schedule_job(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>> {
        self.queue().push(delay, job);
        Ok(())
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
