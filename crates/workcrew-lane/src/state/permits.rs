//! A task's way through the lane: delayed, waiting, released with a permit, and running.
//!
//! Every task takes these steps, so each looks its queue up once, and leaves to a call what a plain
//! closure does not need.

use std::cmp::Reverse;
use std::time::Instant;

use workcrew_sync::Deadline;
use workcrew_task::__private::{Ending, HeldJob, Place, Strand, Task};
use workcrew_task::Job;

use super::entry::Content;
use super::queue::Waiting;
use super::{Due, Entry, Id, Key, Queue, Stage, State, TaskId};

/// What a lane notes of a job as it comes.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) queue: Id,
    /// Its place in submission order, over all of the lane's keys.
    pub(crate) number: u64,
    /// The time, if waits are measured.
    pub(crate) at: Option<Instant>,
}

/// A task that has just been given a permit.
#[derive(Clone, Copy)]
pub(crate) struct Released {
    pub(crate) id: TaskId,
    pub(crate) is_bare: bool,
}

impl<K: Key> State<K> {
    /// Takes in a job and gives it a permit, or else says how its task has already ended.
    #[inline(always)]
    pub(crate) fn pass(&mut self, job: Job, arrival: Arrival) -> Result<Released, Ending> {
        if !job.is_plain() || arrival.at.is_some() || self.shares.is_some() {
            return self
                .add(job, arrival)
                .map(|entry| self.release(arrival.queue, entry));
        }
        let queue = &mut self.queues[arrival.queue];

        self.counts.tasks += 1;
        let entry = queue.new_entry(job, arrival.number);
        Ok(self.counts.give_permit(arrival.queue, queue, entry))
    }

    /// Takes in a job to keep: until `due` if it is delayed, and then until there is a permit for
    /// it. Or else this says how its task has already ended.
    #[inline(always)]
    pub(crate) fn keep(
        &mut self,
        job: Job,
        arrival: Arrival,
        due: Option<Deadline>,
    ) -> Result<(), Ending> {
        if !job.is_plain() || arrival.at.is_some() || due.is_some() {
            return self
                .add(job, arrival)
                .map(|entry| self.keep_entry(arrival.queue, entry, due));
        }
        self.note_activity(arrival.queue);
        let queue = &mut self.queues[arrival.queue];
        queue
            .in_order
            .push_back(Waiting::Closure(job, arrival.number));

        queue.waiting += 1;
        self.counts.tasks += 1;
        self.counts.kept += 1;
        self.counts.held += 1;
        Ok(())
    }

    /// Makes the job's entry, and links its task, if it has one, to that.
    #[inline(never)]
    fn add(&mut self, job: Job, arrival: Arrival) -> Result<Entry, Ending> {
        self.has_priorities |= job.priority() != 0;
        // A stub has no priority, so a closure that has one goes on as a task.
        let job = if job.is_plain() { job } else { job.with_task() };
        let mut entry = self.queues[arrival.queue].new_entry(job, arrival.number);
        // The link comes first, so whoever takes the task after the check finds it.
        if let (Content::Job(job), Some(task)) = (&entry.content, entry.task())
            && let is_linked = task.link(self.link(), entry.id(arrival.queue).to_bits())
            && let Err(ending) = job.bind(None, Place::Queued)
            && (!is_linked || task.unlink(&*self.link()))
        {
            return Err(ending);
        }
        if arrival.at.is_some() {
            entry.rare_mut().since = arrival.at;
        }

        self.counts.tasks += 1;
        Ok(entry)
    }

    #[inline(never)]
    fn keep_entry(&mut self, queue: Id, mut entry: Entry, due: Option<Deadline>) {
        let (id, rare) = (entry.id(queue), self.queues[queue].rare_mut());
        entry.is_held = true;
        self.counts.held += 1;
        if let Some(due) = due {
            entry.stage = Stage::Delayed;
            entry.rare_mut().timer = Some(self.timers.insert(due, Due::Task(id)));
            rare.delayed += 1;
            self.counts.kept += 1;
        }
        rare.kept.insert(id.serial, entry);
        if due.is_none() {
            self.enqueue(id);
        }
    }

    /// Has a loose task wait for a permit.
    pub(super) fn enqueue(&mut self, id: TaskId) {
        self.note_activity(id.queue);
        // With a limit of 1, order is the promise.
        let (heeds_priority, entry) = (self.limits.per_key > 1, &mut self[id]);
        let priority = if heeds_priority { entry.priority() } else { 0 };
        let number = entry.number;
        entry.stage = Stage::Waiting;
        if priority != 0 {
            entry.rare_mut().priority = Some(priority);
        }
        let queue = &mut self.queues[id.queue];
        match priority {
            0 => queue.in_order.push_back(Waiting::Entry(id.serial)),
            _ => _ = (queue.rare_mut().by_priority).insert((Reverse(priority), number), id.serial),
        }
        queue.waiting += 1;
        self.counts.kept += 1;
    }

    /// Releases the task that a change to `changed` has let go, if there is one. Where keys share a
    /// limit it may be another key's.
    #[inline(always)]
    pub(crate) fn release_next(&mut self, changed: Id) -> Option<Released> {
        if !self.may_release(changed) {
            return None;
        }
        if self.shares.is_some() {
            return self.next_by_share(changed).map(|id| self.release_first(id));
        }
        let queue = &mut self.queues[changed];
        if queue.rare.is_some() {
            return Some(self.release_first(changed));
        }
        let entry = self.counts.take_closure(queue)?;
        Some(self.counts.give_permit(changed, queue, entry))
    }

    /// Whether [`release_next`](Self::release_next) is worth asking.
    #[inline(always)]
    pub(crate) fn may_release(&self, changed: Id) -> bool {
        if self.shares.is_some() {
            return true;
        }
        match self.queues.get(changed) {
            Some(it) => it.waiting > 0 && !it.is_delivering && self.free_permits_of_key(it) > 0,
            None => false,
        }
    }

    /// Releases the queue's most urgent task. It must have one that waits.
    #[inline(never)]
    fn release_first(&mut self, id: Id) -> Released {
        let queue = &mut self.queues[id];
        let ranked = (queue.rare.as_ref()).and_then(|rare| rare.by_priority.first_key_value());
        let serial = match (ranked, queue.in_order.front()) {
            (Some((&(Reverse(1..), _), &serial)), _) | (Some((_, &serial)), None) => serial,
            (_, Some(&Waiting::Entry(serial))) => serial,
            _ => {
                let entry = self.counts.take_closure(queue).expect("a task waits");
                queue.drop_stale_places();
                return self.release(id, entry);
            }
        };
        self.release_out_of_turn(TaskId { queue: id, serial })
    }

    pub(super) fn release_out_of_turn(&mut self, id: TaskId) -> Released {
        self.take_out(id);
        let entry = self.queues[id.queue].rare_mut().kept.remove(&id.serial);
        self.release(id.queue, entry.expect("it was waiting"))
    }

    #[inline(never)]
    fn release(&mut self, queue: Id, mut entry: Entry) -> Released {
        self.charge_estimate(queue, &mut entry);
        self.counts
            .give_permit(queue, &mut self.queues[queue], entry)
    }

    /// Notes that the task has started in `strand`, unless it no longer has a permit.
    #[inline]
    pub(crate) fn start_task(&mut self, id: TaskId, task: &Task, strand: Strand) -> bool {
        let entry = &mut self[id];
        if entry.stage != Stage::Released {
            return false;
        }
        match &mut entry.content {
            Content::Gone(_, place) => *place = Some(strand),
            // A waiter has run it ahead of its stub.
            tombstone => *tombstone = Content::Gone(Some(task.clone()), Some(strand)),
        }
        // An eviction that has picked it comes too late, so it can still lend its permit.
        (entry.stage, entry.is_spoken_for) = (Stage::Running, false);
        if self.shares.is_some() || self.has_wait_bounds {
            self[id].rare_mut().charged_from = Some(self.clock.now());
        }
        let queue = &mut self.queues[id.queue];
        if self.limits.rate.is_some() {
            queue.rare_mut().starts.push_back(self.clock.now());
        }
        self.counts.start(id, queue);
        true
    }

    /// Notes that a stub's closure starts in `strand`, and returns it, if it is still bare and no
    /// setting needs the time of its start.
    #[inline(always)]
    pub(crate) fn start_closure(&mut self, id: TaskId, strand: Strand) -> Option<Job> {
        let is_timed = self.follows_time();
        let queue = self.queues.get_mut(id.queue).filter(|_| !is_timed)?;
        let entry = (queue.entry_mut(id.serial))
            .filter(|it| it.stage == Stage::Released && it.is_bare())?;
        entry.stage = Stage::Running;
        let job = entry.replace_job(Some(strand));
        self.counts.start(id, queue);
        job
    }

    /// Makes the task loose, which frees its place or its permit.
    #[inline(never)]
    pub(crate) fn take_out(&mut self, id: TaskId) {
        let entry = &mut self[id];
        let (stage, number) = (
            std::mem::replace(&mut entry.stage, Stage::Loose),
            entry.number,
        );
        let (timer, priority, started) = entry.rare.as_mut().map_or((None, None, None), |it| {
            it.stall_alarm = None;
            (it.timer.take(), it.priority.take(), it.charged_from)
        });
        let queue = &mut self.queues[id.queue];
        match stage {
            Stage::Loose => {}
            Stage::Delayed => {
                timer.map(|timer| self.timers.remove(timer));
                queue.rare_mut().delayed -= 1;
                self.counts.kept -= 1;
            }
            Stage::Waiting => {
                priority.map(|it| (queue.rare_mut().by_priority).remove(&(Reverse(it), number)));
                queue.waiting -= 1;
                queue.drop_stale_places();
                self.counts.kept -= 1;
            }
            Stage::Released => {
                queue.released -= 1;
                self.counts.released -= 1;
                self.correct_charge(id, None);
                self.return_permit(id);
            }
            Stage::Running => {
                let ran_for = started.map(|start| self.clock.now() - start);
                ran_for.inspect(|&time| queue.note_run(time));
                self.counts.stop(id, queue);
                self.correct_charge(id, ran_for);
                self.return_permit(id);
            }
        }
    }

    /// Takes the task out for good, and counts it. Its entry stays until it is
    /// [removed](Self::remove), and so keeps the lane from being idle.
    #[inline(never)]
    pub(crate) fn end(&mut self, id: TaskId, ending: Ending) {
        self.counts.held -= u32::from(self[id].is_held);
        self.counts.ended[ending as usize] += 1;
        self.take_out(id);
    }

    /// Forgets a loose task that has ended, or was never held. Its job is at most a tombstone.
    #[inline(never)]
    pub(crate) fn remove(&mut self, id: TaskId) {
        self.queues[id.queue].remove(id.serial);
        self.counts.tasks -= 1;
    }

    /// Ends and removes a task that has run.
    #[inline(always)]
    pub(crate) fn finish(&mut self, id: TaskId, ending: Ending) {
        let queue = &mut self.queues[id.queue];
        let is_plain = |it: &&Entry| it.stage == Stage::Running && it.rare.is_none();
        let Some(entry) = queue.entry(id.serial).filter(is_plain) else {
            self.end(id, ending);
            return self.remove(id);
        };
        self.counts.held -= u32::from(entry.is_held);
        self.counts.ended[ending as usize] += 1;
        self.counts.tasks -= 1;
        self.counts.permits -= 1;
        queue.permits -= 1;
        self.counts.stop(id, queue);
        queue.remove(id.serial);
    }

    /// How many more of the queue's tasks its own limit and rate let be released now.
    #[inline(always)]
    pub(super) fn free_permits_of_key(&self, queue: &Queue<K>) -> usize {
        match (self.limits.per_key).saturating_sub(queue.permits as usize) {
            0 => 0,
            permits => permits.min(self.free_starts(queue)),
        }
    }

    #[inline(always)]
    pub(super) fn free_permits_in_all(&self) -> usize {
        (self.limits.total).saturating_sub(self.counts.permits as usize)
    }
}
