//! Results in the order that tasks finish.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use workcrew_sync::{Condvar, Deadline, Mutex};

use crate::cell::Task;
use crate::owner::OwnerId;
use crate::{Executor, Job, Rejected, TaskError, TaskHandle};

/// Submits tasks, and yields their results as they finish.
///
/// Iterating blocks until the next result, and ends when nothing is pending. More can be submitted
/// at any time, also while iterating over `&service`. Dropping it lets its tasks go on.
///
/// ```
/// # use workcrew_task::*;
/// # struct Inline;
/// # impl Executor for Inline {
/// #     fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> { Ok(job.run()) }
/// # }
/// # let pool = Inline;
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

    /// How many results have yet to be taken.
    pub fn pending(&self) -> usize {
        self.tasks.len()
    }
}

impl<T, E: ?Sized> Iterator for &CompletionService<'_, T, E> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tasks.next().map(|finished| finished.result)
    }
}

impl<T, E: ?Sized> Iterator for CompletionService<'_, T, E> {
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tasks.next().map(|finished| finished.result)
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
pub(crate) struct Completions<T>(Arc<Board<T>>);

pub(crate) struct Completed<T> {
    pub(crate) number: usize,
    pub(crate) result: Result<T, TaskError>,
}

struct Board<T> {
    state: Mutex<BoardState<T>>,
    changed: Condvar,
}

struct BoardState<T> {
    pending: BTreeMap<usize, TaskHandle<T>>,
    settled: VecDeque<usize>,
    inserted: usize,
    /// By pool: tasks numbered below this have had their chance to run in place on its workers.
    helped: BTreeMap<OwnerId, usize>,
    sleepers: usize,
}

impl<T> BoardState<T> {
    fn next_to_help(&mut self, pool: OwnerId) -> Option<Task> {
        let helped = self.helped.entry(pool).or_default();
        let (number, handle) = self.pending.range(*helped..).next()?;
        *helped = number + 1;
        Some(handle.task().clone())
    }
}

/// A task's waker: puts its number on the board.
struct Notice<T> {
    board: Arc<Board<T>>,
    number: usize,
}

impl<T> Wake for Notice<T> {
    fn wake(self: Arc<Self>) {
        self.board
            .post(|state| state.settled.push_back(self.number));
    }
}

impl<T> Board<T> {
    fn post<R>(&self, change: impl FnOnce(&mut BoardState<T>) -> R) -> R {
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
        let notice = Arc::new(Notice {
            board: self.0.clone(),
            number,
        });
        if !task.wake_when_done(Waker::from(notice.clone())) {
            notice.wake();
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.state.lock().pending.len()
    }

    /// Waits for the next handle to settle. A worker runs those that wait in its own pool.
    pub(crate) fn next(&self) -> Option<Completed<T>> {
        let pool = OwnerId::of_this_thread();
        let mut state = self.0.state.lock();
        loop {
            if let Some(number) = state.settled.pop_front() {
                let handle = state.pending.remove(&number)?;
                drop(state);
                return Some(Completed {
                    number,
                    result: handle.join(),
                });
            }
            if state.pending.is_empty() {
                return None;
            }
            if let Some(task) = pool.and_then(|pool| state.next_to_help(pool)) {
                drop(state);
                task.help();
                state = self.0.state.lock();
            } else {
                state.sleepers += 1;
                state = self.0.changed.wait(state, Deadline::NEVER);
                state.sleepers -= 1;
            }
        }
    }
}

impl<T> Default for Completions<T> {
    fn default() -> Self {
        let state = BoardState {
            pending: BTreeMap::new(),
            settled: VecDeque::new(),
            inserted: 0,
            helped: BTreeMap::new(),
            sleepers: 0,
        };
        Self(Arc::new(Board {
            state: Mutex::new(state),
            changed: Condvar::default(),
        }))
    }
}

impl<T> Drop for Completions<T> {
    fn drop(&mut self) {
        // The tasks' wakers keep the board alive, so the handles must be let go here.
        let pending = std::mem::take(&mut self.0.state.lock().pending);
        // Newest first: cancelling a running task frees a worker, which must find nothing to start.
        pending.into_values().rev().for_each(drop);
    }
}
