//! An unrun task's destructor can submit to a full executor while the workers wait for its thread.

use workcrew::policy::Block;
use workcrew::{Executor, Lane, TaskHandle};
use workcrew_testkit::prelude::*;

/// Gives `test` a pool, and then a lane, that runs one task, queues one more, and blocks when full.
fn on_pool_and_lane(test: fn(Arc<dyn Executor>)) {
    watchdog(move || {
        let pool = Executors::bounded(1, 1).unwrap();
        test(Arc::new(pool.spawner()));
        pool.close();

        let pool = Executors::fixed(1).unwrap();
        let lane = Lane::builder()
            .limit(1)
            .capacity(1)
            .policy(Block::forever());
        test(Arc::new(lane.build(pool.spawner()).unwrap()));
        pool.close();
    });
}

/// On drop, takes the place that its task has left, opens `full`, and submits once more.
fn submits_twice(executor: &Arc<dyn Executor>, ran: &Counter, full: &Latch) -> Defer {
    Defer::new(with!(executor, ran, full => move || {
        executor.execute(counting(&ran)).unwrap();
        full.open();
        executor.execute(counting(&ran)).unwrap();
    }))
}

#[test]
fn while_a_worker_joins_the_task_that_has_expired() {
    on_pool_and_lane(|executor| {
        let (ran, full) = (Counter::new(), Latch::new());
        let guard = submits_twice(&executor, &ran, &full);
        let parent = executor.submit(with!(executor => move || {
            let child = executor.task().start_within(10 * MOMENT);
            let child = child.submit(owning(guard)).unwrap();
            full.wait();
            linger();
            child.join()
        }));
        let child = parent.unwrap().join().unwrap();
        assert!(matches!(child, Err(TaskError::Expired)));
        ran.wait_for(2);
    });
}

#[test]
fn while_a_worker_joins_the_task_that_its_holder_cancels() {
    on_pool_and_lane(|executor| {
        let (ran, full, busy) = (Counter::new(), Latch::new(), Latch::new());
        let (job, child) = Job::with_handle(owning(submits_twice(&executor, &ran, &full)));
        let child = Arc::new(child);
        let parent = executor.submit(with!(child, busy => move || {
            busy.open();
            full.wait();
            linger();
            child.wait_timeout(Duration::MAX)
        }));
        busy.wait();
        executor.execute_job(job).unwrap();
        child.cancel();
        assert!(parent.unwrap().join().unwrap());
        ran.wait_for(2);
    });
}

#[test]
fn while_a_running_task_waits_for_the_same_cancel() {
    on_pool_and_lane(|executor| {
        let (ran, busy, token) = (Counter::new(), Latch::new(), CancelToken::new());
        let running = executor.task().token(&token).submit(sleeper(&busy));
        busy.wait();
        let queued = owning(submits_twice(&executor, &ran, &Latch::new()));
        executor.task().token(&token).execute(queued).unwrap();
        token.cancel();
        running.unwrap().join().unwrap();
        ran.wait_for(2);
    });
}

/// A task that says when it has started, and then sleeps until it is cancelled.
fn sleeper(busy: &Latch) -> impl FnOnce() + Send + use<> {
    with!(busy => move || {
        busy.open();
        CancelToken::current().sleep(FOR_EVER).unwrap_err();
    })
}

type Closure = Box<dyn FnOnce() + Send>;

#[test]
fn while_a_timed_batch_has_yet_to_cancel_its_running_task() {
    on_pool_and_lane(|executor| {
        let ran = Counter::new();
        let guarded = || owning(submits_twice(&executor, &ran, &Latch::new()));

        let tasks: [Closure; 3] = [
            Box::new(sleeper(&Latch::new())),
            Box::new(guarded()),
            Box::new(guarded()),
        ];
        let results = executor.invoke_all_timeout(tasks, 20 * MOMENT);
        assert!(results.iter().all(Result::is_err));
        ran.wait_for(4);
    });
}

#[test]
fn while_a_dropped_map_has_yet_to_cancel_its_running_task() {
    on_pool_and_lane(|executor| {
        let (ran, busy) = (Counter::new(), Latch::new());
        let pulled = Latch::new();
        let tasks: [Closure; 3] = [
            Box::new(with!(pulled => move || pulled.wait())),
            Box::new(sleeper(&busy)),
            Box::new(owning(submits_twice(&executor, &ran, &Latch::new()))),
        ];
        // The first result is ready only once all three have been pulled.
        let tasks = tasks.into_iter().enumerate().inspect(|(index, _)| {
            if *index == 2 {
                pulled.open()
            }
        });
        let mut results = executor.map(tasks, 3, |(_, task)| task());
        results.next().unwrap().unwrap();
        busy.wait();
        drop(results);
        ran.wait_for(2);
    });
}

#[test]
fn while_a_cancelled_stage_has_yet_to_cancel_its_source() {
    on_pool_and_lane(|executor| {
        let (ran, busy) = (Counter::new(), Latch::new());
        let source = executor.submit(sleeper(&busy)).unwrap();
        busy.wait();
        let guard = submits_twice(&executor, &ran, &Latch::new());
        source.then_on(executor, |()| drop(guard)).cancel();
        ran.wait_for(2);
    });
}

/// Returns once the executor's one worker has begun `join`.
fn joined_on<T: Send + 'static>(
    executor: &Arc<dyn Executor>,
    join: impl FnOnce() -> T + Send + 'static,
) -> TaskHandle<T> {
    let busy = Latch::new();
    let joiner = executor.submit(with!(busy => move || {
        busy.open();
        join()
    }));
    busy.wait();
    joiner.unwrap()
}

#[test]
fn while_a_worker_joins_a_later_timer_of_a_scheduler_that_is_dropped() {
    on_pool_and_lane(|executor| {
        let (ran, scheduler) = (Counter::new(), Executors::scheduled(1).unwrap());
        let guarded = || owning(submits_twice(&executor, &ran, &Latch::new()));
        let [_, middle, _] =
            [1, 2, 3].map(|hours| scheduler.schedule(seconds(3600 * hours), guarded()));
        let middle = middle.unwrap();
        let joiner = joined_on(&executor, || middle.join());
        drop(scheduler);
        assert!(joiner.join().unwrap().is_err());
        ran.wait_for(6);
    });
}

#[test]
fn while_a_worker_joins_the_series_that_has_ended() {
    on_pool_and_lane(|executor| {
        let (ran, scheduler) = (Counter::new(), Executors::scheduled(1).unwrap());
        let guard = submits_twice(&executor, &ran, &Latch::new());
        let hour = seconds(3600);
        let series = scheduler.schedule_at_fixed_rate(hour, hour, move || {
            let _owned = &guard;
        });
        let series = Arc::new(series.unwrap());
        let joiner = joined_on(
            &executor,
            with!(series => move || series.wait_timeout(FOR_EVER)),
        );
        series.cancel();
        assert!(joiner.join().unwrap());
        ran.wait_for(2);
    });
}

#[test]
fn even_if_nobody_waits() {
    watchdog(|| {
        let executor: Arc<dyn Executor> = Arc::new(Executors::bounded(1, 1).unwrap());
        let (ran, busy) = (Counter::new(), Gate::default());
        executor.execute(busy.task()).unwrap();
        busy.started.wait_for(1);
        let queued = executor.submit(owning(submits_twice(&executor, &ran, &Latch::new())));
        promptly(|| queued.unwrap().cancel());
        busy.open();
        ran.wait_for(2);
    });
}

#[test]
fn a_cancel_callback_may_join_a_task_that_needs_the_worker_which_waits_for_the_callback() {
    for drops_guard in [false, true] {
        watchdog(move || {
            let pool = sized(1, 1).build().unwrap();
            let (spawner, ready, called) = (pool.spawner(), Latch::new(), Latch::new());
            let answers = Log::new();
            let callback = with!(called, answers => move || {
                called.open();
                answers.push(spawner.submit(|| 7).unwrap().join().unwrap());
            });
            let task = pool.submit(with!(ready => move || {
                let guard = workcrew::CancelToken::current().on_cancel_guard(callback);
                ready.open();
                called.wait();
                (!drops_guard).then_some(guard)
            }));
            let task = task.unwrap();
            ready.wait();
            task.cancel();
            assert_eq!(answers.events(), [7]);
            close_and_audit(&pool);
        });
    }
}
