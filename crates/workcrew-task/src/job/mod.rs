//! An owned task that has not run, and what it can carry.

mod builder;
mod extras;
mod options;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

pub use builder::JobBuilder;
pub(crate) use extras::{Attached, Extra, Extras, FirstLink, Links};
pub(crate) use options::{Annex, Settings, task_options};
pub use options::{Name, Options};

use crate::raw::{
    ClaimedBy, Closure, ClosureName, JobRef, Packed, ResultFor, Task, Typed, Unpacked, Wrapper,
};
use crate::{TaskHandle, harness, trace};

/// An owned task that has not run: what queues hold, and what a refusal hands back.
///
/// It is four words long, and holds a closure of up to three without allocating. If it is dropped
/// unrun, its handle says [`TaskError::Discarded`](crate::TaskError::Discarded), and a panic in the
/// closure's destructor is contained.
///
/// ```
/// use workcrew_task::Job;
/// let (job, handle) = Job::with_handle(|| 6 * 7);
/// job.run();
/// assert_eq!(handle.join()?, 42);
/// # Ok::<(), workcrew_task::TaskError>(())
/// ```
#[doc(alias = "Runnable", alias = "FutureTask")]
pub struct Job(pub(crate) Packed);

impl Job {
    /// A job with no handle.
    #[inline]
    pub fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        Self::bare(closure, 0)
    }

    #[inline(always)]
    fn bare<F: FnOnce() + Send + 'static>(closure: F, priority: i32) -> Self {
        Self(Packed::from(match trace::Context::capture() {
            None => Closure::with_priority::<F, _>(closure, priority),
            Some(context) => Closure::with_priority::<F, _>(move || context.run(closure), priority),
        }))
    }

    /// A job, and a handle that settles wherever the job ends up. Unlike with `submit`, a refusal
    /// leaves you both, so the job can be tried elsewhere.
    #[inline]
    pub fn with_handle<T, F>(closure: F) -> (Self, TaskHandle<T>)
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Self::named(closure, ClosureName::of::<F>())
    }

    /// As `with_handle`, for a closure of ours that should go by the name of the user's.
    #[inline]
    pub(crate) fn named<T: Send + 'static>(
        closure: impl FnOnce() -> T + Send + 'static,
        name: ClosureName,
    ) -> (Self, TaskHandle<T>) {
        Self::handled(Typed::new(closure, name, ResultFor::Handle, ()))
    }

    /// Starts a job with a name, a priority, time limits or a parent token.
    #[inline]
    pub fn builder() -> JobBuilder {
        JobBuilder::default()
    }

    #[inline]
    pub(crate) fn handled<T>(mut typed: Typed<T>) -> (Self, TaskHandle<T>) {
        (Self::of(typed.share()), TaskHandle::new(typed))
    }

    /// The first job of a new task.
    #[inline]
    pub(crate) fn of(task: Task) -> Self {
        let generation = 0;
        Self(JobRef { task, generation }.into())
    }

    /// The job's task, which a bare closure is given first.
    #[inline(always)]
    pub(crate) fn into_task(self) -> JobRef {
        match self.0.own_priority() {
            None => self.into_task_with(|| ()),
            Some(priority) => self.into_task_with_priority(priority),
        }
    }

    #[inline(never)]
    fn into_task_with_priority(self, priority: i32) -> JobRef {
        self.into_task_with(|| {
            Settings {
                priority,
                ..Settings::default()
            }
            .take_options()
        })
    }

    /// As `into_task`, where `annex` is all that a bare closure's task has.
    #[inline(always)]
    pub(crate) fn into_task_with<A: Annex>(self, annex: impl FnOnce() -> A) -> JobRef {
        match self.0.unpack() {
            Unpacked::Task(job) => job,
            Unpacked::Closure(closure) => JobRef {
                task: Task::around(closure, annex()),
                generation: 0,
            },
            Unpacked::Stub(_) => unreachable!("a pool redeems a stub before it lets one go"),
        }
    }

    /// Runs the job on this thread, unless it has been cancelled or its deadline has passed.
    ///
    /// # Panics
    /// If the closure does, and the job was made without a handle.
    pub fn run(self) {
        trace::apart(|| harness::run_unsupervised(self));
    }

    /// Runs `wrapper` around the job's body, wherever that runs. It is still the same task, with
    /// the same handle, options and cancellation. The last wrapper added is the outermost.
    ///
    /// If the wrapper does not run the body, the task is `Discarded`. A panic in either makes it
    /// `Panicked`, even if a wrapper catches that panic.
    ///
    /// ```
    /// use std::cell::Cell;
    /// use workcrew_task::Job;
    /// thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });
    ///
    /// let (job, handle) = Job::with_handle(|| REQUEST.get());
    /// let job = job.around(|body| {
    ///     let outer = REQUEST.replace(7);
    ///     body.run();
    ///     REQUEST.set(outer);
    /// });
    /// job.run();
    /// assert_eq!(handle.join()?, 7);
    /// # Ok::<(), workcrew_task::TaskError>(())
    /// ```
    #[must_use = "dropping the job discards its task"]
    #[doc(alias = "TaskDecorator")]
    #[inline]
    pub fn around(self, wrapper: impl for<'a> FnOnce(Body<'a>) + Send + 'static) -> Self {
        let job = self.into_task();
        let wrapper = Wrapper::new(move |body| wrapper(Body(body)));
        job.task.add(Extra::Wrapper(wrapper));
        Self(job.into())
    }

    /// Whether the task has been cancelled, has expired or has been run by a worker that joined it,
    /// so that running this job would do nothing.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        match self.0.as_task() {
            Some(job) => !(job.task.state().load()).is_open_to(ClaimedBy::Job(job.generation)),
            None => (self.0.as_stub()).is_some_and(|stub| stub.link.is_void(stub.key)),
        }
    }

    /// The priority given with [`TaskBuilder::priority`](crate::TaskBuilder::priority), or 0.
    #[inline]
    pub fn priority(&self) -> i32 {
        (self.0.own_priority()).unwrap_or_else(|| self.options().map_or(0, |it| it.priority))
    }

    /// The tag given with [`TaskBuilder::tag`](crate::TaskBuilder::tag), or 0.
    pub fn tag(&self) -> u64 {
        self.options().map_or(0, |options| options.tag)
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name), or else the path of
    /// the closure, such as `app::upload::{{closure}}`.
    pub fn name(&self) -> &str {
        let given = self.options().and_then(|options| options.name.as_ref());
        given.map_or_else(|| self.0.name().get(), Name::as_str)
    }

    #[inline]
    fn options(&self) -> Option<&Options> {
        self.0.as_task()?.task.options()
    }
}

// A job is only ever consumed, so a panic leaves none half-changed.
impl UnwindSafe for Job {}
impl RefUnwindSafe for Job {}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("priority", &self.priority())
            .field("tag", &self.tag())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

/// The rest of a task, as a wrapper given to [`Job::around`] sees it. It cannot leave the wrapper's
/// call or thread.
///
/// ```
/// use workcrew_task::{Body, Job};
/// fn timed(body: Body<'_>) {
///     let start = std::time::Instant::now();
///     body.run();
///     println!("took {:?}", start.elapsed());
/// }
/// Job::new(|| println!("working")).around(timed).run();
/// ```
#[must_use = "the task is discarded unless its body is run"]
pub struct Body<'a>(&'a mut dyn FnMut());

impl Body<'_> {
    /// Runs the inner wrappers and the task's closure.
    ///
    /// # Panics
    /// If they do, with the same message. The payload itself is kept for the task's handle.
    pub fn run(self) {
        (self.0)();
    }
}

impl fmt::Debug for Body<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
