//! The steps of settling that concern a task's handle, links and callbacks. A bare closure has none
//! of those, so for it each step is empty, and compiles away.

use std::task::Waker;

use workcrew_sync::drop_contained;

use super::body::TimeLimit;

use super::{Ending, Finished, Handover, cleanup, nest, wake};
use crate::TaskError;
use crate::job::{Attached, Extras, Links};
use crate::raw::context::{self, Depth, Frame};
use crate::raw::{Claim, Snapshot, Task};

/// A job whose body has ended, or will never start. The defaults are for a bare closure.
pub(super) trait Settle<'a>: Sized {
    /// The lane that keeps the job, if it is a bare closure.
    fn stub(&self) -> Option<&'a Attached> {
        None
    }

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

    /// Calls `publish` while the task's holders are locked, and then passes their permits on.
    #[inline(always)]
    fn finish(&mut self, _: Ending, _has_callbacks: bool, mut publish: impl FnMut(&mut Self)) {
        publish(self);
    }

    /// Settles the handle, and wakes the threads that are blocked on it.
    fn publish(&mut self) {}

    /// Wakes the waker, and runs the callbacks.
    fn run_callbacks(&mut self) {}

    fn has_waker(&self) -> bool {
        false
    }

    /// Tells the holders that have yet to hear, and wakes the waker.
    fn wake(&mut self) {}
}

/// A bare closure.
pub(super) struct NoHandle;

impl Settle<'_> for NoHandle {}

/// A claimed task, and the extras and links that it had by then.
pub(super) struct Claimed<'a> {
    pub(super) claim: Claim,
    pub(super) extras: Extras,
    pub(super) links: &'a Links,
    /// The task's state when its result was fixed.
    ended: Option<Snapshot>,
    waker: Option<Waker>,
    holders: Holders,
}

/// What the task's holders have yet to hear.
#[derive(Clone, Copy, PartialEq)]
enum Holders {
    Ending,
    Settling,
    Nothing,
}

impl Claimed<'_> {
    /// Gives `settle` the task, for which this thread answers from now on.
    #[inline(always)]
    pub(super) fn with(claim: Claim, settle: impl FnOnce(&mut Claimed<'_>)) {
        claim.task().sign();
        let mut links = Links::default();
        let claimed = &mut Claimed {
            claim,
            extras: Extras::default(),
            links: Links::NONE,
            ended: None,
            waker: None,
            holders: Holders::Nothing,
        };
        let task = claimed.claim.task();
        if claimed.claim.before.has_extras() {
            (claimed.extras, links) = task.take_lists();
        }
        if let Some(first) = task.first_link().and_then(|it| it.lock().take()) {
            links.push_oldest(first);
        }
        claimed.links = &links;
        if links.is_empty() || claimed.holders().next().is_none() {
            return settle(claimed);
        }
        claimed.holders = Holders::Ending;
        let has_permit = links.iter().any(|it| it.link.has_limit());
        Depth::Permits.nested_by(has_permit.into(), || {
            context::enter(Frame::Linked(&links), || settle(claimed))
        });
    }
}

impl<'a> Claimed<'a> {
    #[inline]
    fn holders(&self) -> impl Iterator<Item = &'a Attached> + Clone + use<'a> {
        self.links.iter().filter(|it| it.link.is_holder())
    }

    /// The first lane with a name that the task has passed.
    pub(super) fn lane(&self) -> Option<&'a str> {
        self.links.iter().filter_map(|it| it.link.lane()).last()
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
        if self.links.iter().any(|it| it.link.is_cancelled(it.key)) {
            return Err(TaskError::Cancelled);
        }
        *time_limit = TimeLimit::of(task)?;
        (self.links.iter()).for_each(|it| it.link.started(it.key, task));
        Ok(())
    }

    #[inline]
    fn state(&self) -> Snapshot {
        (self.ended).unwrap_or_else(|| self.claim.task().state().load())
    }

    /// Tells the executors that hold the task that it will never start. They hear before its closure
    /// is dropped, because that destructor may wait for them or for their pool.
    pub(super) fn tell_holders(&mut self, ending: Ending) {
        self.holders = Holders::Settling;
        (self.holders()).for_each(|it| it.link.ended(it.key, self.claim.task(), ending));
    }

    #[inline(never)]
    fn tell_links(&self, ending: Ending) {
        for Attached { link, key } in self.links.iter() {
            if !link.is_holder() {
                link.ended(*key, self.claim.task(), ending);
            } else if self.holders == Holders::Ending {
                link.returned(*key, ending);
            }
        }
    }

    /// Drops the closure and the wrappers that have not run, and makes `error` the result.
    pub(super) fn fail(&mut self, error: TaskError) {
        cleanup(None, || {
            self.claim.fail(error);
            std::iter::from_fn(|| self.extras.take_wrapper()).for_each(drop_contained);
        });
    }

    #[inline(never)]
    fn finish_held(
        &mut self,
        ending: Ending,
        has_callbacks: bool,
        mut publish: impl FnMut(&mut Self),
    ) {
        let finished = Finished {
            ending,
            has_callbacks,
            run_by: self.claim.task().run_by(),
        };
        self.holders = if has_callbacks {
            Holders::Settling
        } else {
            Holders::Nothing
        };
        let mut handover = Handover::default();
        finish_each(self.holders(), finished, &mut handover, &mut || {
            publish(self)
        });
        handover.carry_out();
    }
}

/// Nests the holders' locks, from the lane nearest the pool outwards, around `publish`.
#[inline(always)]
fn finish_each<'a>(
    mut holders: impl Iterator<Item = &'a Attached> + Clone,
    finished: Finished,
    handover: &mut Handover,
    publish: &mut impl FnMut(),
) {
    let Some(Attached { link, key }) = holders.next() else {
        return publish();
    };
    link.finish(*key, finished, handover, &mut |handover| {
        finish_each(holders.clone(), finished, handover, publish);
    });
}

impl<'a> Settle<'a> for Claimed<'a> {
    #[inline]
    fn drop_unwanted(&mut self) {
        if self.state().is_detached() {
            cleanup(None, || self.claim.drop_unwanted());
        }
    }

    #[inline(always)]
    fn end(&mut self, ending: Ending) {
        if !self.links.is_empty() {
            self.tell_links(ending);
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

    #[inline(always)]
    fn finish(&mut self, ending: Ending, has_callbacks: bool, mut publish: impl FnMut(&mut Self)) {
        match self.holders {
            Holders::Ending => self.finish_held(ending, has_callbacks, publish),
            _ => publish(self),
        }
    }

    #[inline(always)]
    fn publish(&mut self) {
        let state = self.claim.publish();
        if state.is_blocked_on() {
            self.claim.task().wake_threads();
        }
        if state.is_awaited() {
            self.waker = self.claim.task().trailer().waker.take();
        }
    }

    fn run_callbacks(&mut self) {
        self.waker.take().into_iter().for_each(wake);
        let (before, has_run) = (self.claim.before, self.state().has_started());
        let mut run = || {
            for extras in [&mut self.extras, &mut self.claim.task().take_lists().0] {
                while let Some(callback) = extras.take_callback() {
                    nest(|| callback.call());
                }
            }
        };
        match has_run && before.owner().is_some_and(|pool| pool.is_this_thread()) {
            true => context::enter(Frame::Continuing, run),
            false => run(),
        }
    }

    #[inline]
    fn has_waker(&self) -> bool {
        self.waker.is_some()
    }

    #[inline]
    fn wake(&mut self) {
        if self.holders == Holders::Settling {
            self.holders().for_each(|it| it.link.settled(it.key));
        }
        if let Some(waker) = self.waker.take() {
            wake(waker);
        }
    }
}

impl Task {
    fn take_lists(&self) -> (Extras, Links) {
        let trailer = &mut *self.trailer();
        (
            std::mem::take(&mut trailer.extras),
            std::mem::take(&mut trailer.links),
        )
    }
}
