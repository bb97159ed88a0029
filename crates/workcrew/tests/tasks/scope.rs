//! Scopes on well-behaved executors.

use std::mem;

use workcrew::policy::{CallerRuns, Discard, DiscardOldest};
use workcrew_testkit::prelude::*;

#[test]
fn tasks_borrow_from_the_caller_and_have_all_ended_on_return() {
    on_each_executor(2, |pool| {
        let (step, mut numbers) = (10, [1, 2, 3, 4]);
        let step = &step;
        let value = pool.scope(|s| {
            for number in &mut numbers {
                let add = move || {
                    linger();
                    *number += step;
                };
                s.execute(add).unwrap();
            }
            "the body's value"
        });
        assert_eq!(numbers, [11, 12, 13, 14]);
        assert_eq!(value, "the body's value");
    });
}

#[test]
fn a_result_may_borrow_too() {
    on_each_executor(1, |pool| {
        let text = String::from("first second");
        let word = pool.scope(|s| s.submit(|| text.split(' ').next())?.join());
        assert_matches!(word, Ok(Some("first")));
    });
}

#[test]
fn tasks_added_by_tasks_are_waited_for() {
    on_each_executor(2, |pool| {
        let mut reached = false;
        pool.scope(|s| {
            let grandchild = || {
                linger();
                reached = true;
            };
            s.execute(|| s.execute(grandchild).unwrap()).unwrap();
        });
        assert!(reached);
    });
}

#[test]
fn a_scope_does_not_wait_for_unrelated_tasks() {
    on_each_executor(2, |pool| {
        let _busy = occupy(&pool);
        assert_matches!(pool.scope(|s| s.submit(|| 7)?.join()), Ok(7));
    });
}

#[test]
fn a_panic_in_the_body_resumes_only_after_the_tasks_have_ended() {
    on_each_executor(1, |pool| {
        let (started, mut ended) = (Latch::new(), false);
        let failure = failure_of(|| {
            pool.scope(|s| {
                let task = || {
                    started.open();
                    linger();
                    ended = true;
                };
                s.execute(task).unwrap();
                started.wait();
                fail::<()>("body")
            })
        });
        assert_eq!(failure, "body");
        assert!(ended);
    });
}

#[test]
fn the_panic_of_an_unjoined_task_resumes_after_the_others_have_ended() {
    on_each_executor(2, |pool| {
        let dropped = Latch::new();
        let capture = slow_to_drop(&dropped);
        let failure = failure_of(|| {
            pool.scope(|s| {
                s.execute(|| fail("executed")).unwrap();
                s.execute(|| drop(capture)).unwrap();
            })
        });
        assert_eq!(failure, "executed");
        assert!(dropped.is_open());
    });
}

#[test]
fn a_panic_resumes_whether_its_handle_was_dropped_early_or_late_or_forgotten() {
    on_each_executor(1, |pool| {
        let early = || {
            let busy = occupy(&pool);
            pool.scope(|s| {
                drop(s.submit(|| fail::<()>("early")));
                drop(busy);
            });
        };
        assert_eq!(failure_of(early), "early");
        let late = || {
            pool.scope(|s| {
                s.submit(|| fail::<()>("late"))
                    .unwrap()
                    .wait_timeout(FOR_EVER)
            })
        };
        assert_eq!(failure_of(late), "late");
        let forgotten = || pool.scope(|s| mem::forget(s.submit(|| fail::<()>("forgotten"))));
        assert_eq!(failure_of(forgotten), "forgotten");
    });
}

#[test]
fn a_joined_panic_is_an_error_and_is_not_resumed() {
    on_each_executor(1, |pool| {
        let joined = pool.scope(|s| s.submit(|| fail::<()>("task"))?.join());
        assert_matches!(joined, Err(TaskError::Panicked(p)) if p.message() == Some("task"));
    });
}

#[test]
fn unclaimed_results_are_dropped_before_the_scope_returns() {
    on_each_executor(1, |pool| {
        let detached = Latch::new();
        pool.scope(|s| drop(s.submit(|| slow_to_drop(&detached))));
        assert!(detached.is_open());

        let forgotten = Latch::new();
        pool.scope(|s| mem::forget(s.submit(|| slow_to_drop(&forgotten))));
        assert!(forgotten.is_open());
    });
}

#[test]
fn a_task_added_by_the_destructor_of_an_unclaimed_result_is_waited_for() {
    struct OnDrop<F: FnMut()>(F);
    impl<F: FnMut()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            self.0();
        }
    }
    on_each_executor(1, |pool| {
        let ended = Latch::new();
        pool.scope(|s| {
            let add_task = || s.execute(|| drop(slow_to_drop(&ended))).unwrap();
            mem::forget(s.submit(move || OnDrop(add_task)));
        });
        assert!(ended.is_open());
    });
}

#[test]
fn a_result_that_panics_as_it_is_dropped_does_not_cut_the_wait_short() {
    on_each_executor(2, |pool| {
        let dropped = Latch::new();
        let scope = std::panic::AssertUnwindSafe(|| {
            pool.scope(|s| {
                mem::forget(s.submit(|| Defer::new(|| fail("destructor"))));
                mem::forget(s.submit(|| slow_to_drop(&dropped)));
                mem::forget(s.submit(|| Defer::new(|| fail("destructor"))));
            });
        });
        // Whether the panic is passed on is not promised.
        let _ = std::panic::catch_unwind(scope);
        assert!(dropped.is_open());
    });
}

#[test]
fn a_cancelled_task_does_not_hold_the_scope_behind_a_stuck_worker() {
    on_each_executor(1, |pool| {
        let (_busy, probe) = (occupy(&pool), Probe::new());
        pool.scope(|s| {
            let handle = s.submit(probe.task()).unwrap();
            assert!(!handle.is_finished());
            assert_eq!(handle.cancel(), CancelOutcome::Prevented);
            assert_matches!(handle.join(), Err(TaskError::Cancelled));
        });
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_running_task_is_signalled_through_its_scoped_handle() {
    on_each_executor(1, |pool| {
        let started = Latch::new();
        pool.scope(|s| {
            let handle = s.submit(|| {
                started.open();
                wait_for_cancel();
            });
            started.wait();
            assert_eq!(handle.unwrap().cancel(), CancelOutcome::Signalled);
        });
    });
}

#[test]
fn an_evicted_task_is_dropped_and_releases_the_scope() {
    watchdog(|| {
        let (pool, probe) = (tiny_pool_with(DiscardOldest), Probe::new());
        let _busy = occupy(&pool);
        pool.scope(|s| {
            s.execute(probe.task()).unwrap();
            let handle = s.submit(probe.task()).unwrap();
            pool.execute(|| ()).unwrap();
            assert_matches!(handle.join(), Err(TaskError::Discarded));
        });
        probe.assert_dropped_unrun(2);
    });
}

#[test]
fn a_task_that_the_policy_drops_or_runs_releases_the_scope() {
    watchdog(|| {
        let (dropping, running) = (tiny_pool_with(Discard), tiny_pool_with(CallerRuns));
        let (_busy, probe) = ([saturate(&dropping), saturate(&running)], Probe::new());
        dropping.scope(|s| s.execute(probe.task())).unwrap();
        probe.assert_dropped_unrun(1);
        running.scope(|s| s.execute(probe.task())).unwrap();
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn a_refusal_carried_out_of_the_scope_holds_no_job() {
    watchdog(|| {
        let (pool, probe) = (tiny_pool(), Probe::new());
        let _busy = saturate(&pool);
        let executed = pool.scope(|s| s.execute(probe.task()));
        assert_matches!(executed, Err(TaskError::Rejected(RejectReason::Saturated)));
        pool.shutdown();
        let submitted = pool.scope(|s| s.submit(probe.task())?.join());
        assert_matches!(submitted, Err(TaskError::Rejected(RejectReason::Shutdown)));
        probe.assert_dropped_unrun(2);
    });
}

#[test]
fn shutdown_now_drops_scoped_jobs_and_returns_only_the_others() {
    on_each_executor(1, |pool| {
        let (_busy, probe) = (occupy(&pool), Probe::new());
        let returned = pool.scope(|s| {
            s.execute(probe.task()).unwrap();
            pool.task().tag(7).execute(|| ()).unwrap();
            let handle = s.submit(probe.task()).unwrap();
            let returned = pool.shutdown_now();
            probe.assert_dropped_unrun(2);
            assert_matches!(handle.join(), Err(TaskError::Discarded));
            returned
        });
        assert_eq!(Vec::from_iter(returned.iter().map(Job::tag)), [7]);
        assert_eq!(pool.stats().discarded, 3);
    });
}

#[test]
fn shutdown_now_from_another_thread_releases_a_waiting_scope_and_batch() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        thread::scope(|threads| {
            for in_batch in [false, true] {
                let pool = &pool;
                threads.spawn(move || {
                    let dropped = Latch::new();
                    let capture = slow_to_drop(&dropped);
                    let task = move || drop(capture);
                    if in_batch {
                        assert_matches!(pool.invoke_all([task])[..], [Err(TaskError::Discarded)]);
                    } else {
                        pool.scope(|s| s.execute(task)).unwrap();
                    }
                    assert!(dropped.is_open());
                });
            }
            wait_until("both are queued", || pool.stats().queued == 2);
            assert!(pool.shutdown_now().is_empty());
        });
    });
}
