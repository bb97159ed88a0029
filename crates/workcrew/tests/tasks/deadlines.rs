//! Tasks that must start in time or not at all.

use std::task::Poll;

use workcrew::policy::{Block, CallerRuns};
use workcrew::queue::{CustomBlockingQueue, Storage};
use workcrew_testkit::prelude::*;

fn let_the_deadline_pass() {
    thread::sleep(2 * MOMENT);
}

#[test]
fn join_reports_expiry_at_the_deadline_while_the_worker_is_still_stuck() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let (probe, start) = (Probe::new(), Instant::now());
        let handle = pool.task().start_within(MOMENT).submit(probe.task());
        assert_matches!(handle.unwrap().join(), Err(TaskError::Expired));
        assert!(start.elapsed() >= MOMENT);
        probe.assert_dropped_unrun(1);
        assert_eq!(pool.stats().expired, 1);
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn a_timed_wait_ends_at_the_deadline_too() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let handle = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
        assert!(handle.wait_timeout(FOR_EVER));
        assert_eq!(handle.cancel(), CancelOutcome::TooLate);
        assert_matches!(handle.join(), Err(TaskError::Expired));
    });
}

#[test]
fn a_timed_wait_that_ends_before_the_deadline_expires_nothing() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let handles = [Duration::from_secs(3600), FOR_EVER]
            .map(|limit| pool.task().start_within(limit).submit(|| 7).unwrap());
        assert!(handles.iter().all(|handle| !handle.wait_timeout(MOMENT)));
        drop(busy);
        assert_eq!(handles.map(|handle| handle.join().unwrap()), [7, 7]);
    });
}

#[test]
fn a_worker_drops_the_overdue_tasks_that_nobody_waits_for() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let probe = Probe::new();
        pool.task()
            .start_within(MOMENT)
            .execute(probe.task())
            .unwrap();
        drop(
            pool.task()
                .start_within(MOMENT)
                .submit(probe.task())
                .unwrap(),
        );
        let_the_deadline_pass();
        drop(busy);
        pool.close();
        probe.assert_dropped_unrun(2);
        assert_eq!(pool.stats().expired, 2);
    });
}

#[test]
fn an_overdue_task_is_not_run_in_place_or_by_hand() {
    on_each_executor(1, |pool| {
        on_worker(&pool, |pool| {
            let (probe, keeper) = (Probe::new(), Keeper::new());
            let joined = pool
                .task()
                .start_within(MOMENT)
                .submit(probe.task())
                .unwrap();
            let kept = keeper
                .task()
                .start_within(MOMENT)
                .submit(probe.task())
                .unwrap();
            let_the_deadline_pass();
            keeper.run_all();
            assert_matches!(joined.join(), Err(TaskError::Expired));
            assert_matches!(kept.join(), Err(TaskError::Expired));
            probe.assert_dropped_unrun(2);
        });
    });
}

#[test]
fn a_task_that_started_in_time_may_run_past_its_deadline() {
    const LIMIT: Duration = Duration::from_millis(10);
    on_each_executor(1, |pool| {
        let started = Latch::new();
        let task = with!(started => move || {
            started.open();
            CancelToken::current().sleep(2 * LIMIT)
        });
        let result = pool.task().start_within(LIMIT).submit(task).unwrap().join();
        pool.close();
        // On a busy machine the start itself can be late.
        if started.is_open() {
            assert_matches!(result, Ok(Ok(())));
        } else {
            assert_matches!(result, Err(TaskError::Expired));
        }
    });
}

#[test]
fn an_expired_task_frees_its_slot() {
    on_each_bounded_queue(1, |pool| {
        let _busy = occupy(pool);
        let handle = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
        assert_matches!(handle.join(), Err(TaskError::Expired));
        pool.execute(|| ()).unwrap();
        pool.execute(|| ()).unwrap_err();
    });
}

#[test]
fn an_await_learns_of_expiry_when_it_is_next_polled() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let mut handle = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
        let_the_deadline_pass();
        assert_matches!(
            Poller::new().poll(&mut handle),
            Poll::Ready(Err(TaskError::Expired))
        );
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn an_await_is_woken_when_its_overdue_task_is_dequeued() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let poller = Poller::new();
        let mut handle = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
        let mut polled = poller.poll(&mut handle);
        // On a busy machine even the first poll can come after the deadline.
        if polled.is_pending() {
            let_the_deadline_pass();
            drop(busy);
            poller.wake_ups().wait_for(1);
            polled = poller.poll(&mut handle);
        }
        assert_matches!(polled, Poll::Ready(Err(TaskError::Expired)));
    });
}

#[test]
fn a_task_with_no_time_at_all_expires_on_an_idle_pool() {
    on_each_executor(1, |pool| {
        let probe = Probe::new();
        let handle = pool
            .task()
            .start_within(Duration::ZERO)
            .submit(probe.task());
        assert_matches!(handle.unwrap().join(), Err(TaskError::Expired));
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn the_caller_does_not_run_an_overdue_task_either() {
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let (_busy, probe) = (saturate(&pool), Probe::new());
        let handle = pool
            .task()
            .start_within(Duration::ZERO)
            .submit(probe.task());
        assert_matches!(handle.unwrap().join(), Err(TaskError::Expired));
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn a_blocked_submitter_stops_waiting_at_the_deadline() {
    watchdog(|| {
        let pool = tiny_pool_with(Block::forever());
        let (_busy, probe, start) = (saturate(&pool), Probe::new(), Instant::now());
        let handle = pool.task().start_within(MOMENT).submit(probe.task());
        assert_matches!(handle.unwrap().join(), Err(TaskError::Expired));
        assert!(start.elapsed() >= MOMENT);
        probe.assert_dropped_unrun(1);
    });
}

/// Counts the jobs that sweeps look at.
struct Swept(Fifo, Counter);

impl Storage<Job> for Swept {
    fn push(&mut self, job: Job) {
        self.0.push(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.0.pop()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.0.retain(&mut |job| {
            self.1.add();
            keep(job)
        });
    }
}

#[test]
fn tasks_that_expire_one_after_another_do_not_each_sweep_the_backlog() {
    const BACKLOG: usize = 200;
    watchdog(|| {
        let looks = Counter::new();
        let storage = Swept(Fifo::default(), looks.clone());
        let queue = CustomBlockingQueue::bounded(BACKLOG + 1, storage).unwrap();
        let pool = sized(1, 1).queue(queue).build().unwrap();
        let _busy = occupy(&pool);
        (0..BACKLOG).for_each(|_| pool.execute(|| ()).unwrap());
        for expired in 1..=BACKLOG as u64 {
            let task = pool.task().start_within(Duration::from_micros(500));
            task.execute(|| ()).unwrap();
            wait_until("it expires", || pool.stats().expired == expired);
        }
        assert!(looks.get() < 10 * BACKLOG, "{} looks", looks.get());
    });
}
