//! Who has the permits that a task waits for, and lending one to a task that its holder awaits.

use workcrew_task::__private::{Blocker, Obstacle, Permits, Task};
use workcrew_task::Job;

use super::{Entry, Id, Key, Stage, State};

/// How many unstarted tasks stand for all of them in a blocker, so that a look at a lane is cheap.
const SAMPLE: usize = 8;

impl<K: Key> State<K> {
    pub(crate) fn running(&self) -> impl Iterator<Item = (Id, &Entry)> {
        self.running.iter(&self.entries)
    }

    /// The released tasks, of one queue or of all, oldest first.
    pub(crate) fn released(&self, queue: Option<Id>) -> impl Iterator<Item = (Id, &Entry)> {
        let of_key = queue.map(|queue| self.queues[queue].unstarted.iter(&self.entries));
        let of_all = queue.is_none().then(|| self.released.iter(&self.entries));
        (of_key.into_iter().flatten())
            .chain(of_all.into_iter().flatten())
            .take_while(|(_, entry)| entry.stage == Stage::Released)
    }

    /// The running tasks and the first released ones, of one queue or of all.
    pub(crate) fn holders(&mut self, queue: Option<Id>) -> Vec<Task> {
        let running = (self.running()).filter(|it| queue.is_none_or(|queue| it.1.queue == queue));
        let holders = running.chain(self.released(queue).take(SAMPLE));
        self.tasks_of(holders.map(|(id, _)| id).collect())
    }

    fn tasks_of(&mut self, holders: Vec<Id>) -> Vec<Task> {
        holders
            .into_iter()
            .filter_map(|id| self.task_of_holder(id))
            .collect()
    }

    /// Releases a waiting task out of turn: on the permit of `lender`, or on a free one. It may
    /// take a start that an unstarted task has reserved, which then has to wait for the next.
    pub(crate) fn borrow(&mut self, id: Id, lender: Option<&Task>) -> Option<Job> {
        let running = |task| self.running().find(|it| it.1.task() == Some(task));
        let lender = match lender {
            Some(task) => Some(running(task).filter(|it| !it.1.is_spoken_for)?.0),
            None => None,
        };
        let queue = self.entries[id].queue;
        let shares_key = self.lends_key(lender, queue);
        let has_key_permit =
            shares_key || (self.queues[queue].permits as usize) < self.limits.per_key;
        let has_permit = has_key_permit && (lender.is_some() || self.free_permits_in_all() > 0);
        if !has_permit || !self.can_take_start(queue) {
            return None;
        }
        lender.inspect(|&it| self.entries[it].is_spoken_for = true);
        if self.free_starts(&self.queues[queue]) == 0 {
            self.queues[queue].rare_mut().is_overdrawn = true;
        }
        self.take_out(id);
        self.release(id);
        self.entries[id].rare_mut().lender = lender;
        self.permits -= usize::from(lender.is_some());
        self.queues[queue].permits -= u32::from(shares_key);
        self.take_job(id)
    }

    /// Gives the task's permit back to its lender, or else to the lane.
    pub(super) fn return_permit(&mut self, id: Id) {
        let (queue, lender) = (self.entries[id].queue, self.entries[id].lender());
        self.permits -= usize::from(lender.is_none());
        self.queues[queue].permits -= u32::from(!self.lends_key(lender, queue));
        lender.inspect(|&it| self.entries[it].is_spoken_for = false);
    }

    /// Whether `lender`, or a task that has lent to it in turn, has a permit of the queue. Each
    /// waits for its borrower, and so is still there.
    fn lends_key(&self, lender: Option<Id>, queue: Id) -> bool {
        let mut lenders = std::iter::successors(lender, |&it| self.entries[it].lender());
        lenders.any(|it| self.entries[it].queue == queue)
    }

    /// The tasks of other keys that have the shared permit of one of the queue's on loan.
    fn borrowers_from(&mut self, queue: Id) -> Vec<Task> {
        if !(self.running()).any(|(_, it)| it.queue == queue && it.is_spoken_for) {
            return Vec::new();
        }
        let borrowers = (self.running().chain(self.released(None)))
            .filter(|(_, it)| it.queue != queue && self.lends_key(it.lender(), queue));
        self.tasks_of(borrowers.map(|(id, _)| id).collect())
    }

    /// What keeps the queue's waiting tasks from being released.
    pub(crate) fn blocker(&mut self, queue: Id) -> Blocker {
        let not_before = self.next_start(queue);
        let (holders, obstacle) = if self.queues[queue].permits as usize >= self.limits.per_key {
            let mut holders = self.holders(Some(queue));
            // A holder lends to one task at a time, so its borrower is in the way too.
            if self.shares.is_some() {
                holders.extend(self.borrowers_from(queue));
            }
            (holders, Obstacle::Limit)
        } else if self.free_permits_in_all() == 0 {
            (self.holders(None), Obstacle::Limit)
        } else if not_before.is_none() && self.free_starts(&self.queues[queue]) == 0 {
            (self.holders(Some(queue)), Obstacle::Rate)
        } else {
            return Blocker::NONE;
        };
        Blocker::Behind(Permits {
            holders,
            obstacle,
            not_before,
        })
    }
}
