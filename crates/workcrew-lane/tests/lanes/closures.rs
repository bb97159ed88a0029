//! A closure without a handle stays in its lane until it starts, and must be as reachable as a task.

use workcrew::policy::DiscardOldest;
use workcrew::{CancelReason, Lane};
use workcrew_testkit::prelude::*;

#[test]
fn shutdown_now_returns_the_closures_that_the_pool_was_to_run() {
    for of_pool in [true, false] {
        on_each_executor(1, move |pool| {
            let keys = Lane::builder().build_keyed(pool.dyn_spawner()).unwrap();
            let (busy, log) = (occupy(&pool), Log::new());
            // So many that the places which they leave in the pool are swept.
            (0..200).for_each(|n| keys.key(n).execute(log.recorder(n)).unwrap());
            let jobs = if of_pool {
                pool.shutdown_now()
            } else {
                keys.shutdown_now()
            };
            assert!(keys.await_termination(FOR_EVER));
            assert_eq!((pool.stats().queued, keys.stats().discarded), (0, 200));
            drop(busy);
            pool.close();
            assert!(log.events().is_empty());
            jobs.into_iter().for_each(Job::run);
            assert_eq!(log.events(), Vec::from_iter(0..200));
        });
    }
}

#[test]
fn the_pools_eviction_drops_the_closure_and_passes_its_permit_on() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 1).policy(DiscardOldest).build().unwrap();
        let (lane, busy) = (Lane::serial(pool.spawner()), occupy(&pool));
        let (evicted, next) = (Probe::new(), Probe::new());
        lane.execute(evicted.task()).unwrap();
        lane.execute(next.task()).unwrap();
        pool.execute(|| ()).unwrap();
        evicted.assert_dropped_unrun(1);
        drop(busy);
        lane.close();
        assert_eq!((next.runs(), lane.stats().discarded), (1, 1));
        close_and_audit(&pool);
    });
}

#[test]
fn a_lanes_eviction_takes_a_waiting_closure_before_one_that_is_in_the_pool() {
    on_each_executor(1, |pool| {
        let lane = Lane::builder().limit(2).capacity(2).policy(DiscardOldest);
        let (lane, log) = (lane.build(pool.dyn_spawner()).unwrap(), Log::new());
        let busy = occupy(&pool);
        lane.execute_all([1, 2, 3, 4].map(|n| log.recorder(n)))
            .unwrap();
        drop(busy);
        lane.close();
        assert_eq!(log.sorted(), [1, 2, 4]);
    });
}

#[test]
fn a_lanes_eviction_takes_the_oldest_of_the_least_urgent() {
    on_each_executor(2, |pool| {
        for (priorities, kept) in [
            ([1, 0, 0], [0, 2]),
            ([1, 1, 1], [1, 2]),
            ([0, -1, 0], [0, 2]),
        ] {
            let keys = Lane::builder().limit(2).capacity(2).policy(DiscardOldest);
            let (keys, log) = (keys.build_keyed(pool.dyn_spawner()).unwrap(), Log::new());
            let (lane, gate) = (keys.key(()), Gate::holding(&keys.key(()), 2));
            for (n, priority) in priorities.into_iter().enumerate() {
                lane.task()
                    .priority(priority)
                    .execute(log.recorder(n))
                    .unwrap();
            }
            gate.open();
            keys.close();
            assert_eq!(log.sorted(), kept);
        }
    });
}

#[test]
fn a_lanes_eviction_spares_an_urgent_task_that_is_in_the_pool() {
    on_each_executor(1, |pool| {
        let lane = Lane::builder().capacity(2).policy(DiscardOldest);
        let (lane, log) = (lane.build(pool.dyn_spawner()).unwrap(), Log::new());
        let busy = occupy(&pool);
        lane.task().priority(9).execute(log.recorder(0)).unwrap();
        lane.execute_all([1, 2, 3, 4, 5].map(|n| log.recorder(n)))
            .unwrap();
        drop(busy);
        lane.close();
        assert_eq!(log.sorted(), [0, 4, 5]);
    });
}

#[test]
fn a_running_closure_is_dumped_and_is_signalled_by_its_own_lane_only() {
    on_each_executor(2, |pool| {
        let (started, log) = (Counter::new(), Log::new());
        let lanes = ["first", "second"].map(|name| {
            let lane = Lane::builder()
                .name(name)
                .build(pool.dyn_spawner())
                .unwrap();
            let until_cancelled = with!(started, log => move || {
                let token = CancelToken::current();
                started.add();
                token.sleep(FOR_EVER).unwrap_err();
                log.push((name, token.reason()));
            });
            lane.execute(until_cancelled).unwrap();
            (name, lane)
        });
        started.wait_for(2);
        for (name, lane) in lanes {
            let dump = lane.dump();
            assert_matches!(&dump.running[..], [task] if task.lane() == Some(name) && task.name().contains("is_dumped"));
            assert!(lane.shutdown_now().is_empty() && lane.await_termination(FOR_EVER));
            assert_eq!(
                log.events().pop(),
                Some((name, Some(CancelReason::Shutdown)))
            );
        }
    });
}

#[test]
fn a_token_that_is_first_asked_for_after_the_stop_is_signalled() {
    on_each_executor(1, |pool| {
        let (lane, gate, log) = (Lane::new(pool.dyn_spawner()), Gate::default(), Log::new());
        let ask_late = with!(gate, log => move || {
            gate.pass();
            log.push(is_cancelled());
        });
        lane.execute(ask_late).unwrap();
        gate.started.wait_for(1);
        lane.shutdown_now();
        gate.open();
        lane.close();
        assert_eq!(log.events(), [true]);
    });
}

#[test]
fn a_closure_lends_its_permit_to_the_task_that_it_joins() {
    for threads in [1, 2] {
        on_each_executor(threads, |pool| {
            let (lane, log) = (Lane::serial(pool.dyn_spawner()), Log::new());
            let holder = with!(lane, log => move || {
                lane.execute(log.recorder("later")).unwrap();
                lane.submit(log.recorder("borrower")).unwrap().join().unwrap();
                log.push("holder");
            });
            lane.execute(holder).unwrap();
            assert!(lane.wait_idle(FOR_EVER));
            assert_eq!(log.events(), ["borrower", "holder", "later"]);
        });
    }
}

#[test]
fn the_only_worker_runs_the_closures_that_are_ahead_of_what_it_joins() {
    on_each_executor(1, |pool| {
        let (lane, log) = (Lane::serial(pool.dyn_spawner()), Log::new());
        on_worker(
            &pool,
            with!(log => move |_| {
                lane.execute_all([1, 2].map(|n| log.recorder(n))).unwrap();
                lane.submit(log.recorder(3)).unwrap().join().unwrap();
            }),
        );
        assert_eq!(log.events(), [1, 2, 3]);
    });
}

#[test]
fn a_keys_destructor_may_panic_on_the_worker_that_ends_a_dropped_lane() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Fragile(u8);

    impl Drop for Fragile {
        fn drop(&mut self) {
            assert!(!thread_name().starts_with("fragile"), "dropped on a worker");
        }
    }

    watchdog(|| {
        let pool = sized(1, 1).name("fragile").build().unwrap();
        // The rate keeps the key after its task has ended.
        let keys = Lane::builder().rate(1, HOUR).capacity(9);
        let keys = keys.build_keyed(pool.spawner()).unwrap();
        keys.key(Fragile(1)).submit(|| ()).unwrap().join().unwrap();
        let busy = occupy(&keys.key(Fragile(2)));
        drop((keys, busy));
        assert!(
            pool.submit(thread_name)
                .unwrap()
                .join()
                .unwrap()
                .starts_with("fragile")
        );
        close_and_audit(&pool);
    });
}
