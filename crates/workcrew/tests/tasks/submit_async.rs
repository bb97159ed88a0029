//! Back-pressure for async code.

use std::task::Poll;

use futures::future::join_all;
use futures::poll;
use workcrew::policy::CallerRuns;
use workcrew::queue::SynchronousQueue;
use workcrew_testkit::prelude::*;

#[test]
fn a_pool_with_room_admits_on_the_first_poll() {
    on_each_bounded_queue(1, |pool| {
        let mut submission = Box::pin(pool.submit_async(|| 7));
        let Poll::Ready(admitted) = Poller::new().poll(&mut submission) else {
            panic!("an idle pool made its submitter wait");
        };
        assert_eq!(admitted.unwrap().join().unwrap(), 7);
    });
}

#[test]
fn a_full_pool_is_awaited_without_asking_the_policy_or_blocking_the_runtime() {
    on_each_runtime(|| async {
        let pool = tiny_pool_with(CallerRuns);
        let (busy, probe) = (saturate(&pool), Probe::new());
        let mut submission = Box::pin(pool.submit_async(probe.task()));
        assert!(poll!(&mut submission).is_pending());
        assert_eq!(probe.runs(), 0);
        drop(busy);
        submission.await.unwrap().await.unwrap();
        assert_eq!(probe.runs(), 1);
        assert_eq!(pool.stats().rejected, 0);
    });
}

#[test]
fn a_crowd_of_submitters_all_get_through_one_slot() {
    on_each_runtime(|| async {
        let pool = &tiny_pool();
        let requests = (0..50).map(|n| async move {
            let handle = pool.submit_async(move || n).await.unwrap();
            let stats = pool.stats();
            assert!(stats.queued <= 2, "{stats:?}");
            handle.await.unwrap()
        });
        assert_eq!(join_all(requests).await, Vec::from_iter(0..50));
    });
}

#[test]
fn a_hand_off_pool_is_awaited_until_its_worker_is_free() {
    on_each_runtime(|| async {
        let builder = ThreadPoolExecutor::builder().core_threads(1);
        let pool = builder.queue(SynchronousQueue::new()).build().unwrap();
        let busy = occupy(&pool);
        let mut submission = Box::pin(pool.submit_async(|| 7));
        assert!(poll!(&mut submission).is_pending());
        drop(busy);
        assert_matches!(submission.await.unwrap().await, Ok(7));
    });
}

#[test]
fn shutdown_wakes_every_waiter_and_hands_its_task_back() {
    on_each_bounded_queue(1, |pool| {
        let (_busy, probe, poller) = (saturate(pool), Probe::new(), Poller::new());
        let mut waiters = [(); 3].map(|()| Box::pin(pool.submit_async(probe.task())));
        assert!(
            waiters
                .iter_mut()
                .all(|waiter| poller.poll(waiter).is_pending())
        );
        pool.shutdown();
        poller.wake_ups().wait_for(3);
        for waiter in waiters {
            let refused = futures::executor::block_on(waiter).unwrap_err();
            assert_eq!(refused.reason(), RejectReason::Shutdown);
            refused.into_task().run();
        }
        assert_eq!(probe.runs(), 3);
    });
}

#[test]
fn growing_the_queue_or_the_pool_wakes_a_waiter() {
    let growths: [fn(&ThreadPoolExecutor); 3] = [
        |pool| pool.set_queue_capacity(2).unwrap(),
        |pool| pool.resize(2, 2).unwrap(),
        |pool| pool.resize(1, 2).unwrap(),
    ];
    watchdog(move || {
        for grow in growths {
            let pool = tiny_pool();
            let (_busy, poller) = (saturate(&pool), Poller::new());
            let mut waiter = Box::pin(pool.submit_async(|| ()));
            assert!(poller.poll(&mut waiter).is_pending());
            grow(&pool);
            poller.wake_ups().wait_for(1);
            futures::executor::block_on(waiter).unwrap();
        }
    });
}

#[test]
fn a_submission_dropped_before_it_is_admitted_never_runs_and_loses_no_slot() {
    on_each_runtime(|| async {
        let (pool, probe) = (tiny_pool(), Probe::new());
        let _busy = occupy(&pool);
        let queued = pool.submit(|| ()).unwrap();
        let [unpolled, mut pending, mut woken] =
            [(); 3].map(|()| Box::pin(pool.submit_async(probe.task())));
        assert!(poll!(&mut pending).is_pending());
        assert!(poll!(&mut woken).is_pending());
        drop([unpolled, pending]);
        queued.cancel();
        drop(woken);

        probe.assert_dropped_unrun(3);
        pool.try_execute(|| ()).unwrap();
        pool.try_execute(|| ()).unwrap_err();
    });
}

#[test]
fn a_waiter_dropped_after_its_wake_up_passes_it_on() {
    on_each_bounded_queue(1, |pool| {
        let _busy = occupy(pool);
        let queued = pool.submit(|| ()).unwrap();
        let pollers = [Poller::new(), Poller::new()];
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(pool.submit_async(|| ())));
        assert!(pollers[0].poll(&mut first).is_pending());
        assert!(pollers[1].poll(&mut second).is_pending());

        queued.cancel();
        pollers[0].wake_ups().wait_for(1);
        drop(first);
        assert_eq!(pollers[0].wakers_held(), 0);
        pollers[1].wake_ups().wait_for(1);
        assert_matches!(pollers[1].poll(&mut second), Poll::Ready(Ok(_)));
    });
}

#[test]
fn a_waiter_that_is_woken_but_never_polled_holds_up_one_slot_at_most() {
    on_each_bounded_queue(3, |pool| {
        let _busy = occupy(pool);
        let queued = [(); 3].map(|()| pool.submit(|| ()).unwrap());
        let (neglected_poller, poller) = (Poller::new(), Poller::new());
        let [mut neglected, mut attended] = [(); 2].map(|()| Box::pin(pool.submit_async(|| ())));
        assert!(neglected_poller.poll(&mut neglected).is_pending());
        assert!(poller.poll(&mut attended).is_pending());

        for handle in queued {
            handle.cancel();
        }
        poller.wake_ups().wait_for(1);
        assert_matches!(poller.poll(&mut attended), Poll::Ready(Ok(_)));
        pool.try_execute(|| ()).unwrap();
    });
}

#[test]
fn a_waiter_is_not_starved_by_later_arrivals() {
    on_each_bounded_queue(1, |pool| {
        let _busy = occupy(pool);
        // The place is kept only for a moment, which an attempt on a busy machine can miss.
        wait_until("the earlier waiter gets the place", || {
            let (queued, poller) = (pool.submit(|| ()).unwrap(), Poller::new());
            let [mut early, mut late] = [(); 2].map(|()| Box::pin(pool.submit_async(|| ())));
            assert!(poller.poll(&mut early).is_pending());
            queued.cancel();
            let polls = [poller.poll(&mut late), poller.poll(&mut early)];
            let admitted = polls.map(|poll| poll.map(|handle| handle.unwrap().cancel()).is_ready());
            admitted == [false, true]
        });
    });
}

#[test]
fn tokio_tasks_aborted_wherever_they_wait_lose_no_capacity() {
    watchdog(|| {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .build();
        let (pool, probe) = (Arc::new(tiny_pool()), Probe::new());
        runtime.unwrap().block_on(async {
            let requests = Vec::from_iter((0..120).map(|_| {
                let (pool, task) = (pool.clone(), probe.task());
                tokio::spawn(async move { pool.submit_async(task).await?.cancel_on_drop().await })
            }));
            for pair in requests.chunks(2) {
                pair[0].abort();
                tokio::task::yield_now().await;
            }
            for outcome in join_all(requests).await.into_iter().skip(1).step_by(2) {
                assert_matches!(outcome, Ok(Ok(())));
            }
        });
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(probe.drops(), 120);
        let _busy = saturate(&pool);
        pool.try_execute(|| ()).unwrap_err();
    });
}
