//! A pool and its load, simulated without threads or clocks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::controller::Decision;
use super::{Controller, Sample, Usage};

/// The maximum of a simulated pool.
pub(super) const MAX: usize = 1024;
/// Shorter tasks are simulated in batches of this many seconds, to keep the tests quick.
const BATCH: f64 = 0.003;
/// The machine's speed changes this often, in seconds.
const NOISE_PERIOD: f64 = 0.07;

/// What limits the tasks that run at once.
#[derive(Clone, Copy, Debug)]
pub(super) enum Limit {
    /// This many run at full speed, and more share that speed: CPUs, or connections.
    Shared(usize),
    /// As `Shared`, but tasks start to get in each other's way before the resource is used up.
    Gradual(usize),
    /// A server whose total throughput falls with the square of its load past this many.
    Overload(usize),
    /// The CPUs are shared fairly with another program's busy threads.
    Neighbour { cpus: usize, threads: usize },
    /// No task ends until this many are running.
    Barrier(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    /// The mean length of a task that runs alone, in seconds.
    pub(super) task: f64,
    pub(super) limit: Limit,
    /// The tasks that are queued or running at any time.
    pub(super) clients: usize,
    /// How many tasks arrive each second, whatever the pool does. `clients` then plays no part.
    pub(super) arrivals: Option<f64>,
    /// The most by which a task's length differs from the mean, as a share of it.
    pub(super) spread: f64,
}

impl Load {
    pub(super) fn backlog(task: f64, limit: Limit) -> Self {
        Self {
            task,
            limit,
            clients: usize::MAX,
            arrivals: None,
            spread: 0.5,
        }
    }

    /// How many tasks are simulated as one.
    fn batch(&self) -> f64 {
        (BATCH / self.task).ceil()
    }

    /// The fewest threads that reach the most throughput, or nearly where it never stops rising.
    pub(super) fn best_threads(&self) -> usize {
        let speeds = (1..=MAX).map(|threads| self.speed(threads));
        let best = speeds.clone().fold(0.0, f64::max);
        1 + speeds.take_while(|speed| *speed < 0.97 * best).count()
    }

    /// The speed of `active` tasks together, where one task alone has a speed of 1.
    pub(super) fn speed(&self, active: usize) -> f64 {
        let n = active as f64;
        match self.limit {
            Limit::Shared(knee) => n.min(knee as f64),
            Limit::Gradual(knee) => n / (1.0 + (n / knee as f64).powi(4)).powf(0.25),
            Limit::Overload(knee) => n * (knee as f64 / n).min(1.0).powi(3),
            Limit::Neighbour { cpus, threads } => n * (cpus as f64 / (n + threads as f64)).min(1.0),
            Limit::Barrier(parties) if active < parties => 0.0,
            Limit::Barrier(_) => n,
        }
    }
}

/// What happened over a stretch of simulated time.
#[derive(Debug, Default)]
pub(super) struct Report {
    /// The mean of [`Load::speed`], so the machine's noise is left out.
    pub(super) speed: f64,
    /// The mean number of threads.
    pub(super) threads: f64,
    pub(super) peak_threads: usize,
    pub(super) ended: u64,
    /// The longest that an arrival had been waiting at a sample, in seconds.
    pub(super) longest_wait: f64,
}

pub(super) struct Simulation {
    pub(super) min: usize,
    pub(super) max: usize,
    /// The standard deviation of the logarithm of the machine's speed, from one period to the next.
    pub(super) noise: f64,
    /// The machine's speed is also divided by up to this much, anew every second.
    pub(super) swing: f64,
    /// What the operating system says of the workers.
    pub(super) usage: Usage,
    pub(super) limit: usize,
    controller: Controller,
    rng: fastrand::Rng,
    next_sample: Duration,
    now: f64,
    noise_seed: u64,
    /// The tasks that have arrived and not started.
    arrived: f64,
    /// All running tasks progress at one rate. This is the progress of a task that never ends.
    progress: f64,
    /// For each running task, the bits of the `progress` at which it ends. They sort as floats do.
    running: BinaryHeap<Reverse<u64>>,
}

impl Simulation {
    pub(super) fn new(cpus: usize, seed: u64) -> Self {
        let controller = Controller::new(cpus);
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            min: 1,
            max: MAX,
            noise: 0.15,
            swing: 1.0,
            usage: Usage::Unknown,
            limit: controller.threads(),
            controller,
            noise_seed: rng.u64(..),
            rng,
            next_sample: Duration::from_millis(5),
            now: 0.0,
            arrived: 0.0,
            progress: 0.0,
            running: BinaryHeap::new(),
        }
    }

    pub(super) fn run(&mut self, load: Load, seconds: f64) -> Report {
        let (start, mut report) = (self.now, Report::default());
        while self.now < start + seconds {
            // A timer is always a little late.
            let elapsed = self.next_sample + Duration::from_micros(self.rng.u64(50..1000));
            let ended = self.advance(load, elapsed.as_secs_f64(), &mut report);
            let active = self.running.len();
            let decision: Decision = self.controller.step(Sample {
                elapsed,
                ended,
                queued: self.queued(load),
                threads: active,
                active,
                usage: match Sample::needs_usage(ended, active) {
                    true => self.usage,
                    false => Usage::Unknown,
                },
                min: self.min,
                max: self.max,
            });
            assert!((self.min..=self.max).contains(&decision.threads));
            (self.limit, self.next_sample) = (decision.threads, decision.next_sample);
            report.ended += ended;
            let wait = load.arrivals.map_or(0.0, |rate| self.arrived / rate);
            report.longest_wait = report.longest_wait.max(wait);
        }
        report.speed /= self.now - start;
        report.threads /= self.now - start;
        report
    }

    fn queued(&self, load: Load) -> usize {
        match load.arrivals {
            Some(_) => (self.arrived / load.batch()) as usize,
            None => load.clients.saturating_sub(self.running.len()),
        }
    }

    /// Lets time pass, and returns how many tasks ended.
    fn advance(&mut self, load: Load, seconds: f64, report: &mut Report) -> u64 {
        let batch = load.batch();
        let (machine, end) = (self.machine_speed(), self.now + seconds);
        let mut ended = 0;
        while self.now < end {
            while self.running.len() < self.limit && self.queued(load) > 0 {
                self.arrived = (self.arrived - batch).max(0.0);
                let length = load.task * batch * (1.0 + load.spread * (2.0 * self.rng.f64() - 1.0));
                self.running
                    .push(Reverse((self.progress + length).to_bits()));
            }
            let active = self.running.len();
            let speed = load.speed(active);
            let rate = machine * speed / active.max(1) as f64;
            let first = (self.running.peek()).map_or(f64::INFINITY, |it| f64::from_bits(it.0));
            let next_arrival = load.arrivals.map_or(f64::INFINITY, |rate| batch / rate);
            let mut step = (end - self.now).min(next_arrival);
            if first - self.progress < rate * step {
                step = (first - self.progress).max(0.0) / rate;
                self.running.pop();
                ended += batch as u64;
            }
            self.now += step;
            self.arrived += step * load.arrivals.unwrap_or(0.0);
            self.progress += rate * step;
            report.speed += speed * step;
            report.threads += active as f64 * step;
            report.peak_threads = report.peak_threads.max(active);
        }
        ended
    }

    fn machine_speed(&self) -> f64 {
        let random = |period: f64| {
            let index = (self.now / period) as u64;
            fastrand::Rng::with_seed(self.noise_seed ^ period.to_bits() ^ index).f64()
        };
        let noise = (random(NOISE_PERIOD) - 0.5) * 12.0_f64.sqrt() * self.noise;
        noise.exp() / self.swing.powf(random(1.0))
    }
}
