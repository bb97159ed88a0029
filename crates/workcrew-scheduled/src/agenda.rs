//! Where a scheduler's jobs wait: timers in a timetable, and tasks for now in a queue.
//!
//! Each has its own lock, held only to add or take a job and never both at once. A worker takes
//! whichever job has the earlier turn.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use workcrew_core::__private::{Closing, Pool, Source, Tally};
use workcrew_sync::atomic::{AtomicU64, Ordering::Relaxed};
use workcrew_sync::{CachePadded, Condvar, Deadline, Mutex, MutexGuard};
use workcrew_task::__private::{OwnerId, PoolJob};
use workcrew_task::Job;

use crate::clock::Clock;
use crate::heap::{Entry, Turn};
use crate::timetable::{AfterShutdown, Timetable};

pub(crate) type Scheduler = Pool<Agenda>;

pub(crate) struct Agenda {
    pub(crate) clock: Clock,
    /// Set once the pool exists, before anything is submitted.
    pub(crate) owner: OnceLock<OwnerId>,
    submissions: AtomicU64,
    pub(crate) timetable: CachePadded<Mutex<Timetable>>,
    /// With `timetable`: a timer has left or finished, or a manual clock has moved.
    changed: Condvar,
    immediate: CachePadded<Mutex<VecDeque<Immediate>>>,
}

struct Immediate {
    turn: Turn,
    job: Job,
}

pub(crate) struct Local {
    pool: Arc<Scheduler>,
    alarm: Cell<Option<Deadline>>,
    has_timer: Cell<bool>,
}

impl Agenda {
    pub(crate) fn new(clock: Clock, after_shutdown: AfterShutdown) -> Self {
        Self {
            clock,
            owner: OnceLock::new(),
            submissions: AtomicU64::new(0),
            timetable: CachePadded::new(Mutex::new(Timetable::new(after_shutdown))),
            changed: Condvar::default(),
            immediate: CachePadded::default(),
        }
    }

    #[inline]
    pub(crate) fn next_turn(&self, due: Deadline) -> Turn {
        let submission = self.submissions.fetch_add(1, Relaxed);
        Turn { due, submission }
    }

    /// Takes a timer out. Binding it under the lock means that a canceller who finds it gone can
    /// leave the counting to the pool.
    #[inline]
    pub(crate) fn take(&self, timetable: &mut Timetable, position: usize) -> Job {
        self.announce(timetable);
        self.bound(timetable.heap.remove(position).job)
    }

    #[inline]
    pub(crate) fn bound(&self, job: Job) -> Job {
        // No husk comes here: a timer is claimed only after it has left the timetable.
        job.bind(*self.owner.get().expect("set when the scheduler was built"));
        job
    }

    fn all_bound(&self, timetable: &Timetable, entries: Vec<Entry>) -> Vec<Immediate> {
        self.announce(timetable);
        let release = |Entry { turn, job, .. }| Immediate {
            turn,
            job: self.bound(job),
        };
        entries.into_iter().map(release).collect()
    }

    pub(crate) fn run_finished(&self) {
        let mut timetable = self.timetable.lock();
        timetable.running -= 1;
        self.announce(&timetable);
    }

    /// Wakes the threads in [`wait`](Self::wait).
    #[inline]
    pub(crate) fn announce(&self, timetable: &Timetable) {
        if timetable.watchers > 0 {
            self.changed.notify_all();
        }
    }

    /// Releases the timetable until an announcement or the deadline.
    pub(crate) fn wait<'a>(
        &self,
        mut timetable: MutexGuard<'a, Timetable>,
        deadline: Deadline,
    ) -> MutexGuard<'a, Timetable> {
        timetable.watchers += 1;
        timetable = self.changed.wait(timetable, deadline);
        timetable.watchers -= 1;
        timetable
    }

    /// Waits until no timer is due or running, or until the deadline.
    pub(crate) fn await_due_runs(&self, deadline: Deadline) {
        let mut timetable = self.timetable.lock();
        while (timetable.running > 0 || timetable.has_due(&self.clock)) && !deadline.has_passed() {
            timetable = self.wait(timetable, deadline);
        }
    }

    /// Cancels the timers that do not outlive `closing`, or any closing before it.
    pub(crate) fn purge(pool: &Scheduler, closing: Option<Closing>) {
        let agenda = pool.source();
        let mut timetable = agenda.timetable.lock();
        let unwanted = timetable.close(closing, &agenda.clock);
        let unwanted = agenda.all_bound(&timetable, unwanted);
        drop(timetable);
        pool.cancel_taken(unwanted.into_iter().map(|timer| timer.job));
    }

    /// The first timer, if it is due and comes before `rival`.
    fn pop_timer(&self, local: &Local, rival: Option<Turn>) -> Option<Job> {
        let mut timetable = self.timetable.lock();
        let first = timetable.heap.first()?;
        if !rival.map_or_else(|| self.clock.has_reached(first.due), |rival| first < rival) {
            return None;
        }
        timetable.running += 1;
        local.has_timer.set(true);
        let job = self.take(&mut timetable, 0);
        drop(timetable);
        Some(
            local
                .pool
                .stamp_at(job, || self.clock.fell_due_at(first.due)),
        )
    }

    fn pop_immediate(&self) -> Option<Job> {
        let mut immediate = self.immediate.lock();
        let next = immediate.pop_front()?;
        give_back_memory(&mut immediate);
        Some(next.job)
    }
}

fn give_back_memory(queue: &mut VecDeque<Immediate>) {
    if queue.len().max(4) < queue.capacity() / 4 {
        queue.shrink_to(queue.len() * 2);
    }
}

impl Source for Agenda {
    type Local = Local;

    const KEEPS_TIME: bool = true;

    fn attach(pool: &Arc<Scheduler>, _: &Arc<Tally>) -> Local {
        Local {
            pool: pool.clone(),
            alarm: Cell::new(None),
            has_timer: Cell::new(false),
        }
    }

    fn detach(&self, _: &Local) {}

    fn push(&self, job: Job) {
        let turn = self.next_turn(Deadline::at(self.clock.now()));
        self.immediate.lock().push_back(Immediate { turn, job });
    }

    fn pop(&self, local: &Local) -> Option<Job> {
        let rival = self.immediate.lock().front().map(|next| next.turn);
        self.pop_timer(local, rival)
            .or_else(|| rival.and_then(|_| self.pop_immediate()))
    }

    fn has_work(&self) -> bool {
        let immediate = self.stored() > 0;
        immediate || self.timetable.lock().needs_a_worker(&self.clock)
    }

    /// Timers are left out, as they leave no husks.
    fn stored(&self) -> usize {
        self.immediate.lock().len()
    }

    fn drain(&self) -> Vec<Job> {
        let mut timetable = self.timetable.lock();
        let timers = timetable.heap.extract(|_| true);
        let mut all = self.all_bound(&timetable, timers);
        drop(timetable);
        all.extend(std::mem::take(&mut *self.immediate.lock()));
        all.sort_by_key(|next| next.turn);
        all.into_iter().map(|next| next.job).collect()
    }

    fn sweep(&self) -> usize {
        let mut immediate = self.immediate.lock();
        let before = immediate.len();
        immediate.retain(|next| !next.job.is_husk());
        give_back_memory(&mut immediate);
        before - immediate.len()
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

    fn closing(pool: &Scheduler, closing: Closing) {
        Self::purge(pool, Some(closing));
    }
}
