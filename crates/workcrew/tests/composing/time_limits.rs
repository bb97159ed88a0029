//! Limits on how long a task runs, and on how long it waits to start.

use std::pin::Pin;

use futures::executor::block_on;
use workcrew::policy::{Block, CallerRuns};
use workcrew::{CancelReason, Executor};
use workcrew_testkit::prelude::*;

/// Long enough that what a test sets up next is usually in place first. No test depends on that.
const SOON: Duration = Duration::from_millis(20);

fn until_cancelled() -> Option<CancelReason> {
    wait_for_cancel();
    CancelToken::current().reason()
}

#[track_caller]
fn assert_times_out(executor: &impl Executor) {
    let task = executor.task().run_within(MOMENT).submit(until_cancelled);
    assert_eq!(task.unwrap().join().unwrap(), Some(CancelReason::TimedOut));
}

#[test]
fn the_limit_signals_the_token_and_the_task_counts_by_how_it_ended() {
    on_each_route(1, |executor, pool| {
        assert_times_out(executor);
        executor
            .task()
            .run_within(NOW)
            .execute(wait_for_cancel)
            .unwrap();
        pool.close();
        assert_eq!((pool.stats().completed, pool.stats().expired), (2, 0));
    });
}

#[test]
fn the_limit_holds_wherever_the_task_runs() {
    on_each_executor(1, |pool| on_worker(&pool, assert_times_out));
    watchdog(|| {
        let pool = tiny_pool_with(CallerRuns);
        let _full = saturate(&pool);
        assert_times_out(&pool);
        assert_times_out(&Executors::inline());
    });
}

#[test]
fn the_limit_counts_from_the_start() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let task = pool
            .task()
            .run_within(SOON)
            .submit(|| (wait_for_cancel(), Instant::now()).1);
        let task = task.unwrap();
        assert!(!task.wait_timeout(2 * SOON));
        let released = Instant::now();
        drop(busy);
        assert!(task.join().unwrap() >= released + SOON);
    });
}

#[test]
fn the_limit_reaches_neither_the_next_task_nor_the_one_beneath() {
    on_each_executor(1, |pool| {
        pool.task().run_within(MOMENT).execute(|| ()).unwrap();
        on_worker(&pool, |pool| {
            assert_times_out(pool);
            CancelToken::current().sleep(2 * MOMENT).unwrap();
        });
    });
}

#[test]
fn a_far_limit_holds_up_neither_a_near_one_nor_termination() {
    on_each_executor(2, |pool| {
        for limit in [HOUR, FOR_EVER] {
            let gate = Gate::default();
            let patient = pool.task().run_within(limit).start_within(limit);
            let patient = patient.submit(with!(gate => move || (gate.pass(), is_cancelled()).1));
            gate.started.wait_for(1);
            assert_times_out(&pool);
            gate.open();
            assert!(!patient.unwrap().join().unwrap());
        }
    });
}

#[test]
fn the_limit_still_holds_after_shutdown() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let task = pool
            .task()
            .run_within(MOMENT)
            .submit(until_cancelled)
            .unwrap();
        pool.shutdown();
        drop(busy);
        assert_eq!(task.join().unwrap(), Some(CancelReason::TimedOut));
    });
}

#[test]
fn a_start_deadline_wakes_an_await() {
    on_each_route(1, |executor, pool| {
        let (_busy, probe, start) = (occupy(executor), Probe::new(), Instant::now());
        let task = executor
            .task()
            .start_within(SOON)
            .submit(probe.task())
            .unwrap();
        assert_matches!(promptly(|| block_on(task)), Err(TaskError::Expired));
        assert!(start.elapsed() >= SOON);
        probe.assert_dropped_unrun(1);
        assert_eq!((pool.stats().queued, pool.stats().expired), (0, 1));
    });
}

/// Runs `test` on a pool whose worker is stuck, and whose queue is full of tasks that soon expire.
fn full_of_expiring_tasks(test: fn(&ThreadPoolExecutor)) {
    on_every_queue(move |queue| {
        let pool = queue
            .pool(1, 1, 2)
            .policy(Block::forever())
            .build()
            .unwrap();
        let (busy, probe) = (occupy(&pool), Probe::new());
        pool.task()
            .start_within(SOON)
            .execute(probe.task())
            .unwrap();
        let _unwatched = pool.task().start_within(SOON).submit(probe.task()).unwrap();
        promptly(|| (0..2).for_each(|_| test(&pool)));
        drop(busy);
        close_and_audit(&pool);
        wait_until("the expired tasks are dropped", || probe.drops() == 2);
        assert_eq!((probe.runs(), pool.stats().expired), (0, 2));
    });
}

#[test]
fn expired_tasks_make_room_for_fresh_ones() {
    full_of_expiring_tasks(|pool| wait_until("there is room", || pool.try_execute(|| ()).is_ok()));
}

#[test]
fn expiry_wakes_a_blocked_submitter() {
    full_of_expiring_tasks(|pool| pool.execute(|| ()).unwrap());
}

#[test]
fn expiry_wakes_an_async_submitter() {
    full_of_expiring_tasks(|pool| drop(block_on(pool.submit_async(|| ())).unwrap()));
}

#[test]
fn a_start_deadline_ends_the_wait_for_room_too() {
    watchdog(|| {
        let (pool, probe) = (tiny_pool_with(Block::forever()), Probe::new());
        let _full = saturate(&pool);
        let submitted = pool.task().start_within(MOMENT).submit_async(probe.task());
        let outcome = promptly(|| block_on(async { submitted.await?.await }));
        assert_matches!(outcome, Err(TaskError::Expired | TaskError::Rejected(_)));
        probe.assert_dropped_unrun(1);
    });
}

type UserCode = Box<dyn Fn() + Send + Sync>;

/// Asserts that limits still fire while `stall` has user code stuck on account of a deadline.
fn assert_other_deadlines_pass(stall: fn(&ThreadPoolExecutor, UserCode) -> Box<dyn Send>) {
    watchdog(move || {
        let (stuck, names) = (Gate::default(), Log::new());
        let pools = [(); 3].map(|()| Executors::fixed(1).unwrap());
        let _kept = pools.each_ref().map(|pool| {
            let user_code = with!(stuck, names => move || {
                names.push(thread_name());
                stuck.pass();
            });
            stall(pool, Box::new(user_code))
        });
        stuck.started.wait_for(3);
        promptly(|| assert_times_out(&Executors::inline()));
        stuck.open();
        assert!(!names.events().contains(&"workcrew-timer".to_owned()));
    });
}

#[test]
fn a_slow_callback_delays_no_other_deadline() {
    assert_other_deadlines_pass(|pool, user_code| {
        let task = pool.task().run_within(SOON).submit(|| {
            CancelToken::current().on_cancel(user_code);
            wait_for_cancel();
        });
        Box::new(task.unwrap())
    });
}

#[test]
fn a_slow_waker_delays_no_other_deadline() {
    assert_other_deadlines_pass(|pool, user_code| {
        let (busy, user_code) = (occupy(pool), Arc::new(user_code));
        // A task that has expired by its first poll keeps no waker.
        loop {
            let mut task = pool.task().start_within(SOON).submit(|| ()).unwrap();
            if poll_with(Pin::new(&mut task), with!(user_code => move || user_code())).is_pending()
            {
                return Box::new((busy, task));
            }
        }
    });
}

#[test]
fn a_slow_destructor_delays_no_other_deadline() {
    assert_other_deadlines_pass(|pool, user_code| {
        let (busy, spawner) = (occupy(pool), pool.spawner());
        // On a thread, because a deadline that passes early has the submitter drop the closure.
        let submit = move || {
            let task = spawner
                .task()
                .start_within(SOON)
                .submit(owning(Defer::new(user_code)));
            block_on(task.unwrap()).unwrap_err();
        };
        thread::Builder::new()
            .name("submitter".into())
            .spawn(submit)
            .unwrap();
        Box::new(busy)
    });
}

#[test]
fn a_returned_job_that_the_caller_runs_keeps_its_own_reason() {
    watchdog(|| {
        let pool = Executors::single();
        let _busy = occupy(&pool);
        let reason = || (wait_for_cancel(), CancelToken::current().reason()).1;
        let task = pool.task().run_within(MOMENT).submit(reason).unwrap();
        pool.shutdown_now().into_iter().for_each(Job::run);
        assert_eq!(task.join().unwrap(), Some(CancelReason::TimedOut));
    });
}
