//! Turns samples of a pool's counters into a limit on its threads. It reads no clock.

use std::time::Duration;

use super::estimator::Estimator;

/// Throughput is measured for at least this long at each size.
const WINDOW: Duration = Duration::from_millis(40);
/// A window also lasts until this many tasks have ended, and one for each thread.
const WINDOW_TASKS: u64 = 12;
/// The shortest time between samples.
const TICK: Duration = Duration::from_millis(5);
/// A pool in which nothing ends is given at least this long before it gets more threads.
const STALL: Duration = Duration::from_millis(250);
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
    /// The lowest limit allowed, which is at least 1.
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

/// Sizes one pool. The same samples always give the same decisions.
#[derive(Debug)]
pub(crate) struct Controller {
    cpus: usize,
    limit: usize,
    estimator: Estimator,
    window: Window,
    /// How long work has waited since a task ended or the limit was raised for a stall.
    stalled_for: Duration,
    /// The value of `stalled_for` that counts as a stall. Slow tasks make it longer.
    stall_after: Duration,
}

impl Controller {
    pub(crate) fn new(cpus: usize) -> Self {
        let cpus = cpus.max(1);
        Self {
            cpus,
            limit: cpus,
            estimator: Estimator::new(cpus),
            window: Window::default(),
            stalled_for: Duration::ZERO,
            stall_after: STALL,
        }
    }

    /// The present limit. Before the first step it is the number of CPUs, which the caller must
    /// bring between its own minimum and maximum.
    pub(crate) fn threads(&self) -> usize {
        self.limit
    }

    pub(crate) fn step(&mut self, sample: Sample) -> Decision {
        self.stalled_for = match sample.ended {
            0 if sample.queued > 0 => self.stalled_for + sample.elapsed,
            _ => Duration::ZERO,
        };
        let wanted = if sample.queued == 0 {
            self.shed(sample)
        } else if self.stalled_for >= self.stall_after {
            self.relieve_stall(sample)
        } else {
            self.measure(sample)
        };
        let threads = wanted.max(sample.min).min(sample.max);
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
            next_sample: next_sample.clamp(TICK, STALL / 2),
        }
    }

    /// With no backlog, throughput shows the demand and not what the threads could do. The limit
    /// falls towards the threads in use, with room to spare for the next burst.
    fn shed(&mut self, sample: Sample) -> usize {
        self.window = Window::default();
        self.stall_after = STALL;
        let needed = (sample.active + sample.active / 2).max(self.cpus);
        let unused = self.limit.saturating_sub(needed);
        let kept = 0.5_f64.powf(sample.elapsed.div_duration_f64(HALF_LIFE));
        self.limit - unused + (unused as f64 * kept) as usize
    }

    /// The running tasks may be waiting for queued ones. They may also just be long, so the limit
    /// doubles only while it is small.
    fn relieve_stall(&mut self, sample: Sample) -> usize {
        self.stalled_for = Duration::ZERO;
        self.stall_after = STALL;
        sample.threads + sample.threads.clamp(1, self.cpus.max(8))
    }

    fn measure(&mut self, sample: Sample) -> usize {
        let window = &mut self.window;
        window.elapsed += sample.elapsed;
        window.ended += sample.ended;
        let threads = sample.threads.max(1);
        if window.ended < threads as u64 {
            return self.limit;
        }
        if window.settled && (window.elapsed < WINDOW || window.ended < WINDOW_TASKS) {
            return self.limit;
        }
        let next = Window {
            settled: true,
            ..Window::default()
        };
        let window = std::mem::replace(window, next);
        // Ten times the usual gap between two tasks' ends almost never passes by chance.
        let gap = window.elapsed.div_f64(window.ended as f64);
        self.stall_after = STALL.max(gap * 10);
        if !window.settled {
            return self.limit;
        }
        let throughput = window.ended as f64 / window.elapsed.as_secs_f64();
        self.estimator.observe(threads, throughput);
        // Starting threads is costly and overload can be slow to clear, so growth is gradual.
        self.estimator.suggest().clamp(threads / 4, threads * 2)
    }
}
