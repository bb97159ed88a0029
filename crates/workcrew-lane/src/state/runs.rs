//! A task's start and end, and which thread has it until it has settled.

use std::time::Instant;

use workcrew_sync::thread::{self, Thread};
use workcrew_task::__private::Ending;
use workcrew_task::Job;

use super::{Entry, Id, Stage, State};

/// A thread's work on a task: from its start, or from its end if it never starts, until its handle
/// has settled and its callbacks have run.
pub(crate) struct Run {
    pub(crate) entry: Id,
    pub(crate) thread: Thread,
    /// When it started if tasks are timed, or else when a dump first saw it.
    pub(crate) since: Option<Instant>,
    pub(crate) has_stalled: bool,
}

/// A task that has run and freed its key's only turn, and whose handle may not have settled yet.
pub(super) struct Predecessor {
    entry: Id,
    /// The hash of its key, since the key may be forgotten meanwhile.
    hash: u64,
}

impl<K> State<K> {
    #[inline(always)]
    fn add_run(&mut self, entry: Id, thread: Thread, since: Option<Instant>) {
        let run = self.runs.insert(Run {
            entry,
            thread,
            since,
            has_stalled: false,
        });
        self.entries[entry].run = Some(run as u32);
    }

    #[inline]
    pub(crate) fn run_of(&self, entry: &Entry) -> Option<&Run> {
        entry.run.map(|run| &self.runs[run as usize])
    }

    /// Whether another thread has yet to settle the handle of the task that ran before this one.
    #[inline]
    pub(crate) fn follows_unsettled_task(&self, id: Id, here: &Thread) -> bool {
        self.predecessors.iter().any(|before| {
            let entry = &self.entries[before.entry];
            before.hash == self.queues[self.entries[id].queue].hash
                && (self.run_of(entry)).is_some_and(|run| run.thread.id() != here.id())
                && !entry.task.is_settled()
        })
    }

    /// Notes that a released task has started.
    #[inline(always)]
    pub(crate) fn start(&mut self, id: Id, thread: Thread, since: Option<Instant>) {
        let entry = &mut self.entries[id];
        entry.stage = Stage::Running;
        let queue = &mut self.queues[entry.queue];
        queue.unstarted -= 1;
        queue.in_transit.take_if(|number| *number == entry.number);
        if self.limits.rate.is_some() {
            queue.rare_mut().starts.push_back(self.clock.now());
        }
        self.stats.queued -= 1;
        self.stats.active += 1;
        self.add_run(id, thread, since);
    }

    /// Counts a running task, and frees its turn.
    #[inline(always)]
    pub(crate) fn end_running(&mut self, id: Id, ending: Ending) {
        self.free_turn(id);
        let entry = &mut self.entries[id];
        entry.stage = Stage::Ended;
        if self.limits.limit == 1 {
            let hash = self.queues[entry.queue].hash;
            self.predecessors.push(Predecessor { entry: id, hash });
        }
        self.stats.active -= 1;
        self.count(ending);
    }

    /// Counts a task that will never start, frees its place or turn, and gives its job if the lane
    /// had it.
    pub(crate) fn end_unstarted(&mut self, id: Id, ending: Ending) -> Option<Job> {
        let job = self.take_out(id);
        self.entries[id].stage = Stage::Ended;
        self.add_run(id, thread::current(), None);
        self.stats.queued -= 1;
        self.count(ending);
        job
    }

    #[inline]
    pub(crate) fn count(&mut self, ending: Ending) {
        *match ending {
            Ending::Completed => &mut self.stats.completed,
            Ending::Panicked => &mut self.stats.panicked,
            Ending::Cancelled => &mut self.stats.cancelled,
            Ending::Discarded => &mut self.stats.discarded,
            Ending::Expired => &mut self.stats.expired,
        } += 1;
    }

    /// Forgets a task that has settled.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: Id) -> Entry {
        let entry = self.entries.remove(id);
        if let Some(run) = entry.run {
            self.runs.remove(run as usize);
        }
        if let Some(place) = self.predecessors.iter().rposition(|it| it.entry == id) {
            self.predecessors.swap_remove(place);
        }
        entry
    }

    fn entries_here(&self) -> impl Iterator<Item = &Entry> {
        let here = thread::current().id();
        let runs = self.runs.iter().map(|(_, run)| run);
        runs.filter(move |run| run.thread.id() == here)
            .map(|run| &self.entries[run.entry])
    }

    /// Whether this thread is inside one of the lane's tasks, or one of their callbacks.
    pub(crate) fn is_running_here(&self) -> bool {
        self.entries_here().next().is_some()
    }

    /// Whether a task on this thread's stack has one of the queue's turns.
    pub(super) fn has_turn_here(&self, queue: Id) -> bool {
        self.entries_here()
            .any(|entry| entry.stage == Stage::Running && entry.queue == queue)
    }
}
