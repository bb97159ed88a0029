//! Waits that could never end are cured, each in the mildest way that works.

use std::sync::mpsc;

use futures::StreamExt;
use futures::executor::block_on;
use workcrew::{CompletionService, Executor, TaskHandle};
use workcrew_testkit::prelude::*;

fn shared<E>(executor: Result<E, workcrew::ConfigError>) -> Arc<E> {
    Arc::new(executor.unwrap())
}

/// Runs `body` on `executor`, and waits for it.
fn call<T: Send + 'static>(
    executor: &impl Executor,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<T, TaskError> {
    executor.submit(body)?.join()
}

#[test]
fn requests_that_call_another_pool_and_back_all_finish_on_the_threads_they_have() {
    watchdog(|| {
        let [a, b] = [(); 2].map(|()| shared(Executors::fixed(4)));
        let request = |n| {
            let there_and_back = with!(a, b => move || call(&b, move || call(&a, move || n))?);
            a.submit(there_and_back).unwrap()
        };
        for (n, handle) in Vec::from_iter((0..100).map(request))
            .into_iter()
            .enumerate()
        {
            assert_eq!(handle.join().unwrap().unwrap(), n);
        }
        assert!(a.stats().largest_threads <= 4 && b.stats().largest_threads <= 4);
    });
}

#[test]
fn a_pipeline_that_returns_to_its_first_pool_finishes() {
    watchdog(|| {
        let [io, cpu] = [(); 2].map(|()| shared(Executors::bounded(4, 100)));
        let written = Counter::new();
        for _ in 0..2000 {
            let compute = with!(io, written => move || io.execute(counting(&written)).unwrap());
            io.execute(with!(cpu => move || cpu.execute(compute).unwrap()))
                .unwrap();
        }
        written.wait_for(2000);
    });
}

#[test]
fn a_waiter_runs_the_task_of_its_pool_that_it_needs() {
    watchdog(|| {
        let (pool, colleague) = (shared(Executors::fixed(2)), Latch::new());
        let (give, take) = mpsc::channel::<TaskHandle<()>>();
        let blocked = with!(colleague => move || {
            colleague.open();
            take.recv().unwrap().join()
        });
        let blocked = pool.submit(blocked).unwrap();
        colleague.wait();
        let started = Latch::new();
        let waiter = with!(pool, started => move || {
            started.open();
            let mut service = CompletionService::new(&*pool);
            service.submit(thread_name).unwrap();
            assert_eq!(service.next().unwrap().unwrap(), thread_name());
        });
        let waiter = pool.submit(waiter).unwrap();
        // The colleague would run an unstarted waiter in place, and leave the other worker free.
        started.wait();
        give.send(waiter).unwrap();
        blocked.join().unwrap().unwrap();
    });
}

#[test]
fn of_two_workers_that_wait_for_room_in_each_others_pool_one_goes_over_capacity() {
    watchdog(|| {
        let pools = [(); 2].map(|()| shared(Executors::bounded(1, 1)));
        let (gate, ran) = (Gate::default(), Counter::new());
        let feeders = [0, 1].map(|own| {
            let other = pools[1 - own].clone();
            let feed = with!(gate, ran => move || {
                gate.pass();
                other.execute(counting(&ran)).unwrap();
            });
            pools[own].submit(feed).unwrap()
        });
        gate.started.wait_for(2);
        pools
            .iter()
            .for_each(|pool| pool.execute(counting(&ran)).unwrap());
        gate.open();
        feeders.into_iter().for_each(|it| it.join().unwrap());
        ran.wait_for(4);
        for stats in pools.map(|pool| pool.stats()) {
            assert_eq!((stats.largest_threads, stats.rejected), (1, 0));
        }
    });
}

#[test]
fn a_stuck_worker_runs_the_task_that_another_waiter_needs() {
    watchdog(|| {
        let [a, b] = [(); 2].map(|()| shared(Executors::fixed(1)));
        on_worker(&a, move |a| {
            let inner = call(&b, with!(a => move || call(&a, thread_name)));
            assert_eq!(inner.unwrap().unwrap(), thread_name());
        });
    });
}

#[test]
fn single_runs_nothing_for_another_waiter_so_the_unstarted_task_fails() {
    watchdog(|| {
        let (single, other) = (Arc::new(Executors::single()), shared(Executors::fixed(1)));
        let probe = Probe::new();
        let task = probe.task();
        let inner = on_worker(&single, move |single| {
            call(&other, with!(single => move || call(&single, task)))
        });
        assert_matches!(inner, Ok(Err(TaskError::Deadlock)));
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_scope_whose_task_can_never_start_panics() {
    watchdog(|| {
        let (single, other) = (Arc::new(Executors::single()), shared(Executors::fixed(1)));
        let scoped = on_worker(&single, move |single| {
            call(
                &other,
                with!(single => move || single.scope(|it| it.execute(|| ()))),
            )
        });
        assert_matches!(scoped, Err(TaskError::Panicked(panic)) if panic.to_string().contains("deadlock"));
    });
}

#[test]
fn of_two_running_tasks_that_join_each_other_one_is_told_and_both_finish() {
    watchdog(|| {
        let (pool, gate, joins) = (Executors::fixed(2).unwrap(), Gate::default(), Log::new());
        let [(to_first, first), (to_second, second)] = [(); 2].map(|()| {
            let (give, take) = mpsc::channel::<TaskHandle<()>>();
            let join_other = with!(gate, joins => move || {
                gate.pass();
                let joined = take.recv().unwrap().join();
                assert_matches!(joined, Ok(()) | Err(TaskError::Deadlock));
                joins.push(joined.is_ok());
            });
            (give, pool.submit(join_other).unwrap())
        });
        gate.started.wait_for(2);
        to_first.send(second).unwrap();
        to_second.send(first).unwrap();
        gate.open();
        pool.close();
        assert_eq!(joins.events(), [false, true]);
    });
}

#[test]
fn a_wait_that_something_outside_can_end_is_left_alone() {
    watchdog(|| {
        let [a, b] = [(); 2].map(|()| shared(Executors::fixed(1)));
        let ((promise, promised), started) = (TaskHandle::promise(), Latch::new());
        let outer = a.submit(with!(started => move || call(&b, move || {
            started.open();
            promised.join()
        })));
        started.wait();
        let queued = a.submit(|| ()).unwrap();
        assert!(!queued.wait_timeout(MOMENT * 10));
        promise.complete(Ok(7));
        assert_matches!(outer.unwrap().join(), Ok(Ok(Ok(7))));
    });
}

#[test]
fn the_longest_time_out_is_an_untimed_wait() {
    watchdog(|| {
        let [a, b] = [(); 2].map(|()| shared(Executors::fixed(1)));
        on_worker(&a, move |a| {
            assert!(a.submit(|| ()).unwrap().wait_timeout(FOR_EVER));
            let service = CompletionService::new(&**a);
            service.submit(|| ()).unwrap();
            assert_matches!(service.poll_timeout(FOR_EVER), Some(Ok(())));
            assert_matches!(a.invoke_all_timeout([|| ()], FOR_EVER)[..], [Ok(())]);
            assert_matches!(a.invoke_any_timeout([|| Ok::<_, ()>(7)], FOR_EVER), Ok(7));

            let back = with!(a => move || assert!(a.submit(|| ()).unwrap().wait_timeout(FOR_EVER)));
            let there = b.submit(back).unwrap();
            assert!(b.wait_idle(FOR_EVER));
            there.join().unwrap();
        });
    });
}

#[test]
fn a_buffered_stream_of_submissions_leaves_room_for_its_consumer() {
    watchdog(|| {
        let pool = Executors::bounded(2, 8).unwrap();
        let submissions = futures::stream::iter(0..200).map(|n| pool.submit_async(move || n));
        let mut handles = submissions.buffered(32);
        block_on(async {
            for expected in 0..200 {
                let n = handles.next().await.unwrap().unwrap().await.unwrap();
                let again = pool.submit_async(move || n).await.unwrap();
                assert_eq!(again.await.unwrap(), expected);
            }
        });
    });
}

#[test]
fn children_that_panic_in_place_spare_their_parent() {
    watchdog(|| {
        let (pool, ran) = (shared(Executors::bounded(1, 100)), Counter::new());
        with!(ran => on_worker(&pool, move |pool| {
            for n in 0..1000 {
                let child = with!(ran => move || if n % 100 == 99 { boom() } else { ran.add() });
                pool.execute(child).unwrap();
            }
        }));
        pool.close();
        let stats = pool.stats();
        assert_eq!((ran.get(), stats.panicked, stats.accepted), (990, 10, 1001));
    });
}

#[test]
fn a_deep_tree_of_tasks_stays_within_the_capacity() {
    fn branch(pool: &Arc<ThreadPoolExecutor>, depth: u32, leaves: &Counter) {
        if depth == 0 {
            return leaves.add();
        }
        for _ in 0..2 {
            let child = with!(pool, leaves => move || branch(&pool, depth - 1, &leaves));
            pool.execute(child).unwrap();
        }
    }
    /// Only one child branches, so that the tree is deep and yet small.
    fn spine(pool: &Arc<ThreadPoolExecutor>, depth: u32, leaves: &Counter) {
        branch(pool, 6, leaves);
        assert!(pool.stats().queued <= 10);
        if depth > 0 {
            let next = with!(pool, leaves => move || spine(&pool, depth - 1, &leaves));
            pool.execute(next).unwrap();
        }
    }
    watchdog(|| {
        let (pool, leaves) = (shared(Executors::bounded(1, 10)), Counter::new());
        with!(leaves => on_worker(&pool, move |pool| spine(pool, 39, &leaves)));
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!((leaves.get(), pool.stats().panicked), (40 << 6, 0));
    });
}

#[cfg(feature = "lane")]
mod through_lanes {
    use workcrew::Lane;

    use super::*;

    #[test]
    fn a_full_pool_runs_nothing_on_top_of_a_permit_that_it_may_need() {
        watchdog(|| {
            let pool = shared(Executors::bounded(1, 1));
            let lane = Arc::new(Lane::serial(pool.spawner()));
            let answer = on_worker(&lane, move |lane| {
                pool.execute(|| ()).unwrap();
                call(&pool, with!(lane => move || call(&lane, || 7)))
            });
            assert_matches!(answer, Ok(Ok(7)));
        });
    }

    #[test]
    fn a_lanes_task_that_floods_its_pool_is_still_bounded() {
        watchdog(|| {
            let pool = shared(Executors::bounded(1, 1));
            let lane = Arc::new(Lane::serial(pool.spawner()));
            let queued = on_worker(&lane, move |_| {
                (0..1000).for_each(|_| pool.execute(|| ()).unwrap());
                pool.stats().queued
            });
            assert!(queued <= 1 + 64, "{queued}");
        });
    }

    #[test]
    fn a_permit_is_lent_through_a_task_that_a_policy_runs_on_its_submitter() {
        watchdog(|| {
            let (pool, full) = (
                Executors::fixed(2).unwrap(),
                shared(Executors::bounded(1, 1)),
            );
            let lane = Arc::new(Lane::serial(pool.spawner()));
            let query = with!(lane, full => move || {
                full.execute(|| ()).unwrap();
                call(&full, move || call(&lane, || 7))
            });
            let result = call(&lane, move || call(&full, query));
            assert_eq!(result.unwrap().unwrap().unwrap().unwrap(), 7);
        });
    }

    #[test]
    fn a_keys_permit_is_lent_through_other_keys_that_share_its_total_limit() {
        watchdog(|| {
            let pool = Executors::fixed(2).unwrap();
            let lanes = Lane::builder().total_limit(1).build_keyed(pool.spawner());
            let lanes = lanes.unwrap();
            for _ in 0..2 {
                let [a, b, c, a_again] = ["a", "b", "c", "a"].map(|key| lanes.key(key));
                let result = call(&a, move || {
                    call(&b, move || call(&c, move || call(&a_again, || 7))?)?
                });
                assert_eq!(result.unwrap().unwrap(), 7);
            }
        });
    }

    #[test]
    fn a_permit_is_lent_to_each_task_of_a_group_in_turn() {
        watchdog(|| {
            let pool = Executors::fixed(3).unwrap();
            let (lane, ran) = (Arc::new(Lane::serial(pool.spawner())), Counter::new());
            with!(ran => on_worker(&lane, move |lane| {
                let group = Lane::new(lane.clone());
                (0..500).for_each(|_| group.execute(counting(&ran)).unwrap());
                assert!(group.wait_idle(FOR_EVER));
            }));
            assert_eq!(ran.get(), 500);
        });
    }
}
