//! What an executor is doing at one moment.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use workcrew_task::__private::Name;

use crate::Stats;

/// An executor's statistics and running tasks, from
/// [`ManagedExecutor::dump`](crate::ManagedExecutor::dump). It displays as a table:
///
/// ```text
/// threads 2 (core 2, max 2, largest 2), active 2, queued 40, accepted 97, rejected 0, ...
/// THREAD  RUNNING  TASK
/// db-2      12.3s  GET /report
/// db-1      4.0ms  app::upload::{{closure}} (tag 7)
/// ```
///
/// ```
/// use workcrew_core::{ThreadPoolExecutor, prelude::*};
/// let pool = std::sync::Arc::new(ThreadPoolExecutor::builder().build()?);
/// let same_pool = pool.clone();
/// let dump = pool.task().name("look").submit(move || same_pool.dump())?.join()?;
/// assert_eq!(dump.running[0].name(), "look");
/// println!("{dump}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dump {
    /// The counters and sizes.
    pub stats: Stats,
    /// The running tasks, longest first. Of tasks that run in place inside each other, a pool
    /// lists the outermost 16.
    pub running: Vec<RunningTask>,
}

impl Dump {
    #[doc(hidden)]
    pub fn new(stats: Stats, mut running: Vec<RunningTask>) -> Self {
        running.sort_by_key(|task| Reverse(task.running_for));
        Self { stats, running }
    }
}

/// One line of a [`Dump`].
///
/// ```
/// use workcrew_core::{ThreadPoolExecutor, prelude::*};
/// let pool = ThreadPoolExecutor::builder().build()?;
/// for task in pool.dump().running {
///     println!("{} has run {} for {:?}", task.thread(), task.name(), task.running_for());
/// }
/// # Ok::<(), workcrew_core::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunningTask {
    thread: String,
    name: Name,
    tag: u64,
    running_for: Duration,
}

impl RunningTask {
    #[doc(hidden)]
    pub fn new(thread: &str, name: Name, tag: u64, running_for: Duration) -> Self {
        Self {
            thread: thread.to_owned(),
            name,
            tag,
            running_for,
        }
    }

    pub(crate) fn this_thread() -> String {
        let thread = std::thread::current();
        Self::label(thread.name(), thread.id())
    }

    #[doc(hidden)]
    pub fn label(name: Option<&str>, id: impl fmt::Debug) -> String {
        name.map_or_else(|| format!("{id:?}"), str::to_owned)
    }

    /// The name of the thread that is running the task.
    pub fn thread(&self) -> &str {
        &self.thread
    }

    /// The task's name, or else the path of its closure.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The task's tag, or 0.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// How long the task has run, at least. It is close on a pool with task hooks or `on_stall`.
    /// Other pools read no clock for a task, so there it counts from the first dump that saw it.
    pub fn running_for(&self) -> Duration {
        self.running_for
    }
}

/// Escapes control characters, so that a name taken from a request cannot forge a line.
fn printable(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\\' | '\'' | '"' => character.to_string(),
        _ => character.escape_debug().to_string(),
    });
    escaped.collect()
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.stats)?;
        if self.running.is_empty() {
            return Ok(());
        }
        let threads: Vec<_> = self
            .running
            .iter()
            .map(|it| printable(&it.thread))
            .collect();
        let widths = threads.iter().map(|thread| thread.chars().count());
        let width = widths.fold("THREAD".len(), usize::max);
        write!(f, "\n{:width$}  {:>9}  TASK", "THREAD", "RUNNING")?;
        for (task, thread) in self.running.iter().zip(threads) {
            let (time, name) = (task.running_for, printable(task.name()));
            write!(f, "\n{thread:width$}  {time:>9.1?}  {name}")?;
            if task.tag != 0 {
                write!(f, " (tag {})", task.tag)?;
            }
        }
        Ok(())
    }
}
