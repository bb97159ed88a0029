//! Hearing of a task's start and end, without wrapping it.

use std::sync::Arc;

use workcrew_sync::drop_contained;

use super::PoolId;
use crate::job::{Attached, Extra};
use crate::raw::context::{self, Frame};
use crate::raw::{Closure, Task, Trailer};
use crate::wait::Blocker;
use crate::{CancelOutcome, CancelReason, Job, TaskError};

/// How an accepted task ended, as statistics count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ending {
    Completed,
    Panicked,
    Cancelled,
    Discarded,
    Expired,
}

impl Ending {
    pub(crate) fn of(error: &TaskError) -> Self {
        match error {
            TaskError::Panicked(_) => Self::Panicked,
            TaskError::Cancelled => Self::Cancelled,
            TaskError::Expired => Self::Expired,
            _ => Self::Discarded,
        }
    }
}

/// A task whose body has run, as its holders hear of it.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    /// How it went.
    pub ending: Ending,
    /// Whether callbacks are yet to run, after which [`Link::settled`] is called.
    pub has_callbacks: bool,
    /// The pool for which this thread has run it as a worker, and which is busy until the
    /// publication. A policy may have passed the job to another pool than the holder's.
    pub run_by: Option<PoolId>,
}

/// What a task's holders leave to be done once each of them has released its lock.
#[derive(Default)]
#[allow(missing_debug_implementations)]
pub struct Handover {
    next: Option<Job>,
    later: Vec<Box<dyn FnOnce() + Send>>,
}

impl Handover {
    /// Leaves a job for this worker's pool, in which the holder has [reserved] a place.
    ///
    /// [reserved]: super::Backend::reserve
    #[inline(always)]
    pub fn push(&mut self, job: Job) {
        match self.next {
            None => self.next = Some(job),
            // The pool's policy has passed the task from one of its lanes to another. The pool
            // counts the job already, so it goes before any user code.
            Some(_) => self.later.insert(0, Box::new(|| push_reserved(job))),
        }
    }

    /// Leaves anything else, which may run user code.
    #[inline(never)]
    pub fn later(&mut self, step: impl FnOnce() + Send + 'static) {
        self.later.push(Box::new(step));
    }

    #[inline(always)]
    pub(super) fn carry_out(&mut self) {
        if let Some(job) = self.next.take() {
            push_reserved(job);
        }
        if !self.later.is_empty() {
            self.later.drain(..).for_each(super::nest);
        }
    }
}

#[inline(always)]
fn push_reserved(job: Job) {
    context::with_worker(|worker| worker.map(|worker| worker.push_reserved(job)));
}

/// Something attached to a task, such as the lane that holds it or its parent token.
///
/// One link can serve many tasks, each under a key of its own choosing. None of the methods may
/// panic.
#[allow(unused_variables)]
pub trait Link: Send + Sync {
    /// Whether this link holds the job for an executor. Then it ends when a pool hands the job
    /// back to the user, and not only when the task does.
    fn is_holder(&self) -> bool {
        false
    }

    /// The address of the executor that this link is a part of, if that has several.
    fn executor(&self) -> *const () {
        std::ptr::null()
    }

    /// What a dump calls this link, if it is a lane with a name.
    fn lane(&self) -> Option<&str> {
        None
    }

    /// Whether other tasks may have to wait for this one's permit.
    fn has_limit(&self) -> bool {
        false
    }

    /// Whether the task, which is about to start, must be cancelled instead.
    fn is_cancelled(&self, key: u64) -> bool {
        false
    }

    /// The task's body is about to run on this thread.
    fn started(&self, key: u64, task: &Task) {}

    /// The task has ended or will never start, and its handle has not yet settled. Whatever may
    /// block, or wait for that handle, belongs in [`Task::on_settled`]. Of a task that has run, a
    /// holder hears through the next two instead.
    fn ended(&self, key: u64, task: &Task, ending: Ending) {}

    /// For a holder: the task has run, and this is the last chance to run user code before its
    /// handle settles.
    fn returned(&self, key: u64, ending: Ending) {}

    /// The task has run. A holder calls `publish` once, under its lock, so that whoever sees the
    /// result finds the holder up to date. No user code may run here.
    fn finish(
        &self,
        key: u64,
        finished: Finished,
        handover: &mut Handover,
        publish: &mut dyn FnMut(&mut Handover),
    ) {
        publish(handover);
    }

    /// For a holder: the handle has settled, and its callbacks have run. This follows `ended`, or a
    /// `finish` that announced callbacks.
    fn settled(&self, key: u64) {}

    /// A worker has come to a stub of this link's. Gives the job that it stands for, unless it is
    /// void. If that is still a bare closure, it counts as [started](Self::started).
    fn start(&self, key: u64) -> Option<Job> {
        None
    }

    /// As `start`, for a stub that will not be run. The job is a task.
    fn take(&self, key: u64) -> Option<Job> {
        None
    }

    /// Whether the stub is known to be void. This may be called under any lock, so it waits for none.
    fn is_void(&self, key: u64) -> bool {
        false
    }

    /// The task that [stands in](Task::stand_in) for a stub's closure while that runs.
    fn stand_in(&self, key: u64) -> Option<Task> {
        None
    }

    /// Takes over a request to cancel the unstarted task, by giving the outcome.
    fn cancel(&self, key: u64, reason: CancelReason) -> Option<CancelOutcome> {
        None
    }

    /// Notes a request to cancel a task that only stands for another, and gives that other.
    fn forward_cancel(&self, key: u64, reason: CancelReason) -> Option<Task> {
        None
    }

    /// What keeps the task, which is in no pool, from starting, if this link knows. It is called
    /// under the lock of the wait-for graph, and must move no task on.
    fn blocker(&self, key: u64, task: &Task) -> Option<Blocker> {
        None
    }

    /// Whether the task, which is in no pool, is bound to reach one of ours without a timer or
    /// anyone's call, once the tasks that it comes after have ended, if this link knows.
    fn leads_to_pool(&self, key: u64, task: &Task) -> Option<bool> {
        None
    }

    /// Releases the waiting task out of turn: on the permit of `lender`, or with none if only
    /// reserved starts are in its way. It is called under the lock of the wait-for graph, and the
    /// caller then runs the result to pass the job on.
    fn borrow(
        self: Arc<Self>,
        key: u64,
        task: &Task,
        lender: Option<&Task>,
    ) -> Option<Box<dyn FnOnce() + Send>> {
        None
    }

    /// Runs the task on this thread, after [`Blocker::Anyone`].
    fn run(&self, key: u64, task: &Task) {}
}

/// Whether this thread is inside a task that is linked to `executor`, or in that task's callbacks.
pub fn is_inside<E>(executor: &E) -> bool {
    let is_it = |it: &Attached| std::ptr::addr_eq(it.link.executor(), executor);
    let has_it =
        |frame: Frame<'_>| matches!(frame, Frame::Linked(links) if links.iter().any(is_it));
    context::with_frames(|mut frames| frames.any(has_it))
}

/// Whether the task that starts or has just returned on this thread is inside the body of another
/// that is linked to `executor` too.
pub fn is_nested<E>(executor: &E) -> bool {
    let is_it = |it: &Attached| std::ptr::addr_eq(it.link.executor(), executor);
    let mut is_in_body = false;
    let is_outer = |frame: Frame<'_>| {
        std::mem::replace(&mut is_in_body, matches!(frame, Frame::Body { .. }))
            && matches!(frame, Frame::Linked(links) if links.iter().any(is_it))
    };
    context::with_frames(|mut frames| frames.any(is_outer))
}

impl Task {
    /// Adds to one of the task's lists, unless it has been claimed. A claimant that finds the flag
    /// takes this lock, and one that does not find it is seen here.
    #[inline]
    fn attach<T>(&self, value: T, push: impl FnOnce(&mut Trailer, T)) -> bool {
        let mut trailer = self.trailer();
        let is_open = !self.state().mark_extras().is_claimed();
        if is_open {
            push(&mut trailer, value);
        } else {
            drop(trailer);
            drop_contained(value);
        }
        is_open
    }

    #[inline]
    pub(crate) fn add(&self, extra: Extra) -> bool {
        self.attach(extra, |trailer, extra| trailer.extras.push(extra))
    }

    /// Attaches `link`, and returns true, unless the task has started or been withdrawn.
    #[inline]
    pub fn link(&self, link: Arc<dyn Link>, key: u64) -> bool {
        self.attach(Attached { link, key }, |trailer, it| trailer.links.push(it))
    }

    /// Detaches `link` without telling it. If this returns false, it has been or will be told of
    /// the task's end.
    pub fn unlink(&self, link: &dyn Link) -> bool {
        let taken = self.take_link(|other| std::ptr::addr_eq(other, link));
        taken.is_some()
    }

    pub(super) fn take_link(&self, wanted: impl Fn(&dyn Link) -> bool) -> Option<Attached> {
        let later = || self.trailer().links.take_first(|it| wanted(&*it.link));
        let first = || self.first_link()?.lock().take_if(|it| wanted(&*it.link));
        (self.state().load().has_extras().then(later).flatten()).or_else(first)
    }

    /// The links of an unclaimed task, newest first, so that they can be called with no lock held.
    pub(crate) fn links(&self) -> Vec<Attached> {
        let mut links = match self.state().load().has_extras() {
            true => self.trailer().links.iter().cloned().collect(),
            false => Vec::new(),
        };
        links.extend(self.first_link().and_then(|first| first.lock().clone()));
        links
    }

    /// Whether the unclaimed task has come through a lane.
    pub fn has_holder(&self) -> bool {
        self.links().iter().any(|it| it.link.is_holder())
    }

    /// Runs `callback` on the thread that settles the task, or now if it has settled. A worker
    /// keeps its seat meanwhile. A panic is contained.
    #[inline]
    pub fn on_settled<F: FnOnce() + Send + 'static>(&self, callback: F) {
        let callback = Closure::new::<F, _>(callback);
        if !self.state().load().is_done() {
            let mut trailer = self.trailer();
            if !self.state().mark_continued().has_ended() {
                trailer.extras.push(Extra::Callback(callback));
                drop(trailer);
                return self.expire_on_time();
            }
            drop(trailer);
            self.await_publication();
        }
        super::nest(|| callback.call());
    }
}
