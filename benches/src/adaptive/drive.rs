//! Keeps a pool supplied with tasks, and samples its threads and throughput.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::atomic::AtomicCell;
use tokio::runtime::{self, Runtime};
use workcrew::ThreadPoolExecutor;

use super::work::{Resources, Work};
use crate::pools::Pool;
use crate::pools::ours::Ours;

/// The tasks submitted and not ended, under a standing backlog.
pub(super) const BACKLOG: usize = 2 * super::MAX_THREADS;

/// The pause between submissions.
const TICK: Duration = Duration::from_millis(2);

/// How many samples a phase is divided into, unless the sampler is starved of CPU.
const SAMPLES: u32 = 20;

/// A pool that can say how many threads it has.
pub(super) trait Sampled: Pool {
    fn threads(&self) -> usize;
}

impl Sampled for Ours<ThreadPoolExecutor> {
    fn threads(&self) -> usize {
        self.0.stats().threads
    }
}

/// tokio's blocking pool, with its default settings.
pub(super) struct SpawnBlocking {
    runtime: Runtime,
    threads: Arc<AtomicUsize>,
}

impl SpawnBlocking {
    pub fn new() -> Self {
        let threads = Arc::new(AtomicUsize::new(0));
        let (up, down) = (Arc::clone(&threads), Arc::clone(&threads));
        let runtime = runtime::Builder::new_current_thread()
            .on_thread_start(move || _ = up.fetch_add(1, Relaxed))
            .on_thread_stop(move || _ = down.fetch_sub(1, Relaxed))
            .build()
            .unwrap();
        Self { runtime, threads }
    }
}

impl Pool for SpawnBlocking {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.runtime.execute(task)
    }
}

impl Sampled for SpawnBlocking {
    fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }
}

/// A stretch of a phase. Its times are seconds since the phase began.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub from: f64,
    pub to: f64,
    pub ended: usize,
    /// At its end.
    pub threads: usize,
}

impl Sample {
    pub fn per_second(&self) -> f64 {
        self.ended as f64 / (self.to - self.from)
    }
}

/// One pool's time under one load. It has at least one sample.
#[derive(Debug)]
pub(super) struct Phase(pub Vec<Sample>);

/// What a pool did once it had had time to settle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Level {
    pub per_second: f64,
    pub threads: f64,
}

impl Phase {
    /// The means of the samples that lie mostly after `settle`, or else of the last one.
    pub fn after(&self, settle: Duration) -> Level {
        let is_early = |sample: &Sample| sample.from.midpoint(sample.to) < settle.as_secs_f64();
        let late = &self.0[self.0.partition_point(is_early).min(self.0.len() - 1)..];
        let total = |part: fn(&Sample) -> f64| late.iter().map(part).sum::<f64>();
        let seconds = total(|sample| sample.to - sample.from);
        Level {
            per_second: total(|sample| sample.ended as f64) / seconds,
            threads: total(|sample| sample.threads as f64 * (sample.to - sample.from)) / seconds,
        }
    }

    pub fn most_threads(&self) -> usize {
        self.0
            .iter()
            .fold(0, |most, sample| most.max(sample.threads))
    }
}

struct Shared {
    resources: Arc<Resources>,
    /// A task reads this when it starts, so that a change of load need not wait for the backlog.
    work: AtomicCell<Option<Work>>,
    ended: AtomicUsize,
}

/// Gives `pool` each of `loads` for `length`, with no pause between them, and leaves it idle.
pub(super) fn drive(
    pool: &impl Sampled,
    resources: &Arc<Resources>,
    loads: &[Work],
    length: Duration,
) -> Vec<Phase> {
    let shared = Arc::new(Shared {
        resources: Arc::clone(resources),
        work: AtomicCell::new(None),
        ended: AtomicUsize::new(0),
    });
    let submit = || {
        let shared = Arc::clone(&shared);
        pool.execute(move || {
            if let Some(work) = shared.work.load() {
                shared.resources.perform(work);
            }
            shared.ended.fetch_add(1, Relaxed);
        });
    };
    let mut submitted = 0;
    let phase = |&work: &Work| {
        shared.work.store(Some(work));
        let (start, mut counted) = (Instant::now(), shared.ended.load(Relaxed));
        let (mut samples, mut from) = (Vec::new(), Duration::ZERO);
        while from < length {
            let due = match work {
                Work::Light => submitted + 1,
                _ => shared.ended.load(Relaxed) + BACKLOG,
            };
            while submitted < due {
                submit();
                submitted += 1;
            }
            thread::sleep(TICK);
            let (to, ended) = (start.elapsed(), shared.ended.load(Relaxed));
            if to >= length.min(from + length / SAMPLES) {
                samples.push(Sample {
                    from: from.as_secs_f64(),
                    to: to.as_secs_f64(),
                    ended: ended - counted,
                    threads: pool.threads(),
                });
                (from, counted) = (to, ended);
            }
        }
        Phase(samples)
    };
    let phases = loads.iter().map(phase).collect();
    shared.work.store(None);
    let deadline = Instant::now() + Duration::from_secs(60);
    while shared.ended.load(Relaxed) != submitted {
        assert!(Instant::now() < deadline, "the wrong number of tasks ran");
        thread::sleep(TICK);
    }
    phases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_leaves_out_the_settling_and_weighs_samples_by_length() {
        let sample = |from, to, ended, threads| Sample {
            from,
            to,
            ended,
            threads,
        };
        let phase = Phase(vec![
            sample(0.0, 3.0, 9000, 200),
            sample(3.0, 4.0, 100, 8),
            sample(4.0, 7.0, 100, 4),
        ]);
        let level = phase.after(Duration::from_secs(3));
        assert_eq!((level.per_second, level.threads), (50.0, 5.0));
    }

    #[test]
    fn every_load_is_sampled_from_its_start_to_its_end() {
        let pool = Ours(workcrew::Executors::fixed(1).unwrap());
        let length = Duration::from_millis(20);
        let phases = drive(&pool, &Arc::new(Resources::new()), &Work::IN_TURN, length);
        assert_eq!(phases.len(), Work::IN_TURN.len());
        for Phase(samples) in phases {
            let end = samples.iter().fold(0.0, |end, sample| {
                assert_eq!((sample.from, sample.threads), (end, 1));
                sample.to
            });
            assert!(end >= length.as_secs_f64());
        }
    }
}
