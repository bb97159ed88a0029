//! Finding threads that only wait for each other, and the mildest way to set them going.
//!
//! The walk starts at a thread that is about to sleep, and collects every thread that could end
//! its wait. It stops at the first that can move, which is usually one step away. If there is none,
//! no wait in that set can ever end, and the first of these that applies is done:
//!
//! 1. A waiter runs a task of its own pool that is in its way. One that feeds a lane whose permit it
//!    holds first goes a little over capacity, since that task might need the permit.
//! 2. A submitter goes over capacity.
//! 3. A stuck worker runs a task of its pool that is in another waiter's way.
//! 4. An unstarted task that is waited for fails, or else a wait does.
//!
//! No thread is ever added: "every worker is blocked" is also what healthy back-pressure looks like.

use std::collections::BTreeSet;

use workcrew_sync::Deadline;

use super::help::{Lenders, SAMPLE};
use super::need::{Blocker, Kept, Need, Obstacle, Permits};
use super::table::{Action, Frontier, Sleeper, Table};
use crate::harness::{EXCESS_FOR_HOLDERS, PoolId};
use crate::raw::Task;
use crate::raw::context::{Strand, ThreadId};

/// Threads of which none can move before another does, and the tasks between them.
#[derive(Default)]
struct Knot {
    /// In the order that the walk met them.
    threads: Vec<Sleeper>,
    /// The threads that one of the others, or the thread itself, is waiting for.
    awaited_threads: BTreeSet<ThreadId>,
    full_pools: BTreeSet<PoolId>,
    queued: Vec<Queued>,
    in_lanes: Vec<(Task, Permits)>,
    /// The unstarted tasks that are waited for, and not only in the way.
    awaited: Vec<Task>,
}

struct Queued {
    task: Task,
    pool: PoolId,
    waiter: Sleeper,
    /// Whether any of the pool's workers may run it, which is not so where order is the promise.
    may_be_shared: bool,
    /// Whether the waiter had better go over capacity than have its permit beneath this task.
    would_bury_permit: bool,
}

/// The walk has met something that can move, or that will at this time.
struct Moves(Deadline);

const MOVES: Moves = Moves(Deadline::NEVER);

impl Knot {
    fn around(table: &mut Table, first: ThreadId, kept: &mut Kept) -> Result<Self, Moves> {
        let mut knot = Self::default();
        knot.threads.push(table.sleeper(first).ok_or(MOVES)?);
        let mut next = 0;
        while let Some(&waiter) = knot.threads.get(next) {
            knot.follow(table, waiter, kept)?;
            next += 1;
        }
        Ok(knot)
    }

    fn add(&mut self, table: &Table, thread: ThreadId) -> Result<(), Moves> {
        let sleeper = table.sleeper(thread).ok_or(MOVES)?;
        if self.awaited_threads.insert(thread) && thread != self.threads[0].strand.thread {
            self.threads.push(sleeper);
        }
        Ok(())
    }

    /// Adds the threads that could end the waiter's wait.
    fn follow(&mut self, table: &mut Table, waiter: Sleeper, kept: &mut Kept) -> Result<(), Moves> {
        let wait = table.wait_of(waiter.strand).ok_or(MOVES)?;
        let Frontier {
            mut task,
            mut blocker,
        } = wait.frontier(kept);
        let waker = wait.waker().clone();
        let (mut awaited, mut in_the_way, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let would_bury_permit = would_bury_permit(waiter, &blocker);
        let mut is_awaited = true;
        loop {
            let later = if is_awaited {
                &mut awaited
            } else {
                &mut in_the_way
            };
            match blocker {
                Blocker::Outside(deadline) => return Err(Moves(deadline)),
                Blocker::Anyone | Blocker::Returned(_) => return Err(MOVES),
                Blocker::Thread(strand) => self.add(table, strand.thread)?,
                Blocker::After(tasks) if tasks.is_empty() => return Err(MOVES),
                Blocker::After(tasks) => {
                    // One that moves may hide another that is stuck, so its end is worth a look.
                    if waiter.strand == Strand::current() && (2..=SAMPLE).contains(&tasks.len()) {
                        tasks.iter().for_each(|task| _ = task.watch(&waker));
                    }
                    later.extend(tasks.into_iter().rev());
                }
                Blocker::Workers(pool) => {
                    let may_be_shared = self.add_workers(table, pool, kept)?;
                    self.awaited.extend(task.clone().filter(|_| is_awaited));
                    self.queued.extend(task.map(|task| Queued {
                        task,
                        pool,
                        waiter,
                        may_be_shared,
                        would_bury_permit,
                    }));
                }
                Blocker::Behind(permits) => {
                    if permits.not_before.is_some() || permits.holders.is_empty() {
                        return Err(MOVES);
                    }
                    self.awaited.extend(task.clone().filter(|_| is_awaited));
                    in_the_way.extend(permits.holders.iter().rev().cloned());
                    self.in_lanes.extend(task.map(|task| (task, permits)));
                }
                // One stuck part is enough to keep an executor from being idle, so the parts that
                // plainly move are left out.
                Blocker::Idle(pool, mut tasks) => {
                    tasks.retain(|task| match task.blocker(kept) {
                        Blocker::Outside(_) => false,
                        Blocker::Thread(strand) => table.sleeper(strand.thread).is_some(),
                        _ => true,
                    });
                    let workers = pool.into_iter().flat_map(|it| table.blocked_workers(it));
                    let workers: Vec<_> = workers.collect();
                    if tasks.is_empty() && workers.is_empty() {
                        return Err(MOVES);
                    }
                    workers.into_iter().try_for_each(|it| self.add(table, it))?;
                    later.extend(tasks.into_iter().rev());
                }
            }
            let next = loop {
                is_awaited = !awaited.is_empty();
                match awaited.pop().or_else(|| in_the_way.pop()) {
                    Some(next) if seen.insert(next.address()) => break next,
                    Some(_) => {}
                    None => return Ok(()),
                }
            };
            blocker = next.blocker(kept);
            task = Some(next);
        }
    }

    /// Adds every worker of the pool. Returns whether they may run its tasks out of order.
    fn add_workers(&mut self, table: &Table, pool: PoolId, kept: &mut Kept) -> Result<bool, Moves> {
        let mut blocked = table.blocked_workers(pool);
        let owner = pool.owner().filter(|_| blocked.len() > 0).ok_or(MOVES)?;
        kept.push(Box::new(owner.clone()));
        if blocked.len() < owner.workers() {
            return Err(MOVES);
        }
        if self.full_pools.insert(pool) {
            blocked.try_for_each(|thread| self.add(table, thread))?;
        }
        Ok(!owner.keeps_order())
    }

    fn first_with(&self, table: &mut Table, wanted: impl Fn(&Need) -> bool) -> Option<ThreadId> {
        let mut has = |it: &&Sleeper| table.wait_of(it.strand).is_some_and(|it| wanted(it.need()));
        Some(self.threads.iter().find(&mut has)?.strand.thread)
    }

    /// The first three cures, none of which fails anything.
    fn mild_cure(&self, table: &mut Table, kept: &mut Kept) -> Option<(ThreadId, Action)> {
        // A permit may have come back, or a holder have begun to wait, since a waiter last asked.
        let mut lenders = Lenders::new(None);
        let borrow = |(task, permits): &(Task, Permits)| match permits.obstacle {
            Obstacle::Limit | Obstacle::Capacity { .. } => {
                lenders.lend(table, task, permits, kept).ok()
            }
            // Running the task that has reserved a start would bury the waiter for nothing.
            Obstacle::Rate => task.borrow_permit(None, kept).map(Action::Pass),
        };
        if let Some(pass) = self.in_lanes.iter().find_map(borrow) {
            return Some((self.threads[0].strand.thread, pass));
        }
        let is_for_room = |need: &Need| matches!(need, Need::Room { .. });
        let run = |it: &Queued, on: Sleeper| (on.strand.thread, Action::Run(it.task.clone()));
        for queued in self
            .queued
            .iter()
            .filter(|it| it.waiter.pool == Some(it.pool))
        {
            if queued.would_bury_permit {
                return Some((queued.waiter.strand.thread, Action::GiveUp));
            }
            // Tasks that each make room for the one below would nest without end.
            let waits_for_room = table
                .wait_of(queued.waiter.strand)
                .is_some_and(|it| is_for_room(it.need()));
            if !(waits_for_room && table.is_making_room(queued.waiter)) {
                return Some(run(queued, queued.waiter));
            }
        }
        if let Some(submitter) = self.first_with(table, is_for_room) {
            return Some((submitter, Action::GiveUp));
        }
        // The task cannot use a permit that is buried beneath it, so it goes where there is none.
        let host = |queued: &Queued| {
            let workers = self
                .threads
                .iter()
                .filter(|it| it.pool == Some(queued.pool));
            workers.min_by_key(|it| (it.holds_permit, it.strand.level))
        };
        let shared = self.queued.iter().filter(|it| it.may_be_shared);
        let hosted = shared.filter_map(|queued| Some((queued, *host(queued)?)));
        let (queued, host) = hosted.min_by_key(|(_, host)| host.holds_permit)?;
        Some(run(queued, host))
    }

    fn last_cure(&self, table: &mut Table) -> Option<(ThreadId, Action)> {
        if let Some(task) = self.awaited.first() {
            return Some((self.threads[0].strand.thread, Action::Fail(task.clone())));
        }
        let join = self.first_with(table, |need| matches!(need, Need::Join(_)));
        let waiter = join.or_else(|| self.first_with(table, |need| matches!(need, Need::Idle(_))));
        Some((waiter?, Action::GiveUp))
    }
}

/// Whether the waiter holds a permit of the very lane whose room it waits for, and that lane is not
/// yet far over capacity.
fn would_bury_permit(waiter: Sleeper, blocker: &Blocker) -> bool {
    let Blocker::Behind(Permits {
        holders,
        obstacle: Obstacle::Capacity { excess },
        ..
    }) = blocker
    else {
        return false;
    };
    let is_its_own = |task: &Task| {
        task.runner()
            .is_some_and(|it| it.thread == waiter.strand.thread)
    };
    waiter.holds_permit && *excess < EXCESS_FOR_HOLDERS && holders.iter().any(is_its_own)
}

/// Wakes a thread to cure the deadlock that `thread` is in, if it is in one. Returns when a timer
/// makes another look worthwhile.
pub(super) fn cure(table: &mut Table, thread: ThreadId, kept: &mut Kept) -> Deadline {
    let mut knot = match Knot::around(table, thread, kept) {
        Ok(knot) => knot,
        Err(Moves(deadline)) => return deadline,
    };
    // A thread that only waits for a cycle is no part of it, and must not pay for the cure.
    while !knot
        .awaited_threads
        .contains(&knot.threads[0].strand.thread)
    {
        let last = knot.threads.last().filter(|_| knot.threads.len() > 1);
        match last.map(|last| Knot::around(table, last.strand.thread, kept)) {
            Some(Ok(inner)) => knot = inner,
            _ => return Deadline::NEVER,
        }
    }
    let cure = knot.mild_cure(table, kept).or_else(|| {
        // An error goes only to the innermost cycle, whose end may free all the others.
        let threads = knot.threads.iter().map(|it| it.strand.thread);
        let inner = threads.filter_map(|thread| Knot::around(table, thread, kept).ok());
        inner.min_by_key(|it| it.threads.len())?.last_cure(table)
    });
    if let Some((thread, action)) = cure {
        table.wake_to(thread, Some(action));
    }
    Deadline::NEVER
}
