//! A handle that user code settles.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use workcrew_sync::Mutex;

use crate::harness::HeldJob;
use crate::raw::{ClosureName, ResultFor, Typed};
use crate::{Job, TaskError, TaskHandle};

/// Settles a handle with a result that comes from elsewhere, from [`TaskHandle::promise`].
///
/// If it is dropped instead, the handle says [`TaskError::Discarded`].
///
/// ```
/// use workcrew_task::TaskHandle;
/// let (promise, reply) = TaskHandle::promise();
/// std::thread::spawn(|| promise.complete(Ok("pong")));
/// assert_eq!(reply.join()?, "pong");
/// # Ok::<(), workcrew_task::TaskError>(())
/// ```
#[doc(alias = "CompletableFuture")]
pub struct Promise<T> {
    /// Running it moves `value` to the handle.
    job: Job,
    value: Arc<Mutex<Option<T>>>,
}

impl<T: Send + 'static> TaskHandle<T> {
    /// A handle with no task behind it, and the promise that settles it.
    pub fn promise() -> (Promise<T>, Self) {
        let value = Arc::new(Mutex::new(None));
        let shared = value.clone();
        let take = move || shared.lock().take().expect("stored before the job runs");
        let name = ClosureName::of::<Promise<T>>();
        let (job, handle) = Job::handled(Typed::new(take, name, ResultFor::Handle, ()));
        (Promise { job, value }, handle)
    }
}

impl<T> Promise<T> {
    /// Settles the handle, and runs its continuations on this thread. If the handle was cancelled
    /// first, `result` is dropped.
    #[doc(alias = "completeExceptionally")]
    pub fn complete(self, result: Result<T, TaskError>) {
        match result {
            Ok(value) => {
                *self.value.lock() = Some(value);
                self.job.run();
            }
            Err(error) => self.job.abandon(error),
        }
    }

    /// Whether the handle has been cancelled, so that nobody wants the result.
    #[doc(alias = "isCancelled")]
    pub fn is_cancelled(&self) -> bool {
        self.job.is_cancelled()
    }
}

// A promise is only ever consumed, so a panic leaves none half-changed.
impl<T> UnwindSafe for Promise<T> {}
impl<T> RefUnwindSafe for Promise<T> {}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}
