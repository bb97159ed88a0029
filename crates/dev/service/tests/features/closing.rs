//! A task's span closes through the subscriber that made it, whichever thread lets go of it last.

use tracing::{Id, info_span};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};
use workcrew_testkit::prelude::*;

use crate::spans::traced;

struct Closings(Log<&'static str>);

impl Layer<Registry> for Closings {
    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        self.0.push(context.span(&id).unwrap().name());
    }
}

/// Calls `submit` inside two nested spans of a subscriber that only this thread has, beside the
/// global one. Asserts that they stay open until `end` has dealt with what was submitted.
#[track_caller]
fn assert_spans_close<T>(submit: impl FnOnce() -> T, end: impl FnOnce(T)) {
    traced(|| ());
    let closed = Log::new();
    let subscriber = Registry::default().with(Closings(closed.clone()));
    let submitted = tracing::subscriber::with_default(subscriber, || {
        info_span!("parent").in_scope(|| info_span!("child").in_scope(submit))
    });
    assert!(closed.events().is_empty());
    end(submitted);
    assert_eq!(closed.events(), ["child", "parent"]);
}

#[test]
fn after_a_run_on_a_worker() {
    on_each_route(1, |executor, _| {
        let busy = occupy(executor);
        assert_spans_close(
            || executor.submit(|| 42).unwrap(),
            |task| {
                drop(busy);
                assert_matches!(task.join(), Ok(42));
            },
        );
    });
}

#[test]
fn after_a_run_with_no_handle_and_after_a_panic() {
    for task in [|| (), boom] {
        on_each_executor(1, move |pool| {
            let busy = occupy(&pool);
            assert_spans_close(
                || pool.execute(task).unwrap(),
                |()| {
                    drop(busy);
                    pool.close();
                },
            );
        });
    }
}

#[test]
fn after_a_join_in_place() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            assert_spans_close(
                || pool.submit(|| 42).unwrap(),
                |task| assert_matches!(task.join(), Ok(42)),
            );
        });
    });
}

#[test]
fn after_a_job_is_run_or_dropped_by_hand() {
    assert_spans_close(|| Job::new(|| ()), Job::run);
    assert_spans_close(|| Job::new(|| ()), drop);
    assert_spans_close(|| Job::with_handle(|| ()), drop);
}

#[test]
fn after_a_queued_task_is_cancelled_or_returned() {
    on_each_executor(1, |pool| {
        let (_busy, submit) = (occupy(&pool), || pool.submit(|| ()).unwrap());
        assert_spans_close(submit, |task| _ = task.cancel());
        assert_spans_close(submit, |_task| drop(pool.shutdown_now()));
    });
}

#[test]
fn after_a_task_expires() {
    watchdog(|| {
        let keeper = Keeper::new();
        assert_spans_close(
            || keeper.task().start_within(NOW).submit(|| ()).unwrap(),
            |task| assert_matches!(task.join(), Err(TaskError::Expired)),
        );
    });
}

#[test]
fn after_a_timer_runs() {
    with_rig(threads(1), |rig| {
        assert_spans_close(
            || rig.schedule(HOUR, || 42).unwrap(),
            |timer| {
                rig.advance(HOUR);
                assert_matches!(timer.join(), Ok(42));
            },
        );
    });
}
