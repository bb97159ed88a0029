//! Delayed jobs, in a pool whose source keeps no time.
//!
//! Each waits in a heap, with a hold on the pool, and takes no place in the queue. When it is due
//! nobody is left to refuse it to, so it is queued even over capacity. While the queue is over
//! capacity, new timers meet the policy, so that a delay is no way around back-pressure.

use std::sync::Arc;
use std::task::Waker;

use workcrew_sync::__private::{Alarm, Clock, TimerGuard, TimerHeap, TimerKey};
use workcrew_sync::{Deadline, Mutex, contain, drop_contained, now};
use workcrew_task::__private::{
    Admit, Backend, Blocker, Ending, HeldJob, Link, Place, Submitter, Task, abandon_refused,
};
use workcrew_task::{Job, RejectReason, Rejected, TaskError};

use super::admission::Entry;
use super::{Pool, Source};
use crate::Stats;
use crate::rejection::{Bounded, ask_policy};

/// No user code runs under this lock, and the pool's is never taken under it.
pub(super) type Timers = Mutex<State>;

struct Timer {
    /// Orders the timers that are due at the same time.
    number: u64,
    job: Job,
}

#[derive(Default)]
pub(super) struct State {
    heap: TimerHeap<Timer>,
    /// How many timers have been set.
    set: u64,
    /// It is set for the first timer or earlier, unless a thread is firing.
    alarm: Option<(Deadline, Alarm)>,
    /// Keeps the timer thread while there are timers, so that the next alarm can be set.
    timer_guard: Option<TimerGuard>,
    /// One thread at a time queues the due jobs, which keeps them in order.
    is_firing: bool,
    /// The timers that never reached the queue, by their [`Ending`].
    unrun: [u64; 5],
    /// The most that the statistics have given as accepted.
    reported: u64,
}

impl State {
    /// The task's timer, which its link knows by its slot.
    fn find(&self, slot: u64, task: &Task) -> Option<TimerKey> {
        let timer = self.heap.in_slot(slot as u32)?;
        (timer.value.job.task() == Some(task)).then_some(timer.key)
    }

    /// Adds the timers to what the pool has counted, which must have been read before.
    pub(super) fn add_to(&mut self, mut stats: Stats) -> Stats {
        stats.queued += self.heap.len();
        stats.cancelled += self.unrun[Ending::Cancelled as usize];
        stats.discarded += self.unrun[Ending::Discarded as usize];
        stats.expired += self.unrun[Ending::Expired as usize];
        // A job on its way to the queue is counted in neither place, and the total must not fall.
        stats.accepted += self.heap.len() as u64 + self.unrun.iter().sum::<u64>();
        self.reported = self.reported.max(stats.accepted);
        stats.accepted = self.reported;
        stats
    }
}

impl<S: Source> Pool<S> {
    /// Accepts a job that is to be queued at `due`, or asks the policy about it.
    pub(super) fn admit_timer(
        &self,
        due: Deadline,
        job: Job,
        how: Admit,
    ) -> Result<(), Rejected<Job>> {
        let pool = self.shared();
        Delayed { pool, due }.admit(job, how)
    }

    fn is_over_capacity(&self) -> bool {
        (self.is_bounded || self.published.target_wait().is_some()) && {
            let mut state = self.state.lock();
            let fill = state.fill(self);
            fill.tasks > fill.seats.max(state.ceiling() as u64) + fill.places
        }
    }

    /// Keeps a decorated job until `due`.
    fn set_timer(&self, due: Deadline, job: Job) -> Result<(), Rejected<Job>> {
        let mut timers = self.timers.lock();
        if timers.timer_guard.is_none() {
            match TimerGuard::new() {
                Ok(guard) => timers.timer_guard = Some(guard),
                Err(cause) => {
                    return Err(Rejected::new(job, RejectReason::SpawnFailed).with_source(cause));
                }
            }
        }
        // Under the lock, so that a shutdown either refuses the hold or finds the timer.
        if !self.hold() {
            self.update_alarm(&mut timers);
            return Err(Rejected::new(job, RejectReason::Shutdown));
        }
        // The job may be one that `shutdown_now` has returned, or be over already.
        let (bound, task) = (job.bind(None, Place::Queued), job.task().cloned());
        timers.set += 1;
        let number = timers.set;
        let key = timers.heap.insert(due, Timer { number, job });
        let slot = key.slot().into();
        let is_live = bound.is_ok() && task.iter().all(|task| task.link(self.shared(), slot));
        self.update_alarm(&mut timers);
        drop(timers);
        self.observers.meter.queue_changed(1);
        match task {
            Some(task) if is_live => task.expire_on_time(),
            Some(task) => self.remove_timer(slot, &task, bound.err().unwrap_or(Ending::Cancelled)),
            None => {}
        }
        Ok(())
    }

    fn update_alarm(&self, timers: &mut State) {
        let Some(due) = timers.heap.first_due() else {
            (timers.alarm, timers.timer_guard) = (None, None);
            return;
        };
        if !timers.is_firing && timers.alarm.as_ref().is_none_or(|(set, _)| due < *set) {
            let pool = self.this.clone();
            let fire = move || _ = pool.upgrade().map(|pool| pool.fire_timers());
            timers.alarm = Clock::System.set_alarm(due, fire).ok().map(|it| (due, it));
        }
    }

    fn fire_timers(&self) {
        let mut timers = self.timers.lock();
        if std::mem::replace(&mut timers.is_firing, true) {
            return;
        }
        while let Some(Timer { job, .. }) = timers.heap.pop_due(now()) {
            drop(timers);
            job.task().inspect(|task| _ = task.unlink(self));
            self.observers.meter.queue_changed(-1);
            // The job's wait for a worker begins now. A user's storage may panic with it.
            if let Some(Err(rejected)) = contain(|| self.force_push(self.observers.stamp(job))) {
                self.timers.lock().unrun[Ending::Discarded as usize] += 1;
                abandon_refused(rejected);
            }
            self.release_hold();
            timers = self.timers.lock();
        }
        (timers.is_firing, timers.alarm) = (false, None);
        self.update_alarm(&mut timers);
    }

    /// Frees the timer of a task that has been claimed from under it, if it is still there.
    fn remove_timer(&self, slot: u64, task: &Task, ending: Ending) {
        let mut timers = self.timers.lock();
        let Some(key) = timers.find(slot, task) else {
            return;
        };
        let _tombstone = timers.heap.remove(key);
        timers.unrun[ending as usize] += 1;
        self.update_alarm(&mut timers);
        drop(timers);
        self.observers.meter.queue_changed(-1);
        self.release_hold();
    }

    /// Takes out the timers that are `unwanted`, in due order, and has `settle` deal with them
    /// before the pool can terminate.
    fn take_timers<R>(
        &self,
        unwanted: impl Fn(Deadline) -> bool,
        ending: Ending,
        settle: impl FnOnce(Vec<Job>) -> R,
    ) -> R {
        let mut timers = self.timers.lock();
        let found = timers.heap.iter().filter(|timer| unwanted(timer.due));
        let mut found: Vec<_> = found.map(|it| (it.due, it.value.number, it.key)).collect();
        found.sort_unstable_by_key(|&(due, number, _)| (due, number));
        let taken = found
            .iter()
            .filter_map(|&(.., key)| timers.heap.remove(key));
        let jobs: Vec<_> = taken.map(|timer| timer.job).collect();
        timers.unrun[ending as usize] += jobs.len() as u64;
        self.update_alarm(&mut timers);
        drop(timers);
        for job in &jobs {
            job.task().inspect(|task| _ = task.unlink(self));
            self.observers.meter.queue_changed(-1);
        }
        let settled = settle(jobs);
        found.iter().for_each(|_| self.release_hold());
        settled
    }

    /// Cancels the timers that are not yet due, once the pool has shut down.
    pub(super) fn cancel_timers(&self) {
        let now = Deadline::at(now());
        let cancel = |jobs| self.abandon_all(jobs, || TaskError::Cancelled);
        self.take_timers(|due| due > now, Ending::Cancelled, cancel);
    }

    /// Takes out every timer, for `shutdown_now`.
    pub(super) fn stop_timers(&self) -> Vec<Job> {
        self.take_timers(|_| true, Ending::Discarded, |jobs| jobs)
    }
}

/// A pool is linked to a task only while that is one of its timers.
impl<S: Source> Link for Pool<S> {
    fn is_holder(&self) -> bool {
        true
    }

    fn ended(&self, slot: u64, task: &Task, ending: Ending) {
        self.remove_timer(slot, task, ending);
    }

    /// The task's waiters are woken when it reaches the queue.
    fn blocker(&self, _: u64, _: &Task) -> Option<Blocker> {
        Some(Blocker::NONE)
    }
}

/// The way into a pool for the jobs that are due at one time.
struct Delayed<S: Source> {
    pool: Arc<Pool<S>>,
    due: Deadline,
}

impl<S: Source> Backend for Delayed<S> {
    fn admit(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        let policy = || self.pool.policy.lock().clone();
        (self.push(job, how)).or_else(|rejected| ask_policy(self, policy(), rejected, how))
    }

    fn poll_push(
        &self,
        job: Job,
        submitter: Submitter,
        waker: &Waker,
    ) -> Result<(), Rejected<Job>> {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let mut waker = Some(waker.clone());
        let mut state = self.pool.lock();
        let must_wait = !state.line.take_grant(submitter) && state.is_open_to(Entry::Polled);
        let replaced = state.line.step_out(submitter);
        if let Some(waker) = waker.take_if(|_| must_wait) {
            state.line.wait(submitter, waker);
        }
        drop(state);
        drop_contained((replaced, waker));
        match must_wait {
            true => Err(Rejected::new(job, RejectReason::Saturated)),
            false => self.pool.set_timer(self.due, job),
        }
    }

    fn leave_line(&self, submitter: Submitter) {
        self.pool.leave_line(submitter);
    }

    fn blocker(&self, submitter: Submitter) -> Blocker {
        Backend::blocker(&*self.pool, submitter)
    }

    fn share(&self) -> Arc<dyn Backend> {
        let (pool, due) = (self.pool.clone(), self.due);
        Arc::new(Self { pool, due })
    }

    fn count_rejected(&self, reason: RejectReason) {
        self.pool.count_rejected(reason);
    }

    fn name(&self) -> &str {
        &self.pool.name
    }

    fn is_shutdown(&self) -> bool {
        self.pool.refuses_outsiders()
    }
}

impl<S: Source> Bounded for Delayed<S> {
    fn push(&self, job: Job, how: Admit) -> Result<(), Rejected<Job>> {
        let job = self.pool.prepare(job)?;
        if how != Admit::Force && self.pool.is_over_capacity() && self.pool.accepts() {
            return Err(Rejected::new(job, RejectReason::Saturated));
        }
        self.pool.set_timer(self.due, job)
    }

    /// A timer takes no place in the queue, so it has no claim to another job's.
    fn displace(&self, job: Job) -> Result<Option<Job>, Rejected<Job>> {
        self.push(job, Admit::Try).map(|()| None)
    }

    fn is_insider(&self) -> bool {
        self.pool.is_insider()
    }
}
