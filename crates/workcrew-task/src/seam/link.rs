//! Hearing of a task's start and end, without wrapping it.

use std::sync::Arc;

use workcrew_sync::{Deadline, drop_contained};

use crate::job::Extra;
use crate::raw::{Closure, Task};
use crate::{CancelOutcome, CancelReason, TaskError};

/// How an accepted task ended, as statistics count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ending {
    Completed,
    Panicked,
    Cancelled,
    Discarded,
    Expired,
}

impl Ending {
    pub(crate) fn of(error: &TaskError) -> Self {
        match error {
            TaskError::Panicked(_) => Self::Panicked,
            TaskError::Cancelled => Self::Cancelled,
            TaskError::Expired => Self::Expired,
            _ => Self::Discarded,
        }
    }
}

/// What a thread that waits for an unstarted task can do for it.
#[derive(Debug)]
pub enum Help {
    /// Nothing for now.
    Wait,
    /// Something was run or settled, so it should look again.
    Progress,
    /// Nothing before this time.
    Until(Deadline),
    /// The task needs the results of these, so helping them is helping it.
    After(Vec<Task>),
    /// These are in the task's way, and may be run if no other worker is free to.
    Behind(Vec<Task>),
}

/// Something attached to a task, such as the lane that holds it or its parent token.
///
/// One link can serve many tasks, each under a key of its own choosing. No lock is held during a
/// call, and none may panic.
#[allow(unused_variables)]
pub trait Link: Send + Sync {
    /// Whether this link holds the job for an executor. Then it ends when a pool hands the job
    /// back to the user, and not only when the task does.
    fn is_holder(&self) -> bool {
        false
    }

    /// Whether the task, which is about to start, must be cancelled instead.
    fn is_cancelled(&self, key: u64) -> bool {
        false
    }

    /// The task's body is about to run on this thread.
    fn started(&self, key: u64, task: &Task) {}

    /// The task has ended or will never start, and its handle has not yet settled. Whatever may
    /// block, or wait for that handle, belongs in [`Task::on_settled`].
    fn ended(&self, key: u64, task: &Task, ending: Ending) {}

    /// The handle has settled, and its callbacks have run. This follows `ended`.
    fn settled(&self, key: u64) {}

    /// Takes over a request to cancel the unstarted task, by giving the outcome.
    fn cancel(&self, key: u64, reason: CancelReason) -> Option<CancelOutcome> {
        None
    }

    /// This thread is waiting for the task, which has not started.
    fn help(&self, key: u64, task: &Task) -> Help {
        Help::Wait
    }
}

impl Task {
    /// Adds an extra, unless the task has been claimed. A claimant that finds the flag takes this
    /// lock, and one that does not find it is seen here.
    #[inline]
    pub(crate) fn add(&self, extra: Extra) -> bool {
        let mut contacts = self.contacts();
        let state = self.state().mark_extras();
        if state.is_claimed() {
            drop(contacts);
            drop_contained(extra);
            return false;
        }
        contacts.extras.push(extra);
        drop(contacts);
        if state.is_blocked_on() {
            // A joiner may now have something to help with.
            self.changed().notify_all();
        }
        true
    }

    /// Attaches `link`, and returns true, unless the task has started or been withdrawn.
    #[inline]
    pub fn link(&self, link: Arc<dyn Link>, key: u64) -> bool {
        self.add(Extra::Link(link, key))
    }

    /// Detaches `link` without telling it. If this returns false, it has been or will be told of
    /// the task's end.
    pub fn unlink(&self, link: &dyn Link) -> bool {
        self.take_link(|other| std::ptr::addr_eq(other, link))
            .is_some()
    }

    pub(super) fn take_link(&self, wanted: impl Fn(&dyn Link) -> bool) -> Option<Extra> {
        let is_wanted = |extra: &Extra| matches!(extra, Extra::Link(link, _) if wanted(&**link));
        self.contacts().extras.take_first(is_wanted)
    }

    /// The links of an unclaimed task, newest first, so that they can be called with no lock held.
    pub(super) fn links(&self) -> Vec<(Arc<dyn Link>, u64)> {
        if !self.state().load().has_extras() {
            return Vec::new();
        }
        let contacts = self.contacts();
        let links = contacts.extras.links();
        links.map(|(link, key)| (link.clone(), key)).collect()
    }

    /// Runs `callback` on the thread that settles the task, or now if it has settled. A worker
    /// keeps its seat meanwhile. A panic is contained.
    #[inline]
    pub fn on_settled<F: FnOnce() + Send + 'static>(&self, callback: F) {
        let callback = Closure::new::<F, _>(callback);
        if !self.state().load().is_done() {
            let mut contacts = self.contacts();
            if !self.state().mark_continued().has_ended() {
                contacts.extras.push(Extra::Callback(callback));
                drop(contacts);
                return self.expire_on_time();
            }
            drop(contacts);
            self.await_publication();
        }
        super::nest(|| callback.call());
    }
}
