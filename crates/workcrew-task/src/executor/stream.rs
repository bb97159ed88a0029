//! A blocking iterator as an async stream.
//!
//! The iterator goes back and forth. A task owns it while it fills the room in the buffer, and
//! returns it as its result. The stream sends it out again once the buffer is half empty.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;
use workcrew_sync::Mutex;

use crate::harness::wake;
use crate::raw::ClosureName;
use crate::{CancelToken, Executor, Job, SubmitAsync, TaskError, TaskHandle};

/// The items of a blocking iterator, from [`ExecutorExt::stream`](crate::ExecutorExt::stream).
///
/// ```
/// use futures::StreamExt;
/// use workcrew_task::{ExecutorExt, InlineExecutor, TaskStream};
///
/// let mut numbers: TaskStream<u32> = InlineExecutor::new().stream(7.., 16);
/// assert!(matches!(futures::executor::block_on(numbers.next()), Some(Ok(7))));
/// ```
#[must_use = "streams do nothing unless polled"]
pub struct TaskStream<T> {
    /// This is dropped before the executor, whose drop may wait for the pull to stop.
    stage: Stage<T>,
    executor: Box<dyn Executor>,
    buffer: Arc<Mutex<Buffer<T>>>,
    capacity: usize,
    /// The tasks go by the iterator's type.
    name: ClosureName,
}

type Source<T> = Box<dyn Iterator<Item = T> + Send>;

/// Where the iterator is. A task gives `None` once it is exhausted.
enum Stage<T> {
    Idle(Source<T>),
    Submitting(SubmitAsync<Option<Source<T>>>),
    Pulling(TaskHandle<Option<Source<T>>>),
    /// The error is yielded after the items in the buffer.
    Ended(Option<TaskError>),
}

struct Buffer<T> {
    items: VecDeque<T>,
    waker: Option<Waker>,
}

impl<T: Send + 'static> TaskStream<T> {
    pub(super) fn new<I>(executor: impl Executor + 'static, iterator: I, capacity: usize) -> Self
    where
        I: Iterator<Item = T> + Send + 'static,
    {
        let (items, waker) = (VecDeque::new(), None);
        Self {
            stage: Stage::Idle(Box::new(iterator)),
            executor: Box::new(executor),
            buffer: Arc::new(Mutex::new(Buffer { items, waker })),
            capacity: capacity.max(1),
            name: ClosureName::of::<I>(),
        }
    }

    /// Moves the iterator on, until that must wait for the executor or for the consumer.
    fn advance(&mut self, context: &mut Context<'_>) {
        loop {
            self.stage = match &mut self.stage {
                Stage::Idle(source) => {
                    let buffered = self.buffer.lock().items.len();
                    if buffered > self.capacity / 2 {
                        return;
                    }
                    let source = std::mem::replace(source, Box::new(std::iter::empty()));
                    let (buffer, room) = (self.buffer.clone(), self.capacity - buffered);
                    let (job, handle) = Job::named(move || pull(source, &buffer, room), self.name);
                    let handle = handle.cancel_on_drop();
                    Stage::Submitting(SubmitAsync::new(&*self.executor, job, handle))
                }
                Stage::Submitting(submission) => match Pin::new(submission).poll(context) {
                    Poll::Ready(Ok(handle)) => Stage::Pulling(handle),
                    Poll::Ready(Err(rejected)) => Stage::Ended(Some(rejected.into())),
                    Poll::Pending => return,
                },
                Stage::Pulling(handle) => match Pin::new(handle).poll(context) {
                    Poll::Ready(Ok(Some(source))) => Stage::Idle(source),
                    Poll::Ready(result) => Stage::Ended(result.err()),
                    Poll::Pending => return,
                },
                Stage::Ended(_) => return,
            };
        }
    }
}

/// Adds at most `room` items, each as soon as it is there, since the next may take long.
fn pull<T>(mut source: Source<T>, buffer: &Mutex<Buffer<T>>, room: usize) -> Option<Source<T>> {
    let token = CancelToken::current();
    for _ in 0..room {
        let item = source.next()?;
        let mut buffer = buffer.lock();
        buffer.items.push_back(item);
        let waker = buffer.waker.take();
        drop(buffer);
        waker.into_iter().for_each(wake);
        if token.is_cancelled() {
            break;
        }
    }
    Some(source)
}

impl<T: Send + 'static> Stream for TaskStream<T> {
    type Item = Result<T, TaskError>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        this.advance(context);
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut waker = Some(context.waker().clone());
        let mut buffer = this.buffer.lock();
        let item = buffer.items.pop_front();
        if item.is_none() {
            std::mem::swap(&mut buffer.waker, &mut waker);
        }
        drop(buffer);
        match (item, &mut this.stage) {
            (Some(item), _) => {
                this.advance(context);
                Poll::Ready(Some(Ok(item)))
            }
            (None, Stage::Ended(error)) => Poll::Ready(error.take().map(Err)),
            (None, _) => Poll::Pending,
        }
    }
}

impl<T> fmt::Debug for TaskStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffered = self.buffer.lock().items.len();
        f.debug_struct("TaskStream")
            .field("buffered", &buffered)
            .finish_non_exhaustive()
    }
}
