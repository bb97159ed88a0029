//! Idleness, draining and shutdown.

use std::sync::{Arc, Weak};
use std::time::Duration;

use workcrew_core::__private::Service;
use workcrew_core::{Dump, Stats};
use workcrew_sync::__private::Event;
use workcrew_sync::{Deadline, thread};
use workcrew_task::__private::{HeldJob, OwnerId, Task, Tenant, cancelling};
use workcrew_task::{CancelReason, Job, TaskError};

use super::{Engine, Guard};
use crate::state::{Entry, Key, Phase, Stage};

impl<K: Key> Engine<K> {
    pub(crate) fn is_shutdown(&self) -> bool {
        let phase = self.state.lock().phase;
        phase != Phase::Running || self.beneath.is_shutdown()
    }

    fn enter_phase(&self, phase: Phase) -> Guard<'_, K> {
        let mut state = self.state.lock();
        if state.phase < phase {
            state.phase = phase;
            state.grant_everyone();
        }
        state
    }

    /// Shuts down, and takes out the jobs that are `unwanted`.
    fn close(&self, unwanted: impl Fn(&Entry) -> bool) -> Vec<Job> {
        let mut state = self.enter_phase(Phase::Shutdown);
        let jobs = state.take_jobs(unwanted);
        let queues: Vec<_> = state.queues.iter().map(|(id, _)| id).collect();
        let _keys_to_drop_after_unlock: Vec<_> =
            (queues.into_iter().filter_map(|id| state.forget_if_idle(id))).collect();
        self.unlock(state);
        jobs
    }

    /// Runs code that may drop jobs, while a worker beneath may be waiting for a later one of them.
    fn holding_up_workers<R>(&self, code: impl FnOnce() -> R) -> R {
        cancelling(|| match self.pool {
            Some(pool) => pool.hold_up(code),
            None => code(),
        })
    }
}

impl<K: Key> Tenant for Engine<K> {
    fn shut_down(&self) {
        let now = Deadline::at(self.clock.now());
        let timers = self.close(|entry| entry.stage == Stage::Delayed && entry.since > now);
        self.tenants.shut_down();
        let cancel = |job: Job| job.abandon(TaskError::Cancelled);
        self.holding_up_workers(|| timers.into_iter().for_each(cancel));
    }

    fn stop(&self) -> Vec<Job> {
        // The lanes on top go first, or each job taken from here would make them send the next.
        let on_top = self.tenants.stop();
        let mut jobs = self.close(|_| true);
        jobs.extend(on_top);
        jobs
    }
}

impl<K: Key> Service for Engine<K> {
    fn stats(&self) -> Stats {
        self.statistics(&self.state.lock())
    }

    fn dump(&self) -> Dump {
        self.take_dump(self.state.lock())
    }

    fn is_idle(&self) -> bool {
        loop {
            let state = self.state.lock();
            if state.is_idle() {
                return true;
            }
            let has_work = state.holds + state.stats.queued + state.stats.active > 0;
            if has_work || !state.entries.iter().all(|(_, it)| it.task.is_settling()) {
                return false;
            }
            drop(state);
            thread::yield_now();
        }
    }

    fn idle_event(&self) -> Arc<Event> {
        let mut state = self.state.lock();
        let event = state.idle_event.as_ref().and_then(Weak::upgrade);
        let event = event.unwrap_or_default();
        state.idle_event = Some(Arc::downgrade(&event));
        self.unlock(state);
        event
    }

    fn terminated_event(&self) -> Arc<Event> {
        self.terminated.clone()
    }

    fn is_waiting_for_this_thread(&self) -> bool {
        // A task does not end before its `on_cancel` callbacks, which run on the canceller's thread.
        let state = self.state.lock();
        state.is_running_here()
            || !state.is_idle() && self.pool.is_some_and(OwnerId::is_held_up_here)
    }

    fn begin_drain(&self) {
        self.unlock(self.enter_phase(Phase::Draining));
    }

    fn shutdown(&self) {
        self.shut_down();
    }

    fn shutdown_now(&self) -> Vec<Job> {
        let waiting = self.stop();
        let state = self.state.lock();
        let has_turn = |entry: &Entry| matches!(entry.stage, Stage::Released | Stage::Running);
        let released = state.ids_in_order(has_turn).into_iter();
        let released: Vec<Task> = released.map(|id| state.entries[id].task.clone()).collect();
        drop(state);

        let (mut jobs, mut running) = (Vec::new(), Vec::new());
        // The last first, or a lane beneath would pass each turn that comes free to the next.
        for task in released.into_iter().rev() {
            match task.take_back() {
                Some(job) => jobs.push(job),
                None => running.push(task),
            }
        }
        jobs.reverse();
        jobs.extend(waiting);
        jobs.iter().for_each(|job| job.hand_back(self.pool));
        for task in running {
            task.signal(CancelReason::Shutdown);
        }
        self.holding_up_workers(|| jobs.retain(|job| !job.task().is_some_and(Task::is_scoped)));
        jobs
    }

    fn await_termination(&self, timeout: Duration) -> bool {
        !self.is_waiting_for_this_thread()
            && self.wait_for(self.terminated.clone(), Deadline::after(timeout))
    }
}
