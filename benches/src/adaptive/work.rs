//! What the tasks do.

use std::hint::black_box;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

const WAIT: Duration = Duration::from_millis(5);
const CONNECTIONS: usize = 16;

/// The requests that the fragile server can serve at once without slowing.
const COMFORTABLE: u32 = 32;

/// A kind of task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Compute,
    Sleep,
    Mix,
    Connections,
    Overload,
    /// The only one that arrives at a steady rate, and not as a standing backlog.
    Light,
}

impl Work {
    /// The loads that one pool is taken through.
    pub const IN_TURN: [Self; 5] = [
        Self::Compute,
        Self::Sleep,
        Self::Mix,
        Self::Connections,
        Self::Overload,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "Computation",
            Self::Sleep => "Mostly sleep",
            Self::Mix => "A mix",
            Self::Connections => "16 connections",
            Self::Overload => "Overloaded server",
            Self::Light => "Light load",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Compute => "computes for 0.5 ms",
            Self::Sleep => "computes for 0.1 ms, sleeps for 5 ms",
            Self::Mix => "computes for 1.5 ms, sleeps for 5 ms",
            Self::Connections => "holds one of 16 connections for 5 ms",
            Self::Overload => "waits 5 ms, or (n/32)² times that among n > 32 requests",
            Self::Light => "sleeps for 5 ms, and one arrives every 2 ms",
        }
    }
}

/// What the tasks use: the CPUs, and two imitations of a server.
pub(super) struct Resources {
    steps_per_micro: f64,
    /// The channel holds one message for each connection in use.
    connect: Sender<()>,
    disconnect: Receiver<()>,
    requests: AtomicU32,
}

impl Resources {
    /// Times the CPU once, so that every pool is given the same work.
    pub fn new() -> Self {
        const STEPS: u64 = 100_000;
        let time = |_| {
            let start = Instant::now();
            steps(STEPS);
            start.elapsed()
        };
        let fastest = (0..100).map(time).min().expect("the range is not empty");
        let (connect, disconnect) = crossbeam_channel::bounded(CONNECTIONS);
        Self {
            steps_per_micro: STEPS as f64 / (fastest.as_secs_f64() * 1e6),
            connect,
            disconnect,
            requests: AtomicU32::new(0),
        }
    }

    pub fn perform(&self, work: Work) {
        match work {
            Work::Compute => self.compute(500.0),
            Work::Sleep => {
                self.compute(100.0);
                thread::sleep(WAIT);
            }
            Work::Mix => {
                self.compute(1500.0);
                thread::sleep(WAIT);
            }
            Work::Connections => {
                self.connect.send(()).unwrap();
                thread::sleep(WAIT);
                self.disconnect.recv().unwrap();
            }
            Work::Overload => {
                let requests = self.requests.fetch_add(1, Relaxed) + 1;
                let excess = f64::from(requests.max(COMFORTABLE)) / f64::from(COMFORTABLE);
                thread::sleep(WAIT.mul_f64(excess * excess));
                self.requests.fetch_sub(1, Relaxed);
            }
            Work::Light => thread::sleep(WAIT),
        }
    }

    /// Counts steps, because a task that watched the clock would also progress while preempted.
    fn compute(&self, micros: f64) {
        steps((micros * self.steps_per_micro) as u64);
    }
}

#[inline(never)]
fn steps(count: u64) {
    let mut rng = fastrand::Rng::with_seed(black_box(1));
    black_box((0..count).fold(0, |mixed, _| mixed ^ rng.u64(..)));
}
