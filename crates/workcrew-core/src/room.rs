//! Waiting for room in a full executor: on the submitter's thread, or for a continuation on none.

use std::sync::Arc;
use std::task::{Wake, Waker};

use workcrew_sync::__private::{Alarm, RunOn};
use workcrew_sync::atomic::{AtomicBool, Ordering::Relaxed};
use workcrew_sync::{Deadline, Mutex, Parker};
use workcrew_task::__private::{
    Admit, Backend, Ending, HeldJob, Help, Link, OwnerId, Task, Waiter, may_block_until,
    run_deferred,
};
use workcrew_task::{Job, RejectReason, Rejected, TaskError};

/// Wakes a blocked submitter: when it is granted room, or when its task is cancelled meanwhile.
struct Unpark {
    parker: Parker,
    pool: Option<OwnerId>,
    /// One of the pool's workers waits for the task. The parker orders this.
    is_needed: AtomicBool,
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.parker.unpark();
    }
}

impl Link for Unpark {
    fn ended(&self, _: u64, _: &Task, _: Ending) {
        self.parker.unpark();
    }

    /// A worker that waits for the task may be the only one that could make room for it.
    fn help(&self, _: u64, _: &Task) -> Help {
        if self.pool.is_some_and(OwnerId::is_this_thread) {
            self.is_needed.store(true, Relaxed);
            self.parker.unpark();
        }
        Help::Wait
    }
}

pub(crate) fn block_for_room(
    mut waiter: Waiter,
    mut job: Job,
    deadline: Deadline,
    overflow: impl FnOnce(Job) -> Result<(), Rejected<Job>>,
) -> Result<(), Rejected<Job>> {
    // Before this has a ticket: a step that blocked too would be behind it in line, and above it on
    // the stack.
    run_deferred();
    let unpark = Arc::new(Unpark {
        parker: Parker::default(),
        pool: waiter.backend().pool(),
        is_needed: AtomicBool::new(false),
    });
    let waker = Waker::from(unpark.clone());
    if let Some(task) = job.task() {
        task.link(unpark.clone(), 0);
    }
    loop {
        match waiter.admit(job, &waker) {
            Err(rejected)
                if rejected.reason() == RejectReason::Saturated && !deadline.has_passed() =>
            {
                job = rejected.into_task();
                // A waker that this thread has put off may be the one that makes room, or its own.
                run_deferred();
                let next_look = may_block_until();
                if let Some(next_look) = next_look {
                    let until = deadline.min(job.start_by()).min(next_look);
                    unpark.parker.park(until);
                }
                if next_look.is_none() || unpark.is_needed.load(Relaxed) {
                    waiter.give_up();
                    return overflow(job);
                }
            }
            result => return result,
        }
    }
}

/// A continuation that waits for room with no thread. Whoever wakes it submits it.
pub(crate) struct WaitingStage {
    deadline: Deadline,
    state: Mutex<StageState>,
}

#[derive(Default)]
struct StageState {
    /// `None` while a thread is submitting the job, and once that is over.
    unsent: Option<Unsent>,
    /// Something has changed since that thread began.
    is_woken: bool,
}

struct Unsent {
    waiter: Waiter,
    job: Job,
    _time_out: Alarm,
    hold: Option<Hold>,
}

/// Lets a stage from one of a pool's own tasks into a lane later, though the pool drains meanwhile.
struct Hold {
    lane: Arc<dyn Backend>,
    pool: OwnerId,
}

impl Hold {
    fn take(lane: &dyn Backend) -> Option<Self> {
        let pool = lane.pool().filter(|pool| pool.depends_on_this_thread())?;
        lane.hold().then(|| Self {
            lane: lane.share(),
            pool,
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.lane.release_hold();
    }
}

impl WaitingStage {
    /// Fails if the wait has a time-out, and the timer thread cannot start.
    pub(crate) fn start(waiter: Waiter, job: Job, deadline: Deadline) -> Result<(), Rejected<Job>> {
        let state = Mutex::default();
        let stage = Arc::new(Self { deadline, state });
        let timed_out = stage.clone();
        let _time_out = match Alarm::set(RunOn::CallbackHelper, deadline, || timed_out.wake()) {
            Ok(alarm) => alarm,
            Err(cause) => {
                return Err(Rejected::new(job, RejectReason::SpawnFailed).with_source(cause));
            }
        };
        if let Some(task) = job.task() {
            task.link(Arc::new(StageLink(stage.clone())), 0);
            task.expire_on_time();
        }
        stage.submit(Unsent {
            hold: Hold::take(waiter.backend()),
            waiter,
            job,
            _time_out,
        });
        Ok(())
    }

    fn submit(self: &Arc<Self>, mut unsent: Unsent) {
        loop {
            let admit = || unsent.waiter.admit(unsent.job, &self.clone().into());
            let admitted = match &unsent.hold {
                Some(hold) => hold.pool.hold_up(admit),
                None => admit(),
            };
            let Err(rejected) = admitted else {
                return;
            };
            let reason = rejected.reason();
            unsent.job = rejected.into_task();
            if reason != RejectReason::Saturated || self.deadline.has_passed() {
                unsent.waiter.give_up();
                unsent.waiter.backend().count_rejected(reason);
                return unsent.job.abandon(TaskError::Rejected(reason));
            }
            let mut state = self.state.lock();
            if !std::mem::take(&mut state.is_woken) {
                state.unsent = Some(unsent);
                return;
            }
        }
    }
}

impl Wake for WaitingStage {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        let unsent = state.unsent.take();
        state.is_woken = unsent.is_none();
        drop(state);
        if let Some(unsent) = unsent {
            self.submit(unsent);
        }
    }
}

struct StageLink(Arc<WaitingStage>);

impl Link for StageLink {
    fn ended(&self, _: u64, _: &Task, _: Ending) {
        self.0.clone().wake();
    }

    /// A worker that joins the stage may be the only one that could make room for it.
    fn help(&self, _: u64, _: &Task) -> Help {
        let is_own = |it: &mut Unsent| {
            it.waiter
                .backend()
                .pool()
                .is_some_and(|it| it.is_this_thread())
        };
        let Some(mut unsent) = self.0.state.lock().unsent.take_if(is_own) else {
            return Help::Wait;
        };
        unsent.waiter.give_up();
        if let Err(rejected) = unsent.waiter.backend().admit(unsent.job, Admit::Overflow) {
            let error = TaskError::Rejected(rejected.reason());
            rejected.into_task().abandon(error);
        }
        Help::Progress
    }
}
