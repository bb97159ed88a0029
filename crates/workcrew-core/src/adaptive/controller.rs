//! Turns samples of a pool's counters into a limit on its threads. It reads no clock.

use std::time::Duration;

use super::estimator::Estimator;
use super::stall::{STALL, StallDetector};
use super::usage::{Stretch, Usage};

/// Throughput is measured for at least this long at each size. Samples are never further apart.
const WINDOW: Duration = Duration::from_millis(40);
/// A window also lasts until this many tasks have ended, and one for each thread.
const WINDOW_TASKS: u64 = 12;
/// The shortest time between samples.
const TICK: Duration = Duration::from_millis(5);
/// While no work waits, the unused part of the limit halves in this time.
const HALF_LIFE: Duration = Duration::from_millis(300);
/// The threads that a pool of blocked workers gains for each `STALL` in which no task ends.
const STALL_STEP: usize = 8;
/// A slow start ends when tasks take this many times as long as they did.
const SLOWDOWN: f64 = 1.5;

/// What the pool looks like now, and what it has done since the last sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// The time since the last sample, not counting time without work.
    pub(crate) elapsed: Duration,
    /// The tasks that ended in that time.
    pub(crate) ended: u64,
    pub(crate) queued: usize,
    /// The threads that are alive.
    pub(crate) threads: usize,
    /// The threads that are running a task.
    pub(crate) active: usize,
    /// What those threads are doing. It matters only if work waits and tasks are long.
    pub(crate) usage: Usage,
    /// The lowest limit allowed. A limit is never below 1.
    pub(crate) min: usize,
    pub(crate) max: usize,
}

impl Sample {
    /// Whether tasks are long enough for [`usage`](Self::usage) to be worth asking for. Shorter
    /// ones show in the throughput soon enough.
    pub(crate) fn needs_usage(ended: u64, threads: usize) -> bool {
        ended < threads as u64
    }
}

/// What the pool should do until the next sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Decision {
    /// The most threads to run.
    pub(crate) threads: usize,
    pub(crate) next_sample: Duration,
}

/// A stretch of time at one limit, in which work was always waiting.
#[derive(Debug, Default)]
struct Window {
    time: Stretch,
    ended: u64,
    /// False while the tasks that started under the previous limit may still be running.
    settled: bool,
}

impl Window {
    fn settled() -> Self {
        Self {
            settled: true,
            ..Self::default()
        }
    }

    fn throughput(&self) -> f64 {
        self.ended as f64 / self.time.length.max(TICK).as_secs_f64()
    }
}

/// What the last window found.
#[derive(Clone, Copy, Debug)]
struct Measured {
    throughput: f64,
    /// How long a task took.
    task: Duration,
}

/// Finding the best size takes dozens of task lengths, which is too long a wait if those are
/// seconds. So, as in TCP's slow start, a new backlog of long tasks that block first doubles the
/// limit once for each task length, for as long as that does not slow them.
#[derive(Clone, Copy, Debug)]
enum SlowStart {
    On { quickest_task: Duration },
    Over,
}

impl SlowStart {
    const NEW: Self = Self::On {
        quickest_task: Duration::MAX,
    };

    /// The next limit, unless the slow start is over.
    fn step(&mut self, sample: Sample, task: Duration, usage: Usage) -> Option<usize> {
        let Self::On { quickest_task } = std::mem::replace(self, Self::Over) else {
            return None;
        };
        let is_slowed = task.div_duration_f64(quickest_task) > SLOWDOWN;
        if usage != Usage::Blocked || task < STALL / 4 || is_slowed || sample.threads >= sample.max
        {
            return None;
        }
        let quickest_task = quickest_task.min(task);
        *self = Self::On { quickest_task };
        // A small pool would have grown faster than by doubling if no task had ended.
        let stalled = STALL_STEP * (task.div_duration_f64(STALL).round() as usize).min(4);
        Some(sample.threads + sample.threads.max(stalled).min(sample.queued))
    }
}

/// Sizes one pool. The same samples always give the same decisions.
#[derive(Debug)]
pub(crate) struct Controller {
    cpus: usize,
    limit: usize,
    estimator: Estimator,
    stall: StallDetector,
    window: Window,
    slow_start: SlowStart,
    /// Set while the pool should do at least as well as this.
    expected: Option<Measured>,
}

impl Controller {
    pub(crate) fn new(cpus: usize) -> Self {
        let cpus = cpus.max(1);
        Self {
            cpus,
            limit: cpus,
            estimator: Estimator::new(cpus),
            stall: StallDetector::default(),
            window: Window::default(),
            slow_start: SlowStart::NEW,
            expected: None,
        }
    }

    /// The present limit. Before the first step it is the number of CPUs, which the caller must
    /// bring between its own minimum and maximum.
    pub(crate) fn threads(&self) -> usize {
        self.limit
    }

    pub(crate) fn step(&mut self, sample: Sample) -> Decision {
        let wanted = if sample.queued == 0 {
            self.shed(sample)
        } else if let Some(usage) = (self.stall).observe(sample.elapsed, sample.ended, sample.usage)
        {
            self.relieve_stall(sample.threads, usage)
        } else {
            self.measure(sample)
        };
        let threads = wanted.max(sample.min).max(1).min(sample.max);
        if threads != self.limit {
            self.limit = threads;
            self.window = Window::default();
        }

        // Sampling slows down as a window drags on, so slow tasks cost few wake-ups.
        let elapsed = self.window.time.length;
        let next_sample = match (sample.queued, self.window.settled) {
            (0, _) => WINDOW,
            (_, false) => elapsed / 4,
            (_, true) => WINDOW.saturating_sub(elapsed).max(elapsed / 8),
        };
        Decision {
            threads,
            next_sample: next_sample.clamp(TICK, WINDOW),
        }
    }

    /// The running tasks may be waiting for queued ones. They may also just be long, so the limit
    /// doubles only while it is small.
    fn relieve_stall(&mut self, threads: usize, usage: Usage) -> usize {
        self.expected = None;
        let most = match usage {
            // These still need threads if they wait for each other by spinning.
            Usage::Computing => (self.cpus / 4).max(1),
            Usage::Blocked | Usage::Unknown => (self.cpus / 4).max(STALL_STEP),
        };
        let least = if usage == Usage::Blocked { 4 } else { 1 };
        threads + threads.clamp(least, most)
    }

    /// With no backlog, throughput shows the demand and not what the threads could do. The limit
    /// falls towards the threads in use, with room to spare for the next burst.
    fn shed(&mut self, sample: Sample) -> usize {
        self.window = Window::default();
        self.stall = StallDetector::default();
        self.slow_start = SlowStart::NEW;
        self.expected = None;
        let needed = (sample.active + sample.active / 2).max(self.cpus);
        let unused = self.limit.saturating_sub(needed);
        let kept = 0.5_f64.powf(sample.elapsed.div_duration_f64(HALF_LIFE));
        self.limit - unused + (unused as f64 * kept) as usize
    }

    fn measure(&mut self, sample: Sample) -> usize {
        // While excess workers leave, tasks end but none start, which says little about the limit.
        if sample.threads > self.limit {
            return self.limit;
        }
        let threads = sample.threads.max(1);
        let window = &mut self.window;
        window.time.extend(sample.elapsed, sample.usage);
        window.ended += sample.ended;
        let (throughput, usage) = (window.throughput(), window.time.usage());
        let long_enough = window.time.length >= WINDOW && window.ended >= WINDOW_TASKS;
        // An overloaded server can take very long to end a task for each thread. But tasks of one
        // length end in bunches, so less than a task's length says nothing.
        let collapsed = self.expected.is_some_and(|last| {
            long_enough && window.time.length >= last.task * 2 && throughput < last.throughput / 4.0
        });
        if !collapsed && (window.ended < threads as u64 || (window.settled && !long_enough)) {
            return self.limit;
        }
        let is_measured = collapsed || window.settled;
        *window = Window::settled();
        let task = Duration::from_secs_f64(threads as f64 / throughput);
        let doubled = self.slow_start.step(sample, task, usage);
        if !is_measured && doubled.is_none() {
            return self.limit;
        }

        self.stall.expect(task);
        self.estimator.observe(threads, throughput);
        // Starting threads is costly and overload can be slow to clear, so growth is gradual.
        // Workers that keep every CPU busy would gain nothing from it.
        let most = match usage {
            Usage::Computing => threads.max(self.cpus),
            Usage::Blocked | Usage::Unknown => threads * 2,
        };
        let wanted =
            doubled.unwrap_or_else(|| self.estimator.suggest(threads).clamp(threads / 3, most));
        // A smaller pool is expected to do less.
        self.expected = (wanted >= threads).then_some(Measured { throughput, task });
        wanted
    }
}
