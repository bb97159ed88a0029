//! What follows a change to a queue: releasing its tasks, and telling those who wait.

use std::sync::Arc;
use std::task::Waker;

use workcrew_core::ConfigError;
use workcrew_sync::__private::Event;
use workcrew_sync::{contain, drop_contained};
use workcrew_task::__private::{Admit, HeldJob, nest};
use workcrew_task::{Job, TaskError};

use super::{Engine, Guard};
use crate::state::{Id, Key, Phase, Release, State};

/// What must wait until the lock is released, because it may run user code.
#[must_use]
pub(super) struct Callouts<K> {
    forgotten: Option<K>,
    news: Option<News>,
}

/// What those who wait for the lane are to be told. Most changes have none.
struct News {
    wakers: Vec<Waker>,
    idle: Option<Arc<Event>>,
    has_terminated: bool,
}

impl<K: Key> Engine<K> {
    /// Releases those of the queue's tasks whose turn has come, and the lock. Returns whether there
    /// were any. The queue may have been forgotten since the caller last held the lock.
    #[inline]
    pub(super) fn advance<'a>(&'a self, mut state: Guard<'a, K>, queue: Id) -> bool {
        let mut has_released = false;
        while state.queues.contains(queue) {
            let next = state.release_next(queue);
            let callouts = self.unlock_queue(state, queue);
            let Some(Release { job, receipt }) = next else {
                self.call_out(callouts);
                return has_released;
            };
            // Whichever may take long comes second: a waker, or an executor that runs the job here.
            if self.pool.is_some() {
                self.deliver(job, Admit::Owed);
                self.call_out(callouts);
            } else {
                self.call_out(callouts);
                self.deliver(job, Admit::Owed);
            }
            let Some(receipt) = receipt else { return true };
            has_released = true;
            state = self.state.lock();
            state.delivered(queue, receipt);
        }
        self.unlock(state);
        has_released
    }

    /// Gives the executor beneath a job that has a hold on it.
    #[inline]
    pub(super) fn deliver(&self, job: Job, how: Admit) {
        // A panic is another task's, or the executor's. Either way the job has been run or dropped.
        if let Some(Err(rejected)) = contain(|| self.beneath.admit(job, how)) {
            let error = TaskError::Rejected(rejected.reason());
            // Its end releases the next task, which may be refused in its turn.
            nest(|| rejected.into_task().abandon(error));
        }
    }

    /// Releases the lock after a change to `queue` that lets none of its tasks go.
    #[inline(always)]
    pub(super) fn unlock_queue(&self, mut state: Guard<'_, K>, queue: Id) -> Callouts<K> {
        if let Some(rate) = state.limits.rate {
            state.set_rate_timer(rate, queue);
        }
        state.grant_room(queue);
        Callouts {
            forgotten: state.forget_if_idle(queue),
            news: self.conclude(&mut state),
        }
    }

    /// Releases the lock after a change to no queue.
    #[inline(always)]
    pub(super) fn unlock(&self, mut state: Guard<'_, K>) {
        let news = self.conclude(&mut state);
        drop(state);
        if let Some(news) = news {
            self.announce(news);
        }
    }

    /// Brings the alarms and the phase up to date with a change.
    #[inline(always)]
    fn conclude(&self, state: &mut State<K>) -> Option<News> {
        if !state.is_idle() && state.timers.are_unused() && !state.has_wakers() {
            return None;
        }
        self.gather_news(state)
    }

    #[inline(never)]
    fn gather_news(&self, state: &mut State<K>) -> Option<News> {
        state.timers.keep_alarm(|due| {
            let this = self.this.clone();
            let ring = move || _ = this.upgrade().inspect(|this| this.on_alarm());
            self.clock.set_alarm(due, ring).ok()
        });
        let (mut idle, mut has_terminated) = (None, false);
        if state.is_idle() {
            (state.timer_guard, state.stall_alarm) = (None, None);
            idle = state.idle_event.take().and_then(|event| event.upgrade());
            if matches!(state.phase, Phase::Draining | Phase::Shutdown) {
                (state.phase, has_terminated) = (Phase::Terminated, true);
            }
        }
        (state.has_wakers() || idle.is_some() || has_terminated).then(|| News {
            wakers: state.take_wakers(),
            idle,
            has_terminated,
        })
    }

    #[inline(always)]
    pub(super) fn call_out(&self, callouts: Callouts<K>) {
        if let Some(key) = callouts.forgotten {
            drop_contained(key);
        }
        if let Some(news) = callouts.news {
            self.announce(news);
        }
    }

    #[inline(never)]
    fn announce(&self, news: News) {
        for waker in news.wakers {
            nest(|| waker.wake());
        }
        if news.has_terminated {
            self.meter.terminated();
            self.tenants.shut_down();
            self.terminated.set();
        }
        if let Some(idle) = news.idle {
            idle.set();
        }
    }

    fn on_alarm(&self) {
        self.state.lock().timers.alarm_is_spent();
        self.fire_timers();
    }

    /// Acts on the timers that are due, and says whether there were any.
    pub(super) fn fire_timers(&self) -> bool {
        let mut has_fired = false;
        loop {
            let mut state = self.state.lock();
            let Some(queue) = state.fire_timer() else {
                self.unlock(state);
                return has_fired;
            };
            has_fired = true;
            self.advance(state, queue);
        }
    }

    pub(crate) fn set_limit(&self, limit: usize) -> Result<(), ConfigError> {
        if limit == 0 {
            return Err(ConfigError::ZeroLimit);
        }
        let mut state = self.state.lock();
        state.limits.limit = limit;
        let in_demand = state
            .queues
            .iter()
            .filter(|(_, queue)| queue.is_in_demand());
        let in_demand: Vec<_> = in_demand.map(|(id, _)| id).collect();
        drop(state);
        for queue in in_demand {
            self.advance(self.state.lock(), queue);
        }
        Ok(())
    }
}
