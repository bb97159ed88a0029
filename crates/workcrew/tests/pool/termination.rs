//! Waiting for the end: `await_termination`, `close`, `wait_idle` and drop.

use std::panic::{AssertUnwindSafe, catch_unwind};

use workcrew::{OnDrop, RejectReason};
use workcrew_testkit::prelude::*;

/// A hook that slowly adds one to `counter`, so that anyone who does not wait for it misses it.
fn slowly_counting(counter: &Counter) -> impl Fn() + Clone + Send + Sync + use<> {
    let add = counting(counter);
    move || {
        linger();
        add();
    }
}

#[test]
fn every_waiter_finds_the_hook_run_once_and_every_thread_gone() {
    on_every_executor!(|| {
        let (ended, exits) = (Counter::new(), Counter::new());
        let exit = slowly_counting(&exits);
        let builder = builder!(3).on_thread_start(move || at_thread_exit(exit.clone()));
        let pool = builder
            .on_terminated(slowly_counting(&ended))
            .build()
            .unwrap();
        run_together(&pool, 3);
        race(4, |racer| {
            match racer % 2 {
                0 => pool.close(),
                _ => assert!(pool.await_termination(FOR_EVER)),
            }
            assert_eq!((ended.get(), exits.get(), pool.stats().threads), (1, 3, 0));
        });
    });
}

#[test]
fn close_also_waits_for_threads_that_retired_earlier() {
    watchdog(|| {
        let (exiting, exits) = (Gate::default(), Counter::new());
        let pool = sized(0, 1).keep_alive(Duration::ZERO).build().unwrap();
        let (wait, exit) = (exiting.task(), slowly_counting(&exits));
        let last_act = move || {
            wait();
            exit();
        };
        pool.execute(|| at_thread_exit(last_act)).unwrap();
        exiting.started.wait_for(1);
        // A thread that is slow to exit holds up none that come after it.
        // Windows starts no thread while a thread-local destructor is running.
        let later_threads = if cfg!(windows) { 0 } else { 3 };
        for _ in 0..later_threads {
            pool.submit(|| ()).unwrap().join().unwrap();
            wait_until("the worker retires", || pool.stats().threads == 0);
        }
        exiting.open();
        pool.close();
        assert_eq!(exits.get(), 1);
    });
}

#[test]
fn a_pool_that_never_ran_anything_terminates() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let pool = builder!(2).on_terminated(counting(&ended)).build().unwrap();
        assert!(pool.wait_idle(Duration::ZERO));
        assert!(!pool.await_termination(Duration::ZERO));
        pool.shutdown();
        assert!(pool.await_termination(FOR_EVER));
        assert!(pool.await_termination(Duration::ZERO));
        assert_eq!(ended.get(), 1);
    });
}

#[test]
fn timed_waits_give_up_on_a_busy_pool_no_earlier_than_asked() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        pool.shutdown();
        for wait in [Pool::wait_idle, Pool::await_termination] {
            for timeout in [Duration::ZERO, MOMENT] {
                let start = Instant::now();
                assert!(!wait(&pool, timeout));
                assert!(start.elapsed() >= timeout);
            }
        }
        gate.open();
    });
}

#[test]
fn wait_idle_waits_for_tasks_that_tasks_submit() {
    fn relay(spawner: impl workcrew::Executor + Clone + 'static, runs: Counter) {
        runs.add();
        if runs.get() < 100 {
            let next = spawner.clone();
            spawner.execute(move || relay(next, runs)).unwrap();
        }
    }
    on_every_executor!(|| {
        let (pool, runs) = (builder!(2).build().unwrap(), Counter::new());
        relay(pool.spawner(), runs.clone());
        race(2, |_| {
            assert!(pool.wait_idle(FOR_EVER));
            assert_eq!(runs.get(), 100);
        });
        assert!(!pool.is_shutdown());
    });
}

#[test]
fn wait_idle_ends_when_shutdown_now_takes_the_backlog() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        pool.execute(boom).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(pool.wait_idle(FOR_EVER)));
            linger();
            assert_eq!(pool.shutdown_now().len(), 1);
            gate.open();
        });
    });
}

#[test]
fn the_terminated_future_ends_after_the_hook() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let builder = builder!(1).on_terminated(slowly_counting(&ended));
        let pool = builder.build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let mut end = Polled::pending(pool.terminated());
        pool.shutdown();
        assert!(end.poll().is_pending());
        gate.open();
        end.finish();
        assert_eq!(ended.get(), 1);
        assert!(pool.is_terminated());
    });
}

#[test]
fn dropping_an_executor_runs_its_backlog_and_waits() {
    on_every_executor!(|| {
        let (runs, exits) = (Counter::new(), Counter::new());
        let pool = builder!(1).build().unwrap();
        let exit = slowly_counting(&exits);
        pool.execute(|| at_thread_exit(exit)).unwrap();
        pool.execute(linger).unwrap();
        (0..10).for_each(|_| pool.execute(counting(&runs)).unwrap());
        drop(pool);
        assert_eq!((runs.get(), exits.get()), (10, 1));
    });
}

#[test]
fn a_detaching_drop_shuts_down_without_waiting() {
    on_every_executor!(|| {
        let ended = Counter::new();
        let builder = builder!(1).on_drop(OnDrop::Detach);
        let pool = builder.on_terminated(counting(&ended)).build().unwrap();
        let (gate, spawner) = (Gate::holding(&pool, 1), pool.spawner());
        let queued = pool.submit(|| 1).unwrap();
        drop(pool);
        assert_eq!(refusal(spawner.execute(|| ())), RejectReason::Shutdown);
        assert!(!queued.is_finished());
        gate.open();
        assert_eq!(queued.join().unwrap(), 1);
        ended.wait_for(1);
    });
}

#[test]
fn a_drop_while_unwinding_does_not_wait() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let queued = pool.submit(|| 1).unwrap();
        let fail = move || {
            let _pool = pool;
            boom();
        };
        catch_unwind(AssertUnwindSafe(fail)).unwrap_err();
        assert!(!queued.is_finished());
        gate.open();
        assert_eq!(queued.join().unwrap(), 1);
    });
}

#[test]
fn a_drop_after_shutdown_now_does_not_wait_for_a_stuck_task() {
    on_every_executor!(|| {
        let (pool, gate) = (builder!(1).build().unwrap(), Gate::default());
        let stuck = pool.submit(gate.task()).unwrap();
        gate.started.wait_for(1);
        pool.shutdown_now();
        drop(pool);
        assert!(!stuck.is_finished());
        gate.open();
        stuck.join().unwrap();
    });
}

#[test]
fn a_dropped_executor_frees_its_hooks() {
    on_every_executor!(|| {
        let drops = Counter::new();
        let guard = std::sync::Mutex::new(Defer::new(counting(&drops)));
        let builder = builder!(2).on_thread_start(move || drop(guard.lock()));
        let pool = builder.build().unwrap();
        run_together(&pool, 2);
        drop(pool);
        assert_eq!(drops.get(), 1);
    });
}
