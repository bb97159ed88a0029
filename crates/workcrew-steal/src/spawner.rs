//! Submitting to a work-stealing pool without owning it.

use std::fmt;
use std::sync::Arc;

use workcrew_core::__private::Pool;
use workcrew_sync::CachePadded;
use workcrew_task::{Executor, Job, Rejected};

use crate::deques::{self, Deques};

/// Submits to a [`WorkStealingExecutor`](crate::WorkStealingExecutor) without keeping it open. This
/// is what a task should capture, and it is cheap to clone for every child.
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
        deques::with_local(&self.0, |local| {
            Self(local.map_or(self, |local| &local.spawner).0.clone())
        })
    }
}

impl Executor for WorkStealingSpawner {
    #[inline]
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        deques::submit(&self.0, job)
    }
}

impl fmt::Debug for WorkStealingSpawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkStealingSpawner")
            .field(&**self.0)
            .finish()
    }
}
