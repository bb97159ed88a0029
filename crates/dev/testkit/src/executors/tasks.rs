//! Putting an executor's workers where a test needs them.

use std::sync::Arc;

use workcrew::prelude::*;
use workcrew::{CancelToken, Executor, Job, RejectReason, Rejected, TaskError, ThreadPoolExecutor};

use crate::{Counter, Defer, FOR_EVER, Gate, assert_matches};

impl Gate {
    /// A gate at which `workers` of the executor's threads are already waiting.
    pub fn holding(executor: &impl Executor, workers: usize) -> Self {
        let gate = Self::default();
        for started in 1..=workers {
            executor.execute(gate.task()).unwrap();
            gate.started.wait_for(started);
        }
        gate
    }

    /// A gate that holds the worker of a [`tiny`](crate::tiny) pool, with a second task filling its queue.
    pub fn saturating(pool: &ThreadPoolExecutor) -> Self {
        let gate = Self::holding(pool, 1);
        pool.try_execute(gate.task()).unwrap();
        gate
    }
}

/// Keeps one worker busy, deaf to cancellation, until the result is dropped.
#[must_use]
pub fn occupy(pool: &impl Executor) -> Defer {
    let gate = Gate::holding(pool, 1);
    Defer::new(move || gate.open())
}

/// Fills the thread and the slot of a [`tiny`](crate::tiny) pool until the result is dropped.
#[must_use]
pub fn saturate(pool: &ThreadPoolExecutor) -> Defer {
    let busy = occupy(pool);
    pool.execute(|| ()).unwrap();
    busy
}

/// Fills the pool until it refuses, then lets all of it finish, which leaves max threads idle.
pub fn warm_up(pool: &ThreadPoolExecutor) {
    let gate = Gate::default();
    while pool.try_execute(gate.task()).is_ok() {}
    gate.started.wait_for(pool.stats().max_threads);
    gate.open();
    assert!(pool.wait_idle(FOR_EVER));
}

/// Submits tasks that can only finish together, and waits for them.
pub fn run_together(executor: &impl Executor, tasks: usize) {
    let arrived = Counter::new();
    let submit = |_| {
        let arrived = arrived.clone();
        executor.submit(move || {
            arrived.add();
            arrived.wait_for(tasks);
        })
    };
    let handles: Vec<_> = (0..tasks).map(submit).collect();
    for handle in handles {
        handle.unwrap().join().unwrap();
    }
}

/// Runs `body` on a worker of `pool`, and gives its result.
pub fn on_worker<E: Executor + ?Sized + 'static, T: Send + 'static>(
    pool: &Arc<E>,
    body: impl FnOnce(&Arc<E>) -> T + Send + 'static,
) -> T {
    let same = pool.clone();
    pool.submit(move || body(&same)).unwrap().join().unwrap()
}

/// Why `submission` was refused, which it must have been.
#[track_caller]
pub fn refusal<T>(submission: Result<T, Rejected<Job>>) -> RejectReason {
    submission.err().expect("a refusal").reason()
}

/// Blocks the running task until its token is signalled.
pub fn wait_for_cancel() {
    assert_matches!(
        CancelToken::current().sleep(FOR_EVER),
        Err(TaskError::Cancelled)
    );
}

/// Whether the running task's token has been signalled.
pub fn is_cancelled() -> bool {
    CancelToken::current().is_cancelled()
}
