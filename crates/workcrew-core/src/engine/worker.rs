//! A worker's life: find a job, run it, count it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_task::__private::{
    self as harness, Ending, HeldJob, Running, Supervisor, Task, WorkerTokens,
};
use workcrew_task::{Job, Panic};

use super::counters::{SharedStatus, WorkerStatus};
use super::guard::Callouts;
use super::idle::{Mode, Search};
use super::{Pool, Source};
use crate::observe::Timing;
use crate::rejection::RunsInPlace;

struct Worker<S: Source> {
    pool: Arc<Pool<S>>,
    local: S::Local,
    status: SharedStatus,
    tokens: WorkerTokens,
    mode: Cell<Mode>,
    /// A lane's job that this worker runs next, having found that nothing else waits.
    next: RefCell<Option<Job>>,
}

/// Works for `pool` on this thread, until it is time to leave.
pub(super) fn work<S: Source>(pool: &Arc<Pool<S>>, first_job: Option<Job>) {
    let status = pool.counters.add_worker();
    let worker = Worker {
        pool: pool.clone(),
        local: S::attach(pool),
        tokens: WorkerTokens::new(status.tokens.clone()),
        status,
        mode: Cell::new(Mode::Busy),
        next: RefCell::new(None),
    };
    let (mut first_job, mut is_set_up) = (first_job, false);
    // Outside this call the thread has no seat, so it must run no task in place.
    harness::work_as(&worker, || {
        pool.wake_monitor();
        is_set_up = pool.observers.thread_started();
        if is_set_up {
            pool.lock().setting_up -= 1;
            worker.run_jobs(first_job.take());
        }
    });
    pool.source.detach(&worker.local);
    pool.counters.remove_worker(&worker.status);
    if is_set_up {
        pool.after_departure();
        pool.observers.thread_stopping();
    } else {
        pool.undo_start(first_job);
    }
    harness::drop_worker_locals();
}

impl<S: Source> Worker<S> {
    fn run_jobs(&self, first_job: Option<Job>) {
        let mut seat = Seat {
            hooks: Hooks::new(self),
            search: Search::new(&self.pool, &self.local, &self.mode),
            after_settling: Vec::new(),
            lent: None,
            timed_from: None,
        };
        if first_job.is_some() {
            self.pool.counters.handed_over.fetch_sub(1, Relaxed);
        }
        harness::Worker::share_next_job(self);
        let mut next = first_job.or_else(|| seat.search.seek());
        while let Some(job) = next {
            seat.run(job);
            // A loop of its own, so that a job goes from the source to its call without being copied.
            while !self.has_next()
                && let Some(job) = seat.search.job_at_hand()
            {
                seat.run(job);
            }
            next = self.take_next().or_else(|| seat.search.seek());
        }
    }

    #[inline(always)]
    fn has_next(&self) -> bool {
        self.next.borrow().is_some()
    }

    #[inline]
    fn take_next(&self) -> Option<Job> {
        let job = self.next.take()?;
        self.pool.stop_searching(&self.mode);
        Some(job)
    }

    /// Runs a bound job that is in no queue, inside the current task.
    fn run_job_in_place(&self, job: Job) {
        if !job.run_with(&mut InPlace::new(self, false)) {
            self.pool.remove_tombstone();
        }
    }
}

impl<S: Source> harness::Worker for Worker<S> {
    fn run_in_place(&self, task: &Task) {
        if !task.run_queued_in(self.pool.id, &mut InPlace::new(self, true)) {
            S::run_if_due(&self.pool, task, |job| self.run_job_in_place(job));
        }
    }

    fn is_last_free(&self) -> bool {
        let colleagues = self.pool.published.sizes().threads.saturating_sub(1);
        self.pool.counters.busy_besides(&self.status) >= colleagues
    }

    fn push_reserved(&self, job: Job) {
        let (pool, status) = (&self.pool, &self.status);
        let is_free = self.mode.get() != Mode::Gone && status.freed.get() == status.started.get();
        pool.bind(&job);
        match is_free && !self.has_next() && !pool.source.has_work() {
            true => _ = self.next.replace(Some(job)),
            false => pool.push_bound(job),
        }
    }

    #[inline]
    fn share_next_job(&self) {
        if self.has_next()
            && let Some(job) = self.next.take()
        {
            workcrew_sync::contain(|| self.pool.push_bound(job));
        }
    }

    fn about_to_block(&self) {
        self.share_next_job();
        self.pool.stop_searching(&self.mode);
    }

    fn start_relay(&self, take_over: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let (pool, threads) = (self.pool.clone(), &self.pool.threads);
        threads.hold().spawn(threads.stack.for_relay(), move || {
            pool.id.adopt_this_thread();
            if pool.observers.thread_started() {
                take_over();
                pool.observers.thread_stopping();
            }
            harness::drop_worker_locals();
        })
    }

    #[inline]
    fn tokens(&self) -> &WorkerTokens {
        &self.tokens
    }

    #[inline]
    fn is_stopped(&self) -> bool {
        self.pool.is_stopped.load(Relaxed)
    }
}

/// What a worker does around every body: it shows the task to dumps, and calls the hooks.
struct Hooks<'a, S: Source> {
    worker: &'a Worker<S>,
    /// The same as the worker's own, one load closer.
    pool: &'a Pool<S>,
    status: &'a WorkerStatus,
    timing: Option<Timing>,
}

impl<'a, S: Source> Hooks<'a, S> {
    fn new(worker: &'a Worker<S>) -> Self {
        Self {
            worker,
            pool: &worker.pool,
            status: &worker.status,
            timing: None,
        }
    }

    #[inline(always)]
    fn before(&mut self, depth: usize, running: Running<'_>) {
        let activity = &self.status.activity;
        activity.begin(depth, self.status.started.get(), running);
        if self.pool.observers.is_timed() {
            self.pool.observers.before(running, depth, &mut self.timing);
        }
    }

    #[inline]
    fn after(&mut self, depth: usize, ending: Ending, panic: Option<&Panic>) {
        if self.timing.is_some() || panic.is_some() {
            self.pool
                .observers
                .after(self.timing.as_mut(), ending, panic);
            self.timing = None;
        }
        self.status.activity.end(depth);
    }
}

/// A worker between two sleeps, and its part in running a task from the queue.
struct Seat<'a, S: Source> {
    hooks: Hooks<'a, S>,
    search: Search<'a, S>,
    /// User code that freeing the seat has called for.
    after_settling: Vec<Callouts<'a, S>>,
    /// Set if another thread frees the seat. That thread says whether this worker must leave.
    lent: Option<Arc<AtomicBool>>,
    /// When the task began, if the pool has a target wait.
    timed_from: Option<Instant>,
}

impl<S: Source> Seat<'_, S> {
    #[inline(always)]
    fn run(&mut self, job: Job) {
        let Worker { pool, local, .. } = self.hooks.worker;
        if !job.run_with(self) {
            pool.remove_tombstone();
        }
        if !self.after_settling.is_empty() {
            harness::Worker::share_next_job(self.hooks.worker);
            self.after_settling.clear();
        }
        pool.source.job_done(local);
        if pool.source.push_may_panic() {
            pool.weed();
        }
    }
}

impl<S: Source> Supervisor for Seat<'_, S> {
    #[inline(always)]
    fn claimed(&mut self) {
        let Hooks { pool, status, .. } = self.hooks;
        status.started.add(1);
        pool.observers.meter.queue_changed(-1);
        if pool.published.target_wait().is_some() {
            self.timed_from = Some(workcrew_sync::now());
        }
    }

    #[inline(always)]
    fn before(&mut self, running: Running<'_>) {
        self.hooks.before(0, running);
    }

    #[inline(always)]
    fn after(&mut self, ending: Ending, panic: &mut Option<Panic>) {
        self.hooks.after(0, ending, panic.as_ref());
    }

    #[inline]
    fn ended(&mut self, ending: Ending) {
        self.hooks.status.ended[ending as usize].add(1);
    }

    #[cold]
    fn lend_seat(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        let pool = self.hooks.worker.pool.clone();
        let is_dismissed = self.lent.insert(Arc::default()).clone();
        Some(Box::new(move || {
            is_dismissed.store(pool.dismiss_excess_worker().is_some(), Relaxed);
            pool.release_place();
        }))
    }

    #[inline(always)]
    fn free_seat(&mut self, has_handle: bool) {
        let Hooks { pool, status, .. } = self.hooks;
        if let Some(start) = self.timed_from {
            self.timed_from = None;
            pool.note_run(start);
        }
        if self.lent.is_some() {
            // Ordered by the wait for the thread that had the seat.
            if self.lent.take().is_some_and(|it| it.load(Relaxed)) {
                self.search.leave();
            }
        } else {
            // The seat goes before the task's place, so that no task is admitted on the strength
            // of a worker that is leaving.
            if pool.published.has_excess()
                && let Some(callouts) = pool.dismiss_excess_worker()
            {
                self.search.leave();
                self.after_settling.push(callouts);
            }
            if let Some(callouts) = pool.release_place() {
                self.after_settling.push(callouts);
            }
            self.search.task_ended(has_handle);
        }
        status.freed.add(1);
    }

    #[inline(always)]
    fn settled(&mut self) {
        self.search.task_settled();
        self.hooks.status.settled.add(1);
    }

    /// This worker would look for idleness before it sleeps, but the waker might keep it from that.
    fn about_to_wake(&mut self) {
        self.search.about_to_wake();
        let pool = self.hooks.pool;
        if pool.published.is_awaited_idle() && !pool.has_live_job() {
            pool.lock().note_progress();
        }
    }
}

/// A worker's part in running a task inside another, whose seat the task shares.
struct InPlace<'a, S: Source> {
    hooks: Hooks<'a, S>,
    leaves_tombstone: bool,
}

impl<'a, S: Source> InPlace<'a, S> {
    fn new(worker: &'a Worker<S>, leaves_tombstone: bool) -> Self {
        let hooks = Hooks::new(worker);
        Self {
            hooks,
            leaves_tombstone,
        }
    }

    fn depth(&self) -> usize {
        self.hooks.status.nested.get() as usize
    }
}

impl<S: Source> Supervisor for InPlace<'_, S> {
    fn claimed(&mut self) {
        let Hooks { pool, status, .. } = self.hooks;
        status.started.add(1);
        status.nested.add(1);
        pool.observers.meter.queue_changed(-1);
        pool.release_place();
        if self.leaves_tombstone {
            pool.add_tombstone();
        }
    }

    fn before(&mut self, running: Running<'_>) {
        self.hooks.status.activity.note_strand(self.depth());
        self.hooks.before(self.depth(), running);
    }

    fn after(&mut self, ending: Ending, panic: &mut Option<Panic>) {
        self.hooks.after(self.depth(), ending, panic.as_ref());
    }

    fn ended(&mut self, ending: Ending) {
        self.hooks.status.ended[ending as usize].add(1);
    }

    fn free_seat(&mut self, _: bool) {
        let status = self.hooks.status;
        status.nested.add(-1);
        status.freed.add(1);
    }

    fn settled(&mut self) {
        self.hooks.status.settled.add(1);
    }
}

impl<S: Source> Pool<S> {
    /// Frees an ended task's place. If a submitter waits, releasing the lock grants it that place.
    #[inline(always)]
    fn release_place(&self) -> Option<Callouts<'_, S>> {
        let is_watched = self.is_bounded && self.gate.leave();
        (is_watched || self.published.target_wait().is_some()).then(|| self.lock().unlock())
    }

    #[inline(always)]
    fn with_own_worker<R>(&self, action: impl FnOnce(Option<&Worker<S>>) -> R) -> R {
        harness::with_worker(
            #[inline(always)]
            |worker| {
                let worker = worker.filter(|_| self.id.is_this_thread());
                action(worker.and_then(|worker| (worker as &dyn Any).downcast_ref()))
            },
        )
    }

    /// Gives `action` this thread's part of the source, if it is one of this pool's workers.
    #[inline]
    pub fn with_local<R>(&self, action: impl FnOnce(Option<&S::Local>) -> R) -> R {
        self.with_own_worker(|worker| action(worker.map(|worker| &worker.local)))
    }

    /// Accepts a job into this worker's own queue, which writes nothing shared. It hands the job
    /// back if this thread is no longer a worker.
    #[inline(always)]
    pub(super) fn push_local(&self, job: Job) -> Result<(), Job> {
        self.with_own_worker(
            #[inline(always)]
            |worker| {
                let Some(worker) = worker else {
                    return Err(job);
                };
                // A shutdown may begin here, but this worker cannot leave before the job has been taken.
                worker.status.accepted.add(1);
                self.bind(&job);
                self.source.push_local(&worker.local, job);
                self.notify();
                // After the fence in `notify`: a worker that is leaving has seen the job, or is seen here.
                if self.gate.is_shut() {
                    self.staff_backlog(1);
                }
                Ok(())
            },
        )
    }
}

impl<S: Source> RunsInPlace for Pool<S> {
    fn is_working_here(&self) -> bool {
        self.with_own_worker(|worker| worker.is_some())
    }

    fn excess(&self) -> u64 {
        let (state, tasks) = (self.state.lock(), self.gate.occupancy());
        tasks.saturating_sub(state.seats(|| tasks) + state.queue_places())
    }

    fn run_in_place(&self, job: Job) {
        self.gate.force_enter();
        self.bind(&job);
        self.with_own_worker(|worker| worker.map(|worker| worker.run_job_in_place(job)));
    }
}
