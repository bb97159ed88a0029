//! A task's way through the lane: delayed, waiting, released with a permit, and running.
//!
//! Every task takes these steps, so each looks its entry and its queue up as seldom as it can, and
//! leaves what only rates, shares and loans need to a call.

use std::cmp::Reverse;

use workcrew_sync::Deadline;

use workcrew_task::__private::{Ending, HeldJob, Place, Strand, Task};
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
            && let is_linked = task.link(link, entry.key(id))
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

    /// Gives a permit to a loose task, or to the next in its queue's order.
    #[inline(always)]
    pub(crate) fn release(&mut self, id: Id) {
        if self.shares.is_some() {
            self.charge_estimate(id);
        }
        let entry = &mut self.entries[id];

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
    }

    /// Releases the task that a change to `changed` has let go, if there is one. Where keys share a
    /// limit it may be another key's. Returns the task.
    #[inline(always)]
    pub(crate) fn release_next(&mut self, changed: Id) -> Option<Id> {
        let queue = match self.shares {
            Some(_) => self.next_by_share(changed).map(|id| &self.queues[id])?,
            None => self.queues.get(changed).filter(|it| {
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
        self.release(next);
        Some(next)
    }

    /// Notes that the task has started in `strand`, unless it no longer has a permit.
    pub(crate) fn start_task(&mut self, id: Id, task: &Task, strand: Strand) -> bool {
        let entry = &mut self.entries[id];
        if entry.stage != Stage::Released {
            return false;
        }
        match &mut entry.content {
            Content::Gone(_, place) => *place = Some(strand),
            // A waiter has run it ahead of its stub.
            tombstone => *tombstone = Content::Gone(Some(task.clone()), Some(strand)),
        }
        self.start(id);
        true
    }

    /// Notes that the closure of a stub starts in `strand`, and returns it, if it is still bare.
    #[inline(always)]
    pub(crate) fn start_closure(&mut self, key: u64, strand: Strand) -> Option<Job> {
        let id = Id::from_bits(key);
        let entry = self
            .entries
            .get_mut(id)
            .filter(|it| it.key(id) == key && it.is_bare())?;
        let job = entry.replace_job(Some(strand));
        self.start(id);
        job
    }

    #[inline(always)]
    fn start(&mut self, id: Id) {
        let entry = &mut self.entries[id];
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

    /// Takes out the entry's job, as a task, unless that has gone on.
    #[inline(never)]
    pub(crate) fn take_job(&mut self, id: Id) -> Option<Job> {
        self.entries[id].take_job(id, || upgrade(&self.link))
    }

    /// The entry that a stub is for, unless the stub is known to be void.
    pub(crate) fn behind_stub(&self, key: u64) -> Option<Id> {
        let id = Id::from_bits(key);
        let entry = self.entries.get(id).filter(|it| it.key(id) == key)?;
        matches!(&entry.content, Content::Job(job) if !job.is_cancelled()).then_some(id)
    }

    /// The task of an entry that has a permit. A bare closure is given one now.
    pub(crate) fn task_of_holder(&mut self, id: Id) -> Option<Task> {
        if self.entries[id].is_bare() {
            let job = self.take_job(id)?;
            // Its stub is in the pool, and nobody else knows of the task, which cannot have ended.
            _ = job.bind(self.pool, Place::Queued);
            self.entries[id].content = Content::Job(job);
        } else if let Content::Gone(task @ None, Some(strand)) = &mut self.entries[id].content {
            *task = Some(Task::stand_in(*strand, self.pool));
        }
        self.entries[id].task().cloned()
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
