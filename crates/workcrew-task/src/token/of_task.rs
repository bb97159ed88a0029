//! The token of a running body. It is made only if the body asks for it.

use std::sync::Arc;

use workcrew_sync::{Deadline, drop_contained};

use super::dependents::{Callback, Shared};
use super::{CancelReason, CancelToken};
use crate::job::Attached;
use crate::raw::Task;
use crate::raw::context::{self, Frame};

impl CancelToken {
    pub(super) fn of_current_body() -> Option<Self> {
        context::with_frames(|mut frames| {
            frames.find_map(|frame| match frame {
                Frame::Body { task, stub, token } => {
                    let issue = || Self::issue(task.or(stand_in(stub).as_ref()));
                    Some(token.get_or_init(issue).clone())
                }
                _ => None,
            })
        })
    }

    /// Cancels `task` when this token is cancelled, until the task ends.
    pub(crate) fn adopt(&self, task: &Task) {
        self.0.add_task(task);
    }

    fn issue(task: Option<&Task>) -> Self {
        let earlier = || task.and_then(|task| task.state().load().signal());
        let token = context::with_worker(|worker| {
            // A signalled task keeps its reason, so it gets no token that a shutdown can reach first.
            let Some(worker) = worker.filter(|_| earlier().is_none()) else {
                return Self(Arc::new(Shared::for_task_on(context::pool())));
            };
            let token = worker.tokens().issue();
            // The pool says so and then goes through the list, so one side signals the token.
            let is_stopped = worker.is_stopped();
            if is_stopped {
                token.cancel_because(earlier().unwrap_or(CancelReason::Shutdown));
            }
            token
        });
        if let Some(task) = task {
            // A canceller marks the state and then takes this lock, so one side signals the token.
            task.trailer().token = Some(token.clone());
            if let Some(reason) = task.state().load().signal() {
                token.cancel_because(reason);
            }
        }
        token
    }

    /// Detaches the token from its body, which has ended. Returns it if callbacks are running, and
    /// otherwise drops those that have not fired.
    #[inline(never)]
    pub(crate) fn revoke(self, task: Option<&Task>, stub: Option<&Attached>) -> Option<Self> {
        let stand_in = stand_in(stub);
        let task = task.or(stand_in.as_ref());
        if let Some(task) = task {
            task.trailer().token = None;
        }
        let token = context::with_worker(|worker| match worker {
            Some(worker) => worker.tokens().take_back(self),
            None => Some(self),
        })?;
        let mut state = token.0.state.lock();
        if state.firing > 0 {
            drop(state);
            if let Some(task) = task {
                task.trailer().token = Some(token.clone());
            }
            return Some(token);
        }
        state.released = true;
        let unfired = std::mem::take(&mut state.callbacks);
        drop(state);
        unfired.into_values().for_each(drop_contained);
        None
    }

    /// Has the thread that finishes the last running callback run `action`, or runs it now.
    pub(crate) fn after_callbacks(&self, action: Callback) {
        let mut state = self.0.state.lock();
        if state.firing > 0 {
            state.afterwards = Some(action);
        } else {
            state.released = true;
            drop(state);
            action();
        }
    }

    pub(crate) fn wait_for_callbacks(&self) {
        (self.0).wait(self.0.need_of(0..=u64::MAX), Deadline::NEVER, |state| {
            state.released |= state.firing == 0;
            state.firing == 0
        });
    }
}

/// What a lane signals a closure of its own through.
fn stand_in(stub: Option<&Attached>) -> Option<Task> {
    stub.and_then(|stub| stub.link.stand_in(stub.key))
}
