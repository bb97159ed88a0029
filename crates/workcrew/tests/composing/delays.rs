//! `submit_after` on pools that are not the scheduler.

use workcrew::policy::{Block, CallerRuns};
use workcrew::{Scheduler, TaskHandle};
use workcrew_testkit::prelude::*;

use crate::routes::{HOUR, MOMENT, on_each_scheduler};

#[test]
fn a_task_starts_no_sooner_than_its_delay() {
    on_each_scheduler(|route, _| {
        let due = route.now() + MOMENT * 5;
        let task = route.submit_after(MOMENT * 5, Instant::now).unwrap();
        assert!(task.join().unwrap() >= due);
    });
}

#[test]
fn the_only_worker_can_join_a_delayed_task() {
    on_each_scheduler(|route, _| {
        // Some of these fall due while the worker is looking at the wait-for graph.
        on_worker(route, |route| {
            for micros in 0..300 {
                let task = route.submit_after(Duration::from_micros(micros), || 7);
                assert_eq!(task.unwrap().join().unwrap(), 7);
            }
        });
    });
}

#[test]
fn equal_delays_keep_their_order() {
    on_each_scheduler(|route, pool| {
        let log = Log::new();
        for number in 0..500 {
            let job = Job::new(log.recorder(number));
            route.schedule_job(MOMENT, job).unwrap();
        }
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(log.events(), Vec::from_iter(0..500));
    });
}

#[test]
fn a_cancel_or_a_parent_token_frees_the_timer_at_once() {
    on_each_scheduler(|route, pool| {
        let (probe, parent) = (Probe::new(), CancelToken::new());
        let first = route.submit_after(HOUR, probe.task()).unwrap();
        let child = || route.task().token(&parent).submit_after(HOUR, probe.task());
        let second = child().unwrap();
        assert_eq!(first.cancel(), CancelOutcome::Prevented);
        parent.cancel();
        for task in [first, second, child().unwrap()] {
            assert_matches!(task.join(), Err(TaskError::Cancelled));
        }
        probe.assert_dropped_unrun(3);
        assert!(pool.wait_idle(FOR_EVER));
    });
}

#[test]
fn a_start_deadline_counts_from_when_the_task_is_due() {
    watchdog(|| {
        let pool = Executors::single();
        let _busy = occupy(&pool);
        let due = Instant::now() + MOMENT * 20;
        let task = pool.task().start_within(MOMENT);
        let task = task.submit_after(MOMENT * 20, || ()).unwrap();
        assert_matches!(task.join(), Err(TaskError::Expired));
        assert!(Instant::now() >= due);
    });
}

#[test]
fn a_timer_counts_as_queued_until_shutdown_cancels_it() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let timer = pool.submit_after(HOUR, || ()).unwrap();
        assert_eq!((pool.stats().accepted, pool.stats().queued), (1, 1));
        assert!(!pool.wait_idle(Duration::ZERO));
        close_and_audit(&pool);
        assert_matches!(timer.join(), Err(TaskError::Cancelled));
        assert_eq!(
            refusal(pool.submit_after(HOUR, || ())),
            RejectReason::Shutdown
        );
        assert_eq!((pool.stats().cancelled, pool.stats().rejected), (1, 1));
    });
}

#[test]
fn shutdown_now_returns_timers_in_due_order_and_they_can_be_set_again() {
    watchdog(|| {
        let (pool, other) = (Executors::single(), Executors::single());
        let set = |hours| {
            pool.task()
                .tag(hours)
                .submit_after(HOUR * hours as u32, || 7)
        };
        let timers = [2, 3, 1].map(|hours| set(hours).unwrap());
        let jobs = pool.shutdown_now();
        assert_eq!(Vec::from_iter(jobs.iter().map(Job::tag)), [1, 2, 3]);
        close_and_audit(&pool);
        for job in jobs {
            other.schedule_job(MOMENT, job).unwrap();
        }
        assert_eq!(TaskHandle::all(timers).join().unwrap(), [7; 3]);
    });
}

#[test]
fn a_drain_waits_for_a_timer() {
    on_each_scheduler(|route, pool| {
        let timer = route.submit_after(MOMENT * 10, || 7).unwrap();
        assert!(pool.drain(FOR_EVER).is_empty());
        assert_eq!(timer.join().unwrap(), 7);
    });
}

#[test]
fn a_timer_is_decorated_once_on_its_submitter() {
    watchdog(|| {
        let log = Log::new();
        let decorate = with!(log => move |job| {
            log.push(thread::current().id());
            job
        });
        let pool = sized(1, 1).decorate(decorate).build().unwrap();
        pool.submit_after(MOMENT, || ()).unwrap().join().unwrap();
        assert_eq!(log.events(), [thread::current().id()]);
    });
}

#[test]
fn a_timer_may_own_its_pool() {
    watchdog(|| {
        let pool = Executors::single();
        let spawner = pool.spawner();
        let timer = spawner.submit_after(HOUR, owning(pool)).unwrap();
        assert_eq!(timer.cancel(), CancelOutcome::Prevented);
    });
}

/// Fills a tiny pool, and has a timer fall due on top of that.
fn overfill(pool: &ThreadPoolExecutor) -> Defer {
    let busy = saturate(pool);
    pool.submit_after(MOMENT, || ()).unwrap();
    let probe = || pool.submit_after(HOUR, || ()).map(|it| it.cancel());
    wait_until("the timer is queued", || probe().is_err());
    busy
}

#[test]
fn due_timers_go_over_capacity_and_then_new_ones_are_refused() {
    watchdog(|| {
        let pool = tiny_pool();
        let busy = overfill(&pool);
        assert_eq!(pool.stats().queued, 2);
        assert_eq!(
            refusal(pool.submit_after(HOUR, || ())),
            RejectReason::Saturated
        );
        drop(busy);
        close_and_audit(&pool);
        assert_eq!(pool.stats().completed, 3);
    });
}

#[test]
fn a_policy_that_holds_submitters_back_makes_timers_wait_for_room() {
    watchdog(|| {
        for blocks in [true, false] {
            let pool = tiny_pool();
            let busy = overfill(&pool);
            match blocks {
                true => pool.set_policy(Block::forever()),
                false => pool.set_policy(CallerRuns),
            }
            let spawner = pool.spawner();
            let submitter = thread::spawn(move || spawner.submit_after(HOUR, || ()).unwrap());
            wait_until("it waits", || pool.stats().waiting_submitters == 1);
            drop(busy);
            let timer = submitter.join().unwrap();
            assert_eq!(timer.cancel(), CancelOutcome::Prevented);
            close_and_audit(&pool);
        }
    });
}

#[test]
fn the_only_worker_can_set_a_timer_while_its_queue_is_over_capacity() {
    watchdog(|| {
        let (pool, probe) = (Arc::new(tiny_pool_with(Block::forever())), Probe::new());
        on_worker(
            &pool,
            with!(probe => move |pool: &Arc<ThreadPoolExecutor>| {
                // A stage that the pool's own worker submits goes over capacity.
                for _ in 0..2 {
                    let (promise, first) = TaskHandle::promise();
                    first.then_on(pool.spawner(), |()| ());
                    promise.complete(Ok(()));
                }
                pool.submit_after(MOMENT, probe.task()).unwrap();
            }),
        );
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn timers_that_race_with_cancels_and_shutdown_are_each_counted_once() {
    watchdog(|| {
        for round in 0..100 {
            let pool = Executors::fixed(2).unwrap();
            let set = |micros| pool.submit_after(Duration::from_micros(micros), || ());
            let timers: Vec<_> = (1..=40).map(|n| set(n * 5).unwrap()).collect();
            race(2, |racer| match (racer, round % 2) {
                (0, _) => timers.iter().step_by(2).for_each(|it| _ = it.cancel()),
                (_, 0) => pool.shutdown(),
                _ => drop(pool.shutdown_now()),
            });
            close_and_audit(&pool);
            assert_eq!(pool.stats().accepted, 40);
            assert!(timers.iter().all(TaskHandle::is_finished));
        }
    });
}

#[test]
fn a_scheduled_handle_converts_to_a_plain_one() {
    watchdog(|| {
        let timers = Executors::scheduled(1).unwrap();
        let once = TaskHandle::from(timers.schedule(MOMENT, || 6).unwrap());
        assert_eq!(
            once.then_on(timers.spawner(), |n| n * 7).join().unwrap(),
            42
        );
        let series = TaskHandle::from(timers.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap());
        assert_eq!(series.cancel(), CancelOutcome::Prevented);
        assert_eq!(timers.stats().queued, 0);
    });
}
