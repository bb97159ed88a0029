//! Making a job with options.

use super::{Settings, task_options};
use crate::raw::{ClosureName, ResultFor, Typed};
use crate::{Job, TaskHandle};

/// Options for one job, from [`Job::builder`]. They are those of
/// [`ExecutorExt::task`](crate::ExecutorExt::task).
///
/// ```
/// use workcrew_task::Job;
/// let job = Job::builder().priority(5).name("reindex").build(|| println!("reindexing"));
/// assert_eq!((job.priority(), job.name()), (5, "reindex"));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "no job exists until `build`"]
pub struct JobBuilder {
    pub(crate) settings: Settings,
}

impl JobBuilder {
    task_options!();

    /// A job with no handle.
    ///
    /// ```
    /// use workcrew_task::Job;
    /// Job::builder().name("greet").build(|| println!("hello")).run();
    /// ```
    #[inline]
    pub fn build<F: FnOnce() + Send + 'static>(self, closure: F) -> Job {
        match self.settings.needs_task() {
            true => Job::of(self.typed(closure, ResultFor::Nobody).into_task()),
            false => Job::bare(closure, self.settings.priority),
        }
    }

    /// A job, and a handle that settles wherever the job ends up.
    ///
    /// ```
    /// use workcrew_task::Job;
    /// let (job, handle) = Job::builder().name("answer").build_with_handle(|| 42);
    /// job.run();
    /// assert_eq!(handle.join()?, 42);
    /// # Ok::<(), workcrew_task::TaskError>(())
    /// ```
    #[inline]
    pub fn build_with_handle<T, F>(self, closure: F) -> (Job, TaskHandle<T>)
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Job::handled(self.typed(closure, ResultFor::Handle))
    }

    #[inline]
    fn typed<T, F>(mut self, closure: F, result_for: ResultFor) -> Typed<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let options = self.settings.take_options();
        let typed = Typed::new(closure, ClosureName::of::<F>(), result_for, options);
        self.settings.link_parents(typed.task());
        typed
    }
}
