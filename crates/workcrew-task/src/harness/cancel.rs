//! Stopping a task from outside: withdrawing it if it has not started, or else signalling it.

use std::collections::BTreeMap;

use workcrew_sync::__private::{Alarm, RunOn};
use workcrew_sync::Deadline;

use super::{Ending, abandon, pool};
use crate::job::{Attached, Extra};
use crate::raw::{ClaimedBy, Place, Purpose, Task};
use crate::{CancelOutcome, CancelReason, CancelToken, TaskError};

impl Task {
    /// Prevents the task if it has not started, and signals its token if it is running.
    #[inline]
    pub fn cancel(&self, reason: CancelReason) -> CancelOutcome {
        let state = self.state().load();
        if !state.is_claimed() {
            if state.has_extras()
                && let Some(outcome) = self.cancel_through_link(reason)
            {
                return outcome;
            }
            if self.fail_unstarted(TaskError::Cancelled) {
                return CancelOutcome::Prevented;
            }
        }
        self.signal(reason)
    }

    fn cancel_through_link(&self, reason: CancelReason) -> Option<CancelOutcome> {
        let links = self.links();
        let forward = |links: &[Attached]| {
            (links.iter()).find_map(|it| it.link.forward_cancel(it.key, reason))
        };
        let Some(mut task) = forward(&links) else {
            return links.iter().find_map(|it| it.link.cancel(it.key, reason));
        };
        // This is a loop, since handles can stand for each other to any depth, or in a circle.
        let mut seen = BTreeMap::new();
        while let Some(next) = forward(&task.links()) {
            if seen.insert(task.address(), task).is_some() {
                return None;
            }
            task = next;
        }
        Some(match task.cancel(reason) {
            // It has only just ended, and what follows it will find the request.
            CancelOutcome::TooLate => CancelOutcome::Signalled,
            outcome => outcome,
        })
    }

    /// Cancels the tasks, the last first: cancelling a running task frees a worker, which must find
    /// none of the others left to start.
    pub fn cancel_all<'a>(tasks: impl DoubleEndedIterator<Item = &'a Self>, reason: CancelReason) {
        tasks.rev().for_each(|task| _ = task.cancel(reason));
    }

    /// Signals the task's token if it is running. If it has not started, that happens when it does.
    pub fn signal(&self, reason: CancelReason) -> CancelOutcome {
        self.signal_with(reason, CancelToken::cancel_because)
    }

    /// As `signal`, but leaves it to `signal_token` to signal the token, if there is one.
    pub(super) fn signal_with(
        &self,
        reason: CancelReason,
        signal_token: impl FnOnce(&CancelToken, CancelReason),
    ) -> CancelOutcome {
        // A pool that stops signals only the tokens that exist, but that reason came first even if
        // this task asks for its token later.
        let state = self.state().load();
        let is_on_worker = state.is_running() && state.place() != Place::Returned;
        let pool = state.owner().filter(|_| is_on_worker);
        let is_stopped = pool.and_then(|pool| pool.with_owner(|pool| pool.is_stopped()));
        let reason = if is_stopped == Some(true) {
            CancelReason::Shutdown
        } else {
            reason
        };
        let before = self.state().signal(reason);
        if !before.is_running() {
            return CancelOutcome::TooLate;
        }
        // A body that asks for its token stores it under this lock and then looks at the state, so
        // one side signals the token.
        let token = self.trailer().token.clone();
        if let Some(token) = token {
            signal_token(&token, before.signal().unwrap_or(reason));
        }
        CancelOutcome::Signalled
    }

    /// Settles the task as expired, and returns true, unless it is claimed.
    pub fn expire(&self) -> bool {
        self.withdraw(Purpose::Expire, TaskError::Expired)
    }

    /// Settles the task with `error`, and returns true, unless it is claimed.
    pub(crate) fn fail_unstarted(&self, error: TaskError) -> bool {
        self.withdraw(Purpose::Withdraw, error)
    }

    /// Has the timer expire the task at its start deadline, if it has one. Should the timer thread
    /// not start, the task still expires when it is next looked at.
    #[inline]
    pub fn expire_on_time(&self) {
        if self.start_by() != Deadline::NEVER && !self.state().load().is_claimed() {
            self.set_expiry();
        }
    }

    fn set_expiry(&self) {
        let is_expiry = |extra: &Extra| matches!(extra, Extra::Expiry(_));
        if self.trailer().extras.iter().any(is_expiry) {
            return;
        }
        let task = self.clone();
        let expire = move || _ = task.expire();
        if let Ok(alarm) = Alarm::set(RunOn::CallbackHelper, self.start_by(), expire) {
            self.add(Extra::Expiry(Box::new(alarm)));
        }
    }

    fn withdraw(&self, purpose: Purpose, error: TaskError) -> bool {
        let Some(claim) = self.clone().claim(purpose, ClaimedBy::Anyone) else {
            return false;
        };
        // The pool hears first: the closure's destructor may drop that pool, and so wait for it.
        pool::report(self, claim.before, Ending::of(&error));
        abandon(claim, error);
        true
    }
}
