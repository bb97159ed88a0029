//! `Growth::Adaptive` on real threads.

use workcrew::{ConfigError, Growth};
use workcrew_testkit::prelude::*;

use crate::only;

/// More threads than an adaptive pool starts out with, which is one per CPU.
fn more_than_the_cpus() -> usize {
    thread::available_parallelism().unwrap().get() + 6
}

fn fill(pool: &ThreadPoolExecutor, tasks: usize) -> Gate {
    let gate = Gate::default();
    (0..tasks).for_each(|_| pool.execute(gate.task()).unwrap());
    gate
}

#[test]
fn a_new_pool_has_no_threads_and_an_unbounded_queue() {
    let pool = Executors::adaptive(64).unwrap();
    let config = pool.config();
    assert_eq!(pool.stats().threads, 0);
    assert_eq!(config.growth, Some(Growth::Adaptive));
    assert_eq!(
        (config.core_threads, config.max_threads),
        (Some(1), Some(64))
    );
    assert_eq!(config.queue_capacity, Some(workcrew::PoolConfig::UNBOUNDED));
}

#[test]
fn it_needs_a_thread_and_a_queue_that_stores_tasks() {
    assert_matches!(Executors::adaptive(0), Err(ConfigError::ZeroThreads));
    let built = hand_off(0, 4).growth(Growth::Adaptive).build();
    assert_matches!(built, Err(ConfigError::AdaptiveWithoutQueue));
}

#[test]
fn forty_tasks_that_wait_for_each_other_finish() {
    watchdog(|| {
        let pool = Executors::adaptive(40).unwrap();
        run_together(&pool, 40);
        close_and_audit(&pool);
    });
}

#[test]
fn tasks_that_wait_for_each_other_finish_again_after_a_rest() {
    watchdog(|| {
        let tasks = more_than_the_cpus();
        let builder = sized(0, tasks).growth(Growth::Adaptive);
        let pool = builder.keep_alive(MOMENT).build().unwrap();
        for _ in 0..2 {
            run_together(&pool, tasks);
            wait_until("every thread leaves", || pool.stats().threads == 0);
        }
    });
}

#[test]
fn it_grows_behind_every_kind_of_bounded_queue_that_is_not_full() {
    on_every_queue(|queue| {
        let tasks = more_than_the_cpus();
        let builder = queue.pool(0, tasks, 2 * tasks).growth(Growth::Adaptive);
        let pool = builder.build().unwrap();
        run_together(&pool, tasks);
        close_and_audit(&pool);
    });
}

#[test]
fn a_bounded_pool_takes_exactly_max_plus_capacity() {
    on_every_queue(|queue| {
        let (max, gate) = (more_than_the_cpus(), Gate::default());
        let builder = queue.pool(0, max, 3).growth(Growth::Adaptive);
        let pool = builder.build().unwrap();
        for _ in 0..max + 3 {
            wait_until("there is room", || pool.execute(gate.task()).is_ok());
        }
        gate.started.wait_for(max);
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::Saturated);
        let stats = pool.stats();
        assert_eq!((stats.largest_threads, stats.queued), (max, 3));
        gate.open();
        close_and_audit(&pool);
    });
}

#[test]
fn it_stops_at_max_and_goes_on_when_max_is_raised() {
    watchdog(|| {
        let max = more_than_the_cpus();
        let pool = Executors::adaptive(max).unwrap();
        let gate = fill(&pool, max + 2);
        gate.started.wait_for(max);
        linger();
        assert_eq!(pool.stats().largest_threads, max);
        pool.reconfigure(&only(|it| it.max_threads = Some(max + 2)))
            .unwrap();
        gate.started.wait_for(max + 2);
        gate.open();
    });
}

#[test]
fn it_sheds_threads_that_are_not_needed_without_waiting_for_the_keep_alive() {
    watchdog(|| {
        let max = more_than_the_cpus();
        let builder = sized(0, max).growth(Growth::Adaptive).keep_alive(HOUR);
        let pool = builder.build().unwrap();
        run_together(&pool, max);
        wait_until("a trickle of tasks keeps few threads", || {
            pool.submit(|| ()).unwrap().join().unwrap();
            pool.stats().threads < max - 3
        });
    });
}

#[test]
fn it_never_sheds_below_core() {
    watchdog(|| {
        let core = more_than_the_cpus();
        let builder = sized(core, core + 4).growth(Growth::Adaptive);
        let pool = builder.keep_alive(HOUR).build().unwrap();
        run_together(&pool, core + 4);
        wait_until("the extra threads leave", || pool.stats().threads <= core);
        linger();
        assert_eq!(pool.stats().threads, core);
    });
}

#[test]
fn tasks_that_wait_for_each_other_finish_after_shutdown() {
    watchdog(|| {
        let tasks = more_than_the_cpus();
        let pool = Executors::adaptive(tasks).unwrap();
        let gate = fill(&pool, tasks);
        pool.shutdown();
        gate.started.wait_for(tasks);
        gate.open();
        close_and_audit(&pool);
        assert_eq!(pool.stats().completed, tasks as u64);
    });
}

#[test]
fn shutdown_now_returns_the_backlog() {
    watchdog(|| {
        let pool = Executors::adaptive(2).unwrap();
        let gate = fill(&pool, 7);
        gate.started.wait_for(2);
        assert_eq!(pool.shutdown_now().len(), 5);
        gate.open();
        close_and_audit(&pool);
    });
}

#[test]
fn a_stuck_pool_that_is_made_adaptive_grows() {
    for (queue, growth) in [(None, "unbounded"), (Some(Queue::Linked), "bounded")] {
        println!("on the {growth} queue");
        watchdog(move || {
            let tasks = more_than_the_cpus();
            let builder = queue.map_or(sized(1, 1), |it| it.pool(1, 1, tasks));
            let pool = builder.build().unwrap();
            let gate = fill(&pool, tasks);
            gate.started.wait_for(1);
            let adaptive = only(|it| {
                it.growth = Some(Growth::Adaptive);
                it.max_threads = Some(tasks);
            });
            pool.reconfigure(&adaptive).unwrap();
            gate.started.wait_for(tasks);
            gate.open();
            close_and_audit(&pool);
        });
    }
}

#[test]
fn a_pool_that_stops_adapting_uses_all_of_its_core_at_once() {
    watchdog(|| {
        let threads = more_than_the_cpus();
        let pool = Executors::adaptive(threads).unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        let fixed = only(|it| {
            it.growth = Some(Growth::QueueFirst);
            it.core_threads = Some(threads);
        });
        pool.reconfigure(&fixed).unwrap();
        let gate = fill(&pool, threads);
        assert_eq!(pool.stats().threads, threads);
        gate.open();
    });
}
