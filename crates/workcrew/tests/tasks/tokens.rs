//! What a running task sees of its cancellation.

use workcrew::TaskHandle;
use workcrew::policy::CallerRuns;
use workcrew_testkit::prelude::*;

/// Submits a task and returns once `prepare` has run in it. The task then goes on to `finish`.
fn start<T: Send + 'static>(
    pool: &Arc<dyn Pool>,
    prepare: impl FnOnce() + Send + 'static,
    finish: impl FnOnce() -> T + Send + 'static,
) -> TaskHandle<T> {
    let prepared = Latch::new();
    let handle = pool.submit(with!(prepared => move || {
        prepare();
        prepared.open();
        finish()
    }));
    prepared.wait();
    handle.unwrap()
}

#[test]
fn cancelling_a_running_task_ends_its_sleep_and_the_handle_gives_what_it_returns() {
    on_each_executor(1, |pool| {
        let handle = start(
            &pool,
            || assert!(!is_cancelled()),
            || {
                wait_for_cancel();
                is_cancelled()
            },
        );
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        assert!(handle.join().unwrap());
        assert_eq!(pool.stats().completed, 1);
        assert_eq!(pool.stats().cancelled, 0);
    });
}

#[test]
fn a_token_first_asked_for_after_the_signal_is_already_cancelled() {
    on_each_executor(1, |pool| {
        let signalled = Latch::new();
        let handle = start(
            &pool,
            || (),
            with!(signalled => move || {
                signalled.wait();
                is_cancelled()
            }),
        );
        handle.cancel();
        signalled.open();
        assert!(handle.join().unwrap());
    });
}

#[test]
fn cancelling_a_running_task_fires_each_callback_once() {
    on_each_executor(1, |pool| {
        let (probe, release) = (Probe::new(), Latch::new());
        let register = with!(probe => move || {
            CancelToken::current().on_cancel(probe.task());
            CancelToken::current().on_cancel(probe.task());
        });
        let handle = start(&pool, register, with!(release => move || release.wait()));
        assert_eq!(probe.runs(), 0);
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        assert_eq!(probe.runs(), 2);
        release.open();
        handle.join().unwrap();
    });
}

#[test]
fn a_callback_that_panics_stops_neither_the_others_nor_the_task() {
    on_each_executor(1, |pool| {
        let (probe, release) = (Probe::new(), Latch::new());
        let register = with!(probe => move || {
            let token = CancelToken::current();
            token.on_cancel(probe.task());
            token.on_cancel(|| fail("callback"));
            token.on_cancel(probe.task());
        });
        let handle = start(&pool, register, with!(release => move || release.wait()));
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        assert_eq!(probe.runs(), 2);
        release.open();
        handle.join().unwrap();
    });
}

#[test]
fn an_unfired_callback_is_dropped_before_the_next_task_even_if_the_token_is_kept() {
    on_each_executor(1, |pool| {
        let probe = Probe::new();
        let kept = on_worker(
            &pool,
            with!(probe => move |_| {
                let token = CancelToken::current();
                token.on_cancel(probe.task());
                token
            }),
        );
        on_worker(
            &pool,
            with!(probe => move |_| probe.assert_dropped_unrun(1)),
        );
        kept.cancel();
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_firing_callback_ends_before_the_worker_starts_its_next_task() {
    on_each_executor(1, |pool| {
        let (firing, fired) = (Latch::new(), Latch::new());
        let callback = with!(firing, fired => move || {
            firing.open();
            linger();
            fired.open();
        });
        let register = move || CancelToken::current().on_cancel(callback);
        let handle = start(&pool, register, move || firing.wait());
        let next = pool.submit(move || fired.is_open()).unwrap();
        handle.cancel();
        assert!(next.join().unwrap());
    });
}

#[test]
fn a_signal_does_not_reach_the_next_task_on_the_thread() {
    on_each_executor(1, |pool| {
        let handle = start(&pool, || (), wait_for_cancel);
        let next = pool.submit(is_cancelled).unwrap();
        handle.cancel();
        assert!(!next.join().unwrap());

        let cancelled = Latch::new();
        let task = with!(cancelled => move || {
            CancelToken::current().cancel();
            cancelled.open();
        });
        pool.execute(task).unwrap();
        cancelled.wait();
        assert!(!on_worker(&pool, |_| is_cancelled()));
    });
}

#[test]
fn the_token_of_an_ended_task_cannot_cancel_a_later_one() {
    on_each_executor(1, |pool| {
        let stale = on_worker(&pool, |_| CancelToken::current());
        let reached = on_worker(&pool, move |_| {
            let own = CancelToken::current();
            stale.cancel();
            own.is_cancelled()
        });
        assert!(!reached);
    });
}

#[test]
fn cancelling_one_task_leaves_the_one_beside_it_alone() {
    on_each_executor(2, |pool| {
        let cancelled = start(&pool, || (), wait_for_cancel);
        let bystander = on_worker(&pool, move |_| {
            cancelled.cancel();
            cancelled.join().unwrap();
            is_cancelled()
        });
        assert!(!bystander);
    });
}

/// Checks, from inside a task, that tokens stay apart when `run_inline` runs another task here.
fn assert_tokens_stay_apart(run_inline: impl Fn(fn() -> bool) -> bool) {
    let inner_cancelled_itself = run_inline(|| {
        CancelToken::current().cancel();
        is_cancelled()
    });
    assert!(inner_cancelled_itself);
    assert!(!is_cancelled(), "the inner signal leaked out");

    CancelToken::current().cancel();
    assert!(!run_inline(is_cancelled), "the outer signal leaked in");
    assert!(is_cancelled(), "the outer token was not put back");
}

#[test]
fn a_task_joined_in_place_has_a_token_of_its_own() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            assert_tokens_stay_apart(|task| pool.submit(task).unwrap().join().unwrap());
        });
    });
}

#[test]
fn a_job_run_by_hand_inside_a_task_has_a_token_of_its_own() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |_| {
            assert_tokens_stay_apart(|task| {
                let (answer, answered) = std::sync::mpsc::channel();
                Job::new(move || answer.send(task()).unwrap()).run();
                answered.recv().unwrap()
            });
        });
    });
}

#[test]
fn a_task_that_its_caller_has_to_run_has_a_token_of_its_own() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |_| {
            let full = tiny_pool_with(CallerRuns);
            let _busy = saturate(&full);
            assert_tokens_stay_apart(|task| full.submit(task).unwrap().join().unwrap());
        });
    });
}

#[test]
fn a_task_running_outside_any_pool_is_still_signalled_by_its_handle() {
    watchdog(|| {
        let started = Latch::new();
        let (job, handle) = Job::with_handle(with!(started => move || {
            started.open();
            wait_for_cancel();
        }));
        let runner = thread::spawn(move || job.run());
        started.wait();
        assert_eq!(handle.cancel(), CancelOutcome::Signalled);
        handle.join().unwrap();
        runner.join().unwrap();
    });
}

#[test]
fn outside_a_task_the_current_token_is_fresh_each_time() {
    CancelToken::current().cancel();
    assert!(!is_cancelled());
    let task = || {
        CancelToken::current().cancel();
        fail("body")
    };
    failure_of(|| Job::new(task).run());
    assert!(!is_cancelled());
}

#[test]
fn a_callback_on_a_cancelled_token_fires_at_once() {
    let (token, probe) = (CancelToken::new(), Probe::new());
    token.cancel();
    token.on_cancel(probe.task());
    assert_eq!(probe.runs(), 1);
}

#[test]
fn a_callback_may_use_its_own_token() {
    watchdog(|| {
        let (token, probe) = (CancelToken::new(), Probe::new());
        token.on_cancel(with!(token, probe => move || {
            token.cancel();
            token.on_cancel(probe.task());
        }));
        token.cancel();
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn an_undisturbed_sleep_lasts_its_whole_time() {
    let start = Instant::now();
    CancelToken::new().sleep(MOMENT).unwrap();
    assert!(start.elapsed() >= MOMENT);
}

#[test]
fn cancelling_a_token_ends_the_sleep_of_all_its_clones() {
    watchdog(|| {
        let token = CancelToken::new();
        let sleepers =
            [(); 3].map(|()| thread::spawn(with!(token => move || token.sleep(FOR_EVER))));
        linger();
        token.cancel();
        for sleeper in sleepers {
            assert_matches!(sleeper.join().unwrap(), Err(TaskError::Cancelled));
        }
        assert_matches!(token.sleep(Duration::ZERO), Err(TaskError::Cancelled));
    });
}

#[test]
fn a_callback_may_wait_for_the_task_that_it_interrupts() {
    on_each_executor(1, |pool| {
        let (share, shared) = std::sync::mpsc::channel::<Arc<TaskHandle<()>>>();
        let saw_the_end = Latch::new();
        let callback = with!(saw_the_end => move || {
            assert!(shared.recv().unwrap().wait_timeout(FOR_EVER));
            saw_the_end.open();
        });
        let register = move || CancelToken::current().on_cancel(callback);
        let handle = Arc::new(start(&pool, register, wait_for_cancel));
        share.send(handle.clone()).unwrap();
        handle.cancel();
        assert!(saw_the_end.is_open());
    });
}
