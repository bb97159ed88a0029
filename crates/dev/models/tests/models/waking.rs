//! Workers that search, sleep and retire, against the tasks that need them.

use workcrew::prelude::*;
use workcrew::queue::{PriorityBlockingQueue, SynchronousQueue};
use workcrew::{Job, ThreadPoolBuilder};
use workcrew_sync::advance;

use crate::harness::{
    Latch, Log, Preemptions, TIMEOUT, arrange, check, cold, finish, fixed, race, warm,
};

fn submit_as_the_worker_runs_dry(settings: ThreadPoolBuilder) {
    let pool = cold(settings);
    let (busy, done) = (Latch::new(1), Latch::new(1));
    arrange(|| pool.execute(busy.waiter()).unwrap());
    busy.arrive();
    pool.execute(done.arriver()).unwrap();
    done.wait();
    finish(&pool);
}

#[test]
fn submit_against_falling_asleep() {
    check(Preemptions(3), || submit_as_the_worker_runs_dry(fixed(1)));
}

/// A searcher reads the length of locked storage without the lock.
#[test]
fn submit_to_locked_storage_against_falling_asleep() {
    check(Preemptions(3), || {
        let queue = PriorityBlockingQueue::unbounded(Job::priority);
        submit_as_the_worker_runs_dry(fixed(1).queue(queue));
    });
}

/// The pool's first job with a priority, while a worker moves it or finds that there is none.
#[test]
fn submit_with_a_priority_against_falling_asleep() {
    check(Preemptions(3), || {
        let (pool, busy, done) = (cold(fixed(1)), Latch::new(1), Latch::new(2));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        busy.arrive();
        (0..2).for_each(|_| pool.task().priority(1).execute(done.arriver()).unwrap());
        done.wait();
        finish(&pool);
    });
}

/// The urgent job comes while the worker sorts the others. It is there when the first ends.
#[test]
fn urgent_submit_against_sorting() {
    check(Preemptions(3), || {
        let (pool, log) = (cold(fixed(1)), Log::default());
        let (busy, sent, done) = (Latch::new(1), Latch::new(1), Latch::new(1));
        arrange(|| pool.execute(busy.waiter()).unwrap());
        arrange(|| {
            pool.task().priority(1).execute(sent.waiter()).unwrap();
            pool.task().priority(1).execute(log.task(1)).unwrap();
            pool.execute(done.arriver()).unwrap();
        });
        busy.arrive();
        pool.task().priority(2).execute(log.task(2)).unwrap();
        sent.arrive();
        done.wait();
        assert_eq!(log.order(), [2, 1]);
        finish(&pool);
    });
}

/// Both may see that there is a worker too many, and only one may leave.
#[test]
fn two_busy_workers_against_shrinking() {
    check(Preemptions(2), || {
        let (pool, busy, done) = (cold(fixed(2)), Latch::new(1), Latch::new(1));
        arrange(|| (0..2).for_each(|_| pool.execute(busy.waiter()).unwrap()));
        arrange(|| {
            pool.execute(done.arriver()).unwrap();
            pool.resize(1, 1).unwrap();
        });
        busy.arrive();
        done.wait();
        finish(&pool);
    });
}

/// The second submitter may find a searcher and wake nobody, so that searcher must.
#[test]
fn wake_chain() {
    check(Preemptions(2), || {
        let pool = warm(fixed(2));
        let both = Latch::new(2);
        pool.execute(both.party()).unwrap();
        pool.execute(both.party()).unwrap();
        both.wait();
        finish(&pool);
    });
}

#[test]
fn last_worker_retiring_against_submit() {
    check(Preemptions(2), || {
        let pool = warm(fixed(1).keep_alive(TIMEOUT).allow_core_timeout(true));
        let done = Latch::new(1);
        advance(TIMEOUT);
        pool.execute(done.arriver()).unwrap();
        done.wait();
        finish(&pool);
    });
}

/// With no queue, the task goes to the idle worker or to a new one, and is never refused.
#[test]
fn keep_alive_against_hand_off() {
    check(Preemptions(2), || {
        let settings = fixed(0).max_threads(1).keep_alive(TIMEOUT);
        let pool = cold(settings.queue(SynchronousQueue::new()));
        arrange(|| pool.execute(|| ()).unwrap());
        advance(TIMEOUT);
        assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
        finish(&pool);
    });
}

#[test]
fn workers_timing_out_together_stop_at_core() {
    check(Preemptions(2), || {
        let settings = fixed(2).keep_alive(TIMEOUT).queue(SynchronousQueue::new());
        let left = Latch::new(1);
        let leaving = left.clone();
        let pool = warm(settings.on_thread_stop(move || leaving.arrive()));
        arrange(|| pool.resize(1, 2).unwrap());
        advance(TIMEOUT);
        left.wait();
        arrange(|| ());
        assert_eq!(pool.stats().threads, 1);
        finish(&pool);
    });
}

/// The excess worker must leave even if it was about to park, and take no wake-up with it.
#[test]
fn shrinking_against_parking_and_submit() {
    check(Preemptions(2), || {
        let left = Latch::new(1);
        let leaving = left.clone();
        let pool = warm(fixed(2).on_thread_stop(move || leaving.arrive()));
        let done = Latch::new(1);
        pool.execute(done.arriver()).unwrap();
        pool.resize(1, 1).unwrap();
        done.wait();
        left.wait();
        finish(&pool);
    });
}

#[test]
fn shorter_keep_alive_against_parking() {
    check(Preemptions(2), || {
        let left = Latch::new(1);
        let leaving = left.clone();
        let pool = cold(fixed(1).on_thread_stop(move || leaving.arrive()));
        let busy = Latch::new(1);
        arrange(|| pool.execute(busy.waiter()).unwrap());
        busy.arrive();
        pool.set_keep_alive(std::time::Duration::ZERO).unwrap();
        pool.resize(0, 1).unwrap();
        left.wait();
        finish(&pool);
    });
}

/// The new core thread is started by the resize or by the submitter, whichever comes second.
#[test]
fn growing_against_submit() {
    check(Preemptions(2), || {
        let pool = cold(fixed(1));
        let both = Latch::new(2);
        arrange(|| pool.execute(both.party()).unwrap());
        let resizer = race(&pool, |pool| pool.resize(2, 2).unwrap());
        pool.execute(both.party()).unwrap();
        both.wait();
        resizer.join().unwrap();
        finish(&pool);
    });
}

/// The only worker may block on a task before it is submitted, and must then run it in place.
#[test]
fn join_on_a_worker_against_submit() {
    check(Preemptions(3), || {
        let pool = warm(fixed(1));
        let (job, inner) = Job::with_handle(|| 7);
        let outer = pool.submit(|| inner.join().unwrap()).unwrap();
        pool.execute_job(job).unwrap();
        assert_eq!(outer.join().unwrap(), 7);
        finish(&pool);
    });
}

/// A sleeper that is up to see the new maximum may be called before it has the lock.
#[test]
fn submit_against_a_recalled_sleeper() {
    check(Preemptions(2), || {
        let (pool, done) = (warm(fixed(2)), Latch::new(1));
        pool.resize(1, 1).unwrap();
        pool.execute(done.arriver()).unwrap();
        done.wait();
        finish(&pool);
    });
}
