//! Batches and scopes that stop at the first failure, and the scope's own builder and `map`.

use workcrew::{Executor, Failure};
use workcrew_testkit::prelude::*;

/// Runs `test` on an outside thread and then on a worker, by every route.
fn from_both_sides(threads: usize, test: fn(&Arc<dyn Executor>)) {
    on_each_route(threads, move |executor, _| {
        test(executor);
        on_worker(executor, test);
    });
}

#[test]
fn try_invoke_all_borrows_and_keeps_the_input_order() {
    for threads in [1, 3] {
        from_both_sides(threads, |executor| {
            let mut words = ["a", "bb", "ccc"].map(String::from);
            let shout = words.iter_mut().map(|word| {
                move || {
                    word.push('!');
                    Ok::<_, ()>(word.len())
                }
            });
            assert_eq!(executor.try_invoke_all(shout).unwrap(), [2, 3, 4]);
            assert_eq!(words, ["a!", "bb!", "ccc!"]);
            let nothing = Vec::<fn() -> Result<u8, ()>>::new();
            assert!(executor.try_invoke_all(nothing).unwrap().is_empty());
        });
    }
}

#[test]
fn the_failure_that_came_first_cancels_the_others_and_waits_for_them() {
    from_both_sides(3, |executor| {
        for failing in 0..3 {
            let (started, ended) = (&Counter::new(), &Counter::new());
            let task = |index| {
                move || {
                    started.add();
                    started.wait_for(3);
                    if index != failing {
                        wait_for_cancel();
                        linger();
                        ended.add();
                    }
                    Err::<(), _>(index)
                }
            };
            let failure = executor.try_invoke_all((0..3).map(task));
            assert_matches!(failure, Err(Failure::Returned(index)) if index == failing);
            assert_eq!(ended.get(), 2);
        }
    });
}

#[test]
fn a_panic_fails_the_batch_and_every_closure_is_gone_when_it_returns() {
    from_both_sides(1, |executor| {
        let dropped = Counter::new();
        let task = |index| {
            let capture = Defer::new(counting(&dropped));
            move || {
                let _capture = capture;
                if index == 0 {
                    boom()
                } else {
                    wait_for_cancel()
                }
                Ok::<_, ()>(())
            }
        };
        let failure = executor.try_invoke_all(Vec::from_iter((0..50).map(task)));
        assert_matches!(failure, Err(Failure::Task(TaskError::Panicked(_))));
        assert_eq!(dropped.get(), 50);
    });
}

#[test]
fn a_refusal_fails_the_batch() {
    on_each_bounded_queue(1, |pool| {
        let (_busy, runs) = (occupy(pool), Counter::new());
        let task = || {
            runs.add();
            Ok::<_, ()>(())
        };
        let failure = pool.try_invoke_all([task; 3]);
        assert_matches!(
            failure,
            Err(Failure::Task(TaskError::Rejected(RejectReason::Saturated)))
        );
        assert_eq!((runs.get(), pool.stats().queued), (0, 0));
    });
}

#[test]
fn a_failure_ends_a_batch_that_is_still_waiting_for_room() {
    watchdog(|| {
        let pool = Executors::bounded(2, 1).unwrap();
        let task = |index| move || (index != 1).then(wait_for_cancel).ok_or(index);
        assert_matches!(
            pool.try_invoke_all((0..20).map(task)),
            Err(Failure::Returned(1))
        );
    });
}

#[test]
fn cancelling_the_waiting_task_cancels_its_batch() {
    for threads in [1, 2] {
        on_each_route(threads, |executor, _| {
            let other: Arc<dyn Executor> = Arc::new(Executors::single());
            for target in [executor, &other] {
                let started = Latch::new();
                let parent = executor.submit(with!(target, started => move || {
                    let child = || {
                        started.open();
                        CancelToken::current().sleep(FOR_EVER)
                    };
                    target.try_invoke_all([child; 4]).is_err()
                }));
                let parent = parent.unwrap();
                started.wait();
                parent.cancel();
                assert!(parent.join().unwrap());
            }
        });
    }
}

#[test]
fn a_failed_batch_does_not_cancel_the_task_that_ran_it() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            pool.try_invoke_all([|| Err::<(), _>(())]).unwrap_err();
            pool.scope(|scope| scope.cancel());
            assert!(!is_cancelled());
        });
    });
}

#[test]
fn a_scopes_body_cancels_its_running_queued_and_later_tasks() {
    on_each_route(1, |executor, _| {
        let (gate, probe) = (Gate::default(), Probe::new());
        executor.scope(|scope| {
            let running = scope.submit(|| (gate.pass(), is_cancelled()).1).unwrap();
            gate.started.wait_for(1);
            let queued = scope.submit(probe.task()).unwrap();
            scope.execute(probe.task()).unwrap();
            scope.cancel();
            gate.open();
            assert_matches!(running.join(), Ok(true));
            assert_matches!(queued.join(), Err(TaskError::Cancelled));
            let later = scope.submit(probe.task()).and_then(|task| task.join());
            assert_matches!(later, Err(TaskError::Cancelled));
            _ = scope.task().priority(1).execute(probe.task());
        });
        probe.assert_dropped_unrun(4);
        assert_eq!(
            executor.scope(|scope| scope.submit(|| 7)?.join()).unwrap(),
            7
        );
    });
}

#[test]
fn a_task_of_a_scope_wakes_its_sleeping_sibling() {
    from_both_sides(3, |executor| {
        let (started, woken) = (Latch::new(), Counter::new());
        executor.scope(|scope| {
            let sibling = || {
                started.open();
                wait_for_cancel();
                woken.add();
            };
            scope.execute(sibling).unwrap();
            scope
                .execute(|| {
                    started.wait();
                    scope.cancel();
                    assert!(is_cancelled());
                })
                .unwrap();
        });
        assert_eq!(woken.get(), 1);
    });
}

#[test]
fn a_scoped_task_takes_options() {
    from_both_sides(1, |executor| {
        let (word, parent) = (String::from("borrowed"), CancelToken::new());
        parent.cancel();
        executor.scope(|scope| {
            let limited = scope.task().name("slow").run_within(MOMENT);
            let limited = limited.submit(|| (wait_for_cancel(), &word).1).unwrap();
            assert_eq!(limited.join().unwrap(), "borrowed");
            let late = scope.task().start_within(NOW).try_submit(|| ());
            assert_matches!(late.and_then(|task| task.join()), Err(TaskError::Expired));
            let child = scope.task().token(&parent).submit(|| ());
            assert_matches!(
                child.and_then(|task| task.join()),
                Err(TaskError::Cancelled)
            );
        });
    });
}

#[test]
fn a_scoped_try_skips_the_policy_and_its_error_holds_no_job() {
    watchdog(|| {
        let (pool, probe) = (Executors::bounded(1, 1).unwrap(), Probe::new());
        let _full = saturate(&pool);
        let refused = pool.scope(|scope| scope.task().try_execute(probe.task()));
        assert_matches!(refused, Err(TaskError::Rejected(RejectReason::Saturated)));
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_scopes_map_borrows_its_inputs_its_function_and_its_results() {
    for threads in [1, 3] {
        from_both_sides(threads, |executor| {
            let (paths, separator) = (["a/x", "b/y", "c/z"].map(String::from), String::from("/"));
            let names: Vec<&str> = executor.scope(|scope| {
                let names = scope.map(paths.iter(), 2, |path| {
                    path.rsplit(&separator).next().unwrap()
                });
                names.map(Result::unwrap).collect()
            });
            assert_eq!(names, ["x", "y", "z"]);
        });
    }
}

#[test]
fn a_scopes_map_is_lazy_and_dropping_it_cancels_the_rest() {
    on_each_route(2, |executor, _| {
        let pulled = Counter::new();
        executor.scope(|scope| {
            let inputs = (0..).inspect(|_| pulled.add());
            let mut results = scope.map(inputs, 4, |index| (index > 0).then(wait_for_cancel));
            assert_matches!(results.next(), Some(Ok(None)));
        });
        assert!(pulled.get() <= 5, "{} were pulled", pulled.get());
    });
}

#[test]
fn a_scopes_map_waits_out_a_full_pool_and_yields_a_panic_as_an_error() {
    watchdog(|| {
        let pool = tiny_pool();
        let results: Vec<_> = pool.scope(|scope| {
            scope
                .map(0..50, 16, |n| if n == 7 { fail("boom") } else { n })
                .map(Result::ok)
                .collect()
        });
        assert_eq!(
            results,
            Vec::from_iter((0..50).map(|n| (n != 7).then_some(n)))
        );
    });
}

#[test]
fn a_panic_in_the_batchs_iterator_cancels_the_tasks_that_it_has_given() {
    from_both_sides(1, |executor| {
        let tasks = (0..3).map(|position| {
            if position == 2 {
                boom();
            }
            || CancelToken::current().sleep(FOR_EVER)
        });
        assert_eq!(failure_of(|| executor.try_invoke_all(tasks)), "boom");
    });
}

#[test]
fn a_cancelled_scopes_map_asks_a_full_pool_for_no_room() {
    watchdog(|| {
        let pool = tiny_pool();
        let _full = saturate(&pool);
        let rejected = pool.stats().rejected;
        let results: Vec<_> = pool.scope(|scope| {
            scope.cancel();
            scope.map(0..2, 4, |n| n).collect()
        });
        assert_matches!(
            results[..],
            [Err(TaskError::Cancelled), Err(TaskError::Cancelled)]
        );
        assert_eq!(pool.stats().rejected, rejected);
    });
}
