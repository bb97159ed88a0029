//! The periodic look that finds stalled tasks and sizes an adaptive pool.
//!
//! It runs on the timer's helper threads, and only while the pool is busy. A worker that starts or
//! wakes turns it on. It turns itself off when it finds every worker asleep, which it checks under
//! the pool's lock, so that any worker that wakes later sees it off.

use std::time::{Duration, Instant};

use workcrew_sync::__private::{Alarm, Clock, hand_to_helper};
use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_sync::{Deadline, Mutex, contain, now};

use super::{Pool, Source};
use crate::adaptive::{Controller, Listed, Sample, Usage, WorkerThreads};
use crate::config::{StallHook, default_threads};
use crate::managed::Service;

/// The shortest and longest time between looks for stalls.
const STALL_LOOKS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(20)];

pub(super) struct Monitor {
    on_stall: Option<StallHook>,
    is_on: AtomicBool,
    alarm: Mutex<Option<Alarm>>,
    /// Taken before the pool's lock, never after.
    sizing: Mutex<Option<Sizing>>,
    workers: WorkerThreads,
}

/// An adaptive pool's controller, and its last sample.
struct Sizing {
    controller: Controller,
    cpus: usize,
    /// `None` if the pool has been idle since.
    sampled_at: Option<Instant>,
    ended: u64,
    next_sample: Deadline,
}

impl Monitor {
    pub(super) fn new(on_stall: Option<StallHook>) -> Self {
        Self {
            on_stall,
            is_on: AtomicBool::new(false),
            alarm: Mutex::new(None),
            sizing: Mutex::new(None),
            workers: WorkerThreads::default(),
        }
    }

    /// Lets an adaptive pool find out what this thread is doing, until the result is dropped.
    pub(super) fn watch_this_thread(&self) -> Option<Listed<'_>> {
        self.workers.list_this_thread()
    }

    pub(super) fn finds_stalls(&self) -> bool {
        self.on_stall.is_some()
    }
}

impl<S: Source> Pool<S> {
    #[inline]
    pub(super) fn wake_monitor(&self) {
        let is_on = &self.monitor.is_on;
        if self.published.is_monitored() && !is_on.load(Relaxed) && !is_on.swap(true, Relaxed) {
            self.look_at(Deadline::after(STALL_LOOKS[0]));
        }
    }

    fn look_at(&self, when: Deadline) {
        let pool = self.this.clone();
        let look = move || _ = pool.upgrade().map(|pool| pool.look());
        // Locked first, so that the look cannot store its own alarm before this one.
        let mut alarm = self.monitor.alarm.lock();
        *alarm = Clock::System.set_alarm(when, look).ok();
        if alarm.is_none() {
            // The next worker to wake tries again.
            self.monitor.is_on.store(false, Relaxed);
        }
    }

    fn look(&self) {
        let workers = self.counters.workers();
        let (mut stalls, mut next_look) = (0, Deadline::NEVER);
        if let Some(StallHook { after, .. }) = self.monitor.on_stall {
            let new_stalls = workers.iter().map(|it| it.activity.count_new_stalls(after));
            stalls = new_stalls.sum();
            next_look = Deadline::after((after / 4).clamp(STALL_LOOKS[0], STALL_LOOKS[1]));
        }

        let mut sizing = self.monitor.sizing.lock();
        let target = self.sample(&mut sizing);
        let mut state = self.lock();
        let before = state.ceiling();
        state.target = state.target.map(|old| target.unwrap_or(old));
        if state.ceiling() < before {
            state.recall_sleepers();
        }
        let more_threads = state.ceiling().saturating_sub(state.threads());
        next_look = next_look.min(sizing.as_ref().map_or(Deadline::NEVER, |it| it.next_sample));
        // An adaptive pool first gives back the threads that only its load had called for.
        let has_shed =
            (sizing.as_ref()).is_none_or(|it| state.live <= state.limits.core.max(it.cpus));
        let is_asleep = state.sleepers.len() == state.threads() && has_shed;
        let turns_off = is_asleep || !self.published.is_monitored();
        if turns_off {
            self.monitor.is_on.store(false, Relaxed);
            sizing.iter_mut().for_each(|it| it.sampled_at = None);
        }
        drop(sizing);
        drop(state);

        // The next look is set first, so that a slow factory does not delay it.
        if !turns_off {
            self.look_at(next_look.min(Deadline::after(Duration::from_secs(1))));
        }
        if target.is_some() {
            self.staff_backlog(more_threads);
        }
        if stalls > 0 {
            let (dump, pool) = (self.dump(), self.shared());
            hand_to_helper(move || {
                if let Some(on_stall) = &pool.monitor.on_stall {
                    (0..stalls).for_each(|_| _ = contain(|| (on_stall.hook)(&dump)));
                }
            });
        }
    }

    /// Asks the controller for a size, if the pool is adaptive.
    fn sample(&self, sizing: &mut Option<Sizing>) -> Option<usize> {
        if self.state.lock().target.is_none() {
            *sizing = None;
            return None;
        }
        let sizing = sizing.get_or_insert_with(|| {
            let cpus = default_threads();
            Sizing {
                controller: Controller::new(cpus),
                cpus,
                sampled_at: None,
                ended: 0,
                next_sample: Deadline::NEVER,
            }
        });
        if sizing.sampled_at.is_some() && !sizing.next_sample.has_passed() {
            return Some(sizing.controller.threads());
        }
        let (stats, now) = (self.statistics(), now());
        let ended = stats.completed + stats.panicked;
        let ended = ended - std::mem::replace(&mut sizing.ended, ended);
        let Some(sampled_at) = sizing.sampled_at.replace(now) else {
            sizing.next_sample = Deadline::from_start(now, STALL_LOOKS[1]);
            return Some(sizing.controller.threads());
        };
        let may_grow = stats.queued > 0 && stats.threads < stats.max_threads;
        let usage = match may_grow && Sample::needs_usage(ended, stats.threads) {
            true => self.monitor.workers.usage(sizing.cpus),
            false => Usage::Unknown,
        };
        let decision = sizing.controller.step(Sample {
            elapsed: now - sampled_at,
            ended,
            queued: stats.queued,
            threads: stats.threads,
            active: stats.active,
            usage,
            min: stats.core_threads,
            max: stats.max_threads,
        });
        sizing.next_sample = Deadline::from_start(now, decision.next_sample);
        Some(decision.threads)
    }
}
