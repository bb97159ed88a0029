//! Allocations per task, and memory that must not grow.

use std::hint::black_box;
use std::time::Duration;

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue,
};
use workcrew::{Executor, ExecutorService, Executors, InlineExecutor, Job, ThreadPoolExecutor};
use workcrew_testkit::{Fifo, occupy, on_each_executor, on_worker, wait_until};

use crate::alone;
use crate::heap::{Growth, STRAY_ALLOCATIONS, STRAY_BYTES, allocations_during};

const TASKS: usize = 10_000;
/// A linked queue allocates one block for about thirty tasks.
const QUEUE_BLOCKS: usize = TASKS / 25;

fn one_thread_on(queue: impl BlockingQueue<Job> + 'static) -> Box<dyn ExecutorService> {
    let builder = ThreadPoolExecutor::builder().core_threads(1).queue(queue);
    Box::new(builder.build().unwrap())
}

fn unbounded_executors() -> Vec<Box<dyn ExecutorService>> {
    vec![
        one_thread_on(LinkedBlockingQueue::unbounded()),
        #[cfg(feature = "steal")]
        Box::new(Executors::work_stealing(1).unwrap()),
    ]
}

fn execute_small_tasks(executor: &impl Executor) {
    for number in 0..TASKS {
        let words = [number; 3];
        let task = move || {
            black_box(words);
        };
        executor.execute(task).unwrap();
    }
}

#[test]
fn executing_a_closure_of_three_words_allocates_nothing() {
    alone(|| {
        let pool = one_thread_on(ArrayBlockingQueue::new(TASKS).unwrap());
        let allocations = allocations_during(|| {
            execute_small_tasks(&pool);
            pool.close();
        });
        assert!(allocations <= STRAY_ALLOCATIONS, "{allocations}");
    });
}

#[test]
fn on_a_linked_queue_executing_allocates_only_the_queues_blocks() {
    alone(|| {
        for executor in unbounded_executors() {
            let allocations = allocations_during(|| {
                execute_small_tasks(&executor);
                executor.close();
            });
            let limit = QUEUE_BLOCKS + STRAY_ALLOCATIONS;
            assert!(allocations <= limit, "{allocations}");
        }
    });
}

#[test]
fn submitting_and_joining_allocates_once() {
    alone(|| {
        for executor in unbounded_executors() {
            let mut handles = Vec::with_capacity(TASKS);
            let allocations = allocations_during(|| {
                handles.extend((0..TASKS).map(|n| executor.submit(move || [n; 8]).unwrap()));
                assert!(handles.into_iter().all(|handle| handle.join().is_ok()));
            });
            let limit = TASKS + QUEUE_BLOCKS + STRAY_ALLOCATIONS;
            assert!(allocations <= limit, "{allocations}");
        }
    });
}

#[test]
fn a_queued_small_task_takes_at_most_48_bytes_and_gives_them_back() {
    alone(|| {
        let mut executors = unbounded_executors();
        executors.push(one_thread_on(LinkedBlockingQueue::bounded(TASKS).unwrap()));
        for executor in executors {
            let (busy, growth) = (occupy(&executor), Growth::from_now());
            execute_small_tasks(&executor);
            growth.assert_at_most(48 * TASKS);
            assert!(growth.bytes() >= 16 * TASKS, "the allocator counts");
            drop(busy);
            growth.assert_shrinks_to(STRAY_BYTES);
        }
    });
}

#[test]
fn a_linked_queue_allocates_nothing_for_its_capacity() {
    alone(|| {
        let growth = Growth::from_now();
        let _pool = one_thread_on(LinkedBlockingQueue::bounded(10_000_000).unwrap());
        growth.assert_at_most(STRAY_BYTES);
    });
}

#[test]
fn a_linked_queue_on_its_own_gives_memory_back_as_it_drains() {
    alone(|| {
        let (queue, growth) = (LinkedBlockingQueue::unbounded(), Growth::from_now());
        (0..TASKS).for_each(|n| queue.put([n; 4]).unwrap());
        let full = growth.bytes();
        for tenths_left in (0..10).rev() {
            (0..TASKS / 10).for_each(|_| assert!(queue.poll().is_ok()));
            growth.assert_at_most(full * tenths_left / 10 + STRAY_BYTES);
        }
    });
}

/// Each round leaves over 64 bytes behind if cancelled tasks pile up: four times the limit.
fn assert_submit_and_cancel_is_bounded(executor: &impl Executor) {
    let growth = Growth::from_now();
    for _ in 0..TASKS {
        executor.submit(|| ()).unwrap().cancel();
    }
    growth.assert_at_most(16 * TASKS);
}

#[test]
fn endless_submit_and_cancel_behind_a_stuck_worker_is_bounded() {
    alone(|| {
        let mut executors = unbounded_executors();
        executors.extend([
            one_thread_on(ArrayBlockingQueue::new(8).unwrap()),
            one_thread_on(LinkedBlockingQueue::bounded(8).unwrap()),
            one_thread_on(PriorityBlockingQueue::unbounded(Job::priority)),
            one_thread_on(CustomBlockingQueue::unbounded(Fifo::default())),
            Box::new(Executors::single()),
            #[cfg(feature = "scheduled")]
            Box::new(Executors::scheduled(1).unwrap()),
        ]);
        for executor in executors {
            let busy = occupy(&executor);
            // A live task at the head, so that trimming the ends is not enough.
            let live = executor.submit(|| 1).unwrap();
            assert_submit_and_cancel_is_bounded(&executor);
            drop(busy);
            assert_eq!(live.join().unwrap(), 1);
        }
    });
}

#[test]
#[cfg(feature = "steal")]
fn endless_submit_and_cancel_on_a_stealing_worker_is_bounded() {
    alone(|| {
        let pool = Executors::work_stealing(1).unwrap();
        let spawner = pool.spawner();
        let task = pool.submit(move || assert_submit_and_cancel_is_bounded(&spawner));
        task.unwrap().join().unwrap();
    });
}

#[test]
fn endless_joins_in_place_are_bounded() {
    alone(|| {
        on_each_executor(1, |pool| {
            on_worker(&pool, |pool| {
                pool.execute(|| ()).unwrap();
                let growth = Growth::from_now();
                (0..TASKS).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
                growth.assert_at_most(16 * TASKS);
            });
        });
    });
}

#[test]
fn a_long_lived_scope_keeps_nothing_of_tasks_that_have_ended() {
    alone(|| {
        InlineExecutor::new().scope(|scope| {
            let growth = Growth::from_now();
            for _ in 0..TASKS {
                scope.execute(|| ()).unwrap();
                scope.submit(|| ()).unwrap().join().unwrap();
            }
            growth.assert_at_most(2 * STRAY_BYTES);
        });
    });
}

#[test]
fn waits_that_are_given_up_leave_nothing_behind() {
    alone(|| {
        let builder = ThreadPoolExecutor::builder().core_threads(1);
        let builder = builder.queue(ArrayBlockingQueue::new(1).unwrap());
        let pool = builder
            .policy(Block::timeout(Duration::ZERO))
            .build()
            .unwrap();
        let (busy, queued) = (occupy(&pool), pool.submit(|| ()).unwrap());
        let growth = Growth::from_now();
        for _ in 0..4_000 {
            use futures::FutureExt;
            assert!(pool.submit_async(|| ()).now_or_never().is_none());
            assert!(pool.terminated().now_or_never().is_none());
            assert!(pool.execute(|| ()).is_err());
            assert!(!pool.wait_idle(Duration::ZERO) && !queued.wait_timeout(Duration::ZERO));
        }
        growth.assert_at_most(STRAY_BYTES);
        drop(busy);
    });
}

#[test]
fn map_runs_in_constant_memory() {
    alone(|| {
        let pool = Executors::fixed(2).unwrap();
        let growth = Growth::from_now();
        let check = |(index, result): (usize, Result<usize, _>)| {
            if index % 1_000 == 999 {
                growth.assert_at_most(3 * STRAY_BYTES);
            }
            result.unwrap()
        };
        let ordered = pool.map(0..TASKS, 64, |n| n).enumerate().map(check);
        assert_eq!(ordered.sum::<usize>(), (0..TASKS).sum());
        let unordered = pool
            .map_unordered(0..TASKS, 64, |n| n)
            .enumerate()
            .map(check);
        assert_eq!(unordered.sum::<usize>(), (0..TASKS).sum());
    });
}

#[test]
fn retired_threads_leave_nothing_that_grows() {
    alone(|| {
        let builder = ThreadPoolExecutor::builder().core_threads(0);
        let pool = builder.keep_alive(Duration::ZERO).build().unwrap();
        let growth = Growth::from_now();
        // A join handle kept for each would hold well over 100 bytes.
        for _ in 0..400 {
            pool.submit(|| ()).unwrap().join().unwrap();
            wait_until("the worker retires", || pool.stats().threads == 0);
        }
        growth.assert_shrinks_to(STRAY_BYTES);
    });
}

#[cfg(feature = "scheduled")]
#[test]
fn cancelled_timers_and_past_runs_leave_nothing_behind() {
    alone(|| {
        let (clock, second) = (workcrew::ManualClock::new(), Duration::from_secs(1));
        let settings = workcrew::ScheduledExecutor::builder().threads(1);
        let settings = settings.missed_ticks(workcrew::MissedTicks::CatchUp);
        let scheduler = settings.clock(clock.clone()).build().unwrap();
        scheduler
            .schedule_at_fixed_rate(second, second, || ())
            .unwrap();
        let growth = Growth::from_now();

        let schedule = |_| scheduler.schedule(second, || ()).unwrap().cancel_on_drop();
        drop((0..TASKS).map(schedule).collect::<Vec<_>>());
        growth.assert_at_most(STRAY_BYTES);

        clock.advance(second * TASKS as u32);
        assert_eq!(scheduler.stats().completed, TASKS as u64);
        growth.assert_at_most(STRAY_BYTES);
    });
}
