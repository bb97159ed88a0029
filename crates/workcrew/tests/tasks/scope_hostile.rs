//! `Executor` is a safe trait, so no implementation of it may get a borrowing closure to outlive
//! its scope.

use std::mem;

use workcrew::{Executor, Rejected};
use workcrew_testkit::prelude::*;

/// A borrowing call that waits for its one task.
type Borrower = fn(&dyn Executor, Box<dyn FnOnce() + Send + '_>);

const BORROWERS: [Borrower; 3] = [
    |executor, task| drop(executor.scope(|s| s.execute(task))),
    |executor, task| executor.scope(|s| mem::forget(s.submit(task))),
    |executor, task| drop(executor.invoke_all([task])),
];

/// Has an executor pass its job to a thread that is slow to `dispose` of it, and then give
/// `answer`. However the call ends, the closure must be gone by then.
fn assert_closure_is_outlasted(answer: fn() -> Result<(), Rejected<Job>>) {
    watchdog(move || {
        for borrower in BORROWERS {
            for dispose in [Job::run, drop] {
                let dropped = Latch::new();
                let capture = slow_to_drop(&dropped);
                thread::scope(|threads| {
                    let executor = FnExecutor(|job| {
                        threads.spawn(move || {
                            linger();
                            dispose(job);
                        });
                        answer()
                    });
                    let call = || borrower(&executor, Box::new(move || drop(capture)));
                    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
                    assert!(dropped.is_open());
                });
            }
        }
    });
}

#[test]
fn a_job_that_is_kept_for_later_is_outlasted() {
    assert_closure_is_outlasted(|| Ok(()));
}

#[test]
fn a_job_that_is_kept_while_another_is_handed_back_is_outlasted() {
    assert_closure_is_outlasted(|| Err(Rejected::new(Job::new(|| ()), RejectReason::Saturated)));
}

#[test]
fn a_job_that_is_kept_by_an_executor_that_then_panics_is_outlasted() {
    assert_closure_is_outlasted(|| fail("executor"));
}

#[test]
fn a_job_that_is_running_while_another_is_handed_back_is_outlasted() {
    watchdog(|| {
        for borrower in BORROWERS {
            let (pool, started, mut ended) = (Executors::single(), Latch::new(), false);
            let executor = FnExecutor(|job| {
                pool.execute_job(job)?;
                started.wait();
                Err(Rejected::new(Job::new(|| ()), RejectReason::Shutdown))
            });
            let task = || {
                started.open();
                linger();
                ended = true;
            };
            borrower(&executor, Box::new(task));
            assert!(ended);
        }
    });
}

#[test]
fn a_leaked_job_holds_the_scope_until_its_handle_cancels_it() {
    watchdog(|| {
        let leaker = FnExecutor(|job| {
            mem::forget(job);
            Ok(())
        });
        let probe = Probe::new();
        leaker.scope(|s| {
            let handle = s.submit(probe.task()).unwrap();
            assert!(!handle.wait_timeout(MOMENT));
            assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        });
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_cancelled_job_kept_past_its_scope_is_harmless() {
    on_each_executor(1, |pool| {
        let (keeper, probe) = (Keeper::new(), Probe::new());
        keeper.scope(|s| {
            for _ in 0..3 {
                s.submit(probe.task()).unwrap().cancel();
            }
        });
        probe.assert_dropped_unrun(3);

        let [run, resubmitted, dropped] = keeper.take().try_into().unwrap();
        run.run();
        pool.execute_job(resubmitted).unwrap();
        drop(dropped);
        pool.close();
        probe.assert_dropped_unrun(3);
    });
}

#[test]
fn a_scoped_job_wrapped_in_a_plain_one_holds_the_scope_after_shutdown_now() {
    on_each_executor(1, |pool| {
        let (_busy, mut ran) = (occupy(&pool), false);
        let wrapping = FnExecutor(|job: Job| pool.execute(move || job.run()));
        thread::scope(|threads| {
            wrapping.scope(|s| {
                s.execute(|| ran = true).unwrap();
                let [wrapper] = pool.shutdown_now().try_into().unwrap();
                threads.spawn(move || {
                    linger();
                    wrapper.run();
                });
            });
            assert!(ran);
        });
    });
}

#[test]
fn a_scope_on_a_worker_outlasts_a_task_whose_run_in_place_is_cut_short() {
    // The hooks panic on either side of the body, so that the attempt to run the task in place ends
    // abnormally. The scope must go by the task's own state, and not by that attempt having ended.
    on_every_executor!(|| {
        let hostile = builder!(1).before_execute(|_| boom());
        let pool = Arc::new(hostile.after_execute(|_, _| boom()).build().unwrap());
        on_worker(&pool, |pool| {
            for borrower in BORROWERS {
                let (dropped, mut ran) = (Latch::new(), false);
                let (capture, flag) = (slow_to_drop(&dropped), &mut ran);
                let task = move || {
                    let _owned = capture;
                    *flag = true;
                };
                borrower(pool, Box::new(task));
                assert!(dropped.is_open() && ran);
            }
        });
    });
}
