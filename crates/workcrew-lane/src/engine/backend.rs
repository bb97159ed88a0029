//! A lane under one key, as submitters, its own lanes and waiting threads see it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use workcrew_core::__private::{Bounded, Policy, ask_policy};
use workcrew_core::policy::__private::Builtin;
use workcrew_core::policy::{Abort, Block};
use workcrew_sync::__private::Clock;
use workcrew_sync::{Deadline, drop_contained};
use workcrew_task::__private::{
    Admit, Backend, Blocker, Bound, Children, HeldJob, PoolId, Submitter, is_inside,
};
use workcrew_task::{Job, RejectReason, Rejected};

use super::submission::{Refusal, Submission};
use super::{Engine, Shared};
use crate::state::{Capacity, Key, Route};

/// A lane under one key.
#[derive(Clone)]
pub(crate) struct KeyBackend<K> {
    pub(crate) shared: Arc<Shared<K>>,
    key: K,
    /// When the jobs that come this way are due, if they are delayed.
    due: Option<Deadline>,
}

impl<K: Key> KeyBackend<K> {
    pub(crate) fn new(shared: Arc<Shared<K>>, key: K) -> Self {
        let due = None;
        Self { shared, key, due }
    }

    #[inline]
    fn engine(&self) -> &Engine<K> {
        &self.shared.engine
    }

    fn in_line(&self, mut submitter: Submitter) -> Submitter {
        submitter.is_delayed = self.due.is_some();
        submitter
    }

    #[inline(always)]
    fn begin(&self) -> Submission<'_, K> {
        let (mut state, hash) = self.shared.lock_key(&self.key);
        Submission {
            queue: state.queue_of(&self.key, hash),
            state,
            due: self.due,
        }
    }

    /// What bounds a submission from this thread.
    #[inline(always)]
    fn capacity_here(&self) -> Option<Capacity> {
        // The pool does not make its own workers wait either.
        let is_exempt = || self.pool().is_some_and(PoolId::is_this_thread);
        (self.engine().capacity()).filter(|it| it.is_own || !is_exempt())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn enter(&self, mut job: Job, how: Admit) -> Result<(), Refusal> {
        let capacity = (how != Admit::Force)
            .then(|| self.capacity_here())
            .flatten();
        if self.decorates() {
            job = self.decorate(job);
        }
        let mut submission = self.begin();
        let route = submission.route(&job, capacity.as_ref());
        submission.follow(route, job, |parent, job| parent.admit(job, how))
    }

    /// The lane's own policy, or else the default, which follows an inherited bound.
    fn current_policy(&self) -> Policy {
        let engine = self.engine();
        let inherited = || {
            engine
                .inherited_bound()
                .and_then(|_| engine.parent.policy())
        };
        engine
            .options
            .policy
            .clone()
            .unwrap_or_else(|| match inherited() {
                Some(Builtin::Block(timeout)) => Arc::new(Block::timeout(timeout)),
                Some(Builtin::CallerRuns) => Arc::new(Block::forever()),
                _ => Arc::new(Abort),
            })
    }
}

impl<K: Key> Backend for KeyBackend<K> {
    #[inline]
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        let how = job.resolve(how);
        self.enter(job, how).or_else(|refusal| match refusal {
            Refusal::Lane(rejected) => ask_policy(self, self.current_policy(), rejected, how),
            Refusal::Parent(rejected) => {
                if how.counts(rejected.reason()) {
                    self.count_rejected(rejected.reason());
                }
                Err(rejected)
            }
        })
    }

    fn schedule(&self, delay: Duration, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        let due = (!delay.is_zero()).then(|| self.engine().clock.after(delay));
        Self {
            due,
            ..self.clone()
        }
        .admit(job, how)
    }

    fn force_push(&self, job: Job) -> Result<(), Rejected<Job>> {
        let mut submission = self.begin();
        // If the timer thread cannot start now, the lane's next change tries again.
        _ = submission.secure_timer(&job);
        submission.force(job);
        Ok(())
    }

    fn poll_push(
        &self,
        job: Job,
        submitter: Submitter,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let (mut own_waker, in_line) = (Some(waker.clone()), self.in_line(submitter));
        let (capacity, parent) = (self.capacity_here(), &self.engine().parent);
        let job = self.decorate(job);
        let mut submission = self.begin();
        let queue = submission.queue;
        let old_waker = (submission.state).edit_any_line(queue, |line| line.step_out(in_line));
        let route = submission.route(&job, capacity.as_ref());
        if let Some(waker) = own_waker.take_if(|_| route == Ok(Route::Full)) {
            (submission.state).edit_line(queue, |line| line.wait(in_line, waker));
        }
        let push = |parent: &dyn Backend, job| parent.poll_push(job, submitter, waker);
        let result = submission.follow(route, job, push);
        // The last attempt may have had a permit, and then have waited in the parent's line.
        if route != Ok(Route::Through) {
            parent.leave_line(submitter);
        }
        drop_contained((old_waker, own_waker));
        result.map_err(Refusal::into_inner)
    }

    fn leave_line(&self, submitter: Submitter) {
        let (mut state, hash) = self.shared.lock_key(&self.key);
        match state.find(&self.key, hash) {
            Some(queue) => {
                let waker = state.edit_any_line(queue, |line| line.leave(self.in_line(submitter)));
                state.advance(queue);
                drop_contained(waker);
            }
            None => drop(state),
        }
        self.engine().parent.leave_line(submitter);
    }

    fn blocker(&self, submitter: Submitter) -> Blocker {
        let (engine, in_line) = (self.engine(), self.in_line(submitter));
        let (mut state, hash) = self.shared.lock_key(&self.key);
        let queue = state.find(&self.key, hash);
        let own = queue
            .and_then(|it| state.blocker_of_submitter(it, in_line, engine.capacity().as_ref()));
        drop(state);
        own.unwrap_or_else(|| engine.parent.blocker(submitter))
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(Self {
            shared: self.shared.detached(),
            key: self.key.clone(),
            due: self.due,
        })
    }

    fn count_rejected(&self, reason: RejectReason) {
        self.engine().intake.rejected.fetch_add(1, Relaxed);
        self.engine().meter.rejected(reason);
    }

    #[inline(always)]
    fn decorates(&self) -> bool {
        let engine = self.engine();
        engine.options.decorator.is_some()
            || engine.is_awaited_idle.load(Relaxed)
            || engine.parent.decorates()
    }

    fn decorate(&self, job: Job) -> Job {
        let engine = self.engine();
        engine.note_idle_moment();
        engine.parent.decorate(match &engine.options.decorator {
            Some(decorator) => decorator.apply(job),
            None => job,
        })
    }

    fn name(&self) -> &str {
        self.engine().name()
    }

    fn pool(&self) -> Option<PoolId> {
        self.engine().pool
    }

    fn depth(&self) -> usize {
        self.engine().depth
    }

    fn parallelism(&self) -> usize {
        self.engine()
            .limit
            .load(Relaxed)
            .min(self.engine().parent.parallelism())
    }

    fn bound(&self) -> Bound {
        let engine = self.engine();
        if !engine.has_own_bound() {
            return engine.parent.bound();
        }
        let own = engine
            .options
            .capacity
            .into_iter()
            .chain(engine.options.capacity_per_key);
        let capacity = own.min().filter(|&places| places != usize::MAX);
        Bound {
            capacity,
            target_wait: engine.options.target_wait,
        }
    }

    fn policy(&self) -> Option<Builtin> {
        let engine = self.engine();
        // A lane that nothing waits in is only a way to its parent.
        match engine.has_own_bound() || engine.is_limited.load(Relaxed) {
            true => self.current_policy().__builtin(),
            false => engine.parent.policy(),
        }
    }

    fn clock(&self) -> Clock {
        self.engine().clock.clone()
    }

    fn is_shutdown(&self) -> bool {
        self.engine().is_shutdown()
    }

    fn accepts(&self) -> bool {
        self.engine().lifecycle.accepts(|| self.is_insider()) && self.engine().parent.accepts()
    }

    fn hold(&self) -> bool {
        // No hold is undone here, as that could run user code under the caller's lock.
        let engine = self.engine();
        let is_held = engine.lifecycle.accepts(|| self.is_insider()) && engine.parent.hold();
        if is_held {
            engine.lifecycle.hold_again();
        }
        is_held
    }

    fn hold_again(&self) {
        self.engine().parent.hold_again();
        self.engine().lifecycle.hold_again();
    }

    fn release_hold(&self) {
        self.engine().release_own_hold();
        self.engine().parent.release_hold();
    }

    fn release_hold_while_busy(&self) {
        self.engine().lifecycle.release_hold();
        self.engine().parent.release_hold_while_busy();
    }

    fn children(&self) -> Option<&Children> {
        Some(self.engine().lifecycle.children())
    }
}

impl<K: Key> Bounded for KeyBackend<K> {
    fn push(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        self.enter(job, how).map_err(Refusal::into_inner)
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        let capacity = self.capacity_here();
        let job = self.decorate(job);
        let mut submission = self.begin();
        let route = submission.route(&job, capacity.as_ref());
        if let Some(capacity) = capacity.filter(|_| route == Ok(Route::Full))
            && let number = self.engine().intake.submitted.load(Relaxed)
            && let Some(victim) = submission.state.victim(submission.queue, &capacity, number)
        {
            return Ok(submission.evict(job, victim));
        }
        let result = submission.follow(route, job, |parent, job| parent.admit(job, Admit::Try));
        result.map(|()| None).map_err(Refusal::into_inner)
    }

    fn is_insider(&self) -> bool {
        is_inside(self.engine())
    }
}
