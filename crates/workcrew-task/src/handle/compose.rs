//! Continuations: what happens once a handle settles.
//!
//! A later stage is an ordinary task whose closure owns the handles of the stages before it, set to
//! cancel on drop. So cancelling the later stage, which drops its closure, cancels them too.

use std::sync::Arc;

use workcrew_sync::{Mutex, drop_contained};

use super::stage::Stage;
use crate::harness::{HeldJob, Link};
use crate::raw::{ClosureName, Task};
use crate::wait::Blocker;
use crate::{Executor, Job, TaskError, TaskHandle};

impl<T: Send + 'static> TaskHandle<T> {
    /// Gives the result to `callback`: on the thread that settles the handle, or now if it has
    /// settled. This disarms [`cancel_on_drop`](Self::cancel_on_drop).
    ///
    /// A worker takes no other task until the callback returns, and its pool is not idle. A panic
    /// in the callback is contained.
    ///
    /// ```
    /// use workcrew_task::*;
    /// let pool = InlineExecutor::new();
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// pool.submit(|| 6 * 7)?.on_done(move |result| _ = sender.send(result));
    /// assert_eq!(receiver.recv().unwrap()?, 42);
    /// # Ok::<(), TaskError>(())
    /// ```
    #[doc(alias = "whenComplete")]
    pub fn on_done(mut self, callback: impl FnOnce(Result<T, TaskError>) + Send + 'static) {
        self.cancel_on_drop = false;
        let task = self.task().clone();
        task.on_settled(crate::trace::in_this_span(move || {
            callback(self.take_result())
        }));
    }

    /// Submits `function` to `executor` once this task has a value. An error is passed on instead,
    /// and so is a refusal. Cancelling the new handle cancels this task too.
    ///
    /// If the executor is full, its policy is asked. Where that would block or run on the caller,
    /// the worker that ran this task waits for room, which slows its pool down. On any other thread,
    /// and for the pool that ran this task, the stage is queued over capacity.
    ///
    /// If the executor shuts down after this call, it still takes the stage, provided that the
    /// tasks before it are queued or running in a pool or a lane.
    ///
    /// ```
    /// use workcrew_task::*;
    /// # let (io, cpu) = (InlineExecutor::new(), InlineExecutor::new());
    /// let words = io.submit(|| "a b c")?.then_on(cpu, |text| text.split(' ').count());
    /// assert_eq!(words.join()?, 3);
    /// # Ok::<(), TaskError>(())
    /// ```
    #[doc(alias = "thenApplyAsync")]
    pub fn then_on<U, F>(mut self, executor: impl Executor + 'static, function: F) -> TaskHandle<U>
    where
        F: FnOnce(T) -> U + Send + 'static,
        U: Send + 'static,
    {
        let cancel_on_drop = std::mem::replace(&mut self.cancel_on_drop, true);
        let source = self.task().clone();
        // The source is cancelled first, since the function's destructor may wait for its worker.
        let in_drop_order = (self, function);
        let stage = move || {
            let (mut source, function) = { in_drop_order };
            function(source.take_value())
        };
        let (mut job, mut handle) = Job::named(stage, ClosureName::of::<F>());
        handle.cancel_on_drop = cancel_on_drop;
        let stage = Stage::attach(handle.task(), source.clone(), &executor);
        if let Some(backend) = executor.__backend() {
            job = backend.decorate(job);
        }
        source.on_settled(move || stage.submit(job, &executor));
        handle
    }

    /// One handle for all the values, in input order. The first error is its result instead, and
    /// cancels the other tasks. Cancelling it cancels them all.
    ///
    /// It cancels on drop if any of `handles` did.
    ///
    /// ```
    /// use workcrew_task::*;
    /// let pool = InlineExecutor::new();
    /// let squares = TaskHandle::all([pool.submit(|| 2 * 2)?, pool.submit(|| 3 * 3)?]);
    /// assert_eq!(squares.join()?, [4, 9]);
    /// # Ok::<(), TaskError>(())
    /// ```
    #[doc(alias = "allOf")]
    pub fn all(handles: impl IntoIterator<Item = Self>) -> TaskHandle<Vec<T>> {
        // Newest first, which is the order to cancel in: cancelling a running task frees a worker,
        // which must find none of the others left to start.
        let mut handles: Vec<_> = handles.into_iter().collect();
        handles.reverse();
        let cancel_on_drop = handles.iter().any(|handle| handle.cancel_on_drop);
        handles
            .iter_mut()
            .for_each(|handle| handle.cancel_on_drop = true);
        let sources: Vec<_> = handles.iter().map(|it| it.task().clone()).collect();

        let gather = move || handles.iter_mut().rev().map(Self::take_value).collect();
        let (job, mut handle) = Job::with_handle(gather);
        handle.cancel_on_drop = cancel_on_drop;
        handle.task().link(Arc::new(Sources(sources.clone())), 0);
        let all = Arc::new(Mutex::new(All {
            job: Some(job),
            unsettled: sources.len() + 1,
        }));
        for source in sources.into_iter().rev() {
            let all = all.clone();
            source
                .clone()
                .on_settled(move || All::count(&all, Some(&source)));
        }
        All::count(&all, None);
        handle
    }

    /// The value of a task that is known to have one.
    fn take_value(&mut self) -> T {
        let value = self.take_result().ok();
        value.expect("a stage runs only when the one before has a value")
    }
}

/// The error of a task that is done, unless it has a value for the next stage.
pub(super) fn take_error(source: &Task) -> Option<TaskError> {
    let state = source.state().load();
    // An `.await` may have taken the value before the handle was given a continuation.
    (state.has_failed() || state.is_taken()).then(|| source.reap().unwrap_or(TaskError::Discarded))
}

/// The tasks that the handle from [`TaskHandle::all`] comes after, newest first.
struct Sources(Vec<Task>);

impl Link for Sources {
    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        let mut unfinished = Vec::new();
        for source in self.0.iter().rev() {
            match source.state().load() {
                // That decides the outcome, as soon as its callback has run.
                state if state.has_failed() => return Some(Blocker::After(vec![source.clone()])),
                state if state.is_done() => {}
                _ => unfinished.push(source.clone()),
            }
        }
        Some(Blocker::After(unfinished))
    }

    fn leads_to_pool(&self, _: u64, _: &Task) -> Option<bool> {
        Some(true)
    }
}

/// The progress of [`TaskHandle::all`].
struct All {
    /// Running it gathers the values. It is `None` once the outcome is known.
    job: Option<Job>,
    /// The sources that have not settled, and one more until all have been given their callback.
    unsettled: usize,
}

impl All {
    fn count(all: &Mutex<Self>, source: Option<&Task>) {
        let error = source.and_then(take_error);
        let mut all = all.lock();
        all.unsettled -= 1;
        let is_decided = error.is_some() || all.unsettled == 0;
        let job = all.job.take_if(|_| is_decided);
        drop(all);
        match (job, error) {
            (Some(job), Some(error)) => job.abandon(error),
            (Some(job), None) => job.run(),
            (None, error) => drop_contained(error),
        }
    }
}
