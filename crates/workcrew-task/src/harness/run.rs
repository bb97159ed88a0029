//! The order in which a task runs and settles. It is written here and nowhere else:
//!
//! 1. The task is claimed, and its links and the supervisor's hooks hear that it starts.
//! 2. The body runs inside its wrappers, and its captures are dropped.
//! 3. The hooks hear how it went, and a result that nobody wants is dropped.
//! 4. The supervisor counts it, and the links hear that it has ended.
//! 5. The worker's seat is freed, so that whoever joins and submits again finds a free worker.
//! 6. The handle settles. Its lanes are locked around this step and the one before, and then pass
//!    their permits on.
//! 7. The waker is woken.
//!
//! A task with callbacks keeps the worker's seat until they have run, after step 7. A task that
//! will never run takes the same way from step 4, once its holders have heard and its captures have
//! been dropped.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use workcrew_sync::drop_contained;

use super::body::run_wrapped;
use super::claimed::{Claimed, NoHandle, Settle};
use super::{Ending, HeldJob, stack};
use crate::job::{Attached, Options};
use crate::raw::context::{self, Depth, Frame};
use crate::raw::{Claim, ClaimedBy, Closure, ClosureName, Purpose, Task};
use crate::{CancelToken, Job, Panic, TaskError};

/// A task whose body is about to run.
#[derive(Clone, Copy, Debug)]
pub struct Running<'a> {
    /// The path of its closure.
    pub closure: ClosureName,
    /// The task, unless the job is a bare closure.
    pub task: Option<&'a Task>,
    /// The task's options.
    pub options: Option<&'a Options>,
    /// Its [stamp](Task::stamp).
    pub stamp: u64,
    /// The first lane with a name that the task has passed.
    pub lane: Option<&'a str>,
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
    /// The handle has settled. This must run no user code.
    fn settled(&mut self) {}

    /// The handle's waker is woken next.
    fn about_to_wake(&mut self) {}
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
    stack::with_any_stack(|| _ = job.run_with(&mut caller));
    if let Some(panic) = caller.panic {
        resume_unwind(panic.into_payload());
    }
}

/// The most tasks that policies may run on one thread, one inside the other.
const MAX_ON_CALLER: u32 = 64;

/// How far over capacity an executor goes before a job is run on top of a submitter that holds a
/// permit. Such a job could wait for that lane, whose permit would then never come back. The bound
/// is for holders that submit without end.
pub(crate) const EXCESS_FOR_HOLDERS: u64 = 64;

/// Has `run` run a job on its submitter, for the policy of a pool that is `excess` over capacity.
///
/// # Errors
/// Hands the job back if too many such jobs are on this stack already, or the stack is short, or it
/// would bury a permit.
pub fn run_on_caller(
    job: Job,
    excess: impl FnOnce() -> u64,
    run: impl FnOnce(Job),
) -> Result<(), Job> {
    let spares_permit = Depth::Permits.get() > 0 && excess() < EXCESS_FOR_HOLDERS;
    if spares_permit || Depth::OnCaller.get() >= MAX_ON_CALLER || stack::is_short() {
        return Err(job);
    }
    // The submitter is not joining the task, which therefore gets none of its own permits.
    stack::measured(|| Depth::OnCaller.nested(|| Depth::Strands.nested(|| run(job))));
    Ok(())
}

/// What a body leaves behind, unless it returned and no callback of its token is running.
struct Exit {
    ending: Ending,
    panic: Option<Panic>,
    /// The body's token, if one of its `on_cancel` callbacks is still running on another thread.
    firing: Option<CancelToken>,
}

/// The supervisor's hooks, and between them the body, as this thread's current task. The body
/// gives its panic, or says that it was not run.
#[inline(always)]
fn run_body(
    running: Running<'_>,
    stub: Option<&Attached>,
    supervisor: &mut impl Supervisor,
    body: impl FnOnce() -> Result<(), Option<Panic>>,
) -> Option<Exit> {
    supervisor.before(running);
    let (task, token) = (running.task, OnceCell::new());
    let frame = Frame::Body {
        task,
        stub,
        token: &token,
    };
    let result = context::enter(frame, body);
    let firing = token
        .into_inner()
        .and_then(|token| token.revoke(task, stub));
    if result.is_ok() && firing.is_none() {
        supervisor.after(Ending::Completed, &mut None);
        return None;
    }
    let (ending, mut panic) = match result {
        Ok(()) => (Ending::Completed, None),
        Err(None) => (Ending::Discarded, None),
        Err(panic) => (Ending::Panicked, panic),
    };
    supervisor.after(ending, &mut panic);
    Some(Exit {
        ending,
        panic,
        firing,
    })
}

/// Runs a closure that nobody can cancel or wait for. It is inlined into the worker's loop, as are
/// the steps that it takes, which leaves a third of the instructions.
#[inline(always)]
pub(super) fn run_closure<'a>(
    closure: Closure,
    rest: &mut impl Settle<'a>,
    supervisor: &mut impl Supervisor,
) {
    supervisor.claimed();
    let running = Running {
        closure: closure.name(),
        task: None,
        options: None,
        stamp: closure.stamp(),
        lane: rest.stub().and_then(|stub| stub.link.lane()),
    };
    let body = || catch_unwind(AssertUnwindSafe(|| closure.call()));
    run_unwatched(running, rest, supervisor, || body().err().map(Panic::new));
}

/// Runs a body whose result nobody will ask for.
#[inline(always)]
fn run_unwatched<'a>(
    running: Running<'_>,
    rest: &mut impl Settle<'a>,
    supervisor: &mut impl Supervisor,
    body: impl FnOnce() -> Option<Panic>,
) {
    let body = || body().map_or(Ok(()), |panic| Err(Some(panic)));
    match run_body(running, rest.stub(), supervisor, body) {
        None => settle(rest, Ending::Completed, None, supervisor),
        Some(exit) => settle_closure(rest, exit, supervisor),
    }
}

#[cold]
fn settle_closure<'a>(rest: &mut impl Settle<'a>, exit: Exit, supervisor: &mut impl Supervisor) {
    drop_contained(exit.panic);
    settle(rest, exit.ending, exit.firing, supervisor);
}

/// Runs a task, and returns true, unless `by` cannot claim it.
#[inline(never)]
pub(super) fn run_task(mut task: Task, by: ClaimedBy, supervisor: &mut impl Supervisor) -> bool {
    task.prefetch();
    let (is_overdue, has_limit) = task.options().map_or((false, false), |it| {
        (it.start_by.has_passed(), it.run_within != Duration::MAX)
    });
    let is_unwatched = task.is_unwatched() && !is_overdue && !has_limit;
    let purpose = if is_overdue {
        Purpose::Expire
    } else {
        Purpose::Run
    };
    let Some(mut claim) = task.claim(purpose, by) else {
        return false;
    };
    if !is_unwatched {
        Claimed::with(claim, |claimed| {
            run_claimed(claimed, is_overdue, supervisor)
        });
        return true;
    }
    // It is a task only to carry its options or a stamp, so it ends as a bare closure does.
    supervisor.claimed();
    let (task, body) = claim.body();
    let running = Running {
        closure: task.closure_name(),
        task: Some(task),
        options: task.options(),
        stamp: task.stamp(),
        lane: None,
    };
    run_unwatched(running, &mut NoHandle, supervisor, body);
    true
}

#[inline]
fn run_claimed(claimed: &mut Claimed<'_>, is_overdue: bool, supervisor: &mut impl Supervisor) {
    supervisor.claimed();
    let mut time_limit = None;
    let has_links = !claimed.links.is_empty();
    if (claimed.claim.before.has_options() || has_links)
        && let Err(error) = claimed.begin(is_overdue, &mut time_limit)
    {
        return settle_unrun(claimed, error, supervisor);
    }
    let lane = has_links.then(|| claimed.lane()).flatten();
    let (task, body) = claimed.claim.body();
    let running = Running {
        closure: task.closure_name(),
        task: Some(task),
        options: task.options(),
        stamp: task.stamp(),
        lane,
    };
    let exit = run_body(running, None, supervisor, || match time_limit {
        None if claimed.extras.is_empty() => body().map_or(Ok(()), |panic| Err(Some(panic))),
        _ => run_wrapped(task, time_limit, &mut claimed.extras, body),
    });
    match exit {
        None => settle(claimed, Ending::Completed, None, supervisor),
        Some(exit) => settle_task(claimed, exit, supervisor),
    }
}

#[cold]
fn settle_task(claimed: &mut Claimed<'_>, exit: Exit, supervisor: &mut impl Supervisor) {
    match exit.panic {
        Some(panic) => claimed.fail(TaskError::Panicked(panic)),
        None if exit.ending != Ending::Completed => claimed.fail(TaskError::Discarded),
        None => {}
    }
    settle(claimed, exit.ending, exit.firing, supervisor);
}

#[inline(never)]
fn settle_unrun(claimed: &mut Claimed<'_>, error: TaskError, supervisor: &mut impl Supervisor) {
    let ending = Ending::of(&error);
    claimed.tell_holders(ending);
    claimed.fail(error);
    settle(claimed, ending, None, supervisor);
}

/// Settles a claimed task as never run.
#[inline]
pub(crate) fn abandon(claim: Claim, error: TaskError) {
    Claimed::with(claim, |claimed| settle_unrun(claimed, error, &mut ()));
}

/// Everything from the end of the body on.
#[inline(always)]
fn settle<'a>(
    task: &mut impl Settle<'a>,
    ending: Ending,
    firing: Option<CancelToken>,
    supervisor: &mut impl Supervisor,
) {
    task.drop_unwanted();
    supervisor.ended(ending);
    if let Some(token) = &firing
        && !task.has_callbacks()
        && let Some(free_seat) = supervisor.lend_seat()
    {
        // The canceller frees the seat, so that what it submits next is not refused.
        token.after_callbacks(free_seat);
    }
    task.end(ending);

    let (has_handle, keeps_seat) = (task.has_handle(), task.has_callbacks() || firing.is_some());
    task.finish(
        ending,
        keeps_seat,
        #[inline(always)]
        |task| {
            if keeps_seat {
                return task.publish();
            }
            supervisor.free_seat(has_handle);
            task.publish();
            supervisor.settled();
        },
    );
    if keeps_seat {
        task.run_callbacks();
        // Only now, because an `on_cancel` callback may itself be waiting for the handle.
        firing.inspect(CancelToken::wait_for_callbacks);
        supervisor.free_seat(has_handle);
        supervisor.settled();
    }
    if task.has_waker() {
        supervisor.about_to_wake();
    }
    task.wake();
}
