//! Tasks that borrow from the caller.
//!
//! The scope keeps its own reference to each task, and trusts no executor: it waits on the tasks'
//! state words, not on anything a job must do. A task is done only after its closure is gone, and
//! once all are done the scope drops the results that are left, even those of forgotten handles.
//! A job that outlives the scope is a husk, which holds nothing.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use workcrew_sync::{Mutex, discard};

use crate::cell::{Task, Typed};
use crate::state::Audience;
use crate::{CancelOutcome, Executor, Job, Panic, TaskError, TaskHandle};

/// Submits tasks that borrow, from [`ExecutorExt::scope`](crate::ExecutorExt::scope).
pub struct Scope<'scope, 'env: 'scope> {
    executor: &'scope dyn Executor,
    tasks: Mutex<Vec<Task>>,
    /// Both invariant, as in `std::thread::Scope`: a shorter `'scope` would let a task borrow
    /// something that ends before the wait.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

pub(crate) fn run<'env, R>(
    executor: &dyn Executor,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> R {
    let scope = Scope {
        executor,
        tasks: Mutex::default(),
        scope: PhantomData,
        env: PhantomData,
    };
    let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let guard = AbortOnUnwind;
    let unjoined = scope.finish();
    std::mem::forget(guard);
    match (result, unjoined) {
        (Ok(value), None) => value,
        (Ok(value), Some(panic)) => {
            discard(value);
            resume_unwind(panic.into_payload())
        }
        (Err(payload), unjoined) => {
            discard(unjoined);
            resume_unwind(payload)
        }
    }
}

/// The wait contains every panic of user code that it knows of. Should one still get out, say from
/// a `tracing` subscriber, unwinding would free what running tasks borrow.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Submits `closure` with no handle. If it panics, the scope does.
    ///
    /// A discarding policy or `shutdown_now` may drop it unrun, and nobody is told. Where that can
    /// happen, use [`submit`](Self::submit) and join.
    ///
    /// # Errors
    /// If the executor refuses. The closure has then been dropped.
    pub fn execute(&'scope self, closure: impl FnOnce() + Send + 'scope) -> Result<(), TaskError> {
        self.submit(closure).map(drop)
    }

    /// Submits `closure`, and returns a handle to its result.
    ///
    /// # Errors
    /// If the executor refuses. The closure has then been dropped.
    pub fn submit<T, F>(&'scope self, closure: F) -> Result<ScopedHandle<'scope, T>, TaskError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        // SAFETY: the task is listed before anyone else can reach it. This call is inside the
        // scope's body, one of its unfinished tasks or a destructor that `finish` runs, so `finish`
        // will find it, wait for it and reap it, all before `'scope` ends.
        let typed = unsafe { Typed::borrowing(closure, Audience::Scope, None) };
        self.list(typed.task().clone());
        let (job, handle) = Job::handled(typed);
        let handle = ScopedHandle {
            handle,
            scope: PhantomData,
        };
        if let Err(rejected) = self.executor.execute_job(job) {
            let error = TaskError::Rejected(rejected.reason());
            // The job handed back need not be ours.
            handle.cancel();
            drop(rejected);
            return Err(error);
        }
        Ok(handle)
    }

    fn list(&self, task: Task) {
        let mut tasks = self.tasks.lock();
        if tasks.len() == tasks.capacity() {
            // Whoever took a result is still inside the body or an unfinished task, so the scope
            // outlasts that result without this entry.
            tasks.retain(|task| !task.state.load().is_taken());
            let kept = tasks.len();
            tasks.reserve(kept);
        }
        tasks.push(task);
    }

    /// Waits for every task and drops every result. Returns the first panic that nobody joined.
    fn finish(&self) -> Option<Panic> {
        let mut first_panic = None;
        let mut done = Vec::new();
        loop {
            let batch = std::mem::take(&mut *self.tasks.lock());
            if batch.is_empty() && done.is_empty() {
                return first_panic;
            }
            if batch.is_empty() {
                // Only now can no running task want these. Their destructors may add tasks.
                for panic in done.drain(..).filter_map(|task: Task| task.reap()) {
                    match first_panic {
                        None => first_panic = Some(panic),
                        Some(_) => discard(panic),
                    }
                }
            }
            // A running task may be waiting for a later one, so start them all before blocking.
            for task in &batch {
                task.help();
            }
            for task in batch {
                task.join();
                if !task.state.load().is_taken() {
                    done.push(task);
                }
            }
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// The result of a task in a [`Scope`]. If it is never joined, the scope resumes the task's panic.
pub struct ScopedHandle<'scope, T> {
    handle: TaskHandle<T>,
    scope: PhantomData<&'scope ()>,
}

impl<T> ScopedHandle<'_, T> {
    /// As [`TaskHandle::join`].
    ///
    /// # Errors
    /// Says why the task gave no result.
    pub fn join(self) -> Result<T, TaskError> {
        self.handle.join()
    }

    /// As [`TaskHandle::wait_timeout`].
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.handle.wait_timeout(timeout)
    }

    /// As [`TaskHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// As [`TaskHandle::cancel`].
    pub fn cancel(&self) -> CancelOutcome {
        self.handle.cancel()
    }

    /// Runs the task in place, if `join` would.
    pub(crate) fn help(&self) {
        self.handle.task().help();
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScopedHandle").field(&self.handle).finish()
    }
}
