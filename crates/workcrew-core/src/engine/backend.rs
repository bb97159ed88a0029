//! The pool as submitters, lanes and waiting threads see it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use workcrew_policy::__private::Builtin;
use workcrew_sync::__private::{Clock, start_timer};
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::{Pace, Spinner};
use workcrew_task::__private::{
    Admit, Awaited, Backend, Blocker, Bound, Children, Ending, HAS_STUBS, Kept, Owner, Place,
    PoolId, Submitter, Task,
};
use workcrew_task::{Job, RejectReason, Rejected};

use super::admission::Entry;
use super::{Pool, Source};
use crate::rejection::{Bounded, RunsInPlace, ask_policy};

impl<S: Source> Backend for Pool<S> {
    #[inline(always)]
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        self.offer(job, Entry::New(how))
            .or_else(|rejected| self.refused(rejected, how))
    }

    fn schedule(&self, delay: Duration, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        S::schedule(self, delay, job, how)
    }

    fn force_push(&self, job: Job) -> Result<(), Rejected<Job>> {
        let pushed = match self.gate.try_enter() {
            Ok(()) => {
                self.enqueue(job);
                Ok(())
            }
            Err(_) => self.offer_locked(self.lock(), job, Entry::Held),
        };
        pushed.inspect_err(|rejected| self.count_rejected(rejected.reason()))
    }

    fn reserve(&self) -> bool {
        // A timetable or a user's storage looks at its jobs, and so cannot be given a stub.
        let takes_stubs = HAS_STUBS && !S::KEEPS_TIME && !self.source.push_may_panic();
        let lacks_timer = || self.published.is_monitored() && start_timer().is_err();
        takes_stubs && !lacks_timer() && self.gate.try_enter().is_ok()
    }

    fn push_reserved(&self, job: Job) {
        self.enqueue(job);
        // After the push's fence: the last worker has seen the job as it left, or is seen here.
        if self.gate.is_shut() {
            self.sweep_if_unstaffed();
        }
    }

    fn poll_push(
        &self,
        job: Job,
        submitter: Submitter,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        self.offer_in_turn(job, submitter, waker)
    }

    fn leave_line(&self, submitter: Submitter) {
        // The gate is shut while anyone is in line.
        if self.gate.is_shut() {
            let waker = self.lock().line.leave(submitter);
            workcrew_sync::drop_contained(waker);
        }
    }

    fn blocker(&self, submitter: Submitter) -> Blocker {
        match self.state.lock().line.is_waiting(submitter) {
            true => Blocker::Workers(self.id),
            false => Blocker::NONE,
        }
    }

    fn share(&self) -> Arc<dyn Backend> {
        self.shared()
    }

    #[cold]
    fn count_rejected(&self, reason: RejectReason) {
        self.counters.count_rejected();
        self.observers.meter.rejected(reason);
    }

    #[inline(always)]
    fn decorate(&self, mut job: Job) -> Job {
        // Here, because a lane's job that must wait ends the idle moment without being offered.
        self.note_idle_moment();
        if let Some(decorator) = &self.decorator {
            job = decorator.apply(job);
        }
        self.observers.stamp(job)
    }

    #[inline(always)]
    fn decorates(&self) -> bool {
        self.published.prepares_jobs() || self.observers.meter.is_on()
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn pool(&self) -> Option<PoolId> {
        Some(self.id)
    }

    fn parallelism(&self) -> usize {
        self.published.sizes().max
    }

    fn bound(&self) -> Bound {
        let capacity = self.published.sizes().capacity.filter(|&places| places > 0);
        let target_wait = self.published.target_wait();
        Bound {
            capacity,
            target_wait,
        }
    }

    fn policy(&self) -> Option<Builtin> {
        self.policy.lock().__builtin()
    }

    fn clock(&self) -> Clock {
        self.source.clock()
    }

    fn is_shutdown(&self) -> bool {
        self.refuses_outsiders()
    }

    fn accepts(&self) -> bool {
        self.lifecycle.accepts(|| self.is_insider())
    }

    fn hold(&self) -> bool {
        self.lifecycle.hold(|| self.is_insider())
    }

    fn hold_again(&self) {
        self.lifecycle.hold_again();
    }

    fn release_hold(&self) {
        if self.lifecycle.release_hold() {
            self.note_progress();
        }
    }

    /// The task's worker looks at the holds before it sleeps.
    fn release_hold_while_busy(&self) {
        self.lifecycle.release_hold();
    }

    fn children(&self) -> Option<&Children> {
        Some(self.lifecycle.children())
    }
}

impl<S: Source> Pool<S> {
    #[inline(never)]
    fn refused(&self, rejected: Rejected<Job>, how: Admit) -> Result<(), Rejected<Job>> {
        let policy = self.policy.lock().clone();
        ask_policy(self, policy, rejected, how)
    }
}

impl<S: Source> Bounded for Pool<S> {
    fn push(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        self.offer(job, Entry::New(how))
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        self.offer_or_evict(job)
    }

    fn is_insider(&self) -> bool {
        self.id.depends_on_this_thread()
    }

    fn spin_for_room(&self, job: Job, spinner: &mut Spinner) -> Result<(), Job> {
        let mut entered = false;
        spinner.spin(Pace::Relaxed, || {
            entered = self.gate.try_enter().is_ok();
            entered || self.gate.is_shut()
        });
        if !entered {
            return Err(job);
        }
        self.enqueue(self.observers.stamp(job));
        Ok(())
    }

    fn as_pool(&self) -> Option<&dyn RunsInPlace> {
        Some(self)
    }
}

impl<S: Source> Owner for Pool<S> {
    fn name(&self) -> &str {
        &self.name
    }

    fn workers(&self) -> usize {
        self.state.lock().threads()
    }

    fn keeps_order(&self) -> bool {
        self.keeps_order
    }

    fn blocker_of_delayed(&self, task: &Task) -> Blocker {
        match self.source.not_before(task) {
            Some(due) => Blocker::Outside(due),
            None => Blocker::Workers(self.id),
        }
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    fn withdrawn(&self, task: &Task, place: Place, ending: Ending) {
        if place == Place::Delayed && self.source.take_delayed(task).is_some() {
            self.count_unrun(ending);
        } else {
            self.count_tombstone(ending);
        }
    }
}

impl<S: Source> Awaited for Pool<S> {
    fn blocker(&self, kept: &mut Kept) -> Blocker {
        Blocker::Idle(Some(self.id), self.lifecycle.children().tasks(kept))
    }

    fn describe(&self) -> String {
        format!("the tasks of {}", self.name)
    }
}
