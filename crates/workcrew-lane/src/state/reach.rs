//! Reaching tasks out of their turn: for a waiter, a dump, an eviction or a shutdown.

use std::cmp::Reverse;

use workcrew_sync::Deadline;
use workcrew_task::__private::{HeldJob, Place, Task};
use workcrew_task::Job;

use super::entry::Content;
use super::{Entry, Id, Key, Queue, Stage, State, TaskId};

impl<K: Key> State<K> {
    /// Takes out the entry's job, as a task, unless that has gone on.
    #[inline(never)]
    pub(crate) fn take_job(&mut self, id: TaskId) -> Option<Job> {
        let entry = self.queues[id.queue].entry_mut(id.serial)?;
        entry.take_job(id, || super::upgrade(&self.link))
    }

    /// Whether a stub still has a job to stand for.
    pub(crate) fn has_job_for_stub(&self, id: TaskId) -> bool {
        let released = self.get(id).filter(|it| it.stage == Stage::Released);
        released.is_some_and(|it| matches!(&it.content, Content::Job(job) if !job.is_cancelled()))
    }

    /// The entry's task. A bare closure, which must have a permit, is given one now.
    pub(crate) fn task_of(&mut self, id: TaskId) -> Option<Task> {
        let pool = self.pool;
        if self[id].is_bare() {
            let job = self.take_job(id)?;
            // Its stub is in the pool, and nobody else knows of the task, which cannot have ended.
            _ = job.bind(pool, Place::Queued);
            self[id].content = Content::Job(job);
        } else if let Content::Gone(task @ None, Some(strand)) = &mut self[id].content {
            *task = Some(Task::stand_in(*strand, pool));
        }
        self[id].task().cloned()
    }

    /// The released tasks of one queue, or of all. Those of a queue are nearly in order of age.
    pub(crate) fn released(&self, queue: Option<Id>) -> impl Iterator<Item = TaskId> {
        let count = queue.map_or(self.counts.released, |id| self.queues[id].released);
        let queues = self.queues.iter_from(queue.or(self.last_sampled));
        let ids = queues.flat_map(|(id, queue)| {
            let released = queue.holders().filter(|it| it.stage == Stage::Released);
            released
                .map(move |it| it.id(id))
                .take(queue.released as usize)
        });
        ids.take(count as usize)
    }

    /// Takes out the jobs that are kept and `unwanted`, which is told when a delayed one is due.
    pub(crate) fn take_kept(&mut self, unwanted: impl Fn(Option<Deadline>) -> bool) -> Vec<Kept> {
        let has_any = |(_, it): &(Id, &Queue<K>)| it.waiting + it.delayed() > 0;
        let queues: Vec<_> = self
            .queues
            .iter()
            .filter(has_any)
            .map(|(id, _)| id)
            .collect();
        let mut ids = Vec::new();
        for id in queues {
            let queue = &mut self.queues[id];
            if unwanted(None) {
                (0..queue.in_order.len()).for_each(|place| _ = queue.serial_at(place));
            }
            let entries = queue.rare.iter().flat_map(|rare| rare.kept.values());
            ids.extend(
                entries
                    .filter(|it| it.stage != Stage::Loose)
                    .map(|it| it.id(id)),
            );
        }
        let take = |id| {
            let (due, number) = (self.due(&self[id]), self[id].number);
            unwanted(due).then(|| self.take_out(id))?;
            let (queue, job) = (id.queue, self.take_job(id)?);
            Some(Kept {
                due,
                number,
                queue,
                job,
            })
        };
        ids.into_iter().filter_map(take).collect()
    }

    /// When a delayed task is due.
    pub(crate) fn due(&self, entry: &Entry) -> Option<Deadline> {
        let timer = entry.rare.as_ref()?.timer?;
        self.timers.in_slot(timer.slot()).map(|timer| timer.due)
    }

    pub(super) fn victim_of_key(&mut self, id: Id, released: usize) -> Option<TaskId> {
        let queue = &mut self.queues[id];
        let serial = (queue.victim(released)?.serial).unwrap_or_else(|| queue.serial_at(0));
        Some(TaskId { queue: id, serial })
    }

    /// The oldest of the tasks that each key would give up. The next task to come is `next_number`.
    pub(super) fn victim_of_lane(&mut self, released: usize, next_number: u64) -> Option<TaskId> {
        // Asking every key for each eviction would be quadratic, so a list is used up first.
        let queue = self.oldest_listed(released).or_else(|| {
            let listing =
                |(id, queue): (Id, &Queue<K>)| Some(Reverse((queue.victim(released)?.number, id)));
            self.by_age = self.queues.iter().filter_map(listing).collect();
            self.listed_before = next_number;
            self.oldest_listed(released)
        })?;
        self.victim_of_key(queue, released)
    }

    fn oldest_listed(&mut self, released: usize) -> Option<Id> {
        loop {
            let &Reverse((listed, id)) = self.by_age.peek()?;
            let victim = (self.queues.get(id)).and_then(|queue| queue.victim(released));
            // A key that is not listed may have a task that is older than one which came since.
            let number = victim
                .map(|it| it.number)
                .filter(|&it| it < self.listed_before);
            if number.is_some_and(|number| number <= listed) {
                return Some(id);
            }
            self.by_age.pop();
            self.by_age
                .extend(number.map(|number| Reverse((number, id))));
        }
    }
}

/// A job that has been taken out of a lane that closes.
pub(crate) struct Kept {
    pub(crate) due: Option<Deadline>,
    pub(crate) number: u64,
    pub(crate) queue: Id,
    pub(crate) job: Job,
}
