//! Waits from inside a task. With one thread, a wait that does not run its task in place hangs.

use workcrew::CompletionService;
use workcrew_testkit::prelude::*;

fn fibonacci(pool: &Arc<dyn Pool>, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let halves = [1, 2].map(|back| pool.submit(with!(pool => move || fibonacci(&pool, n - back))));
    halves
        .into_iter()
        .map(|half| half.unwrap().join().unwrap())
        .sum()
}

#[test]
fn recursive_joins_finish_on_any_number_of_threads() {
    for threads in [1, 3] {
        on_each_executor(threads, |pool| {
            assert_eq!(on_worker(&pool, |pool| fibonacci(pool, 10)), 55);
            assert_eq!(pool.stats().completed, 177);
        });
    }
}

#[test]
fn a_join_runs_its_own_task_and_no_other() {
    on_each_executor(1, |pool| {
        let order = Log::new();
        on_worker(
            &pool,
            with!(order => move |pool| {
                let [_, wanted, _] = [0, 1, 2].map(|id| pool.submit(order.recorder(id)).unwrap());
                wanted.join().unwrap();
                assert_eq!(order.events(), [1]);
                assert_eq!(pool.stats().queued, 2);
            }),
        );
        pool.close();
        assert_eq!(order.events().len(), 3);
    });
}

#[test]
fn the_tasks_a_join_overtakes_keep_their_order() {
    watchdog(|| {
        let (pool, order) = (Executors::single(), Log::new());
        let spawner = pool.spawner();
        let outer = pool.submit(with!(order => move || {
            let [_, _, wanted, _] = [0, 1, 2, 3].map(|id| spawner.submit(order.recorder(id)).unwrap());
            wanted.join().unwrap();
        }));
        outer.unwrap().join().unwrap();
        pool.close();
        assert_eq!(order.events(), [2, 0, 1, 3]);
    });
}

#[test]
fn a_task_submitted_from_outside_is_joined_in_place_too() {
    on_each_executor(1, |pool| {
        let (send, receive) = std::sync::mpsc::channel::<workcrew::TaskHandle<i32>>();
        let started = Latch::new();
        let outer = pool.submit(with!(started => move || {
            started.open();
            receive.recv().unwrap().join()
        }));
        started.wait();
        send.send(pool.submit(|| 7).unwrap()).unwrap();
        assert_matches!(outer.unwrap().join(), Ok(Ok(7)));
    });
}

#[test]
fn a_task_run_in_place_frees_its_slot() {
    on_each_bounded_queue(1, |pool| {
        let spawner = pool.spawner();
        let sum = move || {
            (0..200)
                .map(|n| spawner.submit(move || n)?.join())
                .sum::<Result<i32, _>>()
        };
        assert_matches!(pool.submit(sum).unwrap().join(), Ok(Ok(19_900)));
    });
}

#[test]
fn a_task_run_in_place_gets_the_hooks_and_keeps_its_panic_to_itself() {
    watchdog(|| {
        let (before, after) = (Counter::new(), Counter::new());
        let pool = ThreadPoolExecutor::builder()
            .core_threads(1)
            .before_execute(with!(before => move |_| before.add()))
            .after_execute(with!(after => move |_, _| after.add()))
            .build()
            .unwrap();
        let spawner = pool.spawner();
        let outer = pool.submit(move || spawner.submit(|| fail::<()>("inner"))?.join());
        assert_matches!(outer.unwrap().join(), Ok(Err(TaskError::Panicked(_))));
        assert_eq!([before.get(), after.get()], [2, 2]);
        assert_eq!([pool.stats().completed, pool.stats().panicked], [1, 1]);
    });
}

#[test]
fn a_join_in_place_still_works_after_shutdown() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            let inner = pool.submit(|| 7).unwrap();
            pool.shutdown();
            assert_matches!(inner.join(), Ok(7));
        });
    });
}

#[test]
fn nobody_but_the_pools_own_workers_runs_a_task_in_place() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let join = with!(pool => move || pool.task().start_within(MOMENT).submit(|| ())?.join());
        assert_matches!(join.clone()(), Err(TaskError::Expired));
        let other = Executors::single();
        assert_matches!(
            other.submit(join).unwrap().join(),
            Ok(Err(TaskError::Expired))
        );
    });
}

#[test]
fn awaits_and_timed_waits_never_run_a_task() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            let probe = Probe::new();
            let mut handle = pool.submit(probe.task()).unwrap();
            assert!(!handle.wait_timeout(MOMENT));
            assert!(Poller::new().poll(&mut handle).is_pending());
            pool.scope(|s| {
                let scoped = s.submit(probe.task()).unwrap();
                assert!(!scoped.wait_timeout(MOMENT));
                scoped.cancel();
            });
            let timed = pool.invoke_all_timeout([probe.task()], MOMENT);
            assert_matches!(timed[..], [Err(TaskError::Expired)]);
            assert_eq!(probe.runs(), 0);
        });
    });
}

/// Runs `wait` on the only worker, behind an unrelated queued task that it must leave alone.
fn finishes_on_one_thread(wait: fn(&Arc<dyn Pool>)) {
    on_each_executor(1, move |pool| {
        on_worker(&pool, move |pool| {
            let unrelated = Probe::new();
            pool.execute(unrelated.task()).unwrap();
            wait(pool);
            assert_eq!(unrelated.runs(), 0);
        });
    });
}

#[test]
fn invoke_all_finishes_on_one_thread() {
    finishes_on_one_thread(|pool| {
        assert_matches!(
            pool.invoke_all([1, 2].map(|n| move || n))[..],
            [Ok(1), Ok(2)]
        );
    });
}

#[test]
fn invoke_any_finishes_on_one_thread() {
    finishes_on_one_thread(|pool| {
        let tasks = [Err(0), Ok(1), Err(2)].map(|result| move || result);
        assert_matches!(pool.invoke_any(tasks), Ok(1));
    });
}

#[test]
fn both_maps_finish_on_one_thread() {
    finishes_on_one_thread(|pool| {
        assert!(pool.map(0..10, 3, |n| n).flatten().eq(0..10));
        assert_eq!(
            pool.map_unordered(0..10, 3, |n| n).flatten().sum::<i32>(),
            45
        );
    });
}

#[test]
fn a_completion_service_finishes_on_one_thread() {
    finishes_on_one_thread(|pool| {
        let service = CompletionService::new(pool);
        (1..=3).for_each(|n| service.submit(move || n).unwrap());
        assert_eq!(service.flatten().sum::<i32>(), 6);
    });
}

#[test]
fn scopes_within_scopes_finish_on_one_thread() {
    finishes_on_one_thread(|pool| {
        let probe = Probe::new();
        pool.scope(|s| {
            s.submit(probe.task())?.join()?;
            s.execute(|| s.execute(probe.task()).unwrap())?;
            s.execute(|| pool.scope(|inner| inner.execute(probe.task())).unwrap())
        })
        .unwrap();
        assert_eq!(probe.runs(), 3);
    });
}

#[test]
fn a_waiting_scope_runs_a_task_that_another_thread_adds_later() {
    finishes_on_one_thread(|pool| {
        let (probe, elsewhere) = (Probe::new(), Latch::new());
        let other = Executors::single();
        // The first task goes to another pool, and from there adds one that only this worker can run.
        let router = FnExecutor(|job| {
            if elsewhere.is_open() {
                return pool.execute_job(job);
            }
            elsewhere.open();
            other.execute_job(job)
        });
        router.scope(|s| {
            let add_later = || {
                linger();
                s.execute(probe.task()).unwrap();
            };
            s.execute(add_later).unwrap();
        });
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn a_nested_map_wider_than_its_full_pool_finishes() {
    on_each_bounded_queue(1, |pool| {
        let spawner = pool.spawner();
        let sums = pool.submit(move || {
            let ordered: i32 = spawner.map(0..10, 4, |n| n).flatten().sum();
            [
                ordered,
                spawner.map_unordered(0..10, 4, |n| n).flatten().sum(),
            ]
        });
        assert_matches!(sums.unwrap().join(), Ok([45, 45]));
    });
}

#[test]
fn a_nested_batch_larger_than_a_blocking_pool_finishes() {
    watchdog(|| {
        let pool = Executors::bounded(1, 2).unwrap();
        let spawner = pool.spawner();
        let outer = pool.submit(move || spawner.invoke_all((0..10).map(|n| move || n)));
        assert!(
            outer
                .unwrap()
                .join()
                .unwrap()
                .into_iter()
                .flatten()
                .eq(0..10)
        );
    });
}

/// Two tasks for a worker to wait for, with one other worker. That one takes the first, which
/// cannot end until the waiting worker has run the second.
fn first_needs_second<'a>(
    started: &'a Latch,
    second_ran: &'a Latch,
) -> impl Iterator<Item = impl FnOnce() + Send + 'a> {
    [true, false].into_iter().map(move |is_first| {
        if !is_first {
            started.wait();
        }
        move || {
            if is_first {
                started.open();
                second_ran.wait();
            } else {
                second_ran.open();
            }
        }
    })
}

#[test]
fn a_batch_and_a_scope_run_their_unstarted_tasks_before_waiting_for_a_running_one() {
    on_each_executor(2, |pool| {
        on_worker(&pool, |pool| {
            let results = pool.invoke_all(first_needs_second(&Latch::new(), &Latch::new()));
            assert_matches!(results[..], [Ok(()), Ok(())]);

            let (started, second_ran) = (Latch::new(), Latch::new());
            pool.scope(|s| {
                first_needs_second(&started, &second_ran).try_for_each(|t| s.execute(t))
            })
            .unwrap();
        });
    });
}

#[test]
fn invoke_any_signals_a_loser_that_its_own_caller_is_running() {
    on_each_executor(2, |pool| {
        let winner = on_worker(&pool, |pool| {
            let (winner_started, loser_started) = (Latch::new(), Latch::new());
            let tasks = (0..2).map(|n| {
                if n == 1 {
                    winner_started.wait();
                }
                with!(winner_started, loser_started => move || {
                    if n == 0 {
                        winner_started.open();
                        loser_started.wait();
                    } else {
                        loser_started.open();
                        wait_for_cancel();
                    }
                    Ok::<_, ()>(n)
                })
            });
            pool.invoke_any(tasks)
        });
        assert_matches!(winner, Ok(0));
    });
}
