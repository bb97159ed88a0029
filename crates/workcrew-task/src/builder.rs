//! Submitting a task with options.

use std::fmt;
use std::time::Duration;

use workcrew_sync::Deadline;

use crate::cell::{Options, Typed};
use crate::state::Audience;
use crate::{Executor, Job, Rejected, TaskHandle};

/// Options for one task, from [`ExecutorExt::task`](crate::ExecutorExt::task).
#[must_use = "nothing runs until `execute` or `submit`"]
pub struct TaskBuilder<'a, E: ?Sized> {
    executor: &'a E,
    priority: i32,
    tag: u64,
    start_within: Duration,
}

impl<'a, E: Executor + ?Sized> TaskBuilder<'a, E> {
    pub(crate) fn new(executor: &'a E) -> Self {
        Self {
            executor,
            priority: 0,
            tag: 0,
            start_within: Duration::MAX,
        }
    }

    /// Sets [`Job::priority`]. It matters only to a queue that is ordered by it, highest first.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Sets [`Job::tag`]: a number of your own, such as a tenant, for your queue, policy or hooks.
    pub fn tag(mut self, tag: u64) -> Self {
        self.tag = tag;
        self
    }

    /// Expires the task if it has not started this long after submission.
    ///
    /// `join` learns of that at the deadline. An `.await` has no timer, so it learns when it is
    /// next polled or a worker reaches the task.
    pub fn start_within(mut self, timeout: Duration) -> Self {
        self.start_within = timeout;
        self
    }

    /// Submits `closure` with no handle.
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    pub fn execute(self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
        self.executor
            .execute_job(Job::unhandled(closure, Some(self.options())))
    }

    /// Submits `closure`, and returns a handle to its result.
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused.
    pub fn submit<T, F>(self, closure: F) -> Result<TaskHandle<T>, Rejected<Job>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (job, handle) =
            Job::handled(Typed::new(closure, Audience::Handle, Some(self.options())));
        self.executor.execute_job(job).map(|()| handle)
    }

    fn options(&self) -> Options {
        Options {
            priority: self.priority,
            tag: self.tag,
            start_by: Deadline::after(self.start_within),
        }
    }
}

impl<E: ?Sized> fmt::Debug for TaskBuilder<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("priority", &self.priority)
            .field("tag", &self.tag)
            .field("start_within", &self.start_within)
            .finish_non_exhaustive()
    }
}
