//! Shutting down, and waiting for a pool to be idle or to end.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::Deadline;
use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use workcrew_task::__private::PoolJob;
use workcrew_task::Job;

use super::{Pool, Source, Terminated};
use crate::OnDrop;

/// How long `wait_idle` waits, whatever its time-out, for workers that are only settling handles.
/// Without it, a pool could look busy to someone who has joined its every task.
const SETTLING_GRACE: Duration = Duration::from_secs(1);

/// How a pool was told to close. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    /// By `shutdown` or `close`.
    Shutdown,
    /// By `shutdown_now`.
    ShutdownNow,
    /// By dropping its executor.
    Drop,
}

impl<S: Source> Pool<S> {
    /// Refuses new tasks, and lets the workers leave as the work runs out.
    pub fn shutdown(&self) {
        self.close(Closing::Shutdown);
    }

    fn close(&self, closing: Closing) {
        self.refuse_new_tasks();
        S::closing(self, closing);
    }

    fn refuse_new_tasks(&self) {
        let mut control = self.control();
        if std::mem::replace(&mut control.shutdown, true) {
            return;
        }
        control.hold_gate();
        // Releases the shut gate to whoever sees the flag.
        self.bulletin.shutdown.store(true, Release);
        control.note_progress();
        let _callouts = control.unlock();
        self.threads.close();
    }

    /// Shuts down, takes the queued jobs, and signals the running ones.
    pub fn shutdown_now(&self) -> Vec<Job> {
        self.stopped.store(true, Relaxed);
        self.close(Closing::ShutdownNow);
        let jobs = self.take_queued(|| Some(self.source.drain()));
        // Only now, or the workers that this frees would start queued jobs.
        self.tokens.cancel_all();
        let (scoped, free): (Vec<_>, _) = jobs.into_iter().partition(Job::is_scoped);
        drop(scoped);
        free
    }

    /// Whether new tasks are refused.
    #[inline]
    pub fn is_shutdown(&self) -> bool {
        self.bulletin.shutdown.load(Acquire)
    }

    /// Whether the last worker has left after shutdown, and `on_terminated` has run.
    pub fn is_terminated(&self) -> bool {
        self.threads.is_terminated()
    }

    /// A future for [`is_terminated`](Self::is_terminated).
    pub fn terminated(&self) -> Terminated {
        Terminated::new(self.threads.clone())
    }

    /// Whether the pool is waiting for this thread, which must then not wait for the pool.
    pub fn is_waiting_for_this_thread(&self) -> bool {
        self.has_a_seat() || self.threads.is_calling_out()
    }

    /// Waits for termination, and for the threads to exit.
    pub fn await_termination(&self, timeout: Duration) -> bool {
        !self.is_waiting_for_this_thread() && self.threads.await_exit(Deadline::after(timeout))
    }

    /// Waits until every accepted task has settled.
    pub fn wait_idle(&self, timeout: Duration) -> bool {
        if self.is_waiting_for_this_thread() {
            return false;
        }
        let deadline = Deadline::after(timeout);
        let with_grace = Deadline::after(timeout.max(SETTLING_GRACE));
        // A worker announces itself under the lock before it sleeps or leaves.
        let mut control = self.control();
        loop {
            let counts = self.counts();
            let deadline = if counts.all_ended() {
                with_grace
            } else {
                deadline
            };
            if counts.all_settled() || deadline.has_passed() {
                return counts.all_settled();
            }
            control.wait(deadline);
        }
    }
}

/// The executor's own reference to its pool. Dropping it shuts the pool down.
#[derive(Debug)]
pub struct Owned<S: Source> {
    pool: Arc<Pool<S>>,
    on_drop: OnDrop,
}

impl<S: Source> Owned<S> {
    pub(super) fn new(pool: Arc<Pool<S>>, on_drop: OnDrop) -> Self {
        Self { pool, on_drop }
    }
}

impl<S: Source> Deref for Owned<S> {
    type Target = Arc<Pool<S>>;

    #[inline]
    fn deref(&self) -> &Arc<Pool<S>> {
        &self.pool
    }
}

impl<S: Source> Drop for Owned<S> {
    fn drop(&mut self) {
        self.pool.close(Closing::Drop);
        // After a panic or `shutdown_now`, one stuck task must not hang the exit.
        let in_a_hurry = std::thread::panicking() || self.pool.stopped.load(Relaxed);
        if self.on_drop == OnDrop::Wait && !in_a_hurry {
            self.pool.await_termination(Duration::MAX);
        }
    }
}
