//! Who has the permits that a task waits for, and lending one to a task that its holder awaits.

use workcrew_task::__private::{Blocker, Obstacle, Permits, Task};
use workcrew_task::Job;

use super::{Id, Key, State, TaskId};

/// How many unstarted tasks stand for all of them in a blocker, so that a look at a lane is cheap.
const SAMPLE: usize = 8;

impl<K: Key> State<K> {
    fn running(&self, queue: Option<Id>) -> impl Iterator<Item = TaskId> {
        (self.counts.running.iter().copied())
            .filter(move |it| queue.is_none_or(|id| it.queue == id))
    }

    /// The running tasks and some released ones, of one queue or of all.
    pub(crate) fn holders(&mut self, queue: Option<Id>) -> Vec<Task> {
        let mut released: Vec<_> = self.released(queue).take(SAMPLE).collect();
        if queue.is_none() {
            // The next look begins here, or it would pass all the keys that have been served.
            self.last_sampled = released.first().map(|it| it.queue).or(self.last_sampled);
        }
        released.sort_unstable_by_key(|&it| self[it].number);
        self.tasks_of(self.running(queue).chain(released).collect())
    }

    fn tasks_of(&mut self, holders: Vec<TaskId>) -> Vec<Task> {
        holders
            .into_iter()
            .filter_map(|id| self.task_of(id))
            .collect()
    }

    /// Releases a waiting task out of turn: on the permit of `lender`, or on a free one. It may
    /// take a start that an unstarted task has reserved, which then has to wait for the next.
    pub(crate) fn borrow(&mut self, id: TaskId, lender: Option<&Task>) -> Option<Job> {
        let running = |task| self.running(None).find(|&it| self[it].task() == Some(task));
        let lender = match lender {
            Some(task) => Some(running(task).filter(|&it| !self[it].is_spoken_for)?),
            None => None,
        };
        let (queue, shares_key) = (id.queue, self.lends_key(lender, id.queue));
        let has_key_permit =
            shares_key || (self.queues[queue].permits as usize) < self.limits.per_key;
        let has_permit = has_key_permit && (lender.is_some() || self.free_permits_in_all() > 0);
        if !has_permit || !self.can_take_start(queue) {
            return None;
        }
        lender.inspect(|&it| self[it].is_spoken_for = true);
        if self.free_starts(&self.queues[queue]) == 0 {
            self.queues[queue].rare_mut().is_overdrawn = true;
        }
        self.release_out_of_turn(id);
        let rare = self[id].rare_mut();
        (rare.lender, rare.shares_key) = (lender, shares_key);
        self.counts.permits -= u32::from(lender.is_some());
        self.queues[queue].permits -= u32::from(shares_key);
        self.take_job(id)
    }

    /// Gives the task's permit back to its lender, or else to the lane.
    pub(super) fn return_permit(&mut self, id: TaskId) {
        let (lender, shares_key) =
            (self[id].rare.as_ref()).map_or((None, false), |it| (it.lender, it.shares_key));
        self.counts.permits -= u32::from(lender.is_none());
        self.queues[id.queue].permits -= u32::from(!shares_key);
        // A borrower that is being taken back can settle, and its lender end, before the lane hears.
        if let Some(lender) = lender.filter(|&it| self.get(it).is_some()) {
            self[lender].is_spoken_for = false;
        }
    }

    /// Whether `lender`, or a task that has lent to it in turn, has a permit of the queue.
    fn lends_key(&self, lender: Option<TaskId>, queue: Id) -> bool {
        std::iter::successors(lender, |&it| self.get(it)?.lender()).any(|it| it.queue == queue)
    }

    /// The tasks of other keys that have the shared permit of one of the queue's on loan.
    fn borrowers_from(&mut self, queue: Id) -> Vec<Task> {
        if !self.running(Some(queue)).any(|it| self[it].is_spoken_for) {
            return Vec::new();
        }
        let borrowers = (self.running(None).chain(self.released(None)))
            .filter(|&it| it.queue != queue && self.lends_key(self[it].lender(), queue));
        self.tasks_of(borrowers.collect())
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
