//! Results in the order that tasks finish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use workcrew_sync::{Condvar, Deadline, Mutex};

use crate::raw::Task;
use crate::seam::{self, Backoff, Helped, Urgency};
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

impl<T, E: ?Sized> Iterator for &CompletionService<'_, T, E> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tasks
            .next(Deadline::NEVER)
            .map(|finished| finished.result)
    }
}

impl<T, E: ?Sized> Iterator for CompletionService<'_, T, E> {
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

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    pending: BTreeMap<usize, TaskHandle<T>>,
    settled: VecDeque<usize>,
    inserted: usize,
    backoff: Backoff,
    /// Set after a look that found no task to run, to when the next look is due.
    next_look: Option<Deadline>,
    sleepers: usize,
}

/// A task's waker, which lists the task as settled.
struct Notifier<T> {
    shared: Arc<Shared<T>>,
    number: usize,
}

impl<T> Wake for Notifier<T> {
    fn wake(self: Arc<Self>) {
        self.shared
            .post(|state| state.settled.push_back(self.number));
    }
}

impl<T> Shared<T> {
    fn post<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let watched = state.sleepers > 0;
        drop(state);
        if watched {
            self.changed.notify_all();
        }
        result
    }
}

impl<T> Completions<T> {
    pub(crate) fn insert(&self, handle: TaskHandle<T>)
    where
        T: 'static,
    {
        let task = handle.task().clone();
        let number = self.0.post(|state| {
            state.pending.insert(state.inserted, handle);
            state.inserted += 1;
            state.inserted - 1
        });
        let notifier = Arc::new(Notifier {
            shared: self.0.clone(),
            number,
        });
        if !task.wake_when_done(Waker::from(notifier.clone())) {
            notifier.wake();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.state.lock().pending.len()
    }

    /// A result that is ready now.
    pub(crate) fn try_next(&self) -> Option<Completed<T>> {
        let mut state = self.0.state.lock();
        let number = state.settled.pop_front()?;
        let handle = state.pending.remove(&number)?;
        drop(state);
        let result = handle.join();
        Some(Completed { number, result })
    }

    /// Waits for the next handle to settle. With no deadline, this thread runs a task itself
    /// whenever nobody else can.
    pub(crate) fn next(&self, deadline: Deadline) -> Option<Completed<T>> {
        let helps = deadline == Deadline::NEVER && seam::can_help();
        loop {
            if let Some(completed) = self.try_next() {
                return Some(completed);
            }
            seam::run_deferred();
            let wake_at = if helps { self.help() } else { Some(deadline) };
            let mut state = self.0.state.lock();
            if state.pending.is_empty() || state.settled.is_empty() && deadline.has_passed() {
                return None;
            }
            if let Some(wake_at) = wake_at.filter(|_| state.settled.is_empty()) {
                state.sleepers += 1;
                state = self.0.changed.wait(state, wake_at);
                state.sleepers -= 1;
            }
        }
    }

    /// Runs one unstarted task if nobody else can, or else says when to try again.
    fn help(&self) -> Option<Deadline> {
        let next_look = self.0.state.lock().next_look;
        if next_look.is_some_and(|next_look| !next_look.has_passed()) {
            return next_look;
        }
        let mut from = 0;
        while let Some(task) = self.next_unstarted(&mut from) {
            if seam::help(&task, Urgency::LastResort) == Helped::Progress {
                let mut state = self.0.state.lock();
                (state.backoff, state.next_look) = (Backoff::default(), None);
                return None;
            }
        }
        // Even if all have started, another thread may submit more meanwhile.
        let mut backoff = self.0.state.lock().backoff;
        let next_look = Some(backoff.next());
        let mut state = self.0.state.lock();
        (state.backoff, state.next_look) = (backoff, next_look);
        next_look
    }

    fn next_unstarted(&self, from: &mut usize) -> Option<Task> {
        let state = self.0.state.lock();
        let mut later = state.pending.range(*from..);
        let (number, handle) = later.find(|(_, it)| !it.task().state().load().is_claimed())?;
        *from = number + 1;
        Some(handle.task().clone())
    }
}

impl<T> Default for Completions<T> {
    fn default() -> Self {
        let state = State {
            pending: BTreeMap::new(),
            settled: VecDeque::new(),
            inserted: 0,
            backoff: Backoff::default(),
            next_look: None,
            sleepers: 0,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Condvar::default(),
        }))
    }
}

impl<T> Drop for Completions<T> {
    fn drop(&mut self) {
        // The tasks' wakers keep the shared state alive, so the handles must be let go here.
        let pending = std::mem::take(&mut self.0.state.lock().pending);
        // Newest first: cancelling a running task frees a worker, which must find nothing to start.
        pending.into_values().rev().for_each(drop);
    }
}
