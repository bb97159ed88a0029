//! Well-known configurations of Java's `ThreadPoolExecutor`, with the results they give there.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, LazyLock};

use workcrew::{Executors, RejectReason, ThreadPoolExecutor};
use workcrew_testkit::prelude::*;

#[test]
fn a_hundred_blocking_tasks_fill_core_then_the_queue_then_max_and_the_rest_are_refused() {
    on_every_queue(|queue| {
        let pool = queue.pool(7, 20, 50).build().unwrap();
        let (gate, started) = (Gate::default(), Log::new());
        for number in 1..=100_usize {
            let (record, wait) = (started.recorder(number), gate.task());
            let submission = pool.execute(move || {
                record();
                wait();
            });
            let threads = match number {
                ..=7 => number,
                8..=57 => 7,
                58..=70 => number - 50,
                _ => 20,
            };
            assert_eq!(pool.stats().threads, threads, "after task {number}");
            let expected = (number > 70).then_some(RejectReason::Saturated);
            assert_eq!(submission.err().map(|e| e.reason()), expected);
        }
        gate.started.wait_for(20);
        assert_eq!(started.sorted(), Vec::from_iter((1..=7).chain(58..=70)));
        let stats = pool.stats();
        assert_eq!((stats.active, stats.queued, stats.rejected), (20, 50, 30));
        gate.open();
        pool.close();
        assert_eq!(started.sorted(), Vec::from_iter(1..=70));
    });
}

fn assert_twenty_run_fifty_wait_and_thirty_are_refused(
    pool: &ThreadPoolExecutor,
    submitters: usize,
) {
    let gate = Gate::default();
    let refused = race(submitters, |_| {
        let refused = |_: &usize| pool.execute(gate.task()).is_err();
        (0..100 / submitters).filter(refused).count()
    });
    assert_eq!(refused.iter().sum::<usize>(), 30);
    gate.started.wait_for(20);
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.active, stats.queued), (20, 20, 50));
    gate.open();
    assert!(pool.wait_idle(FOR_EVER));
    assert_eq!(gate.started.get(), 70);
}

#[test]
fn the_totals_are_the_same_from_many_submitters_and_with_every_thread_warm() {
    on_every_queue(|queue| {
        let pool = queue.pool(7, 20, 50).build().unwrap();
        for submitters in [10, 1, 10] {
            assert_twenty_run_fifty_wait_and_thirty_are_refused(&pool, submitters);
        }
    });
}

#[test]
fn the_totals_are_the_same_with_the_core_threads_warm() {
    on_every_queue(|queue| {
        for submitters in [1, 5] {
            let pool = queue.pool(7, 20, 50).build().unwrap();
            assert_eq!(pool.prestart_core_threads(), 7);
            assert_twenty_run_fifty_wait_and_thirty_are_refused(&pool, submitters);
        }
    });
}

#[test]
fn core_threads_outlast_the_keep_alive() {
    watchdog(|| {
        let pool = sized(5, 5).keep_alive(MOMENT / 10).build().unwrap();
        (0..50).for_each(|_| pool.execute(|| ()).unwrap());
        assert!(pool.wait_idle(FOR_EVER));
        linger();
        assert_eq!(pool.stats().threads, 5);
    });
}

#[test]
fn with_core_time_out_no_thread_stays_and_the_next_task_starts_one() {
    watchdog(|| {
        let builder = sized(5, 5).keep_alive(MOMENT).allow_core_timeout(true);
        let pool = builder.build().unwrap();
        run_together(&pool, 5);
        wait_until("every thread leaves", || pool.stats().threads == 0);
        let gate = Gate::holding(&pool, 1);
        assert_eq!(pool.stats().threads, 1);
        gate.open();
    });
}

#[test]
fn a_static_pool_starts_lazily_runs_ten_queries_at_a_time_and_goes_back_to_nothing() {
    static POOL: LazyLock<ThreadPoolExecutor> = LazyLock::new(|| {
        let builder = sized(10, 10).keep_alive(MOMENT).allow_core_timeout(true);
        builder.build().unwrap()
    });
    watchdog(|| {
        assert_eq!(POOL.stats().largest_threads, 0);
        // Ten full waves take a tenth of the serial time, however slow the machine.
        let wave = Arc::new(Barrier::new(10));
        let query = |_| {
            let wave = wave.clone();
            POOL.submit(move || wave.wait().is_leader()).unwrap()
        };
        let queries: Vec<_> = (0..100).map(query).collect();
        let leaders = queries.into_iter().map(|query| query.join().unwrap());
        assert_eq!(leaders.filter(|&leader| leader).count(), 10);
        assert_eq!(POOL.stats().largest_threads, 10);
        wait_until("every thread leaves", || POOL.stats().threads == 0);
        // A static is never dropped, so nothing else would join the last thread.
        POOL.close();
    });
}

#[test]
fn a_long_queue_keeps_the_pool_at_core_until_it_is_full() {
    watchdog(|| {
        let builder = Queue::Linked.pool(5, 200, 100_000);
        let keep_alive = std::time::Duration::from_secs(10);
        let pool = builder.keep_alive(keep_alive).build().unwrap();
        let gate = Gate::holding(&pool, 5);
        (0..100_000).for_each(|_| pool.execute(|| ()).unwrap());
        assert_eq!((pool.stats().threads, pool.stats().queued), (5, 100_000));
        (0..195).for_each(|_| pool.execute(gate.task()).unwrap());
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        let stats = pool.stats();
        assert_eq!((stats.threads, stats.accepted), (200, 100_200));
        assert_eq!(pool.shutdown_now().len(), 100_000);
        gate.open();
        pool.close();
    });
}

#[test]
fn a_cached_pool_reuses_idle_threads_and_else_adds_one() {
    watchdog(|| {
        let pool = Executors::cached();
        for (tasks, threads) in [(3, 3), (2, 3), (3, 3), (4, 4)] {
            run_together(&pool, tasks);
            assert_eq!(pool.stats().threads, threads);
        }
    });
}

#[test]
fn a_fixed_pool_never_runs_more_than_its_threads_at_once() {
    watchdog(|| {
        let pool = Executors::fixed(3).unwrap();
        let (gate, running) = (Gate::default(), Arc::new(Concurrency::default()));
        for _ in 0..30 {
            let (task, running) = (gate.task(), running.clone());
            pool.execute(move || running.during(task)).unwrap();
        }
        gate.started.wait_for(3);
        linger();
        gate.open();
        pool.close();
        assert_eq!((running.peak(), gate.started.get()), (3, 30));
    });
}

#[test]
fn a_single_thread_executor_keeps_strict_order_on_one_thread() {
    watchdog(|| {
        let (executor, log) = (Executors::single(), Log::new());
        for number in 0..500 {
            let log = log.clone();
            let task = move || log.push((number, thread::current().id()));
            executor.execute(task).unwrap();
        }
        executor.close();
        let (order, threads): (Vec<_>, HashSet<_>) = log.events().into_iter().unzip();
        assert_eq!(order, Vec::from_iter(0..500));
        assert_eq!(threads.len(), 1);
        assert!(!threads.contains(&thread::current().id()));
    });
}
