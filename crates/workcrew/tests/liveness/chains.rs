//! Long chains that a program builds in a loop need no deep stack.

use std::pin::Pin;
use std::sync::Mutex;

use workcrew::policy::Block;
use workcrew::{Executor, TaskHandle};
use workcrew_testkit::prelude::*;

const WAITERS: usize = 10_000;
const LINKS: usize = 100_000;

fn joins() -> usize {
    nested_links(10_000)
}

/// Submits tasks of rising priority that each join the one before, and gives the last.
fn chain_of_joins(pool: &impl Executor) -> TaskHandle<usize> {
    let first = pool.submit(|| 0).unwrap();
    (1..=joins()).fold(first, |before, index| {
        let task = pool.task().priority(index as i32);
        task.submit(move || before.join().unwrap() + 1).unwrap()
    })
}

#[test]
fn a_worker_can_join_the_end_of_a_chain_of_joins() {
    for threads in [1, 2] {
        on_each_route(threads, |executor, _| {
            let length = on_worker(executor, |executor| chain_of_joins(executor).join());
            assert_eq!(length.unwrap(), joins());
        });
    }
}

#[test]
fn a_chain_of_joins_finishes_in_whatever_order_the_executor_takes_it() {
    on_each_executor(1, |pool| {
        assert_eq!(on_worker(&pool, chain_of_joins).join().unwrap(), joins());
    });
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, joins() + 1).build().unwrap();
        let (busy, last) = (occupy(&pool), chain_of_joins(&pool));
        drop(busy);
        assert_eq!(last.join().unwrap(), joins());
    });
}

#[test]
fn a_chain_of_joins_finishes_on_a_small_stack_and_after_shutdown() {
    on_every_executor!(|| {
        let pool = Arc::new(builder!(1).stack_size(256 << 10).build().unwrap());
        let length = on_worker(&pool, |pool| {
            let last = chain_of_joins(pool);
            pool.shutdown();
            last.join()
        });
        assert_eq!(length.unwrap(), joins());
        close_and_audit(&*pool);
    });
}

#[test]
fn a_chain_of_scoped_joins_finishes() {
    on_each_executor(1, |pool| {
        let length = on_worker(&pool, |pool| {
            pool.scope(|scope| {
                let mut last = scope.submit(|| 0)?;
                for _ in 0..joins() {
                    last = scope.submit(move || last.join().unwrap() + 1)?;
                }
                last.join()
            })
        });
        assert_eq!(length.unwrap(), joins());
    });
}

#[test]
fn a_task_deep_in_a_chain_is_still_a_worker_of_its_pool() {
    on_each_executor(1, |pool| {
        let waited = on_worker(&pool, |pool| {
            let same = pool.clone();
            let mut last = pool.submit(move || same.wait_idle(FOR_EVER)).unwrap();
            for _ in 0..joins() {
                last = pool.submit(move || last.join().unwrap()).unwrap();
            }
            last.join()
        });
        assert!(!waited.unwrap());
    });
}

#[test]
fn waiters_whose_wakers_drop_them_pass_the_place_on() {
    for shut_down in [false, true] {
        watchdog(move || {
            let (pool, dropped) = (tiny_pool(), Counter::new());
            let full = saturate(&pool);
            for _ in 0..WAITERS {
                let slot = Arc::new(Mutex::new(None));
                let give_up = with!(slot => move || {
                    let waiter = slot.lock().unwrap().take();
                    drop(waiter);
                });
                let mut waiter = pool.submit_async(owning(Defer::new(counting(&dropped))));
                assert!(poll_with(Pin::new(&mut waiter), give_up).is_pending());
                *slot.lock().unwrap() = Some(waiter);
            }
            let last = Polled::pending(pool.submit_async(|| ()));
            if shut_down {
                pool.shutdown();
            }
            drop(full);
            assert_eq!(last.finish().is_err(), shut_down);
            dropped.wait_for(WAITERS);
        });
    }
}

/// Tokens that each cancel the next. Gives the first.
fn chain_ending_in(last: CancelToken) -> CancelToken {
    (0..LINKS).fold(last, |next, _| {
        let token = CancelToken::new();
        token.on_cancel(move || next.cancel());
        token
    })
}

#[test]
fn cancelling_a_token_reaches_the_end_of_a_chain_of_callbacks() {
    watchdog(|| {
        let last = CancelToken::new();
        chain_ending_in(last.clone()).cancel();
        assert!(last.is_cancelled());
    });
}

#[test]
fn a_chain_of_tokens_can_be_dropped_uncancelled() {
    watchdog(|| {
        let (last, probe) = (CancelToken::new(), Probe::new());
        last.on_cancel(probe.task());
        drop(chain_ending_in(last));
        probe.assert_dropped_unrun(1);
    });
}

#[test]
fn dropping_a_handle_cancels_a_chain_of_tasks_that_own_each_others_handles() {
    on_each_executor(1, |pool| {
        let _busy = occupy(&pool);
        let submit = |before| pool.submit(owning(before)).unwrap().cancel_on_drop();
        drop((0..LINKS).fold(None, |before, _| Some(submit(before))));
        assert_eq!(pool.stats().cancelled, LINKS as u64);
    });
}

#[test]
fn dropping_a_handle_cancels_a_chain_of_timers_that_own_each_others_handles() {
    with_rig(threads(1), |rig| {
        let set = |before| rig.schedule(HOUR, owning(before)).unwrap().cancel_on_drop();
        drop((0..LINKS).fold(None, |before, _| Some(set(before))));
        assert_eq!(rig.stats().cancelled, LINKS as u64);
    });
}

#[test]
fn a_chain_of_wakers_that_each_settle_the_next_handle_finishes() {
    let endings: [fn(Job); 2] = [Job::run, drop];
    for end in endings {
        watchdog(move || {
            let (mut first, last) = Job::with_handle(|| ());
            let mut handles = Vec::new();
            for _ in 0..LINKS {
                let (job, mut handle) = Job::with_handle(|| ());
                let next = Mutex::new(Some(std::mem::replace(&mut first, job)));
                let end_next = move || end(next.lock().unwrap().take().unwrap());
                assert!(poll_with(Pin::new(&mut handle), end_next).is_pending());
                handles.push(handle);
            }
            end(first);
            assert!(last.is_finished());
        });
    }
}

/// The wake-up of a waiter is deferred deep in a chain of callbacks, and the callback then blocks.
#[test]
fn a_callback_deep_in_a_chain_can_block_for_room() {
    for depth in 28..36 {
        watchdog(move || {
            let pool = Arc::new(tiny_pool_with(Block::forever()));
            let (busy, queued) = (occupy(&pool), pool.submit(|| ()).unwrap());
            let mut waiter = Box::pin(pool.submit_async(|| ()));
            let slot = Arc::new(Mutex::new(None));
            let give_up = with!(slot => move || drop(slot.lock().unwrap().take()));
            assert!(poll_with(waiter.as_mut(), give_up).is_pending());
            *slot.lock().unwrap() = Some(waiter);
            let mut step: Box<dyn FnOnce() + Send> = Box::new(with!(pool => move || {
                // The waiter is granted the place, and gives it up only when it is woken.
                queued.cancel();
                pool.execute(|| ()).unwrap();
            }));
            for _ in 0..depth {
                let (promise, handle) = TaskHandle::promise();
                handle.on_done(move |_| step());
                step = Box::new(move || promise.complete(Ok(())));
            }
            promptly(step);
            drop(busy);
        });
    }
}

#[test]
fn a_chain_of_callbacks_that_each_wait_needs_no_deep_stack() {
    watchdog(|| {
        let (_never, pending) = TaskHandle::<()>::promise();
        let pending = Arc::new(pending);
        let (first, mut last) = TaskHandle::promise();
        for _ in 0..nested_links(20_000) {
            let (promise, next) = TaskHandle::promise();
            last.on_done(with!(pending => move |result| {
                promise.complete(result);
                pending.wait_timeout(Duration::from_micros(20));
            }));
            last = next;
        }
        first.complete(Ok(7));
        assert_eq!(last.join().unwrap(), 7);
    });
}

#[test]
fn a_chain_of_inline_stages_that_each_complete_a_promise_needs_no_deep_stack() {
    watchdog(|| {
        let (first, mut last) = TaskHandle::promise();
        for _ in 0..nested_links(20_000) {
            let (promise, next) = TaskHandle::promise();
            drop(last.then_on(Executors::inline(), move |value| {
                promise.complete(Ok(value))
            }));
            last = next;
        }
        first.complete(Ok(7));
        assert_eq!(last.join().unwrap(), 7);
    });
}

#[test]
fn every_callback_of_a_chain_can_block_for_room() {
    watchdog(|| {
        let pool = Arc::new(hand_off(1, 1).policy(Block::forever()).build().unwrap());
        let (first, mut last) = TaskHandle::promise();
        for _ in 0..100 {
            let (promise, next) = TaskHandle::promise();
            last.on_done(with!(pool => move |result| {
                promise.complete(result);
                pool.execute(|| thread::sleep(MOMENT)).unwrap();
            }));
            last = next;
        }
        first.complete(Ok(()));
        pool.close();
        assert_eq!(pool.stats().completed, 100);
    });
}

#[test]
fn a_chain_of_closures_that_each_own_the_one_before_is_dropped_without_recursion() {
    watchdog(|| {
        let probe = Probe::new();
        let own = |earlier, n| match n % 2 {
            0 => Job::new(owning(earlier)),
            _ => Job::builder().priority(1).build(owning(earlier)),
        };
        drop((0..100_000).fold(Job::new(probe.task()), own));
        probe.assert_dropped_unrun(1);
    });
}
