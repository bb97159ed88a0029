//! crossbeam-epoch runs the whole process's deferred destructors inside the deques of a
//! work-stealing pool. That garbage is global, so these tests have a process to themselves.

#![cfg(feature = "steal")]

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use workcrew::{WorkStealingExecutor, WorkStealingSpawner};
use workcrew_testkit::prelude::*;

thread_local! {
    /// Whether the garbage acts when this thread collects it.
    static IS_ARMED: Cell<bool> = const { Cell::new(false) };
}

/// Leaves `action` for the worker that collects it, and counts that in `collected`.
fn litter(pool: &WorkStealingSpawner, collected: &Counter, action: Action) {
    let (pool, collected, was_armed) = (pool.clone(), collected.clone(), IS_ARMED.replace(false));
    let guard = crossbeam_epoch::pin();
    guard.defer(move || {
        collected.add();
        if IS_ARMED.get() {
            action(&pool);
        }
    });
    guard.flush();
    IS_ARMED.set(was_armed);
}

/// Runs one test at a time, on a pool whose workers are armed.
fn with_pool(threads: usize, test: impl FnOnce(&WorkStealingExecutor) + Send + 'static) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    watchdog(move || {
        let pool = WorkStealingExecutor::builder()
            .threads(threads)
            .on_thread_start(|| IS_ARMED.set(true))
            .build()
            .unwrap();
        test(&pool);
        close_and_audit(&pool);
    });
}

/// What a destructor does with the pool.
type Action = fn(&WorkStealingSpawner);

/// A task's deque grows and shrinks amid garbage. Each of its children must run once.
fn while_deques_grow(action: Action) {
    with_pool(1, move |pool| {
        for _ in 0..10 {
            let runs: Arc<[AtomicUsize]> = (0..1500).map(|_| AtomicUsize::new(0)).collect();
            let (spawner, counts) = (pool.spawner(), runs.clone());
            let parent = move || {
                for child in 0..counts.len() {
                    if child % 16 == 0 {
                        litter(&spawner, &Counter::new(), action);
                    }
                    let counts = counts.clone();
                    let count = move || _ = counts[child].fetch_add(1, Relaxed);
                    spawner.execute(count).unwrap();
                }
            };
            pool.submit(parent).unwrap().join().unwrap();
            assert!(pool.wait_idle(FOR_EVER));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    });
}

/// A task repeats `steal`, which takes from its deque, until that has collected the garbage.
fn while_stealing(threads: usize, steal: Action, action: Action) {
    with_pool(threads, move |pool| {
        let spawner = pool.spawner();
        let task = move || {
            for _ in 0..3 {
                let collected = Counter::new();
                litter(&spawner, &collected, action);
                while collected.get() == 0 {
                    steal(&spawner);
                }
            }
        };
        pool.submit(task).unwrap().join().unwrap();
        assert!(pool.wait_idle(FOR_EVER));
    });
}

fn wait_for_a_thief(pool: &WorkStealingSpawner) {
    let stolen = Counter::new();
    pool.execute(counting(&stolen)).unwrap();
    stolen.wait_for(1);
}

/// Cancelling many tasks sweeps the deques, on the thread that cancels.
fn sweep(pool: &WorkStealingSpawner) {
    (0..200).for_each(|_| _ = pool.submit(|| ()).map(|task| task.cancel()));
}

fn at_every_pin(action: Action) {
    while_deques_grow(action);
    while_stealing(2, wait_for_a_thief, action);
    while_stealing(1, sweep, action);
}

#[test]
fn a_destructor_may_submit() {
    at_every_pin(|pool| (0..3).for_each(|_| _ = pool.execute(|| ())));
}

#[test]
fn a_destructor_may_join() {
    at_every_pin(|pool| _ = pool.submit(|| ()).map(|task| task.join()));
}

#[test]
fn a_destructor_may_panic() {
    at_every_pin(|_| boom());
}

#[test]
fn a_destructor_may_sweep() {
    at_every_pin(sweep);
}

/// A thread pins once more as it exits, and one pin in 128 collects.
#[test]
fn a_destructor_may_panic_as_a_worker_exits() {
    for pins in 0..128 {
        with_pool(1, move |pool| {
            let spawner = pool.spawner();
            let last_task = move || {
                sweep(&spawner);
                IS_ARMED.set(false);
                (0..pins).for_each(|_| drop(crossbeam_epoch::pin()));
                IS_ARMED.set(true);
                (0..3).for_each(|_| litter(&spawner, &Counter::new(), |_| boom()));
            };
            pool.submit(last_task).unwrap().join().unwrap();
        });
    }
}
