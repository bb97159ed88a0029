//! Submitting to a work-stealing pool without owning it.

use std::fmt;
use std::sync::Arc;

use workcrew_core::__private::Pool;
use workcrew_core::executor;
use workcrew_sync::CachePadded;

use crate::deques::Deques;

/// Submits to a [`WorkStealingExecutor`](crate::WorkStealingExecutor) without keeping it open. This
/// is what a task should capture, and it is cheap to clone for every child.
///
/// ```
/// use workcrew_steal::WorkStealingExecutor;
/// use workcrew_steal::prelude::*;
///
/// let pool = WorkStealingExecutor::builder().threads(1).build()?;
/// let spawner = pool.spawner();
/// let parent = pool.submit(move || spawner.submit(|| "child")?.join())?;
/// assert_eq!(parent.join()??, "child");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct WorkStealingSpawner(
    /// Doubly counted: each worker has an outer count of its own, so clones write nothing shared.
    Arc<CachePadded<Arc<Pool<Deques>>>>,
);

impl WorkStealingSpawner {
    pub(crate) fn new(pool: Arc<Pool<Deques>>) -> Self {
        Self(Arc::new(CachePadded::new(pool)))
    }
}

impl Clone for WorkStealingSpawner {
    #[inline]
    fn clone(&self) -> Self {
        self.0
            .with_local(|local| Self(local.map_or(self, |local| &local.spawner).0.clone()))
    }
}

executor!(WorkStealingSpawner, |spawner| spawner.0);

impl fmt::Debug for WorkStealingSpawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkStealingSpawner")
            .field(&**self.0)
            .finish()
    }
}
