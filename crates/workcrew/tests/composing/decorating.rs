//! A wrapped job is still the same task.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::executor::block_on;
use workcrew::policy::{Block, CallerRuns};
use workcrew::{CompletionService, Executor, Panic, TaskHandle};
use workcrew_testkit::prelude::*;

use crate::request::{copy_request, request, with_request};

fn logged(job: Job, log: &Log<String>, name: &'static str) -> Job {
    job.around(with!(log => move |body: workcrew::Body<'_>| {
        log.push(format!("enter {name}"));
        body.run();
        log.push(format!("leave {name}"));
    }))
}

/// Runs `test` on each executor of one thread, through a wrapper that copies the request id.
fn through_a_wrapper(test: fn(&Arc<dyn Executor>, &Arc<dyn Pool>)) {
    on_each_executor(1, move |pool| {
        let spawner = pool.dyn_spawner();
        let wrapper = FnExecutor(move |job| spawner.execute_job(copy_request(job)));
        test(&(Arc::new(wrapper) as Arc<dyn Executor>), &pool);
    });
}

#[test]
fn a_wrapped_job_keeps_its_options() {
    let options = Job::builder()
        .priority(5)
        .tag(9)
        .name("x")
        .start_within(NOW);
    let (job, handle) = options.build_with_handle(|| ());
    let job = copy_request(copy_request(job));
    assert_eq!((job.priority(), job.tag(), job.name()), (5, 9, "x"));
    job.run();
    assert_matches!(handle.join(), Err(TaskError::Expired));

    let bare = Job::new(|| ());
    let name = bare.name().to_owned();
    assert_eq!(copy_request(bare).name(), name);
}

#[test]
fn a_wrapped_task_is_joined_in_place_inside_its_wrapper() {
    through_a_wrapper(|executor, _| {
        let seen = with_request(1, || {
            on_worker(executor, |executor| {
                let inner = with_request(2, || executor.submit(request).unwrap());
                let scoped = with_request(3, || executor.invoke_all([request]).remove(0));
                [inner.join().unwrap(), scoped.unwrap(), request()]
            })
        });
        assert_eq!(seen, [2, 3, 1]);
    });
}

#[test]
fn a_wrapped_task_is_cancelled_and_counted_as_itself() {
    through_a_wrapper(|executor, pool| {
        let started = Latch::new();
        let running =
            executor.submit(with!(started => move || (started.open(), wait_for_cancel())));
        started.wait();
        let queued = executor.submit(|| ()).unwrap();
        assert_eq!(queued.cancel(), CancelOutcome::Prevented);
        assert_eq!(pool.stats().queued, 0);
        assert_eq!(running.unwrap().cancel(), CancelOutcome::Signalled);
        executor.execute(boom).unwrap();
        assert_matches!(
            executor.submit(boom).unwrap().join(),
            Err(TaskError::Panicked(_))
        );
        pool.close();
        let stats = pool.stats();
        assert_eq!(
            (stats.completed, stats.cancelled, stats.panicked),
            (1, 1, 2)
        );
    });
}

#[test]
fn cancelling_drops_the_wrappers_captures_with_the_bodys() {
    let (probe, (job, handle)) = (Probe::new(), Job::with_handle(|| ()));
    let capture = probe.task();
    let job = job.around(move |body| {
        capture();
        body.run();
    });
    handle.cancel();
    probe.assert_dropped_unrun(1);

    let capture = probe.task();
    let job = job.around(move |_| capture());
    assert!(job.is_cancelled());
    job.run();
    probe.assert_dropped_unrun(2);
}

#[test]
fn the_last_wrapper_is_outermost_and_all_end_before_the_handle_settles() {
    on_every_executor!(|| {
        let log = Log::new();
        let builder = builder!(1).decorate(with!(log => move |job| logged(job, &log, "pool")));
        let pool: Pool = builder.build().unwrap();
        let (job, handle) = Job::with_handle(log.recorder("body".to_owned()));
        pool.execute_job(logged(logged(job, &log, "a"), &log, "b"))
            .unwrap();
        handle.join().unwrap();
        let expected = "enter pool, enter b, enter a, body, leave a, leave b, leave pool";
        assert_eq!(log.events().join(", "), expected);
    });
}

#[test]
fn the_wrapper_runs_on_a_caller_that_runs_the_task() {
    watchdog(|| {
        let decorate = |job: Job| job.around(|body| with_request(7, || body.run()));
        let pool = tiny()
            .policy(CallerRuns)
            .decorate(decorate)
            .build()
            .unwrap();
        let _full = saturate(&pool);
        assert_eq!(pool.submit(request).unwrap().join().unwrap(), 7);
        assert_eq!(failure_of(|| pool.execute(boom)), "boom");
    });
}

#[test]
fn a_wrapper_sees_the_tasks_token() {
    let (job, handle) = Job::with_handle(is_cancelled);
    let job = job.around(|body| {
        CancelToken::current().cancel();
        body.run();
    });
    job.run();
    assert_matches!(handle.join(), Ok(true));
}

#[test]
fn a_wrapper_that_skips_the_body_discards_the_task() {
    on_every_executor!(|| {
        let pool: Pool = builder!(1)
            .decorate(|job: Job| job.around(|_| ()))
            .build()
            .unwrap();
        let probe = Probe::new();
        pool.execute(probe.task()).unwrap();
        assert_matches!(
            pool.submit(probe.task()).unwrap().join(),
            Err(TaskError::Discarded)
        );
        assert_matches!(
            pool.invoke_all([probe.task()])[..],
            [Err(TaskError::Discarded)]
        );
        close_and_audit(&pool);
        probe.assert_dropped_unrun(3);
        assert_eq!(pool.stats().discarded, 3);
    });
}

#[test]
fn a_panic_in_body_or_wrapper_is_the_tasks_even_if_a_wrapper_catches_it() {
    fn catching(job: Job) -> Job {
        job.around(|body| _ = catch_unwind(AssertUnwindSafe(|| body.run())))
    }
    struct Case(fn(), fn(Job) -> Job);
    const CASES: [Case; 5] = [
        Case(boom, copy_request),
        Case(boom, catching),
        Case(|| (), |job| job.around(|_| boom())),
        Case(|| (), |job| catching(job.around(|_| boom()))),
        Case(
            || (),
            |job| {
                job.around(|body| {
                    body.run();
                    boom();
                })
            },
        ),
    ];
    on_every_executor!(|| {
        for Case(task, wrap) in CASES {
            let heard = Log::new();
            let hear =
                with!(heard => move |panic: &Panic| heard.push(panic.message() == Some("boom")));
            let pool: Pool = builder!(1).decorate(wrap).on_panic(hear).build().unwrap();
            let joined = pool.submit(task).unwrap().join();
            assert_matches!(joined, Err(TaskError::Panicked(ref panic)) if panic.message() == Some("boom"));
            pool.execute(task).unwrap();
            pool.close();
            assert_eq!(heard.events(), [true, true]);
            assert_eq!(
                (pool.stats().panicked, pool.stats().largest_threads),
                (2, 1)
            );
        }
    });
}

/// A decorator that copies the request id, and counts its calls.
fn counted(calls: &Counter) -> impl Fn(Job) -> Job + Send + Sync + use<> {
    with!(calls => move |job| {
        calls.add();
        copy_request(job)
    })
}

#[test]
fn every_kind_of_submission_is_decorated_once_on_the_submitting_thread() {
    on_every_executor!(|| {
        let calls = Counter::new();
        let pool: Pool = builder!(1).decorate(counted(&calls)).build().unwrap();
        let routes: [&dyn Executor; 3] = [&pool, &pool.spawner(), &forwarding(&pool)];
        for executor in routes {
            let (seen, before) = (Log::new(), calls.get());
            let note = || with!(seen => move || seen.push(request()));
            let attempt = || Ok::<_, ()>(request());
            with_request(7, || {
                executor.execute(note()).unwrap();
                executor.try_execute(note()).unwrap();
                executor.execute_all([note()]).unwrap();
                executor.task().priority(1).submit(note()).unwrap();
                block_on(executor.submit_async(note())).unwrap();
                executor.scope(|scope| scope.execute(note())).unwrap();
                executor.invoke_all_timeout([note()], HOUR);
                seen.push(executor.invoke_any([attempt]).unwrap());
                seen.push(executor.try_invoke_all([attempt]).unwrap()[0]);
                seen.push(executor.map([()], 1, |()| request()).flatten().sum());
                let service = CompletionService::new(executor);
                service.submit(note()).unwrap();
                assert_eq!(service.flatten().count(), 1);
            });
            assert!(pool.wait_idle(FOR_EVER));
            assert_eq!((seen.events(), calls.get() - before), (vec![7; 11], 11));
        }
    });
}

#[test]
fn a_submission_that_waits_for_room_is_decorated_once_at_the_call() {
    watchdog(|| {
        let calls = Counter::new();
        let pool = tiny()
            .policy(Block::forever())
            .decorate(counted(&calls))
            .build()
            .unwrap();
        let full = saturate(&pool);
        let waiter = Polled::pending(with_request(7, || pool.submit_async(request)));
        thread::scope(|scope| {
            let blocked = scope.spawn(|| with_request(8, || pool.submit(request)));
            calls.wait_for(4);
            drop(full);
            assert_eq!(waiter.finish().unwrap().join().unwrap(), 7);
            assert_eq!(blocked.join().unwrap().unwrap().join().unwrap(), 8);
        });
        assert_eq!(calls.get(), 4);
    });
}

#[test]
fn a_continuation_is_decorated_when_it_is_attached() {
    on_every_executor!(|| {
        let calls = Counter::new();
        let pool: Pool = builder!(1).decorate(counted(&calls)).build().unwrap();
        let (promise, value) = TaskHandle::promise();
        let next = with_request(7, || value.then_on(pool.spawner(), |()| request()));
        with_request(8, || promise.complete(Ok(())));
        assert_eq!((next.join().unwrap(), calls.get()), (7, 1));
    });
}

#[test]
fn a_timer_is_decorated_when_it_is_set() {
    let calls = Counter::new();
    with_rig(threads(1).decorate(counted(&calls)), move |rig| {
        let first = with_request(7, || rig.schedule(HOUR, request).unwrap());
        let second = with_request(8, || rig.submit_after(HOUR, request).unwrap());
        rig.advance(HOUR);
        assert_eq!((first.join().unwrap(), second.join().unwrap()), (7, 8));
        assert_eq!(calls.get(), 2);
    });
}

#[test]
fn a_series_decorates_each_run_from_inside_the_run_before() {
    let next_request = |job| with_request(request() + 1, || copy_request(job));
    with_rig(threads(2).decorate(next_request), |rig| {
        let (rate, delay, second) = (Log::new(), Log::new(), seconds(1));
        let note = |log: &Log<u32>| with!(log => move || log.push(request()));
        with_request(10, || {
            rig.schedule_at_fixed_rate(second, second, note(&rate))
        })
        .unwrap();
        with_request(20, || {
            rig.schedule_with_fixed_delay(second, second, note(&delay))
        })
        .unwrap();
        rig.tick_until(3);
        assert_eq!(
            [rate.events(), delay.events()],
            [[11, 12, 13], [21, 22, 23]]
        );
    });
}

#[test]
fn a_panicking_decorator_leaves_the_pool_as_it_was() {
    on_every_executor!(|| {
        let fragile = |job: Job| if job.tag() == 1 { fail("boom") } else { job };
        let pool: Pool = builder!(1).decorate(fragile).build().unwrap();
        assert_eq!(failure_of(|| pool.task().tag(1).submit(|| ())), "boom");
        assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
        close_and_audit(&pool);
    });
}
