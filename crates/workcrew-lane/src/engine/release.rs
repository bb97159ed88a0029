//! What follows a change to a queue: releasing its tasks, setting alarms, and waking submitters.

use std::sync::atomic::Ordering::Relaxed;

use workcrew_core::ConfigError;
use workcrew_sync::{contain, drop_contained};
use workcrew_task::__private::{abandon_refused, announce, wake};
use workcrew_task::Job;

use super::{Engine, Guard};
use crate::state::{Id, Key, Leftovers, Limits};

/// What must wait until the lock is released, because it may run user code.
#[must_use]
pub(super) struct Callouts<K> {
    leftovers: Option<Leftovers<K>>,
    may_be_idle: bool,
}

impl<K> Callouts<K> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.leftovers.is_none() && !self.may_be_idle
    }
}

impl<K: Key> Engine<K> {
    /// Releases the tasks that a change to `queue` has let go, and the lock. The queue may have been
    /// forgotten since the caller last held the lock.
    #[inline]
    pub(super) fn advance<'a>(&'a self, mut state: Guard<'a, K>, queue: Id) {
        match state.release_next(queue) {
            None => self.unlock(state, queue),
            Some(next) => self.deliver_each(state, queue, next),
        }
    }

    #[inline(never)]
    fn deliver_each<'a>(&'a self, mut state: Guard<'a, K>, changed: Id, first: (Job, Id)) {
        // Any other parent may run a job inside the call, and the next must not wait for that.
        let keeps_order = self.pool.is_some() && state.limits.total == usize::MAX;
        let (mut next, shard) = (Some(first), state.shard);
        while let Some((job, queue)) = next {
            state.queues[queue].is_delivering = keeps_order;
            let callouts = self.conclude(state, queue);
            // Whichever may take long comes second: a waker, or a parent that runs the job here.
            if self.pool.is_some() {
                self.deliver(job);
                state = self.lock(shard);
                if keeps_order {
                    state.queues[queue].is_delivering = false;
                }
                if !callouts.is_empty() {
                    drop(state);
                    self.call_out(callouts);
                    state = self.lock(shard);
                }
            } else {
                self.call_out(callouts);
                self.deliver(job);
                state = self.lock(shard);
            }
            next = state.release_next(changed);
        }
        self.unlock(state, changed);
        // Workers that wait for the lane may now be the only ones who could run these.
        self.pool.into_iter().for_each(announce);
    }

    /// Gives the parent a job that the lane has a hold for.
    pub(super) fn deliver(&self, job: Job) {
        // A panic is another task's, or the parent's. Either way the job has been run or dropped.
        if let Some(Err(rejected)) = contain(|| self.parent.force_push(job)) {
            abandon_refused(rejected);
        }
    }

    /// Releases the lock after a change to `queue` that lets none of its tasks go.
    #[inline(always)]
    pub(super) fn unlock(&self, state: Guard<'_, K>, queue: Id) {
        self.call_out(self.conclude(state, queue));
    }

    /// As `unlock`, but leaves it to the caller when the user code runs.
    #[inline(always)]
    pub(super) fn conclude(&self, mut state: Guard<'_, K>, queue: Id) -> Callouts<K> {
        state.refresh(queue, || self.capacity());
        self.conclude_unchanged(state)
    }

    /// Releases the lock after a change to no queue.
    #[inline(always)]
    pub(super) fn conclude_unchanged(&self, mut state: Guard<'_, K>) -> Callouts<K> {
        if !state.timers.is_empty() || state.locked.alarm.is_some() {
            self.keep_alarm(&mut state);
        }
        let is_idle = state.is_idle();
        if is_idle {
            state.locked.timer_guard = None;
        }
        Callouts {
            leftovers: (!state.leftovers.is_empty()).then(|| self.take_leftovers(&mut state)),
            may_be_idle: is_idle && self.cares_for_idleness(),
        }
    }

    /// Sees to it that an alarm goes off no later than the shard's first timer.
    #[inline(never)]
    fn keep_alarm(&self, state: &mut Guard<'_, K>) {
        let (shard, first) = (state.shard, state.timers.first_due());
        let alarm = &mut state.locked.alarm;
        match first {
            None => *alarm = None,
            Some(due) if alarm.as_ref().is_none_or(|(set_for, _)| due < *set_for) => {
                let this = self.this.clone();
                let ring = move || _ = this.upgrade().inspect(|this| this.fire_timers(shard));
                *alarm = self.clock.set_alarm(due, ring).ok().map(|it| (due, it));
            }
            Some(_) => {}
        }
    }

    fn fire_timers(&self, shard: usize) {
        let mut state = self.lock(shard);
        state.locked.alarm = None;
        while let Some(queue) = state.fire_timer() {
            self.advance(state, queue);
            state = self.lock(shard);
        }
        self.call_out(self.conclude_unchanged(state));
    }

    #[inline(never)]
    fn take_leftovers(&self, state: &mut Guard<'_, K>) -> Leftovers<K> {
        let (mut leftovers, shard) = (std::mem::take(&mut state.leftovers), state.shard);
        for queue in leftovers.granted_in.drain(..) {
            self.watch_grants(state, shard, queue);
        }
        leftovers
    }

    fn watch_grants(&self, state: &mut Guard<'_, K>, shard: usize, queue: Id) {
        let on_tick = || {
            let this = self.this.clone();
            move || {
                _ = this
                    .upgrade()
                    .inspect(|this| this.lapse_grants(shard, queue))
            }
        };
        state.edit_line(queue, |line| line.watch(on_tick));
    }

    fn lapse_grants(&self, shard: usize, queue: Id) {
        let mut state = self.lock(shard);
        if state.queues.contains(queue) {
            let wakers = state.edit_line(queue, |line| line.tick());
            state.leftovers.wakers.extend(wakers);
            self.watch_grants(&mut state, shard, queue);
        }
        self.advance(state, queue);
    }

    #[inline(always)]
    pub(super) fn call_out(&self, callouts: Callouts<K>) {
        if let Some(Leftovers { wakers, keys, .. }) = callouts.leftovers {
            wakers.into_iter().for_each(wake);
            keys.into_iter().for_each(drop_contained);
        }
        if callouts.may_be_idle {
            self.check_idle();
        }
    }

    /// Changes the limit or the rate of every key.
    pub(crate) fn change_limits(&self, change: impl Fn(&mut Limits)) {
        for shard in 0..self.shards.len() {
            let mut state = self.lock(shard);
            change(&mut state.limits);
            let Limits {
                per_key,
                total,
                rate,
            } = state.limits;
            self.limit.store(per_key.min(total), Relaxed);
            self.is_limited
                .store(per_key.min(total) != usize::MAX || rate.is_some(), Relaxed);
            let queues: Vec<_> = state.queues.iter().map(|(id, _)| id).collect();
            drop(state);
            queues
                .into_iter()
                .for_each(|queue| self.advance(self.lock(shard), queue));
        }
    }

    pub(crate) fn set_weight(&self, key: K, weight: u32) -> Result<(), ConfigError> {
        if weight == 0 {
            return Err(ConfigError::ZeroWeight);
        }
        let (mut state, hash) = self.lock_key(&key);
        let is_set = state.set_weight(key, hash, weight);
        self.call_out(self.conclude_unchanged(state));
        is_set
            .then_some(())
            .ok_or(ConfigError::WeightWithoutTotalLimit)
    }
}
