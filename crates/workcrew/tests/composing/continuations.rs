//! `then_on`: a task that is submitted when another has a value.

use workcrew::policy::{Block, CallerRuns, Discard};
use workcrew::{Executor, TaskHandle};
use workcrew_testkit::prelude::*;

/// Enough that a frame for each would overflow the stack.
const STAGES: usize = 30_000;

fn chain(first: TaskHandle<usize>, executor: &Arc<dyn Executor>) -> TaskHandle<usize> {
    (0..STAGES).fold(first, |before, _| {
        before.then_on(executor.clone(), |count| count + 1)
    })
}

/// A handle that has its value already.
fn ready<T: Send + 'static>(value: T) -> TaskHandle<T> {
    Executors::inline().submit(|| value).unwrap()
}

#[test]
fn it_is_submitted_when_there_is_a_value_and_counts_as_a_task() {
    on_each_route(1, |executor, pool| {
        let (promise, value) = TaskHandle::promise();
        let next = value.then_on(executor.clone(), |n: u32| (n + 1, thread::current().id()));
        assert_eq!(pool.stats().accepted, 0);
        promise.complete(Ok(6));
        let worker = on_worker(executor, |_| thread::current().id());
        assert_eq!(next.join().unwrap(), (7, worker));
        assert_eq!(pool.stats().completed, 2);
    });
}

#[test]
fn an_error_skips_every_later_stage() {
    on_each_route(1, |executor, pool| {
        let probe = Probe::new();
        let after = |before: TaskHandle<()>| {
            let stage = probe.task();
            before.then_on(executor.clone(), |()| stage())
        };
        let panicked = ready(()).then_on(executor.clone(), |()| boom());
        let joined = after(after(panicked)).join();
        assert_matches!(joined, Err(TaskError::Panicked(ref panic)) if panic.message() == Some("boom"));
        let (_, abandoned) = TaskHandle::promise();
        assert_matches!(after(abandoned).join(), Err(TaskError::Discarded));

        let _busy = occupy(executor);
        let late = executor.task().start_within(MOMENT).submit(|| ()).unwrap();
        assert_matches!(after(late).join(), Err(TaskError::Expired));
        probe.assert_dropped_unrun(4);
        assert_eq!(pool.stats().accepted, 3);
    });
}

#[test]
fn a_refusal_is_passed_on() {
    on_each_route(1, |executor, pool| {
        pool.shutdown();
        let refused = ready(())
            .then_on(executor.clone(), drop)
            .then_on(Executors::inline(), drop);
        assert_matches!(
            refused.join(),
            Err(TaskError::Rejected(RejectReason::Shutdown))
        );
    });
}

#[test]
fn it_meets_the_policy_of_a_full_target() {
    watchdog(|| {
        let (aborting, discarding) = (tiny_pool(), tiny_pool_with(Discard));
        let _full = [saturate(&aborting), saturate(&discarding)];
        let outcome = |pool: &ThreadPoolExecutor| ready(()).then_on(pool.spawner(), drop).join();
        assert_matches!(
            outcome(&aborting),
            Err(TaskError::Rejected(RejectReason::Saturated))
        );
        assert_matches!(outcome(&discarding), Err(TaskError::Discarded));
    });
}

/// Runs `test` with a full pool whose policy would block the caller or run a task on it, and with
/// a stage for that pool, for which the worker that ran the stage before is waiting.
fn waiting_in_line(test: fn(&ThreadPoolExecutor, Defer, TaskHandle<String>)) {
    watchdog(move || {
        let named = || tiny().name("target");
        for builder in [named().policy(Block::forever()), named().policy(CallerRuns)] {
            let (target, source) = (builder.build().unwrap(), Executors::single());
            let (full, busy) = (saturate(&target), occupy(&source));
            let next = source
                .submit(|| ())
                .unwrap()
                .then_on(target.spawner(), |()| thread_name());
            drop(busy);
            wait_until("it waits", || target.stats().waiting_submitters == 1);
            assert_eq!(target.stats().queued, 1);
            assert!(!next.is_finished());
            test(&target, full, next);
            close_and_audit(&target);
        }
    });
}

#[test]
fn the_worker_that_ended_the_stage_before_waits_for_room() {
    waiting_in_line(|_, full, next| {
        drop(full);
        assert!(next.join().unwrap().starts_with("target"));
    });
}

#[test]
fn one_that_waits_for_room_can_be_cancelled_and_costs_no_place() {
    waiting_in_line(|target, full, next| {
        let behind = ready(7).then_on(target.spawner(), |n| n);
        assert_eq!(next.cancel(), CancelOutcome::Prevented);
        assert_matches!(next.join(), Err(TaskError::Cancelled));
        drop(full);
        assert_eq!(behind.join().unwrap(), 7);
    });
}

#[test]
fn one_that_waits_for_room_still_runs_after_shutdown() {
    waiting_in_line(|target, full, next| {
        target.shutdown();
        drop(full);
        assert!(next.join().unwrap().starts_with("target"));
    });
}

#[test]
fn any_other_thread_queues_it_over_capacity() {
    watchdog(|| {
        for pool in [
            tiny_pool_with(Block::timeout(MOMENT)),
            tiny_pool_with(CallerRuns),
        ] {
            let full = saturate(&pool);
            let next = ready(7).then_on(pool.spawner(), |n| n);
            assert_eq!((pool.stats().queued, pool.stats().rejected), (2, 0));
            drop(full);
            assert_eq!(next.join().unwrap(), 7);
        }
    });
}

#[test]
fn one_that_waits_for_room_keeps_the_policys_time_out() {
    watchdog(|| {
        let pool = tiny_pool_with(Block::timeout(MOMENT));
        let _full = saturate(&pool);
        let source = Executors::single();
        let busy = occupy(&source);
        let next = source.submit(|| ()).unwrap().then_on(pool.spawner(), drop);
        drop(busy);
        assert_matches!(next.join(), Err(TaskError::Rejected(_)));
    });
}

#[test]
fn the_pool_that_ran_the_stage_before_never_refuses_it_as_full() {
    watchdog(|| {
        for builder in [tiny(), tiny().policy(Discard), hand_off(1, 1)] {
            let (pool, gate) = (builder.build().unwrap(), Gate::default());
            let fill = |pool: &workcrew::Spawner| while pool.try_execute(|| ()).is_ok() {};
            let mut last = pool.submit(gate.task()).unwrap();
            gate.started.wait_for(1);
            fill(&pool.spawner());
            for _ in 0..50 {
                let spawner = pool.spawner();
                last = last.then_on(pool.spawner(), move |()| fill(&spawner));
            }
            gate.open();
            assert_matches!(last.join(), Ok(()));
            close_and_audit(&pool);
        }
    });
}

#[test]
fn cancelling_it_cancels_what_it_waits_for() {
    on_each_route(1, |executor, pool| {
        let (probe, started) = (Probe::new(), Latch::new());
        let after = |before: TaskHandle<()>| {
            let stage = probe.task();
            before.then_on(executor.clone(), |()| stage())
        };
        let running = executor.submit(with!(started => move || {
            started.open();
            wait_for_cancel();
        }));
        started.wait();
        for first in [executor.submit(probe.task()), running] {
            let last = after(after(first.unwrap()));
            last.cancel();
            assert_eq!(pool.stats().queued, 0);
            assert_matches!(last.join(), Err(TaskError::Cancelled));
        }
        assert!(pool.wait_idle(FOR_EVER));
        probe.assert_dropped_unrun(5);
    });
}

#[test]
fn cancelling_a_stage_that_has_started_signals_it() {
    on_each_executor(1, |pool| {
        let started = Latch::new();
        let stage = with!(started => move |()| (started.open(), wait_for_cancel(), 7).2);
        let next = ready(()).then_on(pool.clone(), stage);
        started.wait();
        assert_eq!(next.cancel(), CancelOutcome::Signalled);
        assert_eq!(next.join().unwrap(), 7);
    });
}

#[test]
fn it_inherits_cancel_on_drop() {
    for armed in [false, true] {
        let (job, first) = Job::with_handle(|| ());
        let first = if armed { first.cancel_on_drop() } else { first };
        let next = first.then_on(Executors::inline(), drop);
        assert!(!job.is_cancelled());
        drop(next);
        assert_eq!(job.is_cancelled(), armed);
    }
}

#[test]
fn a_stage_runs_though_its_handle_was_dropped() {
    on_each_executor(1, |pool| {
        let (busy, runs) = (occupy(&pool), Counter::new());
        let count = counting(&runs);
        drop(
            pool.submit(|| ())
                .unwrap()
                .then_on(pool.dyn_spawner(), move |()| count()),
        );
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn a_joining_worker_runs_the_stages_of_its_own_pool_and_no_others() {
    on_each_route(1, |executor, _| {
        let other = sized(1, 1).name("other").build().unwrap();
        let (spawner, unrelated) = (other.spawner(), Counter::new());
        on_worker(executor, move |executor| {
            let first = executor.submit(|| vec![thread_name()]).unwrap();
            executor.execute(counting(&unrelated)).unwrap();
            let note = |names: Vec<String>| [names, vec![thread_name()]].concat();
            let names = first
                .then_on(spawner, note)
                .then_on(executor.clone(), note)
                .join()
                .unwrap();
            assert_eq!([&names[0], &names[2]], [&thread_name(); 2]);
            assert!(names[1].starts_with("other"));
            assert_eq!(unrelated.get(), 0);
        });
    });
}

#[test]
fn a_worker_of_a_full_pool_can_join_a_stage_that_waits_for_its_room() {
    watchdog(|| {
        for pool in [tiny_pool_with(Block::forever()), tiny_pool_with(CallerRuns)] {
            let joined = on_worker(&Arc::new(pool), |pool| {
                pool.execute(|| ()).unwrap();
                ready(7).then_on(pool.spawner(), |n| n).join()
            });
            assert_eq!(joined.unwrap(), 7);
        }
    });
}

#[test]
fn a_long_chain_finishes_whoever_joins_it() {
    on_each_executor(1, |pool| {
        let run =
            |executor: &Arc<dyn Executor>| chain(executor.submit(|| 0).unwrap(), executor).join();
        assert_eq!(run(&pool.dyn_spawner()).unwrap(), STAGES);
        assert_eq!(on_worker(&pool.dyn_spawner(), run).unwrap(), STAGES);
    });
}

#[test]
fn a_long_chain_needs_no_deep_stack_however_it_ends() {
    watchdog(|| {
        let inline: Arc<dyn Executor> = Arc::new(Executors::inline());
        let start = || {
            let (promise, first) = TaskHandle::promise();
            (promise, chain(first, &inline))
        };
        let (promise, last) = start();
        promise.complete(Ok(0));
        assert_eq!(last.join().unwrap(), STAGES);

        let (promise, last) = start();
        drop(promise);
        assert_matches!(last.join(), Err(TaskError::Discarded));

        let (promise, last) = start();
        last.cancel();
        assert!(promise.is_cancelled());
    });
}

#[test]
fn the_pool_that_ran_the_stage_before_takes_a_late_stage_through_a_wrapper() {
    watchdog(|| {
        let pool = tiny_pool();
        let first = pool.submit(|| ()).unwrap();
        first.wait_timeout(FOR_EVER);
        let full = saturate(&pool);
        let next = first.then_on(forwarding(pool.spawner()), drop);
        drop(full);
        assert_matches!(next.join(), Ok(()));
    });
}

#[test]
fn a_full_pool_that_can_start_no_thread_takes_its_own_next_stage() {
    watchdog(|| {
        let (gate, has_started) = (Gate::default(), std::sync::OnceLock::new());
        let builder = tiny().max_threads(2);
        let builder = builder.thread_factory(move |thread, work| match has_started.set(()) {
            Ok(()) => thread.spawn(work),
            Err(()) => Err(std::io::Error::other("no more threads")),
        });
        let pool = builder.build().unwrap();
        let stage = pool.submit(gate.task()).unwrap();
        let stage = stage.then_on(pool.spawner(), |()| 7);
        pool.execute(|| ()).unwrap();
        gate.open();
        assert_eq!(stage.join().unwrap(), 7);
    });
}
