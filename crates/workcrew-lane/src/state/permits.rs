//! A task's way through the lane: delayed, waiting, released with a permit, and running.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use workcrew_sync::__private::{Alarm, TimerKey};
use workcrew_sync::Deadline;
use workcrew_sync::thread::Thread;
use workcrew_task::__private::{Blocker, Ending, HeldJob, Link, Obstacle, Permits, Place, Task};
use workcrew_task::Job;

use super::table::{Listed, Neighbours};
use super::{Due, Id, Key, State};

/// How many unstarted tasks stand for all of them in a blocker, so that a look at a lane is cheap.
const SAMPLE: usize = 8;

pub(crate) struct Entry {
    content: Content,
    pub(crate) stage: Stage,
    /// It has been kept, and so counts in [`State::held`].
    pub(crate) is_held: bool,
    /// Once the task is loose, its queue may have been forgotten.
    pub(crate) queue: Id,
    /// Its place in submission order, over all of the lane's keys.
    pub(crate) number: u64,
    neighbours: [Neighbours; 2],
    rare: Option<Box<Rare>>,
}

enum Content {
    /// A closure without a handle or options waits bare, in a third of the memory.
    Job(Job),
    /// The job has gone on.
    Task(Option<Task>),
}

/// The lane, as one shard's tasks are linked to it.
pub(crate) struct Holder {
    pub(crate) lane: Arc<dyn Link>,
    pub(crate) shard: usize,
}

/// What the lane knows a task by.
#[inline]
pub(crate) fn link_key(shard: usize, entry: Id) -> u64 {
    (shard as u64) << 32 | entry.to_bits()
}

#[derive(Default)]
pub(super) struct Rare {
    timer: Option<TimerKey>,
    /// The priority by which it waits, unless it waits in order.
    priority: Option<i32>,
    /// The task whose permit it has borrowed.
    lender: Option<Id>,
    /// It has lent its permit, or is about to be evicted, and so can do neither again.
    is_spoken_for: bool,
    /// What its key was charged for it at its release.
    pub(super) charge: u128,
    /// When its wait began, if tasks are timed.
    ready_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is in no queue: it has just come, or has been taken out never to be released.
    Loose,
    Delayed,
    Waiting,
    Released,
    /// With its place among the runs.
    Running(u32),
}

/// A task that has started and not ended.
pub(crate) struct Run {
    pub(crate) entry: Id,
    pub(crate) thread: Thread,
    /// When it started if tasks are timed, or if no pool of ours can say.
    pub(crate) since: Option<Instant>,
    /// Whether it runs in place inside another task of the lane.
    pub(crate) is_nested: bool,
    /// When it started on the lane's clock, if keys share by time or are bounded in it.
    pub(super) charged_from: Option<Instant>,
    pub(crate) stall_alarm: Option<Alarm>,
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

impl Entry {
    /// Only a closure that still waits has none.
    #[inline]
    pub(crate) fn task(&self) -> Option<&Task> {
        match &self.content {
            Content::Job(job) => job.task(),
            Content::Task(task) => task.as_ref(),
        }
    }

    /// Links the task to its lane, or else says how it has already ended.
    #[inline(always)]
    pub(crate) fn link(&self, lane: &Arc<impl Link + 'static>, key: u64) -> Result<(), Ending> {
        let (Content::Job(job), Some(task)) = (&self.content, self.task()) else {
            return Ok(());
        };
        // The link comes first, so whoever takes the task after the check finds it.
        let is_linked = task.link(lane.clone(), key);
        match job.bind(None, Place::Queued) {
            Err(ending) if !is_linked || task.unlink(&**lane) => Err(ending),
            _ => Ok(()),
        }
    }

    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline]
    fn lender(&self) -> Option<Id> {
        self.rare.as_ref()?.lender
    }

    pub(crate) fn ready_at(&self) -> Option<Instant> {
        self.rare.as_ref()?.ready_at
    }

    pub(crate) fn set_ready_at(&mut self, moment: Instant) {
        self.rare_mut().ready_at = Some(moment);
    }

    /// Marks it, and returns true, unless it has been marked before.
    pub(super) fn speak_for(&mut self) -> bool {
        !std::mem::replace(&mut self.rare_mut().is_spoken_for, true)
    }
}

impl<K: Key> State<K> {
    /// Adds a loose task.
    #[inline(always)]
    pub(crate) fn add(&mut self, queue: Id, job: Job, number: u64) -> Id {
        self.entries.insert(Entry {
            content: Content::Job(job),
            stage: Stage::Loose,
            is_held: false,
            queue,
            number,
            neighbours: Default::default(),
            rare: None,
        })
    }

    /// Takes out the entry's job, unless that has gone on, as a task that is linked to the lane.
    #[inline(always)]
    pub(crate) fn take_job(&mut self, id: Id) -> Option<Job> {
        let content = &mut self.entries[id].content;
        let mut job = match std::mem::replace(content, Content::Task(None)) {
            Content::Job(job) => job,
            gone => {
                *content = gone;
                return None;
            }
        };
        if job.task().is_none() {
            let Holder { lane, shard } = self.holder.as_ref().expect("a bare closure is held");
            job = job.with_task();
            // Nobody else knows of this task yet, so it cannot have ended.
            job.task()
                .inspect(|it| _ = it.link(lane.clone(), link_key(*shard, id)));
        }
        *content = Content::Task(job.task().cloned());
        Some(job)
    }

    /// Has a loose task wait until `due`.
    pub(crate) fn delay(&mut self, id: Id, due: Deadline) {
        let entry = &mut self.entries[id];
        entry.stage = Stage::Delayed;
        entry.rare_mut().timer = Some(self.timers.insert(due, Due::Task(id)));
        self.queues[entry.queue].delayed += 1;
        self.kept += 1;
    }

    /// Has a loose task wait for a permit.
    #[inline(always)]
    pub(crate) fn enqueue(&mut self, id: Id) {
        self.note_activity(self.entries[id].queue);
        let entry = &mut self.entries[id];
        entry.stage = Stage::Waiting;
        let queue = &mut self.queues[entry.queue];
        queue.waiting += 1;
        // With a limit of 1, order is the promise.
        let options = entry
            .task()
            .and_then(Task::options)
            .filter(|_| self.limits.per_key > 1);
        match options.map_or(0, |options| options.priority) {
            0 => queue.in_order.push(&mut self.entries, id),
            priority => {
                entry.rare_mut().priority = Some(priority);
                (queue.rare_mut().by_priority).insert((Reverse(priority), entry.number), id);
            }
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.push(&mut self.entries, id);
        }
        self.kept += 1;
    }

    /// Gives a loose task a permit, and returns its job.
    #[inline(always)]
    pub(crate) fn release(&mut self, id: Id) -> Job {
        let queue = self.entries[id].queue;
        self.charge_estimate(id);
        self.queues[queue].permits += 1;
        self.permits += 1;
        self.queues[queue].released.push(&mut self.entries, id);
        self.released.push(&mut self.entries, id);
        self.entries[id].stage = Stage::Released;
        self.take_job(id).expect("a task is released only once")
    }

    /// Notes that a released task has started on `thread`.
    #[inline(always)]
    pub(crate) fn start(&mut self, id: Id, thread: Thread) -> &mut Run {
        let queue = &mut self.queues[self.entries[id].queue];
        queue.released.remove(&mut self.entries, id);
        self.released.remove(&mut self.entries, id);
        queue.running += 1;
        if self.limits.rate.is_some() {
            queue.rare_mut().starts.push_back(self.clock.now());
        }
        let run = self.runs.insert(Run {
            entry: id,
            thread,
            since: None,
            is_nested: false,
            charged_from: (self.shares.is_some() || self.has_wait_bounds).then(|| self.clock.now()),
            stall_alarm: None,
        });
        let entry = &mut self.entries[id];
        entry.stage = Stage::Running(run as u32);
        // An eviction that has picked it comes too late, so it can still lend its permit.
        entry
            .rare
            .iter_mut()
            .for_each(|it| it.is_spoken_for = false);
        &mut self.runs[run]
    }

    /// Makes the task loose, which frees its place or its permit.
    #[inline(always)]
    pub(crate) fn take_out(&mut self, id: Id) {
        let entry = &mut self.entries[id];
        let stage = std::mem::replace(&mut entry.stage, Stage::Loose);
        if stage == Stage::Loose {
            return;
        }
        let queue = &mut self.queues[entry.queue];
        match stage {
            Stage::Loose => {}
            Stage::Delayed => {
                if let Some(timer) = entry.rare_mut().timer.take() {
                    self.timers.remove(timer);
                }
                queue.delayed -= 1;
                self.kept -= 1;
            }
            Stage::Waiting => {
                match entry.rare.as_mut().and_then(|rare| rare.priority.take()) {
                    Some(it) => {
                        _ = (queue.rare_mut().by_priority).remove(&(Reverse(it), entry.number))
                    }
                    None => queue.in_order.remove(&mut self.entries, id),
                }
                if let Some(by_age) = &mut self.by_age {
                    by_age.remove(&mut self.entries, id);
                }
                queue.waiting -= 1;
                self.kept -= 1;
            }
            Stage::Released => {
                queue.released.remove(&mut self.entries, id);
                self.released.remove(&mut self.entries, id);
                self.correct_charge(id, None);
                self.return_permit(id);
            }
            Stage::Running(run) => {
                queue.running -= 1;
                let run = self.runs.remove(run as usize);
                let ran_for = run.charged_from.map(|start| self.clock.now() - start);
                ran_for.inspect(|&time| queue.note_run(time));
                self.correct_charge(id, ran_for);
                self.return_permit(id);
            }
        }
    }

    #[inline(always)]
    fn return_permit(&mut self, id: Id) {
        let (queue, lender) = (self.entries[id].queue, self.entries[id].lender());
        self.permits -= usize::from(lender.is_none());
        self.queues[queue].permits -= u32::from(!self.lends_key(lender, queue));
        if let Some(lender) = lender {
            self.entries[lender].rare_mut().is_spoken_for = false;
        }
    }

    /// Whether `lender`, or a task that has lent to it in turn, has a permit of the queue. Each
    /// waits for its borrower, and so is still there.
    #[inline]
    fn lends_key(&self, lender: Option<Id>, queue: Id) -> bool {
        let mut lenders = std::iter::successors(lender, |&it| self.entries[it].lender());
        lenders.any(|it| self.entries[it].queue == queue)
    }

    /// Forgets a task, and gives its entry, whose job is at most a tombstone.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> Entry {
        self.take_out(id);
        let entry = self.entries.remove(id);
        self.held -= usize::from(entry.is_held);
        if self.held == 0 {
            // The caller has a reference of its own, so this is not the last.
            self.holder = None;
        }
        entry
    }

    #[inline]
    pub(crate) fn count(&mut self, ending: Ending) {
        *match ending {
            Ending::Completed => &mut self.counts.completed,
            Ending::Panicked => &mut self.counts.panicked,
            Ending::Cancelled => &mut self.counts.cancelled,
            Ending::Discarded => &mut self.counts.discarded,
            Ending::Expired => &mut self.counts.expired,
        } += 1;
    }

    /// How many more of the queue's tasks its own limit and rate let be released now.
    #[inline(always)]
    pub(super) fn free_permits_of_key(&self, queue: Id) -> usize {
        match (self.limits.per_key).saturating_sub(self.queues[queue].permits as usize) {
            0 => 0,
            permits => permits.min(self.free_starts(queue)),
        }
    }

    #[inline(always)]
    pub(super) fn free_permits_in_all(&self) -> usize {
        self.limits.total.saturating_sub(self.permits)
    }

    /// The waiting task of the queue that goes next.
    #[inline(always)]
    fn first_waiting(&self, queue: Id) -> Option<Id> {
        let queue = &self.queues[queue];
        match queue
            .rare
            .as_ref()
            .and_then(|rare| rare.by_priority.first_key_value())
        {
            Some((&(Reverse(priority), _), &id)) if priority > 0 || queue.in_order.is_empty() => {
                Some(id)
            }
            _ => queue.in_order.first(),
        }
    }

    /// Releases the task that a change to `changed` has let go, if there is one. Where keys share a
    /// limit it may be another key's. Returns its job and its queue.
    #[inline(always)]
    pub(crate) fn release_next(&mut self, changed: Id) -> Option<(Job, Id)> {
        let queue = match self.shares {
            Some(_) => self.next_by_share(changed)?,
            None => Some(changed).filter(|&queue| {
                self.queues
                    .get(queue)
                    .is_some_and(|it| it.waiting > 0 && !it.is_delivering)
                    && self.free_permits_of_key(queue) > 0
            })?,
        };
        let id = self.first_waiting(queue)?;
        self.take_out(id);
        Some((self.release(id), queue))
    }

    /// Releases a waiting task out of turn: on the permit of `lender`, or on a free one. It may
    /// take a start that an unstarted task has reserved, which then has to wait for the next.
    pub(crate) fn borrow(&mut self, id: Id, lender: Option<&Task>) -> Option<Job> {
        let queue = self.entries[id].queue;
        let running = |task| {
            (self.runs.iter().map(|(_, run)| run.entry))
                .find(|&it| self.entries[it].task() == Some(task))
        };
        let lender = match lender {
            Some(task) => Some(running(task)?),
            None => None,
        };
        let shares_key = self.lends_key(lender, queue);
        let has_key_permit =
            shares_key || (self.queues[queue].permits as usize) < self.limits.per_key;
        let has_permit = has_key_permit && (lender.is_some() || self.free_permits_in_all() > 0);
        if !has_permit
            || !self.can_take_start(queue)
            || lender.is_some_and(|it| !self.entries[it].speak_for())
        {
            return None;
        }
        if self.free_starts(queue) == 0 {
            self.queues[queue].rare_mut().is_overdrawn = true;
        }
        self.take_out(id);
        let job = self.release(id);
        self.entries[id].rare_mut().lender = lender;
        self.permits -= usize::from(lender.is_some());
        self.queues[queue].permits -= u32::from(shares_key);
        Some(job)
    }

    /// The running tasks and the first released ones, of one queue or of all.
    pub(crate) fn holders(&self, queue: Option<Id>) -> Vec<Task> {
        let running = self.runs.iter().map(|(_, run)| &self.entries[run.entry]);
        let mut holders: Vec<_> = running
            .filter(|it| queue.is_none_or(|queue| it.queue == queue))
            .collect();
        match queue {
            Some(queue) => {
                holders.extend(self.queues[queue].released.iter(&self.entries).take(SAMPLE))
            }
            None => holders.extend(self.released.iter(&self.entries).take(SAMPLE)),
        }
        holders
            .into_iter()
            .filter_map(Entry::task)
            .cloned()
            .collect()
    }

    /// The tasks of other keys that have the shared permit of one of the queue's on loan.
    fn borrowers_from(&self, queue: Id) -> Vec<Task> {
        let running = || self.runs.iter().map(|(_, run)| &self.entries[run.entry]);
        let has_lent = |it: &Entry| it.rare.as_ref().is_some_and(|rare| rare.is_spoken_for);
        if !running().any(|it| it.queue == queue && has_lent(it)) {
            return Vec::new();
        }
        let with_permits = running().chain(self.released.iter(&self.entries));
        let borrowers =
            with_permits.filter(|it| it.queue != queue && self.lends_key(it.lender(), queue));
        borrowers.filter_map(Entry::task).cloned().collect()
    }

    /// What keeps the queue's waiting tasks from being released.
    pub(crate) fn blocker(&self, queue: Id) -> Blocker {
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
        } else if not_before.is_none() && self.free_starts(queue) == 0 {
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

    pub(crate) fn run_of(&self, id: Id) -> Option<&Run> {
        match self.entries[id].stage {
            Stage::Running(run) => self.runs.get(run as usize),
            _ => None,
        }
    }

    /// Whether any task is waiting or delayed.
    #[inline]
    pub(crate) fn has_waiting(&self) -> bool {
        self.kept > 0
    }

    /// When a delayed task is due.
    pub(crate) fn due(&self, entry: &Entry) -> Option<Deadline> {
        let timer = entry.rare.as_ref()?.timer?;
        self.timers.in_slot(timer.slot()).map(|timer| timer.due)
    }
}
