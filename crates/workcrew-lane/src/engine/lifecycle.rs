//! Idleness, draining and shutdown.
//!
//! A lane is idle when no shard has a task and no child has a hold on it. While anyone cares,
//! whoever empties a shard or releases the last hold looks at all the shards, under their locks.

use std::sync::Arc;
use std::time::Duration;

use workcrew_core::__private::Service;
use workcrew_core::{Dump, Stats};
use workcrew_sync::__private::Event;
use workcrew_sync::Deadline;
use workcrew_sync::atomic::Ordering::{Relaxed, SeqCst};
use workcrew_sync::atomic::fence;
use workcrew_task::__private::{
    Awaited, Blocker, Child, HeldJob, Kept, Need, PoolId, Task, block_on, cleanup, is_inside,
    release_stalled_stages,
};
use workcrew_task::{CancelReason, Job, TaskError};

use super::Engine;
use crate::state::Key;

impl<K: Key> Engine<K> {
    /// Has the lane told of its parent's shutdown.
    pub(super) fn join_parent(&self) {
        if let Some(children) = self.parent.children() {
            _ = self.child_key.set(children.add(self.this.clone()));
        }
        // A shutdown that came before the lane did is never announced to it.
        if !self.parent.accepts() {
            self.shut_down();
        }
    }

    pub(crate) fn is_shutdown(&self) -> bool {
        self.lifecycle.refuses_outsiders() || self.parent.is_shutdown()
    }

    #[inline]
    pub(super) fn cares_for_idleness(&self) -> bool {
        self.is_awaited_idle.load(Relaxed) || self.lifecycle.refuses_outsiders()
    }

    /// Call before a submission, which may be about to end an idle moment that nobody has seen.
    #[inline]
    pub(super) fn note_idle_moment(&self) {
        if self.is_awaited_idle.load(Relaxed) && !is_inside(self) {
            self.check_idle();
        }
    }

    pub(super) fn release_own_hold(&self) {
        if self.lifecycle.release_hold() {
            // Whoever begins to care sets its flag, fences, and then reads the holds.
            fence(SeqCst);
            if self.cares_for_idleness() {
                self.check_idle();
            }
        }
    }

    /// Calls `action` with every shard locked, if the lane is idle.
    fn when_idle<R>(&self, action: impl FnOnce() -> R) -> Option<R> {
        fence(SeqCst);
        let shards = self.shards();
        let if_idle = |shard| Some(super::Shard::lock(shard)).filter(|it| it.is_idle());
        let locked: Option<Vec<_>> = shards.iter().map(|shard| if_idle(shard)).collect();
        locked
            .filter(|_| !self.lifecycle.is_held())
            .map(|_held| action())
    }

    /// Acts on an idle moment, if this is one.
    #[inline(never)]
    pub(super) fn check_idle(&self) {
        // Read first: a submitter that saw no such flag has its task in a shard by the look.
        let terminates = self.lifecycle.refuses_outsiders();
        let Some(idle) = self.when_idle(|| {
            let mut idle_event = self.idle_event.lock();
            self.is_awaited_idle.store(false, Relaxed);
            if terminates {
                self.lifecycle.shut_down();
            }
            std::mem::take(&mut *idle_event).upgrade()
        }) else {
            return;
        };
        if terminates && !self.terminated.is_set() {
            self.lifecycle.children().shut_down();
            self.meter.terminated();
            self.terminated.set();
        }
        idle.inspect(|idle| idle.set());
    }

    /// Wakes the submitters, and takes out the `unwanted` jobs: the waiting in submission order, and
    /// then the delayed in due order.
    fn close(&self, unwanted: impl Fn(Option<Deadline>) -> bool) -> Vec<Job> {
        let mut jobs = Vec::new();
        for shard in self.shards() {
            let mut state = shard.lock();
            state.dismiss_submitters();
            let taken = state.take_kept(&unwanted);
            taken.iter().for_each(|it| state.refresh(it.queue));
            jobs.extend(taken);
            let callouts = state.conclude_unchanged();
            cleanup(self.pool, || callouts.run(self));
        }
        jobs.sort_unstable_by_key(|it| (it.due, it.number));
        jobs.into_iter().map(|it| it.job).collect()
    }
}

impl<K: Key> Child for Engine<K> {
    fn take_holds(self: Arc<Self>) -> bool {
        self.lifecycle.children().take_holds()
    }

    fn shut_down(&self) {
        // The lane must not terminate while a child that has yet to hear could take a task.
        self.lifecycle.hold_again();
        self.lifecycle.shut_down();
        let now = Deadline::at(self.clock.now());
        let timers = self.close(|due| due.is_some_and(|due| due > now));
        self.lifecycle.children().shut_down();
        let cancel = |job: Job| job.abandon(TaskError::Cancelled);
        self.release_own_hold();
        cleanup(self.pool, || timers.into_iter().for_each(cancel));
    }

    fn stop(&self) -> Vec<Job> {
        // The children go first, or each job taken from here would make them send the next.
        let of_children = self.lifecycle.children().stop();
        self.lifecycle.shut_down();
        let mut jobs = self.close(|_| true);
        jobs.extend(of_children);
        jobs
    }

    fn tasks(&self, kept: &mut Kept) -> Vec<Task> {
        let shards = self.shards();
        let mut tasks: Vec<_> = shards
            .iter()
            .flat_map(|it| it.lock().holders(None))
            .collect();
        kept.push(Box::new(shards));
        tasks.extend(self.lifecycle.children().tasks(kept));
        tasks
    }
}

impl<K: Key> Awaited for Engine<K> {
    fn blocker(&self, kept: &mut Kept) -> Blocker {
        Blocker::Idle(None, self.tasks(kept))
    }

    fn describe(&self) -> String {
        format!("the tasks of {}", self.name())
    }
}

impl<K: Key> Service for Engine<K> {
    fn stats(&self) -> Stats {
        self.statistics()
    }

    fn dump(&self) -> Dump {
        self.take_dump()
    }

    fn is_idle(&self) -> bool {
        self.when_idle(|| ()).is_some()
    }

    fn idle_event(&self) -> Arc<Event> {
        let mut idle_event = self.idle_event.lock();
        let event = idle_event.upgrade().unwrap_or_default();
        *idle_event = Arc::downgrade(&event);
        self.is_awaited_idle.store(true, Relaxed);
        drop(idle_event);
        self.check_idle();
        event
    }

    fn terminated_event(&self) -> Arc<Event> {
        self.terminated.clone()
    }

    fn is_waiting_for_this_thread(&self) -> bool {
        // A task does not end before its `on_cancel` callbacks, which run on the canceller's thread.
        is_inside(self) || self.pool.is_some_and(PoolId::is_held_up_here) && !self.is_idle()
    }

    fn begin_drain(&self) {
        self.lifecycle.children().accept_stages();
        self.lifecycle.begin_drain();
        self.close(|_| false);
    }

    fn shutdown(&self) {
        self.lifecycle.children().accept_stages();
        self.shut_down();
    }

    fn shutdown_now(&self) -> Vec<Job> {
        let waiting = self.stop();
        let mut holders = Vec::new();
        for shard in self.shards() {
            let mut state = shard.lock();
            let running = state.counts.running.iter().copied();
            for id in running.chain(state.released(None)).collect::<Vec<_>>() {
                holders.extend(state.task_of(id).map(|task| (state[id].number, task)));
            }
        }
        holders.sort_unstable_by_key(|&(number, _)| number);
        let (mut jobs, mut running) = (Vec::new(), Vec::new());
        // The last first, or a parent lane would pass each permit that comes free to the next.
        for (_, task) in holders.into_iter().rev() {
            match task.take_back() {
                Some(job) => jobs.push(job),
                None => running.push(task),
            }
        }
        jobs.reverse();
        jobs.extend(waiting);
        jobs.iter().for_each(|job| job.hand_back(self.pool));
        release_stalled_stages();
        for task in running {
            task.signal(CancelReason::Shutdown);
        }
        cleanup(self.pool, || {
            jobs.retain(|job| !job.task().is_some_and(Task::is_scoped))
        });
        jobs
    }

    fn await_termination(&self, timeout: Duration) -> bool {
        let wait = || {
            block_on(
                self.terminated.clone(),
                Need::Idle(self.shared()),
                Deadline::after(timeout),
            )
        };
        !self.is_waiting_for_this_thread() && wait()
    }
}
