//! Streaming inputs through an executor, a window at a time.

use std::collections::VecDeque;
use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;

use crate::completion::Completions;
use crate::{Executor, Job, RejectReason, TaskError, TaskHandle};

/// Turns inputs into tasks, and deals with refusals.
struct Feed<'a, E: ?Sized, I, F, T> {
    executor: &'a E,
    inputs: Fuse<I>,
    function: Arc<F>,
    window: usize,
    /// Pulled from the input and not accepted yet.
    held: Option<Held<T>>,
    shut_down: bool,
}

enum Held<T> {
    /// To be tried again once one of our own tasks has made room.
    Retry(Job, TaskHandle<T>),
    /// To be reported once the results before it have been.
    Failed(RejectReason),
}

impl<'a, E, I, F, T> Feed<'a, E, I, F, T>
where
    E: Executor + ?Sized,
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    fn new(executor: &'a E, inputs: I, window: usize, function: F) -> Self {
        let (inputs, function, window) = (inputs.fuse(), Arc::new(function), window.max(1));
        Self {
            executor,
            inputs,
            function,
            window,
            held: None,
            shut_down: false,
        }
    }

    /// Submits one more task, if the window and the executor allow.
    fn submit_next(&mut self, outstanding: usize) -> Option<TaskHandle<T>> {
        if self.shut_down || outstanding >= self.window {
            return None;
        }
        let (job, handle) = match self.held.take() {
            Some(Held::Retry(job, handle)) => (job, handle),
            Some(failed) => {
                self.held = Some(failed);
                return None;
            }
            None => {
                let (input, function) = (self.inputs.next()?, self.function.clone());
                Job::with_handle(move || function(input))
            }
        };
        let Err(rejected) = self.executor.execute_job(job) else {
            return Some(handle.cancel_on_drop());
        };
        self.shut_down = rejected.reason() == RejectReason::Shutdown;
        self.held = Some(if self.shut_down || outstanding == 0 {
            Held::Failed(rejected.reason())
        } else {
            Held::Retry(rejected.into_task(), handle)
        });
        None
    }

    /// The refusal to report now that nothing is outstanding.
    fn take_failure(&mut self) -> Option<Result<T, TaskError>> {
        match self.held.take()? {
            Held::Failed(reason) => Some(Err(TaskError::Rejected(reason))),
            Held::Retry(..) => unreachable!("a retry is held only while tasks are outstanding"),
        }
    }
}

/// Results in input order, from [`ExecutorExt::map`](crate::ExecutorExt::map).
#[must_use = "nothing runs until it is iterated"]
pub struct Map<'a, E: ?Sized, I, F, T> {
    feed: Feed<'a, E, I, F, T>,
    /// Newest first, which is the order to cancel in: cancelling a running task frees a worker,
    /// which must find nothing to start.
    outstanding: VecDeque<TaskHandle<T>>,
}

/// Results as they finish, from [`ExecutorExt::map_unordered`](crate::ExecutorExt::map_unordered).
#[must_use = "nothing runs until it is iterated"]
pub struct MapUnordered<'a, E: ?Sized, I, F, T> {
    feed: Feed<'a, E, I, F, T>,
    outstanding: Completions<T>,
}

impl<T> Outstanding<T> for VecDeque<TaskHandle<T>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn add(&mut self, handle: TaskHandle<T>) {
        self.push_front(handle);
    }

    fn next_result(&mut self) -> Option<Result<T, TaskError>> {
        self.pop_back().map(TaskHandle::join)
    }
}

impl<T: 'static> Outstanding<T> for Completions<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn add(&mut self, handle: TaskHandle<T>) {
        self.insert(handle);
    }

    fn next_result(&mut self) -> Option<Result<T, TaskError>> {
        self.next().map(|finished| finished.result)
    }
}

/// Tasks whose results have not been taken.
trait Outstanding<T> {
    fn count(&self) -> usize;
    fn add(&mut self, handle: TaskHandle<T>);
    fn next_result(&mut self) -> Option<Result<T, TaskError>>;
}

macro_rules! mapping_iterators {
    ($($name:ident),*) => {$(
        impl<'a, E, I, F, T> $name<'a, E, I, F, T>
        where
            E: Executor + ?Sized,
            I: Iterator<Item: Send + 'static>,
            F: Fn(I::Item) -> T + Send + Sync + 'static,
            T: Send + 'static,
        {
            pub(crate) fn new(executor: &'a E, inputs: I, window: usize, function: F) -> Self {
                Self { feed: Feed::new(executor, inputs, window, function), outstanding: Default::default() }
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
                while let Some(handle) = self.feed.submit_next(self.outstanding.count()) {
                    self.outstanding.add(handle);
                }
                self.outstanding.next_result().or_else(|| self.feed.take_failure())
            }
        }

        impl<E: ?Sized, I, F, T> FusedIterator for $name<'_, E, I, F, T> where Self: Iterator {}

        impl<E: ?Sized, I, F, T> fmt::Debug for $name<'_, E, I, F, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("window", &self.feed.window)
                    .field("outstanding", &self.outstanding.len())
                    .finish_non_exhaustive()
            }
        }
    )*};
}

mapping_iterators!(Map, MapUnordered);
