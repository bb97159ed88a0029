//! What one worker is running, kept so that a dump can read it and a plain task hardly pays.
//!
//! The worker stores what it knows of a task and then a new serial number, and marks the number
//! when the task ends. A reader that sees the same number before and after the rest has that task's.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use workcrew_task::__private::{
    AtomicClosureName, Name, Running, Strand, Task, coarse_nanos, waiting_for,
};

use crate::RunningTask;

/// How many tasks, one running in place inside the other, are shown for one worker.
const LEVELS: usize = 16;

/// The mark on the serial number of a task that has ended.
const ENDED: u64 = 1 << 63;

pub(crate) struct Activity {
    levels: [Level; LEVELS],
    thread: String,
}

#[derive(Default)]
struct Level {
    serial: AtomicU64,
    closure: AtomicClosureName,
    /// On the coarse clock.
    started_at: AtomicU64,
    /// The task's address, or zero for a bare closure.
    task: AtomicUsize,
    strand: AtomicU64,
    details: Mutex<Details>,
}

/// What few tasks have, of the task with this serial number.
#[derive(Default)]
struct Details {
    serial: u64,
    name: Option<Name>,
    tag: u64,
    /// Empty if there is none. The next task uses the buffer again.
    lane: String,
    /// When a look for stalls first saw the task.
    seen_at: Option<Instant>,
    is_reported: bool,
}

impl Level {
    #[inline(never)]
    fn describe(&self, serial: u64, task: Option<&Task>, lane: Option<&str>) {
        if let Some(mut details) = self.details(serial) {
            details.lane.push_str(lane.unwrap_or_default());
            if let Some(options) = task.and_then(Task::options) {
                (details.name, details.tag) = (options.name.clone(), options.tag);
            }
        }
    }

    /// The details of task `serial`, unless a later task has replaced them.
    fn details(&self, serial: u64) -> Option<MutexGuard<'_, Details>> {
        let mut details = self.details.lock().unwrap_or_else(PoisonError::into_inner);
        if details.serial < serial {
            details.lane.clear();
            *details = Details {
                serial,
                lane: std::mem::take(&mut details.lane),
                ..Details::default()
            };
        }
        (details.serial == serial).then_some(details)
    }

    fn age(&self, now: u64) -> Duration {
        Duration::from_nanos(now.saturating_sub(self.started_at.load(Acquire)))
    }
}

impl Default for Activity {
    /// That of the calling thread.
    fn default() -> Self {
        let thread = std::thread::current();
        let activity = Self {
            levels: Default::default(),
            thread: RunningTask::label(thread.name(), thread.id()),
        };
        activity.note_strand(0);
        activity
    }
}

impl Activity {
    /// Notes where the next task at `depth` runs. That never changes for the outermost.
    #[inline]
    pub(crate) fn note_strand(&self, depth: usize) {
        if let Some(level) = self.levels.get(depth) {
            level.strand.store(Strand::current().to_bits(), Release);
        }
    }

    /// Shows a task that runs inside `depth` others. Each has a higher serial number than the last.
    #[inline(always)]
    pub(crate) fn begin(&self, depth: usize, serial: u64, running: Running<'_>) {
        let Some(level) = self.levels.get(depth) else {
            return;
        };
        let is_named = (running.options).is_some_and(|it| it.name.is_some() || it.tag != 0);
        if is_named || running.lane.is_some() {
            level.describe(serial, running.task, running.lane);
        }
        level.closure.store(running.closure);
        (level.task).store(running.task.map_or(0, Task::address), Release);
        level.started_at.store(coarse_nanos(), Release);
        level.serial.store(serial, Release);
    }

    #[inline]
    pub(crate) fn end(&self, depth: usize) {
        if let Some(Level { serial, .. }) = self.levels.get(depth) {
            serial.store(serial.load(Relaxed) | ENDED, Relaxed);
        }
    }

    /// The tasks of this worker of `pool`, outermost first, with their ages at the coarse `now`.
    pub(crate) fn running(&self, pool: &str, now: u64) -> Vec<RunningTask> {
        let mut tasks = Vec::<RunningTask>::new();
        let mut inner_strand = None;
        for (depth, level) in self.levels.iter().enumerate().rev() {
            let serial = level.serial.load(Acquire);
            let has_ended = serial & ENDED != 0;
            let is_gone = serial == 0 || has_ended && depth > 0;
            let Some(details) = level.details(serial & !ENDED).filter(|_| !is_gone) else {
                continue;
            };
            let mut task = RunningTask {
                thread: self.thread.clone(),
                name: details.name.clone(),
                closure: level.closure.load(),
                tag: details.tag,
                lane: Some(details.lane.clone()).filter(|lane| !lane.is_empty()),
                running_for: level.age(now),
                waiting_for: None,
                address: level.task.load(Acquire),
                strand: Strand::from_bits(level.strand.load(Acquire)),
            };
            drop(details);
            let strand = task.strand;
            task.waiting_for = match tasks.last().filter(|_| inner_strand == strand) {
                Some(joined) => Some(format!("task {:?} on {pool}", joined.short_name())),
                None => strand.and_then(waiting_for),
            };
            // A task that has returned still holds its worker while its callbacks wait.
            if level.serial.load(Acquire) == serial && (!has_ended || task.waiting_for.is_some()) {
                tasks.push(task);
                inner_strand = strand;
            }
        }
        tasks.reverse();
        tasks
    }

    /// How many tasks have run for `after`, and were not counted by an earlier call.
    pub(crate) fn count_new_stalls(&self, after: Duration) -> usize {
        let is_new_stall = |level: &Level| {
            let serial = level.serial.load(Acquire);
            let mut details =
                (serial != 0 && serial & ENDED == 0).then(|| level.details(serial))??;
            // The coarse clock can make a task too old by a tick, so it must also have been seen
            // for that long. The clocks are read while the task is known to be running.
            let (age, now) = (level.age(coarse_nanos()), Instant::now());
            let seen_for = now.saturating_duration_since(*details.seen_at.get_or_insert(now));
            let is_stalled = age.min(seen_for) >= after && level.serial.load(Acquire) == serial;
            (is_stalled && !std::mem::replace(&mut details.is_reported, true)).then_some(())
        };
        self.levels.iter().filter_map(is_new_stall).count()
    }
}
