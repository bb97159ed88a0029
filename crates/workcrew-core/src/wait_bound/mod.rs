//! A queue's bound in time: how many tasks may wait, if none is to wait longer than a target.
//!
//! That is the target divided by the time between two starts. The mean run time gives that time
//! before any backlog forms. A backlog that lasts shows it directly, which also allows for threads
//! that are stuck or serve someone else. No task carries a timestamp.
//!
//! A bound at the target alone would let a lasting overload keep the queue full, so that every task
//! waited for the whole target. So once tasks are being refused and the queue has not been empty for
//! that long, the bound falls to a tenth, until a whole target passes without a refusal.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// About how many of the latest tasks make up the mean run time.
const RUNS_IN_MEAN: u32 = 32;
/// By how much the target is divided while overload lasts.
const OVERLOAD_DIVISOR: f64 = 10.0;
/// Tasks that arrive within this fraction of the target count as equally old.
const COHORTS: u32 = 16;

/// What serves a queue.
#[derive(Clone, Copy, Debug)]
pub struct Servers {
    /// The most of its tasks that could run at once.
    pub threads: usize,
    /// How many are running.
    pub running: usize,
    /// The least mean time between two starts, if a rate sets one.
    pub spacing: Duration,
}

/// The bound of one pool or key, kept under its owner's lock.
#[derive(Debug)]
pub struct WaitBound {
    /// How long a task may have to wait.
    pub target: Duration,
    mean_run: Duration,
    runs: u32,
    waiting: usize,
    /// The waiting tasks, oldest first, as if they left in order of arrival.
    cohorts: VecDeque<Cohort>,
    observed_at: Instant,
    last_empty: Instant,
    last_refusal: Option<Instant>,
    /// Whether the last refusal was one of a lasting overload.
    was_overloaded: bool,
    /// The recent seconds for which tasks have waited, and how many left the queue in them.
    backlog_seconds: f64,
    departures: f64,
}

#[derive(Debug)]
struct Cohort {
    since: Instant,
    tasks: usize,
}

impl WaitBound {
    /// A bound that knows nothing yet, and so has room for any number.
    pub fn new(target: Duration, now: Instant) -> Self {
        Self {
            target,
            mean_run: Duration::ZERO,
            runs: 0,
            waiting: 0,
            cohorts: VecDeque::new(),
            observed_at: now,
            last_empty: now,
            last_refusal: None,
            was_overloaded: false,
            backlog_seconds: 0.0,
            departures: 0.0,
        }
    }

    /// Notes how long a task ran.
    pub fn ran(&mut self, time: Duration) {
        // One very long task says little about the next ones.
        let time = time.min(self.target.max(self.mean_run * 4));
        self.runs = (self.runs + 1).min(RUNS_IN_MEAN);
        self.mean_run = (self.mean_run * (self.runs - 1) + time) / self.runs;
    }

    /// Notes how many tasks wait. Call it after each change to that.
    pub fn observe(&mut self, waiting: usize, now: Instant) {
        let before = std::mem::replace(&mut self.waiting, waiting);
        let elapsed = now - std::mem::replace(&mut self.observed_at, now);
        if before > 0 {
            self.backlog_seconds += elapsed.as_secs_f64();
            self.departures += before.saturating_sub(waiting) as f64;
            if self.backlog_seconds > 2.0 * self.target.as_secs_f64() {
                self.backlog_seconds /= 2.0;
                self.departures /= 2.0;
            }
        } else {
            self.last_empty = now;
            if !self.is_overloaded(now) {
                (self.backlog_seconds, self.departures) = (0.0, 0.0);
            }
        }
        match waiting.checked_sub(before) {
            Some(0) => {}
            Some(tasks) => match self.cohorts.back_mut() {
                Some(last) if now - last.since < self.target / COHORTS => last.tasks += tasks,
                _ => self.cohorts.push_back(Cohort { since: now, tasks }),
            },
            None => self.remove_oldest(before - waiting),
        }
    }

    fn remove_oldest(&mut self, mut tasks: usize) {
        while let Some(oldest) = self.cohorts.front_mut() {
            if oldest.tasks > tasks {
                return oldest.tasks -= tasks;
            }
            tasks -= oldest.tasks;
            self.cohorts.pop_front();
        }
    }

    /// Notes that a task has found the queue full.
    pub fn refused(&mut self, now: Instant) {
        self.was_overloaded = self.is_overloaded(now) || self.is_standing(now);
        self.last_refusal = Some(now);
    }

    fn is_standing(&self, now: Instant) -> bool {
        self.waiting > 0 && now - self.last_empty >= self.target
    }

    fn is_overloaded(&self, now: Instant) -> bool {
        self.was_overloaded && self.last_refusal.is_some_and(|it| now - it < self.target)
    }

    /// How many tasks may wait now. It is at least 1 while none does.
    pub fn places(&self, servers: Servers, now: Instant) -> usize {
        if (self.cohorts.front()).is_some_and(|oldest| now - oldest.since >= self.target) {
            return 0;
        }
        let is_overloaded = self.is_overloaded(now);
        let mut gap = (self.mean_run.as_secs_f64() / servers.threads.max(1) as f64)
            .max(servers.spacing.as_secs_f64());
        if is_overloaded || self.is_standing(now) {
            // Each running task may be about to end.
            gap = gap.max(self.backlog_seconds / (self.departures + servers.running.max(1) as f64));
        }
        // The cast saturates, so a gap of zero gives room for any number.
        let places = |seconds: f64| (seconds / gap + 1.0) as usize;
        let target = self.target.as_secs_f64();
        match is_overloaded {
            // With fewer than a task for each thread, threads that end together would find none.
            true => places(target).min(places(target / OVERLOAD_DIVISOR).max(servers.running)),
            false => places(target),
        }
    }
}

#[cfg(all(test, not(workcrew_loom)))]
mod tests;
