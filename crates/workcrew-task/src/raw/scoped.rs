//! Tasks that borrow from the caller.
//!
//! The scope keeps its own reference to each task, and trusts no executor: it waits on the tasks'
//! state words, not on anything a job must do. A task is done only after its closure is gone, and
//! once all are done the scope drops the results that are left, even those of forgotten handles.
//! A job that outlives the scope is a tombstone, which holds nothing.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use workcrew_sync::{Mutex, drop_contained};

use super::{ClosureName, ResultFor, Task, Typed};
use crate::job::Annex;
use crate::wait::join_all;
use crate::{CancelReason, Executor, TaskError};

/// Submits tasks that borrow, from [`ExecutorExt::scope`](crate::ExecutorExt::scope).
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let words = ["borrowed", "not", "moved"];
/// let letters = pool.scope(|scope| scope.submit(|| words.concat().len())?.join())?;
/// assert_eq!(letters, 16);
/// # Ok::<(), TaskError>(())
/// ```
#[doc(alias = "StructuredTaskScope")]
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) executor: &'scope dyn Executor,
    pub(crate) tasks: Arc<ScopedTasks>,
    /// Both invariant, as in `std::thread::Scope`: a shorter `'scope` would let a task borrow
    /// something that ends before the wait.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// The tasks of one scope.
#[derive(Default)]
pub(crate) struct ScopedTasks(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    /// The tasks that the scope is waiting for now. They are older than those in `fresh`.
    awaited: Arc<Vec<Task>>,
    fresh: Vec<Task>,
    cancelled: Option<CancelReason>,
}

pub(crate) fn run<'env, R>(
    executor: &dyn Executor,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> R {
    let scope = Scope {
        executor,
        tasks: Arc::default(),
        scope: PhantomData,
        env: PhantomData,
    };
    let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let guard = AbortOnUnwind;
    let unjoined = scope.tasks.finish();
    std::mem::forget(guard);
    match (result, unjoined) {
        (Ok(value), None) => value,
        (Ok(value), Some(error)) => {
            drop_contained(value);
            match error {
                TaskError::Panicked(panic) => resume_unwind(panic.into_payload()),
                // To return would pass the task's work off as done.
                _ => panic!("deadlock: a task of this scope could never start"),
            }
        }
        (Err(payload), unjoined) => {
            drop_contained(unjoined);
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
    /// A task that the scope will wait for. If the scope has been cancelled, so is the task.
    pub(crate) fn new_task<T: Send + 'scope>(
        &'scope self,
        closure: impl FnOnce() -> T + Send + 'scope,
        name: ClosureName,
        options: impl Annex,
    ) -> Typed<T> {
        // SAFETY: the task is listed before anyone else can reach it. This call is inside the
        // scope's body, one of its unfinished tasks or a destructor that `finish` runs, so `finish`
        // will find it, wait for it and reap it, all before `'scope` ends.
        let mut typed = unsafe { Typed::borrowing(closure, name, ResultFor::Scope, options) };
        if let Some(reason) = self.tasks.list(typed.share()) {
            typed.task().cancel(reason);
        }
        typed
    }
}

impl ScopedTasks {
    /// Lists the task, and returns why the scope has been cancelled if it has.
    fn list(&self, task: Task) -> Option<CancelReason> {
        let mut lists = self.0.lock();
        let fresh = &mut lists.fresh;
        if fresh.len() == fresh.capacity() {
            // Whoever took a result is still inside the body or an unfinished task, so the scope
            // outlasts that result without this entry.
            fresh.retain(|task| !is_finished_with(task));
            fresh.reserve(fresh.len());
        }
        fresh.push(task);
        lists.cancelled
    }

    /// Cancels every task, later ones too.
    pub(crate) fn cancel(&self, reason: CancelReason) {
        let mut lists = self.0.lock();
        if lists.cancelled.is_some() {
            return;
        }
        lists.cancelled = Some(reason);
        let (awaited, fresh) = (lists.awaited.clone(), lists.fresh.clone());
        drop(lists);
        Task::cancel_all(awaited.iter().chain(&fresh), reason);
    }

    /// Waits for every task and drops every result. Returns the first panic or deadlock that nobody
    /// joined.
    fn finish(&self) -> Option<TaskError> {
        let mut first_failure = None;
        let mut done = Vec::<Task>::new();
        loop {
            let mut lists = self.0.lock();
            let batch = Arc::new(std::mem::take(&mut lists.fresh));
            lists.awaited = batch.clone();
            drop(lists);
            if batch.is_empty() && done.is_empty() {
                return first_failure;
            }
            if batch.is_empty() {
                // Only now can no running task want these. Their destructors may add tasks.
                for error in done.drain(..).filter_map(|task| task.reap()) {
                    match error {
                        TaskError::Panicked(_) | TaskError::Deadlock if first_failure.is_none() => {
                            first_failure = Some(error);
                        }
                        error => drop_contained(error),
                    }
                }
            }
            join_all(&batch);
            for task in batch.iter().filter(|task| !is_finished_with(task)) {
                // Borrows rest on this, so it takes nobody's word for it.
                assert!(task.state().load().is_done());
                done.push(task.clone());
            }
        }
    }
}

fn is_finished_with(task: &Task) -> bool {
    let state = task.state().load();
    state.is_done() && state.is_taken()
}
