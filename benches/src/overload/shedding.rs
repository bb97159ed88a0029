//! Four ways to keep waits under 100 ms, in front of eight threads.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Semaphore;
use workcrew::ThreadPoolExecutor;
use workcrew::prelude::*;

use crate::stats::quantile;
use crate::svg::Key;

const THREADS: usize = 8;
const TASK: Duration = Duration::from_millis(4);
const LIMIT: Duration = Duration::from_millis(100);
/// The steady loads, as multiples of the capacity.
pub(super) const LOADS: [f64; 4] = [0.8, 1.5, 3.0, 10.0];

#[derive(Clone, Copy, Debug)]
pub(super) enum Traffic {
    /// At this multiple of the capacity.
    Steady(f64),
    /// Every 200 ms, 60 ms of work at once.
    Bursts,
    /// At 0.8 of the capacity, until tasks take ten times as long. It is measured from a second later.
    Slowdown,
}

impl Traffic {
    pub(super) fn name(self) -> String {
        match self {
            Self::Steady(load) => format!("{load}x capacity"),
            Self::Bursts => "bursts of 60 ms".to_owned(),
            Self::Slowdown => "10x slower tasks".to_owned(),
        }
    }

    /// When each request comes, from the start.
    fn arrivals(self, capacity: f64, length: Duration) -> Vec<Duration> {
        let (mut rng, mut seconds) = (fastrand::Rng::with_seed(1), 0.0);
        let mut at_random = |load: f64| {
            seconds -= (1.0 - rng.f64()).ln() / (load * capacity);
            Duration::from_secs_f64(seconds)
        };
        let arrival = |number: u32| match self {
            Self::Steady(load) => at_random(load),
            Self::Slowdown => at_random(0.8),
            Self::Bursts => LIMIT * 2 * (number / (capacity * 0.06).ceil() as u32),
        };
        (0..).map(arrival).take_while(|&at| at < length).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Design {
    TargetWait,
    /// With as many places as the threads get through in the limit.
    BoundedQueue,
    StartDeadline,
    /// A request waits up to the limit for one of a permit for each thread.
    SpawnBlocking,
}

/// Shares are in percent, and times in milliseconds.
#[derive(Debug)]
pub(super) struct Outcome {
    pub served: f64,
    pub failed: f64,
    pub median_wait: Option<f64>,
    pub p99_wait: Option<f64>,
    pub median_failure: Option<f64>,
}

/// What became of a request.
struct Record {
    came: Instant,
    started: Option<Instant>,
    ended: Instant,
}

/// It reports when it is dropped, whether or not it has run.
struct Request {
    came: Instant,
    started: Option<Instant>,
    slow_from: Option<Instant>,
    report: mpsc::Sender<Record>,
}

impl Request {
    fn serve(mut self) {
        let now = *self.started.insert(Instant::now());
        let is_slow = self.slow_from.is_some_and(|moment| now >= moment);
        thread::sleep(if is_slow { TASK * 10 } else { TASK });
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let (came, started, ended) = (self.came, self.started, Instant::now());
        _ = self.report.send(Record {
            came,
            started,
            ended,
        });
    }
}

/// Tasks a second, from the median time of a sleep, which always overruns a little.
pub(super) fn capacity() -> f64 {
    let time_a_task = |_| {
        let start = Instant::now();
        thread::sleep(TASK);
        start.elapsed().as_secs_f64()
    };
    THREADS as f64 / quantile(&Vec::from_iter((0..200).map(time_a_task)), 0.5)
}

impl Design {
    pub(super) const ALL: [Self; 4] = [
        Self::TargetWait,
        Self::BoundedQueue,
        Self::StartDeadline,
        Self::SpawnBlocking,
    ];

    pub(super) fn key(self) -> Key {
        let (name, colour) = match self {
            Self::TargetWait => ("target wait", "#d55e00"),
            Self::BoundedQueue => ("bounded queue", "#009e73"),
            Self::StartDeadline => ("start deadline", "#56b4e9"),
            Self::SpawnBlocking => ("spawn_blocking", "#cc79a7"),
        };
        Key { name, colour }
    }

    /// A refused request is dropped, and so reports itself.
    fn server(self, capacity: f64) -> Result<Box<dyn Fn(Request)>> {
        let on = |pool: ThreadPoolExecutor| -> Box<dyn Fn(Request)> {
            Box::new(move |request| _ = pool.execute(|| request.serve()))
        };
        let builder = ThreadPoolExecutor::builder().max_threads(THREADS);
        Ok(match self {
            Self::TargetWait => on(builder.target_queue_wait(LIMIT).build()?),
            Self::BoundedQueue => {
                let places = (capacity * LIMIT.as_secs_f64()).ceil() as usize;
                on(builder
                    .queue(workcrew::queue::LinkedBlockingQueue::bounded(places)?)
                    .build()?)
            }
            Self::StartDeadline => {
                let pool = builder.build()?;
                Box::new(move |request| {
                    _ = pool.task().start_within(LIMIT).execute(|| request.serve())
                })
            }
            Self::SpawnBlocking => {
                let mut runtime = tokio::runtime::Builder::new_multi_thread();
                let runtime = runtime.worker_threads(1).enable_time().build()?;
                let permits = Arc::new(Semaphore::new(THREADS));
                Box::new(move |request| {
                    let permit = permits.clone().acquire_owned();
                    runtime.spawn(async {
                        if let Ok(permit) = tokio::time::timeout(LIMIT, permit).await {
                            tokio::task::spawn_blocking(|| (request.serve(), drop(permit)));
                        }
                    });
                })
            }
        })
    }

    pub(super) fn face(self, traffic: Traffic, capacity: f64, second: Duration) -> Result<Outcome> {
        let (slow_after, ignored, length) = match traffic {
            Traffic::Steady(_) => (None, Duration::ZERO, second * 2),
            Traffic::Bursts => (None, Duration::ZERO, second),
            Traffic::Slowdown => (Some(second / 2), second * 3 / 2, second * 5 / 2),
        };
        let (submit, arrivals) = (self.server(capacity)?, traffic.arrivals(capacity, length));
        let ((report, records), start) = (mpsc::channel(), Instant::now());
        for at in arrivals {
            thread::sleep(at.saturating_sub(start.elapsed()));
            submit(Request {
                came: Instant::now(),
                started: None,
                slow_from: slow_after.map(|after| start + after),
                report: report.clone(),
            });
        }
        drop(report);
        let (from, to) = (start + ignored, start + length);
        let (mut busy, mut waits, mut failures) = (Duration::ZERO, Vec::new(), Vec::new());
        for Record {
            came,
            started,
            ended,
        } in records
        {
            busy += started.map_or(Duration::ZERO, |started| ended.min(to) - started.max(from));
            if came >= from {
                let times = if started.is_some() {
                    &mut waits
                } else {
                    &mut failures
                };
                times.push((started.unwrap_or(ended) - came).as_secs_f64() * 1e3);
            }
        }
        let of = |times: &[f64], fraction| (!times.is_empty()).then(|| quantile(times, fraction));
        Ok(Outcome {
            served: 100.0 * busy.div_duration_f64((to - from) * THREADS as u32),
            failed: 100.0 * failures.len() as f64 / (waits.len() + failures.len()) as f64,
            median_wait: of(&waits, 0.5),
            p99_wait: of(&waits, 0.99),
            median_failure: of(&failures, 0.5),
        })
    }
}
