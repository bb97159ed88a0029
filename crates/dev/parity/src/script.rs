//! Scripts, and the text in which they reach the JDK and come back.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};
use workcrew::Growth;

/// A pool, and what is done to it.
#[derive(Clone, Debug)]
pub struct Script {
    /// The pool.
    pub config: Config,
    /// What is done to it, in order.
    pub steps: Vec<Step>,
}

/// How a pool starts out.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The core size.
    pub core: usize,
    /// The most threads.
    pub max: usize,
    /// Whether core threads may time out too.
    pub core_timeout: bool,
    /// The kind of queue.
    pub queue: Queue,
    /// The queue's capacity: 0 if it is synchronous, `None` if it is unbounded.
    pub capacity: Option<usize>,
    /// What becomes of a task that does not fit.
    pub policy: Policy,
    /// Whether the queue or the threads fill first.
    pub growth: Growth,
}

/// A kind of queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the queues")]
pub enum Queue {
    Array,
    Linked,
    Priority,
    Synchronous,
    /// A user's own storage: last in, first out.
    Stack,
}

/// A rejection policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the policies")]
pub enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    /// Waits for ever. While one submitter waits, later tasks bypass the policy.
    Block,
    /// Waits for a moment, during which a script makes no room.
    BlockBriefly,
}

/// One action. A task is named by its place among those that qualify, modulo their number, so any
/// step is valid at any time; with no such task it does nothing.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Submits the next task, with this priority.
    Submit(i32),
    /// Lets a running task return.
    Finish(usize),
    /// Makes a running task panic.
    Panic(usize),
    /// Cancels a task that is running or waiting.
    Cancel(usize),
    /// Sets the core size and the maximum.
    Resize {
        /// The new core size.
        core: usize,
        /// The new maximum.
        max: usize,
    },
    /// Sets the queue's capacity.
    SetCapacity(usize),
    /// Starts the core threads.
    Prestart,
    /// Lets every thread go that would if the keep-alive passed.
    Idle,
    /// Shuts down.
    Shutdown,
    /// Shuts down, takes back the queue and signals the running tasks.
    ShutdownNow,
}

impl Queue {
    /// Every kind.
    pub const ALL: [Self; 5] = [
        Self::Array,
        Self::Linked,
        Self::Priority,
        Self::Synchronous,
        Self::Stack,
    ];
}

impl Policy {
    /// Every policy.
    pub const ALL: [Self; 6] = [
        Self::Abort,
        Self::CallerRuns,
        Self::Discard,
        Self::DiscardOldest,
        Self::Block,
        Self::BlockBriefly,
    ];
}

impl Config {
    /// The greatest valid maximum that is no more than `max`, for a core size of `core`.
    pub fn reachable_max(&self, core: usize, max: usize) -> usize {
        let grows = self.capacity.is_some() || self.growth == Growth::ThreadsFirst;
        if grows { max } else { max.min(core.max(1)) }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let capacity = self.capacity.map_or("unbounded".into(), |n| n.to_string());
        let timeout = if self.core_timeout { "all" } else { "extra" };
        write!(
            f,
            "pool {} {} {timeout} {:?} {capacity} {:?} {:?}",
            self.core, self.max, self.queue, self.policy, self.growth,
        )
    }
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let ["pool", core, max, timeout, queue, capacity, policy, growth] = words[..] else {
            bail!("not a pool: {line}");
        };
        Ok(Self {
            core: core.parse()?,
            max: max.parse()?,
            core_timeout: timeout == "all",
            queue: named(queue, Queue::ALL)?,
            capacity: (capacity != "unbounded")
                .then(|| capacity.parse())
                .transpose()?,
            policy: named(policy, Policy::ALL)?,
            growth: named(growth, [Growth::QueueFirst, Growth::ThreadsFirst])?,
        })
    }
}

fn named<T: fmt::Debug>(name: &str, choices: impl IntoIterator<Item = T>) -> Result<T> {
    let found = choices.into_iter().find(|c| format!("{c:?}") == name);
    found.with_context(|| format!("unknown name: {name}"))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Submit(priority) => write!(f, "submit {priority}"),
            Self::Finish(nth) => write!(f, "finish {nth}"),
            Self::Panic(nth) => write!(f, "panic {nth}"),
            Self::Cancel(nth) => write!(f, "cancel {nth}"),
            Self::Resize { core, max } => write!(f, "resize {core} {max}"),
            Self::SetCapacity(capacity) => write!(f, "capacity {capacity}"),
            Self::Prestart => f.write_str("prestart"),
            Self::Idle => f.write_str("idle"),
            Self::Shutdown => f.write_str("shutdown"),
            Self::ShutdownNow => f.write_str("shutdown-now"),
        }
    }
}

impl FromStr for Step {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        Ok(match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["submit", priority] => Self::Submit(priority.parse()?),
            ["finish", nth] => Self::Finish(nth.parse()?),
            ["panic", nth] => Self::Panic(nth.parse()?),
            ["cancel", nth] => Self::Cancel(nth.parse()?),
            ["resize", core, max] => Self::Resize {
                core: core.parse()?,
                max: max.parse()?,
            },
            ["capacity", capacity] => Self::SetCapacity(capacity.parse()?),
            ["prestart"] => Self::Prestart,
            ["idle"] => Self::Idle,
            ["shutdown"] => Self::Shutdown,
            ["shutdown-now"] => Self::ShutdownNow,
            _ => bail!("not a step: {line}"),
        })
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.config)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}
