//! A call keeps its time-out, whatever user code is doing on another thread.

use std::pin::Pin;
use std::thread::JoinHandle;

use workcrew::policy::{Block, CallerRuns};
use workcrew::{Executor, Lane, ThreadPoolBuilder};
use workcrew_testkit::prelude::*;

/// A pool whose first thread start is stuck in its factory, on another thread.
struct Starting<P> {
    pool: Arc<P>,
    factory: Gate,
    submitter: JoinHandle<()>,
}

impl<P: Executor + 'static> Starting<P> {
    fn new(pool: P, factory: Gate) -> Self {
        let pool = Arc::new(pool);
        let submitter = thread::spawn(with!(pool => move || pool.execute(|| ()).unwrap()));
        factory.started.wait_for(1);
        Self {
            pool,
            factory,
            submitter,
        }
    }

    fn finish(self) {
        self.factory.open();
        self.submitter.join().unwrap();
    }
}

macro_rules! starting {
    ($builder:expr) => {{
        let gate = Gate::default();
        let builder = $builder.thread_factory(with!(gate => move |thread, work| {
            gate.pass();
            thread.spawn(work)
        }));
        Starting::new(builder.build().unwrap(), gate)
    }};
}

fn shapes() -> [ThreadPoolBuilder; 3] {
    [tiny(), hand_off(1, 1), sized(1, 1)]
}

#[test]
fn try_execute_does_not_call_a_slow_thread_start_a_failed_one() {
    watchdog(|| {
        for builder in shapes() {
            let starting = starting!(builder);
            let executed = promptly(|| starting.pool.try_execute(|| ()));
            assert_eq!(refusal(executed), RejectReason::Saturated);
            let submitted = promptly(|| starting.pool.try_submit(|| ()));
            assert_eq!(refusal(submitted), RejectReason::Saturated);
            starting.finish();
        }
    });
}

#[test]
fn submit_async_is_pending_during_a_slow_thread_start_and_is_woken_after_it() {
    watchdog(|| {
        for builder in shapes() {
            let starting = starting!(builder);
            let pool = starting.pool.clone();
            let waiter = promptly(|| Polled::pending(pool.submit_async(|| 7)));
            starting.finish();
            assert_eq!(waiter.finish().unwrap().join().unwrap(), 7);
        }
    });
}

#[test]
fn a_blocking_policy_keeps_its_time_out_during_a_slow_thread_start() {
    watchdog(|| {
        for builder in [tiny(), hand_off(1, 1)] {
            let starting = starting!(builder.policy(Block::timeout(MOMENT)));
            let mut attempts = (0..2).map(|_| promptly(|| starting.pool.execute(|| ())));
            let refused = attempts.find_map(Result::err).expect("a refusal");
            assert_ne!(refused.reason(), RejectReason::SpawnFailed);
            starting.finish();
        }
    });
}

#[test]
fn timed_waits_return_during_a_slow_thread_start() {
    on_every_executor!(|| {
        let starting = starting!(builder!(1));
        let pool = &starting.pool;
        let batch = promptly(|| pool.invoke_all_timeout([|| ()], MOMENT));
        assert_matches!(batch[..], [Err(TaskError::Expired)]);
        promptly(|| (pool.wait_idle(MOMENT), pool.stats()));
        assert!(!promptly(|| pool.await_termination(MOMENT)));
        starting.finish();
    });
}

/// Shuts the pool down, and asserts that timed waits return while `stuck` holds a thread of it.
#[track_caller]
fn assert_waits_return_while(stuck: &Gate, pool: &dyn Pool) {
    pool.shutdown();
    stuck.started.wait_for(1);
    // Many calls, so that a wait that is long but bounded adds up to a failure too.
    promptly(|| {
        for timeout in [NOW, MOMENT].repeat(10) {
            pool.wait_idle(timeout);
            assert!(!pool.await_termination(timeout));
        }
    });
    stuck.open();
    close_and_audit(pool);
}

#[test]
fn timed_waits_return_during_a_slow_hook() {
    on_every_executor!(|| {
        for hook in 0..4 {
            let (gate, builder) = (Gate::default(), builder!(1));
            let stall = gate.task();
            let builder = match hook {
                0 => builder.on_thread_start(stall),
                1 => builder.before_execute(move |_| stall()),
                2 => builder.after_execute(move |_, _| stall()),
                _ => builder.on_thread_stop(stall),
            };
            let pool: Pool = builder.build().unwrap();
            pool.execute(|| ()).unwrap();
            assert_waits_return_while(&gate, &pool);
        }
    });
}

#[test]
fn timed_waits_return_while_the_factorys_thread_cleans_up() {
    on_every_executor!(|| {
        let gate = Gate::default();
        let builder = builder!(1).thread_factory(with!(gate => move |thread, work| {
            let clean_up = gate.task();
            thread.spawn(move || {
                work();
                clean_up();
            })
        }));
        let pool: Pool = builder.build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_waits_return_while(&gate, &pool);
    });
}

#[test]
fn timed_waits_return_during_a_slow_cancel_callback() {
    on_each_executor(1, |pool| {
        let (callback, registered) = (Gate::default(), Latch::new());
        let task = pool.submit(with!(callback, registered => move || {
            CancelToken::current().on_cancel(callback.task());
            registered.open();
            callback.started.wait_for(1);
        }));
        let task = task.unwrap();
        registered.wait();
        thread::scope(|scope| {
            scope.spawn(|| task.cancel());
            assert!(promptly(|| task.wait_timeout(FOR_EVER)));
            assert_waits_return_while(&callback, &*pool);
        });
    });
}

#[test]
fn timed_waits_return_during_a_slow_waker() {
    on_each_executor(1, |pool| {
        let (busy, waker) = (occupy(&pool), Gate::default());
        let mut task = pool.submit(|| ()).unwrap();
        assert!(poll_with(Pin::new(&mut task), waker.task()).is_pending());
        drop(busy);
        waker.started.wait_for(1);
        assert!(promptly(|| task.wait_timeout(NOW)));
        assert_waits_return_while(&waker, &*pool);
    });
}

/// Starts `wait` on a thread, and returns once the kernel says that the thread is asleep.
#[cfg(target_os = "linux")]
fn asleep_in<T: Send + 'static>(wait: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let (announce, announced) = std::sync::mpsc::channel();
    let waiter = thread::spawn(move || {
        announce.send(OsThread::current()).unwrap();
        wait()
    });
    let sleeper = announced.recv().unwrap();
    wait_until("the thread sleeps", || {
        let before = sleeper.activity();
        linger();
        before.contains("sleeping") && sleeper.activity() == before
    });
    waiter
}

#[test]
#[cfg(target_os = "linux")]
fn every_waiter_sees_an_idle_moment_that_the_first_of_them_ends() {
    on_each_executor(1, |pool| {
        for _ in 0..10 {
            let (busy, next) = (occupy(&pool), Gate::default());
            let waiters = [(); 4].map(|()| {
                asleep_in(with!(pool, next => move || {
                    let idle = pool.wait_idle(PATIENCE / 4);
                    pool.execute(next.task()).unwrap();
                    idle
                }))
            });
            drop(busy);
            let idle = waiters.map(|waiter| waiter.join().unwrap());
            next.open();
            assert_eq!(idle, [true; 4]);
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}

#[test]
fn a_poll_of_an_expired_submission_returns_during_a_slow_thread_start() {
    watchdog(|| {
        let starting = starting!(tiny());
        let mut expired = starting.pool.task().start_within(NOW).submit_async(|| ());
        assert!(promptly(|| Poller::new().poll(&mut expired)).is_ready());
        starting.finish();
    });
}

#[test]
fn a_timed_batch_keeps_its_time_out_during_a_slow_thread_start() {
    watchdog(|| {
        for builder in [tiny().policy(CallerRuns), tiny().policy(Block::forever())] {
            let starting = starting!(builder);
            let results = promptly(|| starting.pool.invoke_all_timeout([|| ()], 5 * MOMENT));
            assert_matches!(results[0], Err(TaskError::Expired));
            starting.finish();
        }
    });
}

#[test]
fn an_idle_moment_that_a_lanes_timer_ends_is_seen() {
    on_each_executor(1, |pool| {
        let lane = Lane::new(pool.dyn_spawner());
        for _ in 0..2000 {
            let go = Latch::new();
            let task = pool.submit(with!(go => move || go.wait())).unwrap();
            let idle = Polled::pending(pool.idle());
            go.open();
            while !task.is_finished() {
                thread::yield_now();
            }
            let timer = lane.submit_after(HOUR, || ()).unwrap();
            idle.finish();
            timer.cancel();
        }
    });
}

#[test]
fn the_destructor_of_a_task_that_expires_in_line_can_block_for_room() {
    watchdog(|| {
        let pool = Arc::new(hand_off(1, 1).policy(Block::forever()).build().unwrap());
        let (busy, dropping) = (occupy(&pool), Latch::new());
        let resubmit = Defer::new(with!(pool, dropping => move || {
            dropping.open();
            pool.execute(|| ()).unwrap();
        }));
        thread::scope(|scope| {
            let task = pool.task().start_within(10 * MOMENT);
            scope.spawn(|| task.execute(|| drop(resubmit)).unwrap());
            dropping.wait();
            drop(busy);
        });
        pool.close();
        assert_eq!(pool.stats().expired, 1);
    });
}
