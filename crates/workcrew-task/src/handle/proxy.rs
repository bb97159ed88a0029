//! A handle that stands for one task after another, as those of `flatten` and of a retry do.
//!
//! It is a promise's handle, with a link that names the current task. Joins and cancels follow that
//! link, and each task's callback either moves it on or completes the promise.

use std::sync::Arc;

use workcrew_sync::Mutex;

use super::release_stalled_stages;
use crate::harness::Link;
use crate::raw::Task;
use crate::wait::Blocker;
use crate::{CancelReason, Promise, TaskError, TaskHandle};

/// The right to move such a handle on, and to settle it.
pub(crate) struct Proxy<T> {
    promise: Promise<T>,
    /// The handle's own task.
    task: Task,
    link: Arc<Current>,
}

struct Current(Mutex<State>);

struct State {
    task: Task,
    /// Set once the handle has been cancelled, for the tasks that are yet to come.
    cancelled: Option<CancelReason>,
}

impl<T: Send + 'static> Proxy<T> {
    /// A handle that stands for `first`, until `next` is given its result.
    pub(crate) fn start<U: Send + 'static>(
        first: TaskHandle<U>,
        next: impl FnOnce(Self, U) + Send + 'static,
    ) -> TaskHandle<T> {
        let (promise, mut handle) = TaskHandle::promise();
        handle.cancel_on_drop = first.cancel_on_drop;
        let link = Arc::new(Current(Mutex::new(State {
            task: first.task().clone(),
            cancelled: None,
        })));
        let task = handle.task().clone();
        task.link(link.clone(), 0);
        Self {
            promise,
            task,
            link,
        }
        .after(first, next);
        handle
    }

    /// Has the handle stand for `source` from now on, until `next` is given its value.
    pub(crate) fn follow<U: Send + 'static>(
        self,
        source: TaskHandle<U>,
        next: impl FnOnce(Self, U) + Send + 'static,
    ) {
        // Under one lock, so that a canceller either is seen here or finds the new task.
        let mut state = self.link.0.lock();
        state.task = source.task().clone();
        let cancelled = state.cancelled;
        drop(state);
        if let Some(reason) = cancelled {
            source.task().cancel(reason);
        }
        self.task.wake_threads();
        // A stage after this handle may now hang on a timer or a promise.
        if source.task().state().load().owner().is_none() {
            release_stalled_stages();
        }
        self.after(source, next);
    }

    fn after<U: Send + 'static>(
        self,
        mut source: TaskHandle<U>,
        next: impl FnOnce(Self, U) + Send + 'static,
    ) {
        let task = source.task().clone();
        task.on_settled(move || match source.take_result() {
            Ok(value) => next(self, value),
            Err(error) => self.complete(Err(error)),
        });
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.link.0.lock().cancelled.is_some()
    }

    pub(crate) fn complete(self, result: Result<T, TaskError>) {
        self.promise.complete(result);
    }
}

impl Link for Current {
    fn forward_cancel(&self, _: u64, reason: CancelReason) -> Option<Task> {
        let mut state = self.0.lock();
        state.cancelled.get_or_insert(reason);
        Some(state.task.clone())
    }

    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        Some(Blocker::After(vec![self.0.lock().task.clone()]))
    }

    fn leads_to_pool(&self, _: u64, _: &Task) -> Option<bool> {
        Some(true)
    }
}

impl<T: Send + 'static> TaskHandle<T> {
    /// One handle for a task that returns a handle. It gives the inner result, or the outer error,
    /// and no thread waits in between.
    ///
    /// A join or a cancel acts on whichever of the two is under way, at any depth. If the outer task
    /// is cancelled too late to prevent it, the inner one is cancelled too. The handle cancels on
    /// drop if `outer` did.
    ///
    /// ```
    /// use workcrew_task::{ExecutorExt, InlineExecutor, TaskHandle};
    ///
    /// let (index, store) = (InlineExecutor::new(), InlineExecutor::new());
    /// let outer = index.submit(move || store.submit(|| "the record").unwrap())?;
    /// assert_eq!(TaskHandle::flatten(outer).join()?, "the record");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "thenCompose")]
    pub fn flatten(outer: TaskHandle<Self>) -> Self {
        Proxy::start(outer, |proxy, inner| {
            proxy.follow(inner, |proxy, value| proxy.complete(Ok(value)));
        })
    }
}
