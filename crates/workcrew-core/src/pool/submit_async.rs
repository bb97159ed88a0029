//! Awaiting room in a pool.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use workcrew_task::{Job, RejectReason, Rejected, TaskHandle};

use super::backlog::Backlog;
use crate::engine::{Patience, PlaceInLine, Pool};

/// Submits a task as soon as the pool has room, in turn with everyone else who waits.
///
/// Nothing is submitted before the first poll. Dropping the future drops the task unrun, and passes
/// its turn on. It fails only if the pool shuts down, or cannot start a thread that it needs.
#[must_use = "futures do nothing unless awaited"]
pub struct SubmitAsync<T> {
    pool: Arc<Pool<Backlog>>,
    place: PlaceInLine,
    unsent: Option<Unsent<T>>,
}

struct Unsent<T> {
    job: Job,
    handle: TaskHandle<T>,
}

impl<T: Send + 'static> SubmitAsync<T> {
    pub(super) fn new(
        pool: Arc<Pool<Backlog>>,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        let (job, handle) = Job::with_handle(closure);
        Self {
            pool,
            place: PlaceInLine::default(),
            unsent: Some(Unsent { job, handle }),
        }
    }
}

impl<T> Future for SubmitAsync<T> {
    type Output = Result<TaskHandle<T>, Rejected<Job>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            pool,
            place,
            unsent,
        } = self.get_mut();
        let Unsent { job, handle } = unsent
            .take()
            .expect("SubmitAsync polled after it completed");
        match pool.admit_in_turn(job, place, context.waker(), Patience::Brief) {
            Ok(()) => Poll::Ready(Ok(handle)),
            Err(rejected) if rejected.reason() == RejectReason::Saturated => {
                *unsent = Some(Unsent {
                    job: rejected.into_task(),
                    handle,
                });
                Poll::Pending
            }
            Err(rejected) => {
                pool.count_rejected(rejected.reason());
                Poll::Ready(Err(rejected))
            }
        }
    }
}

impl<T> Drop for SubmitAsync<T> {
    fn drop(&mut self) {
        self.pool.leave_line(&mut self.place);
    }
}

impl<T> fmt::Debug for SubmitAsync<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubmitAsync")
            .field("place", &self.place)
            .finish_non_exhaustive()
    }
}
