//! The ready-made executors, spawners, and the shapes that programs rely on.

use std::error::Error;
use std::fmt::Debug;

use static_assertions::{assert_impl_all, assert_not_impl_any};
use workcrew::{
    ConfigError, Executors, Job, MAX_THREADS, RejectReason, Rejected, SingleThreadExecutor,
    Spawner, Stats, TaskError, ThreadPoolBuilder, ThreadPoolExecutor,
};
use workcrew_testkit::prelude::*;

assert_impl_all!(ThreadPoolExecutor: Debug, Send, Sync);
assert_impl_all!(SingleThreadExecutor: Debug, Send, Sync);
assert_not_impl_any!(ThreadPoolExecutor: Clone);
assert_not_impl_any!(SingleThreadExecutor: Clone);
assert_impl_all!(ThreadPoolBuilder: Debug);
assert_impl_all!(Spawner: Clone, Debug, Send, Sync);
assert_impl_all!(Stats: Clone, Debug, std::fmt::Display);
assert_impl_all!(Rejected<Job>: Error, Send, Sync);
assert_impl_all!(ConfigError: Error, Send, Sync);
assert_impl_all!(TaskError: Error, Send, Sync);

#[test]
fn every_error_converts_with_the_question_mark() {
    fn program() -> Result<i32, Box<dyn Error + Send + Sync>> {
        let queue = workcrew::queue::ArrayBlockingQueue::new(50)?;
        let pool = sized(7, 20).queue(queue).build()?;
        Ok(pool.submit(|| 6 * 7)?.join()?)
    }
    watchdog(|| assert_eq!(program().unwrap(), 42));
}

#[test]
fn the_ready_made_pools_have_their_stated_sizes_and_no_threads_yet() {
    for (stats, core, max) in [
        (Executors::fixed(3).unwrap().stats(), 3, 3),
        (Executors::bounded(2, 5).unwrap().stats(), 2, 2),
        (Executors::cached().stats(), 0, MAX_THREADS),
        (Executors::single().stats(), 1, 1),
    ] {
        let sizes = (stats.threads, stats.core_threads, stats.max_threads);
        assert_eq!(sizes, (0, core, max));
    }
}

#[test]
fn a_bounded_pool_blocks_the_submitter_when_full() {
    watchdog(|| {
        let pool = Executors::bounded(2, 3).unwrap();
        let gate = Gate::holding(&pool, 2);
        (0..3).for_each(|_| pool.execute(|| ()).unwrap());
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        thread::scope(|scope| {
            let submitter = scope.spawn(|| pool.execute(|| ()).unwrap());
            linger();
            assert!(!submitter.is_finished());
            gate.open();
        });
        pool.close();
        assert_eq!(pool.stats().completed, 6);
    });
}

#[test]
fn executors_work_behind_dyn_references_boxes_and_arcs() {
    fn answer(executor: impl workcrew::Executor) -> i32 {
        executor.submit(|| 42).unwrap().join().unwrap()
    }
    watchdog(|| {
        let executors: Vec<Box<dyn workcrew::ExecutorService>> = vec![
            Box::new(Executors::cached()),
            Box::new(Executors::single()),
            #[cfg(feature = "steal")]
            Box::new(Executors::work_stealing(2).unwrap()),
        ];
        for boxed in executors {
            assert_eq!([answer(&*boxed), answer(&boxed)], [42; 2]);
            let shared: Arc<dyn workcrew::ExecutorService> = Arc::from(boxed);
            assert_eq!(answer(shared.clone()), 42);
            shared.close();
            assert!(shared.is_terminated());
        }
    });
}

#[test]
fn a_spawner_submits_but_does_not_keep_the_pool_open() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let pool = builder!(1).on_terminated(counting(&ended)).build().unwrap();
        let spawner = pool.spawner();
        drop(spawner.clone());
        assert_eq!(spawner.submit(|| 1).unwrap().join().unwrap(), 1);
        drop(pool);
        assert_eq!(ended.get(), 1);
        assert_eq!(refusal(spawner.execute(|| ())), RejectReason::Shutdown);
    });
}
