//! The order in which a task runs and settles. It is written here and nowhere else:
//!
//! 1. The task is claimed, and its links and the supervisor's hooks hear that it starts.
//! 2. The body runs inside its wrappers, and its captures are dropped.
//! 3. The hooks hear how it went, and a result that nobody wants is dropped.
//! 4. The supervisor counts it, and the links hear that it has ended.
//! 5. The worker's seat is freed, so that whoever joins and submits again finds a free worker.
//! 6. The handle settles, and its waker is woken.
//!
//! A task with callbacks swaps the last two: the worker keeps its seat while they run. A task that
//! will never run takes the same way from step 4.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use workcrew_sync::__private::{Alarm, Clock};
use workcrew_sync::{Deadline, drop_contained};

use super::{Ending, HeldJob, nest};
use crate::job::{Extras, Options};
use crate::raw::context::{self, Frame};
use crate::raw::{Claim, Claimant, Closure, ClosureName, Purpose, Task};
use crate::{CancelReason, CancelToken, Job, Panic, RejectReason, TaskError};

/// A task whose body is about to run.
#[derive(Clone, Copy, Debug)]
pub struct Running<'a> {
    /// The path of its closure.
    pub closure: ClosureName,
    /// The task, unless the job is a bare closure.
    pub task: Option<&'a Task>,
    /// The task's options.
    pub options: Option<&'a Options>,
}

/// An executor's own part in running a task. The methods are called in this order.
#[allow(unused_variables)]
pub trait Supervisor {
    /// The task has left the queue. It may yet turn out to have expired.
    fn claimed(&mut self) {}
    /// The body is about to run.
    fn before(&mut self, running: Running<'_>) {}
    /// The body has ended. A supervisor that takes the panic must deal with it.
    fn after(&mut self, ending: Ending, panic: &mut Option<Panic>) {}
    /// The task has ended or will never start.
    fn ended(&mut self, ending: Ending) {}
    /// What frees the seat from another thread, for which this one then waits before `free_seat`.
    fn lend_seat(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        None
    }
    /// Nothing that may block is left to do. This must run no user code.
    fn free_seat(&mut self, has_handle: bool) {}
    /// The handle has settled. If it has a waker, that is woken next.
    fn settled(&mut self, has_waker: bool) {}
}

/// Nobody's task needs no hooks or counters.
impl Supervisor for () {}

/// Keeps the panic of a task that has no handle to go to.
struct Caller {
    has_handle: bool,
    panic: Option<Panic>,
}

impl Supervisor for Caller {
    fn after(&mut self, _: Ending, panic: &mut Option<Panic>) {
        self.panic = panic.take_if(|_| !self.has_handle);
    }
}

pub(crate) fn run_unsupervised(job: Job) {
    let has_handle = (job.task()).is_some_and(|task| !task.state().load().is_unhandled());
    let panic = None;
    let mut caller = Caller { has_handle, panic };
    job.run_with(&mut caller);
    if let Some(panic) = caller.panic {
        resume_unwind(panic.into_payload());
    }
}

/// How a body ended.
struct Exit {
    ending: Ending,
    panic: Option<Panic>,
    /// The body's token, if one of its `on_cancel` callbacks is still running on another thread.
    firing: Option<CancelToken>,
}

/// The supervisor's hooks, and between them the body, as this thread's current task. The body
/// gives its panic, or says that a wrapper did not run it.
#[inline(always)]
fn run_body(
    running: Running<'_>,
    supervisor: &mut impl Supervisor,
    body: impl FnOnce() -> Result<(), Option<Panic>>,
) -> Exit {
    supervisor.before(running);
    let (task, token) = (running.task, OnceCell::new());
    let result = context::enter(
        Frame::Body {
            task,
            token: &token,
        },
        body,
    );
    let firing = token.into_inner().and_then(|token| token.revoke(task));
    let (ending, mut panic) = match result {
        Ok(()) => (Ending::Completed, None),
        Err(None) => (Ending::Discarded, None),
        Err(panic) => (Ending::Panicked, panic),
    };
    supervisor.after(ending, &mut panic);
    Exit {
        ending,
        panic,
        firing,
    }
}

/// Runs a closure that nobody can cancel or wait for. Inlining this halves the cost of a tiny task.
#[inline(always)]
pub(super) fn run_closure(closure: Closure, supervisor: &mut impl Supervisor) {
    supervisor.claimed();
    let running = Running {
        closure: closure.name(),
        task: None,
        options: None,
    };
    let exit = run_body(running, supervisor, || {
        catch_unwind(AssertUnwindSafe(|| closure.call())).map_err(|it| Some(Panic::new(it)))
    });
    if let Some(panic) = exit.panic {
        drop_contained(panic);
    }
    settle(None, exit.ending, exit.firing, supervisor);
}

/// Runs a task, and returns true, unless `claimant` cannot claim it.
#[inline(never)]
pub(super) fn run_task(task: Task, claimant: Claimant, supervisor: &mut impl Supervisor) -> bool {
    let is_overdue = task.start_by().has_passed();
    let purpose = if is_overdue {
        Purpose::Expire
    } else {
        Purpose::Run
    };
    let Some(mut claimed) = task.claim(purpose, claimant).map(Claimed::new) else {
        return false;
    };
    supervisor.claimed();
    let time_limit = match is_overdue {
        true => Err(TaskError::Expired),
        false => claimed.begin(),
    };
    let Claimed { claim, extras } = &mut claimed;
    let (ending, firing) = match time_limit {
        Err(error) => {
            let ending = Ending::of(&error);
            claimed.fail(error);
            (ending, None)
        }
        Ok(time_limit) => {
            let (task, body) = claim.body();
            let running = Running {
                closure: task.closure_name(),
                task: Some(task),
                options: task.options(),
            };
            let exit = run_body(running, supervisor, || {
                let _withdrawn_at_the_end = time_limit.map(|limit| limit.start(task));
                run_wrapped(extras, body)
            });
            match exit.panic {
                Some(panic) => claimed.fail(TaskError::Panicked(panic)),
                None if exit.ending != Ending::Completed => claimed.fail(TaskError::Discarded),
                None => {}
            }
            (exit.ending, exit.firing)
        }
    };
    settle(Some(claimed), ending, firing, supervisor);
    true
}

/// Settles a claimed task as never run.
pub(crate) fn abandon(claim: Claim, error: TaskError) {
    let (mut claimed, ending) = (Claimed::new(claim), Ending::of(&error));
    claimed.fail(error);
    settle(Some(claimed), ending, None, &mut ());
}

/// A claimed task, and the extras that it had by then.
struct Claimed {
    claim: Claim,
    extras: Extras,
}

impl Claimed {
    #[inline]
    fn new(claim: Claim) -> Self {
        let extras = match claim.before.has_extras() {
            true => claim.task().take_extras(),
            false => Extras::default(),
        };
        Self { claim, extras }
    }

    /// Tells the links that the task starts, and gives its time limit, or says why it must not.
    #[inline]
    fn begin(&self) -> Result<Option<TimeLimit>, TaskError> {
        let task = self.claim.task();
        if self
            .extras
            .links()
            .any(|(link, key)| link.is_cancelled(key))
        {
            return Err(TaskError::Cancelled);
        }
        let time_limit = TimeLimit::of(task)?;
        for (link, key) in self.extras.links() {
            link.started(key, task);
        }
        Ok(time_limit)
    }

    /// Drops the closure and the wrappers that have not run, and makes `error` the result.
    fn fail(&mut self, error: TaskError) {
        self.claim.fail(error);
        while let Some(wrapper) = self.extras.take_wrapper() {
            drop_contained(wrapper);
        }
    }
}

/// How long a task may run, and what lets its alarm be set without fail.
struct TimeLimit {
    limit: Duration,
    _timer: workcrew_sync::__private::TimerGuard,
}

impl TimeLimit {
    #[inline]
    fn of(task: &Task) -> Result<Option<Self>, TaskError> {
        let limit = task.options().map(|options| options.run_within);
        let Some(limit) = limit.filter(|&limit| limit != Duration::MAX) else {
            return Ok(None);
        };
        let _timer = workcrew_sync::__private::TimerGuard::new()
            .map_err(|_| TaskError::Rejected(RejectReason::SpawnFailed))?;
        Ok(Some(Self { limit, _timer }))
    }

    fn start(self, task: &Task) -> Option<Alarm> {
        let task = task.clone();
        let signal = move || _ = task.signal(CancelReason::TimedOut);
        Clock::System
            .set_alarm(Deadline::after(self.limit), signal)
            .ok()
    }
}

/// Runs the body inside its wrappers. The error holds the first panic, or nothing if a wrapper did
/// not run the body.
#[inline]
fn run_wrapped(
    extras: &mut Extras,
    body: impl FnOnce() -> Option<Panic>,
) -> Result<(), Option<Panic>> {
    if extras.is_empty() {
        return body().map_or(Ok(()), |panic| Err(Some(panic)));
    }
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

/// Everything from the end of the body on. With no task, nearly all of it folds away.
#[inline(always)]
fn settle(
    mut claimed: Option<Claimed>,
    ending: Ending,
    firing: Option<CancelToken>,
    supervisor: &mut impl Supervisor,
) {
    if let Some(claimed) = &mut claimed {
        claimed.claim.drop_unwanted();
    }
    supervisor.ended(ending);
    let has_callbacks = |it: &Claimed| it.claim.task().state().load().is_continued();
    if let Some(token) = &firing
        && !claimed.as_ref().is_some_and(has_callbacks)
        && let Some(free_seat) = supervisor.lend_seat()
    {
        // The canceller frees the seat, so that what it submits next is not refused.
        token.after_callbacks(free_seat);
    }
    let ended = claimed.map(|Claimed { claim, extras }| {
        for (link, key) in extras.links() {
            link.ended(key, claim.task(), ending);
        }
        (claim.end(), extras)
    });

    let has_handle = (ended.as_ref()).is_some_and(|(ended, _)| !ended.state.is_detached());
    let is_continued = (ended.as_ref()).is_some_and(|(ended, _)| ended.state.is_continued());
    let keeps_seat = is_continued || firing.is_some();
    if !keeps_seat {
        supervisor.free_seat(has_handle);
    }

    let mut waker = None;
    let mut extras = None;
    if let Some((ended, mut own_extras)) = ended {
        let (task, state) = ended.publish();
        if state.is_blocked_on() {
            task.wake_threads();
        }
        if state.is_awaited() {
            waker = task.header().contacts.lock().waker.take();
        }
        if keeps_seat && let Some(waker) = waker.take() {
            nest(|| waker.wake());
        }
        if is_continued {
            run_callbacks(&mut own_extras);
            run_callbacks(&mut task.take_extras());
        }
        extras = Some(own_extras);
    }
    if keeps_seat {
        // Only now, because an `on_cancel` callback may itself be waiting for the handle.
        firing.inspect(CancelToken::wait_for_callbacks);
        supervisor.free_seat(has_handle);
    }

    supervisor.settled(waker.is_some());
    for (link, key) in extras.iter().flat_map(Extras::links) {
        link.settled(key);
    }
    if let Some(waker) = waker {
        nest(|| waker.wake());
    }
}

fn run_callbacks(extras: &mut Extras) {
    while let Some(callback) = extras.take_callback() {
        nest(|| callback.call());
    }
}

impl Task {
    fn take_extras(&self) -> Extras {
        std::mem::take(&mut self.header().contacts.lock().extras)
    }
}
