//! The timer thread exists only while something needs it, as the kernel sees it.

use futures::executor::block_on;
use workcrew::Executor;
use workcrew_testkit::prelude::*;

use crate::alone;

fn timers() -> Vec<OsThread> {
    OsThread::named("workcrew-timer")
}

#[track_caller]
pub fn wait_until_gone() {
    let gone = || timers().is_empty() && OsThread::named("workcrew-helper").is_empty();
    wait_until("the timer and its helpers leave", gone);
}

/// Keeps a worker in a task with a far time limit, until the result is dropped.
fn run_limited(executor: &impl Executor) -> Defer {
    let gate = Gate::default();
    executor
        .task()
        .run_within(HOUR)
        .execute(gate.task())
        .unwrap();
    gate.started.wait_for(1);
    wait_until("the timer starts", || !timers().is_empty());
    Defer::new(move || gate.open())
}

#[test]
fn a_program_that_needs_no_timer_thread_has_none() {
    alone(|| {
        wait_until_gone();
        on_each_executor(2, |pool| {
            let (busy, root) = (Gate::holding(&pool, 2), CancelToken::new());
            let task = pool.task().name("plain").token(&root).run_within(FOR_EVER);
            let next = task
                .submit(|| ())
                .unwrap()
                .then_on(pool.dyn_spawner(), drop);
            let waiter = Polled::pending(next);
            assert!(!pool.wait_idle(MOMENT));
            assert!(timers().is_empty());
            busy.open();
            waiter.finish().unwrap();
            pool.drain(HOUR);
        });
        with_rig(threads(1), |rig| drop(rig.schedule(HOUR, || ())));
        assert!(timers().is_empty());
    });
}

#[test]
fn one_timer_thread_serves_every_pool_and_comes_back_when_needed() {
    alone(|| {
        let (first, second) = (Executors::single(), Executors::work_stealing(1).unwrap());
        for _ in 0..2 {
            wait_until_gone();
            let running = [run_limited(&first), run_limited(&second)];
            assert_eq!(timers().len(), 1);
            drop(running);
        }
        wait_until_gone();
    });
}

#[test]
fn it_leaves_after_a_limit_has_fired_and_after_each_kind_of_wait_is_given_up() {
    alone(|| {
        let pool = Executors::single();
        let fired = pool
            .task()
            .run_within(MOMENT)
            .submit(wait_for_cancel)
            .unwrap();
        fired.join().unwrap();

        let _busy = occupy(&pool);
        let cancelled = pool
            .task()
            .start_within(HOUR)
            .run_within(HOUR)
            .submit(|| ())
            .unwrap();
        let canceller = cancelled.canceller();
        let _waiter = Polled::pending(cancelled);
        canceller.cancel();
        let expired = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
        block_on(expired).unwrap_err();
        drop(Polled::pending(pool.drain_async(HOUR)));
        wait_until_gone();
    });
}

#[test]
fn it_sleeps_until_the_next_deadline() {
    alone(|| {
        let pool = Executors::single();
        let _running = run_limited(&pool);
        let activity = || Vec::from_iter(timers().iter().map(OsThread::activity));
        // The stretch is longer than the thread lingers, so that a check at that pace shows.
        wait_until("the timer sleeps through 400 ms", || {
            let before = activity();
            thread::sleep(Duration::from_millis(400));
            before.len() == 1 && activity() == before
        });
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn when_it_cannot_start_only_submissions_that_need_it_are_refused() {
    const NAME: &str =
        "timer_thread::when_it_cannot_start_only_submissions_that_need_it_are_refused";
    if !spawns_fail() {
        return alone(|| rerun_where_spawns_fail(NAME));
    }
    let (pool, probe) = (
        sized(1, 1).stack_size(1 << 20).build().unwrap(),
        Probe::new(),
    );
    let refused = pool.task().run_within(HOUR).submit(probe.task());
    assert_eq!(refusal(refused), RejectReason::SpawnFailed);
    probe.assert_dropped_unrun(1);
    let released = pool.task().start_within(HOUR).submit(|| 7).unwrap();
    assert_eq!(block_on(released).unwrap(), 7);
}
