//! `submit_retrying`.

use std::iter::{repeat, repeat_n};

use workcrew::{Lane, ManualExecutor, Scheduler};
use workcrew_testkit::prelude::*;

use crate::routes::{HOUR, MOMENT, on_each_scheduler};

/// Fails with the number of each attempt before the one that is to succeed.
fn succeeding_at(success: u32) -> impl FnMut() -> Result<u32, u32> + Send {
    let mut number = 0;
    move || {
        number += 1;
        if number == success {
            Ok(number)
        } else {
            Err(number)
        }
    }
}

fn failing(attempts: &Counter) -> impl FnMut() -> Result<(), ()> + Send + use<> {
    let count = counting(attempts);
    move || {
        count();
        Err(())
    }
}

#[test]
fn the_handle_gives_the_first_ok_or_the_last_err() {
    on_each_scheduler(|route, pool| {
        let delays = [MOMENT, Duration::ZERO, MOMENT];
        for (success, expected) in [(1, Ok(1)), (3, Ok(3)), (9, Err(4))] {
            let retry = route.task().submit_retrying(delays, succeeding_at(success));
            assert_eq!(retry.unwrap().join().unwrap(), expected);
        }
        assert_eq!(pool.stats().completed, 1 + 3 + 4);
    });
}

#[test]
fn the_only_worker_can_join_a_retry() {
    on_each_scheduler(|route, _| {
        let result = on_worker(route, |route| {
            let delays = [MOMENT, Duration::ZERO, MOMENT];
            let retry = route.task().submit_retrying(delays, succeeding_at(4));
            retry.unwrap().join().unwrap()
        });
        assert_eq!(result, Ok(4));
    });
}

#[test]
fn no_thread_waits_between_attempts_and_a_cancel_ends_them() {
    on_each_scheduler(|route, _| {
        let attempts = Counter::new();
        let retry = route
            .task()
            .submit_retrying(repeat(HOUR), failing(&attempts));
        let retry = retry.unwrap();
        // The only worker is free for this once it has set the timer.
        route.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(retry.cancel(), CancelOutcome::Prevented);
        assert_matches!(retry.join(), Err(TaskError::Cancelled));
        assert_eq!(attempts.get(), 1);
    });
}

#[test]
fn a_cancel_signals_the_running_attempt_which_is_the_last() {
    on_each_scheduler(|route, _| {
        let attempts = Counter::new();
        let mut fail = failing(&attempts);
        let attempt = move || fail().inspect_err(|()| wait_for_cancel());
        let retry = route
            .task()
            .submit_retrying(repeat(Duration::ZERO), attempt);
        let retry = retry.unwrap();
        attempts.wait_for(1);
        assert_eq!(retry.cancel(), CancelOutcome::Signalled);
        assert_eq!((retry.join().unwrap(), attempts.get()), (Err(()), 1));
    });
}

#[test]
fn a_cancel_at_any_moment_ends_endless_retries() {
    on_each_scheduler(|route, _| {
        for round in 0..20 {
            let attempts = Counter::new();
            let retry = route
                .task()
                .submit_retrying(repeat(Duration::ZERO), failing(&attempts));
            let retry = retry.unwrap();
            attempts.wait_for(round);
            assert_ne!(retry.cancel(), CancelOutcome::TooLate);
            assert_matches!(retry.join(), Ok(Err(())) | Err(TaskError::Cancelled));
        }
    });
}

#[test]
fn a_panic_ends_the_attempts() {
    on_each_scheduler(|route, pool| {
        let attempt = || fail::<Result<(), ()>>("boom");
        let retry = route.task().submit_retrying(repeat(MOMENT), attempt);
        assert_matches!(retry.unwrap().join(), Err(TaskError::Panicked(_)));
        assert_eq!(pool.stats().accepted, 1);
    });
}

#[test]
fn each_attempt_has_the_options_and_the_submitters_context() {
    thread_local!(static REQUEST: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
    watchdog(|| {
        let log = Log::new();
        let decorate = with!(log => move |job: Job| {
            let request = REQUEST.get();
            log.push((job.name().to_owned(), job.tag(), request));
            job.around(move |body| {
                REQUEST.set(request);
                body.run();
                REQUEST.set(0);
            })
        });
        let pool = sized(1, 1).decorate(decorate).build().unwrap();
        REQUEST.set(9);
        let task = pool.task().name("fetch").tag(7).run_within(MOMENT);
        let retry = task.submit_retrying([MOMENT; 2], || CancelToken::current().sleep(FOR_EVER));
        assert_matches!(retry.unwrap().join(), Ok(Err(TaskError::Cancelled)));
        assert_eq!(log.events(), vec![("fetch".to_owned(), 7, 9); 3]);
    });
}

#[test]
fn a_parent_token_ends_the_attempts() {
    let (manual, parent, attempts) = (ManualExecutor::new(), CancelToken::new(), Counter::new());
    let task = manual.task().token(&parent);
    let retry = task
        .submit_retrying(repeat(HOUR), failing(&attempts))
        .unwrap();
    manual.advance(HOUR * 2);
    parent.cancel();
    assert_eq!((attempts.get(), manual.pending()), (3, 0));
    assert_matches!(retry.join(), Err(TaskError::Cancelled));
}

#[test]
fn each_attempt_goes_through_its_lanes_rate_in_virtual_time() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let lane = Lane::builder().rate(1, HOUR).build(manual.clone()).unwrap();
    let start = manual.now();
    let attempt = with!(manual, log => move || {
        log.push(manual.now() - start);
        Err::<(), ()>(())
    });
    let retry = lane
        .task()
        .submit_retrying([MOMENT, HOUR * 2], attempt)
        .unwrap();
    manual.advance(HOUR * 3);
    assert_eq!(log.events(), [Duration::ZERO, HOUR, HOUR * 3]);
    assert_eq!(retry.join().unwrap(), Err(()));
}

#[test]
fn only_the_first_attempt_can_find_the_pool_full() {
    watchdog(|| {
        let (pool, gate) = (tiny_pool(), Gate::default());
        let (pass, mut attempt) = (gate.task(), succeeding_at(3));
        let retry = pool
            .task()
            .submit_retrying([Duration::ZERO, MOMENT], move || {
                pass();
                attempt()
            });
        gate.started.wait_for(1);
        pool.execute(|| ()).unwrap();
        let second = pool.task().submit_retrying([MOMENT], succeeding_at(1));
        assert_eq!(refusal(second), RejectReason::Saturated);
        gate.open();
        assert_eq!(retry.unwrap().join().unwrap(), Ok(3));
    });
}

#[test]
fn a_drain_lets_the_attempts_go_on_and_a_shutdown_does_not() {
    on_each_scheduler(|route, pool| {
        let retry = route.task().submit_retrying([MOMENT; 3], succeeding_at(4));
        assert!(pool.drain(FOR_EVER).is_empty());
        assert_eq!(retry.unwrap().join().unwrap(), Ok(4));
    });
    on_each_scheduler(|route, pool| {
        let retry = route
            .task()
            .submit_retrying(repeat(MOMENT), succeeding_at(0));
        pool.close();
        assert_matches!(
            retry.unwrap().join(),
            Err(TaskError::Cancelled | TaskError::Rejected(RejectReason::Shutdown))
        );
    });
}

#[test]
fn a_stage_after_a_retry_holds_its_target_open_only_until_a_timer_is_set() {
    watchdog(|| {
        for delay in [Duration::ZERO, HOUR] {
            let (pool, target) = (Executors::single(), Executors::single());
            let busy = occupy(&pool);
            let retry = pool.task().submit_retrying([delay], succeeding_at(2));
            let stage = retry.unwrap().then_on(target.spawner(), Result::unwrap);
            target.shutdown();
            drop(busy);
            target.close();
            assert_eq!(stage.is_finished(), delay.is_zero());
            drop(pool);
            assert_eq!(stage.join().ok(), delay.is_zero().then_some(2));
        }
    });
}

#[test]
fn a_foreign_executor_gets_one_task_for_all_the_attempts() {
    watchdog(|| {
        let pool = Executors::single();
        let foreign = forwarding(pool.spawner());
        let retry = foreign
            .task()
            .submit_retrying([MOMENT; 5], succeeding_at(3));
        assert_eq!(retry.unwrap().join().unwrap(), Ok(3));
        assert_eq!(pool.stats().accepted, 1);
    });
}

#[test]
fn immediate_retries_need_no_stack_even_for_the_only_worker() {
    watchdog(|| {
        const ATTEMPTS: u32 = if cfg!(debug_assertions) {
            50_000
        } else {
            1_000_000
        };
        let pool: Arc<dyn Scheduler> = Arc::new(Executors::single());
        let result = on_worker(&pool, |pool| {
            let delays = repeat_n(Duration::ZERO, ATTEMPTS as usize);
            let retry = pool.task().submit_retrying(delays, succeeding_at(ATTEMPTS));
            retry.unwrap().join().unwrap()
        });
        assert_eq!(result, Ok(ATTEMPTS));
    });
}
