//! What an executor is doing at one moment.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use workcrew_sync::drop_contained;
use workcrew_task::__private::{ClosureName, Name, PoolId, Strand, Task, waiting_for};

use crate::Stats;
use crate::managed::Service;

/// Every pool of the process.
pub(crate) fn pools() -> MutexGuard<'static, BTreeMap<PoolId, Weak<dyn Service>>> {
    static POOLS: Mutex<BTreeMap<PoolId, Weak<dyn Service>>> = Mutex::new(BTreeMap::new());
    POOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An executor's statistics and running tasks, from
/// [`ManagedExecutor::dump`](crate::ManagedExecutor::dump) or [`Dump::all`]. It displays as a
/// table, without the columns that would be empty:
///
/// ```text
/// web: threads 2 (core 2, max 2, largest 2), active 2, queued 40, accepted 97, rejected 0, ...
/// THREAD  RUNNING  TASK                              LANE     WAITING FOR
/// web-2     12.3s  GET /report                       reports  task "slow query" on db
/// web-1     4.0ms  app::upload::{{closure}} (tag 7)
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
    /// The name of the pool or lane.
    pub name: String,
    /// The counters and sizes.
    pub stats: Stats,
    /// The running tasks, longest first. Of tasks that run in place inside each other, a pool
    /// lists the outermost 16. It also lists a task that has returned, while its worker waits in
    /// one of its callbacks or for room for its next stage.
    pub running: Vec<RunningTask>,
}

impl Dump {
    /// A dump of each pool of the process that has not terminated, oldest pool first. The tasks of
    /// lanes are in their pools' dumps.
    ///
    /// ```
    /// use workcrew_core::{Dump, ThreadPoolExecutor};
    /// let _pool = ThreadPoolExecutor::builder().name("db").build()?;
    /// assert!(Dump::all().iter().any(|dump| dump.name == "db"));
    /// # Ok::<(), workcrew_core::ConfigError>(())
    /// ```
    pub fn all() -> Vec<Self> {
        let pools: Vec<_> = pools().keys().copied().collect();
        pools.into_iter().filter_map(Self::of_pool).collect()
    }

    #[doc(hidden)]
    pub fn of_pool(pool: PoolId) -> Option<Self> {
        let pool = pools().get(&pool)?.upgrade()?;
        let dump = (!pool.terminated_event().is_set()).then(|| pool.dump());
        // This may have become the last reference to the pool's hooks.
        drop_contained(pool);
        dump
    }

    #[doc(hidden)]
    pub fn new(name: &str, stats: Stats, mut running: Vec<RunningTask>) -> Self {
        running.sort_by_key(|task| Reverse(task.running_for));
        Self {
            name: name.to_owned(),
            stats,
            running,
        }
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
    pub(super) thread: String,
    pub(super) name: Option<Name>,
    pub(super) closure: ClosureName,
    pub(super) tag: u64,
    pub(super) lane: Option<String>,
    pub(super) running_for: Duration,
    pub(super) waiting_for: Option<String>,
    /// What a lane finds its task by, in its pool's dump.
    pub(super) address: usize,
    pub(super) strand: Option<Strand>,
}

impl RunningTask {
    /// A task of a lane, as the dump of its `pool` has it, or else as the lane knows it. The lane's
    /// age for it is exact, if it has one.
    #[doc(hidden)]
    pub fn in_lane(
        task: &Task,
        unlisted_on: Option<String>,
        lane: Option<&str>,
        age: Option<Duration>,
        pool: Option<&Dump>,
    ) -> Option<Self> {
        let listed = || pool.iter().flat_map(|pool| &pool.running);
        // A bare closure is the outermost in its strand, and has no address but its stand-in's.
        let is_closure = |it: &&Self| it.address == 0 && it.strand == task.runner();
        let listed = (listed().find(|it| it.address == task.address()))
            .or_else(|| listed().find(is_closure).filter(|_| task.is_stand_in()));
        let mut running = listed.cloned().or_else(|| {
            Some(Self {
                thread: unlisted_on?,
                name: task.options().and_then(|options| options.name.clone()),
                closure: task.closure_name(),
                tag: task.options().map_or(0, |options| options.tag),
                lane: lane.map(str::to_owned),
                running_for: Duration::ZERO,
                waiting_for: task.runner().and_then(waiting_for),
                address: task.address(),
                strand: task.runner(),
            })
        })?;
        running.running_for = age.unwrap_or(running.running_for);
        Some(running)
    }

    #[doc(hidden)]
    pub fn label(name: Option<&str>, id: impl fmt::Debug) -> String {
        name.map_or_else(|| format!("{id:?}"), str::to_owned)
    }

    /// The name of the thread that is running the task.
    pub fn thread(&self) -> &str {
        &self.thread
    }

    /// The task's name, or else the path of its closure, which a table shortens if it is long.
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or(self.closure.get(), Name::as_str)
    }

    pub(super) fn short_name(&self) -> String {
        self.closure.short_unless(self.name.as_ref())
    }

    /// The task's tag, or 0.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The first lane with a name that the task has passed on its way to the pool.
    pub fn lane(&self) -> Option<&str> {
        self.lane.as_deref()
    }

    /// How long the task has run, to within a tick of the system's clock: 16 ms at most.
    pub fn running_for(&self) -> Duration {
        self.running_for
    }

    /// What the task is waiting for, such as `task "slow query" on db` or `room in writers`, if it
    /// is in one of this library's waits. The words are for people, and may change.
    pub fn waiting_for(&self) -> Option<&str> {
        self.waiting_for.as_deref()
    }

    fn cells(&self) -> [String; 5] {
        let name = match self.tag {
            0 => self.short_name(),
            tag => format!("{} (tag {tag})", self.short_name()),
        };
        let age = format!("{:>7.1?}", self.running_for);
        let [lane, wait] = [self.lane(), self.waiting_for()].map(Option::unwrap_or_default);
        [&self.thread, &age, &name, lane, wait].map(printable)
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
        write!(f, "{}: {}", printable(&self.name), self.stats)?;
        if self.running.is_empty() {
            return Ok(());
        }
        let heads = ["THREAD", "RUNNING", "TASK", "LANE", "WAITING FOR"].map(str::to_owned);
        let rows: Vec<_> = self.running.iter().map(RunningTask::cells).collect();
        let width = |column: usize| {
            let widest = rows.iter().map(|row| row[column].chars().count()).max();
            // A width above 16 bits is a panic, and one long name should not stretch every line.
            (widest.filter(|&it| it > 0)).map(|it| it.clamp(heads[column].len(), 60))
        };
        let widths = [0, 1, 2, 3, 4].map(width);
        for row in std::iter::once(&heads).chain(&rows) {
            let cells = row.iter().zip(widths);
            let cells = cells.filter_map(|(cell, width)| Some(format!("{cell:0$}  ", width?)));
            write!(f, "\n{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}
