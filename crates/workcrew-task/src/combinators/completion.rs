//! Results in the order that tasks finish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use workcrew_sync::__private::Waiters;
use workcrew_sync::{Deadline, Mutex};

use crate::raw::context::ThreadId;
use crate::wait::{Awaited, Blocker, Kept, Need, block};
use crate::{Executor, Job, Rejected, TaskError, TaskHandle};

/// Submits tasks, and yields their results as they finish.
///
/// Iterating blocks until the next result, and ends when nothing is pending. More can be submitted
/// at any time, also while iterating over `&service`. Dropping it lets its tasks go on.
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let service = CompletionService::new(&pool);
/// for n in 1..=3 {
///     service.submit(move || n * n)?;
/// }
/// assert_eq!(service.sum::<Result<i32, _>>()?, 14);
/// # Ok::<(), TaskError>(())
/// ```
#[doc(alias = "ExecutorCompletionService")]
pub struct CompletionService<'a, T, E: ?Sized = dyn Executor> {
    executor: &'a E,
    tasks: Completions<T>,
}

impl<'a, T: Send + 'static, E: Executor + ?Sized> CompletionService<'a, T, E> {
    /// A service that submits to `executor`.
    pub fn new(executor: &'a E) -> Self {
        Self {
            executor,
            tasks: Completions::default(),
        }
    }

    /// Submits `closure`.
    ///
    /// # Errors
    /// Hands the job back unrun if it is refused. It is then not pending.
    pub fn submit(
        &self,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(), Rejected<Job>> {
        let (job, handle) = Job::with_handle(closure);
        self.executor
            .execute_job(job)
            .map(|()| self.tasks.insert(handle))
    }

    /// The next result, or `None` if none is pending or none comes within `timeout`. Unless
    /// that is `Duration::MAX`, this never runs a task in place.
    ///
    /// ```
    /// use std::time::Duration;
    /// use workcrew_task::*;
    /// let pool = InlineExecutor::new();
    /// let service = CompletionService::new(&pool);
    /// service.submit(|| 42)?;
    /// assert_eq!(service.poll_timeout(Duration::from_secs(60)).transpose()?, Some(42));
    /// # Ok::<(), TaskError>(())
    /// ```
    #[doc(alias = "poll")]
    pub fn poll_timeout(&self, timeout: Duration) -> Option<Result<T, TaskError>> {
        let finished = self.tasks.next(Deadline::after(timeout));
        finished.map(|finished| finished.result)
    }

    /// How many results have yet to be taken.
    pub fn pending(&self) -> usize {
        self.tasks.len()
    }
}

impl<T: Send + 'static, E: ?Sized> Iterator for &CompletionService<'_, T, E> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tasks
            .next(Deadline::NEVER)
            .map(|finished| finished.result)
    }
}

impl<T: Send + 'static, E: ?Sized> Iterator for CompletionService<'_, T, E> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tasks
            .next(Deadline::NEVER)
            .map(|finished| finished.result)
    }
}

impl<T, E: ?Sized> fmt::Debug for CompletionService<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionService")
            .field("pending", &self.tasks.len())
            .finish_non_exhaustive()
    }
}

/// Handles, to be taken as they settle. Each is numbered in order of insertion, from zero.
pub(crate) struct Completions<T>(Arc<Shared<T>>);

pub(crate) struct Completed<T> {
    pub(crate) number: usize,
    pub(crate) result: Result<T, TaskError>,
}

struct Shared<T>(Mutex<State<T>>);

struct State<T> {
    pending: BTreeMap<usize, TaskHandle<T>>,
    settled: VecDeque<usize>,
    inserted: usize,
    threads: Waiters<ThreadId>,
}

/// A task's waker, which lists the task as settled.
struct Notifier<T> {
    shared: Arc<Shared<T>>,
    number: usize,
}

impl<T> Wake for Notifier<T> {
    fn wake(self: Arc<Self>) {
        (self.shared).post(|state| state.settled.push_back(self.number));
    }
}

impl<T> Shared<T> {
    fn post<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.0.lock();
        let result = change(&mut state);
        let wakers = state.threads.take_all();
        drop(state);
        wakers.for_each(Waker::wake);
        result
    }
}

impl<T: Send> Awaited for Shared<T> {
    /// The tasks share one executor, so the first that is in its queue stands for the later ones.
    fn blocker(&self, _: &mut Kept) -> Blocker {
        let (state, mut tasks) = (self.0.lock(), Vec::new());
        for handle in state
            .pending
            .values()
            .take_while(|_| state.settled.is_empty())
        {
            tasks.push(handle.task().clone());
            if !handle.task().state().load().is_claimed() {
                break;
            }
        }
        Blocker::After(tasks)
    }

    fn describe(&self) -> String {
        format!("the first of {} tasks", self.0.lock().pending.len())
    }
}

impl<T> Completions<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.0.lock().pending.len()
    }
}

impl<T: Send + 'static> Completions<T> {
    pub(crate) fn insert(&self, handle: TaskHandle<T>) {
        let task = handle.task().clone();
        let number = self.0.post(|state| {
            state.pending.insert(state.inserted, handle);
            state.inserted += 1;
            state.inserted - 1
        });
        let shared = self.0.clone();
        let notifier = Arc::new(Notifier { shared, number });
        if !task.wake_when_done(Waker::from(notifier.clone())) {
            notifier.wake();
        }
    }

    /// A result that is ready now.
    pub(crate) fn try_next(&self) -> Option<Completed<T>> {
        let mut state = self.0.0.lock();
        let number = state.settled.pop_front()?;
        let handle = state.pending.remove(&number)?;
        drop(state);
        let result = handle.join();
        Some(Completed { number, result })
    }

    /// Waits for the next handle to settle, unless none is pending.
    pub(crate) fn next(&self, deadline: Deadline) -> Option<Completed<T>> {
        let poll = |waker: &Waker| loop {
            if let Some(completed) = self.try_next() {
                return Some(Some(completed));
            }
            let mut state = self.0.0.lock();
            if state.pending.is_empty() {
                return Some(None);
            }
            if state.settled.is_empty() {
                state.threads.insert(ThreadId::current(), waker.clone());
                return None;
            }
        };
        (self.try_next()).or_else(|| block(Need::AnyOf(self.0.clone()), deadline, poll).ok()?)
    }
}

impl<T> Default for Completions<T> {
    fn default() -> Self {
        Self(Arc::new(Shared(Mutex::new(State {
            pending: BTreeMap::new(),
            settled: VecDeque::new(),
            inserted: 0,
            threads: Waiters::default(),
        }))))
    }
}

impl<T> Drop for Completions<T> {
    fn drop(&mut self) {
        // The tasks' wakers keep the shared state alive, so the handles must be let go here.
        let pending = std::mem::take(&mut self.0.0.lock().pending);
        // Newest first: cancelling a running task frees a worker, which must find nothing to start.
        pending.into_values().rev().for_each(drop);
    }
}
