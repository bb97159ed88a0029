//! Timers in due order: a binary heap whose jobs know their positions, so any can be removed.

use workcrew_sync::Deadline;
use workcrew_task::__private::{HeldJob, Task};
use workcrew_task::Job;

/// A task's place in the order of starts. No two are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub(crate) due: Deadline,
    pub(crate) submission: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    OneShot,
    Periodic,
}

pub(crate) struct Entry {
    pub(crate) turn: Turn,
    pub(crate) kind: Kind,
    pub(crate) job: Job,
}

impl Entry {
    /// Tells the job's task where it is. A bare closure has no handle that could ask.
    #[inline]
    fn set_position(&self, position: usize) {
        if let Some(task) = self.job.task() {
            task.set_stamp(position as u64);
        }
    }
}

/// Room for this many is kept, so that a heap which is often empty does not allocate each time.
const KEPT_CAPACITY: usize = 8;

#[derive(Default)]
pub(crate) struct Heap(Vec<Entry>);

impl Heap {
    /// Where the task's job is. Once the job has left, its stamp means something else.
    #[inline]
    pub(crate) fn position_of(&self, task: &Task) -> Option<usize> {
        let position = task.stamp() as usize;
        (self.0.get(position)?.job.task() == Some(task)).then_some(position)
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<Turn> {
        self.turn_at(0)
    }

    pub(crate) fn second(&self) -> Option<Turn> {
        self.turn_at(1).into_iter().chain(self.turn_at(2)).min()
    }

    #[inline]
    pub(crate) fn turn_at(&self, position: usize) -> Option<Turn> {
        self.0.get(position).map(|entry| entry.turn)
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Entry) {
        self.0.push(entry);
        self.sift_up(self.0.len() - 1);
    }

    #[inline]
    pub(crate) fn remove(&mut self, position: usize) -> Entry {
        let entry = self.0.swap_remove(position);
        if position < self.0.len() {
            let position = self.sift_up(position);
            self.sift_down(position);
        }
        entry
    }

    /// This is apart from `remove`, where it would make a timer late by a call of the allocator.
    #[inline]
    pub(crate) fn give_back_memory(&mut self) {
        if self.0.len().max(KEPT_CAPACITY / 2) < self.0.capacity() / 4 {
            self.0.shrink_to(KEPT_CAPACITY.max(self.0.len() * 2));
        }
    }

    /// Removes the entries that are `unwanted`, and returns them in order.
    pub(crate) fn extract(&mut self, unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        if !self.0.iter().any(&unwanted) {
            return Vec::new();
        }
        let mut all = std::mem::take(&mut self.0);
        // A sorted list is a heap too.
        all.sort_unstable_by_key(|entry| entry.turn);
        let (removed, kept): (Vec<_>, Vec<_>) = all.into_iter().partition(unwanted);
        kept.into_iter().for_each(|entry| self.push(entry));
        removed
    }

    /// How many are due after `now`. It takes time in proportion to the others.
    pub(crate) fn count_after(&self, now: Deadline) -> usize {
        self.0.len() - self.count_due(0, now)
    }

    fn count_due(&self, root: usize, now: Deadline) -> usize {
        match self.turn_at(root) {
            Some(turn) if turn.due <= now => {
                1 + self.count_due(2 * root + 1, now) + self.count_due(2 * root + 2, now)
            }
            _ => 0,
        }
    }

    #[inline]
    fn sift_up(&mut self, mut position: usize) -> usize {
        while position > 0 && self.0[position].turn < self.0[(position - 1) / 2].turn {
            position = self.step(position, (position - 1) / 2);
        }
        self.0[position].set_position(position);
        position
    }

    fn sift_down(&mut self, mut position: usize) {
        loop {
            let children = (2 * position + 1..self.0.len()).take(2);
            match children.min_by_key(|&child| self.0[child].turn) {
                Some(child) if self.0[child].turn < self.0[position].turn => {
                    position = self.step(position, child);
                }
                _ => return self.0[position].set_position(position),
            }
        }
    }

    /// Moves an entry, and tells the one that it displaces. Returns `to`.
    fn step(&mut self, from: usize, to: usize) -> usize {
        self.0.swap(from, to);
        self.0[from].set_position(from);
        to
    }
}
