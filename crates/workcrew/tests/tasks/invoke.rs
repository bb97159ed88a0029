//! `invoke_all`, its timed form, and `invoke_any`.

use workcrew::policy::Discard;
use workcrew::{Failure, Rejected};
use workcrew_testkit::prelude::*;

#[test]
fn invoke_all_keeps_input_order_when_tasks_end_in_reverse() {
    on_each_executor(3, |pool| {
        let ended = &Counter::new();
        let results = pool.invoke_all((0..3).map(|n| {
            move || {
                ended.wait_for(2 - n);
                ended.add();
                n
            }
        }));
        assert_matches!(results[..], [Ok(0), Ok(1), Ok(2)]);
    });
}

#[test]
fn invoke_all_may_borrow_mutably_and_return_borrows() {
    on_each_executor(2, |pool| {
        let mut numbers = [1, 2, 3, 4];
        let results = pool.invoke_all(numbers.chunks_mut(2).map(|pair| {
            move || {
                // Moved out of the closure, so that the result can outlive it.
                let pair = pair;
                pair.reverse();
                &pair[0]
            }
        }));
        assert_matches!(results[..], [Ok(&2), Ok(&4)]);
        assert_eq!(numbers, [2, 1, 4, 3]);
    });
}

#[test]
fn empty_batches_give_no_results() {
    on_each_executor(1, |pool| {
        let nothing: [fn(); 0] = [];
        assert!(pool.invoke_all(nothing).is_empty());
        assert!(pool.invoke_all_timeout(nothing, FOR_EVER).is_empty());
    });
}

#[test]
fn a_panic_spoils_no_other_result() {
    on_each_executor(2, |pool| {
        let tasks = [0, 1, 2].map(|n| move || if n == 1 { fail("body") } else { n });
        for results in [
            pool.invoke_all(tasks),
            pool.invoke_all_timeout(tasks, FOR_EVER),
        ] {
            assert_matches!(results[..], [Ok(0), Err(TaskError::Panicked(_)), Ok(2)]);
        }
    });
}

#[test]
fn a_refusal_spoils_no_other_result() {
    on_each_executor(2, |pool| {
        let arrivals = Counter::new();
        let refusing_the_middle = FnExecutor(|job| {
            arrivals.add();
            match arrivals.get() % 3 {
                2 => Err(Rejected::new(job, RejectReason::SpawnFailed)),
                _ => pool.execute_job(job),
            }
        });
        let tasks = [0, 1, 2].map(|n| move || n);
        let untimed = refusing_the_middle.invoke_all(tasks);
        for results in [
            untimed,
            refusing_the_middle.invoke_all_timeout(tasks, FOR_EVER),
        ] {
            assert_matches!(
                results[..],
                [
                    Ok(0),
                    Err(TaskError::Rejected(RejectReason::SpawnFailed)),
                    Ok(2)
                ]
            );
        }
    });
}

#[test]
fn tasks_that_a_policy_drops_are_reported_as_discarded() {
    watchdog(|| {
        let pool = tiny_pool_with(Discard);
        let _busy = saturate(&pool);
        assert_matches!(pool.invoke_all([|| 1])[..], [Err(TaskError::Discarded)]);
        let failed = pool.invoke_any([|| Ok::<_, ()>(1)]).unwrap_err();
        assert_matches!(failed.failures(), [Failure::Task(TaskError::Discarded)]);
    });
}

#[test]
fn invoke_all_outlasts_its_borrowers_when_the_input_iterator_panics() {
    on_each_executor(1, |pool| {
        let dropped = Latch::new();
        let tasks = (0..2).map(|n| {
            let capture = if n == 0 {
                slow_to_drop(&dropped)
            } else {
                fail("input")
            };
            move || drop(capture)
        });
        assert_eq!(failure_of(|| pool.invoke_all(tasks)), "input");
        assert!(dropped.is_open());
    });
}

#[test]
fn the_timed_form_shares_one_deadline_and_cancels_what_is_queued() {
    // A time-out for each task in turn would outlast the watchdog.
    const TASKS: usize = 3_000;
    const LIMIT: Duration = Duration::from_millis(25);
    watchdog(|| {
        let pool = Executors::single();
        let (_busy, probe, start) = (occupy(&pool), Probe::new(), Instant::now());
        let results = pool.invoke_all_timeout((0..TASKS).map(|_| probe.task()), LIMIT);
        assert!(start.elapsed() >= LIMIT);
        assert_eq!(results.len(), TASKS);
        assert!(
            results
                .iter()
                .all(|result| matches!(result, Err(TaskError::Expired)))
        );
        probe.assert_dropped_unrun(TASKS);
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn the_timed_form_signals_what_is_running_and_does_not_wait_for_it() {
    on_each_executor(1, |pool| {
        let (started, returned) = (Latch::new(), Latch::new());
        let task = with!(started, returned => move || {
            started.open();
            wait_for_cancel();
            returned.wait();
        });
        let starting_at_once = FnExecutor(|job| {
            pool.execute_job(job)?;
            wait_until("the task starts or expires", || {
                started.is_open() || pool.stats().expired == 1
            });
            Ok(())
        });
        let results = starting_at_once.invoke_all_timeout([task], 5 * MOMENT);
        assert_matches!(results[..], [Err(TaskError::Expired)]);
        returned.open();
        pool.close();
        assert_eq!(pool.stats().panicked, 0);
    });
}

#[test]
fn the_timed_form_keeps_results_that_came_in_time_behind_one_that_did_not() {
    watchdog(|| {
        let (keeper, arrivals, probe) = (Keeper::new(), Counter::new(), Probe::new());
        let running_the_second = FnExecutor(|job: Job| {
            arrivals.add();
            if arrivals.get() == 1 {
                return keeper.execute_job(job);
            }
            job.run();
            Ok(())
        });
        let results =
            running_the_second.invoke_all_timeout([probe.task(), probe.task()], 5 * MOMENT);
        assert_matches!(results[0], Err(TaskError::Expired));
        // On a busy machine the second can be late too.
        assert_eq!(results[1].is_ok(), probe.runs() == 1);
    });
}

#[test]
fn a_batch_gets_the_time_out_even_when_the_pool_would_block_its_submitter() {
    watchdog(|| {
        let pool = Executors::bounded(1, 1).unwrap();
        let (_busy, probe) = (saturate(&pool), Probe::new());
        let results = pool.invoke_all_timeout([probe.task(), probe.task()], MOMENT);
        assert_matches!(
            results[..],
            [Err(TaskError::Expired), Err(TaskError::Expired)]
        );
        probe.assert_dropped_unrun(2);
    });
}

#[test]
fn invoke_any_gives_the_first_success_and_signals_the_rest_without_waiting() {
    on_each_executor(3, |pool| {
        let (losers, returned) = (Counter::new(), Latch::new());
        let tasks = (0..3).map(|n| {
            with!(losers, returned => move || {
                if n == 2 {
                    losers.wait_for(2);
                } else {
                    losers.add();
                    wait_for_cancel();
                    returned.wait();
                }
                Ok::<_, ()>(n)
            })
        });
        assert_eq!(pool.invoke_any(tasks).unwrap(), 2);
        returned.open();
        pool.close();
        assert_eq!(pool.stats().completed, 3);
    });
}

#[test]
fn invoke_any_prevents_the_tasks_that_have_not_started() {
    watchdog(|| {
        let (keeper, probe) = (Keeper::running_the_first(), Probe::new());
        let tasks = [(); 4].map(|()| {
            let task = probe.task();
            move || {
                task();
                Ok::<_, ()>(())
            }
        });
        keeper.invoke_any(tasks).unwrap();
        assert_eq!(probe.drops(), 4);
        keeper.run_all();
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn invoke_any_looks_past_errors_and_panics() {
    on_each_executor(1, |pool| {
        let tasks: [fn() -> Result<i32, i32>; 3] = [|| Err(0), || fail("body"), || Ok(2)];
        assert_eq!(pool.invoke_any(tasks).unwrap(), 2);
    });
}

#[test]
fn invoke_any_reports_every_failure_in_input_order() {
    on_each_executor(3, |pool| {
        let ended = Counter::new();
        let tasks = (0..3).map(|n| {
            with!(ended => move || {
                ended.wait_for(2 - n);
                ended.add();
                if n == 1 { fail("body") } else { Err::<(), _>(n) }
            })
        });
        assert_matches!(
            pool.invoke_any(tasks).unwrap_err().into_failures()[..],
            [
                Failure::Returned(0),
                Failure::Task(TaskError::Panicked(_)),
                Failure::Returned(2)
            ]
        );
    });
}

#[test]
fn invoke_any_reports_refusals_as_failures() {
    on_each_executor(1, |pool| {
        pool.shutdown();
        let failed = pool.invoke_any([|| Ok::<_, ()>(1); 2]).unwrap_err();
        assert_eq!(failed.failures().len(), 2);
        for failure in failed.failures() {
            assert_matches!(
                failure,
                Failure::Task(TaskError::Rejected(RejectReason::Shutdown))
            );
        }
    });
}

#[test]
fn invoke_any_of_nothing_is_an_error() {
    on_each_executor(1, |pool| {
        let nothing: [fn() -> Result<(), ()>; 0] = [];
        assert!(pool.invoke_any(nothing).unwrap_err().failures().is_empty());
    });
}

#[test]
fn a_losers_error_that_panics_when_dropped_does_not_cost_invoke_any_its_winner() {
    let at_once = FnExecutor(|job: Job| {
        job.run();
        Ok(())
    });
    let attempt = |wins: bool| move || wins.then_some(7).ok_or_else(|| Defer::new(boom));
    assert_eq!(at_once.invoke_any([false, true].map(attempt)).unwrap(), 7);
}
