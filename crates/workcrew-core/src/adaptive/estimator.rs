//! Estimates the best size from noisy measurements of throughput.
//!
//! Throughput rises in proportion to threads up to a knee, where the CPUs or some other resource
//! run out. Past the knee it stays level or falls. Comparing two measurements cannot find the knee
//! when each is off by a fifth, so this is a Bayesian filter: it keeps a probability for each of a
//! few hundred such curves, and every measurement adds to the evidence.
//!
//! Sizes and throughputs are natural logarithms here, so a difference is a ratio.

use crate::MAX_THREADS;

const KNEES_PER_DOUBLING: u32 = 10;
/// How steeply throughput may fall past the knee, each with its prior probability.
const FALLS: [(f64, f64); 3] = [(0.0, 0.6), (1.0, 0.3), (2.2, 0.1)];
/// Where spare threads do no harm, running this far past the knee allows for error.
const HEADROOM: f64 = 1.25;
/// The chance, per measurement, that the knee moves while throughput stays as it was.
const DRIFT: f64 = 0.004;
/// The density of a measurement that follows a change of load, and so could have any value.
const JUMP: f64 = 0.003;
/// The quantiles of the best size that are tried. While the estimate is sure, they are all much the
/// same. `DRIFT` spreads them out again, which is what makes the pool probe.
const LOW: f64 = 0.1;
const LIKELY: f64 = 0.4;
const HIGH: f64 = 0.95;

/// Which way the size that is being measured lies from the likely best size.
#[derive(Clone, Copy, Debug)]
enum Turn {
    BeforeUp,
    Up,
    BeforeDown,
    Down,
}

/// One way in which throughput could depend on size.
#[derive(Debug)]
struct Curve {
    knee: f64,
    fall: f64,
    /// The throughput of one thread that would explain recent measurements.
    level: f64,
    /// The probability of this curve's `fall`, before any evidence.
    prior: f64,
    probability: f64,
}

impl Curve {
    fn throughput(&self, size: f64) -> f64 {
        self.level + size.min(self.knee) - self.fall * (size - self.knee).max(0.0)
    }

    fn best_threads(&self) -> usize {
        let headroom = if self.fall == 0.0 { HEADROOM } else { 1.0 };
        (self.knee.exp() * headroom).round() as usize
    }
}

#[derive(Debug)]
pub(super) struct Estimator {
    cpus: f64,
    /// In order of their best sizes.
    curves: Vec<Curve>,
    /// The variance of measurements about what was predicted.
    variance: f64,
    turn: Turn,
}

impl Estimator {
    pub(super) fn new(cpus: usize) -> Self {
        let mut curves = Vec::new();
        for step in 0..=MAX_THREADS.ilog2() * KNEES_PER_DOUBLING {
            curves.extend(FALLS.map(|(fall, prior)| Curve {
                knee: 2.0_f64.ln() * f64::from(step) / f64::from(KNEES_PER_DOUBLING),
                fall,
                level: 0.0,
                prior,
                probability: 0.0,
            }));
        }
        curves.sort_by_key(Curve::best_threads);
        Self {
            cpus: (cpus as f64).ln(),
            curves,
            variance: 0.02,
            turn: Turn::BeforeUp,
        }
    }

    /// Takes in that `threads` threads ended `throughput` tasks a second.
    pub(super) fn observe(&mut self, threads: usize, throughput: f64) {
        let (size, throughput) = ((threads as f64).ln(), throughput.ln());
        // A new load's knee is most likely to be near the present size, or down at the CPUs.
        let near = |distance: f64| 1.0 / (1.0 + 0.5 * distance * distance);
        let prior =
            |c: &Curve| c.prior * (near(c.knee - size) + near(c.knee - self.cpus.min(size)));
        let priors: f64 = self.curves.iter().map(prior).sum();

        let (mut total, mut changed, mut variance) = (0.0, 0.0, 0.0);
        for curve in &mut self.curves {
            let prior = prior(curve) / priors;
            let error = throughput - curve.throughput(size);
            // Student's t distribution, whose wide tails forgive an outlier.
            let spread = 1.0 + error * error / (5.0 * self.variance);
            let density = 0.38 / self.variance.sqrt() / spread.powi(3);
            let same_load = (curve.probability * (1.0 - DRIFT) + prior * DRIFT) * density;
            let new_load = prior * JUMP;
            curve.probability = same_load + new_load;
            // The level follows the machine's changing speed, and starts afresh with a new load.
            curve.level += error * (0.3 * same_load + new_load) / curve.probability;
            total += curve.probability;
            changed += new_load;
            variance += curve.probability * (error * error).min(9.0 * self.variance);
        }
        for curve in &mut self.curves {
            curve.probability /= total;
        }
        self.variance = (0.9 * self.variance + 0.1 * variance / total).clamp(0.001, 0.25);
        if changed > total / 2.0 {
            // Too many threads are slower to measure than too few, so a large pool looks down first.
            self.turn = if threads > 8 {
                Turn::BeforeDown
            } else {
                Turn::BeforeUp
            };
        }
    }

    /// The size to measure after `threads`. It alternates between the likely best size and a
    /// probe above or below it, and repeats a probe for as long as that pays.
    pub(super) fn suggest(&mut self, threads: usize) -> usize {
        let likely = self.quantile(LIKELY);
        self.turn = match self.turn {
            Turn::Up if likely > threads => Turn::Up,
            Turn::Up => Turn::BeforeDown,
            Turn::BeforeDown => Turn::Down,
            Turn::Down if likely < threads => Turn::Down,
            Turn::Down => Turn::BeforeUp,
            Turn::BeforeUp => Turn::Up,
        };
        match self.turn {
            Turn::Up => self.quantile(HIGH),
            Turn::Down => self.quantile(LOW),
            Turn::BeforeUp | Turn::BeforeDown => likely,
        }
    }

    /// The size that the best size is at or below, with this probability.
    fn quantile(&self, probability: f64) -> usize {
        let mut below = 0.0;
        let curve = self.curves.iter().find(|curve| {
            below += curve.probability;
            below >= probability
        });
        curve.map_or(1, Curve::best_threads)
    }
}
