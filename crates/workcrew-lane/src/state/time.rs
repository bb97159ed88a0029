//! Rates, delays and the forgetting of keys, which share one heap of timers.
//!
//! A rate counts real starts. A task that has been released and has not started has a start
//! *reserved*, so that a pool which is held up cannot start too many at once later.

use workcrew_core::__private::restamp;
use workcrew_sync::__private::Clock;
use workcrew_sync::{Deadline, now};

use super::entry::Content;
use super::{Id, Key, Queue, Rate, State, TaskId};

#[derive(Clone, Copy)]
pub(crate) enum Due {
    /// This task's delay is over.
    Task(TaskId),
    /// One of this queue's starts has left the period of the rate.
    Queue(Id),
}

impl<K: Key> State<K> {
    /// How many more starts the rate lets the queue reserve now.
    #[inline(always)]
    pub(super) fn free_starts(&self, queue: &Queue<K>) -> usize {
        match self.limits.rate {
            None => usize::MAX,
            Some(rate) => {
                let starts = queue.rare.as_ref().map_or(0, |rare| rare.starts.len());
                (rate.starts)
                    .saturating_sub(starts - self.old_starts(rate, queue) + queue.released as usize)
            }
        }
    }

    /// How many of the queue's starts are too old to count.
    #[inline(never)]
    fn old_starts(&self, rate: Rate, queue: &Queue<K>) -> usize {
        let now = Deadline::at(self.clock.now());
        let is_old = |&start: &_| Deadline::from_start(start, rate.period) <= now;
        (queue.rare.as_ref()).map_or(0, |rare| rare.starts.partition_point(is_old))
    }

    /// An old start keeps the timer set that releases the next task, so only a caller that goes on to
    /// release tasks, or finds none waiting, may drop it.
    fn drop_old_starts(&mut self, rate: Rate, id: Id) {
        let old = self.old_starts(rate, &self.queues[id]);
        self.queues[id].rare_mut().starts.drain(..old);
    }

    /// When the rate allows the queue's next start, whatever is reserved, unless it does now. On a
    /// manual clock that is at no real time.
    pub(crate) fn next_start(&self, id: Id) -> Option<Deadline> {
        let (rate, starts) = (self.limits.rate?, &self.queues[id].rare.as_ref()?.starts);
        let start = *starts.get(starts.len().checked_sub(rate.starts)?)?;
        let due = Some(Deadline::from_start(start, rate.period))
            .filter(|&due| !self.clock.has_reached(due))?;
        Some(if matches!(self.clock, Clock::System) {
            due
        } else {
            Deadline::NEVER
        })
    }

    /// Whether a task may be released out of turn. It can take a reserved start only on the system's
    /// clock, since the task that had reserved it must then sleep.
    pub(super) fn can_take_start(&self, id: Id) -> bool {
        self.next_start(id).is_none() && matches!(self.clock, Clock::System)
            || self.free_starts(&self.queues[id]) > 0
    }

    /// Until when a released task must wait before it starts, because its start has been taken.
    #[inline]
    pub(crate) fn delay_of_start(&mut self, id: Id) -> Option<Deadline> {
        self.queues[id]
            .rare
            .as_ref()
            .filter(|rare| rare.is_overdrawn)?;
        let (delay, queue) = (self.next_start(id), &mut self.queues[id]);
        queue.rare_mut().is_overdrawn = delay.is_some() || queue.released > 1;
        delay
    }

    /// Sets the queue's timer for when its rate allows another start, or it can be forgotten.
    #[inline(never)]
    pub(super) fn set_rate_timer(&mut self, rate: Rate, id: Id) {
        let queue = &self.queues[id];
        let has_line = queue
            .rare
            .as_ref()
            .is_some_and(|rare| rare.line.waiting() > 0);
        if queue.waiting == 0 && !has_line || queue.permits as usize >= self.limits.per_key {
            self.drop_old_starts(rate, id);
        }
        let queue = &mut self.queues[id];
        let (is_unused, reserved, waiting) =
            (queue.is_unused(), queue.released as usize, queue.waiting);
        let rare = queue.rare_mut();
        let is_in_demand = waiting > 0 || rare.line.waiting() > 0;
        let start = match is_in_demand
            && rare.starts.len() + reserved + rare.line.granted() >= rate.starts
        {
            true => rare.starts.front(),
            false => rare
                .starts
                .back()
                .filter(|_| is_unused && self.only_queue.is_none()),
        };
        let due = start.map(|&start| Deadline::from_start(start, rate.period));
        if due != rare.timer.map(|(set_for, _)| set_for) {
            let timer = due.map(|due| (due, self.timers.insert(due, Due::Queue(id))));
            if let Some((_, earlier)) = std::mem::replace(&mut rare.timer, timer) {
                self.timers.remove(earlier);
            }
        }
    }

    /// Acts on the first timer if it is due, and gives the queue that may have a task to release.
    pub(crate) fn fire_timer(&mut self) -> Option<Id> {
        match self.timers.pop_due(self.clock.now())? {
            Due::Task(id) => {
                self.take_out(id);
                self.enqueue(id);
                // A wait is measured on the system's clock, whichever the delay followed.
                let entry = &mut self[id];
                entry.rare_mut().since = Some(now());
                if let Content::Job(job) = &mut entry.content {
                    restamp(job);
                }
                Some(id.queue)
            }
            Due::Queue(id) => {
                self.queues[id].rare_mut().timer = None;
                self.limits
                    .rate
                    .into_iter()
                    .for_each(|rate| self.drop_old_starts(rate, id));
                Some(id)
            }
        }
    }
}
