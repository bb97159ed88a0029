//! A periodic task: a chain of timers, of which at most one exists at a time.
//!
//! Each run is a task of its own, so the pool hooks and counts it like any other. The series is the
//! waker of that task's handle. When the run settles, however it does, the series either sets the
//! next or ends. So runs never overlap, and there is one way to end.

use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};

use workcrew_sync::{Deadline, Mutex, discard, thread};
use workcrew_task::__private::{PoolHandle, PoolJob};
use workcrew_task::{CancelOutcome, CancelToken, Job, TaskError, TaskHandle};

use crate::MissedTicks;
use crate::agenda::Scheduler;
use crate::cadence::{Cadence, Timing};
use crate::heap::{Entry, Kind, Turn};
use crate::timer::{self, Set, Timer};

/// What a periodic task does after a run panics. Either way the panic reaches `on_panic`.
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

pub(crate) type Body = Box<dyn FnMut() + Send>;

pub(crate) struct Series {
    pool: Arc<Scheduler>,
    cadence: Cadence,
    rules: SeriesRules,
    /// Taken before the timetable's lock, never after.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while it runs, and once the series has ended.
    body: Option<Body>,
    /// Never run: abandoning it settles the series' handle.
    ending: Option<Job>,
    /// `None` once the series has ended.
    current: Option<Arc<Run>>,
    begun: Option<Begun>,
    previous_end: Option<Instant>,
    cancelled: bool,
}

struct Run {
    turn: Turn,
    handle: TaskHandle<()>,
}

struct Begun {
    start: Instant,
    token: CancelToken,
}

/// The body, out of the lock for a run. It goes back even after a panic.
struct Borrowed<'a> {
    series: &'a Series,
    body: Option<Body>,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.series.state.lock().body = self.body.take();
    }
}

impl Series {
    /// Sets the first run, which the pool has accepted already.
    pub(crate) fn start(
        pool: Arc<Scheduler>,
        cadence: Cadence,
        rules: SeriesRules,
        body: Body,
        ending: Job,
        due: Deadline,
    ) -> Arc<Self> {
        let state = State {
            body: Some(body),
            ending: Some(ending),
            ..State::default()
        };
        let series = Arc::new(Self {
            pool,
            cadence,
            rules,
            state: Mutex::new(state),
        });
        series.set_run(due).follow_up(&series.pool);
        series
    }

    fn set_run(self: &Arc<Self>, due: Deadline) -> Set {
        let series = self.clone();
        let (job, handle) = Job::with_handle(move || series.run());
        handle.wake_when_settled(self.clone().into());
        let agenda = self.pool.source();
        let (turn, kind) = (agenda.next_turn(due), Kind::Periodic);

        // Under one lock, so that a canceller either stops this or finds the new run.
        let mut state = self.state.lock();
        state.current = Some(Arc::new(Run { turn, handle }));
        if state.cancelled {
            return Set::TooLate(agenda.bound(job));
        }
        timer::set(&self.pool, Entry { turn, kind, job })
    }

    fn run(&self) {
        let begun = Begun {
            start: self.pool.source().clock.now(),
            token: CancelToken::current(),
        };
        let mut state = self.state.lock();
        state.begun = Some(begun);
        let body = state.body.take();
        drop(state);
        let mut borrowed = Borrowed { series: self, body };
        if let Some(body) = &mut borrowed.body {
            body();
        }
    }

    /// When the run after `run` is due, or why there is none.
    fn after(self: &Arc<Self>, run: &Run) -> Result<Deadline, TaskError> {
        match (run.handle.take_result(), self.rules.on_panic) {
            (Err(TaskError::Panicked(panic)), PeriodicPanic::Continue) => discard(panic),
            (result, _) => result?,
        }
        let begun = self.state.lock().begun.take();
        let Begun { start, token } = begun.expect("a run that has a result has begun");
        // Fires now if the run cancelled its token, and later if it gave the token away.
        let series = Arc::downgrade(self);
        token.on_cancel(move || _ = series.upgrade().map(|series| series.cancel()));

        let end = self.pool.source().clock.now();
        let mut state = self.state.lock();
        let timing = Timing {
            previous_end: state.previous_end.replace(end),
            due: run.turn.due.instant().unwrap_or(start),
            start,
            end,
        };
        let due = self.cadence.next_due(self.rules.missed_ticks, &timing);
        if state.cancelled || !timer::may_repeat(&self.pool, due) {
            return Err(TaskError::Cancelled);
        }
        Ok(due)
    }

    fn end(&self, why: TaskError) {
        let State { body, ending, .. } = std::mem::take(&mut *self.state.lock());
        discard(body);
        if let Some(ending) = ending {
            ending.abandon(why);
        }
    }

    fn current(&self) -> Option<Arc<Run>> {
        self.state.lock().current.clone()
    }

    fn timer<'a>(&'a self, run: &'a Run) -> Timer<'a, ()> {
        Timer {
            pool: &self.pool,
            turn: run.turn,
            handle: &run.handle,
        }
    }

    pub(crate) fn due_in(&self) -> Duration {
        self.current()
            .map_or(Duration::ZERO, |run| self.timer(&run).due_in())
    }

    pub(crate) fn cancel(&self) -> CancelOutcome {
        let mut state = self.state.lock();
        state.cancelled = true;
        let current = state.current.clone();
        drop(state);
        match current.map(|run| self.timer(&run).cancel()) {
            None => CancelOutcome::TooLate,
            Some(CancelOutcome::Prevented) => CancelOutcome::Prevented,
            // A run that has just ended will see the flag, as one that is running will.
            Some(_) => CancelOutcome::Signalled,
        }
    }

    /// Waits for the end on one of the scheduler's own workers, which takes part in the runs.
    pub(crate) fn wait_as_worker<T>(&self, ending: &TaskHandle<T>) {
        while let Some(run) = self.current().filter(|_| self.pool.is_own_worker()) {
            self.timer(&run).wait_as_worker(|| {
                // Whoever settled the run may not have set the next yet.
                while self.current().is_some_and(|now| Arc::ptr_eq(&now, &run)) {
                    thread::yield_now();
                }
                if self.current().is_none() {
                    ending.wait();
                }
            });
        }
    }
}

impl Wake for Series {
    /// The current run has settled.
    fn wake(self: Arc<Self>) {
        let run = self.current().expect("only the current run can settle");
        match self.after(&run) {
            Ok(due) => {
                self.pool.accept_sequel();
                match self.set_run(due) {
                    // This is a worker, which will see to it next.
                    Set::NeedsWorker => {}
                    set => set.follow_up(&self.pool),
                }
            }
            Err(why) => self.end(why),
        }
    }
}
