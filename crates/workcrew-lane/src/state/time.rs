//! Rates, delays and the forgetting of keys, which share one alarm.

use std::collections::BTreeMap;

use workcrew_sync::__private::Alarm;
use workcrew_sync::{Deadline, now};

use super::{Id, Rate, State};

/// A due time, and a number that orders the timers that share it.
pub(super) type TimerKey = (Deadline, u64);

#[derive(Clone, Copy)]
pub(super) enum Due {
    /// This task's delay is over.
    Task(Id),
    /// One of this queue's starts has left the period of the rate.
    Queue(Id),
}

#[derive(Default)]
pub(crate) struct Timers {
    pending: BTreeMap<TimerKey, Due>,
    alarm: Option<(Deadline, Alarm)>,
}

impl Timers {
    pub(super) fn insert(&mut self, key: TimerKey, due: Due) {
        self.pending.insert(key, due);
    }

    pub(super) fn remove(&mut self, key: TimerKey) {
        self.pending.remove(&key);
    }

    /// Whether there is neither a timer nor an alarm.
    #[inline]
    pub(crate) fn are_unused(&self) -> bool {
        self.pending.is_empty() && self.alarm.is_none()
    }

    /// Notes that the alarm has gone off, so that the next one gets set.
    pub(crate) fn alarm_is_spent(&mut self) {
        self.alarm = None;
    }

    /// Sees to it that an alarm, which `set` makes, goes off no later than the first timer.
    #[inline]
    pub(crate) fn keep_alarm(&mut self, set: impl FnOnce(Deadline) -> Option<Alarm>) {
        match self.pending.first_key_value() {
            None => self.alarm = None,
            Some((&(due, _), _)) if self.alarm.as_ref().is_none_or(|alarm| due < alarm.0) => {
                self.alarm = set(due).map(|alarm| (due, alarm));
            }
            Some(_) => {}
        }
    }
}

impl<K> State<K> {
    /// How many more starts the rate lets the queue reserve now.
    #[inline(always)]
    pub(super) fn free_starts(&mut self, id: Id) -> usize {
        (self.limits.rate).map_or(usize::MAX, |rate| self.free_starts_at(rate, id))
    }

    #[inline(never)]
    fn free_starts_at(&mut self, rate: Rate, id: Id) -> usize {
        let (queue, now) = (&mut self.queues[id], Deadline::at(self.clock.now()));
        let starts = &mut queue.rare_mut().starts;
        let old = starts.partition_point(|&start| Deadline::from_start(start, rate.period) <= now);
        starts.drain(..old);
        rate.starts
            .saturating_sub(starts.len() + queue.unstarted as usize)
    }

    /// Sets the queue's timer for when its rate allows another start, or it can be forgotten.
    ///
    /// A start that is dropped from the period frees a turn, and the caller has already looked for
    /// tasks to release. So this drops none, unless the queue is unused.
    #[inline(never)]
    pub(crate) fn set_rate_timer(&mut self, rate: Rate, id: Id) {
        let is_unused = self.queues[id].is_unused();
        if is_unused {
            self.free_starts(id);
        }
        let (number, queue) = (self.next_number(), &mut self.queues[id]);
        let (is_in_demand, reserved) = (queue.is_in_demand(), queue.unstarted as usize);
        let rare = queue.rare_mut();
        let start = if is_in_demand && rare.starts.len() + reserved + rare.granted >= rate.starts {
            rare.starts.front()
        } else {
            rare.starts
                .back()
                .filter(|_| is_unused && self.only_queue.is_none())
        };
        let Some(&start) = start else { return };
        let due = Deadline::from_start(start, rate.period);
        if rare.timer.is_none_or(|(set_for, _)| due < set_for) {
            if let Some(later) = rare.timer.replace((due, number)) {
                self.timers.remove(later);
            }
            self.timers.insert((due, number), Due::Queue(id));
        }
    }

    /// Acts on the first timer if it is due, and gives the queue that may have a task to release.
    pub(crate) fn fire_timer(&mut self) -> Option<Id> {
        let first = self.timers.pending.first_entry()?;
        let due = self
            .clock
            .has_reached(first.key().0)
            .then(|| first.remove())?;
        match due {
            Due::Task(id) => {
                let job = self.take_out(id)?;
                self.enqueue(id, job);
                // A wait is measured on the system's clock, whichever the delay followed.
                self.entries[id].since = Deadline::at(now());
                Some(self.entries[id].queue)
            }
            Due::Queue(id) => {
                self.queues[id].rare_mut().timer = None;
                self.free_starts(id);
                Some(id)
            }
        }
    }
}
