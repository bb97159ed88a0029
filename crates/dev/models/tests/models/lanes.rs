//! A lane's turn, against the tasks that want it and whatever takes them away.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::{CancelOutcome, Job, Lane, RejectReason, TaskError, TaskHandle, ThreadPoolExecutor};
use workcrew_sync::advance;

use crate::harness::{
    Latch, Log, Preemptions, Probe, TIMEOUT, arrange, assert_all_ended, check, cold, finish, fixed,
    let_timer_leave, race, warm,
};

/// A serial lane on one worker. Its first task holds the turn until `busy` opens.
struct Busy {
    pool: Arc<ThreadPoolExecutor>,
    lane: Lane,
    busy: Latch,
}

impl Busy {
    fn new() -> Self {
        Self::with(Lane::builder())
    }

    fn with(settings: workcrew::LaneBuilder) -> Self {
        let (pool, busy) = (cold(fixed(1)), Latch::new(1));
        let lane = arrange(|| {
            let lane = settings.limit(1).build(pool.spawner()).unwrap();
            lane.execute(busy.waiter()).unwrap();
            lane
        });
        Self { pool, lane, busy }
    }

    /// Adds a task that waits for the turn.
    fn add(&self, task: impl FnOnce() + Send + 'static) -> TaskHandle<()> {
        arrange(|| self.lane.submit(task).unwrap())
    }

    /// Checks that the pool terminates and the lane with it, and that their counters add up.
    fn finish(&self) {
        finish(&self.pool);
        assert!(self.lane.await_termination(Duration::MAX));
        assert_all_ended(self.lane.stats());
    }
}

/// The task is released by the end of the one before, or goes straight through.
#[test]
fn end_against_submit() {
    check(Preemptions(3), || {
        let it = Busy::new();
        it.busy.arrive();
        assert_eq!(it.lane.submit(|| 7).unwrap().join().unwrap(), 7);
        it.finish();
    });
}

/// The turn passes on before the first handle settles, yet the next task finds it settled.
#[test]
fn next_start_against_settling() {
    check(Preemptions(2), || {
        let (pool, busy) = (warm(fixed(2)), Latch::new(1));
        let second = arrange(|| {
            let lane = Lane::serial(pool.spawner());
            let first = lane.submit(busy.waiter()).unwrap();
            lane.submit(move || first.is_finished()).unwrap()
        });
        busy.arrive();
        assert!(second.join().unwrap());
        loom::skip_branch();
        finish(&pool);
    });
}

/// A newcomer does not overtake the task that is on its way from the lane to the pool.
#[test]
fn release_against_submit() {
    check(Preemptions(2), || {
        let (it, log) = (Busy::new(), Log::default());
        it.add(log.task(1));
        it.busy.arrive();
        it.lane.submit(log.task(2)).unwrap().join().unwrap();
        assert_eq!(log.order(), [1, 2]);
        it.finish();
    });
}

/// Nor does it when a higher limit leaves a turn for each of them.
#[test]
fn higher_limit_against_submit() {
    check(Preemptions(2), || {
        let (it, log) = (Busy::new(), Log::default());
        it.add(log.task(1));
        let lane = it.lane.clone();
        let raiser = loom::thread::spawn(move || lane.set_limit(3).unwrap());
        it.lane.execute(log.task(2)).unwrap();
        raiser.join().unwrap();
        loom::skip_branch();
        it.busy.arrive();
        it.finish();
        assert_eq!(log.order(), [1, 2]);
    });
}

/// The next task is cancelled while it waits, on its way or in the pool, and passes the turn on.
#[test]
fn end_against_cancel() {
    check(Preemptions(2), || {
        let (it, ran) = (Busy::new(), Probe::default());
        let (next, last) = (it.add(ran.task()), it.add(|| ()));
        it.busy.arrive();
        let prevented = next.cancel() == CancelOutcome::Prevented;
        last.join().unwrap();
        it.finish();
        assert_eq!(ran.hits(), usize::from(!prevented));
        assert_eq!(it.lane.stats().cancelled, u64::from(prevented));
    });
}

#[test]
fn end_against_a_blocked_submit() {
    check(Preemptions(2), || {
        let it = Busy::with(Lane::builder().capacity(1).policy(Block::forever()));
        it.add(|| ());
        it.busy.arrive();
        it.lane.submit(|| ()).unwrap().join().unwrap();
        it.finish();
    });
}

/// The waiting task has run by the time that `wait` says that there is no work left.
fn end_while_waiting(wait: fn(&Busy)) {
    let (it, ran) = (Busy::new(), Probe::default());
    it.add(ran.task());
    it.busy.arrive();
    wait(&it);
    assert_eq!(ran.hits(), 1);
    it.finish();
}

#[test]
fn end_against_lane_shutdown() {
    check(Preemptions(3), || end_while_waiting(|it| it.lane.close()));
}

#[test]
fn end_against_pool_shutdown() {
    check(Preemptions(3), || end_while_waiting(|it| it.pool.close()));
}

#[test]
fn end_against_pool_drain() {
    check(Preemptions(3), || {
        end_while_waiting(|it| assert!(it.pool.drain(Duration::MAX).is_empty()));
    });
}

#[test]
fn end_against_pool_wait_idle() {
    check(Preemptions(3), || {
        end_while_waiting(|it| assert!(it.pool.wait_idle(Duration::MAX)));
    });
}

/// Stops the executors as the turn passes to the task that counts in `ran`, which is run or returned.
fn stop_at_the_turn(it: &Busy, stop: fn(&Busy) -> Vec<Job>, ran: &Probe) -> Vec<Job> {
    it.busy.arrive();
    let returned = stop(it);
    assert!(it.lane.await_termination(Duration::MAX));
    it.finish();
    assert_eq!(ran.hits() + returned.len(), 1);
    returned
}

/// A returned job still settles its handle.
fn end_while_stopping(stop: fn(&Busy) -> Vec<Job>) {
    let (it, ran) = (Busy::new(), Probe::default());
    let next = it.add(ran.task());
    let returned = stop_at_the_turn(&it, stop, &ran);
    returned.into_iter().for_each(Job::run);
    next.join().unwrap();
}

#[test]
fn end_against_lane_shutdown_now() {
    check(Preemptions(2), || {
        end_while_stopping(|it| it.lane.shutdown_now())
    });
}

#[test]
fn end_against_pool_shutdown_now() {
    check(Preemptions(2), || {
        end_while_stopping(|it| it.pool.shutdown_now())
    });
}

/// The worker comes to the closure's stub as the closure is taken back.
fn start_while_stopping(stop: fn(&Busy) -> Vec<Job>) {
    let (it, ran) = (Busy::new(), Probe::default());
    arrange(|| it.lane.execute(ran.task()).unwrap());
    drop(stop_at_the_turn(&it, stop, &ran));
}

#[test]
fn stub_against_lane_shutdown_now() {
    check(Preemptions(2), || {
        start_while_stopping(|it| it.lane.shutdown_now())
    });
}

#[test]
fn stub_against_pool_shutdown_now() {
    check(Preemptions(2), || {
        start_while_stopping(|it| it.pool.shutdown_now())
    });
}

/// The stub may be pushed after its closure has been taken back and the last worker has left. It
/// must not keep the lane, which keeps the pool, which keeps its hook.
#[test]
fn stub_against_termination() {
    check(Preemptions(2), || {
        let (ran, freed) = (Probe::default(), Probe::default());
        let kept = Mutex::new(freed.on_drop());
        let pool = warm(fixed(1).on_thread_stop(move || _ = &kept));
        let lane = arrange(|| Arc::new(Lane::serial(pool.spawner())));
        let task = ran.task();
        let submitter = race(&lane, |lane| lane.execute(task).is_ok());
        let returned = lane.shutdown_now().len();
        pool.close();
        assert_eq!(
            usize::from(submitter.join().unwrap()),
            returned + ran.hits()
        );
        drop((lane, pool));
        assert_eq!(freed.hits(), 1);
    });
}

/// A task that would have to wait in the lane is refused, or runs before the pool terminates.
#[test]
fn submit_against_pool_shutdown() {
    check(Preemptions(2), || {
        let (it, ran) = (Busy::new(), Probe::default());
        let closer = race(&it.pool, |pool| pool.shutdown());
        it.busy.arrive();
        let accepted = it.lane.execute(ran.task()).map_err(|no| no.reason());
        closer.join().unwrap();
        it.finish();
        assert!(matches!(
            (accepted, ran.hits()),
            (Ok(()), 1) | (Err(RejectReason::Shutdown), 0)
        ));
    });
}

/// The lane refuses as soon as the pool is seen to have shut down, though it has yet to be told.
#[test]
fn seen_pool_shutdown_against_submit() {
    check(Preemptions(2), || {
        let it = Busy::new();
        let lane = it.lane.clone();
        let observer = race(&it.pool, move |pool| {
            assert!(!pool.is_shutdown() || lane.execute(|| ()).is_err());
        });
        it.pool.shutdown();
        observer.join().unwrap();
        loom::skip_branch();
        it.busy.arrive();
        it.finish();
    });
}

/// The pool has no task of its own, and must not terminate before the rate lets the next one go.
#[test]
fn rate_against_pool_shutdown() {
    check(Preemptions(2), || {
        let (it, ran) = (
            Busy::with(Lane::builder().rate(1, TIMEOUT)),
            Probe::default(),
        );
        it.add(ran.task());
        arrange(|| it.busy.arrive());
        it.pool.shutdown();
        advance(TIMEOUT);
        assert!(it.pool.await_termination(Duration::MAX));
        assert_eq!(ran.hits(), 1);
        it.finish();
        let_timer_leave();
    });
}

/// The last worker stays for the lane's timer, and must hear that it has been cancelled.
#[test]
fn new_timer_against_pool_shutdown() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1));
        let lane = arrange(|| Lane::serial(pool.spawner()));
        let closer = race(&pool, |pool| pool.close());
        if let Ok(timer) = lane.submit_after(TIMEOUT, || ()) {
            assert!(matches!(timer.join(), Err(TaskError::Cancelled)));
        }
        closer.join().unwrap();
        finish(&pool);
        let_timer_leave();
    });
}

/// The pool is not idle while the timer thread takes a task from the lane to its queue.
#[test]
fn timer_against_pool_wait_idle() {
    check(Preemptions(2), || {
        let (pool, ran) = (warm(fixed(1)), Probe::default());
        let lane = arrange(|| Lane::serial(pool.spawner()));
        arrange(|| lane.submit_after(TIMEOUT, ran.task()).unwrap());
        advance(TIMEOUT);
        loom::thread::yield_now();
        assert!(!pool.wait_idle(Duration::ZERO) || ran.hits() == 1);
        loom::skip_branch();
        assert!(pool.wait_idle(Duration::MAX));
        finish(&pool);
        let_timer_leave();
    });
}

/// The key is forgotten as its task ends, and its next two tasks must still take turns.
#[test]
fn key_going_idle_against_its_next_task() {
    check(Preemptions(2), || {
        let (pool, busy, log) = (warm(fixed(2)), Latch::new(1), Log::default());
        let (wait, first) = (busy.waiter(), log.task(1));
        let lanes = arrange(|| {
            let lanes = Lane::builder().build_keyed(pool.spawner()).unwrap();
            let slow = || {
                wait();
                first();
            };
            lanes.key(7).execute(slow).unwrap();
            lanes
        });
        busy.arrive();
        lanes.key(7).execute(log.task(2)).unwrap();
        let last = lanes.key(7).submit(log.task(3)).unwrap();
        loom::skip_branch();
        last.join().unwrap();
        assert_eq!(log.order(), [1, 2, 3]);
        finish(&pool);
        assert_all_ended(lanes.stats());
    });
}

/// The holder joins a task on the other worker, which joins a task of the lane. Whichever of the two
/// blocks second lends the permit.
#[test]
fn holders_join_against_the_join_that_needs_its_permit() {
    check(Preemptions(2), || {
        let (pool, start, log) = (warm(fixed(2)), Latch::new(1), Log::default());
        let (borrowed, resumed) = (log.task(1), log.task(2));
        let (job, borrower) = Job::with_handle(|| {
            loom::skip_branch();
            borrowed();
        });
        let (middle_waits, holder_waits) = (start.waiter(), start.waiter());
        let lane = arrange(|| Lane::serial(pool.spawner()));
        let next = arrange(|| {
            let middle = pool.submit(|| {
                middle_waits();
                borrower.join().unwrap();
            });
            let holder = || {
                holder_waits();
                middle.unwrap().join().unwrap();
                resumed();
            };
            lane.execute(holder).unwrap();
            let next = lane.submit(log.task(3)).unwrap();
            lane.execute_job(job).unwrap();
            next
        });
        start.arrive();
        next.join().unwrap();
        assert_eq!(log.order(), [1, 2, 3]);
        finish(&pool);
        assert_all_ended(lane.stats());
    });
}

/// The borrower runs in place or on the other worker. The holder's wait then ends for another
/// reason, and it must not go on beside the borrower.
#[test]
fn lent_permit_against_the_end_of_the_holders_wait() {
    check(Preemptions(1), || {
        let (pool, log) = (warm(fixed(2)), Log::default());
        let [start, begun, end] = [(); 3].map(|()| Latch::new(1));
        let (begins, waits, ended) = (begun.arriver(), end.waiter(), log.task(1));
        let (job, borrower) = Job::with_handle(|| {
            begins();
            waits();
            ended();
        });
        let (promise, failing) = TaskHandle::promise();
        let both = TaskHandle::all([borrower, failing]);
        let (wait, resumed) = (start.waiter(), log.task(2));
        let lane = arrange(|| Lane::serial(pool.spawner()));
        let holder = arrange(|| {
            let holder = lane.submit(|| {
                wait();
                both.join().unwrap_err();
                resumed();
            });
            lane.execute_job(job).unwrap();
            holder.unwrap()
        });
        start.arrive();
        begun.wait();
        promise.complete(Err(TaskError::Expired));
        loom::skip_branch();
        loom::thread::yield_now();
        end.arrive();
        holder.join().unwrap();
        assert_eq!(log.order(), [1, 2]);
        finish(&pool);
        assert_all_ended(lane.stats());
    });
}
