//! Cancelling through a handle.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use workcrew::policy::{Block, DiscardOldest};
use workcrew::queue::{ArrayBlockingQueue, CustomBlockingQueue, Storage};
use workcrew_testkit::prelude::*;

#[test]
fn cancelling_a_queued_task_drops_its_closure_at_once() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let probe = Probe::new();
        let handle = pool.submit(probe.task()).unwrap();
        assert_eq!(pool.stats().queued, 1);

        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        probe.assert_dropped_unrun(1);
        assert_eq!(pool.stats().queued, 0);
        assert_eq!(handle.cancel(), CancelOutcome::TooLate);
        assert_matches!(handle.join(), Err(TaskError::Cancelled));

        drop(busy);
        pool.close();
        probe.assert_dropped_unrun(1);
        assert_eq!(pool.stats().cancelled, 1);
    });
}

#[test]
fn cancelling_a_finished_task_is_too_late_and_keeps_its_result() {
    on_each_executor(1, |pool| {
        let handle = pool.submit(|| 7).unwrap();
        assert!(handle.wait_timeout(FOR_EVER));
        assert_eq!(handle.cancel(), CancelOutcome::TooLate);
        assert_eq!(handle.join().unwrap(), 7);
    });
}

#[test]
fn a_cancelled_task_frees_exactly_one_slot() {
    on_each_bounded_queue(3, |pool| {
        let _busy = occupy(pool);
        let mut queued: Vec<_> = (0..3).map(|_| pool.submit(|| ()).unwrap()).collect();
        for round in 0..300 {
            let refused = pool.execute(|| ()).unwrap_err();
            assert_eq!(refused.reason(), RejectReason::Saturated);
            assert_eq!(queued[round % 2 + 1].cancel(), CancelOutcome::Prevented);
            queued[round % 2 + 1] = pool.submit(|| ()).unwrap();
        }
    });
}

#[test]
fn the_survivors_of_many_cancellations_keep_their_order() {
    on_each_bounded_queue(21, |pool| {
        let busy = occupy(pool);
        let order = Log::new();
        for id in 0..1000 {
            let handle = pool.submit(order.recorder(id)).unwrap();
            if id % 50 != 0 {
                handle.cancel();
            }
        }
        drop(busy);
        pool.close();
        assert_eq!(order.events(), Vec::from_iter((0..1000).step_by(50)));
    });
}

#[test]
fn cancelling_a_queued_task_wakes_a_blocked_submitter() {
    watchdog(|| {
        let pool = tiny_pool_with(Block::forever());
        let _busy = occupy(&pool);
        let queued = pool.submit(|| ()).unwrap();
        thread::scope(|threads| {
            threads.spawn(|| pool.execute(|| ()).unwrap());
            linger();
            queued.cancel();
        });
        assert_eq!(pool.stats().queued, 1);
    });
}

#[test]
fn eviction_passes_over_cancelled_tasks() {
    watchdog(|| {
        let pool = tiny_pool_with(DiscardOldest);
        let busy = occupy(&pool);
        pool.submit(|| ()).unwrap().cancel();
        let oldest = pool.submit(|| ()).unwrap();
        let newest = pool.submit(|| ()).unwrap();
        assert_matches!(oldest.join(), Err(TaskError::Discarded));
        assert_eq!(pool.stats().queued, 1);
        drop(busy);
        newest.join().unwrap();
    });
}

/// First in, first out, counting every item it is made to touch.
struct CountingStorage {
    jobs: VecDeque<Job>,
    touches: Arc<AtomicUsize>,
}

impl Storage<Job> for CountingStorage {
    fn push(&mut self, job: Job) {
        self.touches.fetch_add(1, Relaxed);
        self.jobs.push_back(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.touches.fetch_add(1, Relaxed);
        self.jobs.pop_front()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.touches.fetch_add(self.jobs.len(), Relaxed);
        self.jobs.retain(keep);
    }
}

#[test]
fn cancelling_on_a_long_full_queue_touches_a_constant_number_of_jobs_on_average() {
    const BACKLOG: usize = 1_000;
    const ROUNDS: usize = 3_000;
    watchdog(|| {
        let touches = Arc::new(AtomicUsize::new(0));
        let storage = CountingStorage {
            jobs: VecDeque::new(),
            touches: touches.clone(),
        };
        let queue = CustomBlockingQueue::bounded(BACKLOG + 1, storage).unwrap();
        let pool = ThreadPoolExecutor::builder()
            .core_threads(1)
            .queue(queue)
            .build()
            .unwrap();
        let _busy = occupy(&pool);
        (0..BACKLOG).for_each(|_| pool.execute(|| ()).unwrap());

        touches.store(0, Relaxed);
        for _ in 0..ROUNDS {
            pool.submit(|| ()).unwrap().cancel();
        }
        let per_round = touches.load(Relaxed) / ROUNDS;
        assert!((1..10).contains(&per_round), "{per_round}");
        assert_eq!(pool.stats().queued, BACKLOG);
    });
}

#[test]
fn a_cancelled_closure_may_use_the_pool_as_it_is_dropped() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let probe = Probe::new();
        let sibling = pool.submit(|| ()).unwrap();
        let capture = Defer::new(with!(pool, probe => move || {
            assert_eq!(sibling.cancel(), CancelOutcome::Prevented);
            pool.execute(probe.task()).unwrap();
        }));
        pool.submit(move || drop(capture)).unwrap().cancel();
        drop(busy);
        pool.close();
        assert_eq!(probe.runs(), 1);
    });
}

#[test]
fn a_panic_in_dropping_a_cancelled_closure_still_settles_the_handle() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let capture = Defer::new(|| fail("destructor"));
        let handle = pool.submit(move || drop(capture)).unwrap();
        assert_eq!(handle.cancel(), CancelOutcome::Prevented);
        assert_matches!(handle.join(), Err(TaskError::Cancelled));
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn cancel_racing_the_start_either_prevents_the_run_or_leaves_its_result() {
    on_each_executor(2, |pool| {
        for _ in 0..300 {
            let probe = Probe::new();
            let handle = pool.submit(probe.task()).unwrap();
            if handle.cancel() == CancelOutcome::Prevented {
                assert_matches!(handle.join(), Err(TaskError::Cancelled));
                probe.assert_dropped_unrun(1);
            } else {
                handle.join().unwrap();
                assert_eq!(probe.runs(), 1);
            }
        }
    });
}

#[test]
fn cancellations_racing_a_draining_worker_lose_and_reorder_nothing() {
    watchdog(|| {
        let builder = ThreadPoolExecutor::builder()
            .core_threads(1)
            .policy(Block::forever());
        let pool = builder
            .queue(ArrayBlockingQueue::new(16).unwrap())
            .build()
            .unwrap();
        let order = Log::new();
        let survivors = Vec::from_iter((0..2000).filter(|&id| {
            let handle = pool.submit(order.recorder(id)).unwrap();
            id % 40 == 0 || handle.cancel() != CancelOutcome::Prevented
        }));
        pool.close();
        assert_eq!(order.events(), survivors);
    });
}

#[test]
fn cancel_on_drop_prevents_a_queued_task() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let probe = Probe::new();
        let handle = pool.submit(probe.task()).unwrap().cancel_on_drop();
        assert_eq!(probe.drops(), 0);
        drop(handle);
        probe.assert_dropped_unrun(1);
        assert_eq!(pool.stats().cancelled, 1);
    });
}

#[test]
fn cancel_on_drop_signals_a_running_task() {
    on_each_executor(1, |pool| {
        let started = Latch::new();
        let task = with!(started => move || {
            started.open();
            wait_for_cancel();
        });
        let handle = pool.submit(task).unwrap().cancel_on_drop();
        started.wait();
        drop(handle);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(pool.stats().completed, 1);
    });
}

#[test]
fn cancel_on_drop_leaves_a_joined_task_alone() {
    on_each_executor(1, |pool| {
        let handle = pool.submit(CancelToken::current).unwrap().cancel_on_drop();
        assert!(!handle.join().unwrap().is_cancelled());
    });
}
