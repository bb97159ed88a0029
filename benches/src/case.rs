//! What one run consists of, and what it yields.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One run: a pool, and the work given to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// The kind of pool.
    pub shape: Shape,
    /// Its threads. For a cached pool, those started in advance.
    pub workers: usize,
    /// The work.
    pub load: Load,
    /// How many tasks are timed.
    pub tasks: u64,
}

impl Case {
    /// What a peer runs in its place: the same, less the options that only workcrew has.
    pub fn for_peers(self) -> Self {
        let shape = match self.shape {
            Shape::Hooked => Shape::Fixed,
            Shape::Observed(_) => Shape::Observed(Observer::Off),
            shape => shape,
        };
        let load = match self.load {
            Load::Using(_) => Load::Flood(1),
            load => load,
        };
        Self {
            shape,
            load,
            ..self
        }
    }

    /// The same with `factor` times the tasks, and at least two.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        let scale = |count: u64| ((count as f64 * factor) as u64).max(2);
        let load = match self.load {
            Load::ScheduleCancel(pending) => Load::ScheduleCancel(scale(pending)),
            load => load,
        };
        let tasks = scale(self.tasks);
        Self {
            load,
            tasks,
            ..self
        }
    }
}

/// A kind of pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// A fixed number of threads and an unbounded queue.
    Fixed,
    /// As `Fixed`, with hooks before and after each task.
    Hooked,
    /// As `Fixed`, in a process built for this observer.
    Observed(Observer),
    /// A fixed number of threads, and a linked queue of this capacity that blocks when full.
    Bounded(usize),
    /// A new thread whenever none is idle.
    Cached,
    /// A deque for each worker.
    Stealing,
    /// Timers.
    Scheduled,
}

/// A feature that watches tasks, and what listens to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observer {
    /// Neither feature.
    Off,
    /// `tracing`, with every task submitted inside one span of tracing-subscriber's registry.
    Span,
    /// `metrics`, with the Prometheus exporter.
    Prometheus,
}

/// The work given to a pool. A task captures 64 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Load {
    /// Tiny tasks, as fast as this many threads can submit them.
    Flood(u64),
    /// As `Flood`, through `submit`, with each handle dropped at once.
    Detached(u64),
    /// Tiny tasks that run in order for each key. Consecutive tasks have different keys.
    Keyed {
        /// How many keys there are.
        keys: u64,
        /// How many threads submit.
        submitters: u64,
    },
    /// Tiny tasks from one submitter that use something optional.
    Using(Extra),
    /// Tasks that compute for this long.
    Compute(Duration),
    /// Submit a task and wait for its result before submitting the next.
    RoundTrip,
    /// Submit this many tasks, then join them all.
    Batch(u64),
    /// As `Batch`, with something added to each task.
    BatchWith(u64, Addition),
    /// This many tokio tasks each submit a task and await it, again and again.
    Await(u64),
    /// Each task hashes a small file.
    Checksum,
    /// Each task spawns two more.
    Tree,
    /// One task a millisecond, measured in CPU time.
    Trickle,
    /// One task a millisecond, measured from its submission to its start.
    StartDelay,
    /// As `StartDelay`, with each task submitted just after a burst of this many has run.
    StartAfterBurst(u64),
    /// Schedule a timer and cancel it, while this many others are pending.
    ScheduleCancel(u64),
    /// Timers about a millisecond apart, measured from their due time to their start.
    Lateness,
}

/// Something optional that a task can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extra {
    /// A priority.
    Priority,
    /// A start deadline.
    Deadline,
}

/// What is added to a task that has a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Addition {
    /// A second stage on the same pool, by `then_on`. The figure is for one stage.
    SecondStage,
    /// A `run_within` that is never reached.
    TimeLimit,
}

/// What a run measured, in nanoseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figure {
    /// The cost per task or, of delays, the median.
    pub typical: f64,
    /// Of delays, the 99th percentile.
    pub tail: Option<f64>,
}

impl Figure {
    pub(crate) fn per_task(total: Duration, tasks: u64) -> Self {
        Self {
            typical: total.as_nanos() as f64 / tasks as f64,
            tail: None,
        }
    }

    pub(crate) fn of_delays(nanos: &[f64]) -> Self {
        use crate::stats::quantile;
        Self {
            typical: quantile(nanos, 0.5),
            tail: Some(quantile(nanos, 0.99)),
        }
    }
}
