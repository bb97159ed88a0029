//! Streaming inputs through an executor, a window at a time.

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::Deadline;

use super::completion::Completions;
use crate::harness::{self, Admit};
use crate::raw::ClosureName;
use crate::wait::takes_part;
use crate::{Executor, Job, RejectReason, Scope, TaskError, TaskHandle};

/// The inputs, and the tasks whose results have not been taken. The fields are dropped in order.
struct Window<I, F, T, O> {
    inputs: Fuse<I>,
    function: Arc<F>,
    size: usize,
    /// Pulled from the input and not accepted yet.
    held: Option<Held<T>>,
    shut_down: bool,
    outstanding: O,
}

enum Held<T> {
    /// To be tried again once one of our own tasks has made room.
    Retry(Job, TaskHandle<T>),
    /// To be reported once the results before it have been.
    Failed(RejectReason),
}

impl<I: Iterator, F, T, O: Outstanding<T>> Window<I, F, T, O> {
    fn new(inputs: I, size: usize, function: F) -> Self {
        Self {
            inputs: inputs.fuse(),
            function: Arc::new(function),
            size: size.max(1),
            held: None,
            shut_down: false,
            outstanding: O::default(),
        }
    }

    /// Fills the window with jobs from `make_job`, and gives the next result.
    fn next(
        &mut self,
        executor: &(impl Executor + ?Sized),
        make_job: impl Fn(Arc<F>, I::Item) -> (Job, TaskHandle<T>),
    ) -> Option<Result<T, TaskError>> {
        while !self.shut_down && self.outstanding.count() < self.size {
            if let Some(result) = self.outstanding.ready_result() {
                return Some(result);
            }
            let (job, handle) = match self.held.take() {
                Some(Held::Retry(job, handle)) => (job, handle),
                Some(Held::Failed(reason)) => return Some(Err(TaskError::Rejected(reason))),
                None => match self.inputs.next() {
                    Some(input) => make_job(self.function.clone(), input),
                    None => break,
                },
            };
            // A task that its scope has cancelled needs no room.
            let sent = (!job.is_cancelled()).then(|| match self.outstanding.count() {
                0 => executor.execute_job(job),
                _ => harness::submit(executor, job, Admit::Retry),
            });
            let Some(Err(rejected)) = sent else {
                self.outstanding.add(handle.cancel_on_drop());
                continue;
            };
            self.shut_down = rejected.reason() == RejectReason::Shutdown;
            self.held = Some(if self.shut_down || self.outstanding.count() == 0 {
                Held::Failed(rejected.reason())
            } else {
                Held::Retry(rejected.into_task(), handle)
            });
            break;
        }
        (self.outstanding.next_result()).or_else(|| match self.held.take()? {
            Held::Failed(reason) => Some(Err(TaskError::Rejected(reason))),
            Held::Retry(..) => unreachable!("a retry is held only while tasks are outstanding"),
        })
    }
}

/// Tasks whose results have not been taken.
trait Outstanding<T>: Default {
    fn count(&self) -> usize;
    fn add(&mut self, handle: TaskHandle<T>);
    /// The next result, if it is ready. It must not wait for more input to be pulled.
    fn ready_result(&mut self) -> Option<Result<T, TaskError>>;
    fn next_result(&mut self) -> Option<Result<T, TaskError>>;
}

/// Newest first, which is the order to cancel in: cancelling a running task frees a worker, which
/// must find nothing to start.
struct InOrder<T>(VecDeque<TaskHandle<T>>);

impl<T> InOrder<T> {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Outstanding<T> for InOrder<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn add(&mut self, handle: TaskHandle<T>) {
        self.0.push_front(handle);
    }

    fn ready_result(&mut self) -> Option<Result<T, TaskError>> {
        let is_ready = self.0.back().is_some_and(TaskHandle::is_finished);
        is_ready.then(|| self.next_result())?
    }

    fn next_result(&mut self) -> Option<Result<T, TaskError>> {
        // Sleeping on a later task first saves a wake-up for each one before it. A thread that
        // might have to run the tasks itself would only lose the time.
        if self.0.len() >= 16 && !self.0.back()?.is_finished() && !takes_part() {
            self.0[self.0.len() / 4].wait_timeout(Duration::from_millis(1));
        }
        self.0.pop_back().map(TaskHandle::join)
    }
}

impl<T: Send + 'static> Outstanding<T> for Completions<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn add(&mut self, handle: TaskHandle<T>) {
        self.insert(handle);
    }

    fn ready_result(&mut self) -> Option<Result<T, TaskError>> {
        self.try_next().map(|finished| finished.result)
    }

    fn next_result(&mut self) -> Option<Result<T, TaskError>> {
        self.next(Deadline::NEVER).map(|finished| finished.result)
    }
}

/// Results in input order, from [`ExecutorExt::map`](crate::ExecutorExt::map).
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let mut lengths = pool.map(["one", "three"], 8, str::len);
/// assert_eq!(lengths.next().transpose()?, Some(3));
/// # Ok::<(), TaskError>(())
/// ```
#[must_use = "nothing runs until it is iterated"]
pub struct Map<'a, E: ?Sized, I, F, T> {
    executor: &'a E,
    window: Window<I, F, T, InOrder<T>>,
}

/// Results as they finish, from [`ExecutorExt::map_unordered`](crate::ExecutorExt::map_unordered).
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let lengths = pool.map_unordered(["one", "three"], 8, str::len);
/// assert_eq!(lengths.sum::<Result<usize, _>>()?, 8);
/// # Ok::<(), TaskError>(())
/// ```
#[must_use = "nothing runs until it is iterated"]
pub struct MapUnordered<'a, E: ?Sized, I, F, T> {
    executor: &'a E,
    window: Window<I, F, T, Completions<T>>,
}

macro_rules! mapping_iterators {
    ($($name:ident),*) => {$(
        impl<'a, E: ?Sized, I: Iterator, F, T: Send + 'static> $name<'a, E, I, F, T> {
            pub(crate) fn new(executor: &'a E, inputs: I, window: usize, function: F) -> Self {
                Self { executor, window: Window::new(inputs, window, function) }
            }
        }

        impl<E, I, F, T> Iterator for $name<'_, E, I, F, T>
        where
            E: Executor + ?Sized,
            I: Iterator<Item: Send + 'static>,
            F: Fn(I::Item) -> T + Send + Sync + 'static,
            T: Send + 'static,
        {
            type Item = Result<T, TaskError>;

            fn next(&mut self) -> Option<Self::Item> {
                self.window.next(self.executor, |function, input| {
                    Job::named(move || function(input), ClosureName::of::<F>())
                })
            }
        }

        impl<E: ?Sized, I, F, T> FusedIterator for $name<'_, E, I, F, T> where Self: Iterator {}

        impl<E: ?Sized, I, F, T> fmt::Debug for $name<'_, E, I, F, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("window", &self.window.size)
                    .field("outstanding", &self.window.outstanding.len())
                    .finish_non_exhaustive()
            }
        }
    )*};
}

mapping_iterators!(Map, MapUnordered);

/// Results in input order, from [`Scope::map`].
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let lines = [String::from(" one "), String::from("two ")];
/// let trimmed: Result<Vec<&str>, _> =
///     pool.scope(|scope| scope.map(&lines, 16, |line| line.trim()).collect());
/// assert_eq!(trimmed?, ["one", "two"]);
/// # Ok::<(), TaskError>(())
/// ```
#[must_use = "nothing runs until it is iterated"]
pub struct ScopedMap<'scope, 'env, I, F, T> {
    scope: &'scope Scope<'scope, 'env>,
    window: Window<I, F, T, InOrder<T>>,
}

impl<'scope, 'env, I: Iterator, F, T> ScopedMap<'scope, 'env, I, F, T> {
    pub(super) fn new(
        scope: &'scope Scope<'scope, 'env>,
        inputs: I,
        size: usize,
        function: F,
    ) -> Self {
        let window = Window::new(inputs, size, function);
        Self { scope, window }
    }
}

impl<'scope, I, F, T> Iterator for ScopedMap<'scope, '_, I, F, T>
where
    I: Iterator<Item: Send + 'scope>,
    F: Fn(I::Item) -> T + Send + Sync + 'scope,
    T: Send + 'scope,
{
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        let scope = self.scope;
        self.window.next(scope.executor, |function, input| {
            Job::handled(scope.new_task(move || function(input), ClosureName::of::<F>(), ()))
        })
    }
}

impl<I, F, T> FusedIterator for ScopedMap<'_, '_, I, F, T> where Self: Iterator {}

impl<I, F, T> fmt::Debug for ScopedMap<'_, '_, I, F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedMap")
            .field("window", &self.window.size)
            .finish_non_exhaustive()
    }
}
