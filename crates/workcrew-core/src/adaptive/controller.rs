//! Turns samples of a pool's counters into a limit on its threads. It reads no clock.

use std::time::Duration;

use super::Usage;
use super::estimator::Estimator;
use super::stall::StallDetector;

/// Throughput is measured for at least this long at each size. Samples are never further apart.
const WINDOW: Duration = Duration::from_millis(40);
/// A window also lasts until this many tasks have ended, and one for each thread.
const WINDOW_TASKS: u64 = 12;
/// The shortest time between samples.
const TICK: Duration = Duration::from_millis(5);
/// While no work waits, the unused part of the limit halves in this time.
const HALF_LIFE: Duration = Duration::from_millis(300);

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
    /// What those threads are doing. It matters only if work waits and no task has ended.
    pub(crate) usage: Usage,
    /// The lowest limit allowed. A limit is never below 1.
    pub(crate) min: usize,
    pub(crate) max: usize,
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
    elapsed: Duration,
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
        self.ended as f64 / self.elapsed.max(TICK).as_secs_f64()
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
    /// A throughput below this is so much worse than the last that it need not be measured well.
    collapse: f64,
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
            collapse: 0.0,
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
        let Window { elapsed, .. } = self.window;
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
        self.collapse = 0.0;
        let most = match usage {
            // These still need threads if they wait for each other by spinning.
            Usage::Computing => (self.cpus / 4).max(1),
            Usage::Blocked | Usage::Unknown => (self.cpus / 4).max(8),
        };
        threads + threads.clamp(1, most)
    }

    /// With no backlog, throughput shows the demand and not what the threads could do. The limit
    /// falls towards the threads in use, with room to spare for the next burst.
    fn shed(&mut self, sample: Sample) -> usize {
        self.window = Window::default();
        self.stall = StallDetector::default();
        self.collapse = 0.0;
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
        window.elapsed += sample.elapsed;
        window.ended += sample.ended;
        let throughput = window.throughput();
        let long_enough = window.elapsed >= WINDOW && window.ended >= WINDOW_TASKS;
        // An overloaded server can take very long to end a task for each thread.
        let collapsed = long_enough && throughput < self.collapse;
        if !collapsed {
            if window.ended < threads as u64 || (window.settled && !long_enough) {
                return self.limit;
            }
            if !window.settled {
                *window = Window::settled();
                return self.limit;
            }
        }
        *window = Window::settled();
        self.stall
            .expect(Duration::from_secs_f64(threads as f64 / throughput));
        self.estimator.observe(threads, throughput);
        // Starting threads is costly and overload can be slow to clear, so growth is gradual.
        let wanted = self
            .estimator
            .suggest(threads)
            .clamp(threads / 3, threads * 2);
        // A smaller pool is expected to do less.
        self.collapse = if wanted >= threads {
            throughput / 4.0
        } else {
            0.0
        };
        wanted
    }
}
