//! Submitting to a thread pool without owning it.

use std::fmt;
use std::sync::Arc;

use super::queue::Queue;
use crate::engine::Pool;
use crate::executor;

/// Submits to a thread pool without keeping it open. This is what a task should capture.
///
/// Once the pool has shut down or been dropped, submissions are refused. A spawner kept by the
/// pool's own hooks or policy keeps the pool's memory, though not its threads.
///
/// ```
/// use workcrew_core::ThreadPoolExecutor;
/// use workcrew_core::prelude::*;
///
/// let pool = ThreadPoolExecutor::builder().build()?;
/// let spawner = pool.spawner();
/// let parent = pool.submit(move || spawner.submit(|| 6 * 7)?.join())?;
/// assert_eq!(parent.join()??, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Spawner {
    pub(super) pool: Arc<Pool<Queue>>,
}

executor!(Spawner, |spawner| spawner.pool);

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.pool).finish()
    }
}
