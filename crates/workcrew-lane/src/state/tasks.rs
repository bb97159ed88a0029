//! A task's way through the lane.

use std::time::Instant;

use workcrew_sync::{Deadline, thread};
use workcrew_task::__private::{Ending, Task};
use workcrew_task::Job;

use super::table::{Listed, Neighbours};
use super::time::Due;
use super::{Id, State};

pub(crate) struct Entry {
    pub(crate) task: Task,
    pub(crate) stage: Stage,
    /// The job, while it is delayed or waiting.
    job: Option<Job>,
    /// Once the task has ended, its queue may have been forgotten.
    pub(crate) queue: Id,
    /// Its place in submission order.
    number: u64,
    /// When it was submitted, if tasks are timed, or when it is due if it is delayed.
    pub(crate) since: Deadline,
    pub(crate) run: Option<Id>,
    is_borrowing: bool,
    neighbours: [Neighbours; 2],
}

impl Listed for Entry {
    #[inline]
    fn neighbours(&self, kind: usize) -> Neighbours {
        self.neighbours[kind]
    }

    #[inline]
    fn neighbours_mut(&mut self, kind: usize) -> &mut Neighbours {
        &mut self.neighbours[kind]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Delayed,
    Waiting,
    /// It is in no queue: it has just come, or has been taken out never to be released.
    Loose,
    Released,
    Running,
    Ended,
    /// It has ended, and its turn is to be passed on once it has settled.
    EndedWithTurn,
}

impl Stage {
    /// Whether a task at this stage has a hold on the executor beneath.
    pub(crate) fn has_hold(self) -> bool {
        matches!(self, Self::Delayed | Self::Waiting | Self::Loose)
    }
}

/// A task that has started and not yet settled.
pub(crate) struct Run {
    pub(crate) entry: Id,
    pub(crate) thread: thread::Thread,
    /// When it started if tasks are timed, or else when a dump first saw it.
    pub(crate) since: Option<Instant>,
    pub(crate) has_stalled: bool,
}

/// A job that has been given a turn.
pub(crate) struct Release {
    pub(crate) job: Job,
    /// What to give [`State::delivered`] afterwards, if other turns might have been waiting on it.
    pub(crate) receipt: Option<u64>,
}

impl<K> State<K> {
    /// Adds a loose task.
    #[inline]
    pub(crate) fn add(&mut self, queue: Id, task: Task, since: Deadline) -> Id {
        let number = self.next_number();
        self.stats.queued += 1;
        self.entries.insert(Entry {
            task,
            stage: Stage::Loose,
            job: None,
            queue,
            number,
            since,
            run: None,
            is_borrowing: false,
            neighbours: Default::default(),
        })
    }

    /// Removes a task that the lane turns out not to have accepted.
    pub(crate) fn withdraw(&mut self, id: Id) -> Entry {
        self.take_out(id);
        self.stats.queued -= 1;
        self.entries.remove(id)
    }

    /// Has a loose task wait for its turn.
    #[inline]
    pub(crate) fn enqueue(&mut self, id: Id, job: Job) {
        let entry = &mut self.entries[id];
        (entry.stage, entry.job) = (Stage::Waiting, Some(job));
        let queue = &mut self.queues[entry.queue];
        queue.waiting.push(&mut self.entries, id);
        if self.limits.capacity != usize::MAX {
            self.by_age.push(&mut self.entries, id);
        }
        self.kept += 1;
    }

    /// Has a loose task wait until `due`.
    pub(crate) fn delay(&mut self, id: Id, job: Job, due: Deadline) {
        let entry = &mut self.entries[id];
        (entry.stage, entry.job, entry.since) = (Stage::Delayed, Some(job), due);
        self.timers.insert((due, entry.number), Due::Task(id));
        self.queues[entry.queue].delayed += 1;
        self.kept += 1;
    }

    /// Makes the task loose, and gives its job if the lane had it.
    #[inline]
    pub(crate) fn take_out(&mut self, id: Id) -> Option<Job> {
        let entry = &mut self.entries[id];
        let (job, queue) = (entry.job.take(), entry.queue);
        match std::mem::replace(&mut entry.stage, Stage::Loose) {
            Stage::Delayed => {
                self.timers.remove((entry.since, entry.number));
                self.queues[queue].delayed -= 1;
                self.kept -= 1;
            }
            Stage::Waiting => {
                self.queues[queue].waiting.remove(&mut self.entries, id);
                if self.limits.capacity != usize::MAX {
                    self.by_age.remove(&mut self.entries, id);
                }
                self.kept -= 1;
            }
            stage @ (Stage::Released | Stage::Running) => {
                let queue = &mut self.queues[queue];
                queue.unstarted -= u32::from(stage == Stage::Released);
                queue.borrowing -= u32::from(entry.is_borrowing);
                queue.in_transit.take_if(|number| *number == entry.number);
                queue.released.remove(&mut self.entries, id);
            }
            Stage::Loose | Stage::Ended | Stage::EndedWithTurn => {}
        }
        job
    }

    /// Takes out the jobs of the delayed and waiting tasks that are `wanted`: the waiting in
    /// submission order, and then the delayed in due order.
    pub(crate) fn take_jobs(&mut self, wanted: impl Fn(&Entry) -> bool) -> Vec<Job> {
        let ids = self.ids_in_order(|entry| entry.job.is_some() && wanted(entry));
        ids.into_iter().filter_map(|id| self.take_out(id)).collect()
    }

    pub(crate) fn ids_in_order(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Id> {
        let place = |entry: &Entry| {
            let due = (entry.stage == Stage::Delayed).then_some(entry.since);
            (due, entry.number)
        };
        let entries = self.entries.iter().filter(|(_, entry)| wanted(entry));
        let mut ids: Vec<_> = entries.map(|(id, _)| id).collect();
        ids.sort_unstable_by_key(|&id| place(&self.entries[id]));
        ids
    }

    /// How many more of the queue's tasks its limit and rate let be released now.
    #[inline]
    pub(super) fn free_turns(&mut self, id: Id) -> usize {
        let queue = &self.queues[id];
        let taken = queue.released.len() - queue.borrowing as usize;
        match self.limits.limit.saturating_sub(taken) {
            0 => 0,
            turns => turns.min(self.free_starts(id)),
        }
    }

    /// Gives a loose task a turn.
    #[inline]
    pub(crate) fn release(&mut self, id: Id) {
        let entry = &mut self.entries[id];
        entry.stage = Stage::Released;
        let queue = &mut self.queues[entry.queue];
        queue.unstarted += 1;
        queue.released.push(&mut self.entries, id);
    }

    /// Releases the queue's first waiting task, if its turn has come.
    #[inline]
    pub(crate) fn release_next(&mut self, queue: Id) -> Option<Release> {
        let id = self.queues[queue].waiting.first()?;
        if self.queues[queue].in_transit.is_some() || self.free_turns(queue) == 0 {
            return None;
        }
        let job = self.take_out(id)?;
        self.release(id);
        let receipt = (self.limits.limit > 1).then(|| self.entries[id].number);
        self.queues[queue].in_transit = receipt;
        Some(Release { job, receipt })
    }

    /// Notes that a released job has reached the executor beneath.
    pub(crate) fn delivered(&mut self, queue: Id, receipt: u64) {
        if self.queues.contains(queue) {
            self.queues[queue].in_transit.take_if(|it| *it == receipt);
        }
    }

    /// The tasks that hold the queue's turns, in the order of their release.
    pub(crate) fn released_tasks(&self, queue: Id) -> Vec<Task> {
        let released = self.queues[queue].released.newest_first(&self.entries);
        let mut tasks: Vec<_> = released.map(|entry| entry.task.clone()).collect();
        tasks.reverse();
        tasks
    }

    /// Releases a waiting task on the turn of one that is lower on this thread's stack, if there is
    /// one and the rate allows another start.
    pub(crate) fn lend_turn(&mut self, id: Id) -> Option<Job> {
        let queue = self.entries[id].queue;
        let is_below = |entry: &Entry| entry.task.is_on_this_stack();
        let released = &self.queues[queue].released;
        if !released.newest_first(&self.entries).any(is_below) || self.free_starts(queue) == 0 {
            return None;
        }
        let job = self.take_out(id);
        self.release(id);
        self.entries[id].is_borrowing = true;
        self.queues[queue].borrowing += 1;
        job
    }

    /// Notes that a released task has started.
    #[inline]
    pub(crate) fn start(&mut self, run: Run) {
        let id = run.entry;
        let entry = &mut self.entries[id];
        (entry.stage, entry.run) = (Stage::Running, Some(self.runs.insert(run)));
        let queue = &mut self.queues[entry.queue];
        queue.unstarted -= 1;
        queue.in_transit.take_if(|number| *number == entry.number);
        if self.limits.rate.is_some() {
            queue.rare_mut().starts.push_back(self.clock.now());
        }
        self.stats.queued -= 1;
        self.stats.active += 1;
    }

    /// Counts the task, frees its place or turn, and gives its job if the lane had it.
    #[inline]
    pub(crate) fn end(&mut self, id: Id, ending: Ending) -> Option<Job> {
        match self.entries[id].stage {
            Stage::Running => self.stats.active -= 1,
            _ => self.stats.queued -= 1,
        }
        self.count(ending);
        let job = self.take_out(id);
        self.entries[id].stage = Stage::Ended;
        job
    }

    #[inline]
    pub(crate) fn count(&mut self, ending: Ending) {
        *match ending {
            Ending::Completed => &mut self.stats.completed,
            Ending::Panicked => &mut self.stats.panicked,
            Ending::Cancelled => &mut self.stats.cancelled,
            Ending::Discarded => &mut self.stats.discarded,
            Ending::Expired => &mut self.stats.expired,
        } += 1;
    }

    /// Forgets a task that has settled.
    #[inline]
    pub(crate) fn remove(&mut self, id: Id) -> Entry {
        let entry = self.entries.remove(id);
        if let Some(run) = entry.run {
            self.runs.remove(run);
        }
        entry
    }

    /// Whether this thread is inside one of the lane's tasks, or one of their callbacks.
    pub(crate) fn is_running_here(&self) -> bool {
        let here = thread::current().id();
        self.runs.iter().any(|(_, run)| run.thread.id() == here)
    }
}
