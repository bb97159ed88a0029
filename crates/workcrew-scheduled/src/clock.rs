//! A clock that a test moves.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use workcrew_core::__private::Service;
use workcrew_sync::__private::{Clock, ManualTime};
use workcrew_sync::{Deadline, Mutex};

use workcrew_task::__private::announce;

use crate::queue::{TimerPool, TimerQueue};

/// How long `advance` lets runs that are already due finish at the old time. It is limited because
/// such a run may be waiting for the clock to move.
const HEAD_START: Duration = Duration::from_secs(1);

/// What the clones of a clock share. Its schedulers share only the time.
#[derive(Default)]
struct Shared {
    time: Arc<ManualTime>,
    schedulers: Mutex<Vec<Weak<TimerPool>>>,
}

impl Shared {
    fn schedulers(&self) -> Vec<Arc<TimerPool>> {
        let schedulers = self.schedulers.lock();
        schedulers.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.time.stop();
        // A scheduler that has shut down would wait for ever for its timers.
        for scheduler in self.schedulers() {
            TimerQueue::purge(&scheduler, None);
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
/// use workcrew_scheduled::{ManualClock, ScheduledExecutor};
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
pub struct ManualClock(Arc<Shared>);

impl ManualClock {
    /// A clock that stands at the present moment.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// The time that it shows.
    pub fn now(&self) -> Instant {
        self.0.time.now()
    }

    /// Moves the clock on, and returns once the runs that fell due have finished.
    ///
    /// It moves in one jump, so a periodic task misses the ticks in between, and follows its
    /// [`MissedTicks`](crate::MissedTicks). Runs that were due already get up to a second to finish
    /// at the old time. Called by a task of one of its schedulers, as to act out a slow run, this
    /// waits for nothing. The clock stops at the last moment that an `Instant` can hold.
    ///
    /// Of a lane's tasks it waits for those that have a turn at once, and not for those behind them.
    pub fn advance(&self, time: Duration) {
        let schedulers = self.0.schedulers();
        let may_wait = !schedulers
            .iter()
            .any(|one| one.is_waiting_for_this_thread());
        let await_due_runs = |deadline| {
            for scheduler in schedulers.iter().filter(|_| may_wait) {
                scheduler.source().await_due_runs(deadline);
            }
        };
        await_due_runs(Deadline::after(HEAD_START));

        self.0.time.advance(time);
        // Listed again, for any that were built meanwhile.
        let all = self.0.schedulers();
        // The alarms are those of lanes, whose tasks then count as runs that fell due.
        all.iter().for_each(|one| one.source().set_advancing(true));
        self.0.time.run_due_alarms();
        for scheduler in all {
            scheduler.source().set_advancing(false);
            scheduler.notify();
            announce(scheduler.id());
        }
        await_due_runs(Deadline::NEVER);
    }

    pub(crate) fn for_scheduler(&self) -> Clock {
        Clock::Manual(self.0.time.clone())
    }

    pub(crate) fn drive(&self, scheduler: &Arc<TimerPool>) {
        let mut schedulers = self.0.schedulers.lock();
        // Only when the list is full, so that each scheduler costs a constant time.
        if schedulers.len() == schedulers.capacity() {
            schedulers.retain(|other| other.strong_count() > 0);
            let live = schedulers.len();
            schedulers.reserve(live);
        }
        schedulers.push(Arc::downgrade(scheduler));
    }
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
