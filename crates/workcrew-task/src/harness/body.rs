//! What only some bodies run inside: a time limit, and wrappers.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use workcrew_sync::__private::{Alarm, RunOn, hand_to_helper, start_timer};
use workcrew_sync::{Deadline, drop_contained};

use crate::job::Extras;
use crate::raw::Task;
use crate::{CancelReason, Panic, RejectReason, TaskError};

/// How long a task may run.
pub(super) struct TimeLimit(Duration);

impl TimeLimit {
    /// The task's limit, if it has one. It is an error if the timer thread cannot start.
    #[inline]
    pub(super) fn of(task: &Task) -> Result<Option<Self>, TaskError> {
        let limit = task.options().map(|options| options.run_within);
        let Some(limit) = limit.filter(|&limit| limit != Duration::MAX) else {
            return Ok(None);
        };
        start_timer().map_err(|_| TaskError::Rejected(RejectReason::SpawnFailed))?;
        Ok(Some(Self(limit)))
    }

    fn start(self, task: &Task) -> io::Result<Alarm> {
        let task = task.clone();
        Alarm::set(RunOn::TimerThread, Deadline::after(self.0), || {
            time_out(task)
        })
    }
}

/// Signals the task's token and all that depends on it, down through the tokens of other running
/// tasks. This is the timer thread, so whatever may run user code goes to a helper.
fn time_out(task: Task) {
    let (mut tasks, mut signals) = (vec![(task.clone(), CancelReason::TimedOut)], Vec::new());
    while let Some((task, reason)) = tasks.pop() {
        task.signal_with(reason, |token, reason| {
            let signal = token.signal(reason);
            tasks.extend(signal.tasks().map(|task| (task.clone(), reason)));
            signals.push(signal);
        });
    }
    for signal in signals.into_iter().filter(|signal| !signal.is_finished()) {
        hand_to_helper(|| signal.finish());
    }
    // The last reference to a task drops its result.
    hand_to_helper(|| drop(task));
}

/// Runs the body inside its wrappers and its time limit. The error holds the first panic, or
/// nothing if the body was not run.
#[inline(never)]
pub(super) fn run_wrapped(
    task: &Task,
    time_limit: Option<TimeLimit>,
    extras: &mut Extras,
    body: impl FnOnce() -> Option<Panic>,
) -> Result<(), Option<Panic>> {
    // The timer thread may have left since the limit was read. If it cannot start again, the body
    // must not run unwatched.
    let alarm = time_limit.map(|limit| limit.start(task)).transpose();
    let _withdrawn_at_the_end = alarm.map_err(|_| None)?;
    let (mut body, mut panic) = (Some(body), None);
    unwrap_and_run(
        extras,
        &mut || body.take().and_then(|body| body()),
        &mut panic,
    );
    match (panic, body) {
        (None, None) => Ok(()),
        (panic, _) => Err(panic),
    }
}

fn unwrap_and_run(
    extras: &mut Extras,
    body: &mut dyn FnMut() -> Option<Panic>,
    first_panic: &mut Option<Panic>,
) {
    let Some(wrapper) = extras.take_wrapper() else {
        *first_panic = body();
        return;
    };
    let mut inner = || {
        unwrap_and_run(extras, body, first_panic);
        // The wrapper sees a copy, so that it cannot keep the panic from the handle.
        if let Some(panic) = first_panic {
            resume_unwind(panic.copy_of_payload());
        }
    };
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| wrapper.call(&mut inner))) {
        match first_panic {
            None => *first_panic = Some(Panic::new(payload)),
            Some(_) => drop_contained(payload),
        }
    }
}
