//! Waiting for a task, and running it or what it needs in the meantime.
//!
//! A waiter takes the task's lock, and then marks the state word; the settler changes that word,
//! and takes the lock if it finds a mark. So either the waiter sees that the task is done, or the
//! settler finds it asleep or registered.
//!
//! A pool that takes a task wakes its joiner in the same way. Nobody announces the rest of what
//! could let a joiner help, such as another worker becoming busy or a lane's turn passing on. A
//! joiner that could help then looks again, at intervals that grow to a few milliseconds.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use workcrew_sync::{Deadline, Pace, Spinner, drop_contained, thread};

use super::callback::{run_deferred, with_enough_stack};
use super::{Help, OwnerId, Urgency};
use crate::job::Extra;
use crate::raw::context::{self, Frame};
use crate::raw::{Place, Snapshot, Task};
use crate::{CancelReason, TaskError, trace};

/// The most time between two looks for a change that nobody announces.
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

static HELP_WANTED: AtomicUsize = AtomicUsize::new(0);

/// While one exists, an executor has jobs that any joining thread must run.
#[derive(Debug)]
pub(crate) struct HelpWanted(());

impl HelpWanted {
    pub(crate) fn new() -> Self {
        HELP_WANTED.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for HelpWanted {
    fn drop(&mut self) {
        HELP_WANTED.fetch_sub(1, Relaxed);
    }
}

/// Whether any task could ever need this thread to run it.
#[inline]
pub(crate) fn can_help() -> bool {
    context::pool().is_some()
        || HELP_WANTED.load(Relaxed) > 0
        || context::with_frames(|mut frames| frames.next().is_some())
}

/// How long this thread may wait for room before it asks again. It is `None` while the thread is
/// ending a task that others wait for, since they may be the workers who would make that room.
pub fn may_block_until() -> Option<Deadline> {
    context::with_frames(|mut frames| {
        frames.try_fold(Deadline::NEVER, |until, frame| match frame {
            Frame::Cancelling => None,
            // A timed batch cancels its running tasks only after the later ones have expired.
            Frame::Dropping(task) if task.start_by().has_passed() => None,
            Frame::Dropping(task) => {
                let state = task.state().load();
                let has_waiter =
                    state.is_blocked_on() || state.is_awaited() || state.is_continued();
                // A waiter that comes later does not know of this thread, and cannot wake it.
                (!has_waiter).then(|| Deadline::after(LONGEST_PAUSE))
            }
            _ => Some(until),
        })
    })
}

/// Says when a joiner that could not help should look again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_micros(50))
    }
}

impl Backoff {
    pub(crate) fn next(&mut self) -> Deadline {
        if cfg!(workcrew_loom) {
            // A model's clock stands still, so its joiners look again after the others' turn.
            thread::yield_now();
            return Deadline::after(Duration::ZERO);
        }
        let pause = self.0;
        self.0 = (pause * 2).min(LONGEST_PAUSE);
        Deadline::after(pause)
    }
}

/// What came of trying to help a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Helped {
    Progress,
    /// Nothing can be done until the task's own state changes, or until the deadline.
    Blocked(Deadline),
    /// Nothing can be done now. That may change unannounced, and will by the deadline.
    NotNow(Deadline),
    /// The task cannot end before this thread returns to one that is lower on its stack.
    Deadlock,
}

/// A task that the joined one waits for, directly or not.
struct Step {
    task: Task,
    urgency: Urgency,
    /// The joined task cannot end without this one.
    is_essential: bool,
    /// How much had been run when the tasks that this one waits for were last added.
    expanded_at: Option<usize>,
}

/// Runs `root` or the tasks that it waits for, as far as this thread can. The search keeps its own
/// stack, since a chain of continuations can be of any length.
pub(crate) fn help(root: &Task, urgency: Urgency) -> Helped {
    let mut stack = Vec::new();
    let mut step = match root.help_directly(urgency) {
        Help::Progress => return Helped::Progress,
        Help::Until(deadline) => return Helped::Blocked(deadline),
        Help::Wait if root.is_on_this_stack() => return Helped::Deadlock,
        Help::Wait if root.state().load().is_claimed() => return Helped::Blocked(Deadline::NEVER),
        Help::Wait => {
            let state = root.state().load();
            return match state.is_with_this_threads_pool() || state.has_extras() {
                true => Helped::NotNow(Deadline::NEVER),
                false => Helped::Blocked(Deadline::NEVER),
            };
        }
        Help::After(_) | Help::Behind(_) => Step {
            task: root.clone(),
            urgency,
            is_essential: true,
            expanded_at: None,
        },
    };
    let (mut progress, mut until) = (0, Deadline::NEVER);
    loop {
        match step.task.help_directly(step.urgency) {
            // A joiner that wants any one of several results must look at them all again.
            Help::Progress if urgency == Urgency::LastResort => return Helped::Progress,
            Help::Progress => {
                progress += 1;
                stack.push(step);
            }
            Help::After(tasks) if step.expanded_at.is_none() => {
                let (urgency, is_essential) = (step.urgency, step.is_essential && tasks.len() == 1);
                step.expand(&mut stack, tasks, progress, urgency, is_essential);
            }
            Help::Behind(tasks) if step.expanded_at != Some(progress) => {
                step.expand(&mut stack, tasks, progress, Urgency::LastResort, false);
            }
            Help::Until(deadline) => until = until.min(deadline),
            _ if step.is_essential && step.task.is_on_this_stack() => return Helped::Deadlock,
            _ => {}
        }
        match stack.pop().filter(|_| !root.state().load().is_done()) {
            Some(next) => step = next,
            None if progress > 0 => return Helped::Progress,
            None => return Helped::NotNow(until),
        }
    }
}

impl Step {
    fn expand(
        mut self,
        stack: &mut Vec<Self>,
        tasks: Vec<Task>,
        progress: usize,
        urgency: Urgency,
        is_essential: bool,
    ) {
        self.expanded_at = Some(progress);
        stack.push(self);
        stack.extend(tasks.into_iter().rev().map(|task| Self {
            task,
            urgency,
            is_essential,
            expanded_at: None,
        }));
    }
}

/// Waits until every task is done. It starts all that it can before it blocks, since a running
/// task may be waiting for a later one.
pub(crate) fn join_all(mut tasks: &[Task]) {
    let mut backoff = Backoff::default();
    while !tasks.is_empty() {
        let mut is_worth_another_look = false;
        for task in tasks.iter().filter(|_| can_help()) {
            while !task.is_settled() && help(task, Urgency::Needed) == Helped::Progress {
                backoff = Backoff::default();
            }
            is_worth_another_look |= !task.state().load().is_claimed();
        }
        let deadline = match is_worth_another_look {
            true => backoff.next(),
            false => Deadline::NEVER,
        };
        let done = tasks.iter().take_while(|task| task.wait_until(deadline));
        tasks = &tasks[done.count()..];
    }
}

impl Task {
    /// Does what this thread can for this very task.
    fn help_directly(&self, urgency: Urgency) -> Help {
        let state = self.state().load();
        if state.is_claimed() {
            return Help::Wait;
        }
        // A subscriber that panics on the way in leaves the task where it is, not yet claimed.
        let apart = |help: &dyn Fn() -> Help| with_enough_stack(|| trace::apart(help));
        if state.is_with_this_threads_pool() {
            return context::with_worker(|worker| match (worker, state.place()) {
                (_, Place::Returned) => {
                    self.cancel(CancelReason::Shutdown);
                    Help::Progress
                }
                (Some(worker), place) => apart(&|| worker.run_in_place(self, place, urgency)),
                (None, _) => Help::Wait,
            });
        }
        let needed = self.waits_for();
        if !needed.is_empty() {
            return Help::After(needed);
        }
        let links = self.links();
        let mut answers = (links.iter()).map(|(link, key)| apart(&|| link.help(*key, self)));
        let answer = answers.find(|answer| !matches!(answer, Help::Wait));
        answer.unwrap_or(Help::Wait)
    }

    /// The unfinished tasks whose results this one needs, in order.
    fn waits_for(&self) -> Vec<Self> {
        if !self.state().load().has_extras() {
            return Vec::new();
        }
        let contacts = self.contacts();
        let unfinished = contacts.extras.iter().filter_map(|extra| match extra {
            Extra::WaitsFor(task) if !task.state().load().is_done() => Some(task.clone()),
            _ => None,
        });
        unfinished.collect()
    }

    /// Whether the task's body is running lower on this thread's stack.
    fn is_on_this_stack(&self) -> bool {
        let is_this =
            |frame: Frame<'_>| matches!(frame, Frame::Body { task, .. } if task == Some(self));
        self.state().load().is_running() && context::with_frames(|mut frames| frames.any(is_this))
    }

    /// Whether the task is done, after expiring it if its time is up.
    #[inline]
    pub fn is_settled(&self) -> bool {
        let state = self.state().load();
        state.is_done() || !state.is_claimed() && self.start_by().has_passed() && self.expire()
    }

    /// Waits until the task is done, and helps it along if this thread can.
    #[inline]
    pub(crate) fn join(&self) -> Result<(), TaskError> {
        let mut backoff = Backoff::default();
        while !self.is_settled() {
            let before = self.state().load();
            let deadline = match can_help().then(|| help(self, Urgency::Needed)) {
                None => Deadline::NEVER,
                Some(Helped::Deadlock) => return Err(TaskError::Deadlock),
                Some(Helped::Blocked(deadline)) => deadline,
                Some(Helped::NotNow(until)) => backoff.next().min(until),
                Some(Helped::Progress) => {
                    backoff = Backoff::default();
                    continue;
                }
            };
            self.pause(deadline, |state| state.has_moved_since(before));
        }
        Ok(())
    }

    /// Waits until the task is done or the deadline passes, and says which. Never runs it.
    pub(crate) fn wait_until(&self, deadline: Deadline) -> bool {
        if deadline == Deadline::NEVER {
            self.note_poll();
        }
        while !self.is_settled() {
            if deadline.has_passed() {
                return self.is_settled();
            }
            self.pause(deadline, |_| false);
        }
        true
    }

    /// Waits for a change, unless the task is done or `can_act` on its state.
    fn pause(&self, deadline: Deadline, can_act: impl Fn(Snapshot) -> bool) {
        run_deferred();
        Spinner::of_this_thread(|spinner| {
            if spinner.spin(Pace::Eager, || self.state().load().is_done()) {
                return;
            }
            spinner.sleep(|| {
                let contacts = self.contacts();
                let state = self.state().mark_blocked_on();
                if !state.is_done() && !can_act(state) {
                    let expiry = match state.is_claimed() {
                        true => Deadline::NEVER,
                        false => self.start_by(),
                    };
                    drop(self.changed().wait(contacts, deadline.min(expiry)));
                }
            });
        });
    }

    /// Waits for a task that has ended to be published, which takes no user code.
    pub(crate) fn await_publication(&self) {
        while !self.state().load().is_done() {
            thread::yield_now();
        }
    }

    /// Has blocked threads look at the state again.
    pub(super) fn wake_threads(&self) {
        // A waiter holds the lock from its look at the state until it sleeps.
        drop(self.contacts());
        self.changed().notify_all();
    }

    /// Notes that this thread waits for the task, and will not run it. If it is a worker, its pool
    /// could not terminate while the user kept a job that the wait needs, so such a job is cancelled.
    #[inline]
    pub(crate) fn note_poll(&self) {
        if let Some(pool) = context::pool() {
            self.note_poll_by(pool);
        }
    }

    fn note_poll_by(&self, pool: OwnerId) {
        let (mut next, mut needed) = (Some(self.clone()), Vec::new());
        while let Some(task) = next {
            let is_new = !task.state().load().is_claimed() && !task.was_polled_by(pool);
            if is_new && task.add(Extra::PolledBy(pool)) {
                // Whoever returns the job marks the state and then looks for that extra.
                let state = task.state().load();
                if state.is_with_this_threads_pool() && state.place() == Place::Returned {
                    task.cancel(CancelReason::Shutdown);
                }
                needed.extend(task.waits_for());
            }
            next = needed.pop();
        }
    }

    pub(super) fn was_polled_by(&self, pool: OwnerId) -> bool {
        self.has_extra(|extra| matches!(extra, Extra::PolledBy(other) if *other == pool))
    }

    fn has_extra(&self, wanted: impl Fn(&Extra) -> bool) -> bool {
        self.state().load().has_extras() && self.contacts().extras.iter().any(wanted)
    }

    /// Whether this is a stage that follows a task of `pool`.
    pub fn follows_task_of(&self, pool: OwnerId) -> bool {
        let is_of_pool = |task: &Task| task.state().load().owner() == Some(pool);
        self.has_extra(|extra| matches!(extra, Extra::WaitsFor(task) if is_of_pool(task)))
    }

    /// Has `waker` woken when the task is done. Returns false, keeping nothing, if it already is.
    pub(crate) fn wake_when_done(&self, waker: Waker) -> bool {
        let mut contacts = self.contacts();
        let is_waiting = !self.state().mark_awaited().is_done();
        let unused = match is_waiting {
            true => contacts.waker.replace(waker),
            false => Some(waker),
        };
        drop(contacts);
        drop_contained(unused);
        self.expire_on_time();
        is_waiting
    }
}
