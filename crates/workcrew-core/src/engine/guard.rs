//! The pool's lock. Code that holds it just edits [`State`]. Releasing it works out what follows: the
//! gate's size, whether it is shut, and which waiting submitters are granted room.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use workcrew_policy::__private::Builtin;
use workcrew_sync::__private::Event;
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::{Gate, MutexGuard, now};
use workcrew_task::__private::wake;

use super::published::{AWAITED_IDLE, MONITORED, PREPARES_JOBS};
use super::state::{Fill, Phase, State};
use super::{Pool, Source};
use crate::config::{ConfigError, Growth, Limits, default_threads};
use crate::observe::Sizes;
use crate::wait_bound::WaitBound;

/// The pool's lock, held.
pub(super) struct StateGuard<'a, S: Source> {
    pub(super) pool: &'a Pool<S>,
    /// `None` only while unlocking or waiting.
    state: Option<MutexGuard<'a, State>>,
    wakers: Vec<Waker>,
    /// What has happened under this lock.
    pub(super) events: Vec<Arc<Event>>,
    /// For the meter: tasks accepted, less tasks that will not run, under this lock.
    pub(super) queue_change: i64,
}

/// User code that a change calls for. It runs when this is dropped, outside the lock.
pub(super) struct Callouts<'a, S: Source> {
    pool: &'a Pool<S>,
    sizes: Change<Sizes>,
    phase: Change<Phase>,
    queue_change: i64,
    wakers: Vec<Waker>,
    events: Vec<Arc<Event>>,
}

#[derive(Clone, Copy)]
struct Change<T> {
    from: T,
    to: T,
}

impl<T: Copy + PartialEq> Change<T> {
    fn to(published: &mut T, to: T) -> Self {
        let from = std::mem::replace(published, to);
        Self { from, to }
    }

    fn is_real(self) -> bool {
        self.from != self.to
    }
}

impl<S: Source> Drop for Callouts<'_, S> {
    fn drop(&mut self) {
        let meter = &self.pool.observers.meter;
        let has_entered = |phase| self.phase.from < phase && self.phase.to >= phase;
        if has_entered(Phase::Closed) {
            self.pool.threads.close();
        }
        if self.sizes.is_real() {
            meter.resized(self.sizes.from, self.sizes.to);
        }
        if self.queue_change != 0 {
            meter.queue_changed(self.queue_change);
        }
        let mut wake_all = || self.wakers.drain(..).for_each(wake);
        match has_entered(Phase::Shutdown) {
            // The later waiters and the lanes have yet to hear, and the pool may be waiting for them.
            true => self.pool.id.hold_up(wake_all),
            false => wake_all(),
        }
        self.events.iter().for_each(|event| event.set());
        if has_entered(Phase::Shutdown) {
            self.pool
                .id
                .hold_up(|| self.pool.lifecycle.children().shut_down());
        }
    }
}

impl<S: Source> Pool<S> {
    pub(super) fn lock(&self) -> StateGuard<'_, S> {
        StateGuard {
            pool: self,
            state: Some(self.state.lock()),
            wakers: Vec::new(),
            events: Vec::new(),
            queue_change: 0,
        }
    }

    /// Tells the bound in time that a task which began at `start` has ended.
    #[inline(never)]
    pub(super) fn note_run(&self, start: Instant) {
        let time = now() - start;
        if let Some(bound) = &mut self.state.lock().wait_bound {
            bound.ran(time);
        }
    }

    /// The limits and the policy, as they were at one moment.
    pub(crate) fn settings(&self) -> (Limits, Option<Builtin>) {
        let state = self.state.lock();
        (state.limits, self.policy.lock().__builtin())
    }

    /// Applies a change of limits in one step, or not at all.
    ///
    /// # Errors
    /// If `change` fails, or the new limits cannot work.
    pub fn change_limits(
        &self,
        change: impl FnOnce(Limits) -> Result<Limits, ConfigError>,
    ) -> Result<(), ConfigError> {
        let mut state = self.lock();
        let (limits, eager_before) = (change(state.limits)?, state.eager_threads());
        limits.check()?;
        if std::mem::replace(&mut state.limits, limits) != limits {
            let is_adaptive = limits.growth == Growth::Adaptive;
            state.target = is_adaptive.then(|| state.target.unwrap_or_else(default_threads));
            state.recall_sleepers();
        }
        let more_threads = state.eager_threads().saturating_sub(eager_before);
        drop(state);
        self.staff_backlog(more_threads);
        self.wake_monitor();
        Ok(())
    }
}

impl<'a, S: Source> StateGuard<'a, S> {
    /// How many more tasks could be admitted, counting threads that could be started, and leaving
    /// out the room that has been granted.
    pub(super) fn room(&mut self) -> u64 {
        if self.live == 0 && self.starting > 0 {
            return 0;
        }
        if !self.pool.is_bounded && self.wait_bound.is_none() {
            return u64::MAX;
        }
        let pool = self.pool;
        let Fill {
            tasks,
            seats,
            places,
        } = self.fill(pool);
        let most = seats.max(self.ceiling() as u64) + places;
        let promised = (self.starting + self.line.granted()) as u64;
        most.saturating_sub(tasks + promised)
    }

    /// Whether the target wait, if there is one, lets another task be queued.
    pub(super) fn has_time_to_queue(&mut self) -> bool {
        let has_room = |fill: Fill| fill.tasks < fill.seats + fill.places;
        let pool = self.pool;
        self.wait_bound.is_none() || has_room(self.fill(pool))
    }

    /// Keeps the bound in time up to date with the limits and the tasks.
    fn follow_target_wait(&mut self, target: Duration) {
        let new = || Box::new(WaitBound::new(target, now()));
        self.wait_bound.get_or_insert_with(new).target = target;
        if self.pool.published.target_wait() != Some(target) {
            let nanos = u64::try_from(target.as_nanos()).unwrap_or(u64::MAX);
            self.pool.published.target_wait.store(nanos, Relaxed);
        }
        let pool = self.pool;
        self.fill(pool);
    }

    /// Keeps submitters off the lock-free path until the lock is released, so that the count of
    /// accepted tasks stands still.
    pub(super) fn hold_gate(&mut self) {
        self.set_shut(true);
    }

    fn set_shut(&mut self, is_shut: bool) {
        if Change::to(&mut self.last_published.is_shut, is_shut).is_real() {
            self.pool.gate.set_shut(is_shut);
        }
    }

    fn set_watched(&mut self, is_watched: bool) {
        if Change::to(&mut self.last_published.is_watched, is_watched).is_real() {
            self.pool.gate.set_watched(is_watched);
        }
    }

    /// Grants room to waiting submitters, oldest first, for as long as there is some. A pool that
    /// begins to refuse them wakes them all, to be told so.
    fn grant_room(&mut self) {
        if self.line.waiting() > 0 {
            // Before looking for room, so that a task that ends later takes the lock and looks too.
            self.set_watched(true);
            self.hold_gate();
            if self.phase >= Phase::Shutdown || self.phase != self.last_published.phase {
                let dismissed = self.line.dismiss();
                self.wakers.extend(dismissed);
            }
            while (self.room() > 0 || self.is_line_overdue())
                && let Some(waker) = self.line.grant_next()
            {
                self.passed_over = 0;
                self.wakers.push(waker);
            }
        } else {
            self.passed_over = 0;
        }
        let pool = &self.pool.this;
        self.line.watch(|| {
            let pool = pool.clone();
            move || _ = pool.upgrade().map(|pool| pool.lock().lapse_grants())
        });
        self.set_watched(self.line.waiting() > 0);
        let waiting = self.line.waiting();
        if Change::to(&mut self.last_published.waiting, waiting).is_real() {
            self.pool
                .published
                .waiting_submitters
                .store(waiting, Relaxed);
        }
    }

    /// Lanes can keep a pool full for ever. Then the line takes turns with them, at a rate that
    /// gives it as many places in the queue as the capacity.
    fn is_line_overdue(&self) -> bool {
        let turn = || {
            self.pool
                .gate
                .occupancy()
                .div_ceil(self.queue_places().max(1))
        };
        self.passed_over > 1 && self.passed_over >= turn()
    }

    fn lapse_grants(&mut self) {
        let wakers = self.line.tick();
        self.wakers.extend(wakers);
    }

    /// Has those who wait for the first thread look again.
    pub(super) fn announce_start(&mut self) {
        let event = self.start_ended.take();
        self.events.extend(event);
    }

    /// Publishes the flags now, for a caller that will fence and then look at the counters.
    pub(super) fn publish_flags(&mut self) {
        let pool = self.pool;
        let prepares_jobs = pool.decorator.is_some() || pool.observers.is_timed();
        let is_monitored = self.target.is_some() || pool.monitor.finds_stalls();
        let flags = (u8::from(prepares_jobs) * PREPARES_JOBS)
            | (u8::from(is_monitored) * MONITORED)
            | (u8::from(self.idle_event.is_some()) * AWAITED_IDLE);
        if Change::to(&mut self.last_published.flags, flags).is_real() {
            pool.published.flags.store(flags, Relaxed);
        }
    }

    /// Unlocks, but leaves it to the caller when the user code runs.
    pub(super) fn unlock(mut self) -> Callouts<'a, S> {
        self.release()
    }

    fn release(&mut self) -> Callouts<'a, S> {
        let pool = self.pool;
        if let Some(target) = self.limits.target_wait {
            self.follow_target_wait(target);
        }
        self.grant_room();
        // The gate of a bounded pool that grows first has room only for its idle workers.
        let gate_decides = pool.is_bounded && self.limits.growth != Growth::QueueFirst;
        let may_start_thread = !gate_decides && self.threads() < self.eager_threads();
        let is_shut = self.phase > Phase::Running
            || self.live == 0
            || may_start_thread
            || self.wait_bound.is_some()
            || !self.line.is_empty();
        let gate_size = match pool.is_bounded {
            true => {
                self.seats(|| pool.gate.occupancy()) + self.queue_places() - self.places_held_back()
            }
            false => Gate::ENDLESS,
        };
        // Shrink before opening, so that nobody slips through between.
        if Change::to(&mut self.last_published.gate_size, gate_size).is_real() {
            pool.gate.resize(gate_size);
        }
        self.set_shut(is_shut);
        self.publish_flags();

        let (has_excess, sizes, phase) = (self.live > self.ceiling(), self.sizes(), self.phase);
        if Change::to(&mut self.last_published.has_excess, has_excess).is_real() {
            pool.published.has_excess.store(has_excess, Relaxed);
        }
        let sizes = Change::to(&mut self.last_published.sizes, sizes);
        if sizes.is_real() {
            pool.published.store_sizes(sizes.to);
        }
        let phase = Change::to(&mut self.last_published.phase, phase);
        self.state = None;
        Callouts {
            pool,
            sizes,
            phase,
            queue_change: self.queue_change,
            wakers: std::mem::take(&mut self.wakers),
            events: std::mem::take(&mut self.events),
        }
    }
}

impl<S: Source> Drop for StateGuard<'_, S> {
    fn drop(&mut self) {
        if self.state.is_some() {
            self.release();
        }
    }
}

impl<S: Source> Deref for StateGuard<'_, S> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state.as_ref().expect("the lock is held")
    }
}

impl<S: Source> DerefMut for StateGuard<'_, S> {
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("the lock is held")
    }
}
