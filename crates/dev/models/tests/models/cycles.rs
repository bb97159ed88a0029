//! Cycles of waits, against whatever closes them. In a model no blocked thread takes its periodic
//! look at the graph, so each cycle must be found by the step that closes it.

use std::sync::mpsc;
use std::time::Duration;

use workcrew::prelude::*;
use workcrew::{Job, Lane, TaskError, TaskHandle, ThreadPoolExecutor};

use crate::harness::{
    Latch, Preemptions, Probe, TIMEOUT, arrange, check, cold, finish, fixed, let_timer_leave, warm,
};

/// Has the worker of `front` join a task of `back`, which joins `awaited`. That makes a cycle as
/// soon as `awaited` needs that worker.
fn join_through(
    front: &ThreadPoolExecutor,
    back: &ThreadPoolExecutor,
    awaited: TaskHandle<u8>,
) -> TaskHandle<u8> {
    let middle = back.submit(|| awaited.join().unwrap()).unwrap();
    front.submit(|| middle.join().unwrap()).unwrap()
}

/// Whichever blocks second finds the cycle, and only one of them pays for it.
#[test]
fn join_against_the_opposite_join() {
    check(Preemptions(2), || {
        let (pool, start, done) = (warm(fixed(2)), Latch::new(1), Latch::new(2));
        let deadlocks = Probe::default();
        let joiner = || {
            let (hand_over, handed) = mpsc::channel::<TaskHandle<()>>();
            let (wait, count, arrive) = (start.waiter(), deadlocks.task(), done.arriver());
            let task = pool.submit(move || {
                wait();
                if let Err(TaskError::Deadlock) = handed.try_recv().unwrap().join() {
                    count();
                }
                arrive();
            });
            (task.unwrap(), hand_over)
        };
        let ((first, to_first), (second, to_second)) = (arrange(joiner), arrange(joiner));
        to_first.send(second).unwrap();
        to_second.send(first).unwrap();
        start.arrive();
        done.wait();
        assert_eq!(deadlocks.hits(), 1);
        finish(&pool);
    });
}

/// The joiner of a task that has just ended is still listed as asleep when that task's worker comes
/// to wait for it. That looks like a cycle, and is none.
#[test]
fn join_against_the_end_of_the_task_that_was_in_the_way() {
    check(Preemptions(1), || {
        let (pool, busy) = (warm(fixed(2)), Latch::new(1));
        let first = arrange(|| pool.submit(busy.waiter()).unwrap());
        let join_first = || {
            first.join().unwrap();
            loom::skip_branch();
        };
        let second = arrange(|| pool.submit(join_first).unwrap());
        let third = arrange(|| pool.submit(|| second.join().unwrap()).unwrap());
        busy.arrive();
        third.join().unwrap();
        finish(&pool);
    });
}

/// The wait for both can move for as long as the promise is open, and no longer.
#[test]
fn join_against_the_end_of_the_last_task_that_could_move() {
    check(Preemptions(1), || {
        let (front, back, start) = (warm(fixed(1)), warm(fixed(1)), Latch::new(1));
        let (promise, promised) = TaskHandle::promise();
        let (job, queued) = Job::with_handle(|| 7);
        let wait = start.waiter();
        let outer = arrange(|| {
            let middle = back.submit(|| queued.join().unwrap()).unwrap();
            let both = TaskHandle::all([promised, middle]);
            let outer = front.submit(|| {
                wait();
                both.join().unwrap()
            });
            front.execute_job(job).unwrap();
            outer.unwrap()
        });
        start.arrive();
        loom::thread::yield_now();
        promise.complete(Ok(6));
        loom::skip_branch();
        assert_eq!(outer.join().unwrap(), [6, 7]);
        finish(&front);
        finish(&back);
    });
}

/// The one worker that could have run the queued task leaves as its own task ends.
#[test]
fn join_against_the_departure_of_the_last_free_worker() {
    check(Preemptions(1), || {
        let (front, back, busy) = (warm(fixed(2)), warm(fixed(1)), Latch::new(1));
        let (job, queued) = Job::with_handle(|| 7);
        arrange(|| front.execute(busy.waiter()).unwrap());
        let outer = arrange(|| join_through(&front, &back, queued));
        arrange(|| front.resize(1, 1).unwrap());
        front.execute_job(job).unwrap();
        busy.arrive();
        assert_eq!(outer.join().unwrap(), 7);
        finish(&front);
        finish(&back);
    });
}

/// The task reaches its pool before, while or after the two workers block.
#[test]
fn join_against_a_late_enqueue() {
    check(Preemptions(1), || {
        let (front, back) = (warm(fixed(1)), warm(fixed(1)));
        let (job, late) = Job::with_handle(|| 7);
        let outer = join_through(&front, &back, late);
        front.execute_job(job).unwrap();
        assert_eq!(outer.join().unwrap(), 7);
        finish(&front);
        finish(&back);
    });
}

/// The only worker waits for the lane, and so watches none of its tasks.
#[test]
fn wait_for_a_lane_against_its_hand_over() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1));
        let lane = arrange(|| {
            let lane = Lane::builder().rate(1, TIMEOUT);
            let lane = lane.build(pool.spawner()).unwrap();
            (0..2).for_each(|_| lane.execute(|| ()).unwrap());
            lane
        });
        let awaited = lane.clone();
        let waiter = pool.submit(move || awaited.wait_idle(Duration::MAX));
        lane.set_rate(2, TIMEOUT).unwrap();
        assert!(waiter.unwrap().join().unwrap());
        finish(&pool);
        workcrew_sync::advance(TIMEOUT);
        let_timer_leave();
    });
}

/// The worker waits for the cancelled task, and so for its destructor, which needs that worker.
#[test]
fn join_against_a_cancel_whose_destructor_joins() {
    struct JoinsOnDrop(Option<TaskHandle<()>>);

    impl Drop for JoinsOnDrop {
        fn drop(&mut self) {
            self.0.take().unwrap().join().unwrap();
        }
    }

    check(Preemptions(2), || {
        let (pool, start) = (cold(fixed(1)), Latch::new(1));
        let (job, queued) = Job::with_handle(|| ());
        let (capture, wait) = (JoinsOnDrop(Some(queued)), start.waiter());
        let (_never_run, doomed) = Job::with_handle(|| drop(capture));
        let canceller = doomed.canceller();
        let joiner = arrange(|| {
            let joiner = pool.submit(|| {
                wait();
                doomed.join()
            });
            pool.execute_job(job).unwrap();
            joiner.unwrap()
        });
        start.arrive();
        canceller.cancel();
        assert!(matches!(joiner.join().unwrap(), Err(TaskError::Cancelled)));
        finish(&pool);
    });
}
