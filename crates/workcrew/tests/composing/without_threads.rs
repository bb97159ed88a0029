//! The `Scheduler` trait, and the executors that have no threads.

use workcrew::{CompletionService, ManualExecutor, Scheduler, TaskHandle};
use workcrew_testkit::prelude::*;

/// Code under test, which knows only the trait: it notes the time, and tries again ever later.
fn back_off(scheduler: Arc<dyn Scheduler>, delay: u64, times: Log<Instant>) {
    let retry = with!(scheduler => move || {
        times.push(scheduler.now());
        back_off(scheduler, 2 * delay, times);
    });
    if delay <= 8 {
        scheduler.submit_after(seconds(delay), retry).unwrap();
    }
}

fn seconds_since(start: Instant, times: &Log<Instant>) -> Vec<u64> {
    Vec::from_iter(
        times
            .events()
            .into_iter()
            .map(|time| (time - start).as_secs()),
    )
}

#[test]
fn code_written_for_the_trait_runs_on_a_real_scheduler() {
    with_rig(threads(2), |rig| {
        let (start, times) = (Scheduler::now(&rig.scheduler), Log::new());
        back_off(Arc::new(rig.spawner()), 1, times.clone());
        rig.tick_until(20);
        assert_eq!(seconds_since(start, &times), [1, 3, 7, 15]);
    });
}

#[test]
fn one_advance_steps_through_timers_that_timers_set() {
    let (manual, times) = (ManualExecutor::new(), Log::new());
    let start = manual.now();
    back_off(Arc::new(manual.clone()), 1, times.clone());
    manual.advance(seconds(10));
    assert_eq!(seconds_since(start, &times), [1, 3, 7]);
    assert_eq!((manual.now() - start, manual.pending()), (seconds(10), 1));
}

#[test]
fn a_delayed_job_keeps_its_handle_and_comes_back_if_refused() {
    with_rig(threads(1), |rig| {
        let (scheduler, probe): (&dyn Scheduler, _) = (&rig.scheduler, Probe::new());
        let cancelled = scheduler.submit_after(HOUR, probe.task()).unwrap();
        assert_eq!(cancelled.cancel(), CancelOutcome::Prevented);
        probe.assert_dropped_unrun(1);
        assert_eq!(rig.pending(), 0);

        let (job, handle) = Job::builder().name("later").build_with_handle(|| 7);
        scheduler.schedule_job(HOUR, job).unwrap();
        rig.shutdown();
        let refused = scheduler
            .schedule_job(NOW, Job::new(probe.task()))
            .unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Shutdown);
        assert!(!handle.wait_timeout(MOMENT));
        rig.advance(HOUR);
        assert_eq!(handle.join().unwrap(), 7);
    });
}

#[test]
fn the_only_worker_can_join_a_delayed_task_but_not_early() {
    watchdog(|| {
        on_worker(&Arc::new(Executors::scheduled(1).unwrap()), |scheduler| {
            let due = scheduler.now() + 5 * MOMENT;
            let ran = scheduler
                .submit_after(5 * MOMENT, Instant::now)
                .unwrap()
                .join();
            assert!(ran.unwrap() >= due);
        });
    });
}

#[test]
fn the_inline_executor_runs_each_job_on_the_caller() {
    let inline = Executors::inline();
    let task = inline.submit(|| thread::current().id()).unwrap();
    assert!(task.is_finished());
    assert_eq!(task.join().unwrap(), thread::current().id());
    assert_matches!(
        inline.submit(boom).unwrap().join(),
        Err(TaskError::Panicked(_))
    );
    assert_eq!(failure_of(|| inline.execute(boom)), "boom");
    assert_eq!(inline.map(0..4, 2, |n| n).flatten().sum::<u32>(), 6);
}

#[test]
fn the_manual_executor_runs_jobs_only_when_told_and_in_order() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let first = manual.submit(log.recorder("first")).unwrap();
    let second = with!(manual, log => move || {
        log.push("second");
        manual.execute(log.recorder("child")).unwrap();
    });
    manual.execute(second).unwrap();
    manual.submit_after(NOW, log.recorder("third")).unwrap();
    manual.submit_after(MOMENT, log.recorder("timer")).unwrap();
    assert!(!first.wait_timeout(2 * MOMENT));
    let _waiter = Polled::pending(first);
    assert_eq!((log.events().len(), manual.pending()), (0, 4));

    assert!(manual.run_one());
    assert_eq!(log.events(), ["first"]);
    assert_eq!(manual.run_until_idle(), 3);
    assert_eq!(log.events(), ["first", "second", "third", "child"]);
    assert_eq!((manual.run_one(), manual.pending()), (false, 1));
}

#[test]
fn advance_runs_timers_by_due_time_and_then_by_submission() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    for (index, delay) in [3, 1, 2, 1, 4, 0].into_iter().enumerate() {
        manual
            .submit_after(seconds(delay), log.recorder(index))
            .unwrap();
    }
    manual.advance(seconds(3));
    assert_eq!(log.events(), [5, 1, 3, 2, 0]);
}

#[test]
fn no_delay_or_advance_overflows() {
    let manual = ManualExecutor::new();
    let [far, never] = [HOUR, FOR_EVER].map(|delay| manual.submit_after(delay, || ()).unwrap());
    manual.advance(FOR_EVER);
    manual.advance(FOR_EVER);
    assert!(far.is_finished() && !never.is_finished());
}

#[test]
fn a_cancelled_job_is_not_pending_and_a_dropped_executor_discards_the_rest() {
    let (manual, probe) = (ManualExecutor::new(), Probe::new());
    manual.submit(probe.task()).unwrap().cancel();
    manual.submit_after(HOUR, probe.task()).unwrap().cancel();
    assert_eq!((manual.pending(), manual.run_until_idle()), (0, 0));
    let left = [NOW, HOUR].map(|delay| manual.submit_after(delay, probe.task()).unwrap());
    drop(manual);
    probe.assert_dropped_unrun(4);
    assert_matches!(
        left.map(TaskHandle::join),
        [Err(TaskError::Discarded), Err(TaskError::Discarded)]
    );
}

#[test]
fn every_wait_runs_its_own_manual_job_in_place_and_no_other() {
    watchdog(|| {
        let (manual, attempt) = (ManualExecutor::new(), || Ok::<_, ()>(7));
        manual.execute(boom).unwrap();
        let submit = || manual.submit(|| 7).unwrap();
        let service = CompletionService::new(&manual);
        service.submit(|| 7).unwrap();
        let results = [
            submit().join().unwrap(),
            submit().then_on(manual.clone(), |n| n).join().unwrap(),
            TaskHandle::all([submit()]).join().unwrap()[0],
            manual.invoke_all([|| 7]).into_iter().flatten().sum(),
            manual.invoke_any([attempt]).unwrap(),
            manual.try_invoke_all([attempt]).unwrap()[0],
            manual.map([3, 4], 1, |n| n).flatten().sum(),
            manual.map_unordered([3, 4], 2, |n| n).flatten().sum(),
            service.flatten().sum(),
        ];
        assert_eq!(results, [7; 9]);
        let mut borrowed = 0;
        manual
            .scope(|scope| scope.execute(|| borrowed = 7))
            .unwrap();
        assert_eq!((borrowed, manual.pending()), (7, 1));
    });
}

#[test]
fn a_join_does_not_run_a_manual_timer_that_is_not_due() {
    watchdog(|| {
        let manual = ManualExecutor::new();
        let due = manual.now() + HOUR;
        let timer = manual
            .submit_after(HOUR, with!(manual => move || manual.now()))
            .unwrap();
        let joiner = thread::spawn(move || timer.join());
        linger();
        manual.advance(HOUR);
        assert_eq!(joiner.join().unwrap().unwrap(), due);
    });
}

#[test]
fn a_manual_job_that_has_expired_does_not_count_as_run() {
    let manual = ManualExecutor::new();
    let late = manual.task().start_within(NOW).submit(|| ()).unwrap();
    manual.execute(|| ()).unwrap();
    assert_eq!((manual.run_until_idle(), manual.pending()), (1, 0));
    assert_matches!(late.join(), Err(TaskError::Expired));
}

#[test]
#[cfg(feature = "lane")]
fn a_wait_survives_the_panic_of_a_manual_job_that_was_in_its_way() {
    watchdog(|| {
        let lane = workcrew::Lane::serial(ManualExecutor::new());
        lane.execute(boom).unwrap();
        let mut borrowed = 0;
        lane.scope(|scope| scope.execute(|| borrowed = 7)).unwrap();
        assert_eq!(borrowed, 7);

        lane.execute(boom).unwrap();
        assert_eq!(lane.submit(|| 7).unwrap().join().unwrap(), 7);
    });
}
