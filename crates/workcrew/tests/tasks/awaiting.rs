//! Awaiting handles and termination.

use std::task::{Context, Poll, Wake, Waker};

use futures::future::join_all;
use futures::poll;

use workcrew_testkit::prelude::*;

#[test]
fn awaiting_a_handle_gives_every_kind_of_ending() {
    on_each_runtime(|| async {
        let pool = Executors::single();
        let busy = occupy(&pool);
        let mut value = pool.submit(|| 7).unwrap();
        let mut panicked = pool.submit(|| fail("body")).unwrap();
        let mut cancelled = pool.submit(|| 8).unwrap();
        let (job, mut discarded) = Job::with_handle(|| 9);
        for handle in [&mut value, &mut panicked, &mut cancelled, &mut discarded] {
            assert!(poll!(handle).is_pending());
        }
        cancelled.cancel();
        pool.execute(move || drop(job)).unwrap();
        drop(busy);
        assert_matches!(discarded.await, Err(TaskError::Discarded));
        assert_matches!(value.await, Ok(7));
        assert_matches!(panicked.await, Err(TaskError::Panicked(_)));
        assert_matches!(cancelled.await, Err(TaskError::Cancelled));
    });
}

#[test]
fn many_handles_racing_their_tasks_all_wake() {
    on_each_runtime(|| async {
        let pool = Executors::fixed(2).unwrap();
        let handles = (0..200).map(|n| pool.submit(move || n).unwrap());
        let results = join_all(handles).await.into_iter().map(Result::unwrap);
        assert!(results.eq(0..200));
    });
}

#[test]
fn a_handle_wakes_only_the_waker_it_was_last_polled_with() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let mut handle = pool.submit(|| 7).unwrap();
        let (earlier, later) = (Poller::new(), Poller::new());
        assert!(earlier.poll(&mut handle).is_pending());
        assert!(later.poll(&mut handle).is_pending());
        assert_eq!(earlier.wakers_held(), 0);
        drop(busy);
        later.wake_ups().wait_for(1);
        assert_matches!(later.poll(&mut handle), Poll::Ready(Ok(7)));
        assert_eq!(earlier.wake_ups().get(), 0);
    });
}

#[test]
fn cancelling_wakes_an_awaited_handle() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let (mut handle, poller) = (pool.submit(|| ()).unwrap(), Poller::new());
        assert!(poller.poll(&mut handle).is_pending());
        handle.cancel();
        assert_eq!(poller.wake_ups().get(), 1);
    });
}

#[test]
fn a_polled_handle_can_still_be_joined() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let mut handle = pool.submit(|| 7).unwrap();
        assert!(Poller::new().poll(&mut handle).is_pending());
        drop(busy);
        assert_eq!(handle.join().unwrap(), 7);
    });
}

#[test]
fn a_waker_that_panics_costs_neither_the_result_nor_the_worker() {
    struct Panicking;
    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            fail("waker")
        }
    }
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let mut handle = pool.submit(|| thread::current().id()).unwrap();
        let waker = Waker::from(Arc::new(Panicking));
        let polled = std::pin::Pin::new(&mut handle).poll(&mut Context::from_waker(&waker));
        assert!(polled.is_pending());
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(
            handle.join().unwrap(),
            on_worker(&pool, |_| thread::current().id())
        );
    });
}

#[test]
fn a_handle_dropped_at_any_point_of_an_await_leaves_its_task_to_run() {
    on_each_runtime(|| async {
        let pool = Executors::single();
        let (busy, probe) = (occupy(&pool), Probe::new());
        let [unpolled, mut pending, mut woken] =
            [(); 3].map(|()| pool.submit(probe.task()).unwrap());
        assert!(poll!(&mut pending).is_pending());
        assert!(poll!(&mut woken).is_pending());
        drop([unpolled, pending]);
        drop(busy);
        pool.submit(|| ()).unwrap().await.unwrap();
        drop(woken);
        assert_eq!(probe.runs(), 3);
    });
}

#[test]
fn a_dropped_await_cancels_its_task_when_asked_to() {
    on_each_runtime(|| async {
        let pool = Executors::single();
        let (_busy, probe) = (occupy(&pool), Probe::new());
        let mut request = Box::pin(async { pool.submit(probe.task())?.cancel_on_drop().await });
        assert!(poll!(&mut request).is_pending());
        drop(request);
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_tokio_time_out_signals_the_task_it_gave_up_on() {
    watchdog(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        runtime.unwrap().block_on(async {
            let (pool, started) = (Executors::single(), Latch::new());
            let handle = pool.submit(with!(started => move || {
                started.open();
                wait_for_cancel();
            }));
            started.wait();
            tokio::time::timeout(MOMENT, handle.unwrap().cancel_on_drop())
                .await
                .unwrap_err();
            pool.shutdown();
            pool.terminated().await;
            assert_eq!(pool.stats().completed, 1);
        });
    });
}

#[test]
fn termination_is_awaited_without_blocking_the_runtime() {
    on_each_runtime(|| async {
        let hook_ran = Latch::new();
        let hook = with!(hook_ran => move || {
            linger();
            hook_ran.open();
        });
        let pool = ThreadPoolExecutor::builder()
            .on_terminated(hook)
            .build()
            .unwrap();
        let busy = occupy(&pool);
        // The second future runs on the same thread, and only if the first gives way.
        futures::join!(pool.terminated(), async {
            pool.shutdown();
            drop(busy);
        });
        assert!(hook_ran.is_open());
        assert!(pool.is_terminated());
    });
}

#[test]
fn termination_is_pending_until_shutdown_and_the_last_task_and_then_wakes_all() {
    on_each_executor(1, |pool| {
        let pollers = [Poller::new(), Poller::new()];
        let mut waits = [pool.terminated(), pool.terminated()];
        assert!(pollers[0].poll(&mut waits[0]).is_pending());
        let busy = occupy(&pool);
        pool.shutdown();
        assert!(pollers[1].poll(&mut waits[1]).is_pending());
        drop(busy);
        for (poller, wait) in pollers.iter().zip(waits) {
            poller.wake_ups().wait_for(1);
            futures::executor::block_on(wait);
        }
        assert!(Poller::new().poll(&mut pool.terminated()).is_ready());
    });
}

#[test]
fn a_pool_that_never_started_a_thread_wakes_its_waiter_on_shutdown() {
    on_each_executor(1, |pool| {
        let (poller, mut wait) = (Poller::new(), pool.terminated());
        assert!(poller.poll(&mut wait).is_pending());
        pool.shutdown();
        poller.wake_ups().wait_for(1);
        futures::executor::block_on(wait);
    });
}

#[test]
fn abandoned_waits_for_termination_leave_no_wakers_behind() {
    on_each_executor(1, |pool| {
        let poller = Poller::new();
        for _ in 0..10 {
            let mut wait = pool.terminated();
            assert!(poller.poll(&mut wait).is_pending());
            assert!(poller.poll(&mut wait).is_pending());
        }
        assert_eq!(poller.wakers_held(), 0);
    });
}

#[test]
fn a_wait_for_termination_dropped_at_any_point_does_not_disturb_another() {
    on_each_runtime(|| async {
        let pool = Executors::single();
        let busy = occupy(&pool);
        let [unpolled, mut pending, mut woken, mut kept] =
            [(); 4].map(|()| Box::pin(pool.terminated()));
        for wait in [&mut pending, &mut woken, &mut kept] {
            assert!(poll!(wait).is_pending());
        }
        drop([unpolled, pending]);
        pool.shutdown();
        drop(busy);
        kept.await;
        drop(woken);
        assert!(pool.is_terminated());
    });
}
