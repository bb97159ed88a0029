//! What delays count by: the system's monotonic clock, or one that a test moves.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::timer::{Action, RunOn, Running, SystemAlarm};
use crate::timer_heap::{TimerHeap, TimerKey};
use crate::{Deadline, Mutex, contain, drop_contained, now};

/// A source of time that can also run an action at a given moment.
#[derive(Clone, Debug, Default)]
pub enum Clock {
    /// Its alarms run on the timer's [upkeep helpers](RunOn::UpkeepHelper).
    #[default]
    System,
    /// Its alarms run on the thread that moves it.
    Manual(Arc<ManualTime>),
}

impl Clock {
    /// The time that it shows.
    #[inline]
    pub fn now(&self) -> Instant {
        match self {
            Self::System => now(),
            Self::Manual(time) => time.now(),
        }
    }

    /// The moment `delay` from now.
    #[inline]
    pub fn after(&self, delay: Duration) -> Deadline {
        Deadline::from_start(self.now(), delay)
    }

    /// Whether `due` has come.
    pub fn has_reached(&self, due: Deadline) -> bool {
        due <= Deadline::at(self.now())
    }

    /// Whether `due` may yet come.
    pub fn can_reach(&self, due: Deadline) -> bool {
        due != Deadline::NEVER && !matches!(self, Self::Manual(time) if time.0.lock().stopped)
    }

    /// Runs `action` at `due`, unless the alarm is dropped first. It never runs it in this call,
    /// so the caller may hold a lock.
    ///
    /// # Errors
    /// If the timer thread is needed and cannot start.
    pub fn set_alarm(
        &self,
        due: Deadline,
        action: impl FnOnce() + Send + 'static,
    ) -> io::Result<Alarm> {
        match self {
            Self::System => Alarm::set(RunOn::UpkeepHelper, due, action),
            Self::Manual(_) if due == Deadline::NEVER => Ok(Alarm(Entry::Never)),
            Self::Manual(time) => {
                let key = time.0.lock().alarms.insert(due, Box::new(action));
                Ok(Alarm(Entry::Manual(time.clone(), key)))
            }
        }
    }
}

/// A pending action. Dropping this withdraws it, unless it has fallen due: then it may still run.
#[must_use = "dropping an alarm withdraws it"]
pub struct Alarm(Entry);

enum Entry {
    Never,
    System(SystemAlarm),
    Manual(Arc<ManualTime>, TimerKey),
}

impl Alarm {
    /// As [`Clock::set_alarm`] on the system's clock, with a choice of where the action runs.
    ///
    /// # Errors
    /// If the timer thread is needed and cannot start.
    pub fn set(
        run_on: RunOn,
        due: Deadline,
        action: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        if due == Deadline::NEVER {
            return Ok(Self(Entry::Never));
        }
        let action = Box::new(action);
        Ok(Self(Entry::System(
            Running::get()?.set(run_on, due, action),
        )))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let action = match &self.0 {
            Entry::Never => None,
            Entry::System(alarm) => alarm.withdraw(),
            Entry::Manual(time, key) => time.0.lock().alarms.remove(*key),
        };
        drop_contained(action);
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").finish_non_exhaustive()
    }
}

/// Time that moves only when told to.
pub struct ManualTime(Mutex<State>);

struct State {
    now: Instant,
    stopped: bool,
    alarms: TimerHeap<Action>,
}

impl Default for ManualTime {
    fn default() -> Self {
        Self(Mutex::new(State {
            now: now(),
            stopped: false,
            alarms: TimerHeap::default(),
        }))
    }
}

impl ManualTime {
    /// The time that it shows.
    pub fn now(&self) -> Instant {
        self.0.lock().now
    }

    /// The moment `time` from now, or the last that an `Instant` can hold.
    pub fn saturating_after(&self, time: Duration) -> Instant {
        saturating_add(self.now(), time)
    }

    /// Moves on by `time` in one jump, without running any alarm.
    pub fn advance(&self, time: Duration) {
        let mut state = self.0.lock();
        state.now = saturating_add(state.now, time);
    }

    /// Moves on to the first alarm or to `limit`, whichever comes first, without running it.
    pub fn step_towards(&self, limit: Instant) {
        let mut state = self.0.lock();
        let first = state.alarms.first_due().and_then(Deadline::instant);
        let next = first.map_or(limit, |due| due.min(limit));
        state.now = state.now.max(next);
    }

    /// Runs the alarms that are due, and returns whether there were any.
    pub fn run_due_alarms(&self) -> bool {
        let next_due = || {
            let state = &mut *self.0.lock();
            state.alarms.pop_due(state.now)
        };
        std::iter::from_fn(next_due).map(contain).count() > 0
    }

    /// Records that nobody is left who could move it.
    pub fn stop(&self) {
        self.0.lock().stopped = true;
    }
}

fn saturating_add(start: Instant, time: Duration) -> Instant {
    start.checked_add(time).unwrap_or_else(|| {
        let halves = std::iter::successors(Some(time), |step| Some(*step / 2));
        halves
            .take_while(|step| !step.is_zero())
            .fold(start, |moment, step| {
                moment.checked_add(step).unwrap_or(moment)
            })
    })
}

impl fmt::Debug for ManualTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualTime").field(&self.now()).finish()
    }
}
