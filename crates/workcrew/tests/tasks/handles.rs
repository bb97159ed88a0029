//! When a handle settles, and what is true by then.

use workcrew_testkit::prelude::*;

#[test]
fn a_handle_is_unfinished_until_the_body_ends() {
    on_each_executor(1, |pool| {
        let release = Latch::new();
        let handle = pool
            .submit(with!(release => move || release.wait()))
            .unwrap();
        assert!(!handle.wait_timeout(Duration::ZERO));
        assert!(!handle.wait_timeout(MOMENT));
        assert!(!handle.is_finished());
        release.open();
        assert!(handle.wait_timeout(FOR_EVER));
        assert!(handle.is_finished());
        assert!(handle.wait_timeout(Duration::ZERO));
        handle.join().unwrap();
    });
}

#[test]
fn a_signalled_handle_does_not_settle_while_the_body_still_runs() {
    on_each_executor(1, |pool| {
        let (started, release) = (Latch::new(), Latch::new());
        let task = with!(started, release => move || {
            started.open();
            release.wait();
        });
        let handle = pool.submit(task).unwrap();
        started.wait();
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        pool.shutdown_now();
        assert!(!handle.wait_timeout(MOMENT));
        release.open();
        handle.join().unwrap();
    });
}

#[test]
fn every_thread_that_waits_on_a_shared_handle_is_woken() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let handle = pool.submit(|| 7).unwrap();
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| assert!(handle.wait_timeout(FOR_EVER)));
            }
            linger();
            drop(busy);
        });
        assert_eq!(handle.join().unwrap(), 7);
    });
}

#[test]
fn captures_are_dropped_before_a_handle_settles_however_the_body_ends() {
    on_each_executor(1, |pool| {
        for panics in [false, true] {
            let dropped = Latch::new();
            let capture = slow_to_drop(&dropped);
            let handle = pool.submit(move || {
                let _borrowed = &capture;
                if panics {
                    fail("body")
                }
            });
            assert_eq!(handle.unwrap().join().is_err(), panics);
            assert!(dropped.is_open());
        }
    });
}

#[test]
fn another_waiter_sees_a_cancelled_task_settle_only_once_it_is_dropped_and_counted() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let dropped = Latch::new();
        let capture = slow_to_drop(&dropped);
        let handle = pool.submit(move || drop(capture)).unwrap();
        thread::scope(|threads| {
            threads.spawn(|| handle.cancel());
            assert!(handle.wait_timeout(FOR_EVER));
            assert!(dropped.is_open());
            assert_eq!(pool.stats().cancelled, 1);
        });
    });
}

#[test]
fn another_waiter_sees_a_discarded_task_settle_only_once_it_is_dropped() {
    watchdog(|| {
        let dropped = Latch::new();
        let capture = slow_to_drop(&dropped);
        let (job, handle) = Job::with_handle(move || drop(capture));
        let dropper = thread::spawn(move || drop(job));
        assert_matches!(handle.join(), Err(TaskError::Discarded));
        assert!(dropped.is_open());
        dropper.join().unwrap();
    });
}

#[test]
fn after_execute_has_run_before_a_handle_settles() {
    watchdog(|| {
        let hooks = Counter::new();
        let pool = ThreadPoolExecutor::builder()
            .after_execute(with!(hooks => move |_, _| {
                linger();
                hooks.add();
            }))
            .build()
            .unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(hooks.get(), 1);
        pool.submit(|| fail::<()>("body"))
            .unwrap()
            .join()
            .unwrap_err();
        assert_eq!(hooks.get(), 2);
    });
}

#[test]
fn statistics_count_a_task_before_its_handle_settles() {
    on_each_executor(2, |pool| {
        for round in 1..=50 {
            pool.submit(|| ()).unwrap().join().unwrap();
            assert_eq!(pool.stats().completed, round);
            pool.submit(|| fail::<()>("body"))
                .unwrap()
                .join()
                .unwrap_err();
            assert_eq!(pool.stats().panicked, round);
        }
    });
}

#[test]
fn a_panic_reaches_the_handle_with_its_payload() {
    on_each_executor(1, |pool| {
        let handle = pool.submit(|| std::panic::resume_unwind(Box::new(42_u8)));
        let Err::<(), _>(TaskError::Panicked(panic)) = handle.unwrap().join() else {
            panic!("the task did not panic");
        };
        assert_eq!(panic.message(), None);
        assert_eq!(panic.into_payload().downcast_ref(), Some(&42_u8));
    });
}

#[test]
fn dropping_a_handle_detaches_the_task_and_its_result_is_dropped() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let result_dropped = Latch::new();
        drop(pool.submit(with!(result_dropped => move || slow_to_drop(&result_dropped))));
        drop(busy);
        result_dropped.wait();
    });
}

#[test]
fn a_job_made_with_a_handle_settles_it_when_run_by_hand() {
    let (job, handle) = Job::with_handle(|| thread::current().id());
    assert!(!handle.is_finished());
    job.run();
    assert!(handle.is_finished());
    assert_eq!(handle.join().unwrap(), thread::current().id());
}

#[test]
fn a_job_run_by_hand_panics_into_its_handle_or_else_into_the_caller() {
    let (job, handle) = Job::with_handle(|| fail::<()>("handled"));
    job.run();
    assert_matches!(handle.join(), Err(TaskError::Panicked(p)) if p.message() == Some("handled"));
    assert_eq!(failure_of(|| Job::new(|| fail("bare")).run()), "bare");
}

#[test]
fn a_job_cancelled_before_it_reaches_a_pool_never_runs() {
    on_each_executor(1, |pool| {
        let probe = Probe::new();
        let (job, handle) = Job::with_handle(probe.task());
        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        probe.assert_dropped_unrun(1);
        pool.execute_job(job).unwrap();
        pool.close();
        probe.assert_dropped_unrun(1);
        assert_matches!(handle.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn a_refused_job_keeps_its_handle_when_retried_elsewhere() {
    on_each_executor(1, |elsewhere| {
        let full = tiny_pool();
        let _busy = saturate(&full);
        let (job, handle) = Job::with_handle(|| 7);
        let refused = full.execute_job(job).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Saturated);
        assert!(!handle.is_finished());
        elsewhere.execute_job(refused.into_task()).unwrap();
        assert_eq!(handle.join().unwrap(), 7);
    });
}

#[test]
fn a_refusal_turned_into_a_task_error_keeps_the_reason_and_drops_the_job() {
    on_each_executor(1, |pool| {
        pool.shutdown();
        let probe = Probe::new();
        let error = TaskError::from(pool.submit(probe.task()).unwrap_err());
        probe.assert_dropped_unrun(1);
        assert_matches!(error, TaskError::Rejected(RejectReason::Shutdown));
    });
}
