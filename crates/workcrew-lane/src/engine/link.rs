//! What a lane hears from its tasks, each under the id of its entry.

use std::time::Duration;

use workcrew_core::Outcome;
use workcrew_sync::__private::Clock;
use workcrew_sync::thread::{self, Thread};
use workcrew_sync::{Deadline, now};
use workcrew_task::__private::{Admit, Ending, Help, Link, Task, nest};

use super::{Engine, Guard, wait};
use crate::state::{Id, Key, Stage};

/// How long a task waits for the handle of the one before to settle. That is a matter of moments,
/// unless a waker, a key's destructor or a thread factory blocks, perhaps on this very task.
const PREDECESSOR_WAIT: Duration = Duration::from_secs(1);

impl<K: Key> Link for Engine<K> {
    fn is_holder(&self) -> bool {
        true
    }

    fn started(&self, entry: u64, _: &Task) {
        let (id, thread) = (Id::from_bits(entry), thread::current());
        let is_timed = self.meter.is_on() || self.options.on_stall.is_some();
        let mut state = self.state.lock();
        // A task that was taken back on its way here can start elsewhere, and is then only counted.
        if state.entries[id].stage != Stage::Released {
            return;
        }
        if state.follows_unsettled_task(id, &thread) {
            state = self.await_predecessor(state, id, &thread);
        }
        let (queue, submitted) = (state.entries[id].queue, state.entries[id].since);
        let since = is_timed.then(now);
        state.start(id, thread, since);
        if self.options.on_stall.is_some() {
            self.watch_for_stalls(&mut state);
        }
        match state.limits.rate {
            // The tasks behind this one now know when the period ends.
            Some(_) => self.call_out(self.unlock_queue(state, queue)),
            None => drop(state),
        }
        self.meter.queue_changed(-1);
        if since.is_some() {
            self.meter.active_changed(1);
        }
        if let Some((started, submitted)) = since.zip(submitted.instant()) {
            self.meter
                .started(started.saturating_duration_since(submitted));
        }
    }

    fn ended(&self, entry: u64, task: &Task, ending: Ending) {
        let id = Id::from_bits(entry);
        let mut state = self.state.lock();
        let entry = &state.entries[id];
        let (stage, queue) = (entry.stage, entry.queue);
        let since = state.run_of(entry).and_then(|run| run.since);
        let _tombstone;
        match stage {
            Stage::Running => state.end_running(id, ending),
            _ => _tombstone = state.end_unstarted(id, ending),
        }

        if stage == Stage::Loose {
            // Whoever took the task out has seen to its queue, which may be gone.
            self.unlock(state);
        } else if self.pool.is_some() || !state.queues[queue].is_in_demand() {
            self.advance(state, queue);
        } else if ending == Ending::Discarded {
            // The job may only have been handed back, and then its task does not settle.
            state.entries[id].stage = Stage::EndedWithTurn;
        } else {
            // The executor beneath may run the next task here, and that may wait for this one.
            drop(state);
            task.on_settled(self.advance_later(queue));
        }

        if stage.has_hold() {
            self.beneath.release_hold();
        }
        match since {
            Some(since) => {
                self.meter.ended(now() - since, Outcome::of(ending));
                self.meter.active_changed(-1);
            }
            None if stage == Stage::Running => {}
            None => self.meter.queue_changed(-1),
        }
    }

    fn settled(&self, entry: u64) {
        let mut state = self.state.lock();
        let entry = state.remove(Id::from_bits(entry));
        self.unlock(state);
        if entry.stage == Stage::EndedWithTurn {
            nest(self.advance_later(entry.queue));
        }
    }

    fn help(&self, entry: u64, task: &Task) -> Help {
        let id = Id::from_bits(entry);
        let state = self.state.lock();
        // The task may have ended since the joiner looked, and its id have gone to another.
        if !state.entries.contains(id) || state.entries[id].task != *task {
            return Help::Wait;
        }
        let due = state.entries[id].since;
        match state.entries[id].stage {
            Stage::Waiting => self.help_waiting(state, id),
            Stage::Delayed if self.clock.has_reached(due) => {
                drop(state);
                self.fire_timers();
                Help::Progress
            }
            Stage::Delayed if matches!(self.clock, Clock::System) => Help::Until(due),
            _ => Help::Wait,
        }
    }
}

impl<K: Key> Engine<K> {
    /// A turn is passed on just before its task's handle settles, so that callbacks never hold it
    /// up. This wait makes the handles of a serial lane settle in order all the same.
    #[cold]
    fn await_predecessor<'a>(
        &'a self,
        mut state: Guard<'a, K>,
        id: Id,
        here: &Thread,
    ) -> Guard<'a, K> {
        let give_up = Deadline::after(PREDECESSOR_WAIT);
        while state.follows_unsettled_task(id, here) && !give_up.has_passed() {
            drop(state);
            thread::yield_now();
            state = self.state.lock();
        }
        state
    }

    fn advance_later(&self, queue: Id) -> impl FnOnce() + Send + use<K> {
        let this = self.shared();
        move || _ = this.advance(this.state.lock(), queue)
    }

    pub(super) fn help_waiting<'a>(&'a self, mut state: Guard<'a, K>, id: Id) -> Help {
        let queue = state.entries[id].queue;
        if let Some(job) = state.lend_turn(id) {
            let task = state.entries[id].task.clone();
            self.advance(state, queue);
            self.deliver(job, Admit::InPlace);
            // The rate of a lane beneath can keep the task back, and then any worker may run it.
            // The lender must neither go on nor lend its turn again before that.
            if !task.is_settled() {
                wait::join(task);
            }
            return Help::Progress;
        }
        let in_the_way = state.released_tasks(queue);
        match self.advance(state, queue) {
            true => Help::Progress,
            false => Help::Behind(in_the_way),
        }
    }
}
