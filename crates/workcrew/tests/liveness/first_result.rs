//! A wait for the first of several results is not held up by the others.

use std::cell::Cell;

use workcrew::policy::{Block, CallerRuns};
use workcrew::{CompletionService, Executor};
use workcrew_testkit::prelude::*;

/// Returns `wins`: at once if it is true, and else only when cancelled.
fn contend(wins: bool) -> bool {
    if !wins {
        wait_for_cancel();
    }
    wins
}

/// Runs `wait` on a worker with seven free colleagues, before and after their threads start.
fn among_free_workers(wait: fn(&Arc<dyn Executor>, [bool; 2])) {
    on_each_route(8, move |executor, pool| {
        for order in [[false, true], [true, false], [false, true]] {
            on_worker(executor, move |executor| wait(executor, order));
            run_together(executor, 8);
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

#[test]
fn map_unordered_leaves_a_slow_task_to_a_free_worker() {
    among_free_workers(|executor, order| {
        let first = executor.map_unordered(order, 2, contend).next();
        assert_matches!(first, Some(Ok(true)));
    });
}

#[test]
fn invoke_any_does_not_wait_for_a_loser_that_a_free_worker_could_take() {
    among_free_workers(|executor, order| {
        let returned = Latch::new();
        let attempt = |wins: bool| with!(returned => move || wins.then_some(7).ok_or_else(|| returned.wait()));
        assert_matches!(promptly(|| executor.invoke_any(order.map(attempt))), Ok(7));
        returned.open();
    });
}

#[test]
fn a_completion_service_leaves_a_slow_task_to_a_free_worker() {
    among_free_workers(|executor, order| {
        let (mut service, taken) = (CompletionService::new(executor), Latch::new());
        for wins in order {
            let slow = with!(taken => move || (!wins).then(|| taken.wait()));
            service.submit(slow).unwrap();
        }
        assert_matches!(service.next(), Some(Ok(None)));
        taken.open();
    });
}

type Wait = fn(&Arc<dyn Executor>) -> i32;

/// Every wait that may run a task in place, each for a task that gives 7.
const WAITS: [Wait; 7] = [
    |executor| executor.invoke_any([|| Ok::<_, ()>(7)]).unwrap(),
    |executor| executor.map_unordered([3, 4], 1, |n| n).flatten().sum(),
    |executor| {
        let service = CompletionService::new(executor);
        service.submit(|| 7).unwrap();
        service.flatten().sum()
    },
    |executor| executor.submit(|| 7).unwrap().join().unwrap(),
    |executor| executor.map([3, 4], 2, |n| n).flatten().sum(),
    |executor| executor.invoke_all([|| 7]).into_iter().flatten().sum(),
    |executor| executor.scope(|scope| scope.submit(|| 7)?.join()).unwrap(),
];

#[test]
fn the_only_worker_runs_a_job_that_reaches_its_pool_late() {
    on_each_executor(1, |pool| {
        let spawner = pool.dyn_spawner();
        let late: Arc<dyn Executor> = Arc::new(FnExecutor(move |job| {
            thread::spawn(with!(spawner => move || {
                linger();
                spawner.execute_job(job).unwrap();
            }));
            Ok(())
        }));
        for wait in WAITS {
            assert_eq!(on_worker(&pool, with!(late => move |_| wait(&late))), 7);
        }
    });
}

#[test]
fn a_worker_runs_its_task_once_its_free_colleague_has_taken_another() {
    on_each_route(2, |executor, pool| {
        for wait in WAITS.repeat(10) {
            let result = on_worker(executor, move |executor| {
                let other = Gate::default();
                executor.execute(other.task()).unwrap();
                let result = wait(executor);
                other.open();
                result
            });
            assert_eq!(result, 7);
            assert!(pool.wait_idle(FOR_EVER));
        }
        assert_eq!(pool.stats().panicked, 0);
    });
}

/// Asserts that a batch on a full pool times out, rather than run on its caller.
fn assert_batch_expires(pool: &impl Executor) {
    let probe = Probe::new();
    for result in pool.invoke_all_timeout([probe.task(), probe.task()], MOMENT) {
        assert_matches!(result, Err(TaskError::Expired));
    }
    probe.assert_dropped_unrun(2);
}

#[test]
fn a_timed_batch_never_runs_on_an_outside_caller() {
    on_every_queue(|queue| {
        let pool = Arc::new(queue.pool(1, 1, 1).policy(CallerRuns).build().unwrap());
        let _full = saturate(&pool);
        assert_batch_expires(&pool);
        assert_batch_expires(&pool.spawner());
        assert_batch_expires(&forwarding(pool.spawner()));
    });
}

#[test]
fn a_timed_batch_never_runs_on_a_worker_of_the_full_pool() {
    watchdog(|| {
        for pool in [tiny_pool_with(Block::forever()), tiny_pool_with(CallerRuns)] {
            on_worker(&Arc::new(pool), |pool| {
                pool.execute(|| ()).unwrap();
                assert_batch_expires(pool);
            });
        }
    });
}

#[test]
fn a_timed_batch_waits_for_room_and_then_runs_on_the_pool() {
    watchdog(|| {
        let pool = tiny().name("crew").policy(CallerRuns).build().unwrap();
        let full = saturate(&pool);
        let names = thread::scope(|scope| {
            let batch = scope.spawn(|| pool.invoke_all_timeout([thread_name; 3], HOUR));
            linger();
            drop(full);
            batch.join().unwrap()
        });
        assert_eq!(names.len(), 3);
        for name in names {
            assert_matches!(name, Ok(ref name) if name.starts_with("crew"));
        }
    });
}

#[test]
fn map_unordered_yields_a_finished_result_before_it_pulls_more_input() {
    on_each_route(1, |executor, _| {
        let pulled = Cell::new(0);
        // The one worker has finished every earlier input by the time that it has run this.
        let slow = (0..100).inspect(|_| {
            pulled.set(pulled.get() + 1);
            executor.submit(|| ()).unwrap().join().unwrap();
        });
        for (index, result) in executor.map_unordered(slow, 50, |n| n).enumerate() {
            assert_eq!(result.unwrap(), index);
            assert!(pulled.get() <= index + 2, "{pulled:?} for result {index}");
        }
    });
}
