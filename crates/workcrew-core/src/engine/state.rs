//! The state behind the pool's one lock.
//!
//! A pool has a *seat* for each worker and a place for each slot of its queue, and admits a task
//! while it has fewer unfinished tasks than seats and places together. So a task for an idle
//! worker goes through the source like any other, yet never counts against the queue's capacity.
//! With a target wait the places change from moment to moment, so the gate stays shut.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use workcrew_sync::__private::Event;
use workcrew_sync::{Gate, now};

use super::idle::Sleeper;
use super::{Pool, Source};
use crate::config::{Growth, Limits, default_threads};
use crate::line::Line;
use crate::observe::Sizes;
use crate::wait_bound::{Servers, WaitBound};

/// How far a pool has closed. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Running,
    /// Only the pool's own tasks may submit.
    Draining,
    /// Only jobs that were promised to lanes are taken.
    Shutdown,
    /// Nothing more will come, so workers leave as the work runs out.
    Closed,
}

pub(super) struct State {
    pub(super) limits: Limits,
    /// The size that an adaptive pool has chosen, if it has.
    pub(super) target: Option<usize>,
    /// Workers whose thread is known to have started.
    pub(super) live: usize,
    /// Those of `live` that have yet to get through `on_thread_start`, and so may run no task.
    pub(super) setting_up: usize,
    /// Workers whose thread is being started, and may yet fail to.
    pub(super) starting: usize,
    /// Those of `starting` that bring a job, which is not yet counted as accepted.
    pub(super) starting_with_job: usize,
    /// To be set when such a start ends, if anyone waits for that.
    pub(super) start_ended: Option<Arc<Event>>,
    pub(super) phase: Phase,
    /// The most recently idle is at the back.
    pub(super) sleepers: VecDeque<Arc<Sleeper>>,
    pub(super) line: Line,
    /// It is there if the limits have a target wait.
    pub(super) wait_bound: Option<Box<WaitBound>>,
    /// How many jobs lanes have forced in since a submitter was last granted room.
    pub(super) passed_over: u64,
    /// To be set at the next idle moment, if anyone still waits for it.
    pub(super) idle_event: Option<Weak<Event>>,
    pub(super) last_published: LastPublished,
}

pub(super) struct LastPublished {
    pub(super) gate_size: u64,
    pub(super) waiting: usize,
    pub(super) is_shut: bool,
    pub(super) is_watched: bool,
    pub(super) has_excess: bool,
    pub(super) flags: u8,
    pub(super) sizes: Sizes,
    pub(super) phase: Phase,
}

impl State {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            target: (limits.growth == Growth::Adaptive).then(default_threads),
            live: 0,
            setting_up: 0,
            starting: 0,
            starting_with_job: 0,
            start_ended: None,
            phase: Phase::Running,
            sleepers: VecDeque::new(),
            line: Line::default(),
            wait_bound: None,
            passed_over: 0,
            idle_event: None,
            last_published: LastPublished {
                gate_size: 0,
                waiting: 0,
                is_shut: false,
                is_watched: false,
                has_excess: false,
                flags: 0,
                sizes: Sizes::default(),
                phase: Phase::Running,
            },
        }
    }

    /// Workers that count against core and max.
    pub(super) fn threads(&self) -> usize {
        self.live + self.starting
    }

    /// The most workers allowed now.
    pub(super) fn ceiling(&self) -> usize {
        let Limits { core, max, .. } = self.limits;
        (self.target).map_or(max, |target| target.clamp(core.max(1), max))
    }

    /// How many threads the pool starts before it lets a task wait.
    pub(super) fn eager_threads(&self) -> usize {
        match self.limits.growth {
            Growth::QueueFirst => self.limits.core.max(1),
            Growth::ThreadsFirst | Growth::Adaptive => self.ceiling(),
        }
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes {
            threads: self.live,
            core: self.limits.core,
            max: self.limits.max,
            capacity: self.limits.capacity,
        }
    }

    /// One per worker, but an excess worker has one only until its task ends.
    pub(super) fn seats(&self, tasks: impl FnOnce() -> u64) -> u64 {
        let (live, ceiling) = (self.live as u64, self.ceiling() as u64);
        if live > ceiling {
            tasks().clamp(ceiling, live)
        } else {
            live
        }
    }

    /// How full the pool is now, which the bound in time takes note of.
    pub(super) fn fill<S: Source>(&mut self, pool: &Pool<S>) -> Fill {
        let tasks = match pool.is_bounded {
            true => pool.gate.occupancy(),
            false => pool.counts().unended(),
        };
        let (seats, mut places) = (self.seats(|| tasks), self.queue_places());
        if let Some(bound) = &mut self.wait_bound {
            let servers = Servers {
                threads: seats as usize,
                running: tasks.min(seats) as usize,
                spacing: Duration::ZERO,
            };
            let now = now();
            bound.observe(tasks.saturating_sub(seats) as usize, now);
            places = places.min(bound.places(servers, now) as u64);
        }
        Fill {
            tasks,
            seats,
            places,
        }
    }

    pub(super) fn queue_places(&self) -> u64 {
        (self.limits.capacity).map_or(Gate::UNBOUNDED, |capacity| capacity as u64)
    }

    /// The queue's places that the gate leaves out, because a new thread comes before them.
    pub(super) fn places_held_back(&self) -> u64 {
        let grows_first = self.limits.growth != Growth::QueueFirst && self.live < self.ceiling();
        if grows_first { self.queue_places() } else { 0 }
    }
}

/// A pool's unfinished tasks, and what it has to hold them.
pub(super) struct Fill {
    pub(super) tasks: u64,
    pub(super) seats: u64,
    pub(super) places: u64,
}
