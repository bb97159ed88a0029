//! One job's way in, from when it has its key's lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use workcrew_sync::__private::{Clock, TimerGuard};
use workcrew_sync::{Deadline, now};
use workcrew_task::__private::{Backend, Ending, HeldJob, Task, is_inside};
use workcrew_task::{Job, RejectReason, Rejected};

use super::Guard;
use crate::state::{Arrival, Capacity, Id, Key, Route, Stage, TaskId};

/// Who would not take a job.
pub(super) enum Refusal {
    /// The lane, whose policy has yet to be asked.
    Lane(Rejected<Job>),
    /// The parent, which has the last word.
    Parent(Rejected<Job>),
}

impl Refusal {
    pub(super) fn into_inner(self) -> Rejected<Job> {
        let (Self::Lane(rejected) | Self::Parent(rejected)) = self;
        rejected
    }
}

/// Each method that takes it releases the lock.
pub(super) struct Submission<'a, K> {
    pub(super) state: Guard<'a, K>,
    pub(super) queue: Id,
    /// When the job is due, if it is delayed.
    pub(super) due: Option<Deadline>,
}

impl<K: Key> Submission<'_, K> {
    #[inline(always)]
    pub(super) fn route(
        &mut self,
        job: &Job,
        capacity: Option<&Capacity>,
    ) -> Result<Route, RejectReason> {
        let engine = &*self.state.shard.engine;
        if !engine.lifecycle.accepts(|| is_inside(engine)) {
            return Err(RejectReason::Shutdown);
        }
        self.secure_timer(job)?;
        match self.state.route(self.queue, self.due.is_some(), capacity) {
            // A parent that drains tells its lanes nothing.
            Route::Wait | Route::Full if !engine.parent.accepts() => Err(RejectReason::Shutdown),
            route => Ok(route),
        }
    }

    #[inline(always)]
    pub(super) fn secure_timer(&mut self, job: &Job) -> Result<(), RejectReason> {
        let engine = &*self.state.shard.engine;
        let follows_clock = self.state.limits.rate.is_some() || self.due.is_some();
        let options = job.task().and_then(Task::options);
        let needs_timer = follows_clock && matches!(engine.clock, Clock::System)
            || engine.options.on_stall.is_some()
            || options.is_some_and(|options| options.run_within != Duration::MAX);
        let timer_guard = &mut self.state.locked.timer_guard;
        if needs_timer && timer_guard.is_none() {
            *timer_guard = Some(TimerGuard::new().map_err(|_| RejectReason::SpawnFailed)?);
        }
        Ok(())
    }

    /// Sends the job along its route. If it has a permit, `submit` takes it to the parent.
    #[inline(always)]
    pub(super) fn follow(
        self,
        route: Result<Route, RejectReason>,
        job: Job,
        submit: impl FnOnce(&dyn Backend, Job) -> Result<(), Rejected<Job>>,
    ) -> Result<(), Refusal> {
        let parent = &self.state.shard.engine.parent;
        match route {
            Ok(Route::Through) => self.pass(job, submit).map_err(Refusal::Parent),
            Ok(Route::Wait) if self.state.locked.hold.is_some() || parent.hold() => {
                self.keep(job);
                Ok(())
            }
            Ok(Route::Wait) => self.refuse(job, RejectReason::Shutdown),
            Ok(Route::Full) => self.refuse(job, RejectReason::Saturated),
            Err(reason) => self.refuse(job, reason),
        }
    }

    #[inline(never)]
    fn refuse(self, job: Job, reason: RejectReason) -> Result<(), Refusal> {
        self.state.advance(self.queue);
        Err(Refusal::Lane(Rejected::new(job, reason)))
    }

    #[inline(always)]
    fn arrival(&self) -> Arrival {
        let engine = &*self.state.shard.engine;
        Arrival {
            queue: self.queue,
            number: engine.intake.submitted.fetch_add(1, Relaxed),
            at: engine.meter.is_on().then(now),
        }
    }

    /// Counts a job whose task had ended before it came.
    #[cold]
    fn count_tombstone(mut self, ending: Ending) {
        let engine = &*self.state.shard.engine;
        self.state.counts.accepted += 1;
        self.state.counts.ended[ending as usize] += 1;
        let has_spare_hold = self.state.take_spare_hold();
        self.state.advance(self.queue);
        if has_spare_hold {
            engine.parent.release_hold();
        }
    }

    #[inline(always)]
    fn pass(
        mut self,
        job: Job,
        submit: impl FnOnce(&dyn Backend, Job) -> Result<(), Rejected<Job>>,
    ) -> Result<(), Rejected<Job>> {
        let (shard, engine) = (self.state.shard, &*self.state.shard.engine);
        let arrival = self.arrival();
        let released = match self.state.pass(job, arrival) {
            Ok(released) => released,
            Err(ending) => {
                self.count_tombstone(ending);
                return Ok(());
            }
        };
        if engine.parent.reserve() {
            self.state.counts.accepted += 1;
            let job = self.state.job_for_reserved_place(released);
            // The pool counts the job already, so it comes before any user code.
            let callouts = self.state.conclude(self.queue);
            engine.parent.push_reserved(job);
            engine.meter.queue_changed(1);
            callouts.run(engine);
            return Ok(());
        }
        let job = self.state.job_of(released);
        self.state.unlock(self.queue);
        engine.meter.queue_changed(1);
        let accepted = CountOnDrop(&engine.intake.accepted);
        submit(&*engine.parent, job).inspect_err(|_| {
            let mut state = shard.lock();
            let entry = state
                .get(released.id)
                .filter(|it| it.number == arrival.number);
            // If the link has gone, the task has ended meanwhile, and the lane has counted it.
            if entry
                .and_then(|it| it.task())
                .is_some_and(|it| it.unlink(shard))
            {
                std::mem::forget(accepted);
                state.take_out(released.id);
                state.remove(released.id);
                state.advance(arrival.queue);
                engine.meter.queue_changed(-1);
            }
        })
    }

    /// Keeps the job whatever the bounds and the phase, for a caller that has a hold of its own.
    pub(super) fn force(self, job: Job) {
        if self.state.locked.hold.is_none() {
            self.state.shard.engine.parent.hold_again();
        }
        self.keep(job);
    }

    /// Keeps the job in place of `victim`, and gives that one's job unless it has started or ended.
    pub(super) fn evict(mut self, job: Job, victim: TaskId) -> Option<Job> {
        let state = &mut self.state;
        let shard = state.shard;
        // Once its task has been taken back, this job is a tombstone.
        let _old_job = (state[victim].stage == Stage::Waiting).then(|| {
            state.take_out(victim);
            state.take_job(victim)
        });
        let task = state.task_of(victim);
        self.force(job);
        shard.lock().advance(victim.queue);
        task?.take_back()
    }

    /// Keeps the job. If the shard had no hold on the parent, the caller has just taken one.
    #[inline(always)]
    fn keep(mut self, job: Job) {
        let (shard, engine) = (self.state.shard, &*self.state.shard.engine);
        let expiring = job
            .task()
            .filter(|it| it.start_by() != Deadline::NEVER)
            .cloned();
        (self.state.locked.hold).get_or_insert_with(|| shard.shared());
        let arrival = self.arrival();
        if let Err(ending) = self.state.keep(job, arrival, self.due) {
            return self.count_tombstone(ending);
        }
        self.state.counts.accepted += 1;
        self.state.advance(self.queue);
        engine.meter.queue_changed(1);
        if let Some(task) = expiring {
            task.expire_on_time();
        }
    }
}

/// Counts a task as accepted, even if it runs on its submitter and its panic unwinds from there.
struct CountOnDrop<'a>(&'a AtomicU64);

impl Drop for CountOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}
