//! Telling hooks and metrics what a pool does. With neither, no clock is read.

mod activity;
mod dump;
#[cfg_attr(feature = "metrics", path = "meter.rs")]
#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;

use std::time::{Duration, Instant};

pub(crate) use activity::Activity;
pub use dump::{Dump, RunningTask};
pub use meter::Meter;
use workcrew_sync::{contain, now};
use workcrew_task::__private::{Ending, HeldJob, Name, Task};
use workcrew_task::{Job, Panic};

use crate::config::{AfterHook, BeforeHook, CommonOptions, Hook, PanicHook};

/// What the task hooks are told about a task.
///
/// ```
/// use workcrew_core::prelude::*;
/// use workcrew_core::{TaskInfo, ThreadPoolExecutor};
///
/// fn log(task: &TaskInfo) {
///     println!("{} waited {:?}", task.name(), task.queue_wait());
/// }
/// ThreadPoolExecutor::builder()
///     .before_execute(log)
///     .build()?
///     .execute(|| ())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct TaskInfo {
    name: Name,
    priority: i32,
    tag: u64,
    queue_wait: Duration,
    run_time: Option<Duration>,
}

impl TaskInfo {
    /// The task's name, or else the path of its closure.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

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
///
/// ```
/// use workcrew_core::prelude::*;
/// use workcrew_core::{Outcome, ThreadPoolExecutor};
///
/// let (sender, outcomes) = std::sync::mpsc::channel();
/// let builder = ThreadPoolExecutor::builder();
/// let pool = builder
///     .after_execute(move |_, outcome| _ = sender.send(outcome))
///     .build()?;
/// pool.execute(|| panic!("a bug"))?;
/// assert_eq!(outcomes.recv()?, Outcome::Panicked);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned.
    Completed,
    /// It panicked.
    Panicked,
    /// A wrapper given to [`Job::around`] did not run its body.
    Discarded,
}

impl Outcome {
    #[doc(hidden)]
    pub fn of(ending: Ending) -> Self {
        match ending {
            Ending::Completed => Self::Completed,
            Ending::Panicked => Self::Panicked,
            _ => Self::Discarded,
        }
    }
}

/// The sizes that an executor reports.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Sizes {
    pub threads: usize,
    pub core: usize,
    pub max: usize,
    pub capacity: Option<usize>,
}

/// A timed task, from its start to its end.
pub(crate) struct Timing {
    info: TaskInfo,
    start: Instant,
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
    pub(crate) fn take_from(options: &mut CommonOptions, meter: Meter) -> Self {
        let timed =
            options.before_execute.is_some() || options.after_execute.is_some() || meter.is_on();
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

    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.epoch.is_some()
    }

    /// Notes on the job that its wait for a worker begins now, if tasks are timed.
    #[inline]
    pub(crate) fn stamp(&self, job: Job) -> Job {
        self.stamp_at(job, now)
    }

    #[inline]
    pub(crate) fn stamp_at(&self, job: Job, since: impl FnOnce() -> Instant) -> Job {
        let Some(epoch) = self.epoch else { return job };
        let job = job.with_task();
        if let Some(task) = job.task() {
            task.set_stamp((since() - epoch).as_nanos() as u64);
        }
        job
    }

    /// Reports that a task of a timed pool is about to run.
    pub(crate) fn before(&self, task: &Task, started_at: impl FnOnce(Instant)) -> Timing {
        let mut start = now();
        let accepted = self.epoch.unwrap_or(start) + Duration::from_nanos(task.stamp());
        let options = task.options();
        let info = TaskInfo {
            name: task.name(),
            priority: options.map_or(0, |options| options.priority),
            tag: options.map_or(0, |options| options.tag),
            queue_wait: start.saturating_duration_since(accepted),
            run_time: None,
        };
        started_at(start);
        self.meter.started(info.queue_wait);
        if let Some(hook) = &self.before_execute {
            contain(|| hook(&info));
            start = now();
        }
        Timing { info, start }
    }

    /// Reports how a task has ended.
    pub(crate) fn after(&self, timing: &mut Option<Timing>, ending: Ending, panic: Option<&Panic>) {
        let timed = timing
            .take()
            .map(|Timing { info, start }| (info, now() - start));
        if let Some(panic) = panic
            && let Some(hook) = &self.on_panic
        {
            contain(|| hook(panic));
        }
        if let Some((mut info, run_time)) = timed {
            info.run_time = Some(run_time);
            if let Some(hook) = &self.after_execute {
                contain(|| hook(&info, Outcome::of(ending)));
            }
            self.meter.ended(run_time, Outcome::of(ending));
        }
    }
}
