//! The way into a lane.

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use workcrew_core::__private::{Bounded, Meter, refused};
use workcrew_sync::__private::{Clock, TimerGuard};
use workcrew_sync::atomic::Ordering::Relaxed;
use workcrew_sync::{Deadline, drop_contained, now};
use workcrew_task::__private::{Admit, Backend, HeldJob, OwnerId, Place, Task, Tenant, Ticket};
use workcrew_task::{Job, RejectReason, Rejected};

use super::{Engine, Guard, Shared};
use crate::state::{Id, Key, Route};

/// A lane under one key.
#[derive(Clone)]
pub(crate) struct Entrance<K> {
    pub(crate) shared: Arc<Shared<K>>,
    pub(crate) key: K,
    /// When the jobs that come this way are due, if they are delayed.
    due: Option<Deadline>,
}

/// Who would not take a job.
enum Refusal {
    /// The lane, whose policy has yet to be asked.
    Lane(Rejected<Job>),
    /// The executor beneath, which has the last word.
    Beneath(Rejected<Job>),
}

impl Refusal {
    fn into_inner(self) -> Rejected<Job> {
        let (Self::Lane(rejected) | Self::Beneath(rejected)) = self;
        rejected
    }
}

/// A submission, while it has the lock. Each method that takes it releases the lock.
struct Arrival<'a, K> {
    engine: &'a Arc<Engine<K>>,
    state: Guard<'a, K>,
    queue: Id,
    job: Job,
    due: Option<Deadline>,
    gauge: QueuedGauge<'a>,
}

/// A submission's share of the gauge of queued tasks, which dropping this takes back. It is added
/// before the lock is taken: a recorder is user code, and afterwards the task may already have
/// started and lowered the gauge.
struct QueuedGauge<'a>(&'a Meter);

impl<'a> QueuedGauge<'a> {
    #[inline]
    fn raise(meter: &'a Meter) -> Self {
        meter.queue_changed(1);
        Self(meter)
    }

    /// Leaves the lowering to the task's start or end.
    #[inline]
    fn leave_raised(self) {
        std::mem::forget(self);
    }
}

impl Drop for QueuedGauge<'_> {
    fn drop(&mut self) {
        self.0.queue_changed(-1);
    }
}

#[inline]
fn task_in(job: &Job) -> &Task {
    job.task().expect("a job is given a task on arrival")
}

impl<K: Key> Entrance<K> {
    pub(crate) fn new(shared: Arc<Shared<K>>, key: K) -> Self {
        let due = None;
        Self { shared, key, due }
    }

    pub(crate) fn schedule(&self, delay: Duration, job: Job) -> Result<(), Rejected<Job>> {
        let due = (!delay.is_zero()).then(|| self.shared.engine.clock.after(delay));
        Self {
            due,
            ..self.clone()
        }
        .admit(job, Admit::Policy)
    }

    #[inline]
    fn lock_queue(&self) -> (Guard<'_, K>, Id) {
        let engine = &self.shared.engine;
        let hash = (engine.hasher.as_ref()).map_or(0, |hasher| hasher.hash_one(&self.key));
        let mut state = engine.state.lock();
        let queue = state.queue_of(&self.key, hash);
        (state, queue)
    }

    #[inline(always)]
    fn arrive(&self, job: Job) -> Arrival<'_, K> {
        let job = self.decorate(job).with_task();
        let gauge = QueuedGauge::raise(&self.shared.engine.meter);
        let (state, queue) = self.lock_queue();
        Arrival {
            engine: &self.shared.engine,
            state,
            queue,
            job,
            due: self.due,
            gauge,
        }
    }

    #[inline]
    fn enter(&self, job: Job, how: Admit) -> Result<(), Refusal> {
        let mut arrival = self.arrive(job);
        match arrival.route() {
            Ok(Route::Through) => arrival.pass(|beneath, job| beneath.admit(job, how)),
            Ok(Route::Full) if how != Admit::Overflow => arrival.refuse(RejectReason::Saturated),
            Ok(_) => arrival.stay(),
            Err(reason) => arrival.refuse(reason),
        }
    }

    /// Takes a job that a lane on top of this one has a hold for.
    fn enter_owed(&self, job: Job, how: Admit) {
        let mut arrival = self.arrive(job);
        arrival.state.holds -= 1;
        // If the timer thread cannot start now, the lane's next change tries again.
        _ = arrival.secure_timer();
        arrival.keep(how);
    }
}

impl<K: Key> Arrival<'_, K> {
    #[inline]
    fn route(&mut self) -> Result<Route, RejectReason> {
        if !self.state.accepts_from_this_thread() {
            return Err(RejectReason::Shutdown);
        }
        self.secure_timer()?;
        let route = self.state.route(self.queue, self.due.is_some());
        // A pool that drains tells its lanes nothing, and an outsider must not wait for room in vain.
        let is_own_worker = || (self.engine.pool).is_some_and(OwnerId::depends_on_this_thread);
        if route == Route::Full
            && self.engine.pool.is_some()
            && self.engine.beneath.is_shutdown()
            && !is_own_worker()
        {
            return Err(RejectReason::Shutdown);
        }
        Ok(route)
    }

    #[inline]
    fn secure_timer(&mut self) -> Result<(), RejectReason> {
        let follows_clock = self.state.limits.rate.is_some() || self.due.is_some();
        let needs_timer = follows_clock && matches!(self.engine.clock, Clock::System)
            || self.engine.options.on_stall.is_some()
            || (task_in(&self.job).options())
                .is_some_and(|options| options.run_within != Duration::MAX);
        if needs_timer && self.state.timer_guard.is_none() {
            let guard = TimerGuard::new().map_err(|_| RejectReason::SpawnFailed)?;
            self.state.timer_guard = Some(guard);
        }
        Ok(())
    }

    fn refuse(self, reason: RejectReason) -> Result<(), Refusal> {
        self.engine.advance(self.state, self.queue);
        Err(Refusal::Lane(Rejected::new(self.job, reason)))
    }

    /// Gives the task an entry and links it to that. One that is already over is only counted.
    #[inline(always)]
    fn link(&mut self) -> Option<Id> {
        let since = match self.engine.meter.is_on() {
            true => Deadline::at(now()),
            false => Deadline::NEVER,
        };
        let task = task_in(&self.job);
        let id = self.state.add(self.queue, task.clone(), since);
        // The link comes first, so whoever takes the task after the check finds it.
        let is_linked = task.link(self.engine.clone(), id.to_bits());
        match self.job.bind(None, Place::Queued) {
            Err(ending) if !is_linked || task.unlink(&**self.engine) => {
                self.state.withdraw(id);
                self.state.stats.accepted += 1;
                self.state.count(ending);
                None
            }
            _ => Some(id),
        }
    }

    /// Gives the task a turn, and has `submit` take it to the executor beneath.
    #[inline]
    fn pass(
        mut self,
        submit: impl FnOnce(&dyn Backend, Job) -> Result<(), Rejected<Job>>,
    ) -> Result<(), Refusal> {
        let (id, engine) = (self.link(), &**self.engine);
        let Some(id) = id else {
            engine.advance(self.state, self.queue);
            return Ok(());
        };
        self.state.release(id);
        engine.call_out(engine.unlock_queue(self.state, self.queue));
        self.gauge.leave_raised();

        let (task, accepted) = (task_in(&self.job).clone(), CountOnDrop(engine));
        let result = submit(&*engine.beneath, self.job);
        if result.is_err() && task.unlink(engine) {
            std::mem::forget(accepted);
            engine.meter.queue_changed(-1);
            let mut state = engine.state.lock();
            state.withdraw(id);
            engine.advance(state, self.queue);
        }
        result.map_err(Refusal::Beneath)
    }

    #[inline]
    fn stay(self) -> Result<(), Refusal> {
        if !self.engine.beneath.hold() {
            return self.refuse(RejectReason::Shutdown);
        }
        self.keep(Admit::Owed);
        Ok(())
    }

    /// Keeps a job that has a hold on the executor beneath.
    #[inline]
    fn keep(mut self, how: Admit) {
        let (id, engine) = (self.link(), self.engine);
        let Some(id) = id else {
            engine.advance(self.state, self.queue);
            return engine.beneath.release_hold();
        };
        self.state.stats.accepted += 1;
        self.gauge.leave_raised();
        let task = task_in(&self.job);
        let expiring = (task.start_by() != Deadline::NEVER).then(|| task.clone());
        match self.due {
            Some(due) => self.state.delay(id, self.job, due),
            None => self.state.enqueue(id, self.job),
        }
        match how {
            Admit::InPlace => _ = engine.help_waiting(self.state, id),
            _ => _ = engine.advance(self.state, self.queue),
        }
        expiring.inspect(Task::expire_on_time);
    }
}

/// Counts a task as accepted, even if it runs on its submitter and its panic unwinds from there.
struct CountOnDrop<'a, K>(&'a Engine<K>);

impl<K> Drop for CountOnDrop<'_, K> {
    #[inline]
    fn drop(&mut self) {
        self.0.passed_through.fetch_add(1, Relaxed);
    }
}

/// A submitter waits either for room in the lane or, once its turn has come, for room beneath. Its
/// ticket says which in its lowest bit.
#[derive(Default)]
struct Tickets {
    own: Option<Ticket>,
    beneath: Option<Ticket>,
}

impl Tickets {
    fn unpack(ticket: Option<Ticket>) -> Self {
        let with_bit = |bit| {
            ticket
                .filter(|it| it.0 % 2 == bit)
                .map(|it| Ticket(it.0 / 2))
        };
        Self {
            own: with_bit(0),
            beneath: with_bit(1),
        }
    }

    fn pack(self) -> Option<Ticket> {
        let own = self.own.map(|it| Ticket(it.0 * 2));
        own.or(self.beneath.map(|it| Ticket(it.0 * 2 + 1)))
    }
}

impl<K: Key> Backend for Entrance<K> {
    #[inline]
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        let how = job.resolve(how);
        if matches!(how, Admit::Owed | Admit::InPlace) {
            self.enter_owed(job, how);
            return Ok(());
        }
        self.enter(job, how).or_else(|refusal| match refusal {
            Refusal::Lane(rejected) => {
                let policy = self.shared.engine.options.policy.clone();
                refused(self, policy, rejected, how)
            }
            Refusal::Beneath(rejected) => {
                self.count_rejected(rejected.reason());
                Err(rejected)
            }
        })
    }

    fn share(&self) -> Arc<dyn Backend> {
        Arc::new(Self {
            shared: self.shared.detached(),
            key: self.key.clone(),
            due: self.due,
        })
    }

    fn admit_in_turn(
        &self,
        job: Job,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut spare_waker = Some(waker.clone());
        let mut arrival = self.arrive(job);
        let (mut held, mut kept) = (Tickets::unpack(ticket.take()), Tickets::default());
        let old_waker = held.own.and_then(|own| arrival.state.leave_line(own));
        let result = match arrival.route() {
            Ok(Route::Through) => arrival.pass(|beneath, job| {
                kept.beneath = held.beneath.take();
                beneath.admit_in_turn(job, &mut kept.beneath, waker)
            }),
            Ok(Route::Wait) => arrival.stay(),
            Ok(Route::Full) => {
                let Arrival { state, queue, .. } = &mut arrival;
                let own = *kept
                    .own
                    .insert(held.own.unwrap_or_else(|| state.new_ticket()));
                if let Some(waker) = spare_waker.take() {
                    state.join_line(own, *queue, self.due.is_some(), waker);
                }
                arrival.refuse(RejectReason::Saturated)
            }
            Err(reason) => arrival.refuse(reason),
        };
        *ticket = kept.pack();
        if let Some(unused) = held.beneath {
            self.shared.engine.beneath.give_up(unused);
        }
        drop_contained((old_waker, spare_waker));
        result.map_err(Refusal::into_inner)
    }

    fn give_up(&self, ticket: Ticket) {
        let (engine, Tickets { own, beneath }) =
            (&self.shared.engine, Tickets::unpack(Some(ticket)));
        if let Some(ticket) = beneath {
            engine.beneath.give_up(ticket);
        }
        if let Some(ticket) = own {
            let (mut state, queue) = self.lock_queue();
            let waker = state.leave_line(ticket);
            engine.advance(state, queue);
            drop_contained(waker);
        }
    }

    fn count_rejected(&self, reason: RejectReason) {
        self.shared.engine.state.lock().stats.rejected += 1;
        self.shared.engine.meter.rejected(reason);
    }

    #[inline]
    fn decorate(&self, job: Job) -> Job {
        let engine = &self.shared.engine;
        engine.beneath.decorate(match &engine.options.decorator {
            Some(decorator) => decorator.apply(job),
            None => job,
        })
    }

    fn pool(&self) -> Option<OwnerId> {
        self.shared.engine.pool
    }

    fn clock(&self) -> Clock {
        self.shared.engine.clock.clone()
    }

    fn is_shutdown(&self) -> bool {
        self.shared.engine.is_shutdown()
    }

    fn hold(&self) -> bool {
        let engine = &self.shared.engine;
        let mut state = engine.state.lock();
        let is_held = state.accepts_from_this_thread() && engine.beneath.hold();
        state.holds += usize::from(is_held);
        is_held
    }

    fn release_hold(&self) {
        let engine = &self.shared.engine;
        let mut state = engine.state.lock();
        state.holds -= 1;
        engine.unlock(state);
        engine.beneath.release_hold();
    }

    fn add_tenant(&self, tenant: Weak<dyn Tenant>) {
        self.shared.engine.tenants.add(tenant);
    }
}

impl<K: Key> Bounded for Entrance<K> {
    fn offer(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        self.enter(job, how).map_err(Refusal::into_inner)
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        let (engine, mut arrival) = (&self.shared.engine, self.arrive(job));
        let mut victim = None;
        let result = match arrival.route() {
            Ok(Route::Through) => arrival.pass(|beneath, job| beneath.admit(job, Admit::Try)),
            Ok(Route::Wait) => arrival.stay(),
            Ok(Route::Full) => match arrival.state.oldest_in_the_way(arrival.queue) {
                None => arrival.refuse(RejectReason::Saturated),
                Some(_) if !engine.beneath.hold() => arrival.refuse(RejectReason::Shutdown),
                Some(oldest) => {
                    let its_queue = arrival.state.entries[oldest].queue;
                    victim = arrival.state.take_out(oldest);
                    arrival.keep(Admit::Owed);
                    engine.advance(engine.state.lock(), its_queue);
                    Ok(())
                }
            },
            Err(reason) => arrival.refuse(reason),
        };
        let victim = victim.inspect(|victim| victim.hand_back(None));
        result.map(|()| victim).map_err(Refusal::into_inner)
    }

    fn runs_on_caller(&self) -> bool {
        false
    }

    /// A task of the pool beneath is not enough, or no pipeline into a lane would meet its capacity.
    fn ran_stage_before(&self, _: &Job) -> bool {
        self.shared.engine.state.lock().is_running_here()
    }

    fn is_running_here(&self) -> bool {
        let engine = &self.shared.engine;
        let state = engine.state.lock();
        // A wrapper hides which pool is beneath, but a task that waits there knows.
        let is_beneath = || (state.unstarted_tasks(1).iter()).any(Task::is_with_this_threads_pool);
        state.is_running_here() || engine.pool.is_none() && is_beneath()
    }
}
