//! A worker's life: its name, its hooks, and when it leaves.

use std::cell::Cell;

use workcrew::{Executors, Outcome};
use workcrew_testkit::prelude::*;

#[test]
fn the_first_thread_leaves_if_it_is_the_one_that_idles() {
    watchdog(|| {
        let stopped = Log::new();
        let log = stopped.clone();
        let builder = hand_off(1, 2).name("w").keep_alive(MOMENT);
        let builder = builder.on_thread_stop(move || log.push(thread_name()));
        let pool = builder.build().unwrap();
        let (first, second) = (Gate::holding(&pool, 1), Gate::holding(&pool, 1));
        first.open();
        wait_until("a thread leaves", || !stopped.events().is_empty());
        second.open();
        assert!(pool.wait_idle(FOR_EVER));
        linger();
        assert_eq!(pool.submit(thread_name).unwrap().join().unwrap(), "w-2");
        assert_eq!(stopped.events(), ["w-1"]);
    });
}

#[test]
fn a_worker_leaves_only_after_an_unbroken_keep_alive() {
    thread_local!(static LAST_TASK: Cell<Option<Instant>> = const { Cell::new(None) });
    watchdog(|| {
        let (keep_alive, idled) = (MOMENT * 3, Log::new());
        let log = idled.clone();
        let note_idleness = move || {
            LAST_TASK
                .get()
                .into_iter()
                .for_each(|t| log.push(t.elapsed()))
        };
        let builder = sized(0, 1).keep_alive(keep_alive);
        let pool = builder.on_thread_stop(note_idleness).build().unwrap();
        for _ in 0..4 {
            let task = || {
                LAST_TASK.set(Some(Instant::now()));
                // A stray unpark is no time-out.
                thread::current().unpark();
            };
            pool.submit(task).unwrap().join().unwrap();
            linger();
        }
        wait_until("the worker leaves", || pool.stats().threads == 0);
        pool.close();
        assert!(idled.sorted()[0] >= keep_alive, "{:?}", idled.events());
    });
}

#[test]
fn workers_that_time_out_together_stop_at_core() {
    watchdog(|| {
        let stops = Counter::new();
        let builder = hand_off(3, 16).keep_alive(MOMENT / 4);
        let pool = builder.on_thread_stop(counting(&stops)).build().unwrap();
        for round in 1..=3 {
            warm_up(&pool);
            stops.wait_for(13 * round);
            linger();
            assert_eq!((pool.stats().threads, stops.get()), (3, 13 * round));
        }
    });
}

#[test]
fn a_trickle_of_tasks_lets_the_spare_workers_expire() {
    watchdog(|| {
        for builder in [hand_off(1, 4), Queue::Array.pool(1, 4, 1)] {
            // Taking turns, each worker would get a task several times per keep-alive.
            let pool = builder.keep_alive(MOMENT * 8).build().unwrap();
            warm_up(&pool);
            wait_until("the spare workers leave", || {
                pool.submit(|| ()).unwrap().join().unwrap();
                thread::sleep(MOMENT / 4);
                pool.stats().threads == 1
            });
        }
    });
}

#[test]
fn a_task_that_parks_and_unparks_its_thread_loses_no_wake_up() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        for round in 0..100 {
            let worker = pool.submit(move || {
                thread::park_timeout(Duration::ZERO);
                (round, thread::current())
            });
            let (echo, worker) = worker.unwrap().join().unwrap();
            assert_eq!(echo, round);
            worker.unpark();
        }
    });
}

#[test]
fn prestart_starts_only_the_missing_core_threads() {
    watchdog(|| {
        let pool = Queue::Linked.pool(3, 6, 1).build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(
            race(3, |_| pool.prestart_core_threads())
                .iter()
                .sum::<usize>(),
            2
        );
        assert_eq!((pool.prestart_core_threads(), pool.stats().threads), (0, 3));
        pool.close();
        assert_eq!((pool.prestart_core_threads(), pool.stats().threads), (0, 0));
    });
}

#[test]
fn threads_are_numbered_after_the_pools_name() {
    on_every_executor!(|| {
        let names = Log::new();
        let log = names.clone();
        let builder = builder!(2).name("search");
        let builder = builder.on_thread_start(move || log.push(thread_name()));
        run_together(&builder.build().unwrap(), 2);
        assert_eq!(names.sorted(), ["search-1", "search-2"]);
    });
}

#[test]
fn unnamed_pools_get_a_number_each() {
    watchdog(|| {
        let numbers = [(); 2].map(|()| {
            let pool = Executors::fixed(1).unwrap();
            let name = pool.submit(thread_name).unwrap().join().unwrap();
            let number = name.strip_prefix("pool-").unwrap();
            number
                .strip_suffix("-thread-1")
                .unwrap()
                .parse::<u64>()
                .unwrap()
        });
        assert_ne!(numbers[0], numbers[1]);
    });
}

#[test]
fn the_stack_size_reaches_the_thread() {
    fn descend(frames: usize) -> usize {
        let frame = std::hint::black_box([1_u8; 1 << 16]);
        let below = if frames > 1 { descend(frames - 1) } else { 0 };
        below + usize::from(std::hint::black_box(&frame)[0])
    }
    on_every_executor!(|| {
        // At least 3 MiB, where a default stack has 2.
        let pool = builder!(1).stack_size(32 << 20).build().unwrap();
        assert_eq!(pool.submit(|| descend(48)).unwrap().join().unwrap(), 48);
    });
}

#[test]
fn the_factory_can_rename_the_thread_and_wrap_its_work() {
    on_every_executor!(|| {
        let log = Log::new();
        let shared = log.clone();
        let builder = builder!(1).thread_factory(move |thread, work| {
            let log = shared.clone();
            thread.name("custom".into()).spawn(move || {
                log.push("set up");
                work();
                linger();
                log.push("torn down");
            })
        });
        let pool = builder.build().unwrap();
        assert_eq!(pool.submit(thread_name).unwrap().join().unwrap(), "custom");
        pool.close();
        assert_eq!(log.events(), ["set up", "torn down"]);
    });
}

#[test]
fn hooks_run_in_order_on_the_worker() {
    on_every_executor!(|| {
        let log = Log::new();
        let note = |event: &'static str| {
            let log = log.clone();
            move || log.push(format!("{event} on {}", thread_name()))
        };
        let (before, after) = (note("before"), note("after"));
        let builder = builder!(1)
            .name("w")
            .on_thread_start(note("start"))
            .before_execute(move |_| before())
            .after_execute(move |_, _| after())
            .on_thread_stop(note("stop"))
            .on_terminated(log.recorder("terminated".to_owned()));
        let pool = builder.build().unwrap();
        pool.execute(note("task")).unwrap();
        pool.close();
        let on_worker = ["start", "before", "task", "after", "stop"].map(|e| format!("{e} on w-1"));
        assert_eq!(log.events()[..5], on_worker);
        assert_eq!(log.events()[5..], ["terminated"]);
    });
}

#[test]
fn hooks_learn_the_tasks_settings_outcome_and_timing() {
    on_every_executor!(|| {
        let (outcomes, timings) = (Log::new(), Log::new());
        let (outcome_log, timing_log) = (outcomes.clone(), timings.clone());
        let builder = builder!(1).after_execute(move |task, outcome| {
            outcome_log.push((task.tag(), task.priority(), outcome));
            if task.tag() == 1 {
                timing_log.push(task.queue_wait());
                timing_log.push(task.run_time().unwrap());
            }
        });
        let pool = builder.build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let slow = pool.task().tag(1).priority(-4).submit(linger).unwrap();
        linger();
        gate.open();
        slow.join().unwrap();
        pool.task().tag(2).submit(boom).unwrap().join().unwrap_err();
        pool.task().tag(3).execute(boom).unwrap();
        pool.close();
        let expected = [
            (0, 0, Outcome::Completed),
            (1, -4, Outcome::Completed),
            (2, 0, Outcome::Panicked),
            (3, 0, Outcome::Panicked),
        ];
        assert_eq!(outcomes.events(), expected);
        assert!(timings.sorted()[0] >= MOMENT);
    });
}

#[test]
fn a_closure_of_any_size_has_its_queue_wait_in_a_pool_and_through_a_lane() {
    on_every_executor!(|| {
        let waits = Log::new();
        let hook = with!(waits => move |task: &workcrew::TaskInfo| waits.push(task.queue_wait()));
        let pool = builder!(1).before_execute(hook).build().unwrap();
        let lane = workcrew::Lane::serial(pool.spawner());
        let (start, gate) = (Instant::now(), Gate::holding(&pool, 1));
        for executor in [&pool as &dyn workcrew::Executor, &lane] {
            executor.execute(|| ()).unwrap();
            executor.execute(owning([1usize; 3])).unwrap();
            executor.execute(owning([1usize; 9])).unwrap();
            executor.task().priority(1).execute(|| ()).unwrap();
        }
        linger();
        gate.open();
        pool.close();
        let (waits, possible) = (waits.events(), MOMENT..=start.elapsed());
        assert!(
            waits.len() == 9 && waits[1..].iter().all(|it| possible.contains(it)),
            "{waits:?}"
        );
    });
}
