//! The `Block` policy: who waits, and what ends the wait.

use std::thread::{self, JoinHandle};

use workcrew::policy::{Block, RejectionPolicy};
use workcrew::{Job, RejectReason, Rejected, TaskHandle, ThreadPoolExecutor};

use crate::policies::Policy;
use workcrew_testkit::prelude::*;

type Submitter = JoinHandle<Result<TaskHandle<()>, Rejected<Job>>>;

/// Starts `count` threads that each submit a task to the full pool, and sees them all wait.
fn blocked_submitters(pool: &ThreadPoolExecutor, count: usize, gate: &Gate) -> Vec<Submitter> {
    let asked = Counter::new();
    let note = counting(&asked);
    pool.set_policy(Policy::new(move |job, reason, pool| {
        note();
        Block::forever().reject(job, reason, pool)
    }));
    let start = |_| {
        let (spawner, task) = (pool.spawner(), gate.task());
        thread::spawn(move || spawner.submit(task))
    };
    let submitters: Vec<_> = (0..count).map(start).collect();
    asked.wait_for(count);
    linger();
    assert!(!submitters.iter().any(JoinHandle::is_finished));
    submitters
}

fn assert_admitted(submitters: Vec<Submitter>) {
    for submitter in submitters {
        submitter.join().unwrap().unwrap();
    }
}

#[test]
fn submitters_wait_for_room_and_are_not_counted_as_rejected() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 1).build().unwrap();
        let gate = Gate::saturating(&pool);
        let submitters = blocked_submitters(&pool, 3, &gate);
        gate.open();
        assert_admitted(submitters);
        pool.close();
        assert_eq!((pool.stats().completed, pool.stats().rejected), (5, 0));
    });
}

#[test]
fn one_free_place_admits_a_waiter_at_once() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 64).build().unwrap();
        let (first, rest) = (Gate::holding(&pool, 1), Gate::default());
        (0..64).for_each(|_| pool.execute(rest.task()).unwrap());
        let submitters = blocked_submitters(&pool, 1, &rest);
        first.open();
        assert_admitted(submitters);
        rest.open();
    });
}

#[test]
fn on_a_hand_off_queue_submitters_wait_for_a_thread() {
    watchdog(|| {
        let pool = hand_off(0, 1).keep_alive(Duration::ZERO).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let submitters = blocked_submitters(&pool, 3, &gate);
        gate.open();
        assert_admitted(submitters);
        gate.started.wait_for(4);
    });
}

#[test]
fn either_shutdown_wakes_every_waiter_with_its_task() {
    let shutdowns: [fn(&ThreadPoolExecutor); 2] =
        [|pool| pool.shutdown(), |pool| drop(pool.shutdown_now())];
    for shut_down in shutdowns {
        watchdog(move || {
            let pool = tiny().build().unwrap();
            let gate = Gate::saturating(&pool);
            let submitters = blocked_submitters(&pool, 3, &gate);
            shut_down(&pool);
            for submitter in submitters {
                assert_eq!(refusal(submitter.join().unwrap()), RejectReason::Shutdown);
            }
            assert_eq!(pool.stats().rejected, 3);
            gate.open();
        });
    }
}

#[test]
fn growth_of_any_kind_wakes_waiters() {
    let growths: [fn(&ThreadPoolExecutor); 3] = [
        |pool| pool.resize(1, 4).unwrap(),
        |pool| pool.resize(4, 4).unwrap(),
        |pool| pool.set_queue_capacity(4).unwrap(),
    ];
    for grow in growths {
        watchdog(move || {
            let pool = tiny().build().unwrap();
            let gate = Gate::saturating(&pool);
            let submitters = blocked_submitters(&pool, 3, &gate);
            grow(&pool);
            assert_admitted(submitters);
            assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
            gate.open();
        });
    }
}

#[test]
fn cancelling_a_queued_task_wakes_a_waiter() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let queued = pool.submit(|| ()).unwrap();
        let submitters = blocked_submitters(&pool, 1, &gate);
        queued.cancel();
        assert_admitted(submitters);
        gate.open();
    });
}

#[test]
fn a_time_out_hands_the_task_back_no_earlier_than_asked_and_keeps_no_place() {
    watchdog(|| {
        for timeout in [Duration::ZERO, MOMENT] {
            let pool = tiny().policy(Block::timeout(timeout)).build().unwrap();
            let (gate, start) = (Gate::saturating(&pool), Instant::now());
            assert_eq!(refusal(pool.execute(boom)), RejectReason::Saturated);
            assert!(start.elapsed() >= timeout);
            gate.open();
            assert!(pool.wait_idle(FOR_EVER));
            Gate::saturating(&pool).open();
            pool.close();
            assert_eq!((pool.stats().accepted, pool.stats().panicked), (4, 0));
        }
    });
}

#[test]
fn many_submitters_all_get_through_a_small_pool() {
    on_every_queue(|queue| {
        let builder = queue.pool(1, 2, 1).policy(Block::timeout(FOR_EVER));
        let (pool, runs) = (builder.build().unwrap(), Counter::new());
        race(5, |_| {
            (0..40).for_each(|_| pool.execute(counting(&runs)).unwrap())
        });
        pool.close();
        assert_eq!(runs.get(), 200);
    });
}

#[test]
fn time_outs_that_race_with_room_lose_no_task_and_no_place() {
    watchdog(|| {
        let policy = Block::timeout(Duration::from_micros(20));
        let (pool, runs) = (tiny().policy(policy).build().unwrap(), Counter::new());
        let accepted = race(4, |_| {
            let accepted = |_: &u8| pool.execute(counting(&runs)).is_ok();
            (0..100).filter(accepted).count()
        });
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(runs.get(), accepted.iter().sum());
        let gate = Gate::saturating(&pool);
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn a_waiter_is_not_starved_by_a_submitter_that_never_waits() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::saturating(&pool);
        let submitters = blocked_submitters(&pool, 3, &gate);
        gate.open();
        while !submitters.iter().all(JoinHandle::is_finished) {
            let _ = pool.try_execute(|| thread::sleep(MOMENT / 10));
        }
        assert_admitted(submitters);
    });
}

#[test]
fn a_worker_runs_the_task_itself_rather_than_wait_on_its_own_pool() {
    watchdog(|| {
        let pool = tiny().policy(Block::forever()).build().unwrap();
        let (spawner, log) = (pool.spawner(), Log::new());
        let (queued, inline) = (log.recorder("queued"), log.recorder("inline"));
        let parent = pool.submit(move || {
            spawner.execute(queued).unwrap();
            spawner.execute(inline).unwrap();
        });
        parent.unwrap().join().unwrap();
        pool.close();
        assert_eq!(log.events(), ["inline", "queued"]);
        assert_eq!((pool.stats().completed, pool.stats().rejected), (3, 0));
    });
}

#[test]
fn a_worker_of_another_pool_waits_like_anyone_else() {
    watchdog(|| {
        let builder = tiny().name("full").policy(Block::forever());
        let full = Arc::new(builder.build().unwrap());
        let (gate, other) = (Gate::saturating(&full), sized(1, 1).build().unwrap());
        let (target, submitting) = (full.clone(), Latch::new());
        let announce = submitting.clone();
        let outer = other.submit(move || {
            announce.open();
            target.submit(thread_name).unwrap().join().unwrap()
        });
        submitting.wait();
        linger();
        gate.open();
        assert_eq!(outer.unwrap().join().unwrap(), "full-1");
        wait_until("all three end", || full.stats().completed == 3);
    });
}
