//! What a waiter does at once, without knowing of any cycle: it runs a task of its own pool that
//! it needs, or has a lane lend a permit to a task that the permit's holder is waiting for.

use std::collections::{BTreeMap, BTreeSet};

use workcrew_sync::Deadline;

use super::need::{Blocker, Kept, Need, Obstacle, Permits};
use super::table::{Action, Frontier, Sleeper, Table};
use crate::raw::context::{self, Strand};
use crate::raw::{Place, Task};

/// How a wait depends on a task. Each is weaker than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It needs the result, so the waiter loses nothing by running the task.
    Needed,
    /// Another task may do as well, so the waiter runs it only if no other worker is free.
    Wanted,
    /// It is for another thread or worker to run.
    Indirect,
}

struct Dependency {
    task: Task,
    blocker: Blocker,
    reach: Reach,
}

/// How many of a wait's many tasks are tried or watched before, or instead of, all of them.
pub(super) const SAMPLE: usize = 64;

enum Root {
    /// The untimed wait of a strand.
    Wait(Strand),
    Task(Task),
}

/// The unstarted tasks that `root` is waiting for, directly or through other waits.
///
/// This passes through a lane to the holders that have yet to start, but not into the waits of
/// those that run: a task that waits for a permit is not waiting for what the holder does with it.
fn dependencies(table: &mut Table, root: Root, kept: &mut Kept) -> Vec<Dependency> {
    let (mut found, mut tasks, mut strands) = (Vec::new(), Vec::new(), Vec::new());
    match root {
        Root::Wait(strand) => strands.push((strand, Reach::Needed)),
        Root::Task(task) => tasks.push((task, Reach::Needed)),
    }
    let (mut seen_strands, mut seen_tasks) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let (task, blocker, reach) = if let Some((task, reach)) = tasks.pop() {
            if !seen_tasks.insert(Task::address(&task)) {
                continue;
            }
            let blocker = task.blocker(kept);
            (Some(task), blocker, reach)
        } else if let Some((strand, reach)) = strands.pop() {
            if reach == Reach::Indirect {
                strands.extend(table.called_by(strand).map(|above| (above, reach)));
            }
            let Some(wait) = table
                .wait_of(strand)
                .filter(|_| seen_strands.insert(strand))
            else {
                continue;
            };
            tasks.extend(wait.hosted().map(|task| (task.clone(), Reach::Indirect)));
            let reach = match wait.need() {
                Need::Room { .. } => continue,
                Need::Join(_) | Need::End(_) => reach,
                _ => reach.max(Reach::Wanted),
            };
            let Frontier { task, blocker } = wait.frontier(kept);
            (task, blocker, reach)
        } else {
            return found;
        };
        // Reversed, so that they come off the stack in their order.
        let mut visit = |more: &mut dyn DoubleEndedIterator<Item = &Task>, reach| {
            let worth_a_look = more.rev().filter(|task| !is_queued_elsewhere(task));
            tasks.extend(worth_a_look.map(|task| (task.clone(), reach)));
        };
        table.tasks_met += match &blocker {
            Blocker::After(more) | Blocker::Idle(_, more) => more.len(),
            _ => 1,
        };
        match &blocker {
            Blocker::Thread(strand) => strands.push((*strand, Reach::Indirect)),
            Blocker::After(more) | Blocker::Idle(_, more) => visit(&mut more.iter(), reach),
            Blocker::Behind(permits) => {
                let is_unstarted = |task: &&Task| !task.state().load().is_claimed();
                let is_next = permits.obstacle == Obstacle::Limit
                    && permits.holders.iter().all(|task| is_unstarted(&task));
                let ahead = if is_next {
                    Reach::Wanted
                } else {
                    Reach::Indirect
                };
                visit(
                    &mut permits.holders.iter().filter(is_unstarted),
                    reach.max(ahead),
                );
            }
            _ => {}
        }
        if let Some(task) = task.filter(|_| !matches!(blocker, Blocker::Thread(_))) {
            found.push(Dependency {
                task,
                blocker,
                reach,
            });
        }
    }
}

/// A waiter can do nothing for such a task, and there may be very many.
fn is_queued_elsewhere(task: &Task) -> bool {
    let state = task.state().load();
    let is_elsewhere = state.owner().is_some_and(|pool| !pool.is_this_thread());
    is_elsewhere && !state.is_claimed() && state.place() == Place::Queued
}

/// What the sleeper can do for its own wait, or else when a timer could change that.
pub(super) fn find(table: &mut Table, me: Sleeper, kept: &mut Kept) -> Result<Action, Deadline> {
    // The next stage of a chain needs no search.
    if let Some(wait) = table
        .wait_of(me.strand)
        .filter(|wait| wait.next_stage().is_some())
        && let Frontier {
            task: Some(task),
            blocker: Blocker::Workers(pool),
        } = wait.frontier(kept)
        && me.pool == Some(pool)
    {
        return Ok(Action::Run(task));
    }
    // Going on where the last look left off keeps a wait for very many tasks linear.
    let mut next = 0;
    while let Some(task) = table.wait_of(me.strand).and_then(|wait| wait.member(next)) {
        let found = dependencies(table, Root::Task(task), kept);
        if let Ok(action) = choose(table, me, found, kept) {
            return Ok(action);
        }
        next += 1;
        if next == SAMPLE {
            break;
        }
    }
    let mut found = dependencies(table, Root::Wait(me.strand), kept);
    if watch(table, me.strand, &found) {
        // What changed before the watch began has woken nobody.
        found = dependencies(table, Root::Wait(me.strand), kept);
        watch(table, me.strand, &found);
    }
    if let Some(wait) = table.wait_of(me.strand).filter(|_| found.len() > SAMPLE) {
        let is_member = |it: &&Dependency| {
            it.reach == Reach::Needed && !matches!(it.blocker, Blocker::After(_))
        };
        wait.set_members(
            found
                .iter()
                .filter(is_member)
                .map(|it| it.task.clone())
                .collect(),
        );
    }
    choose(table, me, found, kept)
}

fn choose(
    table: &mut Table,
    me: Sleeper,
    found: Vec<Dependency>,
    kept: &mut Kept,
) -> Result<Action, Deadline> {
    let (mut wanted, mut until) = (None, Deadline::NEVER);
    let mut lenders = Lenders::new(Some(me.strand));
    for Dependency {
        task,
        blocker,
        reach,
    } in found
    {
        match blocker {
            Blocker::Outside(deadline) => until = until.min(deadline),
            Blocker::Behind(permits) => match lenders.lend(table, &task, &permits, kept) {
                Ok(action) => return Ok(action),
                Err(deadline) => until = until.min(deadline),
            },
            // A pool could not terminate while the user kept a job that its worker waits for.
            Blocker::Returned(pool) if context::pool() == Some(pool) => {
                return Ok(Action::Cancel(task));
            }
            Blocker::Anyone => return Ok(Action::Run(task)),
            Blocker::Workers(pool) if me.pool == Some(pool) => match reach {
                Reach::Needed => return Ok(Action::Run(task)),
                Reach::Wanted => _ = wanted.get_or_insert(task),
                Reach::Indirect => {}
            },
            _ => {}
        }
    }
    let is_alone = |_: &Task| context::with_worker(|it| it.is_some_and(|it| it.is_last_free()));
    wanted.filter(is_alone).map(Action::Run).ok_or(until)
}

/// Has the waiter woken when a task that it needs reaches an executor. Returns whether any of them
/// was not being watched before.
fn watch(table: &mut Table, strand: Strand, found: &[Dependency]) -> bool {
    let Some(wait) = table.wait_of(strand) else {
        return false;
    };
    let direct = found.iter().filter(|it| it.reach == Reach::Needed);
    let tasks = direct
        .map(|it| &it.task)
        .take(SAMPLE)
        .chain(wait.next_stage());
    // The task that is joined wakes the waiter anyway.
    let others = tasks.filter(|&task| Some(task) != wait.need().task());
    others.filter(|task| task.watch(wait.waker())).count() > 0
}

/// What the holders of permits are waiting for, as far as one look has asked.
pub(super) struct Lenders {
    /// The looking thread's strand, if it is waiting for every task that it asks about.
    me: Option<Strand>,
    awaited: BTreeMap<Strand, BTreeSet<usize>>,
}

impl Lenders {
    pub(super) fn new(me: Option<Strand>) -> Self {
        let awaited = BTreeMap::new();
        Self { me, awaited }
    }

    fn is_waiting_for(
        &mut self,
        table: &mut Table,
        strand: Strand,
        task: &Task,
        kept: &mut Kept,
    ) -> bool {
        let awaited = || {
            let found = dependencies(table, Root::Wait(strand), kept);
            found.iter().map(|it| it.task.address()).collect()
        };
        Some(strand) == self.me
            || self
                .awaited
                .entry(strand)
                .or_insert_with(awaited)
                .contains(&task.address())
    }

    /// Lends `task` the permit of a holder that is waiting for it, or else says when the rate
    /// allows that.
    pub(super) fn lend(
        &mut self,
        table: &mut Table,
        task: &Task,
        permits: &Permits,
        kept: &mut Kept,
    ) -> Result<Action, Deadline> {
        for holder in permits
            .holders
            .iter()
            .filter(|it| it.state().load().is_running())
        {
            let Some(strand) = holder
                .runner()
                .filter(|&it| self.is_waiting_for(table, it, task, kept))
            else {
                continue;
            };
            if let Some(deadline) = permits.not_before {
                return Err(deadline);
            }
            // The permit may be out, and this thread must then hear when it is back.
            if let Some(me) = self
                .me
                .and_then(|me| Some(table.wait_of(me)?.waker().clone()))
            {
                let borrowers = table
                    .wait_of(strand)
                    .into_iter()
                    .flat_map(|it| it.borrowers());
                borrowers.for_each(|borrower| _ = borrower.watch(&me));
            }
            if let Some(wait) = table.wait_of(strand)
                && let Some(pass) = task.borrow_permit(Some(holder), kept)
            {
                wait.add_borrower(task.clone());
                return Ok(Action::Pass(pass));
            }
        }
        Err(Deadline::NEVER)
    }
}

impl Task {
    /// Has the lane in which the task waits release it out of turn. See [`Link::borrow`].
    ///
    /// [`Link::borrow`]: crate::harness::Link::borrow
    pub(super) fn borrow_permit(
        &self,
        lender: Option<&Self>,
        kept: &mut Kept,
    ) -> Option<Box<dyn FnOnce() + Send>> {
        let links = self.links();
        let pass = (links.iter()).find_map(|it| it.link.clone().borrow(it.key, self, lender));
        kept.push(Box::new(links));
        pass
    }
}
