//! The right to run or fail a task, and the steps from winning it to publishing the result.

use workcrew_sync::drop_contained;

use super::Task;
use crate::raw::state::{ClaimedBy, Purpose, ResultKind, Snapshot};
use crate::{Panic, TaskError};

impl Task {
    /// Wins the closure, unless someone else has.
    #[inline(always)]
    pub(crate) fn claim(mut self, purpose: Purpose, by: ClaimedBy) -> Option<Claim> {
        let access = self.access();
        let before = self.state().claim(access, purpose, by)?;
        Some(Claim {
            task: self,
            before,
            result_kind: ResultKind::Value,
            is_empty: false,
            stage: Stage::Claimed,
        })
    }
}

/// The right to a task's slot, from winning its closure until [`end`](Self::end).
///
/// The stages are checked, and are not types of their own, because moving a claim from one type to
/// the next took a third of the time that a worker spent on a task.
pub(crate) struct Claim {
    task: Task,
    /// The state just before the claim.
    pub(crate) before: Snapshot,
    result_kind: ResultKind,
    is_empty: bool,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Claimed,
    Ended,
    Published,
}

impl Claim {
    #[inline]
    pub(crate) fn task(&self) -> &Task {
        &self.task
    }

    /// The task, and a way to run its closure, which gives the closure's panic. After one, the
    /// caller must [`fail`](Self::fail) the task.
    #[inline]
    pub(crate) fn body(&mut self) -> (&Task, impl FnOnce() -> Option<Panic>) {
        assert!(self.stage == Stage::Claimed);
        let task = &self.task;
        // SAFETY: a claim that has not ended is the right to the slot, and `&mut` keeps it to one
        // use at a time.
        (task, || unsafe { task.0.run() })
    }

    /// Drops the closure or its value, and makes `error` the result.
    pub(crate) fn fail(&mut self, error: TaskError) {
        assert!(self.stage == Stage::Claimed);
        self.result_kind = match error {
            TaskError::Panicked(_) | TaskError::Deadlock => ResultKind::Panic,
            _ => ResultKind::Error,
        };
        self.is_empty = false;
        // SAFETY: as in `body`.
        unsafe { self.task.0.fail(error) };
    }

    /// Drops the result now if it is already known that nobody will ask for it.
    #[inline(always)]
    pub(crate) fn drop_unwanted(&mut self) {
        assert!(self.stage == Stage::Claimed);
        let state = self.task.state().load();
        if state.is_detached() && !(state.is_scoped() && self.result_kind == ResultKind::Panic) {
            // SAFETY: as in `body`.
            if let Some(error) = unsafe { self.task.0.clear() } {
                drop_contained(error);
            }
            self.is_empty = true;
        }
    }

    /// Fixes the result, after dropping it if its handle has gone. A scope may return as soon as
    /// the task is done, so an unwanted result cannot be left for later.
    ///
    /// Others spin until the result is published, so no user code may run before that.
    #[inline(always)]
    pub(crate) fn end(&mut self) -> Snapshot {
        assert!(self.stage == Stage::Claimed);
        loop {
            let access = self.task.access();
            if let Some(state) = self
                .task
                .state()
                .end(access, self.result_kind, self.is_empty)
            {
                self.stage = Stage::Ended;
                return state;
            }
            self.drop_unwanted();
        }
    }

    /// Publishes the result. Returns the task's state from then on.
    #[inline(always)]
    pub(crate) fn publish(&mut self) -> Snapshot {
        assert!(self.stage == Stage::Ended);
        self.stage = Stage::Published;
        let access = self.task.access();
        self.task.state().publish(access)
    }
}
