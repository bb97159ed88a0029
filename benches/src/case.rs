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
            Load::Backlog(depth) => Load::Backlog(scale(depth)),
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
    /// As `Fixed`, with a decorator that carries a request's number to the worker.
    Decorated,
    /// As `Fixed`, with an `on_stall` callback.
    Watched,
    /// It finds its own size, beginning with the case's workers.
    Adaptive,
    /// As `Fixed`, in a process built for this observer.
    Observed(Observer),
    /// No executor: threads that take boxed closures from the queue of `Fixed`.
    Bare,
    /// A fixed number of threads, and a queue of this capacity that blocks the submitter when full.
    Bounded(Storage, usize),
    /// A new thread whenever none is idle.
    Cached,
    /// A deque for each worker.
    Stealing,
    /// Timers.
    Scheduled,
}

/// A feature that watches tasks, and whether anything listens to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observer {
    /// Neither feature.
    Off,
    /// `tracing`, with no subscriber.
    NoSubscriber,
    /// `tracing`, with every task submitted inside one span of tracing-subscriber's registry.
    Span,
    /// `metrics`, with no recorder.
    NoRecorder,
    /// `metrics`, with the Prometheus exporter.
    Prometheus,
}

/// How a bounded queue keeps its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// Allocated in advance.
    Array,
    /// Allocated as it fills.
    Linked,
}

/// The work given to a pool. A task captures 64 bytes unless its load says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Load {
    /// Tiny tasks, as fast as this many threads can submit them.
    Flood(u64),
    /// As `Flood`, through `submit`, with each handle dropped at once.
    Detached(u64),
    /// Tiny tasks, all in one call of `execute_all`.
    ExecuteAll,
    /// Tiny tasks that run in order for each key. Consecutive tasks have different keys.
    Keyed {
        /// How many keys there are.
        keys: u64,
        /// How many threads submit.
        submitters: u64,
    },
    /// Tiny tasks from one submitter that capture one word.
    Inline,
    /// Tiny tasks from one submitter that own a small `Vec`.
    Owning,
    /// Tiny tasks from one submitter that use something optional.
    Using(Extra),
    /// Tasks that compute for this long.
    Compute(Duration),
    /// Tasks that sleep for this long.
    Sleep(Duration),
    /// Submit a task and wait for its result before submitting the next.
    RoundTrip,
    /// Submit this many tasks, then join them all.
    Batch(u64),
    /// As `Batch`, with something added to each task.
    BatchWith(u64, Addition),
    /// Tiny tasks from one submitter, each with a callback that takes its result.
    OnDone,
    /// One task at a time outruns its `run_within`, measured from the limit to the task's waking.
    TimeOutLateness,
    /// This many tokio tasks each submit a task and await it, again and again.
    Await(u64),
    /// Each task hashes a small file.
    Checksum,
    /// Queue this many tasks behind busy workers, then let the workers drain them.
    Backlog(u64),
    /// Each task spawns two more.
    Tree,
    /// One task a millisecond, measured in CPU time.
    Trickle,
    /// One task a millisecond, measured from its submission to its start.
    StartDelay,
    /// Submit a task into the last free slot of the queue, and cancel it.
    SubmitCancel,
    /// `map` with this window, measured in the most heap it uses.
    MapMemory(usize),
    /// Schedule a timer and cancel it, while this many others are pending.
    ScheduleCancel(u64),
    /// Timers about a millisecond apart, measured from their due time to their start.
    Lateness,
    /// The same timers, measured in CPU time, which shows any spinning.
    TimerCpu,
    /// Schedule this many timers at a time and cancel them, measured in the heap each leaves.
    CancelledMemory(u64),
    /// Timers an hour or more off, measured in the wake-ups of this long a wait.
    FarOff(Duration),
}

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Time.
    Nanos,
    /// Heap memory.
    Bytes,
    /// Context switches.
    WakeUps,
}

impl Load {
    /// The unit of its figures.
    pub fn unit(self) -> Unit {
        match self {
            Self::MapMemory(_) | Self::CancelledMemory(_) => Unit::Bytes,
            Self::FarOff(_) => Unit::WakeUps,
            _ => Unit::Nanos,
        }
    }
}

/// Something optional that a task can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extra {
    /// A priority.
    Priority,
    /// A start deadline.
    Deadline,
    /// Its cancel token.
    Token,
    /// All three, in one task of 10,000. The others are plain.
    Rarely,
}

/// What is added to a task that has a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Addition {
    /// A second stage on the same pool, by `then_on`. The figure is for one stage.
    SecondStage,
    /// A `run_within` that is never reached.
    TimeLimit,
    /// One of this many keys, each of which runs its tasks in order.
    Key(u64),
}

/// What a run measured, in its load's unit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figure {
    /// The cost per task, the count or, of delays, the median.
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

    pub(crate) fn count(typical: f64) -> Self {
        Self {
            typical,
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
