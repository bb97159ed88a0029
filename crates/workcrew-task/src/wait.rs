//! What can be done to a task from outside its pool: wait for it, run it in place, cancel it.
//!
//! A waiter takes the task's lock, and then marks the state word; the settler changes that word,
//! and takes the lock if it finds a mark. So either the waiter sees that the task is done, or the
//! settler finds it asleep or registered.

use std::task::Waker;

use workcrew_sync::{Deadline, Pace, Spinner, discard};

use crate::cell::Task;
use crate::owner::{self, OwnerId, Withdrawal};
use crate::run::Started;
use crate::state::{Purpose, Snapshot};
use crate::{CancelOutcome, TaskError, trace};

impl Task {
    /// Whether the task is done, after expiring it if its time is up.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        let state = self.state.load();
        if !state.is_claimed() && self.is_overdue() && self.withdraw(Withdrawal::Expired) {
            return true;
        }
        state.is_done()
    }

    /// Waits until the task is done. A worker of its pool runs it in place if it has not started.
    #[inline]
    pub(crate) fn join(&self) {
        // Scopes rest on this, so it takes nobody's word for it, not even a worker's.
        while !self.is_settled() {
            if self.help() {
                continue;
            }
            let pool = owner::host().and(OwnerId::of_this_thread());
            self.pause(Deadline::NEVER, |state| {
                pool.is_some_and(|pool| state.waits_in(pool))
            });
        }
    }

    /// Waits until the task is done or the deadline passes, and says which. Never runs it.
    pub(crate) fn wait_until(&self, deadline: Deadline) -> bool {
        while !self.is_settled() {
            if deadline.has_passed() {
                return self.is_settled();
            }
            self.pause(deadline, |_| false);
        }
        true
    }

    /// Waits for a change, unless the task is done or `can_act` on its state.
    fn pause(&self, deadline: Deadline, can_act: impl Fn(Snapshot) -> bool) {
        Spinner::of_this_thread(|spinner| {
            if spinner.spin(Pace::Eager, || self.state.load().is_done()) {
                return;
            }
            spinner.sleep(|| {
                let contacts = self.contacts.lock();
                let state = self.state.mark_blocked_on();
                if !state.is_done() && !can_act(state) {
                    let expiry = if state.is_claimed() {
                        Deadline::NEVER
                    } else {
                        self.options().start_by
                    };
                    drop(self.changed.wait(contacts, deadline.min(expiry)));
                }
            });
        });
    }

    /// Runs the task here, if it is waiting in the pool that this thread works for.
    pub(crate) fn help(&self) -> bool {
        let Some(pool) = OwnerId::of_this_thread() else {
            return false;
        };
        let Some(host) = owner::host() else {
            return false;
        };
        if !self.state.load().waits_in(pool) {
            return false;
        }
        // Claimed inside, so that a subscriber which panics on the way in leaves it in its queue.
        trace::apart(|| {
            let started = Started::claim(self.clone(), Some(pool));
            started.map(|task| host.run_in_place(task)).is_some()
        })
    }

    /// Has `waker` woken when the task is done. Returns false, keeping nothing, if it already is.
    pub(crate) fn wake_when_done(&self, waker: Waker) -> bool {
        let mut contacts = self.contacts.lock();
        let waiting = !self.state.mark_awaited().is_done();
        let unused = if waiting {
            contacts.waker.replace(waker)
        } else {
            Some(waker)
        };
        drop(contacts);
        discard(unused);
        waiting
    }

    pub(crate) fn cancel(&self) -> CancelOutcome {
        if self.withdraw(Withdrawal::Cancelled) {
            return CancelOutcome::Prevented;
        }
        if !self.state.signal().is_running() {
            return CancelOutcome::TooLate;
        }
        let token = self.contacts.lock().token.clone();
        if let Some(token) = token {
            token.cancel();
        }
        CancelOutcome::Signalled
    }

    /// Settles the task unrun, unless it is claimed.
    fn withdraw(&self, why: Withdrawal) -> bool {
        let Some(claim) = self.clone().claim(Purpose::Withdraw, None) else {
            return false;
        };
        // The pool hears first: the closure's destructor may drop that pool, and so wait for it.
        if let Some(owner) = claim.owner {
            owner.report(why);
        }
        claim.abandon(match why {
            Withdrawal::Cancelled => TaskError::Cancelled,
            Withdrawal::Expired => TaskError::Expired,
        });
        true
    }
}
