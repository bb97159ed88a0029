//! Awaiting room in an executor.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::harness::{self, Admit, Waiter};
use crate::{Executor, Job, RejectReason, Rejected, TaskHandle};

/// Submits a task as soon as the executor has room, in turn with everyone else who waits.
///
/// Nothing is submitted before the first poll. Dropping the future drops the task unrun, and passes
/// its turn on, as does leaving it unpolled for a millisecond or two once its turn has come. It fails only if the executor shuts down, or cannot start a thread that it needs.
///
/// A foreign executor cannot say when it has room, so it is given the job when this is made.
///
/// ```
/// use workcrew_task::*;
/// async fn checksum(pool: &dyn Executor, bytes: Vec<u8>) -> Result<u32, TaskError> {
///     pool.submit_async(move || bytes.iter().map(|&byte| u32::from(byte)).sum()).await?.await
/// }
/// # let sum = futures::executor::block_on(checksum(&InlineExecutor::new(), vec![1, 2]));
/// # assert_eq!(sum.unwrap(), 3);
/// ```
#[must_use = "futures do nothing unless awaited"]
pub struct SubmitAsync<T> {
    stage: Stage,
    /// `None` once the future has completed.
    handle: Option<TaskHandle<T>>,
}

enum Stage {
    Unsent(Waiter, Job),
    Sent(Result<(), Rejected<Job>>),
}

impl<T> SubmitAsync<T> {
    pub(super) fn new(
        executor: &(impl Executor + ?Sized),
        job: Job,
        handle: TaskHandle<T>,
    ) -> Self {
        let stage = match executor.__backend() {
            Some(backend) => {
                Stage::Unsent(Waiter::for_future(backend.share()), backend.decorate(job))
            }
            None => Stage::Sent(harness::submit(executor, job, Admit::Stage)),
        };
        let handle = Some(handle);
        Self { stage, handle }
    }
}

impl<T> Future for SubmitAsync<T> {
    type Output = Result<TaskHandle<T>, Rejected<Job>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let handle = this.handle.take();
        let handle = handle.expect("SubmitAsync polled after it completed");
        let (mut waiter, job) = match std::mem::replace(&mut this.stage, Stage::Sent(Ok(()))) {
            Stage::Sent(result) => return Poll::Ready(result.map(|()| handle)),
            Stage::Unsent(waiter, job) => (waiter, job),
        };
        match waiter.poll_push(job, context.waker()) {
            Ok(()) => Poll::Ready(Ok(handle)),
            Err(rejected) if rejected.reason() == RejectReason::Saturated => {
                // A deadline or a parent token may end the task while it waits.
                let task = handle.task();
                if task.options().is_some() && !task.wake_when_done(context.waker().clone()) {
                    context.waker().wake_by_ref();
                }
                this.stage = Stage::Unsent(waiter, rejected.into_task());
                this.handle = Some(handle);
                Poll::Pending
            }
            Err(rejected) => {
                waiter.backend().count_rejected(rejected.reason());
                Poll::Ready(Err(rejected))
            }
        }
    }
}

// Executors run user code contained and outside their locks, so a panic leaves them whole.
impl<T> UnwindSafe for SubmitAsync<T> {}
impl<T> RefUnwindSafe for SubmitAsync<T> {}

impl<T> fmt::Debug for SubmitAsync<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubmitAsync")
            .field("sent", &matches!(self.stage, Stage::Sent(_)))
            .finish_non_exhaustive()
    }
}
