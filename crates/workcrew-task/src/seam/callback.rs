//! Keeping chains of callbacks, and of tasks that run on their submitter, off the end of the stack.
//!
//! A waker may drop a future that wakes the next, and a continuation may settle a task that has
//! one of its own. Each such step goes through [`nest`]. Past a small depth the step is queued
//! instead, and the chain's outermost step runs the queue in a loop.

use workcrew_sync::contain;

use crate::Job;
use crate::raw::context::{self, Deferred, Frame};

const MAX_DEPTH: u32 = 32;
/// The most tasks that policies may run on one stack.
const MAX_ON_CALLER: usize = 16;

/// Runs `step` now, or before the outermost step of this chain returns. A panic is contained.
///
/// A task's body starts a new chain, so what user code does at its top level is never deferred.
#[inline]
pub fn nest(step: impl FnOnce() + 'static) {
    context::with_frames(|frames| {
        let mut in_this_body = frames.take_while(|frame| !matches!(frame, Frame::Body { .. }));
        let chain = in_this_body.find(|frame| matches!(frame, Frame::Callback { .. }));
        match chain {
            Some(Frame::Callback { depth, deferred }) if depth >= MAX_DEPTH => {
                deferred.push(Box::new(step));
            }
            Some(Frame::Callback { depth, deferred }) => run_step(depth + 1, deferred, step),
            _ => {
                let deferred = Deferred::default();
                run_step(0, &deferred, step);
                drain(&deferred);
            }
        }
    });
}

#[inline]
fn run_step(depth: u32, deferred: &Deferred, step: impl FnOnce()) {
    context::enter(Frame::Callback { depth, deferred }, || contain(step));
}

#[inline]
fn drain(deferred: &Deferred) {
    while let Some(step) = deferred.pop() {
        run_step(0, deferred, step);
    }
}

/// Runs the steps that this thread has deferred. It must before it blocks, as it may be waiting
/// for one of them.
pub fn run_deferred() {
    context::with_frames(|frames| {
        for frame in frames.take_while(|_| Deferred::any()) {
            if let Frame::Callback { depth: 0, deferred } = frame {
                with_enough_stack(|| drain(deferred));
            }
        }
    });
}

/// Runs a job on its submitter, for a policy.
///
/// # Errors
/// Hands the job back if too many such jobs are on this stack already.
pub fn run_on_caller(job: Job) -> Result<(), Job> {
    let is_on_caller = |frame: &Frame<'_>| matches!(frame, Frame::OnCaller);
    if context::with_frames(|frames| frames.filter(is_on_caller).count()) >= MAX_ON_CALLER {
        return Err(job);
    }
    context::enter(Frame::OnCaller, || job.run());
    Ok(())
}

/// Runs code that may be one link of a long chain, on a new stack segment if this one is nearly
/// used up. Tasks that each join the one before, for one, nest as deep as their chain is long.
#[inline]
pub(super) fn with_enough_stack<R>(code: impl FnOnce() -> R) -> R {
    const SHALLOW: usize = 4;
    let is_deep = context::with_frames(|mut frames| frames.nth(SHALLOW).is_some());
    if is_deep && !cfg!(any(miri, workcrew_loom)) {
        stacker::maybe_grow(256 << 10, 2 << 20, code)
    } else {
        code()
    }
}
