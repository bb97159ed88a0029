//! Every wait of the library: for a task, for the first of several, for room, and for idleness.
//!
//! A thread waits in [`block`], as a future would: it polls with a waker, and sleeps until that is
//! woken. A thread that others may depend on also says what it [needs](Need), and enters the
//! wait-for graph before it sleeps:
//!
//! | Module | Its job |
//! |---|---|
//! | `need` | what a thread waits for, and what stands in the way of that |
//! | `table` | the blocked threads, under one lock |
//! | `help` | what a waiter does at once: run a task of its own pool, or lend a permit |
//! | `deadlock` | finding threads that only wait for each other, and the mildest cure |
//! | `join` | waiting for tasks |
//!
//! A cycle is usually closed by the last thread to block, which then finds it. A cycle can also
//! close as a task arrives in a pool or a worker leaves. The task's waiters are then woken, or the
//! pool [announces](announce) it, and they look again. So does every thread in the graph, at
//! intervals that grow to a second, because nobody announces that a worker has become busy.

mod deadlock;
mod help;
mod join;
mod need;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

pub(crate) use join::join_all;
pub use need::{Awaited, Blocker, Kept, Need, Obstacle, Permits};
pub use table::announce;
use table::{Action, Table, Wait};
use workcrew_sync::__private::Event;
use workcrew_sync::{Deadline, Parker, now};

use crate::harness::{nest, run_deferred};
use crate::raw::context::{self, Depth, Strand};
use crate::{CancelReason, TaskError};

/// The first and the longest interval between a blocked thread's looks at the graph.
const LOOKS: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

/// A wait for very many tasks can be woken for each. After a look that meets this many and finds
/// nothing to do, it takes no other for twenty times as long as that one took. A look is not judged
/// by its time, since on a busy machine any can be slow.
const LONG_LOOK: usize = 1000;

/// In a model, a periodic look would hide a lost wake-up, and each reading of the clock adds states.
const PACES_LOOKS: bool = !cfg!(workcrew_loom);

/// Why a wait has ended without what it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmet {
    /// Its deadline has passed.
    TimedOut,
    /// It could never end. A submitter that is told so must go over capacity.
    Deadlock,
}

static MANUAL_EXECUTORS: AtomicUsize = AtomicUsize::new(0);

/// While one exists, an executor has jobs that any joining thread must run.
#[derive(Debug)]
pub(crate) struct HelpWanted(());

impl HelpWanted {
    pub(crate) fn new() -> Self {
        MANUAL_EXECUTORS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for HelpWanted {
    fn drop(&mut self) {
        MANUAL_EXECUTORS.fetch_sub(1, Relaxed);
    }
}

/// Whether another thread's wait could depend on this thread.
#[inline]
fn holds_anything() -> bool {
    context::pool().is_some() || context::with_frames(|mut frames| frames.next().is_some())
}

/// Whether this thread could be in a cycle of waits, or be the one to run a task.
#[inline]
pub(crate) fn takes_part() -> bool {
    holds_anything() || MANUAL_EXECUTORS.load(Relaxed) > 0
}

/// Waits until `poll` gives a result. Whenever it gives none, it must have seen to it that the
/// waker is woken once it is worth asking again.
///
/// # Errors
/// If the deadline passes first, or there is none and the wait could never end.
pub fn block<R>(
    need: Need,
    deadline: Deadline,
    mut poll: impl FnMut(&Waker) -> Option<R>,
) -> Result<R, Unmet> {
    context::with_worker(|worker| worker.map(|worker| worker.about_to_block()));
    let parker = Arc::new(Parker::default());
    let waker = Waker::from(parker.clone());
    let is_seen = match need {
        // A submitter may hold nothing else, but others can be waiting for its task.
        Need::Room { .. } => true,
        // To the graph, this is the same as running.
        Need::Outside => false,
        _ => takes_part(),
    };
    let mut wait = Wait::new(need.clone(), deadline, waker.clone());
    let (mut pause, mut unmet, mut rest_until) = (LOOKS[0], None, None::<Deadline>);
    let result = loop {
        run_deferred();
        if let Some(result) = poll(&waker) {
            break Ok(result);
        }
        if let Some(unmet) = unmet.or(deadline.has_passed().then_some(Unmet::TimedOut)) {
            break Err(unmet);
        }
        let mut until = deadline.min(need.expiry());
        rest_until.take_if(|rest| rest.has_passed());
        if !is_seen || rest_until.is_some() {
            parker.park(until.min(rest_until.unwrap_or_default()));
            continue;
        }
        let start = PACES_LOOKS.then(now);
        let (entered, look_again_at) = Table::enter(wait);
        if deadline == Deadline::NEVER && (holds_anything() || need.may_be_run_by_anyone()) {
            until = until.min(look_again_at).min(next_look(&mut pause));
        }
        if !entered.has_action() {
            rest_until = (start.filter(|_| entered.tasks_met > LONG_LOOK))
                .map(|start| Deadline::after(((now() - start) * 20).min(LOOKS[1])));
            parker.park(until);
        }
        if let Some(action) = entered.awaken() {
            pause = LOOKS[0];
            unmet = act(action, &need);
        }
        wait = entered.leave();
    };
    // A task that has lent its permit goes on only when the permit is back.
    join_all(&wait.into_borrowers());
    result
}

fn next_look(pause: &mut Duration) -> Deadline {
    let now = std::mem::replace(pause, (*pause * 4).min(LOOKS[1]));
    Deadline::after(if PACES_LOOKS { now } else { Duration::MAX })
}

/// Does what a look at the graph has called for. The wait stays in the table meanwhile.
fn act(action: Action, need: &Need) -> Option<Unmet> {
    // What runs here is not what the tasks below have called, so it must not pass for them.
    Depth::Strands.nested(|| {
        match action {
            Action::GiveUp => return Some(Unmet::Deadlock),
            Action::Run(task) => {
                need.step_aside();
                task.run_here();
            }
            Action::Pass(borrower) => borrower(),
            Action::Cancel(task) => _ = task.cancel(CancelReason::Shutdown),
            Action::Fail(task) => nest(move || _ = task.fail_unstarted(TaskError::Deadlock)),
        }
        None
    })
}

/// Waits until `event` is set, and says whether it was.
pub fn block_on(event: Arc<Event>, need: Need, deadline: Deadline) -> bool {
    let listener = event.listen();
    let is_set = |waker: &Waker| listener.is_set_or_wake(waker).then_some(());
    block(need, deadline, is_set).is_ok()
}

/// What the task that runs in `strand` is waiting for, in words, if it is in one of these waits.
pub fn waiting_for(strand: Strand) -> Option<String> {
    Table::need_of(strand).and_then(|need| need.describe())
}
