//! What every executor offers, through a lane.

use workcrew::{Lane, TaskHandle};
use workcrew_testkit::prelude::*;

use crate::on_each_lane;

#[test]
fn scopes_batches_and_continuations_work_from_outside_and_inside() {
    fn exercise(lane: &Arc<dyn workcrew::Executor>) {
        let mut cells = [0; 8];
        lane.scope(|scope| {
            for cell in &mut cells {
                scope.execute(move || *cell += 1).unwrap();
            }
        });
        assert_eq!(cells, [1; 8]);
        assert!(
            lane.map(0..20, 4, |n| n * 2)
                .map(Result::unwrap)
                .eq((0..40).step_by(2))
        );
        assert_eq!(
            lane.map_unordered(0..20, 4, |n| n).flatten().sum::<i32>(),
            190
        );
        assert_eq!(lane.invoke_any([|| Ok::<_, ()>(7); 3]).unwrap(), 7);
        let stage = |n| {
            lane.try_submit(move || n)
                .unwrap()
                .then_on(lane.clone(), |n| n + 1)
        };
        assert_eq!(
            TaskHandle::all([stage(1), stage(2)]).join().unwrap(),
            [2, 3]
        );
    }
    for threads in [1, 2] {
        on_each_lane(threads, |lane| {
            exercise(&lane);
            on_worker(&lane, exercise);
        });
    }
}

#[test]
fn deadlines_tokens_and_time_limits_reach_waiting_tasks() {
    on_each_lane(2, |lane| {
        let (busy, parent) = (occupy(&lane), CancelToken::new());
        let late = lane.task().start_within(MOMENT).submit(|| ()).unwrap();
        let child = lane.task().token(&parent).submit(|| ()).unwrap();
        let limited = lane
            .task()
            .run_within(MOMENT)
            .submit(wait_for_cancel)
            .unwrap();
        parent.cancel();
        assert_matches!(late.join(), Err(TaskError::Expired));
        assert_matches!(child.join(), Err(TaskError::Cancelled));
        drop(busy);
        limited.join().unwrap();
    });
}

#[test]
fn each_decorator_runs_once_at_the_users_call() {
    watchdog(|| {
        let log = Log::new();
        let noting = |name| with!(log => move |job| (log.push(name), job).1);
        let pool = sized(1, 1).decorate(noting("pool")).build().unwrap();
        let lane = crate::serial()
            .decorate(noting("lane"))
            .build(pool.spawner())
            .unwrap();
        let busy = occupy(&lane);
        lane.execute(|| ()).unwrap();
        assert_eq!(log.events(), ["lane", "pool", "lane", "pool"]);
        drop(busy);
        pool.close();
        assert_eq!(log.events().len(), 4);
    });
}

#[test]
fn a_stalled_task_is_reported_once_by_name() {
    watchdog(|| {
        let (pool, log, gate) = (Executors::fixed(1).unwrap(), Log::new(), Gate::default());
        let hook =
            with!(log => move |dump: &workcrew::Dump| log.push(dump.running[0].name().to_owned()));
        let lane = Lane::builder()
            .on_stall(MOMENT, hook)
            .build(pool.spawner())
            .unwrap();
        lane.task().name("stuck").execute(gate.task()).unwrap();
        wait_until("the hook fires", || !log.events().is_empty());
        assert!(lane.dump().running[0].running_for() >= MOMENT);
        linger();
        gate.open();
        lane.close();
        assert_eq!(log.events(), ["stuck"]);
    });
}
