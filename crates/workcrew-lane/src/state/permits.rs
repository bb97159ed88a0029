//! A task's way through the lane: delayed, waiting, released with a permit, and running.
//!
//! Every task takes these steps, so each looks its entry and its queue up as seldom as it can, and
//! leaves what only rates, shares and loans need to a call.

use std::cmp::Reverse;

use workcrew_sync::Deadline;
use workcrew_sync::thread::Thread;
use workcrew_task::__private::{Ending, HeldJob, Place, Task};
use workcrew_task::Job;

use super::entry::Content;
use super::{Due, Entry, Id, Key, OF_KEY, Stage, State};

impl<K: Key> State<K> {
    /// Adds a loose task and links it to the lane, or else says how it has already ended.
    #[inline(always)]
    pub(crate) fn add(&mut self, queue: Id, job: Job, number: u64) -> Result<Id, Ending> {
        let has_task = job.task().is_some();
        let id = self.entries.insert(Entry {
            content: Content::Job(job),
            stage: Stage::Loose,
            is_held: false,
            is_spoken_for: false,
            queue,
            number,
            neighbours: Default::default(),
            rare: None,
        });
        if has_task { self.link(id) } else { Ok(id) }
    }

    #[inline(never)]
    fn link(&mut self, id: Id) -> Result<Id, Ending> {
        let (entry, link) = (&self.entries[id], upgrade(&self.link));
        // The link comes first, so whoever takes the task after the check finds it.
        if let (Content::Job(job), Some(task)) = (&entry.content, entry.task())
            && let is_linked = task.link(link, id.to_bits())
            && let Err(ending) = job.bind(None, Place::Queued)
            && (!is_linked || task.unlink(&*upgrade(&self.link)))
        {
            self.entries.remove(id);
            return Err(ending);
        }
        Ok(id)
    }

    /// Keeps a loose task: until `due` if it is delayed, and then until there is a permit for it.
    #[inline(always)]
    pub(crate) fn keep(&mut self, id: Id, due: Option<Deadline>) {
        self.held += 1;
        let Some(due) = due else {
            return self.enqueue(id);
        };
        let entry = &mut self.entries[id];
        (entry.stage, entry.is_held) = (Stage::Delayed, true);
        entry.rare_mut().timer = Some(self.timers.insert(due, Due::Task(id)));
        self.queues[entry.queue].delayed += 1;
        self.kept += 1;
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, id: Id) {
        if self.shares.is_some() {
            self.note_activity(self.entries[id].queue);
        }
        let entry = &mut self.entries[id];
        (entry.stage, entry.is_held) = (Stage::Waiting, true);
        let queue = &mut self.queues[entry.queue];
        queue.waiting += 1;
        // With a limit of 1, order is the promise.
        let options = (entry.task().filter(|_| self.limits.per_key > 1)).and_then(Task::options);
        match options.map_or(0, |options| options.priority) {
            0 => {
                queue.unstarted.insert(&mut self.entries, id, None);
                queue.next.get_or_insert(id);
            }
            priority => {
                entry.rare_mut().priority = Some(priority);
                (queue.rare_mut().by_priority).insert((Reverse(priority), entry.number), id);
            }
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.insert(&mut self.entries, id, None);
        }
        self.kept += 1;
    }

    /// Gives a permit to a loose task, or to the next in its queue's order, and returns its job.
    #[inline(always)]
    pub(crate) fn release(&mut self, id: Id) -> Job {
        if self.shares.is_some() {
            self.charge_estimate(id);
        }
        let entry = &mut self.entries[id];
        let job = entry.take_job(id, || upgrade(&self.link));
        let ([of_key, of_all], queue) = (entry.neighbours, &mut self.queues[entry.queue]);
        entry.stage = Stage::Released;
        if queue.next == Some(id) {
            queue.next = of_key.next;
            queue.waiting -= 1;
            self.kept -= 1;
            (self.by_age.iter_mut()).for_each(|it| it.remove(&mut self.entries, of_all));
        } else {
            queue.unstarted.insert(&mut self.entries, id, queue.next);
        }
        queue.released += 1;
        queue.permits += 1;
        self.permits += 1;
        self.released.insert(&mut self.entries, id, None);
        job.expect("a task is released only once")
    }

    /// Releases the task that a change to `changed` has let go, if there is one. Where keys share a
    /// limit it may be another key's. Returns its job and its queue.
    #[inline(always)]
    pub(crate) fn release_next(&mut self, changed: Id) -> Option<(Job, Id)> {
        let (id, queue) = match self.shares {
            Some(_) => self
                .next_by_share(changed)
                .map(|id| (id, &self.queues[id]))?,
            None => self
                .queues
                .get(changed)
                .map(|it| (changed, it))
                .filter(|(_, it)| {
                    it.waiting > 0 && !it.is_delivering && self.free_permits_of_key(it) > 0
                })?,
        };
        let in_order = queue.next;
        let next = match queue
            .rare
            .as_ref()
            .and_then(|it| it.by_priority.first_key_value())
        {
            Some((&(Reverse(priority), _), &next)) if priority > 0 || in_order.is_none() => {
                self.take_out(next);
                next
            }
            _ => in_order?,
        };
        Some((self.release(next), id))
    }

    /// Notes that the task has started on `thread`, unless it no longer has a permit.
    #[inline(always)]
    pub(crate) fn start(&mut self, id: Id, thread: Thread) -> bool {
        let entry = &mut self.entries[id];
        let (Stage::Released, Content::Task(_, place)) = (entry.stage, &mut entry.content) else {
            return false;
        };
        *place = Some(thread);
        // An eviction that has picked it comes too late, so it can still lend its permit.
        (entry.stage, entry.is_spoken_for) = (Stage::Running, false);
        if self.shares.is_some() || self.has_wait_bounds {
            entry.rare_mut().charged_from = Some(self.clock.now());
        }
        let ([of_key, of_all], queue) = (entry.neighbours, &mut self.queues[entry.queue]);
        queue.released -= 1;
        queue.running += 1;
        if self.limits.rate.is_some() {
            queue.rare_mut().starts.push_back(self.clock.now());
        }
        queue.unstarted.remove(&mut self.entries, of_key);
        self.released.remove(&mut self.entries, of_all);
        self.running.insert(&mut self.entries, id, None);
        true
    }

    /// Makes the task loose, which frees its place or its permit. Returns its queue.
    #[inline(always)]
    pub(crate) fn take_out(&mut self, id: Id) -> Id {
        let entry = &mut self.entries[id];
        let (queue, [_, of_all]) = (entry.queue, entry.neighbours);
        // This is how nearly every task leaves.
        if entry.stage == Stage::Running && entry.rare.is_none() {
            entry.stage = Stage::Loose;
            self.running.remove(&mut self.entries, of_all);
            let queue = &mut self.queues[queue];
            queue.running -= 1;
            queue.permits -= 1;
            self.permits -= 1;
        } else if entry.stage != Stage::Loose {
            self.take_out_any(id);
        }
        queue
    }

    #[inline(never)]
    fn take_out_any(&mut self, id: Id) {
        let entry = &mut self.entries[id];
        let (neighbours, queue) = (entry.neighbours, &mut self.queues[entry.queue]);
        let [of_key, of_all] = neighbours;
        match std::mem::replace(&mut entry.stage, Stage::Loose) {
            Stage::Loose => {}
            Stage::Delayed => {
                (entry.rare_mut().timer.take()).map(|timer| self.timers.remove(timer));
                queue.delayed -= 1;
                self.kept -= 1;
            }
            Stage::Waiting => {
                match entry.rare.as_mut().and_then(|rare| rare.priority.take()) {
                    Some(it) => {
                        _ = (queue.rare_mut().by_priority).remove(&(Reverse(it), entry.number))
                    }
                    None => queue.unstarted.remove(&mut self.entries, of_key),
                }
                if queue.next == Some(id) {
                    queue.next = neighbours[OF_KEY].next;
                }
                (self.by_age.iter_mut()).for_each(|it| it.remove(&mut self.entries, of_all));
                queue.waiting -= 1;
                self.kept -= 1;
            }
            Stage::Released => {
                queue.released -= 1;
                queue.unstarted.remove(&mut self.entries, of_key);
                self.released.remove(&mut self.entries, of_all);
                self.correct_charge(id, None);
                self.return_permit(id);
            }
            Stage::Running => {
                let start = entry.rare.as_mut().and_then(|rare| {
                    rare.stall_alarm = None;
                    rare.charged_from
                });
                let ran_for = start.map(|start| self.clock.now() - start);
                ran_for.inspect(|&time| queue.note_run(time));
                queue.running -= 1;
                self.running.remove(&mut self.entries, of_all);
                self.correct_charge(id, ran_for);
                self.return_permit(id);
            }
        }
    }

    /// Takes the task out for good, and counts it. Its entry stays until it is
    /// [removed](Self::remove), and so keeps the lane from being idle. Returns its queue.
    #[inline(always)]
    pub(crate) fn end(&mut self, id: Id, ending: Ending) -> Id {
        self.held -= usize::from(self.entries[id].is_held);
        self.ended[ending as usize] += 1;
        self.take_out(id)
    }

    /// Forgets a task that is not held, or has ended. Its job is at most a tombstone.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> Id {
        self.entries.remove(id).queue
    }

    /// Takes out the job of a task that is not to be released, unless that has gone on.
    pub(crate) fn take_job(&mut self, id: Id) -> Option<Job> {
        self.entries[id].take_job(id, || upgrade(&self.link))
    }

    /// How many more of the queue's tasks its own limit and rate let be released now.
    #[inline(always)]
    pub(super) fn free_permits_of_key(&self, queue: &super::Queue<K>) -> usize {
        match (self.limits.per_key).saturating_sub(queue.permits as usize) {
            0 => 0,
            permits => permits.min(self.free_starts(queue)),
        }
    }

    #[inline(always)]
    pub(super) fn free_permits_in_all(&self) -> usize {
        self.limits.total.saturating_sub(self.permits)
    }

    /// When a delayed task is due.
    pub(crate) fn due(&self, entry: &Entry) -> Option<Deadline> {
        let timer = entry.rare.as_ref()?.timer?;
        self.timers.in_slot(timer.slot()).map(|timer| timer.due)
    }
}

#[inline(always)]
fn upgrade<T: ?Sized>(link: &std::sync::Weak<T>) -> std::sync::Arc<T> {
    link.upgrade()
        .expect("whoever has locked a shard has a reference to it")
}
