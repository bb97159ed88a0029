//! A submission from start to end: admission, then the policy if that fails.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use workcrew_policy::{Admission, RejectionPolicy};
use workcrew_sync::{Deadline, Mutex, discard, thread};
use workcrew_task::{Job, RejectReason, Rejected};

use super::backlog::Backlog;
use crate::engine::{Loss, Patience, Pool};

pub(super) type Policy = Arc<dyn RejectionPolicy<Job>>;

/// What an executor and its spawners share, beyond the pool.
pub(super) struct Dispatcher {
    pub(super) pool: Arc<Pool<Backlog>>,
    policy: Mutex<Policy>,
    /// One eviction at a time: two could each wait for the other's job to arrive.
    evicting: Mutex<()>,
}

// The locks guard nothing that a panic could leave half-changed.
impl std::panic::UnwindSafe for Dispatcher {}
impl std::panic::RefUnwindSafe for Dispatcher {}

impl Dispatcher {
    pub(super) fn new(pool: Arc<Pool<Backlog>>, policy: Policy) -> Self {
        Self {
            pool,
            policy: Mutex::new(policy),
            evicting: Mutex::new(()),
        }
    }

    pub(super) fn set_policy(&self, policy: Policy) {
        let _dropped_after_unlock = std::mem::replace(&mut *self.policy.lock(), policy);
    }

    #[inline(always)]
    pub(super) fn execute(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.pool
            .admit(job, Patience::Unlimited)
            .or_else(|rejected| self.ask_policy(rejected))
    }

    #[inline]
    pub(super) fn try_execute(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.pool
            .admit(job, Patience::Brief)
            .inspect_err(|rejected| self.pool.count_rejected(rejected.reason()))
    }

    #[inline(never)]
    fn ask_policy(&self, rejected: Rejected<Job>) -> Result<(), Rejected<Job>> {
        let reason = rejected.reason();
        let (job, cause) = rejected.into_task_and_source();
        let policy = self.policy.lock().clone();
        let appeal = Appeal {
            dispatcher: self,
            refusal: Cell::new(Some(reason)),
        };
        let verdict = policy.reject(job, reason, &appeal);
        // It may have been replaced meanwhile, and its destructor must not hide the verdict.
        discard(policy);
        verdict.map_err(|rejected| match cause {
            Some(cause) if rejected.reason() == reason => rejected.with_source(cause),
            _ => rejected,
        })
    }

    /// Admits the job in place of the oldest that has no worker coming.
    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        let pool = &*self.pool;
        let job = match pool.admit(job, Patience::Unlimited) {
            Err(rejected) if rejected.reason() == RejectReason::Saturated => rejected.into_task(),
            result => return result.map(|()| None),
        };
        let turn = self.evicting.lock();
        if let Err(reason) = pool.enter_over_capacity() {
            return Err(Rejected::new(job, reason));
        }
        let victim = loop {
            let Some(seatless) = pool.overflow() else {
                break None;
            };
            // The new job is one of those without a seat, but is not in the queue yet.
            match pool
                .source()
                .evict(pool.live_jobs().saturating_sub(seatless - 1))
            {
                Some(job) => match pool.reclaim(job) {
                    None => continue,
                    victim => break victim,
                },
                // The jobs that fill the queue are still on their way in.
                None => thread::yield_now(),
            }
        };
        let callouts = victim
            .is_some()
            .then(|| pool.write_off_quietly(Loss::Discarded));
        drop(turn);
        pool.enqueue(job);
        drop(callouts);
        Ok(victim)
    }
}

/// The pool as the policy sees it during one submission.
struct Appeal<'a> {
    dispatcher: &'a Dispatcher,
    /// The latest reason for refusing, or `None` once the pool has taken the task.
    refusal: Cell<Option<RejectReason>>,
}

impl Appeal<'_> {
    fn record<T>(&self, result: Result<T, Rejected<Job>>) -> Result<T, Rejected<Job>> {
        self.refusal.set(
            self.refusal
                .get()
                .and(result.as_ref().err().map(Rejected::reason)),
        );
        result
    }
}

impl Admission<Job> for Appeal<'_> {
    fn offer(&self, job: Job) -> Result<(), Rejected<Job>> {
        self.record(self.dispatcher.pool.admit(job, Patience::Brief))
    }

    fn offer_timeout(&self, job: Job, timeout: Duration) -> Result<(), Rejected<Job>> {
        self.record(self.dispatcher.pool.admit_by(job, Deadline::after(timeout)))
    }

    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        self.record(self.dispatcher.displace(job))
    }

    fn run_on_caller(&self, job: Job) {
        job.run();
    }

    fn is_own_worker(&self) -> bool {
        self.dispatcher.pool.has_a_seat()
    }
}

impl Drop for Appeal<'_> {
    /// Counts the rejection here, so that it counts even if the policy panics.
    fn drop(&mut self) {
        if let Some(reason) = self.refusal.get() {
            self.dispatcher.pool.count_rejected(reason);
        }
    }
}
