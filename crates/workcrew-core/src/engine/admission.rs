//! Taking a task, or saying why not.
//!
//! While the gate is open and has room, a submitter enters it, pushes, and wakes a worker if none
//! is searching. Everything else is decided under the lock. A task that has entered the gate is
//! accepted: from then on no worker retires that it needs, and shutdown waits for it.

use std::io;
use std::time::Duration;

use workcrew_sync::{Barred, Deadline, Pace, Spinner, thread};
use workcrew_task::__private::PoolJob;
use workcrew_task::{Job, RejectReason, Rejected};

use super::control::Control;
use super::{Loss, Pool, Source, Tally};
use crate::Growth;

/// How long a submitter waits for another that is starting the pool's only thread. Queueing behind
/// that start would strand the task if it failed.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// For as long as the thread factory takes.
    Unlimited,
    /// Long enough for the OS, but not for a factory that blocks.
    Brief,
}

impl Patience {
    fn deadline(self) -> Deadline {
        match self {
            Self::Unlimited => Deadline::NEVER,
            Self::Brief => Deadline::after(Duration::from_secs(1)),
        }
    }
}

/// Whether a submitter comes before those who wait in line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Newcomer,
    Invited,
}

pub(super) enum Step {
    StartThread,
    Enqueue,
    AwaitFirstThread,
    Refuse(RejectReason),
}

impl<S: Source> Pool<S> {
    /// Accepts the job, or counts it as rejected and hands it back.
    ///
    /// # Errors
    /// If the pool is full or shut down, or has no thread and can start none.
    #[inline]
    pub fn submit(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.admit(job, Patience::Unlimited)
            .inspect_err(|rejected| self.count_rejected(rejected.reason()))
    }

    /// Accepts the job, or hands it back uncounted.
    #[inline(always)]
    pub(crate) fn admit(&self, job: Job, patience: Patience) -> Result<(), Rejected<Job>> {
        let job = self.stamp(job);
        match self.gate.try_enter() {
            Ok(()) => {
                self.enqueue(job);
                Ok(())
            }
            Err(barred) => self.admit_barred(job, barred, patience),
        }
    }

    /// Accepts a job from one of this pool's own workers, which owns `tally`, and gives it to
    /// `push`. Nothing shared is written. For pools with no capacity.
    ///
    /// # Errors
    /// As [`submit`](Self::submit).
    #[inline(always)]
    pub fn submit_locally(
        &self,
        job: Job,
        tally: &Tally,
        push: impl FnOnce(Job),
    ) -> Result<(), Rejected<Job>> {
        if self.gate.is_shut() {
            return self.submit_while_shut(job);
        }
        // A shutdown may begin here, but this worker cannot leave before the job has been taken.
        let job = self.stamp(job);
        tally.count_accepted();
        self.take_charge(&job);
        push(job);
        self.notify();
        // After the fence in `notify`: a worker that is leaving has seen the job, or is seen here.
        if self.gate.is_shut() {
            self.staff_backlog(1);
        }
        Ok(())
    }

    #[cold]
    fn submit_while_shut(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.submit(job)
    }

    /// Notes on the job that its wait for a worker begins now, if tasks are timed.
    #[inline]
    pub fn stamp(&self, job: Job) -> Job {
        self.observers.stamp(job)
    }

    #[inline(never)]
    fn admit_barred(
        &self,
        job: Job,
        barred: Barred,
        patience: Patience,
    ) -> Result<(), Rejected<Job>> {
        if barred == Barred::Full && self.await_hand_offs() {
            self.enqueue(job);
            return Ok(());
        }
        self.admit_locked(self.control(), job, Standing::Newcomer, patience)
    }

    /// In a pool with no queue, tasks not yet picked up mean that workers are on their way and may
    /// soon be free. Giving them a moment is far cheaper than a thread. Returns whether it entered.
    fn await_hand_offs(&self) -> bool {
        if self.bulletin.shape().capacity != Some(0) || !self.source.has_work() {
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

    pub(super) fn admit_locked<'a>(
        &'a self,
        mut control: Control<'a, S>,
        mut job: Job,
        standing: Standing,
        patience: Patience,
    ) -> Result<(), Rejected<Job>> {
        let mut spawn_error = None;
        let mut give_up = None;
        loop {
            match control.next_step(standing, spawn_error.is_some()) {
                Step::Enqueue => {
                    let _after_the_push = control.unlock();
                    self.enqueue(job);
                    return Ok(());
                }
                Step::StartThread => {
                    let Err(failed) = self.start_worker(control, Some(job)) else {
                        return Ok(());
                    };
                    job = failed.first_job.expect("a failed start hands its job back");
                    spawn_error = Some(failed.error);
                    control = self.control();
                }
                Step::AwaitFirstThread => {
                    let deadline = *give_up.get_or_insert_with(|| patience.deadline());
                    if let Err(error) = control.await_first_thread(deadline) {
                        drop(control);
                        return Err(refusal(job, RejectReason::SpawnFailed, Some(error)));
                    }
                }
                Step::Refuse(reason) => {
                    drop(control);
                    return Err(refusal(job, reason, spawn_error));
                }
            }
        }
    }

    /// Queues a job that has entered the gate.
    #[inline(always)]
    pub(crate) fn enqueue(&self, job: Job) {
        self.take_charge(&job);
        match self.source.push_may_panic() {
            false => self.source.push(job),
            true => self.push_or_write_off(job),
        }
        self.source.fence_after_push();
        self.notify_fenced();
    }

    #[inline(always)]
    fn take_charge(&self, job: &Job) {
        self.observers.meter.queue_changed(1);
        if !job.bind(self.id) {
            self.count_husk(Loss::Cancelled);
        }
    }

    /// Accepts the jobs that were in the queue before the pool existed.
    pub(crate) fn inherit(&self, jobs: Vec<Job>) {
        if jobs.is_empty() {
            return;
        }
        for job in jobs {
            self.gate.force_enter();
            self.enqueue(self.stamp(job));
        }
        self.staff_backlog(usize::MAX);
    }

    /// Enters the gate of a full pool, for a job that will take another's place.
    pub(crate) fn enter_over_capacity(&self) -> Result<(), RejectReason> {
        let state = self.state.lock();
        if state.shutdown {
            return Err(RejectReason::Shutdown);
        }
        if state.live == 0 || state.queue_places() == 0 {
            return Err(RejectReason::Saturated);
        }
        self.gate.force_enter();
        Ok(())
    }

    /// How many tasks have no seat, if that is more than the queue holds.
    pub(crate) fn overflow(&self) -> Option<usize> {
        let state = self.state.lock();
        let seatless = self
            .gate
            .occupancy()
            .saturating_sub(state.seats(&self.gate));
        (seatless > state.queue_places()).then_some(seatless as usize)
    }
}

pub(super) fn refusal(
    job: Job,
    reason: RejectReason,
    spawn_error: Option<io::Error>,
) -> Rejected<Job> {
    let rejected = Rejected::new(job, reason);
    match spawn_error {
        Some(error) if reason == RejectReason::SpawnFailed => rejected.with_source(error),
        _ => rejected,
    }
}

impl<S: Source> Control<'_, S> {
    /// Waits for news of the start in progress, unless that start is waiting for this thread.
    pub(super) fn await_first_thread(&mut self, deadline: Deadline) -> io::Result<()> {
        if self.pool.threads.is_calling_out() || deadline.has_passed() {
            let cause = "the thread factory is still starting the pool's first thread";
            return Err(io::Error::new(io::ErrorKind::WouldBlock, cause));
        }
        self.wait(deadline);
        Ok(())
    }

    /// The rules of admission. [`Step::Enqueue`] has entered the gate.
    pub(super) fn next_step(&mut self, standing: Standing, spawn_tried: bool) -> Step {
        let no_room = if spawn_tried {
            RejectReason::SpawnFailed
        } else {
            RejectReason::Saturated
        };
        if self.shutdown {
            return Step::Refuse(RejectReason::Shutdown);
        }
        if standing == Standing::Newcomer
            && !self.line.is_empty()
            && self.room() <= self.line.waiting() as u64
        {
            return Step::Refuse(no_room);
        }
        let can_grow = !spawn_tried && self.threads() < self.limits.max;
        let grows_before_queueing =
            self.limits.growth == Growth::ThreadsFirst || self.queue_places() == 0;
        let extra_places = if can_grow { 0 } else { self.places_held_back() };

        if can_grow && (self.is_below_core() || self.live == 0 && grows_before_queueing) {
            Step::StartThread
        } else if self.live == 0 && self.starting > 0 {
            Step::AwaitFirstThread
        } else if self.live > 0 && self.pool.gate.enter_past_shut(extra_places) {
            Step::Enqueue
        } else if can_grow {
            Step::StartThread
        } else {
            Step::Refuse(no_room)
        }
    }
}
