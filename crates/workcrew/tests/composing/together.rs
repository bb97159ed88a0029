//! The features in combination, as an async service uses them.

use workcrew::{CancelReason, Executor, TaskHandle, TaskInfo, WorkerLocal};
use workcrew_testkit::prelude::*;

use crate::request::{copy_request, request, with_request};

#[test]
fn a_decorated_named_and_limited_task_under_a_parent_token_is_one_line() {
    on_each_runtime(|| async {
        let names = Log::new();
        let hook = with!(names => move |task: &TaskInfo| names.push(task.name().to_owned()));
        let pool = tiny()
            .decorate(copy_request)
            .before_execute(hook)
            .build()
            .unwrap();
        let (executor, root): (Arc<dyn Executor>, _) = (pool.dyn_spawner(), CancelToken::new());
        let query = || {
            (
                wait_for_cancel(),
                (request(), CancelToken::current().reason()),
            )
                .1
        };
        let submit = |limit| {
            executor
                .task()
                .name("query")
                .run_within(limit)
                .token(&root)
                .submit_async(query)
        };

        let slow = with_request(1, || submit(MOMENT)).await.unwrap();
        assert_eq!(slow.await.unwrap(), (1, Some(CancelReason::TimedOut)));

        let running = with_request(2, || submit(HOUR)).await.unwrap();
        wait_until("the second query starts", || names.events().len() == 2);
        let queued = submit(HOUR).await.unwrap();
        let waiting = submit(HOUR);
        root.cancel();
        assert_eq!(running.await.unwrap(), (2, Some(CancelReason::Requested)));
        // The worker may reach it between the signals to the two tasks.
        assert_matches!(
            queued.await,
            Err(TaskError::Cancelled) | Ok((0, Some(CancelReason::Requested)))
        );
        assert_matches!(waiting.await.unwrap().await, Err(TaskError::Cancelled));
        assert!(pool.drain_async(HOUR).await.is_empty());
        assert_eq!(names.events()[..2], ["query"; 2]);
    });
}

#[test]
fn a_pipeline_over_two_pools_keeps_each_request_and_drains_cleanly() {
    on_each_runtime(|| async {
        let bounded = |threads| {
            let builder = Queue::Array
                .pool(threads, threads, 2)
                .decorate(copy_request);
            builder
                .policy(workcrew::policy::Block::forever())
                .build()
                .unwrap()
        };
        let (readers, writer, closed) = (bounded(2), bounded(1), Counter::new());
        let connections =
            WorkerLocal::new(with!(closed => move || Ok::<_, ()>(Defer::new(counting(&closed)))));
        let mut responses = Vec::new();
        for id in 1..=100 {
            let read = with_request(id, || readers.submit_async(request))
                .await
                .unwrap();
            let write =
                with!(connections => move |row| connections.with(|_| (row, request())).unwrap());
            responses.push(with_request(id, || read.then_on(writer.spawner(), write)));
        }
        let rows = TaskHandle::all(responses).await.unwrap();
        assert_eq!(rows, Vec::from_iter((1..=100).map(|id| (id, id))));
        readers.idle().await;
        assert!(writer.drain_async(HOUR).await.is_empty());
        assert_eq!((closed.get(), writer.stats().completed), (1, 100));
    });
}

#[test]
fn a_time_limit_reaches_the_batch_that_its_task_waits_for() {
    for threads in [1, 3] {
        on_each_route(threads, |executor, _| {
            let parent = with!(executor => move || {
                let batch = executor.try_invoke_all([|| CancelToken::current().sleep(FOR_EVER); 5]);
                (batch.is_err(), CancelToken::current().reason())
            });
            let parent = executor.task().run_within(MOMENT).submit(parent).unwrap();
            assert_eq!(parent.join().unwrap(), (true, Some(CancelReason::TimedOut)));
        });
    }
}
