//! What a thread waits for, and what stands in the way of that.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use workcrew_sync::Deadline;

use crate::harness::{Backend, PoolId, Submitter};
use crate::raw::context::Strand;
use crate::raw::{Place, Task};

/// What a thread waits for.
#[derive(Clone)]
pub enum Need {
    /// A task's end, by a wait that can report a deadlock.
    Join(Task),
    /// A task's end, by a wait that must not end before that, such as a scope's.
    End(Task),
    /// The end of one of several tasks.
    AnyOf(Arc<dyn Awaited>),
    /// An executor's idleness or termination.
    Idle(Arc<dyn Awaited>),
    /// Room in an executor.
    Room {
        /// The executor.
        backend: Arc<dyn Backend>,
        /// The place in its line.
        submitter: Submitter,
        /// When the job expires.
        start_by: Deadline,
    },
    /// Something that the library cannot see into, such as a token or a thread's start.
    Outside,
}

/// Several tasks, or an executor, that a thread waits for.
pub trait Awaited: Send + Sync {
    /// What stands in the way now.
    fn blocker(&self, kept: &mut Kept) -> Blocker;

    /// What a dump calls the wait.
    fn describe(&self) -> String;
}

/// What stands between a task or a wait and its end.
#[derive(Debug)]
pub enum Blocker {
    /// Nothing that a blocked thread could hold up: it is over, or it waits for a timer, a promise
    /// or a foreign executor. A waiter may be able to do more at the deadline.
    Outside(Deadline),
    /// The thread that runs, drops or submits the task.
    Thread(Strand),
    /// A worker of this pool must come free.
    Workers(PoolId),
    /// It is in a `ManualExecutor`, where whoever waits for it runs it.
    Anyone,
    /// This pool's `shutdown_now` has handed it to the user.
    Returned(PoolId),
    /// It ends after these tasks, or as soon as one of them fails.
    After(Vec<Task>),
    /// All these tasks must end, and all that the workers of this pool are running.
    Idle(Option<PoolId>, Vec<Task>),
    /// It waits in a lane.
    Behind(Permits),
}

impl Blocker {
    /// Nothing in the library, and nothing to look at later.
    pub const NONE: Self = Self::Outside(Deadline::NEVER);
}

/// Who has the permits that a task or a submitter waits for.
#[derive(Debug)]
pub struct Permits {
    /// The holders that are running, and the first of those that are not.
    pub holders: Vec<Task>,
    /// Why it needs one of them to move.
    pub obstacle: Obstacle,
    /// Set if the rate allows no start before then, whatever the holders do.
    pub not_before: Option<Deadline>,
}

/// What a lane has run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Permits under its limit.
    Limit,
    /// Starts under its rate, all of which are reserved by tasks that have not started.
    Rate,
    /// Places for a submitter's task.
    Capacity {
        /// How many tasks it has beyond those places.
        excess: u64,
    },
}

/// References that a look at the graph has taken. One may be the last to a pool or a lane, whose
/// hooks are user code, so they are dropped only after the table is unlocked.
pub type Kept = Vec<Box<dyn Any>>;

impl Need {
    pub(super) fn task(&self) -> Option<&Task> {
        match self {
            Self::Join(task) | Self::End(task) => Some(task),
            _ => None,
        }
    }

    /// When the waiter must wake to expire its task.
    pub(super) fn expiry(&self) -> Deadline {
        match self {
            Self::Room { start_by, .. } => *start_by,
            _ => (self.task())
                .filter(|task| !task.state().load().is_claimed())
                .map_or(Deadline::NEVER, Task::start_by),
        }
    }

    /// Whether a `ManualExecutor` could yet leave a task to this waiter.
    pub(super) fn may_be_run_by_anyone(&self) -> bool {
        let is_unbound = |task: &Task| {
            let state = task.state().load();
            !state.is_claimed() && state.owner().is_none()
        };
        super::takes_part()
            && !matches!(self, Self::Room { .. } | Self::Outside)
            && self.task().is_none_or(is_unbound)
    }

    /// Gives up a place in line, since no room may be set aside for a thread that is busy.
    pub(super) fn step_aside(&self) {
        if let Self::Room {
            backend, submitter, ..
        } = self
        {
            backend.leave_line(*submitter);
        }
    }

    pub(super) fn blocker(&self, kept: &mut Kept) -> Blocker {
        match self {
            Self::Join(task) | Self::End(task) => task.blocker(kept),
            Self::AnyOf(awaited) | Self::Idle(awaited) => awaited.blocker(kept),
            Self::Room {
                backend, submitter, ..
            } => backend.blocker(*submitter),
            Self::Outside => Blocker::NONE,
        }
    }

    pub(super) fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Join(task) | Self::End(task) => {
                let name = task.options().and_then(|options| options.name.as_ref());
                let name = task.closure_name().short_unless(name);
                format!("task {name:?}{}", task.whereabouts().unwrap_or_default())
            }
            Self::AnyOf(awaited) | Self::Idle(awaited) => awaited.describe(),
            Self::Room { backend, .. } => format!("room in {}", backend.name()),
            Self::Outside => return None,
        })
    }
}

impl fmt::Debug for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Need").field(&self.describe()).finish()
    }
}

impl Task {
    /// The pool that has the task, or else the nearest lane to it that has a name.
    fn whereabouts(&self) -> Option<String> {
        if let Some(pool) = self.state().load().owner() {
            return pool.with_owner(|pool| format!(" on {}", pool.name()));
        }
        let links = self.links();
        let lane = (links.iter()).find_map(|it| Some(format!(" in lane {}", it.link.lane()?)));
        workcrew_sync::drop_contained(links);
        lane
    }

    /// What stands between the task and its end. This moves no task on.
    pub(crate) fn blocker(&self, kept: &mut Kept) -> Blocker {
        let state = self.state().load();
        if state.is_claimed() {
            // A thread that has claimed the task and not yet signed it is running, too.
            let runner = self.runner().filter(|_| !state.has_ended());
            return runner.map_or(Blocker::NONE, Blocker::Thread);
        }
        match (state.owner(), state.place()) {
            (Some(pool), Place::Queued) => Blocker::Workers(pool),
            (Some(pool), Place::Returned) => Blocker::Returned(pool),
            (Some(pool), Place::Delayed) => pool.owner().map_or(Blocker::NONE, |owner| {
                let blocker = owner.blocker_of_delayed(self);
                kept.push(Box::new(owner));
                blocker
            }),
            (None, _) => {
                // The newest link is the executor that has the job now.
                let links = self.links();
                let blocker = (links.iter()).find_map(|it| it.link.blocker(it.key, self));
                kept.push(Box::new(links));
                blocker.unwrap_or(Blocker::NONE)
            }
        }
    }
}
