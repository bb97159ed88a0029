//! The state behind the pool's one lock, and what the lock-free paths see of it.
//!
//! Code that holds the lock just edits [`State`]. Unlocking works out what follows: the gate's
//! size, whether it is shut, and which waiting submitters get their turn.
//!
//! A pool has a *seat* for each worker and a place for each slot of its queue, and admits a task
//! while it has fewer unfinished tasks than seats and places together. So a task for an idle
//! worker goes through the source like any other, yet never counts against the queue's capacity.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Waker;

use workcrew_sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use workcrew_sync::{Deadline, Gate, MutexGuard, contain};

use super::idle::Sleeper;
use super::line::Line;
use super::{Pool, Source};
use crate::config::{ConfigError, Growth, Limits};
use crate::observe::{Meter, Shape};

pub(super) struct State {
    pub(super) limits: Limits,
    /// Workers whose thread is known to have started.
    pub(super) live: usize,
    /// Workers whose thread is being started, and may yet fail to.
    pub(super) starting: usize,
    /// Those of `starting` that bring a job, which is not yet counted as accepted.
    pub(super) starting_with_job: usize,
    pub(super) shutdown: bool,
    /// The most recently idle is at the back.
    pub(super) sleepers: VecDeque<Arc<Sleeper>>,
    pub(super) line: Line,
    /// Threads waiting on `Pool::changed`.
    pub(super) watchers: usize,
    published: Published,
}

/// What the gate and the bulletin were last told.
#[derive(Default)]
struct Published {
    gate_size: u64,
    shut: bool,
    watched: bool,
    shape: Shape,
}

/// Copies of parts of [`State`], written under the lock and read without it.
#[derive(Default)]
pub(super) struct Bulletin {
    /// There are more workers than the maximum.
    pub(super) excess: AtomicBool,
    pub(super) shutdown: AtomicBool,
    threads: AtomicUsize,
    pub(super) largest: AtomicUsize,
    /// In one word, so that a resize is seen whole.
    core_and_max: AtomicU64,
    /// `usize::MAX` if unbounded.
    capacity: AtomicUsize,
}

impl Bulletin {
    fn post(&self, shape: Shape) {
        self.excess.store(shape.threads > shape.max, Relaxed);
        self.largest.fetch_max(shape.threads, Relaxed);
        self.threads.store(shape.threads, Relaxed);
        self.core_and_max
            .store((shape.core as u64) << 32 | shape.max as u64, Relaxed);
        self.capacity
            .store(shape.capacity.unwrap_or(usize::MAX), Relaxed);
    }

    pub(super) fn shape(&self) -> Shape {
        let core_and_max = self.core_and_max.load(Relaxed);
        Shape {
            threads: self.threads.load(Relaxed),
            core: (core_and_max >> 32) as usize,
            max: core_and_max as u32 as usize,
            capacity: Some(self.capacity.load(Relaxed)).filter(|&capacity| capacity != usize::MAX),
        }
    }
}

impl State {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            live: 0,
            starting: 0,
            starting_with_job: 0,
            shutdown: false,
            sleepers: VecDeque::new(),
            line: Line::default(),
            watchers: 0,
            published: Published::default(),
        }
    }

    /// Workers that count against core and max.
    pub(super) fn threads(&self) -> usize {
        self.live + self.starting
    }

    pub(super) fn shape(&self) -> Shape {
        let Limits {
            core,
            max,
            capacity,
            ..
        } = self.limits;
        Shape {
            threads: self.live,
            core,
            max,
            capacity,
        }
    }

    /// Whether the next task starts a thread even if workers are idle.
    pub(super) fn is_below_core(&self) -> bool {
        self.limits.growth == Growth::QueueFirst && self.threads() < self.limits.eager_threads()
    }

    /// One per worker, but an excess worker has one only until its task ends.
    pub(super) fn seats(&self, gate: &Gate) -> u64 {
        let (live, max) = (self.live as u64, self.limits.max as u64);
        if live > max {
            gate.occupancy().clamp(max, live)
        } else {
            live
        }
    }

    pub(super) fn queue_places(&self) -> u64 {
        self.limits
            .capacity
            .map_or(Gate::UNBOUNDED, |capacity| capacity as u64)
    }

    /// The queue's places that the gate leaves out, because a new thread comes before them.
    pub(super) fn places_held_back(&self) -> u64 {
        let grows_first = self.limits.growth == Growth::ThreadsFirst && self.live < self.limits.max;
        if grows_first { self.queue_places() } else { 0 }
    }
}

/// The pool's lock, held.
pub(super) struct Control<'a, S: Source> {
    pub(super) pool: &'a Pool<S>,
    /// `None` only while unlocking or waiting.
    state: Option<MutexGuard<'a, State>>,
    wakers: Vec<Waker>,
    /// For the meter: tasks accepted, less tasks written off, under this lock.
    pub(super) queue_change: i64,
}

/// User code that a change calls for. It runs when this is dropped, outside the lock.
pub(crate) struct Callouts<'a> {
    meter: &'a Meter,
    from: Shape,
    to: Shape,
    queue_change: i64,
    wakers: Vec<Waker>,
}

impl Drop for Callouts<'_> {
    fn drop(&mut self) {
        if self.from != self.to {
            self.meter.reshaped(self.from, self.to);
        }
        if self.queue_change != 0 {
            self.meter.queue_changed(self.queue_change);
        }
        for waker in self.wakers.drain(..) {
            contain(|| waker.wake());
        }
    }
}

impl<S: Source> Pool<S> {
    pub(super) fn control(&self) -> Control<'_, S> {
        Control {
            pool: self,
            state: Some(self.state.lock()),
            wakers: Vec::new(),
            queue_change: 0,
        }
    }

    /// Applies a change of limits in one step, or not at all.
    pub(crate) fn retune(&self, change: impl FnOnce(&mut Limits)) -> Result<(), ConfigError> {
        let mut control = self.control();
        let before = control.limits;
        let mut after = before;
        change(&mut after);
        after.check()?;
        control.limits = after;
        if after != before {
            control.recall_sleepers();
        }
        drop(control);
        self.staff_backlog(after.eager_threads().saturating_sub(before.eager_threads()));
        Ok(())
    }
}

impl<'a, S: Source> Control<'a, S> {
    /// How many more tasks could be admitted, counting threads that could be started, and leaving
    /// out the room promised to those in line.
    pub(super) fn room(&self) -> u64 {
        let most = self.seats(&self.pool.gate).max(self.limits.max as u64) + self.queue_places();
        let promised = (self.starting + self.line.invited()) as u64;
        most.saturating_sub(self.pool.gate.occupancy() + promised)
    }

    /// Keeps submitters off the lock-free path until the lock is released, so that the count of
    /// accepted tasks stands still.
    pub(super) fn hold_gate(&mut self) {
        self.set_shut(true);
    }

    fn set_shut(&mut self, shut: bool) {
        if std::mem::replace(&mut self.published.shut, shut) != shut {
            self.pool.gate.set_shut(shut);
        }
    }

    fn set_watched(&mut self, watched: bool) {
        if std::mem::replace(&mut self.published.watched, watched) != watched {
            self.pool.gate.set_watched(watched);
        }
    }

    /// Invites waiting submitters, oldest first, for as long as there is room.
    pub(super) fn serve_line(&mut self) {
        if self.line.has_waiters() {
            // Before looking for room: a task that ends later will then come and serve the line.
            self.set_watched(true);
            self.hold_gate();
            while (self.shutdown || self.room() > 0)
                && let Some(waker) = self.line.invite_next()
            {
                self.wakers.push(waker);
            }
        }
        self.set_watched(self.line.has_waiters());
    }

    /// Wakes the threads in [`wait`](Self::wait).
    pub(super) fn announce(&self) {
        if self.watchers > 0 {
            self.pool.changed.notify_all();
        }
    }

    /// Releases the lock until an announcement or the deadline. Publishes nothing.
    pub(super) fn wait(&mut self, deadline: Deadline) {
        self.watchers += 1;
        self.state = self
            .state
            .take()
            .map(|state| self.pool.changed.wait(state, deadline));
        self.watchers -= 1;
    }

    /// Unlocks, but leaves it to the caller when the user code runs.
    pub(super) fn unlock(mut self) -> Callouts<'a> {
        self.release()
    }

    fn release(&mut self) -> Callouts<'a> {
        let pool = self.pool;
        self.serve_line();
        let shut = self.shutdown || self.live == 0 || self.is_below_core() || !self.line.is_empty();
        let gate_size = match pool.metered {
            true => self.seats(&pool.gate) + self.queue_places() - self.places_held_back(),
            false => Gate::ENDLESS,
        };
        // Shrink before opening, so that nobody slips through between.
        if std::mem::replace(&mut self.published.gate_size, gate_size) != gate_size {
            pool.gate.resize(gate_size);
        }
        self.set_shut(shut);

        let to = self.shape();
        let from = std::mem::replace(&mut self.published.shape, to);
        if from != to {
            pool.bulletin.post(to);
        }
        self.state = None;
        Callouts {
            meter: &pool.observers.meter,
            from,
            to,
            queue_change: self.queue_change,
            wakers: std::mem::take(&mut self.wakers),
        }
    }
}

impl<S: Source> Drop for Control<'_, S> {
    fn drop(&mut self) {
        if self.state.is_some() {
            self.release();
        }
    }
}

impl<S: Source> Deref for Control<'_, S> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state.as_ref().expect("the lock is held")
    }
}

impl<S: Source> DerefMut for Control<'_, S> {
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("the lock is held")
    }
}
