//! What a submitter can do about a full pool: wait its turn, or evict.
//!
//! While anyone is waiting or granted the gate is shut, so that newcomers take the lock and see
//! what is set aside.

use std::task::Waker;

use workcrew_sync::{drop_contained, thread};
use workcrew_task::__private::{Admit, Ending, HeldJob, Submitter};
use workcrew_task::{Job, RejectReason, Rejected};

use super::admission::Entry;
use super::state::{Fill, Phase};
use super::{Pool, Source};
use crate::rejection::is_saturated;

/// A custom queue that holds jobs, and gives up none this many times running, does not mean to.
/// Once is no proof, because a worker may have just emptied it.
const EVICTION_ATTEMPTS: u32 = 16;

/// What a full pool has found to make room with.
enum Eviction {
    /// A worker has made room meanwhile.
    Needless,
    Victim(Job),
    /// The user's storage gives up none of its jobs.
    Declined,
}

impl<S: Source> Pool<S> {
    pub(super) fn offer_in_turn(
        &self,
        job: Job,
        submitter: Submitter,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        let result = if self.gate.is_shut() {
            let job = self.prepare(job)?;
            let mut state = self.lock();
            match state.line.take_grant(submitter) {
                true => self.offer_locked(state, job, Entry::Granted),
                false if state.line.is_waiting(submitter) => {
                    Err(Rejected::new(job, RejectReason::Saturated))
                }
                false => self.offer_locked(state, job, Entry::Polled),
            }
        } else {
            self.offer(job, Entry::Polled)
        };
        if !is_saturated(&result) {
            return result;
        }
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let waker = waker.clone();
        let mut state = self.lock();
        // A drain that has begun since the refusal woke only those who were already waiting.
        if !state.is_open_to(Entry::Polled) {
            return result.map_err(|it| Rejected::new(it.into_task(), RejectReason::Shutdown));
        }
        // A grant that has come since the refusal is made again, to the new waker.
        let replaced = state.line.step_out(submitter);
        state.line.wait(submitter, waker);
        drop(state);
        drop_contained(replaced);
        result
    }

    /// Enters the gate of a full pool, for a job that will take another's place.
    fn enter_to_evict(&self) -> Result<(), RejectReason> {
        let mut state = self.state.lock();
        if state.phase >= Phase::Shutdown {
            return Err(RejectReason::Shutdown);
        }
        let Fill { tasks, seats, .. } = state.fill(self);
        let only_grants_fill_it = state.line.granted() > 0 && tasks <= seats;
        if state.live == 0 || state.queue_places() == 0 || only_grants_fill_it {
            return Err(RejectReason::Saturated);
        }
        self.gate.force_enter();
        Ok(())
    }

    /// How many older tasks have no seat, if the pool is over capacity. Room that has been granted
    /// to a waiter counts as taken.
    fn evictable(&self) -> Option<usize> {
        let mut state = self.state.lock();
        let Fill {
            tasks,
            seats,
            places,
        } = state.fill(self);
        let is_over = tasks + state.line.granted() as u64 > seats + places;
        // The new job is one of those without a seat, but is not in the queue yet.
        let older = tasks.saturating_sub(seats + 1) as usize;
        (is_over && older > 0).then_some(older)
    }

    /// Takes a job out of the source, for one that has entered the gate of the full pool.
    fn evict(&self, stubs: &mut Vec<Job>) -> Eviction {
        let mut declined = 0;
        while let Some(evictable) = self.evictable() {
            let spared = self.live_jobs().saturating_sub(evictable);
            if let Some(job) = self.source.evict(spared) {
                match self.reclaim(job, None, stubs) {
                    Some(victim) => return Eviction::Victim(victim),
                    None => continue,
                }
            }
            // Our own stores find nothing only while the jobs that fill them are on their way in.
            let is_withheld = self.source.push_may_panic() && self.source.stored() > 0;
            declined = if is_withheld { declined + 1 } else { 0 };
            if declined == EVICTION_ATTEMPTS {
                return Eviction::Declined;
            }
            thread::yield_now();
        }
        Eviction::Needless
    }
}

impl<S: Source> Pool<S> {
    pub(super) fn offer_or_evict(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        let job = match self.offer(job, Entry::New(Admit::Policy)) {
            Err(rejected) if rejected.reason() == RejectReason::Saturated => rejected.into_task(),
            result => return result.map(|()| None),
        };
        let mut stubs = Vec::new();
        let turn = self.evicting.lock();
        if let Err(reason) = self.enter_to_evict() {
            return Err(Rejected::new(job, reason));
        }
        let victim = match self.evict(&mut stubs) {
            Eviction::Needless => None,
            Eviction::Victim(victim) => Some(victim),
            // The new job has entered the gate, so it is too late to refuse it.
            Eviction::Declined => {
                drop(turn);
                self.observers.meter.queue_changed(1);
                self.count_unrun(Ending::Discarded);
                job.hand_back(None);
                return Ok(Some(job));
            }
        };
        let callouts = victim.is_some().then(|| {
            let mut state = self.lock();
            state.count_unrun(Ending::Discarded);
            state.unlock()
        });
        drop(turn);
        self.enqueue(job);
        drop(callouts);
        Ok(victim.inspect(|victim| victim.hand_back(None)))
    }
}
