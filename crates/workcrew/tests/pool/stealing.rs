//! What is particular to the work-stealing executor: tasks that spawn tasks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use workcrew::{
    CancelOutcome, Executors, Job, MAX_THREADS, RejectReason, TaskError, WorkStealingExecutor,
    WorkStealingSpawner,
};
use workcrew_testkit::prelude::*;

static_assertions::assert_not_impl_any!(WorkStealingExecutor: Clone);
static_assertions::assert_impl_all!(WorkStealingSpawner: Clone, std::fmt::Debug, Send, Sync);

/// Counts the nodes of a binary tree of spawns. A refused child runs in its parent.
fn grow(spawner: &WorkStealingSpawner, nodes: &Arc<AtomicUsize>, depth: u32) {
    nodes.fetch_add(1, Relaxed);
    for _ in 0..depth.min(1) * 2 {
        let (next, nodes) = (spawner.clone(), nodes.clone());
        if let Err(refused) = spawner.execute(move || grow(&next, &nodes, depth - 1)) {
            refused.into_task().run();
        }
    }
}

#[test]
fn a_bad_thread_count_is_refused() {
    for threads in [0, MAX_THREADS + 1, usize::MAX] {
        let message = Executors::work_stealing(threads).unwrap_err().to_string();
        assert!(message.contains(&threads.to_string()), "{message}");
    }
}

#[test]
fn a_tree_of_spawns_runs_every_node_once() {
    watchdog(|| {
        for threads in [1, 2, 5] {
            let (pool, nodes) = (Executors::work_stealing(threads).unwrap(), Arc::default());
            grow(&pool.spawner(), &nodes, 10);
            assert!(pool.wait_idle(FOR_EVER));
            assert_eq!((nodes.load(Relaxed), pool.stats().completed), (2047, 2046));
            assert!(pool.stats().largest_threads <= threads);
            assert_balanced(&pool.stats());
        }
    });
}

#[test]
fn a_tree_cut_by_either_shutdown_loses_no_node() {
    watchdog(|| {
        for round in 0..16 {
            let (pool, nodes) = (Executors::work_stealing(3).unwrap(), Arc::default());
            grow(&pool.spawner(), &nodes, 8);
            while nodes.load(Relaxed) < round * 10 {
                std::thread::yield_now();
            }
            if round % 2 == 0 {
                pool.shutdown_now().into_iter().for_each(Job::run);
            }
            pool.close();
            assert_eq!(nodes.load(Relaxed), 511);
            assert_balanced(&pool.stats());
        }
    });
}

#[test]
fn tasks_spawned_by_a_worker_that_then_blocks_are_reached_by_the_others() {
    watchdog(|| {
        let pool = Executors::work_stealing(2).unwrap();
        for children in [1, 1, 2, 100, 1] {
            let spawner = pool.spawner();
            let parent = pool.submit(move || {
                let runs = Counter::new();
                (0..children).for_each(|_| spawner.execute(counting(&runs)).unwrap());
                runs.wait_for(children);
            });
            parent.unwrap().join().unwrap();
            linger();
        }
    });
}

#[test]
fn children_that_need_each_other_spread_over_every_worker() {
    watchdog(|| {
        let pool = Executors::work_stealing(5).unwrap();
        for _ in 0..10 {
            let (spawner, gate) = (pool.spawner(), Gate::default());
            let children = gate.clone();
            let parent = move || (0..5).for_each(|_| spawner.execute(children.task()).unwrap());
            pool.execute(parent).unwrap();
            gate.started.wait_for(5);
            gate.open();
        }
    });
}

fn respawn(spawner: WorkStealingSpawner, stop: Latch, laps: Counter) {
    laps.add();
    if !stop.is_open() {
        let next = spawner.clone();
        spawner.execute(move || respawn(next, stop, laps)).unwrap();
    }
}

#[test]
fn a_task_that_respawns_itself_does_not_bury_its_older_sibling() {
    watchdog(|| {
        let pool = Executors::work_stealing(1).unwrap();
        let (spawner, stop) = (pool.spawner(), Latch::new());
        let sibling = stop.clone();
        let parent = move || {
            spawner.execute(move || sibling.open()).unwrap();
            respawn(spawner, stop, Counter::new());
        };
        pool.execute(parent).unwrap();
        assert!(pool.wait_idle(FOR_EVER));
    });
}

#[test]
fn a_task_that_respawns_itself_does_not_starve_outside_work() {
    watchdog(|| {
        let pool = Executors::work_stealing(1).unwrap();
        let (stop, laps) = (Latch::new(), Counter::new());
        respawn(pool.spawner(), stop.clone(), laps.clone());
        laps.wait_for(10);
        pool.submit(move || stop.open()).unwrap().join().unwrap();
    });
}

#[test]
fn recursive_joins_finish_even_on_one_thread() {
    fn fibonacci(spawner: &WorkStealingSpawner, n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let next = spawner.clone();
        let left = spawner.submit(move || fibonacci(&next, n - 1)).unwrap();
        fibonacci(spawner, n - 2) + left.join().unwrap()
    }
    watchdog(|| {
        for threads in [1, 3] {
            let pool = Executors::work_stealing(threads).unwrap();
            assert_eq!(fibonacci(&pool.spawner(), 13), 233);
            pool.close();
            assert_balanced(&pool.stats());
        }
    });
}

#[test]
fn nested_scopes_borrow_and_finish_on_one_thread() {
    watchdog(|| {
        let pool = Executors::work_stealing(1).unwrap();
        let mut rows = [[0; 4]; 4];
        pool.scope(|outer| {
            for row in &mut rows {
                let fill = || {
                    pool.scope(|inner| {
                        for cell in row {
                            inner.execute(|| *cell = 1).unwrap();
                        }
                    });
                };
                outer.execute(fill).unwrap();
            }
        });
        assert_eq!(rows, [[1; 4]; 4]);
    });
}

#[test]
fn tasks_in_a_blocked_workers_deque_are_counted_cancelled_and_returned() {
    watchdog(|| {
        let pool = Executors::work_stealing(1).unwrap();
        let (spawner, gate) = (pool.spawner(), Gate::default());
        let ((send, receive), wait) = (mpsc::channel(), gate.task());
        let parent = pool.submit(move || {
            send.send([(); 3].map(|()| spawner.submit(|| ()).unwrap()))
                .unwrap();
            wait();
            refusal(spawner.execute(|| ()))
        });
        let [cancelled, returned, _] = receive.recv().unwrap();
        assert_eq!(pool.stats().queued, 3);
        assert!(matches!(cancelled.cancel(), CancelOutcome::Prevented));
        assert_eq!(pool.stats().queued, 2);
        assert_eq!(pool.shutdown_now().len(), 2);
        assert!(matches!(returned.join(), Err(TaskError::Discarded)));
        gate.open();
        assert_eq!(parent.unwrap().join().unwrap(), RejectReason::Shutdown);
    });
}

#[test]
fn a_worker_of_one_executor_spawns_onto_another() {
    watchdog(|| {
        let build = |name| {
            WorkStealingExecutor::builder()
                .threads(1)
                .name(name)
                .build()
        };
        let (here, there) = (build("here").unwrap(), build("there").unwrap());
        let spawner = there.spawner();
        let outer = here.submit(move || spawner.submit(thread_name).unwrap().join().unwrap());
        assert_eq!(outer.unwrap().join().unwrap(), "there-1");
    });
}

#[test]
fn with_no_thread_to_be_had_no_task_is_accepted() {
    watchdog(|| {
        let builder = WorkStealingExecutor::builder().threads(2);
        let builder = builder.thread_factory(|_, _| Err(std::io::Error::other("no threads")));
        let pool = builder.build().unwrap();
        assert_eq!(refusal(pool.execute(|| ())), RejectReason::SpawnFailed);
        pool.close();
        assert_eq!((pool.stats().accepted, pool.stats().rejected), (0, 1));
    });
}

#[test]
fn the_workers_that_could_start_do_all_the_work() {
    watchdog(|| {
        let attempts = AtomicUsize::new(0);
        let builder = WorkStealingExecutor::builder().threads(4);
        let builder =
            builder.thread_factory(move |thread, work| match attempts.fetch_add(1, Relaxed) {
                0 => thread.spawn(work),
                _ => Err(std::io::Error::other("no more threads")),
            });
        let (pool, nodes) = (builder.build().unwrap(), Arc::default());
        grow(&pool.spawner(), &nodes, 6);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!((nodes.load(Relaxed), pool.stats().completed), (127, 126));
    });
}
