//! What can be done in a scope, and with its tasks.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use crate::harness::{self, Admit, HeldJob};
use crate::job::{Settings, task_options};
use crate::raw::{ClosureName, Task, Typed};
use crate::{CancelOutcome, CancelReason, Job, Scope, ScopedMap, TaskError, TaskHandle};

impl<'scope, 'env> Scope<'scope, 'env> {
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
        self.send(
            self.new_task(closure, ClosureName::of::<F>(), ()),
            Admit::Policy,
        )
    }

    /// Starts a submission with a name, a priority, time limits or a parent token.
    pub fn task(&'scope self) -> ScopedTaskBuilder<'scope, 'env> {
        ScopedTaskBuilder {
            scope: self,
            settings: Settings::default(),
        }
    }

    /// As [`ExecutorExt::map`](crate::ExecutorExt::map), but the inputs, the function and the
    /// results may borrow.
    pub fn map<T, I, F>(
        &'scope self,
        inputs: I,
        window: usize,
        function: F,
    ) -> ScopedMap<'scope, 'env, I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'scope>,
        F: Fn(I::Item) -> T + Send + Sync + 'scope,
        T: Send + 'scope,
    {
        ScopedMap::new(self, inputs.into_iter(), window, function)
    }

    /// Cancels every task of the scope, also those submitted later. Any of its tasks may call this.
    ///
    /// ```
    /// use workcrew_task::*;
    /// let pool = InlineExecutor::new();
    /// let late = pool.scope(|scope| {
    ///     scope.cancel();
    ///     scope.submit(|| "never")?.join()
    /// });
    /// assert!(matches!(late, Err(TaskError::Cancelled)));
    /// ```
    pub fn cancel(&self) {
        self.tasks.cancel(CancelReason::Requested);
    }

    pub(super) fn send<T>(
        &'scope self,
        typed: Typed<T>,
        how: Admit,
    ) -> Result<ScopedHandle<'scope, T>, TaskError> {
        let (job, handle) = Job::handled(typed);
        let sent = match how {
            _ if job.is_cancelled() => Ok(()),
            Admit::Policy => self.executor.execute_job(job),
            _ => harness::submit(self.executor, job, how),
        };
        if let Err(rejected) = sent {
            let reason = rejected.reason();
            rejected.into_task().abandon(TaskError::Rejected(reason));
            // The job handed back need not have been ours.
            handle.cancel();
            return Err(TaskError::Rejected(reason));
        }
        let scope = PhantomData;
        Ok(ScopedHandle { handle, scope })
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// Options for one task of a scope, from [`Scope::task`]. After a refusal the closure is dropped.
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let mut total = 0;
/// pool.scope(|scope| scope.task().name("add").execute(|| total += 1))?;
/// assert_eq!(total, 1);
/// # Ok::<(), TaskError>(())
/// ```
#[derive(Debug)]
#[must_use = "nothing runs until `execute` or `submit`"]
pub struct ScopedTaskBuilder<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    settings: Settings,
}

impl<'scope> ScopedTaskBuilder<'scope, '_> {
    task_options!();

    /// As [`Scope::execute`].
    ///
    /// # Errors
    /// If the executor refuses.
    pub fn execute(self, closure: impl FnOnce() + Send + 'scope) -> Result<(), TaskError> {
        self.submit(closure).map(drop)
    }

    /// As [`Scope::submit`].
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.scope(|scope| scope.task().tag(7).submit(|| 42)?.join())?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the executor refuses.
    pub fn submit<T, F>(self, closure: F) -> Result<ScopedHandle<'scope, T>, TaskError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        self.send(closure, Admit::Policy)
    }

    /// As [`execute`](Self::execute), but the executor's policy is not asked.
    ///
    /// # Errors
    /// If the executor refuses.
    pub fn try_execute(self, closure: impl FnOnce() + Send + 'scope) -> Result<(), TaskError> {
        self.try_submit(closure).map(drop)
    }

    /// As [`submit`](Self::submit), but the executor's policy is not asked.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor};
    ///
    /// let pool = InlineExecutor::new();
    /// assert_eq!(pool.scope(|scope| scope.task().try_submit(|| 42)?.join())?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the executor refuses.
    pub fn try_submit<T, F>(self, closure: F) -> Result<ScopedHandle<'scope, T>, TaskError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        self.send(closure, Admit::Try)
    }

    fn send<T, F>(mut self, closure: F, how: Admit) -> Result<ScopedHandle<'scope, T>, TaskError>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let options = self.settings.take_options();
        let typed = self
            .scope
            .new_task(closure, ClosureName::of::<F>(), options);
        self.settings.link_parents(typed.task());
        self.scope.send(typed, how)
    }
}

/// The result of a task in a [`Scope`]. If it is never joined, the scope resumes the task's panic.
///
/// ```
/// use workcrew_task::{ExecutorExt, InlineExecutor};
///
/// let pool = InlineExecutor::new();
/// let text = String::from(" borrowed ");
/// let trimmed = pool.scope(|scope| scope.submit(|| text.trim())?.join())?;
/// assert_eq!(trimmed, "borrowed");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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

    pub(super) fn task(&self) -> &Task {
        self.handle.task()
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScopedHandle").field(&self.handle).finish()
    }
}
