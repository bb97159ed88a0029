//! Waiting for tasks.
//!
//! A waiter takes the task's lock, and then marks the state word; whoever settles the task or
//! gives it to a pool changes that word, and takes the lock if it finds a mark. So either the
//! waiter sees the change, or it is found in the list and woken.

use std::task::Waker;

use workcrew_sync::{Deadline, Pace, Spinner, contain, drop_contained, thread};

use super::need::{Blocker, Kept};
use super::{Need, Unmet, block, takes_part};
use crate::harness::{PoolId, with_stack};
use crate::job::Extra;
use crate::raw::context::{self, ThreadId};
use crate::raw::{Place, Task};
use crate::{CancelReason, RejectReason, TaskError, trace};

/// Waits until every task is done. It starts all that it can before it blocks, since a running
/// task may be waiting for a later one.
pub(crate) fn join_all(tasks: &[Task]) {
    if takes_part() {
        let is_due = |task: &&Task| !task.is_settled() && task.is_for_this_thread();
        tasks.iter().filter(is_due).for_each(Task::run_here);
    }
    for task in tasks {
        while task.wait(Need::End, Deadline::NEVER).is_err() {}
    }
}

impl Task {
    /// Whether the task is done, after expiring it if its time is up.
    #[inline]
    pub fn is_settled(&self) -> bool {
        let state = self.state().load();
        state.is_done() || !state.is_claimed() && self.start_by().has_passed() && self.expire()
    }

    /// Waits until the task is done.
    #[inline]
    pub(crate) fn join(&self, deadline: Deadline) -> Result<(), Unmet> {
        self.wait(Need::Join, deadline)
    }

    #[inline]
    fn wait(&self, need: fn(Self) -> Need, deadline: Deadline) -> Result<(), Unmet> {
        // The usual join on a worker needs no look at the graph.
        if deadline == Deadline::NEVER && self.is_queued_in_this_threads_pool() {
            self.run_here();
        }
        match self.is_settled() {
            true => Ok(()),
            false => self.block(need, deadline),
        }
    }

    #[inline(never)]
    fn block(&self, need: fn(Self) -> Need, deadline: Deadline) -> Result<(), Unmet> {
        let state = self.state().load();
        // A task that is in no pool may be waiting for this very thread to help it along.
        let may_spin = state.is_claimed() || state.owner().is_some() || !takes_part();
        let is_done = |waker: &Waker| {
            self.watch(waker);
            self.is_settled().then_some(())
        };
        Spinner::of_this_thread(|spinner| {
            if deadline.has_passed() {
                return self.is_settled().then_some(()).ok_or(Unmet::TimedOut);
            }
            if may_spin && spinner.spin(Pace::Eager, || self.state().load().is_done()) {
                return Ok(());
            }
            spinner.sleep(|| block(need(self.clone()), deadline, is_done))
        })
    }

    #[inline]
    fn is_queued_in_this_threads_pool(&self) -> bool {
        let state = self.state().load();
        state.is_with_this_threads_pool() && state.place() == Place::Queued
    }

    fn is_for_this_thread(&self) -> bool {
        self.is_queued_in_this_threads_pool()
            || matches!(self.blocker(&mut Kept::new()), Blocker::Anyone)
    }

    /// Runs the task inside the current one, if it is still in this worker's pool or in a
    /// `ManualExecutor`.
    pub(super) fn run_here(&self) {
        let run = || match self.state().load().owner() {
            Some(_) => _ = context::with_worker(|it| it.map(|it| it.run_in_place(self))),
            None => self.links().iter().for_each(|it| it.link.run(it.key, self)),
        };
        // A subscriber that panics on the way in leaves the task where it is, not yet claimed.
        if with_stack(|| _ = contain(|| trace::apart(run))).is_err() {
            self.fail_unstarted(TaskError::Rejected(RejectReason::SpawnFailed));
        }
    }

    /// Has this thread's `waker` woken, once, when the task settles or changes hands. Returns
    /// whether the waker is new to the task.
    pub fn watch(&self, waker: &Waker) -> bool {
        let mut trailer = self.trailer();
        if self.state().mark_blocked_on().is_done() {
            return false;
        }
        let earlier = trailer.threads.insert(ThreadId::current(), waker.clone());
        earlier.is_none_or(|earlier| !earlier.will_wake(waker))
    }

    /// Undoes this thread's [`watch`](Self::watch).
    pub fn unwatch(&self) {
        self.trailer().threads.remove(ThreadId::current());
    }

    /// Has the threads that watch the task look at it again.
    pub(crate) fn wake_threads(&self) {
        let wakers = self.trailer().threads.take_all();
        // These wakers are parkers, and no user code.
        wakers.for_each(Waker::wake);
    }

    /// Waits for a task that has ended to be published, which takes no user code.
    pub(crate) fn await_publication(&self) {
        while !self.state().load().is_done() {
            thread::yield_now();
        }
    }

    /// Has `waker` woken when the task is done. Returns false, keeping nothing, if it already is.
    pub(crate) fn wake_when_done(&self, waker: Waker) -> bool {
        let mut trailer = self.trailer();
        let is_waiting = !self.state().mark_awaited().is_done();
        let unused = match is_waiting {
            true => trailer.waker.replace(waker),
            false => Some(waker),
        };
        drop(trailer);
        drop_contained(unused);
        self.expire_on_time();
        is_waiting
    }

    /// Notes that this thread awaits the task as a future. If it is a worker, its pool could not
    /// terminate while the user kept a job that the wait needs, so such a job is cancelled.
    #[inline]
    pub(crate) fn note_poll(&self) {
        if let Some(pool) = context::pool() {
            self.note_poll_by(pool);
        }
    }

    fn note_poll_by(&self, pool: PoolId) {
        let mut needed = vec![self.clone()];
        while let Some(task) = needed.pop() {
            let is_new = !task.state().load().is_claimed() && !task.was_polled_by(pool);
            if is_new && task.add(Extra::PolledBy(pool)) {
                // Whoever returns the job marks the state and then looks for that extra.
                match task.blocker(&mut Kept::new()) {
                    Blocker::Returned(by) if by == pool => _ = task.cancel(CancelReason::Shutdown),
                    Blocker::After(sources) => needed.extend(sources),
                    _ => {}
                }
            }
        }
    }

    pub(crate) fn was_polled_by(&self, pool: PoolId) -> bool {
        let is_by_pool = |extra: &Extra| matches!(extra, Extra::PolledBy(it) if *it == pool);
        self.state().load().has_extras() && self.trailer().extras.iter().any(is_by_pool)
    }
}
