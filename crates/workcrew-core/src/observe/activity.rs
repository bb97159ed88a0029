//! What one worker is running, kept so that a dump can read it and a plain task hardly pays.
//!
//! The worker stores each task's name and then a new serial number, and zeroes the number when the
//! task ends. A reader that sees the same number before and after the name has that task's name.
//! No clock is read for this: a task's time counts from when a reader first saw its number, unless
//! the pool times its tasks anyway.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use workcrew_task::__private::{AtomicClosureName, Name, Running};

use crate::RunningTask;

/// How many tasks, one running in place inside the other, are shown for one worker.
const LEVELS: usize = 16;

pub(crate) struct Activity {
    levels: [Level; LEVELS],
    thread: String,
    /// What start times count from.
    epoch: Instant,
}

#[derive(Default)]
struct Level {
    serial: AtomicU64,
    closure: AtomicClosureName,
    /// When the task started, in nanoseconds, if its pool times it. Otherwise it is zero.
    started_at: AtomicU64,
    details: Mutex<Details>,
}

/// What is known beyond the closure's name, of the task with this serial number.
#[derive(Default)]
struct Details {
    serial: u64,
    name: Option<Name>,
    tag: u64,
    since: Option<Instant>,
    is_reported: bool,
}

impl Level {
    #[inline(never)]
    fn set_name(&self, serial: u64, name: Option<&Name>, tag: u64) {
        if let Some(mut details) = self.details(serial) {
            (details.name, details.tag) = (name.cloned(), tag);
        }
    }

    /// The details of task `serial`, unless a later task has replaced them.
    fn details(&self, serial: u64) -> Option<MutexGuard<'_, Details>> {
        let mut details = self.details.lock().unwrap_or_else(PoisonError::into_inner);
        if details.serial < serial {
            *details = Details {
                serial,
                ..Details::default()
            };
        }
        (details.serial == serial).then_some(details)
    }
}

impl Default for Activity {
    /// That of the calling thread.
    fn default() -> Self {
        Self {
            levels: Default::default(),
            thread: RunningTask::this_thread(),
            epoch: workcrew_sync::now(),
        }
    }
}

impl Activity {
    /// Shows a task that runs inside `depth` others. Each has a higher serial number than the last.
    #[inline]
    pub(crate) fn begin(&self, depth: usize, serial: u64, running: Running<'_>) {
        let Some(level) = self.levels.get(depth) else {
            return;
        };
        if let Some(options) = running.options
            && (options.name.is_some() || options.tag != 0)
        {
            level.set_name(serial, options.name.as_ref(), options.tag);
        }
        level.closure.store(running.closure);
        level.serial.store(serial, Release);
    }

    /// Records when that task started.
    pub(crate) fn started_at(&self, depth: usize, start: Instant) {
        if let Some(level) = self.levels.get(depth) {
            let nanos = start.saturating_duration_since(self.epoch).as_nanos() as u64;
            // Releases the serial number, so that a reader cannot take this for an earlier task's.
            level.started_at.store(nanos, Release);
        }
    }

    #[inline]
    pub(crate) fn end(&self, depth: usize) {
        if let Some(level) = self.levels.get(depth) {
            level.serial.store(0, Relaxed);
            level.started_at.store(0, Relaxed);
        }
    }

    /// Shows `look` each running task, outermost first, with how long it is known to have run.
    fn for_each(&self, mut look: impl FnMut(&mut Details, &'static str, Duration)) {
        for level in &self.levels {
            let serial = level.serial.load(Acquire);
            let (closure, started_at) = (level.closure.load(), level.started_at.load(Acquire));
            let Some(mut details) = level.details(serial).filter(|_| serial != 0) else {
                continue;
            };
            // The clock is read between the two looks, so the task was running at that moment.
            let now = Instant::now();
            if level.serial.load(Acquire) == serial {
                if started_at != 0 {
                    details.since = Some(self.epoch + Duration::from_nanos(started_at));
                }
                let running_for = now.saturating_duration_since(*details.since.get_or_insert(now));
                look(&mut details, closure.get(), running_for);
            }
        }
    }

    pub(crate) fn running(&self) -> Vec<RunningTask> {
        let mut tasks = Vec::new();
        self.for_each(|details, closure, running_for| {
            let name = details.name.clone().unwrap_or(Name::Static(closure));
            tasks.push(RunningTask::new(
                &self.thread,
                name,
                details.tag,
                running_for,
            ));
        });
        tasks
    }

    /// How many tasks have run for `after`, and were not counted by an earlier call.
    pub(crate) fn count_new_stalls(&self, after: Duration) -> usize {
        let mut stalls = 0;
        self.for_each(|details, _, running_for| {
            let is_new = running_for >= after && !std::mem::replace(&mut details.is_reported, true);
            stalls += usize::from(is_new);
        });
        stalls
    }
}
