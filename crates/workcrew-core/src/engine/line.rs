//! Submitters that wait for room, threads and futures alike.
//!
//! Each gets a ticket. When there is room, the lowest ticket is *invited*: one unit of room is set
//! aside for it, and it is woken to come and use it. While anyone is waiting or invited the gate is
//! shut, so that newcomers take the lock and see what is set aside.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Wake, Waker};

use workcrew_sync::{Deadline, Pace, Parker, Spinner, discard};
use workcrew_task::__private::PoolJob;
use workcrew_task::{Job, RejectReason, Rejected, TaskError};

use super::admission::Standing;
use super::{Loss, Patience, Pool, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket(u64);

#[derive(Default)]
pub(super) struct Line {
    waiting: BTreeMap<Ticket, Waker>,
    invited: BTreeSet<Ticket>,
    issued: u64,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.invited.is_empty()
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn invited(&self) -> usize {
        self.invited.len()
    }

    pub(super) fn invite_next(&mut self) -> Option<Waker> {
        let (ticket, waker) = self.waiting.pop_first()?;
        self.invited.insert(ticket);
        Some(waker)
    }

    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }
}

/// One submitter's standing in the line. It must end with [`Pool::leave_line`].
#[derive(Debug, Default)]
pub(crate) struct PlaceInLine(Option<Ticket>);

struct Unpark(Parker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<S: Source> Pool<S> {
    /// Admits the job if it is its turn. After `Saturated`, `waker` is woken when it is.
    pub(crate) fn admit_in_turn(
        &self,
        job: Job,
        place: &mut PlaceInLine,
        waker: &Waker,
        patience: Patience,
    ) -> Result<(), Rejected<Job>> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let rejected = match place.0 {
            None => self.admit(job, patience),
            Some(ticket) => {
                let (job, waker) = (self.stamp(job), waker.clone());
                let mut control = self.control();
                if !control.line.invited.remove(&ticket) {
                    let replaced = control.line.waiting.insert(ticket, waker);
                    drop(control);
                    discard(replaced);
                    return Err(Rejected::new(job, RejectReason::Saturated));
                }
                self.admit_locked(control, job, Standing::Invited, patience)
            }
        };
        if rejected
            .as_ref()
            .is_err_and(|rejected| rejected.reason() == RejectReason::Saturated)
        {
            let waker = waker.clone();
            let mut control = self.control();
            // One whose room was taken away keeps its ticket, and so its place at the front.
            let ticket = *place.0.get_or_insert_with(|| control.line.issue());
            control.line.waiting.insert(ticket, waker);
        } else {
            place.0 = None;
        }
        rejected
    }

    /// Gives up a place, and passes on any room that was set aside for it.
    pub(crate) fn leave_line(&self, place: &mut PlaceInLine) {
        if let Some(ticket) = place.0.take() {
            let mut control = self.control();
            control.line.invited.remove(&ticket);
            let waker = control.line.waiting.remove(&ticket);
            drop(control);
            discard(waker);
        }
    }

    /// Blocks until the job is admitted, or until the deadline. A job whose own start deadline
    /// comes first is accepted then, as expired.
    pub(crate) fn admit_by(&self, job: Job, deadline: Deadline) -> Result<(), Rejected<Job>> {
        let start_by = job.start_by();
        let result = Spinner::of_this_thread(|spinner| {
            if !deadline.has_passed() && self.spin_for_room(spinner) {
                self.enqueue(self.stamp(job));
                return Ok(());
            }
            spinner.sleep(|| self.sleep_for_room(job, deadline.min(start_by)))
        });
        match result {
            Err(rejected)
                if rejected.reason() == RejectReason::Saturated && start_by.has_passed() =>
            {
                self.expire_at_the_gate(rejected.into_task())
            }
            result => result,
        }
    }

    fn spin_for_room(&self, spinner: &mut Spinner) -> bool {
        let mut entered = false;
        spinner.spin(Pace::Relaxed, || {
            entered = self.gate.try_enter().is_ok();
            entered || self.gate.is_shut()
        });
        entered
    }

    fn sleep_for_room(&self, mut job: Job, deadline: Deadline) -> Result<(), Rejected<Job>> {
        let unpark = Arc::new(Unpark(Parker::default()));
        let waker = Waker::from(unpark.clone());
        let patience = if deadline == Deadline::NEVER {
            Patience::Unlimited
        } else {
            Patience::Brief
        };
        let mut waiting = Waiting {
            pool: self,
            place: PlaceInLine::default(),
        };
        loop {
            match self.admit_in_turn(job, &mut waiting.place, &waker, patience) {
                Err(rejected)
                    if rejected.reason() == RejectReason::Saturated && !deadline.has_passed() =>
                {
                    job = rejected.into_task();
                    unpark.0.park(deadline);
                }
                result => return result,
            }
        }
    }

    fn expire_at_the_gate(&self, job: Job) -> Result<(), Rejected<Job>> {
        let mut control = self.control();
        if control.shutdown {
            return Err(Rejected::new(job, RejectReason::Shutdown));
        }
        self.gate.force_enter();
        control.queue_change += 1;
        control.write_off(Loss::Expired);
        drop(control);
        job.abandon(TaskError::Expired);
        Ok(())
    }
}

struct Waiting<'a, S: Source> {
    pool: &'a Pool<S>,
    place: PlaceInLine,
}

impl<S: Source> Drop for Waiting<'_, S> {
    fn drop(&mut self) {
        self.pool.leave_line(&mut self.place);
    }
}
