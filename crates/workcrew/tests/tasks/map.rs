//! `map` and `map_unordered`.

use std::cell::Cell;

use workcrew::Executor;
use workcrew::policy::Discard;
use workcrew_testkit::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Form {
    Ordered,
    Unordered,
}

const FORMS: [Form; 2] = [Form::Ordered, Form::Unordered];

type Results<'a> = Box<dyn Iterator<Item = Result<usize, TaskError>> + 'a>;

impl Form {
    fn map<'a>(
        self,
        pool: &'a impl Executor,
        inputs: impl Iterator<Item = usize> + 'a,
        window: usize,
        function: impl Fn(usize) -> usize + Send + Sync + 'static,
    ) -> Results<'a> {
        println!("{self:?}, window {window}");
        match self {
            Self::Ordered => Box::new(pool.map(inputs, window, function)),
            Self::Unordered => Box::new(pool.map_unordered(inputs, window, function)),
        }
    }

    /// The successes, in an order that can be compared with the inputs.
    fn values(self, results: impl IntoIterator<Item = Result<usize, TaskError>>) -> Vec<usize> {
        let mut values = Vec::from_iter(results.into_iter().flatten());
        if let Self::Unordered = self {
            values.sort_unstable();
        }
        values
    }
}

#[test]
fn every_input_gives_one_result_whatever_the_window() {
    on_each_executor(2, |pool| {
        for form in FORMS {
            for window in [0, 1, 7, usize::MAX] {
                let results = form.map(&pool, 0..20, window, |n| 2 * n);
                assert_eq!(form.values(results), Vec::from_iter((0..40).step_by(2)));
            }
            assert!(form.map(&pool, 0..0, 4, |n| n).next().is_none());
        }
    });
}

#[test]
fn map_keeps_input_order_when_tasks_end_in_reverse() {
    on_each_executor(3, |pool| {
        let ended = Counter::new();
        let results = pool.map(0..3, 3, move |n| {
            ended.wait_for(2 - n);
            ended.add();
            n
        });
        assert_matches!(Vec::from_iter(results)[..], [Ok(0), Ok(1), Ok(2)]);
    });
}

#[test]
fn map_unordered_streams_past_a_stuck_task() {
    on_each_executor(2, |pool| {
        let release = Latch::new();
        let mut results = pool.map_unordered(
            0..10,
            2,
            with!(release => move |n| {
                if n == 0 {
                    release.wait();
                }
                n
            }),
        );
        assert!(results.by_ref().take(9).map(Result::unwrap).eq(1..10));
        release.open();
        assert_matches!(results.next(), Some(Ok(0)));
        assert!(results.next().is_none());
    });
}

#[test]
fn endless_input_is_never_pulled_more_than_a_window_ahead() {
    on_each_executor(2, |pool| {
        for form in FORMS {
            for window in [0, 1, 5] {
                let taken = Cell::new(0);
                let inputs = (0..).inspect(|&n| {
                    assert!(n < taken.get() + window.max(1), "{n} after {taken:?}");
                });
                let mut results = form.map(&pool, inputs, window, |n| n);
                for _ in 0..20 {
                    results.next().unwrap().unwrap();
                    taken.set(taken.get() + 1);
                }
            }
        }
    });
}

#[test]
fn a_panic_takes_the_place_of_one_result() {
    on_each_executor(2, |pool| {
        let function = |n| if n == 1 { fail("body") } else { n };
        let ordered = Vec::from_iter(pool.map(0..3, 2, function));
        assert_matches!(ordered[..], [Ok(0), Err(TaskError::Panicked(_)), Ok(2)]);
        let unordered = Vec::from_iter(pool.map_unordered(0..3, 2, function));
        assert_eq!(unordered.len(), 3);
        assert_eq!(Form::Unordered.values(unordered), [0, 2]);
    });
}

#[test]
fn dropping_the_iterator_prevents_what_is_queued() {
    watchdog(|| {
        for form in FORMS {
            let (keeper, runs) = (Keeper::running_the_first(), Counter::new());
            let mut results = form.map(
                &keeper,
                0..,
                4,
                with!(runs => move |n| {
                    runs.add();
                    n
                }),
            );
            assert_matches!(results.next(), Some(Ok(0)));
            // It yielded that result at once, and fills the window only when asked for the next.
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    wait_until("the window is full", || keeper.kept() == 4);
                    keeper.run_first();
                });
                assert_matches!(results.next(), Some(Ok(1)));
            });
            let before = runs.get();
            drop(results);
            let kept = keeper.take();
            assert_eq!(kept.len(), 3);
            kept.into_iter().for_each(Job::run);
            assert_eq!(runs.get(), before);
        }
    });
}

#[test]
fn dropping_the_iterator_signals_what_is_running() {
    on_each_executor(2, |pool| {
        for form in FORMS {
            let started = Latch::new();
            let mut results = form.map(&pool, 0..2, 2, move |n| {
                if n == 0 {
                    started.wait();
                } else {
                    started.open();
                    wait_for_cancel();
                }
                n
            });
            assert_matches!(results.next(), Some(Ok(0)));
            drop(results);
            assert!(pool.wait_idle(FOR_EVER));
        }
        assert_eq!(pool.stats().completed, 4);
    });
}

#[test]
fn a_window_wider_than_the_pool_waits_for_room_and_loses_nothing() {
    on_each_bounded_queue(1, |pool| {
        for form in FORMS {
            let results = form.map(pool, 0..60, 16, |n| {
                if n == 0 {
                    linger();
                }
                n
            });
            assert_eq!(form.values(results), Vec::from_iter(0..60));
        }
    });
}

#[test]
fn a_pool_full_of_other_work_fails_that_input_and_goes_on() {
    watchdog(|| {
        for form in FORMS {
            let pool = tiny_pool();
            let busy = saturate(&pool);
            let mut results = form.map(&pool, 0..3, 1, |n| n);
            assert_matches!(
                results.next(),
                Some(Err(TaskError::Rejected(RejectReason::Saturated)))
            );
            drop(busy);
            assert!(pool.wait_idle(FOR_EVER));
            assert_eq!(form.values(results), [1, 2]);
        }
    });
}

#[test]
fn inputs_that_a_policy_drops_are_reported_as_discarded() {
    watchdog(|| {
        let pool = tiny_pool_with(Discard);
        let _busy = saturate(&pool);
        for form in FORMS {
            assert_matches!(
                Vec::from_iter(form.map(&pool, 0..2, 4, |n| n))[..],
                [Err(TaskError::Discarded), Err(TaskError::Discarded)]
            );
        }
    });
}

#[test]
fn after_shutdown_come_the_accepted_results_then_one_error_then_the_end() {
    for form in FORMS {
        on_each_executor(2, move |pool| {
            let inputs = (0..).inspect(|&n| {
                if n == 6 {
                    pool.shutdown();
                }
            });
            let mut results = form.map(&pool, inputs, 4, |n| n);
            assert_eq!(form.values(results.by_ref().take(6)), [0, 1, 2, 3, 4, 5]);
            assert_matches!(
                results.next(),
                Some(Err(TaskError::Rejected(RejectReason::Shutdown)))
            );
            assert!(results.next().is_none());
            assert!(results.next().is_none());
        });
    }
}

#[test]
fn shutdown_now_discards_the_window_and_then_ends_the_map() {
    for form in FORMS {
        on_each_executor(1, move |pool| {
            let _busy = occupy(&pool);
            let inputs = (0..).inspect(|&n| {
                if n == 2 {
                    pool.shutdown_now();
                }
            });
            assert_matches!(
                Vec::from_iter(form.map(&pool, inputs, 4, |n| n).take(5))[..],
                [
                    Err(TaskError::Discarded),
                    Err(TaskError::Discarded),
                    Err(TaskError::Rejected(RejectReason::Shutdown))
                ]
            );
        });
    }
}

#[test]
fn no_input_is_pulled_before_the_first_result_is_asked_for() {
    watchdog(|| {
        for form in FORMS {
            let (keeper, pulled) = (Keeper::new(), Cell::new(false));
            let inputs = (0..).inspect(|_| pulled.set(true));
            drop(form.map(&keeper, inputs, 4, |n| n));
            assert!(!pulled.get());
        }
    });
}

#[test]
fn its_retries_are_not_counted_as_rejections() {
    watchdog(|| {
        let (pool, gate) = (tiny_pool(), Gate::default());
        // The third input meets a pool that the first two fill.
        let inputs = (0..3).inspect(|&n| gate.started.wait_for(n.min(1)));
        let mut results = pool.map(inputs, 8, with!(gate => move |_| gate.pass()));
        let opener = thread::spawn(with!(gate => move || {
            gate.started.wait_for(1);
            (0..10).for_each(|_| linger());
            gate.open();
        }));
        assert!(results.all(|result| result.is_ok()));
        opener.join().unwrap();
        assert_eq!(pool.stats().rejected, 0);
    });
}

#[test]
fn a_finished_result_comes_before_more_input_is_pulled() {
    watchdog(|| {
        let (pool, pulled) = (Executors::fixed(1).unwrap(), Counter::new());
        // Each input arrives only once the task before it has finished.
        let inputs = (0..100).inspect(|_| {
            assert!(pool.wait_idle(FOR_EVER));
            pulled.add();
        });
        for (n, result) in pool.map(inputs, 50, |n| n).enumerate() {
            assert_eq!(result.unwrap(), n);
            assert!(
                pulled.get() <= n + 2,
                "{} pulled for result {n}",
                pulled.get()
            );
        }
    });
}
