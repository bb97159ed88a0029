//! What a lane keeps of one task.

use std::sync::Arc;
use std::time::Instant;

use workcrew_sync::__private::{Alarm, TimerKey};
use workcrew_sync::thread::Thread;
use workcrew_task::__private::{HeldJob, Link, Strand, Task};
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
    /// The job waits, or the parent has a stub for it. A closure without a handle or options stays
    /// bare for as long as nobody needs its task.
    Job(Job),
    /// The job has gone on, and perhaps started. A bare closure has at most a stand-in for a task.
    Gone(Option<Task>, Option<Strand>),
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
    /// Where it runs, if it is timed.
    pub(crate) thread: Option<Thread>,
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
    /// A bare closure has none.
    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match &self.content {
            Content::Job(job) => job.task(),
            Content::Gone(task, _) => task.as_ref(),
        }
    }

    /// Where it runs, once it has started.
    pub(crate) fn strand(&self) -> Option<Strand> {
        match self.content {
            Content::Job(_) => None,
            Content::Gone(_, strand) => strand,
        }
    }

    /// Whether it is a closure that is still here and has no task.
    #[inline(always)]
    pub(crate) fn is_bare(&self) -> bool {
        matches!(&self.content, Content::Job(job) if job.task().is_none())
    }

    /// What the task's link or stub knows the entry by. A stub may outlast the entry, whose id is
    /// then used again, so a part of its number goes with the id.
    #[inline(always)]
    pub(crate) fn key(&self, id: Id) -> u64 {
        self.number << 32 | id.to_bits()
    }

    /// Takes out the job, unless that has gone on, as a task that is linked to the lane.
    #[inline(always)]
    pub(super) fn take_job(&mut self, id: Id, link: impl FnOnce() -> Arc<dyn Link>) -> Option<Job> {
        let (job, task) = self.replace_job(None)?.with_linked_task(link, self.key(id));
        self.content = Content::Gone(Some(task), None);
        Some(job)
    }

    /// Takes out the job as it is, unless that has gone on.
    #[inline(always)]
    pub(super) fn replace_job(&mut self, strand: Option<Strand>) -> Option<Job> {
        let Content::Job(_) = self.content else {
            return None;
        };
        match std::mem::replace(&mut self.content, Content::Gone(None, strand)) {
            Content::Job(job) => Some(job),
            Content::Gone(..) => None,
        }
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
