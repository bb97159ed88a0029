//! Telling hooks and metrics what a pool does. With neither, only a coarse clock is read.

mod activity;
mod dump;
#[cfg_attr(feature = "metrics", path = "meter.rs")]
#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;
#[cfg(feature = "metrics")]
mod series;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use activity::Activity;
pub(crate) use dump::pools;
pub use dump::{Dump, RunningTask};
pub use meter::Meter;
use workcrew_sync::{contain, drop_contained};
use workcrew_task::__private::{Ending, HeldJob, Name, Running, exact_nanos};
use workcrew_task::{Job, Panic};

use crate::config::{AfterHook, BeforeHook, CommonOptions, Hook, PanicHook, StallHook};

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
    /// On the exact clock.
    start: u64,
    /// It runs inside no other task, and so is what makes its worker active.
    is_outermost: bool,
}

/// The `on_panic` hook, which hears of the panics of tasks and of the other hooks.
#[derive(Clone)]
struct OnPanic(Option<Arc<PanicHook>>);

impl OnPanic {
    fn report(&self, panic: &Panic) {
        if let Some(hook) = &self.0 {
            contain(|| hook(panic));
        }
    }

    /// Runs a hook, and returns whether it returned.
    fn guard(&self, hook: impl FnOnce()) -> bool {
        let Err(payload) = catch_unwind(AssertUnwindSafe(hook)) else {
            return true;
        };
        let panic = Panic::__new(payload);
        self.report(&panic);
        drop_contained(panic);
        false
    }
}

/// Notes that a delayed task's wait for a worker begins now, if its pool times it. A stamp is a
/// reading of the exact clock, or zero if there is none.
pub fn restamp(job: &mut Job) {
    if job.stamp() != 0 {
        job.try_stamp(exact_nanos().max(1));
    }
}

pub(crate) struct Observers {
    on_thread_start: Option<Hook>,
    on_thread_stop: Option<Hook>,
    before_execute: Option<BeforeHook>,
    after_execute: Option<AfterHook>,
    on_panic: OnPanic,
    pub(crate) meter: Meter,
}

impl Observers {
    /// Takes the hooks that workers call. It leaves `on_stall` and `on_terminated` in `options`,
    /// wrapped so that their panics are reported, and so that termination reaches the meter.
    pub(crate) fn take_from(options: &mut CommonOptions, meter: Meter) -> Self {
        let on_panic = OnPanic(options.on_panic.take().map(Arc::new));
        options.on_stall = options.on_stall.take().map(|StallHook { after, hook }| {
            let on_panic = on_panic.clone();
            let hook = Box::new(move |dump: &Dump| _ = on_panic.guard(|| hook(dump)));
            StallHook { after, hook }
        });
        let hook = (options.on_terminated.take()).map(|hook| (hook, on_panic.clone()));
        let terminating = meter.clone();
        options.on_terminated = Some(Box::new(move || {
            terminating.terminated();
            if let Some((hook, on_panic)) = hook {
                on_panic.guard(hook);
            }
        }));

        Self {
            on_thread_start: options.on_thread_start.take(),
            on_thread_stop: options.on_thread_stop.take(),
            before_execute: options.before_execute.take(),
            after_execute: options.after_execute.take(),
            on_panic,
            meter,
        }
    }

    /// Sets this thread up as a worker, and returns whether that worked.
    #[must_use]
    pub(crate) fn thread_started(&self) -> bool {
        (self.on_thread_start.as_ref()).is_none_or(|hook| self.on_panic.guard(hook))
    }

    pub(crate) fn thread_stopping(&self) {
        if let Some(hook) = &self.on_thread_stop {
            self.on_panic.guard(hook);
        }
    }

    /// The answer changes when a recorder is installed.
    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.before_execute.is_some() || self.after_execute.is_some() || self.meter.is_on()
    }

    /// Notes on the job that its wait for a worker begins now, if tasks are timed.
    #[inline(always)]
    pub(crate) fn stamp(&self, job: Job) -> Job {
        self.stamp_waited(job, || Duration::ZERO)
    }

    /// As `stamp`, for a job that has `waited` already.
    #[inline(always)]
    pub(crate) fn stamp_waited(&self, mut job: Job, waited: impl FnOnce() -> Duration) -> Job {
        if !self.is_timed() {
            return job;
        }
        let waited = waited().as_nanos() as u64;
        let stamp = exact_nanos().saturating_sub(waited).max(1);
        if !job.try_stamp(stamp) {
            job = job.with_task();
            job.try_stamp(stamp);
        }
        job
    }

    /// Reports that a task of a timed pool is about to run, inside `depth` others.
    pub(crate) fn before(&self, task: Running<'_>, depth: usize, timing: &mut Option<Timing>) {
        let start = exact_nanos();
        // A task that was accepted before the recorder was installed has no stamp.
        let stamp = Some(task.stamp).filter(|&stamp| stamp != 0);
        let queue_wait = stamp.map(|stamp| Duration::from_nanos(start.saturating_sub(stamp)));
        let options = task.options;
        let info = TaskInfo {
            name: match options.and_then(|options| options.name.as_ref()) {
                Some(given) => given.clone(),
                None => Name::Static(task.closure.get()),
            },
            priority: options.map_or(0, |options| options.priority),
            tag: options.map_or(0, |options| options.tag),
            queue_wait: queue_wait.unwrap_or_default(),
            run_time: None,
        };
        let is_outermost = depth == 0;
        let timing = timing.insert(Timing {
            info,
            start,
            is_outermost,
        });
        if is_outermost {
            self.meter.active_changed(1);
        }
        if let Some(queue_wait) = queue_wait {
            self.meter.started(queue_wait);
        }
        if let Some(hook) = &self.before_execute {
            self.on_panic.guard(|| hook(&timing.info));
            timing.start = exact_nanos();
        }
    }

    /// Reports how a task has ended.
    pub(crate) fn after(&self, timing: Option<&mut Timing>, ending: Ending, panic: Option<&Panic>) {
        let timed = timing.map(|timing| (exact_nanos().saturating_sub(timing.start), timing));
        if let Some(panic) = panic {
            self.on_panic.report(panic);
        }
        if let Some((nanos, timing)) = timed {
            let run_time = *timing.info.run_time.insert(Duration::from_nanos(nanos));
            if let Some(hook) = &self.after_execute {
                self.on_panic
                    .guard(|| hook(&timing.info, Outcome::of(ending)));
            }
            self.meter.ended(run_time, Outcome::of(ending));
            if timing.is_outermost {
                self.meter.active_changed(-1);
            }
        }
    }
}
