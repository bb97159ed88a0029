//! Searching, sleeping, waking and retiring.
//!
//! A worker is *busy*, *searching* or *sleeping*, and one word counts the last two.
//!
//! - A submitter pushes, fences, and reads the word. It wakes a sleeper only if nobody is
//!   searching, and counts that sleeper as searching at once, so later submitters do nothing.
//! - The last searcher to stop, whether to work or to sleep, writes the word, fences, and looks at
//!   the source again. If it sees work it has a sleeper woken, or stays awake itself.
//!
//! One of the two fences comes first. So either the submitter sees that nobody is searching, or the
//! last searcher sees the job. Each woken worker is a searcher in turn, so the wake-ups go on until
//! every job has a worker, and each happens before a task that may block.
//!
//! A worker retires only while the gate is held shut, and only if the others are enough for every
//! accepted task, including those still on their way to the source.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use workcrew_sync::atomic::{AtomicBool, AtomicU64, fence};
use workcrew_sync::{Deadline, Pace, Parker, Spinner, fall_behind, now};
use workcrew_task::__private::announce;
use workcrew_task::Job;

use super::guard::{Callouts, StateGuard};
use super::state::Phase;
use super::{Pool, Source};

const SEARCHER: u64 = 1;
const SLEEPER: u64 = 1 << 32;

/// How soon a worker whose keep-alive is up asks again, if a task on its way kept it.
const RETIREMENT_RETRY: Duration = Duration::from_millis(1);

/// The counts of searchers and sleepers. The sleepers change only under the pool's lock.
#[derive(Default)]
pub(super) struct Idle(AtomicU64);

#[derive(Clone, Copy)]
struct IdleCounts(u64);

impl IdleCounts {
    #[inline]
    fn searchers(self) -> u64 {
        self.0 % SLEEPER
    }

    #[inline]
    fn sleepers(self) -> u64 {
        self.0 / SLEEPER
    }

    /// Whether waiting work would go unnoticed, though a worker is free.
    #[inline]
    fn all_asleep(self) -> bool {
        self.searchers() == 0 && self.sleepers() > 0
    }
}

impl Idle {
    #[inline]
    fn counts(&self) -> IdleCounts {
        IdleCounts(self.0.load(Relaxed))
    }

    /// Moves a worker between states; zero stands for busy or gone. Returns the counts after.
    #[inline]
    fn shift(&self, from: u64, to: u64) -> IdleCounts {
        let change = to.wrapping_sub(from);
        IdleCounts(self.0.fetch_add(change, Relaxed).wrapping_add(change))
    }
}

impl fmt::Debug for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts();
        write!(
            f,
            "{} searching, {} sleeping",
            counts.searchers(),
            counts.sleepers()
        )
    }
}

#[derive(Default)]
pub(super) struct Sleeper {
    parker: Parker,
    /// Set, under the pool's lock, when a waker takes it off the list and makes it a searcher.
    called: AtomicBool,
}

impl<S: Source> Pool<S> {
    /// Sees to it that a worker will look at the source. Call it after adding work.
    #[inline]
    pub fn notify(&self) {
        // Pairs with the fence in `sees_work`.
        fence(SeqCst);
        self.notify_fenced();
    }

    /// The rest of [`notify`](Self::notify), for a caller that has fenced.
    #[inline]
    pub(super) fn notify_fenced(&self) {
        if self.idle.counts().all_asleep() {
            self.wake_one();
        }
    }

    #[inline]
    fn sees_work(&self) -> bool {
        // Pairs with the fence in `notify`.
        fence(SeqCst);
        self.source.has_work()
    }

    #[inline(never)]
    fn wake_one(&self) {
        let mut state = self.state.lock();
        if self.idle.counts().all_asleep()
            && let Some(sleeper) = state.sleepers.pop_back()
        {
            self.idle.shift(SLEEPER, SEARCHER);
            // Releases the shift: a sleeper that is awake for another reason may shift again at once.
            sleeper.called.store(true, Release);
            drop(state);
            sleeper.parker.unpark();
        }
    }

    /// Stops counting a busy worker if there is one too many. Then that worker must leave.
    #[cold]
    pub(super) fn dismiss_excess_worker(&self) -> Option<Callouts<'_, S>> {
        let mut state = self.lock();
        (state.live > state.ceiling()).then(|| {
            state.live -= 1;
            state.unlock()
        })
    }

    /// Passes on whatever a worker that has left might have been counted on for.
    pub(super) fn after_departure(&self) {
        self.lock().note_progress();
        if self.sees_work() {
            self.notify();
            self.sweep_if_unstaffed();
        }
        announce(self.id);
    }

    /// Stops a worker's search, for it to run a task or to wait.
    pub(super) fn stop_searching(&self, mode: &Cell<Mode>) {
        if mode.get() == Mode::Searching {
            mode.set(Mode::Busy);
            if self.idle.shift(SEARCHER, 0).all_asleep() && self.sees_work() {
                self.wake_one();
            }
        }
    }
}

enum Stay {
    /// The worker is above the maximum, and leaves even if there is work.
    Excess,
    /// The worker is idle and not needed.
    Over,
    Until(Deadline),
}

impl<S: Source> StateGuard<'_, S> {
    /// Has every sleeper look at the state again, without changing their order or idle clocks.
    pub(super) fn recall_sleepers(&self) {
        self.sleepers
            .iter()
            .for_each(|sleeper| sleeper.parker.unpark());
    }

    /// Has the longest sleeper look at the state again. If it leaves, it recalls the next.
    pub(super) fn recall_first_sleeper(&self) {
        if let Some(sleeper) = self.sleepers.front() {
            sleeper.parker.unpark();
        }
    }

    fn stay(&mut self, idle_since: Instant) -> Stay {
        if self.live > self.ceiling() {
            return Stay::Excess;
        }
        if self.phase == Phase::Closed {
            return if self.can_spare_a_worker() {
                Stay::Over
            } else {
                Stay::Until(Deadline::NEVER)
            };
        }
        if self.live <= self.limits.core && !self.limits.core_timeout {
            return Stay::Until(Deadline::NEVER);
        }
        let expiry = Deadline::from_start(idle_since, self.limits.keep_alive);
        if !expiry.has_passed() {
            Stay::Until(expiry)
        } else if self.can_spare_a_worker() {
            Stay::Over
        } else {
            Stay::Until(Deadline::after(RETIREMENT_RETRY))
        }
    }

    fn can_spare_a_worker(&mut self) -> bool {
        self.hold_gate();
        // Pairs with the fence in `push_local`, whose tasks do not pass the gate.
        fence(SeqCst);
        self.pool.counts().needing_a_worker() < (self.live - self.setting_up) as u64
    }

    fn unlist(&mut self, sleeper: &Arc<Sleeper>) {
        // A worker that has just lain down is at the back, and one that times out near the front.
        if self
            .sleepers
            .back()
            .is_some_and(|last| Arc::ptr_eq(last, sleeper))
        {
            self.sleepers.pop_back();
        } else if let Some(place) = self
            .sleepers
            .iter()
            .position(|other| Arc::ptr_eq(other, sleeper))
        {
            self.sleepers.remove(place);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Busy,
    Searching,
    Gone,
}

/// One worker's side of the protocol.
pub(super) struct Search<'a, S: Source> {
    pool: &'a Pool<S>,
    local: &'a S::Local,
    mode: &'a Cell<Mode>,
    sleeper: Arc<Sleeper>,
    spinner: Spinner,
    /// Only a worker that began its search alone spins.
    alone: bool,
    /// The current job had to be waited for, so the next probably will too.
    sparse: bool,
    /// A future awaited the last job. Its like come in turns, and falling behind would delay the next.
    has_woken: bool,
    pace: Pace,
}

impl<'a, S: Source> Search<'a, S> {
    pub(super) fn new(pool: &'a Pool<S>, local: &'a S::Local, mode: &'a Cell<Mode>) -> Self {
        Self {
            pool,
            local,
            mode,
            sleeper: Arc::default(),
            spinner: Spinner::new(),
            alone: false,
            sparse: true,
            has_woken: false,
            pace: Pace::Relaxed,
        }
    }

    /// The next job, if it can be had without a search.
    #[inline(always)]
    pub(super) fn job_at_hand(&mut self) -> Option<Job> {
        if self.mode.get() != Mode::Busy || self.pool_has_excess() {
            return None;
        }
        self.sparse = false;
        self.pool.source.pop(self.local)
    }

    #[inline]
    fn pool_has_excess(&self) -> bool {
        self.pool.published.has_excess()
    }

    /// For a busy worker that has been dismissed.
    #[inline]
    pub(super) fn leave(&mut self) {
        self.mode.set(Mode::Gone);
    }

    /// Call before settling a task. Whoever awaits it may submit the next at once, and would wake
    /// another worker unless this one is already searching.
    ///
    /// If more work is queued, the submitter is not waiting for each result. Searching eagerly would
    /// then take a cache line from it for every task.
    #[inline]
    pub(super) fn task_ended(&mut self, awaited: bool) {
        (self.pace, self.has_woken) = (Pace::Relaxed, false);
        if awaited && self.sparse && !S::KEEPS_TIME && !self.pool.source.has_work() {
            self.pace = Pace::Eager;
            self.begin();
        }
    }

    #[inline]
    pub(super) fn about_to_wake(&mut self) {
        self.has_woken = true;
    }

    /// As a searcher, this worker answers for a timer that was set as the task settled.
    #[inline]
    pub(super) fn task_settled(&mut self) {
        if S::KEEPS_TIME {
            self.begin();
        }
    }

    #[inline]
    fn begin(&mut self) {
        if self.mode.get() == Mode::Busy {
            self.mode.set(Mode::Searching);
            self.alone = self.pool.idle.shift(0, SEARCHER).searchers() == 1;
        }
    }

    /// The next job, or `None` once the worker has left the pool.
    #[inline(never)]
    pub(super) fn seek(&mut self) -> Option<Job> {
        let source = &self.pool.source;
        let mut idle_since = None;
        self.begin();
        while self.mode.get() == Mode::Searching {
            if !self.pool_has_excess() {
                if let Some(job) = source.pop(self.local) {
                    self.pool.stop_searching(self.mode);
                    self.pool.wake_monitor();
                    self.sparse = true;
                    return Some(job);
                }
                if self.alone
                    && !S::KEEPS_TIME
                    && self.spinner.spin(self.pace, || source.has_work())
                {
                    if self.pace == Pace::Relaxed && !self.has_woken {
                        fall_behind(|| source.stored());
                    }
                    continue;
                }
            }
            self.pool.clear_expiry_alarm();
            let mode = self.sleep(*idle_since.get_or_insert_with(now));
            self.mode.set(mode);
            self.alone = true;
            source.clear_alarm(self.local);
        }
        None
    }

    /// Sleeps until there is reason to search again, or to leave.
    fn sleep(&mut self, idle_since: Instant) -> Mode {
        let (pool, sleeper) = (self.pool, &self.sleeper);
        let mut state = pool.lock();
        state.check_idle();
        sleeper.called.store(false, Relaxed);
        state.sleepers.push_back(sleeper.clone());
        let alarm = pool.source.set_alarm(self.local);
        let sees_work = pool.idle.shift(SEARCHER, SLEEPER).all_asleep() && pool.sees_work();
        loop {
            let wanted = sees_work || alarm.has_passed();
            let until = match state.stay(idle_since) {
                Stay::Over | Stay::Until(_) if wanted => {
                    state.unlist(sleeper);
                    pool.idle.shift(SLEEPER, SEARCHER);
                    return Mode::Searching;
                }
                Stay::Over | Stay::Excess => {
                    state.unlist(sleeper);
                    pool.idle.shift(SLEEPER, 0);
                    state.live -= 1;
                    return Mode::Gone;
                }
                Stay::Until(deadline) => deadline,
            };
            drop(state);
            self.spinner.sleep(|| sleeper.parker.park(until.min(alarm)));
            // The usual wake-up needs no lock.
            if sleeper.called.load(Acquire) {
                return Mode::Searching;
            }
            state = pool.lock();
            if sleeper.called.load(Relaxed) {
                return Mode::Searching;
            }
        }
    }
}
