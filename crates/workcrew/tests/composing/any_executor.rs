//! Every way to submit works on every executor, and through every kind of reference to one.

use futures::executor::block_on;
use workcrew::policy::{Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy};
use workcrew::{CompletionService, Executor, Failure};
use workcrew_testkit::prelude::*;

/// Submits in each way that skips the policy, a task that adds to `runs`.
fn try_each_way(
    executor: &dyn Executor,
    runs: &Counter,
) -> [Result<(), workcrew::Rejected<Job>>; 4] {
    [
        executor.try_execute(counting(runs)),
        executor.try_submit(counting(runs)).map(drop),
        executor.task().priority(1).try_execute(counting(runs)),
        executor
            .task()
            .priority(1)
            .try_submit(counting(runs))
            .map(drop),
    ]
}

#[test]
fn try_and_async_submissions_run_on_every_executor_until_it_shuts_down() {
    on_each_route(1, |executor, pool| {
        let runs = Counter::new();
        let submit_async = || {
            [
                block_on(executor.submit_async(counting(&runs))).map(drop),
                block_on(executor.task().tag(1).submit_async(counting(&runs))).map(drop),
            ]
        };
        let each_way = || {
            try_each_way(&**executor, &runs)
                .into_iter()
                .chain(submit_async())
        };
        each_way().for_each(Result::unwrap);
        pool.close();
        assert_eq!(runs.get(), 6);
        for refused in each_way().map(Result::unwrap_err) {
            assert_eq!(refused.reason(), RejectReason::Shutdown);
            refused.into_task().run();
        }
        assert_eq!(runs.get(), 12);
    });
}

#[test]
fn try_skips_the_policy_even_through_a_wrapper() {
    let policies: [Box<dyn RejectionPolicy<Job>>; 4] = [
        Box::new(Block::forever()),
        Box::new(CallerRuns),
        Box::new(Discard),
        Box::new(DiscardOldest),
    ];
    watchdog(|| {
        for policy in policies {
            let (pool, runs) = (Arc::new(tiny_pool_with(policy)), Counter::new());
            let _full = saturate(&pool);
            let wrapping = FnExecutor(|job: Job| pool.execute_job(job.around(|body| body.run())));
            let routes: [&dyn Executor; 4] =
                [&pool, &pool.spawner(), &forwarding(&pool), &wrapping];
            for attempt in routes
                .into_iter()
                .flat_map(|route| try_each_way(route, &runs))
            {
                assert_eq!(refusal(attempt), RejectReason::Saturated);
            }
            assert_eq!((runs.get(), pool.stats().discarded), (0, 0));
        }
    });
}

#[test]
fn a_job_that_try_handed_back_meets_the_policy_when_it_is_submitted_again() {
    watchdog(|| {
        let (pool, runs) = (tiny_pool_with(CallerRuns), Counter::new());
        let _full = saturate(&pool);
        for refused in try_each_way(&forwarding(&pool), &runs) {
            pool.execute_job(refused.unwrap_err().into_task()).unwrap();
        }
        assert_eq!(runs.get(), 4);
    });
}

#[test]
fn a_task_that_try_submitted_submits_under_the_policy_itself() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let (_full, spawner) = (saturate(&pool), pool.spawner());
        let inline = Executors::inline();
        let inner = inline.try_submit(move || spawner.execute(|| ()).is_ok());
        assert!(inner.unwrap().join().unwrap());
    });
}

#[test]
fn submit_async_waits_for_room_through_arc_box_and_dyn() {
    watchdog(|| {
        let pool = Arc::new(tiny_pool_with(Discard));
        let (full, boxed) = (
            saturate(&pool),
            Box::new(pool.spawner()) as Box<dyn Executor>,
        );
        let waiters = [
            pool.submit_async(|| 7),
            boxed.submit_async(|| 7),
            (&*pool as &dyn Executor).submit_async(|| 7),
            boxed.task().start_within(HOUR).submit_async(|| 7),
        ];
        drop(boxed);
        let waiters = waiters.map(Polled::pending);
        drop(full);
        for waiter in waiters {
            assert_eq!(waiter.finish().unwrap().join().unwrap(), 7);
        }
    });
}

#[test]
fn on_a_foreign_executor_submit_async_submits_at_the_call() {
    let (keeper, runs) = (Keeper::new(), Counter::new());
    let unpolled = keeper.submit_async(counting(&runs));
    keeper.run_all();
    assert_eq!(runs.get(), 1);
    assert!(block_on(unpolled).unwrap().is_finished());
}

#[test]
fn a_name_reaches_the_job_and_the_hooks() {
    let job = Job::builder().priority(5).tag(9).name("x").build(|| ());
    assert_eq!((job.priority(), job.tag(), job.name()), (5, 9, "x"));
    assert_matches!(Job::new(|| ()).name(), name if name.ends_with("the_hooks::{{closure}}"));

    on_every_executor!(|| {
        let names = Log::new();
        let hook =
            with!(names => move |task: &workcrew::TaskInfo| names.push(task.name().to_owned()));
        let pool: Pool = builder!(1).before_execute(hook).build().unwrap();
        pool.task().name("GET /").execute(|| ()).unwrap();
        pool.task()
            .name(format!("GET /{}", 7))
            .submit(|| ())
            .unwrap();
        pool.close();
        assert_eq!(names.events(), ["GET /", "GET /7"]);
    });
}

#[test]
fn a_built_job_has_the_options_of_a_task() {
    on_each_executor(1, |pool| {
        let parent = CancelToken::new();
        let (late, expired) = Job::builder().start_within(NOW).build_with_handle(|| ());
        let (slow, limited) = Job::builder()
            .run_within(MOMENT)
            .build_with_handle(wait_for_cancel);
        let (child, cancelled) = Job::builder().token(&parent).build_with_handle(|| ());
        assert!(!child.is_cancelled());
        parent.cancel();
        assert!(child.is_cancelled());
        for job in [late, slow, child] {
            pool.execute_job(job).unwrap();
        }
        assert_matches!(expired.join(), Err(TaskError::Expired));
        assert_matches!(limited.join(), Ok(()));
        assert_matches!(cancelled.join(), Err(TaskError::Cancelled));
    });
}

#[test]
fn execute_all_runs_everything_from_outside_and_from_a_worker() {
    on_each_route(2, |executor, pool| {
        let runs = Counter::new();
        executor.execute_all(vec![counting(&runs); 1000]).unwrap();
        executor.execute_all(Vec::<fn()>::new()).unwrap();
        let tasks = vec![counting(&runs); 1000];
        on_worker(executor, |executor| executor.execute_all(tasks).unwrap());
        pool.close();
        assert_eq!((runs.get(), pool.stats().completed), (2000, 2001));
        assert_eq!(
            refusal(executor.execute_all([|| ()])),
            RejectReason::Shutdown
        );
    });
}

#[test]
fn execute_all_stops_at_the_first_refusal_and_hands_that_task_back() {
    on_each_bounded_queue(3, |pool| {
        let (busy, log) = (occupy(pool), Log::new());
        let mut tasks = (0..100).map(|index| log.recorder(index));
        let refused = pool.execute_all(tasks.by_ref()).unwrap_err();
        assert_eq!(refused.reason(), RejectReason::Saturated);
        refused.into_task().run();
        tasks.next().unwrap()();
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(log.events(), [3, 4, 0, 1, 2]);
        assert_eq!(pool.stats().rejected, 1);
    });
}

#[test]
fn execute_all_asks_the_policy_and_keeps_the_order() {
    watchdog(|| {
        let (pool, log) = (tiny_pool_with(Block::forever()), Log::new());
        pool.execute_all((0..200).map(|index| log.recorder(index)))
            .unwrap();
        pool.close();
        assert_eq!(log.events(), Vec::from_iter(0..200));
    });
}

#[test]
fn execute_all_starts_each_task_without_waiting_for_more_input() {
    on_each_route(2, |executor, _| {
        let runs = Counter::new();
        let slow = (0..20).map(|earlier| {
            runs.wait_for(earlier);
            counting(&runs)
        });
        executor.execute_all(slow).unwrap();
        runs.wait_for(20);
    });
}

#[test]
fn execute_all_gives_tasks_that_need_each_other_a_thread_each() {
    on_each_executor(4, |pool| {
        for _ in 0..10 {
            let gate = Gate::default();
            pool.execute_all([(); 4].map(|()| gate.task())).unwrap();
            gate.started.wait_for(4);
            gate.open();
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

fn sleep_for_ever() -> Result<u8, TaskError> {
    CancelToken::current().sleep(FOR_EVER).map(|()| 0)
}

#[test]
fn a_timed_invoke_any_gives_the_first_success_and_cancels_the_rest() {
    on_each_route(2, |executor, pool| {
        for timeout in [HOUR, FOR_EVER] {
            assert_matches!(
                executor.invoke_any_timeout([sleep_for_ever, || Ok(7)], timeout),
                Ok(7)
            );
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

#[test]
fn a_timed_invoke_any_reports_unfinished_tasks_as_expired() {
    on_each_route(1, |executor, pool| {
        let expire = |executor: &Arc<dyn Executor>| {
            let failed = executor
                .invoke_any_timeout([sleep_for_ever; 2], MOMENT)
                .unwrap_err();
            use {Failure::Task, TaskError::Expired};
            assert_matches!(failed.failures(), [Task(Expired), Task(Expired)]);
        };
        expire(executor);
        on_worker(executor, expire);
        assert!(pool.wait_idle(FOR_EVER));
    });
}

#[test]
fn a_timed_poll_gives_a_result_only_when_there_is_one() {
    on_each_route(1, |executor, _| {
        let (service, gate) = (CompletionService::new(executor), Gate::default());
        assert!(service.poll_timeout(NOW).is_none());
        service.submit(gate.task()).unwrap();
        assert!(service.poll_timeout(MOMENT).is_none());
        assert_eq!(service.pending(), 1);
        gate.open();
        assert_matches!(service.poll_timeout(FOR_EVER), Some(Ok(())));
        assert!(service.poll_timeout(FOR_EVER).is_none());

        on_worker(executor, |executor| {
            let service = CompletionService::new(executor);
            service.submit(|| ()).unwrap();
            assert!(service.poll_timeout(MOMENT).is_none(), "it ran the task");
        });
    });
}
