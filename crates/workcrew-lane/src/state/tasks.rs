//! A task's way through the lane.

use workcrew_sync::Deadline;
use workcrew_task::__private::Task;
use workcrew_task::Job;

use super::table::{Listed, Neighbours};
use super::time::Due;
use super::{Id, OF_KEY, State};

pub(crate) struct Entry {
    pub(crate) task: Task,
    pub(crate) stage: Stage,
    /// The job, while it is delayed or waiting.
    job: Option<Job>,
    /// Once the task has ended, its queue may have been forgotten.
    pub(crate) queue: Id,
    /// Its place in submission order.
    pub(super) number: u64,
    /// When it was submitted, if tasks are timed, or when it is due if it is delayed.
    pub(crate) since: Deadline,
    pub(crate) run: Option<u32>,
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

/// A job that has been given a turn.
pub(crate) struct Release {
    pub(crate) job: Job,
    /// What to give [`State::delivered`] afterwards, if other turns might have been waiting on it.
    pub(crate) receipt: Option<u64>,
}

impl<K> State<K> {
    /// Adds a loose task.
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn enqueue(&mut self, id: Id, job: Job) {
        let entry = &mut self.entries[id];
        (entry.stage, entry.job) = (Stage::Waiting, Some(job));
        let queue = &mut self.queues[entry.queue];
        queue.tasks.push(&mut self.entries, id);
        queue.first_waiting.get_or_insert(id);
        queue.waiting += 1;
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
    pub(crate) fn take_out(&mut self, id: Id) -> Option<Job> {
        let entry = &mut self.entries[id];
        let (job, queue) = (entry.job.take(), entry.queue);
        match entry.stage {
            Stage::Delayed => {
                self.timers.remove((entry.since, entry.number));
                self.queues[queue].delayed -= 1;
                self.kept -= 1;
            }
            Stage::Waiting => {
                self.stop_waiting(id, queue);
                self.queues[queue].tasks.remove(&mut self.entries, id);
            }
            Stage::Released => {
                let queue = &mut self.queues[queue];
                queue.unstarted -= 1;
                queue.in_transit.take_if(|number| *number == entry.number);
                self.free_turn(id);
            }
            Stage::Running => self.free_turn(id),
            Stage::Loose | Stage::Ended | Stage::EndedWithTurn => {}
        }
        self.entries[id].stage = Stage::Loose;
        job
    }

    /// Frees a waiting task's place, and leaves it in its queue's list.
    #[inline(always)]
    fn stop_waiting(&mut self, id: Id, queue: Id) {
        let queue = &mut self.queues[queue];
        if queue.first_waiting == Some(id) {
            queue.first_waiting = self.entries[id].neighbours[OF_KEY].next;
        }
        queue.waiting -= 1;
        self.kept -= 1;
        if self.limits.capacity != usize::MAX {
            self.by_age.remove(&mut self.entries, id);
        }
    }

    #[inline(always)]
    pub(super) fn free_turn(&mut self, id: Id) {
        let entry = &self.entries[id];
        let queue = &mut self.queues[entry.queue];
        queue.borrowing -= u32::from(entry.is_borrowing);
        queue.tasks.remove(&mut self.entries, id);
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
    #[inline(always)]
    pub(super) fn free_turns(&mut self, id: Id) -> usize {
        let queue = &self.queues[id];
        let taken = queue.released() - queue.borrowing as usize;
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
        match queue.waiting {
            0 => queue.tasks.push(&mut self.entries, id),
            _ => queue.tasks.push_front(&mut self.entries, id),
        }
    }

    /// Releases the queue's first waiting task, if its turn has come.
    #[inline(always)]
    pub(crate) fn release_next(&mut self, queue: Id) -> Option<Release> {
        let id = self.queues[queue].first_waiting?;
        if self.queues[queue].in_transit.is_some() || self.free_turns(queue) == 0 {
            return None;
        }
        self.stop_waiting(id, queue);
        let (entry, queue) = (&mut self.entries[id], &mut self.queues[queue]);
        let receipt = (self.limits.limit > 1).then_some(entry.number);
        entry.stage = Stage::Released;
        queue.unstarted += 1;
        queue.in_transit = receipt;
        entry.job.take().map(|job| Release { job, receipt })
    }

    /// Notes that a released job has reached the executor beneath.
    pub(crate) fn delivered(&mut self, queue: Id, receipt: u64) {
        if self.queues.contains(queue) {
            self.queues[queue].in_transit.take_if(|it| *it == receipt);
        }
    }

    fn released(&self, queue: Id) -> impl Iterator<Item = &Entry> {
        let queue = &self.queues[queue];
        queue.tasks.iter(&self.entries).take(queue.released())
    }

    /// The tasks that hold the queue's turns.
    pub(crate) fn released_tasks(&self, queue: Id) -> Vec<Task> {
        self.released(queue).map(|it| it.task.clone()).collect()
    }

    /// Up to `most` of the tasks, of any key, that have been released and have not started.
    pub(crate) fn unstarted_tasks(&self, most: usize) -> Vec<Task> {
        let queues = self.queues.iter().filter(|(_, queue)| queue.unstarted > 0);
        let released = queues.flat_map(|(queue, _)| self.released(queue));
        let unstarted = released.filter(|entry| entry.stage == Stage::Released);
        unstarted.take(most).map(|it| it.task.clone()).collect()
    }

    /// Releases a waiting task on the turn of one that is lower on this thread's stack, if there is
    /// one and the rate allows another start.
    pub(crate) fn lend_turn(&mut self, id: Id) -> Option<Job> {
        let queue = self.entries[id].queue;
        if !self.has_turn_here(queue) || self.free_starts(queue) == 0 {
            return None;
        }
        let job = self.take_out(id);
        self.release(id);
        self.entries[id].is_borrowing = true;
        self.queues[queue].borrowing += 1;
        job
    }
}
