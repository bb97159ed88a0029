//! What a lane hears from its tasks, each under the id of its entry.

use workcrew_core::Outcome;
use workcrew_sync::__private::Clock;
use workcrew_sync::{now, thread};
use workcrew_task::__private::{Admit, Ending, Help, Link, Task, nest};

use super::{Engine, Guard};
use crate::state::{Id, Key, Run, Stage};

impl<K: Key> Link for Engine<K> {
    fn is_holder(&self) -> bool {
        true
    }

    fn started(&self, entry: u64, _: &Task) {
        let (entry, thread) = (Id::from_bits(entry), thread::current());
        let since = (self.meter.is_on() || self.options.on_stall.is_some()).then(now);
        let mut state = self.state.lock();
        state.start(Run {
            entry,
            thread,
            since,
            has_stalled: false,
        });
        let (queue, submitted) = (state.entries[entry].queue, state.entries[entry].since);
        self.watch_for_stalls(&mut state);
        match state.limits.rate {
            // The tasks behind this one now know when the period ends.
            Some(_) => self.call_out(self.unlock_queue(state, queue)),
            None => drop(state),
        }
        if let Some((started, submitted)) = since.zip(submitted.instant()) {
            self.meter.queue_changed(-1);
            self.meter
                .started(started.saturating_duration_since(submitted));
        }
    }

    fn ended(&self, entry: u64, task: &Task, ending: Ending) {
        let id = Id::from_bits(entry);
        let mut state = self.state.lock();
        let entry = &state.entries[id];
        let (stage, queue) = (entry.stage, entry.queue);
        let started = entry.run.map(|run| state.runs[run].since);
        let _tombstone = state.end(id, ending);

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
        match started {
            None => self.meter.queue_changed(-1),
            Some(Some(since)) if self.meter.is_on() => {
                self.meter.ended(now() - since, Outcome::of(ending));
            }
            Some(_) => {}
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
    fn advance_later(&self, queue: Id) -> impl FnOnce() + Send + use<K> {
        let this = self.shared();
        move || _ = this.advance(this.state.lock(), queue)
    }

    pub(super) fn help_waiting<'a>(&'a self, mut state: Guard<'a, K>, id: Id) -> Help {
        let queue = state.entries[id].queue;
        if let Some(job) = state.lend_turn(id) {
            self.advance(state, queue);
            self.deliver(job, Admit::InPlace);
            return Help::Progress;
        }
        let in_the_way = state.released_tasks(queue);
        match self.advance(state, queue) {
            true => Help::Progress,
            false => Help::Behind(in_the_way),
        }
    }
}
