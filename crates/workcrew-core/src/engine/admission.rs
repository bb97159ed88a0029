//! The one way into a pool, and the rules for taking a task.
//!
//! While the gate is open and has room, the rules can only say "queue it". So a submitter enters
//! the gate, pushes, and wakes a worker if none is searching. Everything else is decided under the
//! lock, by [`StateGuard::next_step`]. A task that has entered the gate is accepted: from then on
//! no worker retires that it needs, and shutdown waits for it.

use std::io;
use std::time::Duration;

use workcrew_policy::__private::Builtin;
use workcrew_sync::__private::start_timer;
use workcrew_sync::{Barred, Deadline, Pace, Spinner, now, thread};
use workcrew_task::__private::{Admit, Backend, HeldJob, Need, Place, block_on};
use workcrew_task::{Job, RejectReason, Rejected};

use super::guard::{Callouts, StateGuard};
use super::state::Phase;
use super::{Pool, Source};
use crate::Growth;

/// How long a `try_*` call waits for another thread that is starting the pool's first worker.
const FIRST_THREAD_WAIT: Duration = Duration::from_millis(100);

/// How a job comes to the pool, where that matters to the rules.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    New(Admit),
    /// Its submitter is willing to wait in line, and so is not made to wait anywhere else.
    Polled,
    /// Its submitter has waited, and a place has been set aside for it.
    Granted,
    /// A lane or a stage has a hold for it.
    Held,
}

enum Step {
    StartThread,
    /// The task has entered the gate.
    Queue,
    /// The pool's only thread is being started. A task queued now would be stranded if that failed.
    AwaitFirstThread,
    Refuse(RejectReason),
}

impl<S: Source> StateGuard<'_, S> {
    /// The rules of admission. `has_tried_thread` says that this submission has asked for one.
    fn next_step(&mut self, entry: Entry, has_tried_thread: bool) -> Step {
        let is_forced = matches!(entry, Entry::Held | Entry::New(Admit::Force));
        let can_grow = !has_tried_thread && self.threads() < self.ceiling();
        let extra_places = if can_grow { 0 } else { self.places_held_back() };
        let no_room = match has_tried_thread {
            true => RejectReason::SpawnFailed,
            false => RejectReason::Saturated,
        };
        if !self.is_open_to(entry) {
            Step::Refuse(RejectReason::Shutdown)
        } else if !is_forced && entry != Entry::Granted && self.room_is_spoken_for() {
            Step::Refuse(no_room)
        // 1. Below the core size, start a thread.
        } else if can_grow && self.grows_before_queueing() {
            Step::StartThread
        } else if self.live == 0 && self.starting > 0 {
            Step::AwaitFirstThread
        // 2. Else queue the task.
        } else if self.live > 0
            && self.has_time_to_queue()
            && self.pool.gate.enter_past_shut(extra_places)
        {
            Step::Queue
        // 3. Else, below the maximum, start a thread.
        } else if can_grow {
            Step::StartThread
        // A forced job may have taken the place of one that has a grant, which is then owed another.
        } else if self.live > 0 && (is_forced || entry == Entry::Granted && !has_tried_thread) {
            self.passed_over += u64::from(entry == Entry::Held);
            self.pool.gate.force_enter();
            Step::Queue
        // 4. Else refuse, which is what the policy is asked about.
        } else {
            Step::Refuse(no_room)
        }
    }

    pub(super) fn is_open_to(&self, entry: Entry) -> bool {
        match self.phase {
            Phase::Running => true,
            Phase::Draining => entry == Entry::Held || self.pool.id.depends_on_this_thread(),
            Phase::Shutdown => entry == Entry::Held,
            // Every hold has been released, so a held job that comes now has been cancelled.
            Phase::Closed => false,
        }
    }

    fn room_is_spoken_for(&mut self) -> bool {
        self.live > 0
            && self.line.waiting() + self.line.granted() > 0
            && self.room() <= self.line.waiting() as u64
    }

    fn grows_before_queueing(&self) -> bool {
        let has_no_idle_worker = || self.pool.counts().needing_a_worker() >= self.threads() as u64;
        match self.limits.growth {
            Growth::QueueFirst if self.queue_places() > 0 => self.threads() < self.eager_threads(),
            Growth::QueueFirst => self.threads() < self.eager_threads() || self.live == 0,
            // The gate of a bounded pool has room only for the idle workers, which comes to the same.
            _ => self.live == 0 || !self.pool.is_bounded && has_no_idle_worker(),
        }
    }
}

/// Why a task was not taken.
pub(super) struct Refusal {
    reason: RejectReason,
    cause: Option<io::Error>,
}

impl Refusal {
    fn of(self, job: Job) -> Rejected<Job> {
        let rejected = Rejected::new(job, self.reason);
        match self.cause {
            Some(cause) if self.reason == RejectReason::SpawnFailed => rejected.with_source(cause),
            _ => rejected,
        }
    }

    fn no_thread(cause: io::Error) -> Self {
        Self {
            reason: RejectReason::SpawnFailed,
            cause: Some(cause),
        }
    }
}

impl<S: Source> Pool<S> {
    /// Accepts the job, or hands it back uncounted. Inlining this speeds up a tiny task by a tenth.
    /// Without optimisation it would only leave a large frame beneath each task that a policy runs.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn offer(&self, job: Job, entry: Entry) -> Result<(), Rejected<Job>> {
        match self.must_prepare(&job) {
            true => self.prepare_and_offer(job, entry),
            false => self.offer_prepared(job, entry),
        }
    }

    #[inline(never)]
    fn prepare_and_offer(&self, job: Job, entry: Entry) -> Result<(), Rejected<Job>> {
        self.offer_prepared(self.prepare(job)?, entry)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn offer_prepared(&self, job: Job, entry: Entry) -> Result<(), Rejected<Job>> {
        if S::HAS_LOCAL_QUEUES && self.id.is_this_thread() && !self.gate.is_shut() {
            (self.push_local(job)).or_else(|job| self.offer_barred(job, Barred::Shut, entry))
        } else if let Err(barred) = self.gate.try_enter() {
            self.offer_barred(job, barred, entry)
        } else if !job.is_plain() || self.source.push_may_panic() {
            self.enqueue(job);
            Ok(())
        } else {
            // Each function that looks at a job first copies it, so a plain one takes a shorter way.
            self.observers.meter.queue_changed(1);
            self.source.push_plain(job);
            self.source.fence_after_push();
            self.notify_fenced();
            Ok(())
        }
    }

    #[inline(always)]
    fn must_prepare(&self, job: &Job) -> bool {
        self.decorates() || self.needs_timer(job) && start_timer().is_err()
    }

    #[inline(always)]
    fn needs_timer(&self, job: &Job) -> bool {
        let options = job.task().and_then(|task| task.options());
        self.published.is_monitored() || options.is_some_and(|it| it.run_within != Duration::MAX)
    }

    /// Does what only some pools and some jobs need before admission.
    #[inline(always)]
    pub(super) fn prepare(&self, job: Job) -> Result<Job, Rejected<Job>> {
        let job = self.decorate(job);
        if self.needs_timer(&job)
            && let Err(cause) = start_timer()
        {
            return Err(Refusal::no_thread(cause).of(job));
        }
        Ok(job)
    }

    #[inline(never)]
    fn offer_barred(&self, job: Job, barred: Barred, entry: Entry) -> Result<(), Rejected<Job>> {
        if barred == Barred::Full && self.await_hand_offs() {
            self.enqueue(job);
            return Ok(());
        }
        let entry = match entry {
            Entry::New(how) => Entry::New(job.resolve(how)),
            other => other,
        };
        self.offer_locked(self.lock(), job, entry)
    }

    /// In a pool with no queue, tasks not yet picked up mean that workers are on their way and may
    /// soon be free. Giving them a moment is far cheaper than a thread. Returns whether it entered.
    fn await_hand_offs(&self) -> bool {
        if self.published.sizes().capacity != Some(0) || !self.source.has_work() {
            return false;
        }
        thread::yield_now();
        let mut entered = self.gate.try_enter().is_ok();
        if !entered {
            Spinner::eager().spin(Pace::Relaxed, || {
                entered = self.gate.try_enter().is_ok();
                entered || !self.source.has_work()
            });
        }
        entered
    }

    pub(super) fn offer_locked<'a>(
        &'a self,
        state: StateGuard<'a, S>,
        job: Job,
        entry: Entry,
    ) -> Result<(), Rejected<Job>> {
        let mut job = Some(job);
        let entered = self.enter_locked(state, &mut job, entry);
        match (job, entered) {
            (None, _) => {}
            (Some(job), Ok(_after_the_push)) => self.enqueue(job),
            (Some(job), Err(refusal)) => return Err(refusal.of(job)),
        }
        Ok(())
    }

    /// Follows the rules until the task has entered the gate. If they start a thread, that takes
    /// `first_job`; with none, the thread starts idle and the rules are asked again.
    fn enter_locked<'a>(
        &'a self,
        mut state: StateGuard<'a, S>,
        first_job: &mut Option<Job>,
        entry: Entry,
    ) -> Result<Option<Callouts<'a, S>>, Refusal> {
        let (mut has_tried_thread, mut cause, mut give_up) = (false, None, None);
        loop {
            match state.next_step(entry, has_tried_thread) {
                Step::Queue => return Ok(Some(state.unlock())),
                Step::Refuse(reason) => {
                    if let Some(bound) = &mut state.wait_bound {
                        bound.refused(now());
                    }
                    return Err(Refusal { reason, cause });
                }
                Step::StartThread => {
                    let has_job = first_job.is_some();
                    match self.start_worker(state, first_job.take()) {
                        Ok(()) if has_job => return Ok(None),
                        Ok(()) => {}
                        Err(failed) => (*first_job, cause) = (failed.first_job, Some(failed.error)),
                    }
                    has_tried_thread = true;
                    state = self.lock();
                }
                Step::AwaitFirstThread if self.threads.is_waiting_for_this_thread() => {
                    let cause = "the thread factory is still starting the pool's first thread";
                    let cause = io::Error::new(io::ErrorKind::WouldBlock, cause);
                    return Err(Refusal::no_thread(cause));
                }
                Step::AwaitFirstThread => {
                    let wait = || self.first_thread_deadline(entry, first_job.as_ref());
                    let deadline = *give_up.get_or_insert_with(wait);
                    if deadline.has_passed() {
                        let reason = RejectReason::Saturated;
                        return Err(Refusal { reason, cause });
                    }
                    let start_ended = state.start_ended.get_or_insert_default().clone();
                    drop(state);
                    block_on(start_ended, Need::Outside, deadline);
                    state = self.lock();
                }
            }
        }
    }

    fn first_thread_deadline(&self, entry: Entry, job: Option<&Job>) -> Deadline {
        let blocks_briefly =
            || matches!(self.policy(), Some(Builtin::Block(timeout)) if timeout != Duration::MAX);
        let now = || Deadline::after(Duration::ZERO);
        match entry {
            // A job that ended while it waited for room comes only to be counted.
            _ if job.is_some_and(Job::is_cancelled) => now(),
            Entry::Polled | Entry::Granted => now(),
            Entry::Held | Entry::New(Admit::Force) => Deadline::NEVER,
            Entry::New(Admit::Try) => Deadline::after(FIRST_THREAD_WAIT),
            // That policy does the waiting itself, and keeps its own time-out.
            Entry::New(_) if blocks_briefly() => now(),
            Entry::New(Admit::Timed) => job.map_or(Deadline::NEVER, Job::start_by),
            Entry::New(_) => Deadline::NEVER,
        }
    }

    /// Counts a task in without queueing it. Below the core size, this starts an idle worker.
    #[inline]
    fn enter(&self) -> Result<Option<Callouts<'_, S>>, Refusal> {
        match self.gate.try_enter() {
            Ok(()) => Ok(None),
            Err(_) => self.enter_locked(self.lock(), &mut None, Entry::New(Admit::Policy)),
        }
    }

    /// Accepts a timer and leaves it with the caller, who must put it in the source or
    /// [cancel](Self::cancel_taken) it. It counts as queued, and so keeps a worker. The pool must be
    /// unbounded.
    ///
    /// # Errors
    /// If the pool is shut down, or has no thread and can start none.
    #[inline]
    pub fn admit_delayed(&self, job: Job) -> Result<Job, Rejected<Job>> {
        let prepared = if self.must_prepare(&job) {
            self.prepare(job)
        } else {
            Ok(job)
        };
        let entered = prepared.and_then(|job| match self.enter() {
            Ok(_) => Ok(job),
            Err(refusal) => Err(refusal.of(job)),
        });
        match &entered {
            Ok(_) => self.observers.meter.queue_changed(1),
            Err(rejected) => self.count_rejected(rejected.reason()),
        }
        entered
    }

    /// Notes on a timer that its wait for a worker began at `since`, if tasks are timed.
    pub fn stamp_at(&self, job: Job, since: impl FnOnce() -> std::time::Instant) -> Job {
        let waited = || now().saturating_duration_since(since());
        self.observers.stamp_waited(job, waited)
    }

    /// As `admit_delayed`, even after shutdown, from a callback of one of this pool's tasks.
    pub fn admit_next_run(&self) {
        self.gate.force_enter();
        self.observers.meter.queue_changed(1);
    }

    /// Queues a job that has entered the gate.
    #[inline(always)]
    pub(super) fn enqueue(&self, job: Job) {
        self.bind(&job);
        self.push_bound(job);
    }

    /// Queues a job that has entered the gate and been bound to the pool.
    #[inline(always)]
    pub(super) fn push_bound(&self, job: Job) {
        let start_by = if self.is_bounded {
            self.deadline_to_watch(&job)
        } else {
            Deadline::NEVER
        };
        match self.source.push_may_panic() {
            false => self.source.push(job),
            true => self.push_or_discard(job),
        }
        self.source.fence_after_push();
        self.notify_fenced();
        if let Some(start_by) = start_by.instant() {
            self.watch_start_deadline(start_by);
        }
    }

    #[inline(always)]
    pub(super) fn bind(&self, job: &Job) {
        self.observers.meter.queue_changed(1);
        if let Err(ending) = job.bind(Some(self.id), Place::Queued) {
            self.count_tombstone(ending);
        }
    }

    /// Accepts the jobs that were in the queue before the pool existed.
    pub(crate) fn inherit(&self, jobs: Vec<Job>) {
        if jobs.is_empty() {
            return;
        }
        for job in jobs {
            let job = self.decorate(job);
            self.gate.force_enter();
            self.enqueue(job);
        }
        self.staff_backlog(usize::MAX);
    }
}
