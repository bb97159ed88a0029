//! A scheduler on a manual clock.

use std::fmt::Debug;
use std::ops::Deref;
use std::time::{Duration, Instant};

use workcrew::prelude::*;
use workcrew::{ManualClock, ScheduledBuilder, ScheduledExecutor, ScheduledHandle, TaskError};

use crate::{Log, NOW, assert_matches, close_and_audit, seconds, watchdog};

/// A scheduler of that many threads.
pub fn threads(count: usize) -> ScheduledBuilder {
    ScheduledExecutor::builder().threads(count)
}

/// A scheduler, its clock, and a record of when tasks started.
#[derive(Debug)]
pub struct Rig {
    /// The scheduler, which the rig also dereferences to.
    pub scheduler: ScheduledExecutor,
    /// The clock and the record.
    pub diary: Diary,
}

impl Rig {
    /// Builds the scheduler on a clock of its own.
    pub fn new(settings: ScheduledBuilder) -> Self {
        let clock = ManualClock::new();
        let scheduler = settings.clock(clock.clone()).build().unwrap();
        let diary = Diary {
            origin: clock.now(),
            clock,
            starts: Log::new(),
        };
        Self { scheduler, diary }
    }

    /// Moves the clock in one jump.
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

/// Runs `test` under a watchdog, and checks the scheduler's statistics afterwards.
pub fn with_rig(settings: ScheduledBuilder, test: impl FnOnce(&Rig) + Send + 'static) {
    watchdog(move || {
        let rig = Rig::new(settings);
        test(&rig);
        drop(rig.shutdown_now());
        close_and_audit(&rig.scheduler);
    });
}

/// The seconds, on a manual clock, at which tasks started. Clones share them.
#[derive(Clone, Debug)]
pub struct Diary {
    /// The scheduler's clock.
    pub clock: ManualClock,
    origin: Instant,
    starts: Log<u64>,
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
            diary.starts.push(diary.second());
            if diary.starts().len() == 1 {
                diary.clock.advance(time);
            }
        }
    }

    /// The starts so far.
    pub fn starts(&self) -> Vec<u64> {
        self.starts.events()
    }
}

/// Joins `handle`, and asserts that it ended as cancelled.
#[track_caller]
pub fn assert_cancelled<T: Debug>(handle: ScheduledHandle<T>) {
    assert_matches!(handle.join(), Err(TaskError::Cancelled));
}
