//! What a lane keeps of one task.

use std::sync::Arc;
use std::time::Instant;

use workcrew_sync::__private::{Alarm, TimerKey};
use workcrew_sync::thread::Thread;
use workcrew_task::__private::{HeldJob, Link, Task};
use workcrew_task::Job;

use super::Id;
use super::table::{Listed, Neighbours};

pub(crate) struct Entry {
    pub(super) content: Content,
    pub(crate) stage: Stage,
    /// It has been kept, and so counts in [`State::held`](super::State::held).
    pub(super) is_held: bool,
    /// It has lent its permit, or is about to be evicted, and so can do neither again.
    pub(super) is_spoken_for: bool,
    /// Once the task is loose, its queue may have been forgotten.
    pub(crate) queue: Id,
    /// Its place in submission order, over all of the lane's keys.
    pub(crate) number: u64,
    pub(super) neighbours: [Neighbours; 2],
    pub(crate) rare: Option<Box<Rare>>,
}

pub(super) enum Content {
    /// A closure without a handle or options waits bare, in a third of the memory.
    Job(Job),
    /// The job has gone on, and perhaps started on a thread.
    Task(Option<Task>, Option<Thread>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is in no queue: it has just come, or has been taken out or has ended.
    Loose,
    Delayed,
    Waiting,
    Released,
    Running,
}

/// What only some tasks, or the tasks of some lanes, have.
#[derive(Default)]
pub(crate) struct Rare {
    pub(super) timer: Option<TimerKey>,
    /// The priority by which it waits, unless it waits in order.
    pub(super) priority: Option<i32>,
    /// The task whose permit it has borrowed.
    pub(super) lender: Option<Id>,
    /// What its key was charged for it at its release.
    pub(super) charge: u128,
    /// When it started on the lane's clock, if keys share by time or are bounded in it.
    pub(super) charged_from: Option<Instant>,
    /// When its wait began, and once it has started its run, if tasks are timed.
    pub(crate) since: Option<Instant>,
    pub(crate) stall_alarm: Option<Alarm>,
}

impl Listed for Entry {
    #[inline(always)]
    fn neighbours(&self, kind: usize) -> Neighbours {
        self.neighbours[kind]
    }

    #[inline(always)]
    fn neighbours_mut(&mut self, kind: usize) -> &mut Neighbours {
        &mut self.neighbours[kind]
    }
}

impl Entry {
    /// Only a closure that still waits has none.
    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match &self.content {
            Content::Job(job) => job.task(),
            Content::Task(task, _) => task.as_ref(),
        }
    }

    pub(crate) fn thread(&self) -> Option<&Thread> {
        match &self.content {
            Content::Job(_) => None,
            Content::Task(_, thread) => thread.as_ref(),
        }
    }

    /// Takes out the job, unless that has gone on, as a task that is linked to the lane.
    #[inline(always)]
    pub(super) fn take_job(&mut self, id: Id, link: impl FnOnce() -> Arc<dyn Link>) -> Option<Job> {
        let Content::Job(_) = self.content else {
            return None;
        };
        let Content::Job(job) = std::mem::replace(&mut self.content, Content::Task(None, None))
        else {
            return None;
        };
        let (job, task) = job.with_linked_task(link, id.to_bits());
        if let Content::Task(place, _) = &mut self.content {
            *place = Some(task);
        }
        Some(job)
    }

    pub(crate) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline]
    pub(super) fn lender(&self) -> Option<Id> {
        self.rare.as_ref()?.lender
    }

    pub(crate) fn since(&self) -> Option<Instant> {
        self.rare.as_ref()?.since
    }
}
