//! `CompletionService`.

use workcrew::CompletionService;
use workcrew_testkit::prelude::*;

#[test]
fn results_come_in_the_order_their_tasks_finished() {
    watchdog(|| {
        let keeper = Keeper::new();
        let service = CompletionService::new(&keeper);
        (0..3).for_each(|n| service.submit(move || n).unwrap());
        let [first, second, third] = keeper.take().try_into().unwrap();
        second.run();
        third.run();
        first.run();
        assert_matches!(Vec::from_iter(service)[..], [Ok(1), Ok(2), Ok(0)]);
    });
}

#[test]
fn a_finished_result_does_not_wait_for_an_earlier_task() {
    on_each_executor(2, |pool| {
        let (mut service, release) = (CompletionService::new(&pool), Latch::new());
        let slow = with!(release => move || {
            release.wait();
            "slow"
        });
        service.submit(slow).unwrap();
        service.submit(|| "quick").unwrap();
        assert_eq!(service.pending(), 2);
        assert_matches!(service.next(), Some(Ok("quick")));
        assert_eq!(service.pending(), 1);
        release.open();
        assert_matches!(service.next(), Some(Ok("slow")));
        assert_eq!(service.pending(), 0);
    });
}

#[test]
fn iteration_ends_when_nothing_is_pending_and_resumes_with_more() {
    on_each_executor(1, |pool| {
        let mut service = CompletionService::new(&pool);
        for n in 0..2 {
            assert!(service.next().is_none());
            service.submit(move || n).unwrap();
            assert_eq!(service.next().unwrap().unwrap(), n);
        }
    });
}

#[test]
fn tasks_submitted_while_iterating_are_waited_for() {
    on_each_executor(2, |pool| {
        let service = CompletionService::new(&pool);
        service.submit(|| 4).unwrap();
        let mut nodes = 0;
        for height in &service {
            nodes += 1;
            if let height @ 1.. = height.unwrap() {
                (0..2).for_each(|_| service.submit(move || height - 1).unwrap());
            }
        }
        assert_eq!(nodes, 31);
    });
}

#[test]
fn a_task_that_panics_or_is_thrown_away_still_gives_a_result() {
    on_each_executor(1, |pool| {
        let mut service = CompletionService::new(&pool);
        service.submit(|| fail("body")).unwrap();
        assert_matches!(service.next(), Some(Err(TaskError::Panicked(_))));

        let _busy = occupy(&pool);
        service.submit(|| ()).unwrap();
        pool.shutdown_now();
        assert_matches!(service.next(), Some(Err(TaskError::Discarded)));
        assert!(service.next().is_none());
    });
}

#[test]
fn a_refused_task_is_handed_back_and_is_never_pending() {
    on_each_executor(1, |pool| {
        pool.shutdown();
        let (mut service, probe) = (CompletionService::new(&pool), Probe::new());
        let refused = service.submit(probe.task()).unwrap_err();
        assert_eq!(service.pending(), 0);
        assert!(service.next().is_none());
        refused.into_task().run();
        assert_eq!(probe.runs(), 1);
        assert_eq!(service.pending(), 0);
        assert!(service.next().is_none());
    });
}

#[test]
fn a_worker_of_another_pool_does_not_use_up_a_tasks_chance_to_run_in_place() {
    watchdog(|| {
        let (pool, other) = (Arc::new(Executors::single()), Arc::new(Executors::single()));
        let outer = pool.submit(with!(pool => move || {
            let service = CompletionService::new(&*pool);
            service.submit(|| 7).unwrap();
            other.scope(|scope| {
                let stranger = scope.submit(|| (&service).next()).unwrap();
                assert!(!stranger.wait_timeout(10 * MOMENT));
                (&service).next().or(stranger.join().unwrap())
            })
        }));
        assert_eq!(outer.unwrap().join().unwrap().unwrap().unwrap(), 7);
    });
}
