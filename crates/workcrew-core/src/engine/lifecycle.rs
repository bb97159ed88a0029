//! Idleness, draining and shutdown.
//!
//! A pool is idle when every accepted task has settled and no lane has a hold on it. Workers only
//! count; whoever might have made the pool idle in some other way, and each worker before it
//! sleeps, looks under the lock. So does an outsider about to submit, since it could otherwise end
//! an idle moment that nobody had seen.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::__private::Event;
use workcrew_sync::atomic::Ordering::{Relaxed, SeqCst};
use workcrew_sync::atomic::fence;
use workcrew_sync::{Deadline, fence_after_exchange, thread};
use workcrew_task::__private::{HeldJob, Need, Owner, release_stalled_stages};
use workcrew_task::Job;

use super::guard::StateGuard;
use super::state::Phase;
use super::{Closing, Pool, Source};
use crate::managed::Service;
use crate::{Dump, OnDrop, Stats};

impl<S: Source> StateGuard<'_, S> {
    fn enter_phase(&mut self, phase: Phase) {
        if self.phase < phase {
            self.phase = phase;
            self.hold_gate();
            match phase {
                Phase::Draining => self.pool.lifecycle.begin_drain(),
                _ => self.pool.lifecycle.shut_down(),
            }
            // Pairs with the fence in `Pool::note_progress`.
            fence(SeqCst);
            self.announce_start();
        }
    }

    /// Acts on an idle moment if this is one, and if anyone cares.
    pub(super) fn check_idle(&mut self) {
        self.idle_event.take_if(|event| event.strong_count() == 0);
        if (self.idle_event.is_some() || self.phase == Phase::Draining) && self.pool.is_idle() {
            if let Some(event) = self.idle_event.take() {
                self.events.extend(event.upgrade());
            }
            // A job that came before the drain is accepted once its thread starts, and may submit more.
            if self.phase == Phase::Draining && self.starting_with_job == 0 {
                self.enter_phase(Phase::Shutdown);
            }
        }
        if self.phase == Phase::Shutdown && !self.pool.lifecycle.is_held() {
            self.phase = Phase::Closed;
            self.recall_first_sleeper();
        }
    }

    /// There is one task, hold or worker fewer, so the pool may be idle, or a sleeper free to go.
    pub(super) fn note_progress(&mut self) {
        self.check_idle();
        if self.phase == Phase::Closed {
            self.recall_first_sleeper();
        }
    }
}

impl<S: Source> Pool<S> {
    /// Whether submissions from outside are refused.
    #[inline]
    pub fn refuses_outsiders(&self) -> bool {
        self.lifecycle.refuses_outsiders()
    }

    /// As [`StateGuard::note_progress`], but takes the lock only if someone is waiting for that.
    /// The progress must have been counted by a read-modify-write.
    pub(super) fn note_progress(&self) {
        // Whoever begins to wait sets its flag, fences, and then reads the counters.
        fence_after_exchange();
        if self.published.is_awaited_idle() || self.refuses_outsiders() {
            self.lock().note_progress();
        }
    }

    /// Call before a submission, which may be about to end an idle moment.
    #[inline]
    pub(super) fn note_idle_moment(&self) {
        if self.published.is_awaited_idle() && !self.id.is_this_thread() && !self.has_live_job() {
            self.lock().check_idle();
        }
    }

    /// Whether every accepted task has settled. This waits for workers that are only publishing a
    /// result, or the pool could look busy to someone who has joined its every task.
    fn is_idle(&self) -> bool {
        loop {
            let counts = self.counts();
            // In this order: a task takes a hold before it ends, and a hold ends after its job is
            // accepted.
            if !counts.all_freed() || self.lifecycle.is_held() || self.accepted() != counts.accepted
            {
                return false;
            }
            if counts.all_settled() {
                return true;
            }
            thread::yield_now();
        }
    }

    fn close(&self, phase: Phase, closing: Closing) {
        self.lifecycle.children().accept_stages();
        let mut state = self.lock();
        state.enter_phase(phase);
        state.note_progress();
        drop(state);
        if phase == Phase::Shutdown {
            self.cancel_timers();
        }
        S::closing(self, closing);
    }

    fn stop(&self) -> Vec<Job> {
        let mut state = self.lock();
        state.enter_phase(Phase::Shutdown);
        let told_later = state.unlock();
        // The lanes go first, or each job taken from the queue would make its lane send the next.
        let in_lanes = self.lifecycle.children().stop();
        let timers = self.stop_timers();
        drop(told_later);
        self.close(Phase::Shutdown, Closing::ShutdownNow);
        let mut jobs = self.take_queued(Some(self.id), || Some(self.source.drain()));
        jobs.extend(in_lanes.into_iter().chain(timers));
        jobs.iter().for_each(|job| job.hand_back(Some(self.id)));
        release_stalled_stages();
        // Only now, or the workers that this frees would start queued jobs. The flag signals the
        // tokens that are asked for later.
        self.is_stopped.store(true, Relaxed);
        for worker in self.counters.workers() {
            worker.tokens.stop();
        }
        jobs.retain(|job| !job.task().is_some_and(|task| task.is_scoped()));
        jobs
    }
}

impl<S: Source> Service for Pool<S> {
    fn stats(&self) -> Stats {
        self.statistics()
    }

    fn dump(&self) -> Dump {
        let (workers, now) = (
            self.counters.workers(),
            workcrew_task::__private::coarse_nanos(),
        );
        let running = workers
            .iter()
            .flat_map(|it| it.activity.running(&self.name, now));
        Dump::new(&self.name, self.statistics(), running.collect())
    }

    fn is_idle(&self) -> bool {
        Pool::is_idle(self)
    }

    fn idle_event(&self) -> Arc<Event> {
        let mut state = self.lock();
        let event = state.idle_event.as_ref().and_then(|event| event.upgrade());
        let event = event.unwrap_or_default();
        state.idle_event = Some(Arc::downgrade(&event));
        state.publish_flags();
        // Pairs with the fence in `note_progress`.
        fence(SeqCst);
        state.check_idle();
        event
    }

    fn terminated_event(&self) -> Arc<Event> {
        self.threads.terminated.clone()
    }

    fn is_waiting_for_this_thread(&self) -> bool {
        self.id.depends_on_this_thread() || self.threads.is_waiting_for_this_thread()
    }

    fn begin_drain(&self) {
        self.close(Phase::Draining, Closing::Shutdown);
    }

    fn shutdown(&self) {
        self.close(Phase::Shutdown, Closing::Shutdown);
    }

    fn shutdown_now(&self) -> Vec<Job> {
        // Until the last token is signalled, no callback or destructor can wait for the pool.
        self.id.hold_up(|| self.stop())
    }

    fn await_termination(&self, timeout: Duration) -> bool {
        let await_exit = || {
            self.threads
                .await_exit(Need::Idle(self.shared()), Deadline::after(timeout))
        };
        !self.is_waiting_for_this_thread() && await_exit()
    }
}

/// The executor's own reference to its pool. Dropping it shuts the pool down.
#[derive(Debug)]
pub struct Owned<S: Source> {
    pool: Arc<Pool<S>>,
    on_drop: OnDrop,
}

impl<S: Source> Owned<S> {
    pub(super) fn new(pool: Arc<Pool<S>>, on_drop: OnDrop) -> Self {
        Self { pool, on_drop }
    }
}

impl<S: Source> Deref for Owned<S> {
    type Target = Arc<Pool<S>>;

    #[inline]
    fn deref(&self) -> &Arc<Pool<S>> {
        &self.pool
    }
}

impl<S: Source> Drop for Owned<S> {
    fn drop(&mut self) {
        self.pool.close(Phase::Shutdown, Closing::Drop);
        // After a panic or `shutdown_now`, one stuck task must not hang the exit.
        let in_a_hurry = std::thread::panicking() || self.pool.is_stopped();
        if self.on_drop == OnDrop::Wait && !in_a_hurry {
            self.pool.await_termination(Duration::MAX);
        }
    }
}
