//! The steps of settling that concern a task's handle, links and callbacks. A bare closure has none
//! of those, so for it each step is empty, and compiles away.

use std::task::Waker;

use workcrew_sync::drop_contained;

use super::body::TimeLimit;
use super::{Ending, nest};
use crate::TaskError;
use crate::job::Extras;
use crate::raw::{Claim, Ended, Task};

/// A job whose body has ended, or will never start.
pub(super) trait Settle {
    /// Drops a result that nobody will ask for.
    fn drop_unwanted(&mut self);
    fn has_callbacks(&self) -> bool;
    /// Tells the links, and fixes the result. No user code may run until it is published.
    fn end(self, ending: Ending) -> impl Publish;
}

pub(super) trait Publish {
    fn has_handle(&self) -> bool;
    fn has_callbacks(&self) -> bool;
    /// Settles the handle, and wakes the threads that are blocked on it.
    fn publish(self) -> impl Announce;
}

pub(super) trait Announce {
    /// Wakes the waker, and runs the callbacks.
    fn run_callbacks(&mut self);
    fn has_waker(&self) -> bool;
    /// Tells the links, and wakes the waker.
    fn wake(self);
}

/// A bare closure, at every step.
pub(super) struct NoHandle;

impl Settle for NoHandle {
    fn drop_unwanted(&mut self) {}

    fn has_callbacks(&self) -> bool {
        false
    }

    fn end(self, _: Ending) -> impl Publish {
        self
    }
}

impl Publish for NoHandle {
    fn has_handle(&self) -> bool {
        false
    }

    fn has_callbacks(&self) -> bool {
        false
    }

    fn publish(self) -> impl Announce {
        self
    }
}

impl Announce for NoHandle {
    fn run_callbacks(&mut self) {}

    fn has_waker(&self) -> bool {
        false
    }

    fn wake(self) {}
}

/// A claimed task, and the extras that it had by then.
pub(super) struct Claimed {
    pub(super) claim: Claim,
    pub(super) extras: Extras,
}

impl Claimed {
    #[inline]
    pub(super) fn new(claim: Claim) -> Self {
        let extras = match claim.before.has_extras() {
            true => claim.task().take_extras(),
            false => Extras::default(),
        };
        Self { claim, extras }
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

    /// Drops the closure and the wrappers that have not run, and makes `error` the result.
    pub(super) fn fail(&mut self, error: TaskError) {
        self.claim.fail(error);
        while let Some(wrapper) = self.extras.take_wrapper() {
            drop_contained(wrapper);
        }
    }
}

impl Settle for Claimed {
    #[inline]
    fn drop_unwanted(&mut self) {
        self.claim.drop_unwanted();
    }

    fn has_callbacks(&self) -> bool {
        self.claim.task().state().load().is_continued()
    }

    #[inline(always)]
    fn end(self, ending: Ending) -> impl Publish {
        let Self { claim, extras } = self;
        for (link, key) in extras.links() {
            link.ended(key, claim.task(), ending);
        }
        let ended = claim.end();
        Fixed { ended, extras }
    }
}

struct Fixed {
    ended: Ended,
    extras: Extras,
}

impl Publish for Fixed {
    #[inline]
    fn has_handle(&self) -> bool {
        !self.ended.state.is_detached()
    }

    #[inline]
    fn has_callbacks(&self) -> bool {
        self.ended.state.is_continued()
    }

    #[inline]
    fn publish(self) -> impl Announce {
        let (task, state) = self.ended.publish();
        if state.is_blocked_on() {
            task.wake_threads();
        }
        let waker = state.is_awaited().then(|| task.take_waker());
        Settled {
            task,
            extras: self.extras,
            waker: waker.flatten(),
        }
    }
}

struct Settled {
    task: Task,
    extras: Extras,
    waker: Option<Waker>,
}

impl Announce for Settled {
    fn run_callbacks(&mut self) {
        if let Some(waker) = self.waker.take() {
            wake(waker);
        }
        for extras in [&mut self.extras, &mut self.task.take_extras()] {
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
    fn wake(self) {
        for (link, key) in self.extras.links() {
            link.settled(key);
        }
        if let Some(waker) = self.waker {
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
