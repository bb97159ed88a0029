//! Some of a lane's keys, under a lock of their own, and what follows each change to them:
//! releasing tasks, setting alarms, and waking submitters.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use workcrew_sync::__private::{Alarm, TimerGuard};
use workcrew_sync::{BackoffMutex, Deadline, MutexGuard, contain, drop_contained};
use workcrew_task::__private::{Link, abandon_refused, announce, stub, wake};
use workcrew_task::Job;

use super::Engine;
use crate::state::{Id, Key, Leftovers, Limits, Released, State};

/// A task is linked to its shard and not to the lane, so that counting that reference touches only
/// the cache line of the lock. A shard lives for as long as it has tasks or the lane has a handle.
#[repr(C)]
pub(crate) struct Shard<K> {
    locked: BackoffMutex<Locked<K>>,
    pub(super) engine: Arc<Engine<K>>,
    this: Weak<Self>,
}

#[repr(C)]
pub(super) struct Locked<K> {
    state: State<K>,
    /// It is set while the shard has a hold on the parent. A closure that waits has no link yet, and
    /// this keeps the shard alive for it.
    pub(super) hold: Option<Arc<Shard<K>>>,
    /// The alarm for the first of the state's timers, and when it is due.
    alarm: Option<(Deadline, Alarm)>,
    /// While there are tasks that need alarms, this makes sure that those can be set.
    pub(super) timer_guard: Option<TimerGuard>,
}

/// A shard, locked. Each method that takes it releases the lock.
pub(super) struct Guard<'a, K> {
    pub(super) shard: &'a Shard<K>,
    pub(super) locked: MutexGuard<'a, Locked<K>>,
}

impl<K> Deref for Guard<'_, K> {
    type Target = State<K>;

    #[inline(always)]
    fn deref(&self) -> &State<K> {
        &self.locked.state
    }
}

impl<K> DerefMut for Guard<'_, K> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State<K> {
        &mut self.locked.state
    }
}

/// What must wait until the lock is released, because it may run user code.
#[must_use]
pub(super) struct Callouts<K> {
    leftovers: Option<Box<Leftovers<K>>>,
    may_be_idle: bool,
}

impl<K: Key> Callouts<K> {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.leftovers.is_none() && !self.may_be_idle
    }

    #[inline(always)]
    pub(super) fn run(self, engine: &Engine<K>) {
        if !self.is_empty() {
            self.run_each(engine);
        }
    }

    #[inline(never)]
    fn run_each(self, engine: &Engine<K>) {
        if let Some(leftovers) = self.leftovers {
            leftovers.wakers.into_iter().for_each(wake);
            leftovers.keys.into_iter().for_each(drop_contained);
        }
        if self.may_be_idle {
            engine.check_idle();
        }
    }
}

impl<K: Key> Shard<K> {
    pub(super) fn new(engine: Arc<Engine<K>>, limits: Limits) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            locked: BackoffMutex::new(Locked {
                state: State::new(
                    limits,
                    engine.clock.clone(),
                    this.clone() as Weak<dyn Link>,
                    engine.pool,
                ),
                hold: None,
                alarm: None,
                timer_guard: None,
            }),
            engine,
            this: this.clone(),
        })
    }

    #[inline(always)]
    pub(super) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("the caller has a reference")
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, K> {
        let (shard, locked) = (self, self.locked.lock());
        Guard { shard, locked }
    }

    pub(super) fn try_lock(&self) -> Option<Guard<'_, K>> {
        let (shard, locked) = (self, self.locked.try_lock()?);
        Some(Guard { shard, locked })
    }

    /// Gives the parent a job that the shard has a hold for.
    pub(super) fn deliver(&self, job: Job) {
        // A panic is another task's, or the parent's. Either way the job has been run or dropped.
        if let Some(Err(rejected)) = contain(|| self.engine.parent.force_push(job)) {
            abandon_refused(rejected);
        }
    }

    fn fire_timers(&self) {
        let mut state = self.lock();
        state.locked.alarm = None;
        while let Some(queue) = state.fire_timer() {
            state.advance(queue);
            state = self.lock();
        }
        state.conclude_unchanged().run(&self.engine);
    }

    fn lapse_grants(&self, queue: Id) {
        let mut state = self.lock();
        if state.queues.contains(queue) {
            let wakers = state.edit_line(queue, |line| line.tick());
            state.leftovers().wakers.extend(wakers);
            state.watch_grants(queue);
        }
        state.advance(queue);
    }
}

impl<K> Drop for Shard<K> {
    /// A stall's dump still counts the tasks of a shard that has gone.
    fn drop(&mut self) {
        let (engine, counts) = (&self.engine, &self.locked.lock().state.counts);
        engine.intake.accepted.fetch_add(counts.accepted, Relaxed);
        for (count, more) in engine.ended_in_dropped_shards.iter().zip(counts.ended) {
            count.fetch_add(more, Relaxed);
        }
    }
}

impl<K: Key> Guard<'_, K> {
    /// Releases the tasks that a change to `queue` has let go. The queue may have been forgotten
    /// since the caller last held the lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn advance(self, queue: Id) {
        match self.may_release(queue) {
            false => self.unlock(queue),
            true => self.deliver_each(queue),
        }
    }

    #[inline(never)]
    fn deliver_each(mut self, changed: Id) {
        let (shard, engine, mut has_delivered) = (self.shard, &*self.shard.engine, false);
        // Any other parent may run a job inside the call, and the next must not wait for that.
        let keeps_order = engine.pool.is_some() && self.limits.total == usize::MAX;
        while let Some(released) = self.release_next(changed) {
            let (queue, job) = (released.id.queue, self.job_of(released));
            self.queues[queue].is_delivering = keeps_order;
            let callouts = self.conclude(queue);
            // Whichever may take long comes second: a waker, or a parent that runs the job here.
            if engine.pool.is_some() {
                shard.deliver(job);
                self = shard.lock();
                if keeps_order {
                    self.queues[queue].is_delivering = false;
                }
                if !callouts.is_empty() {
                    drop(self);
                    callouts.run(engine);
                    self = shard.lock();
                }
            } else {
                callouts.run(engine);
                shard.deliver(job);
                self = shard.lock();
            }
            has_delivered = true;
        }
        self.unlock(changed);
        // Workers that wait for the lane may now be the only ones who could run these.
        engine
            .pool
            .filter(|_| has_delivered)
            .into_iter()
            .for_each(announce);
    }

    /// The job of a task that has just been released, for the parent.
    pub(super) fn job_of(&mut self, released: Released) -> Job {
        self.take_job(released.id)
            .expect("a task is released only once")
    }

    /// As `job_of`, for a place that has been reserved, and so can take a stub.
    #[inline(always)]
    pub(super) fn job_for_reserved_place(&mut self, released: Released) -> Job {
        match released.is_bare {
            true => stub(self.shard.shared(), released.id.to_bits()),
            false => self.job_of(released),
        }
    }

    /// Ends a change to `queue` that lets none of its tasks go.
    #[inline(always)]
    pub(super) fn unlock(self, queue: Id) {
        let engine = &self.shard.engine;
        self.conclude(queue).run(engine);
    }

    /// As `unlock`, but leaves it to the caller when the user code runs.
    #[inline(always)]
    pub(super) fn conclude(mut self, queue: Id) -> Callouts<K> {
        self.refresh(queue);
        self.conclude_unchanged()
    }

    #[inline(always)]
    pub(super) fn refresh(&mut self, queue: Id) {
        let engine = &self.shard.engine;
        self.locked.state.refresh(queue, || engine.capacity());
    }

    /// Ends a change to no queue.
    #[inline(always)]
    pub(super) fn conclude_unchanged(mut self) -> Callouts<K> {
        if !self.timers.is_empty() || self.locked.alarm.is_some() {
            self.keep_alarm();
        }
        let is_idle = self.is_idle();
        if is_idle && self.locked.timer_guard.is_some() {
            self.locked.timer_guard = None;
        }
        Callouts {
            leftovers: self.leftovers.take().map(|it| self.watch_each(it)),
            may_be_idle: is_idle && self.shard.engine.cares_for_idleness(),
        }
    }

    /// Whether the caller must release the hold on the parent, which no task needs any more.
    #[inline(always)]
    pub(super) fn take_spare_hold(&mut self) -> bool {
        // The caller has a reference of its own to the shard, so this is not the last.
        self.counts.held == 0 && self.locked.hold.take().is_some()
    }

    /// Sees to it that an alarm goes off no later than the shard's first timer.
    #[inline(never)]
    fn keep_alarm(&mut self) {
        let (shard, first) = (self.shard, self.timers.first_due());
        let alarm = &mut self.locked.alarm;
        match first {
            None => *alarm = None,
            Some(due) if alarm.as_ref().is_none_or(|(set_for, _)| due < *set_for) => {
                let this = shard.this.clone();
                let ring = move || _ = this.upgrade().inspect(|this| this.fire_timers());
                *alarm = (shard.engine.clock.set_alarm(due, ring).ok()).map(|it| (due, it));
            }
            Some(_) => {}
        }
    }

    #[inline(never)]
    fn watch_each(&mut self, mut leftovers: Box<Leftovers<K>>) -> Box<Leftovers<K>> {
        (leftovers.granted_in.drain(..)).for_each(|queue| self.watch_grants(queue));
        leftovers
    }

    fn watch_grants(&mut self, queue: Id) {
        let this = &self.shard.this;
        let on_tick = || {
            let this = this.clone();
            move || _ = this.upgrade().inspect(|this| this.lapse_grants(queue))
        };
        self.edit_line(queue, |line| line.watch(on_tick));
    }
}
