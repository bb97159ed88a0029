//! A periodic task: a chain of timers, of which at most one exists at a time.
//!
//! Each run is a task of its own, so the pool hooks and counts it like any other. When the run
//! settles, however it does, its callback either sets the next or ends the series. So runs never
//! overlap, and there is one way to end.
//!
//! The series' handle belongs to a task that never runs. The series is linked to that task, and so
//! hears when it is cancelled or joined.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_sync::{Deadline, Mutex, contain, drop_contained};
use workcrew_task::__private::{
    Backend, Blocker, ClosureName, HeldJob, Link, Place, Task, cleanup, task_of, without_span,
};
use workcrew_task::{
    CancelOutcome, CancelReason, CancelToken, Job, Rejected, TaskError, TaskHandle,
};

use crate::cadence::{Cadence, Timing};
use crate::handle::Plan;
use crate::queue::{Set, TimerPool, TimerQueue};
use crate::timetable::Kind;
use crate::{MissedTicks, ScheduledHandle};

/// What a periodic task does after a run panics. Either way the panic reaches `on_panic`.
///
/// ```
/// use std::time::Duration;
///
/// use workcrew_scheduled::prelude::*;
/// use workcrew_scheduled::{PeriodicPanic, ScheduledExecutor, TaskError};
///
/// let scheduler = ScheduledExecutor::builder()
///     .periodic_panic(PeriodicPanic::Stop)
///     .build()?;
/// let second = Duration::from_secs(1);
/// let series =
///     scheduler.schedule_at_fixed_rate(Duration::ZERO, second, || panic!("a bug"))?;
/// assert!(matches!(series.join(), Err(TaskError::Panicked(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeriodicPanic {
    /// End the series, and give the panic to its handle.
    #[default]
    Stop,
    /// Go on with the next run.
    Continue,
}

/// What a scheduler's builder decides for all its series.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SeriesRules {
    pub(crate) missed_ticks: MissedTicks,
    pub(crate) on_panic: PeriodicPanic,
}

pub(crate) struct Series {
    pool: Arc<TimerPool>,
    cadence: Cadence,
    rules: SeriesRules,
    name: ClosureName,
    /// Taken before the timetable's lock, never after.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while it runs, and once the series has ended.
    body: Option<Box<dyn FnMut() + Send>>,
    /// Never run: abandoning it settles the series' handle.
    ending: Option<Job>,
    /// `None` once the series has ended.
    current: Option<Task>,
    begun: Option<Begun>,
    next: Option<Run>,
    previous_end: Option<Instant>,
    cancelled: bool,
}

struct Run {
    job: Job,
    handle: TaskHandle<()>,
}

struct Begun {
    start: Instant,
    token: CancelToken,
}

impl Series {
    pub(crate) fn start<F: FnMut() + Send + 'static>(
        pool: Arc<TimerPool>,
        cadence: Cadence,
        rules: SeriesRules,
        body: F,
        due: Deadline,
    ) -> Result<ScheduledHandle<()>, Rejected<Job>> {
        let (ending, result) = without_span(|| Job::with_handle(|| ()));
        let state = Mutex::new(State {
            body: Some(Box::new(body)),
            ending: Some(ending),
            ..State::default()
        });
        let series = Arc::new(Self {
            pool,
            cadence,
            rules,
            name: ClosureName::of::<F>(),
            state,
        });
        let Run { job, handle } = series.new_run();
        let job = series.pool.admit_delayed(job).map_err(|rejected| {
            let (reason, (_, cause)) = (rejected.reason(), rejected.into_task_and_source());
            let body = series.state.lock().body.take();
            let once = Job::new(move || body.into_iter().for_each(|mut body| body()));
            (cause.into_iter()).fold(Rejected::new(once, reason), Rejected::with_source)
        })?;
        task_of(&result).link(series.clone(), 0);
        series
            .set_run(Run { job, handle }, due)
            .follow_up(&series.pool);
        Ok(ScheduledHandle::new(result, Plan::Repeat(series)))
    }

    /// A run that carries this thread's context, but not its span, which would never close.
    fn new_run(self: &Arc<Self>) -> Run {
        let series = self.clone();
        without_span(|| {
            let (job, handle) = Job::with_name(move || series.run(), self.name);
            let job = self.pool.decorate(job);
            Run { job, handle }
        })
    }

    /// Sets the timer of a run that the pool has accepted.
    fn set_run(self: &Arc<Self>, Run { job, handle }: Run, due: Deadline) -> Set {
        let (series, task) = (self.clone(), task_of(&handle).clone());
        without_span(|| handle.on_done(move |result| series.after_run(result, due)));
        // Under one lock, so that a canceller either stops this or finds the new run.
        let mut state = self.state.lock();
        state.current = Some(task);
        if !state.cancelled {
            return TimerQueue::set(&self.pool, due, Kind::Periodic, job);
        }
        match job.bind(Some(self.pool.id()), Place::Delayed) {
            Ok(()) => Set::TooLate(job),
            Err(ending) => Set::Tombstone(ending),
        }
    }

    fn run(self: Arc<Self>) {
        let begun = Begun {
            start: self.pool.source().clock.now(),
            token: CancelToken::current(),
        };
        let mut state = self.state.lock();
        state.begun = Some(begun);
        let mut body = state.body.take();
        drop(state);
        let result = catch_unwind(AssertUnwindSafe(|| body.iter_mut().for_each(|body| body())));
        self.state.lock().body = body;
        // Made here, inside this run's wrappers, so that it inherits them.
        let next = self.new_run();
        self.state.lock().next = Some(next);
        result.unwrap_or_else(|payload| resume_unwind(payload));
    }

    fn after_run(self: Arc<Self>, result: Result<(), TaskError>, was_due: Deadline) {
        let next = self.next_due(result, was_due).and_then(|due| {
            let next = self.state.lock().next.take();
            // A wrapper or a decorator may have panicked before the run could make the next.
            let next = next.or_else(|| contain(|| self.new_run()));
            Ok((next.ok_or(TaskError::Discarded)?, due))
        });
        match next {
            Ok((run, due)) => {
                self.pool.admit_next_run();
                match self.set_run(run, due) {
                    // A worker will see to it next, but a decorator may have moved the run elsewhere.
                    Set::NeedsWorker if self.pool.id().is_this_thread() => {}
                    set => set.follow_up(&self.pool),
                }
            }
            Err(why) => self.end(why),
        }
    }

    /// When the next run is due, or why there is none.
    fn next_due(
        self: &Arc<Self>,
        result: Result<(), TaskError>,
        was_due: Deadline,
    ) -> Result<Deadline, TaskError> {
        match (result, self.rules.on_panic) {
            (Err(TaskError::Panicked(panic)), PeriodicPanic::Continue) => drop_contained(panic),
            (result, _) => result?,
        }
        let queue = self.pool.source();
        let begun = self.state.lock().begun.take();
        if let Some(Begun { token, .. }) = &begun {
            // Fires now if the run cancelled its token, and later if it gave the token away.
            let series = Arc::downgrade(self);
            token
                .on_cancel(move || _ = series.upgrade().map(|it| it.stop(CancelReason::Requested)));
        }
        let end = queue.clock.now();
        let start = begun.map_or(end, |begun| begun.start);
        let mut state = self.state.lock();
        let timing = Timing {
            previous_end: state.previous_end.replace(end),
            due: was_due.instant().unwrap_or(start),
            start,
            end,
        };
        let due = self.cadence.next_due(self.rules.missed_ticks, &timing);
        if state.cancelled
            || !queue
                .timetable
                .lock()
                .keeps(Kind::Periodic, due, &queue.clock)
        {
            return Err(TaskError::Cancelled);
        }
        Ok(due)
    }

    fn end(&self, why: TaskError) {
        let state = std::mem::take(&mut *self.state.lock());
        cleanup(None, || drop_contained(state.body));
        drop(state.next);
        if let Some(ending) = state.ending {
            ending.abandon(why);
        }
    }

    fn current(&self) -> Option<Task> {
        self.state.lock().current.clone()
    }

    pub(crate) fn due_in(&self) -> Duration {
        (self.current()).map_or(Duration::ZERO, |run| self.pool.source().due_in(&run))
    }

    fn stop(&self, reason: CancelReason) -> CancelOutcome {
        let mut state = self.state.lock();
        state.cancelled = true;
        let current = state.current.clone();
        drop(state);
        match current.map(|run| run.cancel(reason)) {
            None => CancelOutcome::TooLate,
            Some(CancelOutcome::Prevented) => CancelOutcome::Prevented,
            // A run that has just ended will see the flag, as one that is running will.
            Some(_) => CancelOutcome::Signalled,
        }
    }
}

impl Link for Series {
    fn cancel(&self, _: u64, reason: CancelReason) -> Option<CancelOutcome> {
        Some(self.stop(reason))
    }

    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        self.current().map(|run| Blocker::After(vec![run]))
    }
}
