//! Callbacks that take a handle's result.

use std::sync::mpsc;
use std::thread::ThreadId;

use workcrew::TaskHandle;
use workcrew_testkit::prelude::*;

/// What a callback was given, and where it ran.
#[derive(Debug)]
struct Call<T>(Result<T, TaskError>, ThreadId);

fn watch<T: Send + 'static>(handle: TaskHandle<T>) -> mpsc::Receiver<Call<T>> {
    let (report, calls) = mpsc::channel();
    handle.on_done(move |result| report.send(Call(result, thread::current().id())).unwrap());
    calls
}

#[test]
fn it_runs_on_the_worker_that_ran_the_task() {
    on_each_route(1, |executor, _| {
        let busy = occupy(executor);
        let returned = watch(executor.submit(|| thread::current().id()).unwrap());
        let panicked = watch(executor.submit(boom).unwrap());
        drop(busy);
        assert_matches!(returned.recv(), Ok(Call(Ok(worker), caller)) if worker == caller);
        assert_matches!(panicked.recv(), Ok(Call(Err(TaskError::Panicked(_)), _)));
    });
}

#[test]
fn it_runs_on_whichever_thread_cancels_or_drops_the_task() {
    on_each_executor(1, |pool| {
        let (_busy, here) = (occupy(&pool), thread::current().id());
        let task = pool.submit(|| ()).unwrap();
        let (canceller, cancelled) = (task.canceller(), watch(task));
        let discarded = watch(pool.submit(|| ()).unwrap());
        canceller.cancel();
        assert_matches!(cancelled.try_recv(), Ok(Call(Err(TaskError::Cancelled), on)) if on == here);
        drop(pool.shutdown_now());
        assert_matches!(discarded.try_recv(), Ok(Call(Err(TaskError::Discarded), on)) if on == here);
    });
}

#[test]
fn it_runs_at_once_if_the_task_has_ended() {
    on_each_executor(1, |pool| {
        let (task, here) = (pool.submit(|| 7).unwrap(), thread::current().id());
        assert!(task.wait_timeout(FOR_EVER));
        assert_matches!(watch(task).try_recv(), Ok(Call(Ok(7), on)) if on == here);
    });
}

#[test]
fn it_runs_once_when_it_races_the_end_of_the_task() {
    on_each_executor(2, |pool| {
        let seen = Log::new();
        for index in 0..2000 {
            let note = with!(seen => move |result: Result<i32, _>| seen.push(result.unwrap()));
            pool.submit(move || index).unwrap().on_done(note);
        }
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(seen.sorted(), Vec::from_iter(0..2000));
    });
}

#[test]
fn it_hears_of_a_start_deadline_that_nobody_waits_for() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let calls = watch(pool.task().start_within(MOMENT).submit(|| ()).unwrap());
        assert_matches!(
            calls.recv_timeout(PATIENCE / 4),
            Ok(Call(Err(TaskError::Expired), _))
        );
    });
}

#[test]
fn it_may_submit_join_and_shut_down_on_the_only_worker() {
    on_each_executor(1, |pool| {
        let (busy, seen) = (occupy(&pool), Log::new());
        pool.submit(|| 3)
            .unwrap()
            .on_done(with!(pool, seen => move |result: Result<u64, _>| {
                let more = pool.submit(|| 4).unwrap().join().unwrap();
                pool.close();
                seen.push((result.unwrap() + more, pool.wait_idle(FOR_EVER)));
            }));
        drop(busy);
        assert!(pool.await_termination(FOR_EVER));
        assert_eq!(seen.events(), [(7, false)]);
    });
}

/// Has a worker of `pool` stop at the gate, inside the callback of a task that has ended.
fn hold_in_callback(pool: &impl workcrew::Executor) -> Gate {
    let (task, callback) = (Gate::default(), Gate::default());
    pool.submit(task.task())
        .unwrap()
        .on_done(with!(callback => move |_| callback.pass()));
    task.open();
    callback.started.wait_for(1);
    callback
}

#[test]
fn it_keeps_the_workers_seat() {
    watchdog(|| {
        let full = hand_off(1, 1).build().unwrap();
        let callback = hold_in_callback(&full);
        assert_eq!(refusal(full.execute(|| ())), RejectReason::Saturated);
        callback.open();
    });
    on_each_executor(2, |pool| {
        let callback = hold_in_callback(&pool);
        assert!(pool.submit(|| ()).unwrap().wait_timeout(PATIENCE / 4));
        callback.open();
    });
}

#[test]
fn it_ends_before_the_pool_is_idle() {
    on_each_executor(1, |pool| {
        let callback = hold_in_callback(&pool);
        assert!(!promptly(|| pool.wait_idle(MOMENT)));
        let idle = Polled::pending(pool.idle());
        callback.open();
        idle.finish();
    });
}

#[test]
fn its_panic_costs_no_thread() {
    on_each_executor(1, |pool| {
        let (busy, worker) = (occupy(&pool), || thread::current().id());
        let before = pool.submit(worker).unwrap();
        pool.submit(|| ()).unwrap().on_done(|_| boom());
        let after = pool.submit(worker).unwrap();
        drop(busy);
        assert_eq!(before.join().unwrap(), after.join().unwrap());
        assert!(pool.wait_idle(FOR_EVER));
    });
}

#[test]
fn it_disarms_cancel_on_drop() {
    let (job, handle) = Job::with_handle(|| 7);
    let calls = watch(handle.cancel_on_drop());
    job.run();
    assert_matches!(calls.try_recv(), Ok(Call(Ok(7), _)));
}

#[test]
fn a_chain_of_callbacks_needs_no_deep_stack() {
    watchdog(|| {
        let (first, start) = TaskHandle::promise();
        let last = (0..100_000).fold(start, |before: TaskHandle<u32>, _| {
            let (promise, handle) = TaskHandle::promise();
            before.on_done(move |count| {
                promise.complete(count.map(|count| count + 1));
            });
            handle
        });
        first.complete(Ok(0));
        assert_eq!(last.join().unwrap(), 100_000);
    });
}

#[test]
fn timers_and_series_have_callbacks_and_cancellers_too() {
    with_rig(threads(1), |rig| {
        let (report, results) = mpsc::channel();
        let note =
            || with!(report => move |result: Result<(), TaskError>| report.send(result).unwrap());
        rig.schedule(seconds(1), || ())
            .unwrap()
            .cancel_on_drop()
            .on_done(note());
        let timer = rig.schedule(HOUR, || ()).unwrap();
        let series = rig
            .schedule_at_fixed_rate(seconds(1), seconds(1), rig.diary.task())
            .unwrap();
        let cancellers = [timer.canceller(), series.canceller()];
        timer.on_done(note());
        series.on_done(note());

        rig.tick_until(2);
        assert_matches!(results.recv(), Ok(Ok(())));
        for canceller in cancellers {
            assert!(results.try_recv().is_err());
            assert_eq!(canceller.cancel(), CancelOutcome::Prevented);
            assert_matches!(results.recv(), Ok(Err(TaskError::Cancelled)));
        }
        assert_eq!((rig.pending(), rig.diary.starts()), (0, vec![1, 2]));
    });
}
