//! Running user code that is not a task: callbacks, wakers and destructors.
//!
//! A waker may drop a future that wakes the next, and a continuation may settle a task that has
//! one of its own. Each such step goes through [`nest`]. Past a small depth the step is queued
//! instead, and the chain's outermost step runs the queue in a loop.

use std::task::Waker;

use workcrew_sync::contain;

use super::PoolId;
use super::stack::with_any_stack;
use crate::raw::context::{self, Deferred, Depth, Frame};

const MAX_DEPTH: u32 = 32;

/// Runs `step` now, or before the outermost step of this chain returns. A panic is contained.
///
/// A task's body starts a new chain, so what user code does at its top level is never deferred.
#[inline]
pub fn nest(step: impl FnOnce() + Send + 'static) {
    // User code may take long, so the task that this worker was to run next goes to the others.
    context::with_worker(|worker| worker.map(|worker| worker.share_next_job()));
    context::with_frames(|frames| {
        let mut in_this_body = frames.take_while(|frame| !matches!(frame, Frame::Body { .. }));
        let chain = in_this_body.find(|frame| matches!(frame, Frame::Callback { .. }));
        match chain {
            Some(Frame::Callback { depth, deferred }) if depth >= MAX_DEPTH => {
                deferred.push(Box::new(step));
            }
            Some(Frame::Callback { depth, deferred }) => run_step(depth + 1, deferred, step),
            _ => run_chain(step),
        }
    });
}

#[inline]
fn run_chain(first: impl FnOnce()) {
    let deferred = Deferred::default();
    run_step(0, &deferred, first);
    while let Some(step) = deferred.pop() {
        run_step(0, &deferred, step);
    }
}

#[inline]
fn run_step(depth: u32, deferred: &Deferred, step: impl FnOnce()) {
    context::enter(Frame::Callback { depth, deferred }, || contain(step));
}

/// Runs the steps that this thread has deferred. It must before it blocks, as it may be waiting
/// for one of them.
pub fn run_deferred() {
    context::with_frames(|frames| {
        for frame in frames.take_while(|_| Deferred::any()) {
            while let Frame::Callback { depth: 0, deferred } = frame
                && let Some(step) = deferred.pop()
            {
                with_any_stack(|| run_chain(step));
            }
        }
    });
}

/// Runs destructors, wakers or `on_cancel` callbacks. Workers may be waiting for what comes after
/// them, so what they submit never waits for room, and a wait for `pool` itself returns at once.
pub fn cleanup<R>(pool: Option<PoolId>, code: impl FnOnce() -> R) -> R {
    Depth::Cleanups.nested(|| context::enter(Frame::Cleanup(pool), code))
}

/// Whether this thread is in a [`cleanup`], and not in a task that runs inside that.
pub fn is_in_cleanup() -> bool {
    Depth::Cleanups.get() > 0 && innermost_is(|frame| matches!(frame, Frame::Cleanup(_)))
}

/// Whether this thread is a worker in the callbacks of a task that it has just run.
pub fn is_continuing() -> bool {
    innermost_is(|frame| matches!(frame, Frame::Continuing))
}

fn innermost_is(wanted: impl Fn(Frame<'_>) -> bool) -> bool {
    context::with_frames(|frames| {
        let mut in_this_body = frames.take_while(|frame| !matches!(frame, Frame::Body { .. }));
        in_this_body.any(wanted)
    })
}

/// Wakes a waker that may be the user's.
#[inline(never)]
pub fn wake(waker: Waker) {
    nest(|| cleanup(None, || waker.wake()));
}
