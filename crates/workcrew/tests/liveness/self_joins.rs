//! Joining a task that is running lower on the same stack is an error, not a hang.

use std::sync::mpsc;

use workcrew::{ScheduledHandle, ScopedHandle, TaskHandle};
use workcrew_testkit::prelude::*;

type Joined = Result<(), TaskError>;

/// A job that hands its own handle to `join`, and where the outcome will arrive.
fn joining_itself(
    join: impl FnOnce(TaskHandle<()>) -> Joined + Send + 'static,
) -> (Job, mpsc::Receiver<Joined>) {
    let ((share, shared), (report, outcome)) = (mpsc::channel(), mpsc::channel());
    let task = move || report.send(join(shared.recv().unwrap())).unwrap();
    let (job, handle) = Job::with_handle(task);
    share.send(handle).unwrap();
    (job, outcome)
}

#[track_caller]
fn assert_deadlock(outcome: &mpsc::Receiver<Joined>) {
    let outcome = outcome.recv_timeout(PATIENCE / 4);
    assert_matches!(outcome, Ok(Err(TaskError::Deadlock)));
}

#[test]
fn a_task_that_joins_itself_is_told_so_and_still_completes() {
    on_each_route(2, |executor, pool| {
        let (job, outcome) = joining_itself(TaskHandle::join);
        executor.execute_job(job).unwrap();
        assert_deadlock(&outcome);
        pool.close();
        assert_eq!((pool.stats().accepted, pool.stats().completed), (1, 1));
    });
}

#[test]
fn a_task_run_in_place_cannot_join_the_task_beneath_it() {
    on_each_route(1, |executor, _| {
        let (job, outcome) = joining_itself(with!(executor => move |outer| {
            executor.submit(move || outer.join())?.join()?
        }));
        executor.execute_job(job).unwrap();
        assert_deadlock(&outcome);
    });
}

#[test]
fn a_job_run_outside_any_pool_cannot_join_itself() {
    watchdog(|| {
        let (job, outcome) = joining_itself(TaskHandle::join);
        job.run();
        assert_deadlock(&outcome);
    });
}

#[test]
fn a_task_that_its_caller_runs_cannot_join_itself() {
    watchdog(|| {
        let pool = tiny_pool_with(workcrew::policy::CallerRuns);
        let (_full, (job, outcome)) = (saturate(&pool), joining_itself(TaskHandle::join));
        pool.execute_job(job).unwrap();
        assert_deadlock(&outcome);
    });
}

#[test]
fn neither_a_timer_nor_a_series_can_join_itself() {
    for periodic in [false, true] {
        with_rig(threads(1), move |rig| {
            let (share, shared) = mpsc::channel::<ScheduledHandle<()>>();
            let (report, outcome) = mpsc::channel();
            let run = move || report.send(shared.recv().unwrap().join()).unwrap();
            let handle = match periodic {
                true => rig.schedule_at_fixed_rate(NOW, HOUR, run).unwrap(),
                false => rig.schedule(NOW, run).unwrap(),
            };
            share.send(handle).unwrap();
            assert_deadlock(&outcome);
        });
    }
}

#[test]
fn a_scope_still_waits_for_a_task_that_joined_itself() {
    on_each_executor(1, |pool| {
        let mut outcome = None;
        pool.scope(|scope| {
            let (share, shared) = mpsc::channel::<ScopedHandle<'_, ()>>();
            let outcome = &mut outcome;
            let task = scope.submit(move || {
                let joined = shared.recv().unwrap().join();
                linger();
                *outcome = Some(joined);
            });
            share.send(task.unwrap()).unwrap();
        });
        assert_matches!(outcome, Some(Err(TaskError::Deadlock)));
    });
}
