//! A job that stands for a closure which its lane still keeps.
//!
//! A lane must be able to reach a closure that it has released: to hand it back, or for a waiter to
//! run it. A task would allow that, but costs more than all else that a lane does. So the closure
//! stays in the lane, which makes it a task only if someone asks, and the pool gets a *stub*.
//!
//! A stub goes only into a place that [`Backend::reserve`](super::Backend::reserve) has set aside,
//! and the pool [redeems](super::HeldJob::redeem) any that it does not run, so no user sees one. It
//! is *void*, like a tombstone, once its closure has become a task that has been claimed or taken
//! back.

use std::sync::Arc;

use super::claimed::Settle;
use super::run::{run_closure, run_task};
use super::{Ending, Finished, Handover, Link, Supervisor};
use crate::Job;
use crate::job::{Attached, Links};
use crate::raw::context::{self, Depth, Frame};
use crate::raw::{ClaimedBy, Packed, Unpacked};

/// The stub for the closure that `keeper` knows by `key`.
#[inline]
pub fn stub(keeper: Arc<dyn Link>, key: u64) -> Job {
    Job(Packed::stub(Attached { link: keeper, key }))
}

/// Runs what the stub stands for, and returns true, unless it is void.
#[inline(never)]
pub(super) fn run_stub(link: Arc<dyn Link>, key: u64, supervisor: &mut impl Supervisor) -> bool {
    let links = Links::of(Attached { link, key });
    let Some(stub) = links.newest() else {
        return false;
    };
    let closure = match stub.link.start(stub.key).map(|job| job.0.unpack()) {
        Some(Unpacked::Closure(closure)) => closure,
        Some(Unpacked::Task(job)) => {
            return run_task(job.task, ClaimedBy::Job(job.generation), supervisor);
        }
        _ => return false,
    };
    let is_settling = false;
    let kept = &mut KeptClosure { stub, is_settling };
    Depth::Permits.nested_by(
        stub.link.has_limit().into(),
        #[inline(always)]
        || {
            context::enter(
                Frame::Linked(&links),
                #[inline(always)]
                || run_closure(closure, kept, supervisor),
            );
        },
    );
    true
}

/// A bare closure whose lane must hear of its end.
struct KeptClosure<'a> {
    stub: &'a Attached,
    is_settling: bool,
}

impl<'a> Settle<'a> for KeptClosure<'a> {
    #[inline(always)]
    fn stub(&self) -> Option<&'a Attached> {
        Some(self.stub)
    }

    #[inline(always)]
    fn end(&mut self, ending: Ending) {
        self.stub.link.returned(self.stub.key, ending);
    }

    #[inline(always)]
    fn finish(&mut self, ending: Ending, has_callbacks: bool, mut publish: impl FnMut(&mut Self)) {
        let finished = Finished {
            ending,
            has_callbacks,
            run_by: context::pool(),
        };
        self.is_settling = has_callbacks;
        let (Attached { link, key }, handover) = (self.stub, &mut Handover::default());
        link.finish(*key, finished, handover, &mut |_| publish(self));
        handover.carry_out();
    }

    #[inline(always)]
    fn wake(&mut self) {
        if self.is_settling {
            self.stub.link.settled(self.stub.key);
        }
    }
}
