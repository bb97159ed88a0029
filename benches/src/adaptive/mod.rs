//! The benchmark of the pool that sizes itself.

mod chart;
mod drive;
mod tables;
mod work;

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use workcrew::{Executors, ThreadPoolExecutor};

use self::drive::{Level, Phase, SpawnBlocking, drive};
use self::work::{Resources, Work};
use crate::child::Program;
use crate::pools::ours::Ours;
use crate::workloads::hold_workers;

/// The limit given to every adaptive pool, and the largest fixed size that is tried.
pub(crate) const MAX_THREADS: usize = 256;

/// How many tasks wait for each other.
const PARTIES: usize = 40;

/// A size that reaches this much of the highest throughput is as good as the best.
const NEAR_BEST: f64 = 0.95;

/// How long a pool has one load, and how much of that is left out of its figures.
#[derive(Clone, Copy, Debug)]
struct Timing {
    length: Duration,
    settle: Duration,
}

impl Timing {
    const GROWING: Self = Self::millis(5000, 3000);
    const FIXED: Self = Self::millis(2250, 250);
    const SEARCH: Self = Self::millis(600, 100);

    const fn millis(length: u64, settle: u64) -> Self {
        Self {
            length: Duration::from_millis(length),
            settle: Duration::from_millis(settle),
        }
    }

    fn scaled(self, factor: f64) -> Self {
        let scale = |time: Duration| time.mul_f64(factor.max(0.01));
        Self {
            length: scale(self.length),
            settle: scale(self.settle),
        }
    }
}

/// An adaptive pool under changing loads, beside other ways to size a pool.
///
/// - The adaptive pool, a cached pool and tokio's `spawn_blocking` each go through five loads
///   without a pause, 5 s of each, with a standing backlog. Their figures are of the last 2 s.
/// - The best fixed size for a load is the smallest that comes within 5% of the highest
///   throughput, among the powers of two and the number of CPUs. It is then measured afresh, so
///   that the luck which chose it is not in its figure.
/// - The busy neighbour is another process, with two spinning threads for each CPU.
#[derive(Debug)]
pub struct AdaptiveResults {
    cpus: usize,
    timing: Timing,
    /// One for each of `Work::IN_TURN`.
    loads: Vec<Comparison>,
    all_started: Duration,
    light: Phase,
    light_once_grown: Phase,
    beside_neighbour: Phase,
}

/// Every pool under one load.
#[derive(Debug)]
struct Comparison {
    work: Work,
    best_fixed: Level,
    one_per_cpu: Level,
    adaptive: Phase,
    cached: Phase,
    spawn_blocking: Phase,
}

impl AdaptiveResults {
    /// Takes about two and a half minutes, times `scale`.
    pub fn measure(scale: f64) -> Result<Self> {
        let neighbour = Program::NEIGHBOUR.build()?;
        let began = Instant::now();
        let cpus = thread::available_parallelism()?.get();
        let resources = Arc::new(Resources::new());
        let timing = Timing::GROWING.scaled(scale);
        let loads = compare(&resources, cpus, scale)?;

        eprintln!("Light load, tasks that wait for each other, and a busy neighbour ...");
        let alone = |pool: &_, work| drive(pool, &resources, &[work], timing.length).remove(0);
        let light = alone(&adaptive()?, Work::Light);

        let pool = adaptive()?;
        let start = Instant::now();
        drop(hold_workers(&pool, PARTIES));
        let all_started = start.elapsed();
        let light_once_grown = alone(&pool, Work::Light);
        drop(pool);

        let mut neighbour = Command::new(&neighbour).stdin(Stdio::piped()).spawn()?;
        let beside_neighbour = alone(&adaptive()?, Work::Compute);
        // Waiting closes its input, at which it exits.
        ensure!(neighbour.wait()?.success(), "the busy neighbour failed");

        eprintln!("{:.0} s in all", began.elapsed().as_secs_f64());
        Ok(Self {
            cpus,
            timing,
            loads,
            all_started,
            light,
            light_once_grown,
            beside_neighbour,
        })
    }
}

fn adaptive() -> Result<Ours<ThreadPoolExecutor>> {
    Ok(Ours(Executors::adaptive(MAX_THREADS)?))
}

fn compare(resources: &Arc<Resources>, cpus: usize, scale: f64) -> Result<Vec<Comparison>> {
    eprintln!("The pools that grow ...");
    let (loads, length) = (Work::IN_TURN, Timing::GROWING.scaled(scale).length);
    let adaptive = drive(&adaptive()?, resources, &loads, length);
    let cached = drive(&Ours(Executors::cached()), resources, &loads, length);
    let spawn_blocking = drive(&SpawnBlocking::new(), resources, &loads, length);

    eprintln!("The fixed sizes ...");
    let fixed = |threads, work, timing: Timing| {
        let Timing { length, settle } = timing.scaled(scale);
        let pool = Ours(Executors::fixed(threads).unwrap());
        drive(&pool, resources, &[work], length)[0].after(settle)
    };
    let mut sizes: Vec<_> = (0..=MAX_THREADS.ilog2()).map(|power| 1 << power).collect();
    sizes.push(cpus);
    sizes.sort();
    sizes.dedup();
    let growing = adaptive.into_iter().zip(cached).zip(spawn_blocking);
    let comparison = |(work, ((adaptive, cached), spawn_blocking))| {
        let best = best_size(&sizes, |size| fixed(size, work, Timing::SEARCH).per_second);
        Comparison {
            work,
            best_fixed: fixed(best, work, Timing::FIXED),
            one_per_cpu: fixed(cpus, work, Timing::FIXED),
            adaptive,
            cached,
            spawn_blocking,
        }
    };
    Ok(loads.into_iter().zip(growing).map(comparison).collect())
}

/// The first of `sizes` that comes near the highest throughput.
fn best_size(sizes: &[usize], throughput: impl Fn(usize) -> f64) -> usize {
    let rates: Vec<_> = sizes.iter().map(|&size| throughput(size)).collect();
    let enough = NEAR_BEST * rates.iter().copied().fold(0.0, f64::max);
    sizes[rates.iter().take_while(|&&rate| rate < enough).count()]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_best_size_is_where_a_plateau_begins() {
        let throughput = |size: usize| (100 * size.min(16) + size) as f64;
        assert_eq!(super::best_size(&[8, 16, 32, 64], throughput), 16);
    }
}
