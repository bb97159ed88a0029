//! What timers count by: the system's monotonic clock, or one that a test moves.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use workcrew_sync::{Deadline, Mutex, now};

use crate::agenda::{Agenda, Scheduler};

/// How long `advance` lets runs that are already due finish at the old time. It is limited because
/// such a run may be waiting for the clock to move.
const HEAD_START: Duration = Duration::from_secs(1);

pub(crate) enum Clock {
    System,
    Manual(Arc<Dial>),
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> Instant {
        match self {
            Self::System => now(),
            Self::Manual(dial) => dial.0.lock().now,
        }
    }

    #[inline]
    pub(crate) fn after(&self, delay: Duration) -> Deadline {
        Deadline::from_start(self.now(), delay)
    }

    pub(crate) fn has_reached(&self, due: Deadline) -> bool {
        due <= Deadline::at(self.now())
    }

    pub(crate) fn can_reach(&self, due: Deadline) -> bool {
        let stopped = matches!(self, Self::Manual(dial) if dial.0.lock().stopped);
        due != Deadline::NEVER && !stopped
    }

    pub(crate) fn time_until(&self, due: Deadline) -> Duration {
        due.instant().map_or(Duration::MAX, |due| {
            due.saturating_duration_since(self.now())
        })
    }

    /// When, in real time, a thread that waits for `due` must wake unasked.
    pub(crate) fn alarm_for(&self, due: Deadline) -> Deadline {
        match self {
            Self::System => due,
            Self::Manual(_) => Deadline::NEVER,
        }
    }

    /// When, in real time, `due` was reached, as nearly as is known.
    pub(crate) fn fell_due_at(&self, due: Deadline) -> Instant {
        self.alarm_for(due).instant().unwrap_or_else(now)
    }
}

/// A manual clock as its schedulers see it.
pub(crate) struct Dial(Mutex<Face>);

struct Face {
    now: Instant,
    /// Nobody is left who could move it.
    stopped: bool,
    schedulers: Vec<Weak<Scheduler>>,
}

impl Dial {
    fn schedulers(&self) -> Vec<Arc<Scheduler>> {
        let face = self.0.lock();
        face.schedulers.iter().filter_map(Weak::upgrade).collect()
    }
}

/// The users' share of a dial.
struct Winder(Arc<Dial>);

impl Drop for Winder {
    fn drop(&mut self) {
        self.0.0.lock().stopped = true;
        // A scheduler that has shut down would wait for ever for its timers.
        for scheduler in self.0.schedulers() {
            Agenda::purge(&scheduler, None);
        }
    }
}

/// A clock that moves only when told to, so that tests of timers need not sleep.
///
/// Clones share one time. Only timers follow it: time-outs, start deadlines and a token's `sleep`
/// stay on the system's clock.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// use std::time::Duration;
/// # use workcrew_scheduled::{ManualClock, ScheduledExecutor};
///
/// let minute = Duration::from_secs(60);
/// let clock = ManualClock::new();
/// let scheduler = ScheduledExecutor::builder().clock(clock.clone()).build()?;
/// let runs = Arc::new(AtomicU32::new(0));
/// let counter = runs.clone();
/// scheduler.schedule_at_fixed_rate(minute, minute, move || _ = counter.fetch_add(1, Relaxed))?;
///
/// (0..60).for_each(|_| clock.advance(minute));
/// assert_eq!(runs.load(Relaxed), 60);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Winder>);

impl ManualClock {
    /// A clock that stands at the present moment.
    pub fn new() -> Self {
        Self(Arc::new(Winder(Arc::new(Dial(Mutex::new(Face {
            now: now(),
            stopped: false,
            schedulers: Vec::new(),
        }))))))
    }

    /// The time that it shows.
    pub fn now(&self) -> Instant {
        self.dial().0.lock().now
    }

    /// Moves the clock on, and returns once the runs that fell due have finished.
    ///
    /// It moves in one jump, so a periodic task misses the ticks in between, and follows its
    /// [`MissedTicks`](crate::MissedTicks). Runs that were due already get up to a second to finish
    /// at the old time. Called by a task of one of its schedulers, as to act out a slow run, this
    /// waits for nothing. The clock stops at the last moment that an `Instant` can hold.
    pub fn advance(&self, time: Duration) {
        let schedulers = self.dial().schedulers();
        let may_wait = !schedulers
            .iter()
            .any(|one| one.is_waiting_for_this_thread());
        let await_due_runs = |deadline| {
            for scheduler in schedulers.iter().filter(|_| may_wait) {
                scheduler.source().await_due_runs(deadline);
            }
        };
        await_due_runs(Deadline::after(HEAD_START));

        let mut face = self.dial().0.lock();
        face.now = saturating_add(face.now, time);
        drop(face);
        // Listed again, for any that were built meanwhile.
        for scheduler in self.dial().schedulers() {
            let agenda = scheduler.source();
            agenda.announce(&agenda.timetable.lock());
            scheduler.notify();
        }
        await_due_runs(Deadline::NEVER);
    }

    fn dial(&self) -> &Arc<Dial> {
        &self.0.0
    }

    pub(crate) fn for_scheduler(&self) -> Clock {
        Clock::Manual(self.dial().clone())
    }

    pub(crate) fn drive(&self, scheduler: &Arc<Scheduler>) {
        let schedulers = &mut self.dial().0.lock().schedulers;
        schedulers.retain(|other| other.strong_count() > 0);
        schedulers.push(Arc::downgrade(scheduler));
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

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

// Its lock guards nothing that a panic could leave half-changed.
impl UnwindSafe for ManualClock {}
impl RefUnwindSafe for ManualClock {}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}
