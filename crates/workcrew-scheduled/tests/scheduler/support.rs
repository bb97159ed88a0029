//! A scheduler on a manual clock, and probes.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use workcrew_scheduled::{ManualClock, ScheduledBuilder, ScheduledExecutor, ScheduledHandle};
use workcrew_task::TaskError;
use workcrew_testkit::{Counter, Defer, Latch, watchdog};

pub const NOW: Duration = Duration::ZERO;
pub const HOUR: Duration = seconds(3600);
pub const FOR_EVER: Duration = Duration::MAX;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn threads(count: usize) -> ScheduledBuilder {
    ScheduledExecutor::builder().threads(count)
}

/// Panics without the cost of a backtrace.
pub fn boom() {
    std::panic::resume_unwind(Box::new("boom"));
}

/// A scheduler, its clock, and a record of when tasks started.
pub struct Rig {
    pub scheduler: ScheduledExecutor,
    pub diary: Diary,
}

impl Rig {
    pub fn new(settings: ScheduledBuilder) -> Self {
        let clock = ManualClock::new();
        let scheduler = settings.clock(clock.clone()).build().unwrap();
        let diary = Diary {
            origin: clock.now(),
            clock,
            starts: Arc::default(),
        };
        Self { scheduler, diary }
    }

    pub fn advance(&self, time: Duration) {
        self.diary.clock.advance(time);
    }

    /// Moves the clock a second at a time, until it shows `second`.
    pub fn tick_until(&self, second: u64) {
        while self.diary.second() < second {
            self.advance(seconds(1));
        }
    }
}

impl Deref for Rig {
    type Target = ScheduledExecutor;

    fn deref(&self) -> &ScheduledExecutor {
        &self.scheduler
    }
}

/// Runs `test` under a watchdog, and checks that the scheduler's books balance afterwards.
pub fn with_rig(settings: ScheduledBuilder, test: impl FnOnce(&Rig) + Send + 'static) {
    watchdog(move || {
        let rig = Rig::new(settings);
        test(&rig);
        close_and_audit(&rig);
    });
}

pub fn close_and_audit(scheduler: &ScheduledExecutor) {
    use workcrew_task::ExecutorService;
    drop(scheduler.shutdown_now());
    assert!(scheduler.await_termination(FOR_EVER));
    let stats = scheduler.stats();
    let lost = stats.cancelled + stats.discarded + stats.expired;
    let ended = stats.completed + stats.panicked + lost;
    assert_eq!(stats.accepted, ended, "{stats:?}");
    assert_eq!(stats.queued + stats.active + stats.threads, 0, "{stats:?}");
}

/// The seconds, on a manual clock, at which tasks started. Clones share them.
#[derive(Clone)]
pub struct Diary {
    pub clock: ManualClock,
    origin: Instant,
    starts: Arc<Mutex<Vec<u64>>>,
}

impl Diary {
    fn second(&self) -> u64 {
        (self.clock.now() - self.origin).as_secs()
    }

    /// A task that notes its start.
    pub fn task(&self) -> impl Fn() + Send + use<> {
        self.slow_at_first(NOW)
    }

    /// A task that notes its start, and whose first run lasts for `time` on the clock.
    pub fn slow_at_first(&self, time: Duration) -> impl Fn() + Send + use<> {
        let diary = self.clone();
        move || {
            diary.starts.lock().unwrap().push(diary.second());
            if diary.starts().len() == 1 {
                diary.clock.advance(time);
            }
        }
    }

    pub fn starts(&self) -> Vec<u64> {
        self.starts.lock().unwrap().clone()
    }
}

/// The labels of tasks, in the order in which they ran. Clones share them.
#[derive(Clone, Default)]
pub struct Order(Arc<Mutex<Vec<usize>>>);

impl Order {
    pub fn task(&self, label: usize) -> impl Fn() + Send + use<> {
        let order = self.clone();
        move || order.0.lock().unwrap().push(label)
    }

    pub fn labels(&self) -> Vec<usize> {
        self.0.lock().unwrap().clone()
    }
}

/// A task that does nothing, and opens `dropped` when its captures go.
pub fn holding(dropped: &Latch) -> impl FnMut() + Send + use<> {
    let dropped = dropped.clone();
    let capture = Defer::new(move || dropped.open());
    move || _ = &capture
}

/// Makes tasks that block until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    pub started: Counter,
    pub latch: Latch,
}

impl Gate {
    pub fn task(&self) -> impl Fn() + Send + use<> {
        let gate = self.clone();
        move || {
            gate.started.add();
            gate.latch.wait();
        }
    }
}

#[track_caller]
pub fn assert_cancelled<T: std::fmt::Debug>(handle: ScheduledHandle<T>) {
    let result = handle.join();
    assert!(matches!(result, Err(TaskError::Cancelled)), "{result:?}");
}
