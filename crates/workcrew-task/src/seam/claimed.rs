//! The steps of settling that concern a task's handle, links and callbacks. A bare closure has none
//! of those, so for it each step is empty, and compiles away.

use std::task::Waker;

use workcrew_sync::drop_contained;

use super::body::TimeLimit;
use super::{Ending, nest};
use crate::TaskError;
use crate::job::Extras;
use crate::raw::context::{self, Frame};
use crate::raw::{Claim, Snapshot, Task};

/// A job whose body has ended, or will never start. The defaults are for a bare closure.
pub(super) trait Settle {
    /// Drops a result that nobody will ask for.
    fn drop_unwanted(&mut self) {}

    /// Tells the links, and fixes the result. No user code may run until it is published.
    fn end(&mut self, _ending: Ending) {}

    fn has_handle(&self) -> bool {
        false
    }

    /// Until `end`, this may yet become true.
    fn has_callbacks(&self) -> bool {
        false
    }

    /// Settles the handle, and wakes the threads that are blocked on it.
    fn publish(&mut self) {}

    /// Wakes the waker, and runs the callbacks.
    fn run_callbacks(&mut self) {}

    fn has_waker(&self) -> bool {
        false
    }

    /// Tells the links, and wakes the waker.
    fn wake(&mut self) {}
}

/// A bare closure.
pub(super) struct NoHandle;

impl Settle for NoHandle {}

/// A claimed task, and the extras that it had by then.
pub(super) struct Claimed {
    pub(super) claim: Claim,
    pub(super) extras: Extras,
    /// The task's state when its result was fixed.
    ended: Option<Snapshot>,
    waker: Option<Waker>,
    has_told_holders: bool,
}

impl Claimed {
    #[inline(always)]
    pub(super) fn new(claim: Claim) -> Self {
        let extras = match claim.before.has_extras() {
            true => claim.task().take_extras(),
            false => Extras::default(),
        };
        Self {
            claim,
            extras,
            ended: None,
            waker: None,
            has_told_holders: false,
        }
    }

    /// Tells the links that the task starts, and sets its time limit, or says why it must not start.
    pub(super) fn begin(
        &self,
        is_overdue: bool,
        time_limit: &mut Option<TimeLimit>,
    ) -> Result<(), TaskError> {
        let task = self.claim.task();
        if is_overdue {
            return Err(TaskError::Expired);
        }
        if self
            .extras
            .links()
            .any(|(link, key)| link.is_cancelled(key))
        {
            return Err(TaskError::Cancelled);
        }
        *time_limit = TimeLimit::of(task)?;
        for (link, key) in self.extras.links() {
            link.started(key, task);
        }
        Ok(())
    }

    #[inline]
    fn state(&self) -> Snapshot {
        (self.ended).unwrap_or_else(|| self.claim.task().state().load())
    }

    /// Tells the executors that hold the task that it will never start. They hear before its closure
    /// is dropped, because that destructor may wait for them or for the pool beneath.
    pub(super) fn tell_holders(&mut self, ending: Ending) {
        self.has_told_holders = true;
        for (link, key) in self.extras.links().filter(|(link, _)| link.is_holder()) {
            link.ended(key, self.claim.task(), ending);
        }
    }

    /// Drops the closure and the wrappers that have not run, and makes `error` the result.
    pub(super) fn fail(&mut self, error: TaskError) {
        self.claim.fail(error);
        while let Some(wrapper) = self.extras.take_wrapper() {
            let frame = Frame::Dropping(self.claim.task());
            context::enter(frame, || drop_contained(wrapper));
        }
    }
}

impl Settle for Claimed {
    #[inline]
    fn drop_unwanted(&mut self) {
        self.claim.drop_unwanted();
    }

    #[inline]
    fn end(&mut self, ending: Ending) {
        for (link, key) in self.extras.links() {
            if !(self.has_told_holders && link.is_holder()) {
                link.ended(key, self.claim.task(), ending);
            }
        }
        self.ended = Some(self.claim.end());
    }

    #[inline]
    fn has_handle(&self) -> bool {
        !self.state().is_detached()
    }

    #[inline]
    fn has_callbacks(&self) -> bool {
        self.state().is_continued()
    }

    #[inline]
    fn publish(&mut self) {
        let state = self.claim.publish();
        if state.is_blocked_on() {
            self.claim.task().wake_threads();
        }
        if state.is_awaited() {
            self.waker = self.claim.task().take_waker();
        }
    }

    fn run_callbacks(&mut self) {
        if let Some(waker) = self.waker.take() {
            wake(waker);
        }
        for extras in [&mut self.extras, &mut self.claim.task().take_extras()] {
            while let Some(callback) = extras.take_callback() {
                nest(|| callback.call());
            }
        }
    }

    #[inline]
    fn has_waker(&self) -> bool {
        self.waker.is_some()
    }

    #[inline]
    fn wake(&mut self) {
        for (link, key) in self.extras.links() {
            link.settled(key);
        }
        if let Some(waker) = self.waker.take() {
            wake(waker);
        }
    }
}

#[inline(never)]
fn wake(waker: Waker) {
    nest(|| waker.wake());
}

impl Task {
    fn take_extras(&self) -> Extras {
        std::mem::take(&mut self.contacts().extras)
    }

    fn take_waker(&self) -> Option<Waker> {
        self.contacts().waker.take()
    }
}
