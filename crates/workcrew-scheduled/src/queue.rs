//! Where a scheduler's jobs wait: timers in a timetable, and tasks for now in a queue.
//!
//! Each has its own lock, held only to add or take a job and never both at once. A worker takes
//! whichever ready job has the higher priority, or else the earlier turn. A timer is bound to the
//! pool as delayed, which has a cancel take it out at once and keeps a joiner from running it early.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use workcrew_core::__private::{Closing, Pool, Source};
use workcrew_sync::__private::Clock;
use workcrew_sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use workcrew_sync::{CachePadded, Condvar, Deadline, Mutex, MutexGuard, now};
use workcrew_task::__private::{Admit, Ending, HeldJob, Place, Task};
use workcrew_task::{Job, Rejected};

use crate::ranking::Rank;
use crate::timetable::{AfterShutdown, Entry, Found, Kind, Timetable, Turn};

pub(crate) type TimerPool = Pool<TimerQueue>;

pub(crate) struct TimerQueue {
    pub(crate) clock: Clock,
    /// A manual clock is running its alarms, and will wait for the tasks that they submit.
    is_advancing: AtomicBool,
    submissions: AtomicU64,
    pub(crate) timetable: CachePadded<Mutex<Timetable>>,
    /// With `timetable`: a timer has left or finished.
    changed: Condvar,
    immediate: CachePadded<Mutex<Immediate>>,
}

/// The tasks that were submitted with no delay.
#[derive(Default)]
struct Immediate {
    plain: VecDeque<Entry>,
    /// Those whose priority is not 0.
    ranked: BTreeMap<Rank, Job>,
}

impl Immediate {
    fn push(&mut self, turn: Turn, job: Job) {
        match job.priority() {
            0 => self.plain.push_back(Entry { turn, job }),
            priority => _ = self.ranked.insert(Rank::new(priority, turn), job),
        }
    }

    fn first(&self) -> Option<Rank> {
        let plain = self.plain.front().map(|next| Rank::new(0, next.turn));
        plain
            .into_iter()
            .chain(self.ranked.keys().next().copied())
            .min()
    }

    fn pop(&mut self) -> Option<Job> {
        if let Some(job) = self.ranked.remove(&self.first()?) {
            return Some(job);
        }
        let next = self.plain.pop_front()?;
        give_back_memory(&mut self.plain);
        Some(next.job)
    }

    fn len(&self) -> usize {
        self.plain.len() + self.ranked.len()
    }
}

pub(crate) struct Local {
    pool: Arc<TimerPool>,
    alarm: Cell<Option<Deadline>>,
    has_timer: Cell<bool>,
}

/// What setting a timer leaves for the caller to do, once it holds no lock.
#[must_use]
pub(crate) enum Set {
    Watched,
    /// Only a worker on its way to search may leave the others asleep.
    NeedsWorker,
    /// The scheduler closed after accepting it.
    TooLate(Job),
    /// The task had ended already.
    Tombstone(Ending),
}

impl Set {
    #[inline]
    pub(crate) fn follow_up(self, pool: &TimerPool) {
        match self {
            Self::Watched => {}
            Self::NeedsWorker => pool.notify(),
            Self::TooLate(job) => pool.cancel_taken(vec![job]),
            Self::Tombstone(ending) => pool.count_unrun(ending),
        }
    }
}

impl TimerQueue {
    /// Has the pool accept a one-shot timer.
    #[inline]
    pub(crate) fn admit(pool: &TimerPool, due: Deadline, job: Job) -> Result<(), Rejected<Job>> {
        let job = pool.admit_delayed(job)?;
        Self::set(pool, due, Kind::OneShot, job).follow_up(pool);
        Ok(())
    }

    pub(crate) fn new(clock: Clock, after_shutdown: AfterShutdown) -> Self {
        Self {
            clock,
            is_advancing: AtomicBool::new(false),
            submissions: AtomicU64::new(0),
            timetable: CachePadded::new(Mutex::new(Timetable::new(after_shutdown))),
            changed: Condvar::default(),
            immediate: CachePadded::default(),
        }
    }

    #[inline]
    fn turn(&self, due: Deadline) -> Turn {
        let submission = self.submissions.fetch_add(1, Relaxed);
        Turn { due, submission }
    }

    /// Puts an accepted job in the timetable.
    #[inline]
    pub(crate) fn set(pool: &TimerPool, due: Deadline, kind: Kind, job: Job) -> Set {
        let queue = pool.source();
        let turn = queue.turn(due);
        let mut timetable = queue.timetable.lock();
        // Under the lock, so that a cancel that finds the job bound also finds it here.
        if let Err(ending) = job.bind(Some(pool.id()), Place::Delayed) {
            return Set::Tombstone(ending);
        }
        if !timetable.keeps(kind, due, &queue.clock) {
            return Set::TooLate(job);
        }
        timetable.insert(turn, kind, job);
        match timetable.needs_a_worker(&queue.clock) {
            true => Set::NeedsWorker,
            false => Set::Watched,
        }
    }

    /// The time until the task's timer is due, or zero if it has left the timetable.
    pub(crate) fn due_in(&self, task: &Task) -> Duration {
        let found = self.timetable.lock().find(task);
        found.map_or(Duration::ZERO, |found| match found.turn.due.instant() {
            Some(due) => due.saturating_duration_since(self.clock.now()),
            None => Duration::MAX,
        })
    }

    /// Takes a due timer out to run it. The caller must then call `run_finished`.
    fn start(pool: &TimerPool, mut timetable: MutexGuard<'_, Timetable>, found: Found) -> Job {
        timetable.running += 1;
        let job = timetable.remove(found);
        drop(timetable);
        pool.stamp_at(job, || pool.source().fell_due_at(found.turn.due))
    }

    /// When, in real time, `due` was reached, as nearly as is known.
    fn fell_due_at(&self, due: Deadline) -> Instant {
        let is_real = matches!(self.clock, Clock::System);
        due.instant().filter(|_| is_real).unwrap_or_else(now)
    }

    fn run_finished(&self) {
        let mut timetable = self.timetable.lock();
        timetable.running -= 1;
        self.announce(&timetable);
    }

    #[inline]
    fn announce(&self, timetable: &Timetable) {
        if timetable.watchers > 0 {
            self.changed.notify_all();
        }
    }

    pub(crate) fn set_advancing(&self, is_advancing: bool) {
        self.is_advancing.store(is_advancing, Relaxed);
    }

    /// Waits until no timer is due or running, or until the deadline.
    pub(crate) fn await_due_runs(&self, deadline: Deadline) {
        let mut timetable = self.timetable.lock();
        timetable.watchers += 1;
        while (timetable.running > 0 || timetable.has_due(&self.clock)) && !deadline.has_passed() {
            timetable = self.changed.wait(timetable, deadline);
        }
        timetable.watchers -= 1;
    }

    /// Cancels the timers that do not outlive `closing`, or any closing before it.
    pub(crate) fn purge(pool: &TimerPool, closing: Option<Closing>) {
        let queue = pool.source();
        let mut timetable = queue.timetable.lock();
        let unwanted = timetable.close(closing, &queue.clock);
        queue.announce(&timetable);
        drop(timetable);
        pool.cancel_taken(unwanted.into_iter().map(|timer| timer.job).collect());
    }

    /// The next timer, if it is due and comes before `rival`.
    fn pop_timer(&self, local: &Local, rival: Option<Rank>) -> Option<Job> {
        let mut timetable = self.timetable.lock();
        let found = timetable.next(rival, &self.clock)?;
        local.has_timer.set(true);
        Some(Self::start(&local.pool, timetable, found))
    }
}

fn give_back_memory(queue: &mut VecDeque<Entry>) {
    if queue.len().max(4) < queue.capacity() / 4 {
        queue.shrink_to(queue.len() * 2);
    }
}

impl Source for TimerQueue {
    type Local = Local;

    const KEEPS_TIME: bool = true;

    fn attach(pool: &Arc<TimerPool>) -> Local {
        Local {
            pool: pool.clone(),
            alarm: Cell::new(None),
            has_timer: Cell::new(false),
        }
    }

    fn push(&self, job: Job) {
        let turn = self.turn(Deadline::at(self.clock.now()));
        match self.is_advancing.load(Relaxed) {
            true => self.timetable.lock().insert(turn, Kind::OneShot, job),
            false => self.immediate.lock().push(turn, job),
        }
    }

    fn pop(&self, local: &Local) -> Option<Job> {
        let rival = self.immediate.lock().first();
        self.pop_timer(local, rival)
            .or_else(|| rival.and_then(|_| self.immediate.lock().pop()))
    }

    fn has_work(&self) -> bool {
        let immediate = self.stored() > 0;
        immediate || self.timetable.lock().needs_a_worker(&self.clock)
    }

    /// Timers are left out, as they leave no tombstones.
    fn stored(&self) -> usize {
        self.immediate.lock().len()
    }

    fn drain(&self) -> Vec<Job> {
        let mut timetable = self.timetable.lock();
        let mut all = timetable.extract(|_, _| true);
        self.announce(&timetable);
        drop(timetable);
        let Immediate { plain, ranked } = std::mem::take(&mut *self.immediate.lock());
        all.extend(plain);
        all.extend((ranked.into_iter()).map(|(Rank { turn, .. }, job)| Entry { turn, job }));
        let now = Deadline::at(self.clock.now());
        all.sort_by_key(|next| {
            (
                next.turn.due.max(now),
                Rank::new(next.job.priority(), next.turn),
            )
        });
        all.into_iter().map(|next| next.job).collect()
    }

    fn retain(&self, mut keep: impl FnMut(&Job) -> bool) -> usize {
        let mut immediate = self.immediate.lock();
        let before = immediate.len();
        immediate.plain.retain(|next| keep(&next.job));
        immediate.ranked.retain(|_, job| keep(job));
        give_back_memory(&mut immediate.plain);
        before - immediate.len()
    }

    fn clock(&self) -> Clock {
        self.clock.clone()
    }

    fn set_alarm(&self, local: &Local) -> Deadline {
        if let Clock::System = self.clock {
            local.alarm.set(self.timetable.lock().set_alarm());
        }
        local.alarm.get().unwrap_or(Deadline::NEVER)
    }

    fn clear_alarm(&self, local: &Local) {
        if let Some(alarm) = local.alarm.take() {
            self.timetable.lock().clear_alarm(alarm);
        }
    }

    fn job_done(&self, local: &Local) {
        if local.has_timer.take() {
            self.run_finished();
        }
    }

    #[inline]
    fn take_delayed(&self, task: &Task) -> Option<Job> {
        let mut timetable = self.timetable.lock();
        let found = timetable.find(task)?;
        self.announce(&timetable);
        Some(timetable.remove(found))
    }

    fn not_before(&self, task: &Task) -> Option<Deadline> {
        let due = self.timetable.lock().find(task).map(|found| found.turn.due);
        match (due, &self.clock) {
            (Some(due), clock) if clock.has_reached(due) => None,
            (Some(due), Clock::System) => Some(due),
            _ => Some(Deadline::NEVER),
        }
    }

    fn run_if_due(pool: &TimerPool, task: &Task, run: impl FnOnce(Job)) {
        let queue = pool.source();
        let timetable = queue.timetable.lock();
        if let Some(found) = timetable.find(task)
            && queue.clock.has_reached(found.turn.due)
        {
            run(Self::start(pool, timetable, found));
            queue.run_finished();
            // This worker is not about to search, so it cannot answer for a series' next run.
            pool.notify();
        }
    }

    fn schedule(
        pool: &TimerPool,
        delay: Duration,
        job: Job,
        _: Admit,
    ) -> Result<(), Rejected<Job>> {
        Self::admit(pool, pool.source().clock.after(delay), job)
    }

    fn closing(pool: &TimerPool, closing: Closing) {
        Self::purge(pool, Some(closing));
    }
}
