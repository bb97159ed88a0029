//! Telling hooks and metrics what a pool does. With neither, no clock is read.

#[cfg_attr(feature = "metrics", path = "meter.rs")]
#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;

use std::time::{Duration, Instant};

pub(crate) use meter::Meter;
use workcrew_sync::{contain, now};
use workcrew_task::__private::{Finished, PoolJob, Started};
use workcrew_task::Job;

use crate::config::{AfterHook, BeforeHook, CrewOptions, Hook, PanicHook};

/// What the task hooks are told about a task.
#[derive(Clone, Debug)]
pub struct TaskInfo {
    priority: i32,
    tag: u64,
    queue_wait: Duration,
    run_time: Option<Duration>,
}

impl TaskInfo {
    /// The task's priority, or 0.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// The task's tag, or 0.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The time from when the task was accepted, or a timer fell due, until a worker took it.
    pub fn queue_wait(&self) -> Duration {
        self.queue_wait
    }

    /// How long the task ran, without its hooks. `None` in `before_execute`.
    pub fn run_time(&self) -> Option<Duration> {
        self.run_time
    }
}

/// How a task that ran has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned.
    Completed,
    /// It panicked.
    Panicked,
}

/// The sizes that a pool reports.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub(crate) threads: usize,
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) capacity: Option<usize>,
}

pub(crate) struct Observers {
    on_thread_start: Option<Hook>,
    on_thread_stop: Option<Hook>,
    before_execute: Option<BeforeHook>,
    after_execute: Option<AfterHook>,
    on_panic: Option<PanicHook>,
    pub(crate) meter: Meter,
    /// What jobs' stamps count from, if tasks are timed.
    epoch: Option<Instant>,
}

impl Observers {
    pub(crate) fn take_from(options: &mut CrewOptions, meter: Meter) -> Self {
        let timed =
            options.before_execute.is_some() || options.after_execute.is_some() || Meter::IS_ON;
        Self {
            on_thread_start: options.on_thread_start.take(),
            on_thread_stop: options.on_thread_stop.take(),
            before_execute: options.before_execute.take(),
            after_execute: options.after_execute.take(),
            on_panic: options.on_panic.take(),
            meter,
            epoch: timed.then(now),
        }
    }

    pub(crate) fn thread_started(&self) {
        self.on_thread_start.as_ref().and_then(contain);
    }

    pub(crate) fn thread_stopping(&self) {
        self.on_thread_stop.as_ref().and_then(contain);
    }

    /// Notes on the job when its wait began, if tasks are timed.
    #[inline]
    pub(crate) fn stamp(&self, job: Job) -> Job {
        self.stamp_at(job, now)
    }

    #[inline]
    pub(crate) fn stamp_at(&self, job: Job, since: impl FnOnce() -> Instant) -> Job {
        match self.epoch {
            None => job,
            Some(epoch) => job.stamped((since() - epoch).as_nanos() as u64),
        }
    }

    /// Runs a task between its hooks. A timed pool has no bare jobs: it stamps them all.
    #[inline(always)]
    pub(crate) fn run(&self, task: Started) -> Finished {
        if let Some(epoch) = self.epoch {
            return self.run_timed(task, epoch);
        }
        let finished = task.run();
        self.report_panic(&finished);
        finished
    }

    #[inline(never)]
    fn run_timed(&self, task: Started, epoch: Instant) -> Finished {
        self.meter.queue_changed(-1);
        if task.is_expired() {
            return task.run();
        }
        let mut start = now();
        let accepted = epoch + Duration::from_nanos(task.stamp());
        let queue_wait = start.saturating_duration_since(accepted);
        let mut info = TaskInfo {
            priority: task.priority(),
            tag: task.tag(),
            queue_wait,
            run_time: None,
        };
        self.meter.started(queue_wait);
        if let Some(hook) = &self.before_execute {
            contain(|| hook(&info));
            start = now();
        }
        let finished = task.run();
        let run_time = now() - start;
        info.run_time = Some(run_time);
        self.report_panic(&finished);
        let outcome = if finished.panic().is_some() {
            Outcome::Panicked
        } else {
            Outcome::Completed
        };
        if let Some(hook) = &self.after_execute {
            contain(|| hook(&info, outcome));
        }
        self.meter.ended(run_time, outcome);
        finished
    }

    #[inline]
    pub(crate) fn report_panic(&self, finished: &Finished) {
        if let Some(panic) = finished.panic()
            && let Some(hook) = &self.on_panic
        {
            contain(|| hook(panic));
        }
    }
}
