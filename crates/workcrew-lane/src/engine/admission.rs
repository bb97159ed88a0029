//! The way into a lane.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use workcrew_core::__private::{Bounded, Policy, ask_policy};
use workcrew_core::policy::__private::Builtin;
use workcrew_core::policy::{Abort, Block};
use workcrew_sync::__private::{Clock, TimerGuard};
use workcrew_sync::{Deadline, drop_contained, now};
use workcrew_task::__private::{
    Admit, Backend, Blocker, Bound, Children, HeldJob, PoolId, Submitter, Task, is_inside,
};
use workcrew_task::{Job, RejectReason, Rejected};

use super::{Engine, Guard, Shared};
use crate::state::{Capacity, Holder, Id, Key, Route, Stage, link_key};

/// A lane under one key.
#[derive(Clone)]
pub(crate) struct KeyBackend<K> {
    pub(crate) shared: Arc<Shared<K>>,
    key: K,
    /// When the jobs that come this way are due, if they are delayed.
    due: Option<Deadline>,
}

/// Who would not take a job.
enum Refusal {
    /// The lane, whose policy has yet to be asked.
    Lane(Rejected<Job>),
    /// The parent, which has the last word.
    Parent(Rejected<Job>),
}

impl Refusal {
    fn into_inner(self) -> Rejected<Job> {
        let (Self::Lane(rejected) | Self::Parent(rejected)) = self;
        rejected
    }
}

/// A submission, while it has the lock. Each method that takes it releases the lock.
struct Submission<'a, K> {
    engine: &'a Arc<Engine<K>>,
    state: Guard<'a, K>,
    queue: Id,
    job: Job,
    due: Option<Deadline>,
}

impl<K: Key> KeyBackend<K> {
    pub(crate) fn new(shared: Arc<Shared<K>>, key: K) -> Self {
        let due = None;
        Self { shared, key, due }
    }

    #[inline]
    fn engine(&self) -> &Arc<Engine<K>> {
        &self.shared.engine
    }

    fn in_line(&self, mut submitter: Submitter) -> Submitter {
        submitter.is_delayed = self.due.is_some();
        submitter
    }

    #[inline(always)]
    fn begin(&self, job: Job) -> Submission<'_, K> {
        let engine = self.engine();
        let (mut state, hash) = engine.lock_key(&self.key);
        Submission {
            engine,
            queue: state.queue_of(&self.key, hash),
            state,
            job,
            due: self.due,
        }
    }

    /// What bounds a submission from this thread.
    #[inline]
    fn capacity_here(&self) -> Capacity {
        match self.engine().capacity() {
            // The pool does not make its own workers wait either.
            Capacity::Inherited { .. } if self.pool().is_some_and(PoolId::is_this_thread) => {
                Capacity::NONE
            }
            capacity => capacity,
        }
    }

    #[inline]
    fn enter(&self, job: Job, how: Admit) -> Result<(), Refusal> {
        let capacity = if how == Admit::Force {
            Capacity::NONE
        } else {
            self.capacity_here()
        };
        let mut submission = self.begin(self.decorate(job));
        match submission.route(capacity) {
            Ok(Route::Through) => submission.pass(|parent, job| parent.admit(job, how)),
            Ok(Route::Wait) => submission.wait(),
            Ok(Route::Full) => submission.refuse(RejectReason::Saturated),
            Err(reason) => submission.refuse(reason),
        }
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

impl<K: Key> Submission<'_, K> {
    #[inline(always)]
    fn route(&mut self, capacity: Capacity) -> Result<Route, RejectReason> {
        let engine = self.engine;
        if !engine.lifecycle.accepts(|| is_inside(&**engine)) {
            return Err(RejectReason::Shutdown);
        }
        self.secure_timer()?;
        match self.state.route(self.queue, self.due.is_some(), capacity) {
            // A parent that drains tells its lanes nothing.
            Route::Wait | Route::Full if !engine.parent.accepts() => Err(RejectReason::Shutdown),
            route => Ok(route),
        }
    }

    #[inline]
    fn secure_timer(&mut self) -> Result<(), RejectReason> {
        let follows_clock = self.state.limits.rate.is_some() || self.due.is_some();
        let options = self.job.task().and_then(Task::options);
        let needs_timer = follows_clock && matches!(self.engine.clock, Clock::System)
            || self.engine.options.on_stall.is_some()
            || options.is_some_and(|options| options.run_within != Duration::MAX);
        let timer_guard = &mut self.state.locked.timer_guard;
        if needs_timer && timer_guard.is_none() {
            *timer_guard = Some(TimerGuard::new().map_err(|_| RejectReason::SpawnFailed)?);
        }
        Ok(())
    }

    fn refuse(self, reason: RejectReason) -> Result<(), Refusal> {
        self.engine.advance(self.state, self.queue);
        Err(Refusal::Lane(Rejected::new(self.job, reason)))
    }

    /// Gives the job an entry, and links its task to that. One that is already over is only counted.
    #[inline(always)]
    fn add(engine: &Arc<Engine<K>>, state: &mut Guard<'_, K>, queue: Id, job: Job) -> Option<Id> {
        let number = engine.submissions.fetch_add(1, Relaxed);
        let (id, shard) = (state.add(queue, job, number), state.shard);
        let entry = &mut state.entries[id];
        if engine.meter.is_on() {
            entry.set_ready_at(now());
        }
        let Err(ending) = entry.link(engine, link_key(shard, id)) else {
            return Some(id);
        };
        state.remove(id);
        state.counts.accepted += 1;
        state.count(ending);
        None
    }

    /// Gives the task a permit, and has `submit` take it to the parent.
    #[inline]
    fn pass(
        self,
        submit: impl FnOnce(&dyn Backend, Job) -> Result<(), Rejected<Job>>,
    ) -> Result<(), Refusal> {
        let Self {
            engine,
            mut state,
            queue,
            job,
            ..
        } = self;
        let Some(id) = Self::add(engine, &mut state, queue, job.with_task()) else {
            engine.advance(state, queue);
            return Ok(());
        };
        let (job, shard) = (state.release(id), state.shard);
        engine.unlock(state, queue);
        engine.meter.queue_changed(1);
        let accepted = CountOnDrop(&engine.shards[shard].passed_through);
        let (task, result) = (job.task().cloned(), submit(&*engine.parent, job));
        // If the link has gone, the task has ended meanwhile, and the lane has counted it.
        if result.is_err() && task.is_some_and(|task| task.unlink(&**engine)) {
            std::mem::forget(accepted);
            engine.meter.queue_changed(-1);
            let mut state = engine.lock(shard);
            state.remove(id);
            engine.advance(state, queue);
        }
        result.map_err(Refusal::Parent)
    }

    #[inline]
    fn wait(self) -> Result<(), Refusal> {
        if self.state.held == 0 && !self.engine.parent.hold() {
            return self.refuse(RejectReason::Shutdown);
        }
        self.keep();
        Ok(())
    }

    /// Keeps the job in place of `victim`, and gives that one's job unless it has started or ended.
    fn evict(mut self, victim: Id) -> Option<Job> {
        let engine = self.engine;
        let state = &mut self.state;
        if state.held == 0 {
            engine.parent.hold_again();
        }
        // Once its task has been taken back, this job is a tombstone.
        let _old_job = state.take_job(victim);
        let entry = &state.entries[victim];
        let (task, its_queue, shard) = (entry.task().cloned(), entry.queue, state.shard);
        if entry.stage == Stage::Waiting {
            state.take_out(victim);
        }
        self.keep();
        engine.advance(engine.lock(shard), its_queue);
        task?.take_back()
    }

    /// Keeps the job. If the shard had no hold on the parent, the caller has just taken one.
    #[inline]
    fn keep(self) {
        let Self {
            engine,
            mut state,
            queue,
            job,
            due,
        } = self;
        let Some(id) = Self::add(engine, &mut state, queue, job) else {
            let is_unneeded = state.held == 0;
            engine.advance(state, queue);
            if is_unneeded {
                engine.parent.release_hold();
            }
            return;
        };
        state.counts.accepted += 1;
        state.held += 1;
        let shard = state.shard;
        state.holder.get_or_insert_with(|| Holder {
            lane: engine.clone(),
            shard,
        });
        let entry = &mut state.entries[id];
        entry.is_held = true;
        let expiring = entry
            .task()
            .filter(|it| it.start_by() != Deadline::NEVER)
            .cloned();
        match due {
            Some(due) => state.delay(id, due),
            None => state.enqueue(id),
        }
        engine.advance(state, queue);
        engine.meter.queue_changed(1);
        expiring.inspect(Task::expire_on_time);
    }
}

/// Counts a task as accepted, even if it runs on its submitter and its panic unwinds from there.
struct CountOnDrop<'a>(&'a std::sync::atomic::AtomicU64);

impl Drop for CountOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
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
        let mut submission = self.begin(job);
        // If the timer thread cannot start now, the lane's next change tries again.
        _ = submission.secure_timer();
        if submission.state.held == 0 {
            self.engine().parent.hold_again();
        }
        submission.keep();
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
        let mut submission = self.begin(self.decorate(job));
        let queue = submission.queue;
        let old_waker = submission
            .state
            .edit_any_line(queue, |line| line.step_out(in_line));
        let route = submission.route(capacity);
        let result = match route {
            Ok(Route::Through) => {
                submission.pass(|parent, job| parent.poll_push(job, submitter, waker))
            }
            Ok(Route::Wait) => submission.wait(),
            Ok(Route::Full) => {
                (submission.state).edit_line(queue, |line| {
                    own_waker.take().map(|it| line.wait(in_line, it))
                });
                submission.refuse(RejectReason::Saturated)
            }
            Err(reason) => submission.refuse(reason),
        };
        // The last attempt may have had a permit, and then have waited in the parent's line.
        if route != Ok(Route::Through) {
            parent.leave_line(submitter);
        }
        drop_contained((old_waker, own_waker));
        result.map_err(Refusal::into_inner)
    }

    fn leave_line(&self, submitter: Submitter) {
        let (mut state, hash) = self.engine().lock_key(&self.key);
        match state.find(&self.key, hash) {
            Some(queue) => {
                let waker = state.edit_any_line(queue, |line| line.leave(self.in_line(submitter)));
                self.engine().advance(state, queue);
                drop_contained(waker);
            }
            None => drop(state),
        }
        self.engine().parent.leave_line(submitter);
    }

    fn blocker(&self, submitter: Submitter) -> Blocker {
        let (engine, in_line) = (self.engine(), self.in_line(submitter));
        let (state, hash) = engine.lock_key(&self.key);
        let queue = state.find(&self.key, hash);
        let own = queue.and_then(|it| state.blocker_of_submitter(it, in_line, engine.capacity()));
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
        self.engine().lock(0).counts.rejected += 1;
        self.engine().meter.rejected(reason);
    }

    #[inline]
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
        let mut submission = self.begin(self.decorate(job));
        let result = match submission.route(capacity) {
            Ok(Route::Through) => submission.pass(|parent, job| parent.admit(job, Admit::Try)),
            Ok(Route::Wait) => submission.wait(),
            Ok(Route::Full) => match submission.state.victim(submission.queue, capacity) {
                Some(victim) => return Ok(submission.evict(victim)),
                None => submission.refuse(RejectReason::Saturated),
            },
            Err(reason) => submission.refuse(reason),
        };
        result.map(|()| None).map_err(Refusal::into_inner)
    }

    fn is_insider(&self) -> bool {
        is_inside(&**self.engine())
    }
}
