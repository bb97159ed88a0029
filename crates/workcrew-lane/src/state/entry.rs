//! What a lane keeps of a task that has a permit, or that others can refer to while it waits.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

use workcrew_sync::__private::{Alarm, TimerKey};
use workcrew_sync::thread::Thread;
use workcrew_task::__private::{HeldJob, Link, Strand, Task};
use workcrew_task::Job;

use super::Id;

/// Names an [`Entry`]. A task's link and a closure's stub have it as their key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskId {
    pub(crate) queue: Id,
    /// No other entry of the queue has it, nor will for some 2<sup>32</sup> tasks.
    pub(super) serial: u32,
}

impl TaskId {
    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self {
            queue: Id(NonZero::new(bits as u32).expect("an id is not zero")),
            serial: (bits >> 32) as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.serial) << 32 | u64::from(self.queue.0.get())
    }
}

pub(crate) struct Entry {
    pub(super) content: Content,
    /// Its place in submission order, over all of the lane's keys.
    pub(crate) number: u64,
    pub(super) serial: u32,
    pub(crate) stage: Stage,
    /// It has been kept, and so counts in the shard's `held`.
    pub(super) is_held: bool,
    /// It has lent its permit, or is about to be evicted, and so can do neither again.
    pub(super) is_spoken_for: bool,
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
    /// It has just come, or has been taken out, or has ended.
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
    pub(super) lender: Option<TaskId>,
    /// Whether that stands for a permit of its own key too.
    pub(super) shares_key: bool,
    /// What its key was charged for it at its release.
    pub(super) charge: u128,
    /// When it started on the lane's clock, if keys share by time or are bounded in it.
    pub(super) charged_from: Option<Instant>,
    /// When its wait began, and once it has started its run, if it is timed.
    pub(crate) since: Option<Instant>,
    /// Where it runs, if it is timed.
    pub(crate) thread: Option<Thread>,
    pub(crate) stall_alarm: Option<Alarm>,
}

impl Entry {
    #[inline(always)]
    pub(super) fn id(&self, queue: Id) -> TaskId {
        let serial = self.serial;
        TaskId { queue, serial }
    }

    /// A bare closure has none.
    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match &self.content {
            Content::Job(job) => job.task(),
            Content::Gone(task, _) => task.as_ref(),
        }
    }

    pub(super) fn priority(&self) -> i32 {
        (self.task().and_then(Task::options)).map_or(0, |options| options.priority)
    }

    /// Where it runs, once it has started.
    pub(crate) fn strand(&self) -> Option<Strand> {
        match self.content {
            Content::Job(_) => None,
            Content::Gone(_, strand) => strand,
        }
    }

    /// Whether it is a closure that is still here and has no task. One with a priority always has one.
    #[inline(always)]
    pub(super) fn is_bare(&self) -> bool {
        matches!(&self.content, Content::Job(job) if job.task().is_none())
    }

    /// Takes out the job, unless that has gone on, as a task that is linked to the lane.
    pub(super) fn take_job(
        &mut self,
        id: TaskId,
        link: impl FnOnce() -> Arc<dyn Link>,
    ) -> Option<Job> {
        let (job, task) = self.replace_job(None)?.with_linked_task(link, id.to_bits());
        self.content = Content::Gone(Some(task), None);
        Some(job)
    }

    /// Takes out the job as it is, unless that has gone on.
    #[inline(always)]
    pub(super) fn replace_job(&mut self, strand: Option<Strand>) -> Option<Job> {
        match std::mem::replace(&mut self.content, Content::Gone(None, strand)) {
            Content::Job(job) => Some(job),
            gone => {
                self.content = gone;
                None
            }
        }
    }

    pub(crate) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn lender(&self) -> Option<TaskId> {
        self.rare.as_ref()?.lender
    }

    pub(crate) fn since(&self) -> Option<Instant> {
        self.rare.as_ref()?.since
    }
}
