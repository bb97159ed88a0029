//! Submitting to a thread pool without owning it.

use std::fmt;
use std::sync::Arc;

use workcrew_task::{ExecutorExt, Job, Rejected};

use super::queue::Queue;
use crate::engine::Pool;
use crate::executor;

/// Submits to a thread pool without keeping it open. This is what a task should capture.
///
/// Once the pool has shut down or been dropped, submissions are refused. A spawner kept by the
/// pool's own hooks or policy keeps the pool's memory, though not its threads.
#[doc = example!(
    "let spawner = pool.spawner();",
    "let parent = pool.submit(move || spawner.submit(|| 6 * 7)?.join())?;",
    "assert_eq!(parent.join()??, 42);"
)]
#[derive(Clone)]
pub struct Spawner {
    pub(super) pool: Arc<Pool<Queue>>,
}

/// The ways to submit that thread pools have without importing [`ExecutorExt`].
macro_rules! submission_methods {
    ($($name:ident),*) => {$(
        impl $name {
            /// As `execute`, but a refusal comes straight back: the policy is not asked.
            ///
            /// # Errors
            /// Hands the job back unrun if the pool is full or shut down, or cannot start a thread
            /// that it needs.
            #[inline]
            pub fn try_execute(&self, closure: impl FnOnce() + Send + 'static) -> Result<(), Rejected<Job>> {
                ExecutorExt::try_execute(self, closure)
            }

            /// As `submit`, but a refusal comes straight back: the policy is not asked.
            ///
            /// # Errors
            /// As [`try_execute`](Self::try_execute).
            #[inline]
            pub fn try_submit<T, F>(&self, closure: F) -> Result<$crate::TaskHandle<T>, Rejected<Job>>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                ExecutorExt::try_submit(self, closure)
            }

            /// As `submit`, but awaits room instead of asking the policy: back-pressure for async
            /// code, on any runtime.
            pub fn submit_async<T, F>(&self, closure: F) -> $crate::SubmitAsync<T>
            where
                F: FnOnce() -> T + Send + 'static,
                T: Send + 'static,
            {
                ExecutorExt::submit_async(self, closure)
            }
        }
    )*};
}
pub(super) use submission_methods;

submission_methods!(Spawner);
executor!(Spawner, |spawner| spawner.pool);

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.pool).finish()
    }
}
