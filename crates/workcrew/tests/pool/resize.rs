//! Changing a running pool's threads, keep-alive and queue capacity.

use std::collections::HashSet;

use workcrew::policy::Block;
use workcrew::{Growth, Job, RejectReason};
use workcrew_testkit::prelude::*;

#[test]
fn core_and_max_change_in_one_step() {
    watchdog(|| {
        let pool = Queue::Linked.pool(1, 2, 1).build().unwrap();
        let sizes = [(1, 2), (8, 9), (4, 4)];
        race(3, |racer| {
            for _ in 0..300 {
                let (core, max) = sizes[racer];
                pool.resize(core, max).unwrap();
                let stats = pool.stats();
                assert!(sizes.contains(&(stats.core_threads, stats.max_threads)));
            }
        });
    });
}

#[test]
fn raising_core_starts_a_thread_per_queued_task_up_to_the_increase() {
    watchdog(|| {
        for (queued, threads) in [(0, 1), (2, 3), (10, 5)] {
            let pool = Queue::Linked.pool(1, 1, 20).build().unwrap();
            let gate = Gate::holding(&pool, 1);
            (0..queued).for_each(|_| pool.execute(gate.task()).unwrap());
            pool.resize(5, 8).unwrap();
            gate.started.wait_for(threads);
            assert_eq!(pool.stats().threads, threads, "with {queued} queued");
            gate.open();
        }
    });
}

#[test]
fn raising_core_still_speeds_up_the_backlog_after_shutdown() {
    watchdog(|| {
        let pool = sized(1, 1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.shutdown();
        pool.resize(2, 2).unwrap();
        let threads = pool.stats().threads;
        gate.open();
        assert_eq!(threads, 2);
    });
}

#[test]
fn a_pool_grown_far_past_its_first_size_keeps_its_queue_exact_and_in_order() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 2).build().unwrap();
        pool.resize(12, 12).unwrap();
        warm_up(&pool);
        // Tasks for idle workers pass through the queue, which was made for far fewer.
        let gate = Gate::default();
        (0..12).for_each(|_| pool.execute(gate.task()).unwrap());
        (1..=2).for_each(|tag| pool.task().tag(tag).execute(boom).unwrap());
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.started.wait_for(12);
        let tags: Vec<_> = pool.shutdown_now().iter().map(Job::tag).collect();
        assert_eq!(tags, [1, 2]);
        gate.open();
    });
}

#[test]
fn raising_max_starts_threads_for_the_backlog_only_under_threads_first() {
    watchdog(|| {
        for (growth, threads) in [(Growth::QueueFirst, 1), (Growth::ThreadsFirst, 4)] {
            let pool = Queue::Linked.pool(1, 1, 20).growth(growth).build().unwrap();
            let gate = Gate::holding(&pool, 1);
            (0..10).for_each(|_| pool.execute(gate.task()).unwrap());
            pool.resize(1, 4).unwrap();
            gate.started.wait_for(threads);
            assert_eq!(pool.stats().threads, threads);
            gate.open();
        }
    });
}

#[test]
fn lowering_max_sends_idle_workers_away_at_once() {
    watchdog(|| {
        let stops = Counter::new();
        let builder = hand_off(6, 6).keep_alive(FOR_EVER);
        let pool = builder.on_thread_stop(counting(&stops)).build().unwrap();
        warm_up(&pool);
        pool.resize(1, 2).unwrap();
        stops.wait_for(4);
        linger();
        assert_eq!(pool.stats().threads, 2);
    });
}

#[test]
fn lowering_max_sends_busy_workers_away_after_their_task_despite_a_backlog() {
    on_every_queue(|queue| {
        let pool = queue.pool(4, 4, 40).build().unwrap();
        let (gate, ran_on) = (Gate::holding(&pool, 4), Log::new());
        for _ in 0..40 {
            let ran_on = ran_on.clone();
            pool.execute(move || ran_on.push(thread_name())).unwrap();
        }
        pool.resize(1, 1).unwrap();
        assert_eq!(pool.stats().active, 4);
        gate.open();
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(ran_on.events().len(), 40);
        assert_eq!(HashSet::<String>::from_iter(ran_on.events()).len(), 1);
    });
}

#[test]
fn workers_that_are_about_to_leave_admit_nothing() {
    watchdog(|| {
        let pool = hand_off(4, 4).build().unwrap();
        warm_up(&pool);
        pool.resize(1, 1).unwrap();
        let gate = Gate::holding(&pool, 1);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn lowering_core_lets_idle_workers_time_out() {
    watchdog(|| {
        let pool = hand_off(4, 4).keep_alive(MOMENT).build().unwrap();
        warm_up(&pool);
        linger();
        pool.resize(1, 4).unwrap();
        wait_until("three leave", || pool.stats().threads == 1);
    });
}

#[test]
fn a_shorter_keep_alive_reaches_workers_already_idle() {
    watchdog(|| {
        let pool = hand_off(1, 4).keep_alive(FOR_EVER).build().unwrap();
        warm_up(&pool);
        linger();
        pool.set_keep_alive(MOMENT).unwrap();
        wait_until("three leave", || pool.stats().threads == 1);
        pool.set_allow_core_timeout(true).unwrap();
        wait_until("the core thread leaves", || pool.stats().threads == 0);
    });
}

#[test]
fn a_longer_keep_alive_or_no_core_time_out_keeps_workers() {
    watchdog(|| {
        let builder = || tiny().keep_alive(MOMENT / 10).allow_core_timeout(true);
        let pools = [builder().build().unwrap(), builder().build().unwrap()];
        let gates = pools.each_ref().map(|pool| Gate::holding(pool, 1));
        pools[0].set_keep_alive(FOR_EVER).unwrap();
        pools[1].set_allow_core_timeout(false).unwrap();
        gates.iter().for_each(Gate::open);
        linger();
        assert_eq!(pools.map(|pool| pool.stats().threads), [1, 1]);
    });
}

#[test]
fn a_change_that_changes_nothing_restarts_no_idle_clock() {
    watchdog(|| {
        let keep_alive = MOMENT * 8;
        let pool = hand_off(1, 3).keep_alive(keep_alive).build().unwrap();
        warm_up(&pool);
        wait_until("two leave", || {
            pool.resize(1, 3).unwrap();
            pool.set_keep_alive(keep_alive).unwrap();
            pool.set_allow_core_timeout(false).unwrap();
            pool.stats().threads == 1
        });
    });
}

#[test]
fn resizing_under_load_loses_no_task() {
    watchdog(|| {
        for builder in [hand_off(1, 1), tiny(), tiny().growth(Growth::ThreadsFirst)] {
            let pool = builder.policy(Block::forever()).build().unwrap();
            let runs = Counter::new();
            race(3, |racer| {
                for round in 0..60 {
                    if racer == 0 {
                        pool.resize(round % 2, 1 + round % 4).unwrap();
                    }
                    pool.execute(counting(&runs)).unwrap();
                }
            });
            runs.wait_for(180);
            assert!(pool.stats().largest_threads <= 4);
        }
    });
}

#[test]
fn a_terminated_pool_starts_no_thread_when_resized() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        pool.close();
        pool.resize(4, 4).unwrap();
        assert!(pool.is_terminated());
        assert_eq!(pool.stats().largest_threads, 0);
    });
}

#[test]
fn growing_the_queue_adds_exactly_that_many_places() {
    watchdog(|| {
        for queue in [Queue::Linked, Queue::Priority] {
            let pool = queue.pool(1, 1, 1).build().unwrap();
            let gate = Gate::saturating(&pool);
            pool.set_queue_capacity(100).unwrap();
            (0..99).for_each(|_| pool.execute(|| ()).unwrap());
            assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
            gate.open();
        }
    });
}

#[test]
fn shrinking_the_queue_evicts_nothing_and_admits_nothing_until_it_fits() {
    watchdog(|| {
        for queue in [Queue::Linked, Queue::Priority] {
            let pool = queue.pool(1, 1, 4).build().unwrap();
            let gate = Gate::holding(&pool, 1);
            let handles = [(); 4].map(|()| pool.submit(|| ()).unwrap());
            pool.set_queue_capacity(2).unwrap();
            assert_eq!(pool.stats().queued, 4);
            for handle in &handles[..3] {
                assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
                handle.cancel();
            }
            pool.execute(|| ()).unwrap();
            gate.open();
            pool.close();
            assert_eq!((pool.stats().completed, pool.stats().discarded), (3, 0));
        }
    });
}

#[test]
fn other_queues_refuse_to_change_capacity_and_name_those_that_can() {
    for builder in [Queue::Array.pool(1, 1, 1), hand_off(1, 1), sized(1, 1)] {
        let error = builder.build().unwrap().set_queue_capacity(5).unwrap_err();
        let message = error.to_string().to_lowercase();
        assert!(message.contains("linked"), "{message}");
    }
}

#[test]
fn raising_core_staffs_the_backlog_while_another_task_is_starting_its_thread() {
    watchdog(|| {
        let (factory, calls) = (Gate::default(), Counter::new());
        let slow = factory.clone();
        let builder = sized(2, 2).thread_factory(move |thread, work| {
            calls.add();
            if calls.get() == 2 {
                slow.pass();
            }
            thread.spawn(work)
        });
        let pool = builder.build().unwrap();
        let tasks = Gate::holding(&pool, 1);
        std::thread::scope(|threads| {
            threads.spawn(|| pool.execute(tasks.task()).unwrap());
            factory.started.wait_for(1);
            pool.execute(tasks.task()).unwrap();
            pool.resize(3, 3).unwrap();
            factory.open();
        });
        tasks.started.wait_for(3);
        tasks.open();
    });
}
