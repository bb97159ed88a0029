//! User code runs under none of the pool's locks, so all of it may call back in.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use workcrew::policy::{Abort, Discard, DiscardOldest};
use workcrew::{CancelToken, ThreadPoolBuilder, ThreadPoolExecutor};

use crate::policies::Policy;
use workcrew_testkit::prelude::*;

/// Calls back into a pool by every route that could take a lock, and counts the visits.
#[derive(Clone)]
struct Visitor {
    pool: Weak<ThreadPoolExecutor>,
    visits: Counter,
}

impl Visitor {
    fn visit(&self) {
        if let Some(pool) = self.pool.upgrade() {
            let stats = pool.stats();
            pool.resize(stats.core_threads, stats.max_threads).unwrap();
            pool.set_keep_alive(FOR_EVER).unwrap();
            pool.wait_idle(std::time::Duration::ZERO);
            pool.await_termination(std::time::Duration::ZERO);
            assert!(!format!("{pool:?}").is_empty());
            self.visits.add();
        }
    }

    fn hook(&self) -> impl Fn() + Send + Sync + use<> {
        let visitor = self.clone();
        move || visitor.visit()
    }

    /// A value whose destructor visits, and also submits and cancels a task.
    fn guard(&self) -> Defer {
        let visitor = self.clone();
        Defer::new(move || {
            if let Ok(handle) = visitor.pool.upgrade().unwrap().try_submit(|| ()) {
                handle.cancel();
            }
            visitor.visit();
        })
    }
}

fn visited(
    configure: impl FnOnce(&Visitor) -> ThreadPoolBuilder,
) -> (Arc<ThreadPoolExecutor>, Visitor) {
    let visits = Counter::new();
    let visitor = |pool| Visitor {
        pool,
        visits: visits.clone(),
    };
    let pool = Arc::new_cyclic(|pool| configure(&visitor(pool.clone())).build().unwrap());
    let visitor = visitor(Arc::downgrade(&pool));
    (pool, visitor)
}

#[test]
fn every_hook_and_the_factory_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|visitor| {
            let [factory, before, after, panicked] = [(); 4].map(|()| visitor.hook());
            tiny()
                .thread_factory(move |thread, work| {
                    factory();
                    thread.spawn(work)
                })
                .on_thread_start(visitor.hook())
                .before_execute(move |_| before())
                .after_execute(move |_, _| after())
                .on_panic(move |_| panicked())
                .on_thread_stop(visitor.hook())
                .on_terminated(visitor.hook())
        });
        pool.execute(boom).unwrap();
        pool.close();
        assert_eq!(visitor.visits.get(), 7);
    });
}

#[test]
fn the_factory_may_submit_to_the_pool_it_is_starting() {
    watchdog(|| {
        for builder in [sized(1, 1), sized(0, 1), sized(2, 2), hand_off(0, 1)] {
            let (runs, accepted) = (Counter::new(), Counter::new());
            let (pool, _) = visited(|visitor| {
                let (pool, first) = (visitor.pool.clone(), AtomicBool::new(true));
                let (task, accepted) = (counting(&runs), accepted.clone());
                builder.thread_factory(move |thread, work| {
                    let pool = pool.upgrade().unwrap();
                    if first.swap(false, SeqCst) && pool.execute(task.clone()).is_ok() {
                        accepted.add();
                    }
                    thread.spawn(work)
                })
            });
            pool.execute(counting(&runs)).unwrap();
            pool.close();
            assert_eq!(runs.get(), 1 + accepted.get());
        }
    });
}

#[test]
fn the_factory_may_shut_the_pool_down() {
    watchdog(|| {
        let (pool, _) = visited(|visitor| {
            let pool = visitor.pool.clone();
            tiny().thread_factory(move |thread, work| {
                pool.upgrade().unwrap().shutdown();
                thread.spawn(work)
            })
        });
        let runs = Counter::new();
        let accepted = pool.execute(counting(&runs)).is_ok();
        assert!(pool.await_termination(FOR_EVER));
        assert_eq!(runs.get(), usize::from(accepted));
    });
}

#[test]
fn the_factory_may_wait_for_the_thread_it_started() {
    watchdog(|| {
        let started = Counter::new();
        let builder = tiny().on_thread_start(counting(&started));
        let builder = builder.thread_factory(move |thread, work| {
            let handle = thread.spawn(work);
            started.wait_for(1);
            handle
        });
        let pool = builder.build().unwrap();
        assert_eq!(pool.submit(|| 1).unwrap().join().unwrap(), 1);
    });
}

#[test]
fn a_policy_may_grow_the_pool_replace_itself_and_offer_again() {
    watchdog(|| {
        let (pool, visitor) = visited(|visitor| {
            let visitor = visitor.clone();
            tiny().policy(Policy::new(move |job, _, admission| {
                visitor.visit();
                let pool = visitor.pool.upgrade().unwrap();
                pool.set_policy(Abort);
                pool.resize(1, 2).unwrap();
                admission.offer(job)
            }))
        });
        let gate = Gate::saturating(&pool);
        assert_eq!(pool.submit(|| 1).unwrap().join().unwrap(), 1);
        assert_eq!((visitor.visits.get(), pool.stats().rejected), (1, 0));
        gate.open();
    });
}

#[test]
fn a_replaced_policys_destructor_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|visitor| {
            let pool = visitor.pool.clone();
            let replace_again = Defer::new(move || pool.upgrade().unwrap().set_policy(Abort));
            let guards = std::sync::Mutex::new([visitor.guard(), replace_again]);
            tiny().policy(Policy::new(move |_, _, _| {
                let _owned = &guards;
                Ok(())
            }))
        });
        pool.set_policy(Discard);
        assert_eq!(visitor.visits.get(), 1);
    });
}

#[test]
fn destructors_may_call_back_however_their_task_ends() {
    on_every_queue(|queue| {
        let (pool, visitor) = visited(|_| queue.pool(1, 1, 1).policy(DiscardOldest));
        let submit = || pool.submit(owning(visitor.guard())).unwrap();
        let assert_visits = |after, visits| assert_eq!(visitor.visits.get(), visits, "{after}");

        submit().join().unwrap();
        assert_visits("running", 1);
        assert!(pool.wait_idle(FOR_EVER));
        let gate = Gate::holding(&*pool, 1);
        submit().cancel();
        assert_visits("cancelling", 2);
        let late = pool.task().start_within(MOMENT / 10);
        late.submit(owning(visitor.guard()))
            .unwrap()
            .join()
            .unwrap_err();
        assert_visits("expiry", 3);
        submit();
        submit();
        assert_visits("eviction", 4);
        pool.set_policy(Discard);
        submit();
        assert_visits("discarding", 5);
        drop(pool.shutdown_now());
        assert_visits("shutdown_now", 6);
        gate.open();
    });
}

#[test]
fn the_destructors_of_unclaimed_results_and_payloads_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|_| sized(1, 1));
        let gate = Gate::holding(&*pool, 1);
        let (result, payload) = (visitor.guard(), visitor.guard());
        drop(pool.submit(move || result).unwrap());
        let task = move || std::panic::resume_unwind(Box::new(payload));
        pool.execute(task).unwrap();
        gate.open();
        visitor.visits.wait_for(2);
    });
}

#[test]
fn wakers_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|_| tiny());
        let gate = Gate::holding(&*pool, 1);
        let mut handle = pool.submit(|| ()).unwrap();
        let (mut room, mut end) = (pin!(pool.submit_async(|| ())), pin!(pool.terminated()));
        assert!(poll_with(Pin::new(&mut handle), visitor.hook()).is_pending());
        assert!(poll_with(room.as_mut(), visitor.hook()).is_pending());
        assert!(poll_with(end.as_mut(), visitor.hook()).is_pending());
        gate.open();
        visitor.visits.wait_for(2);
        pool.shutdown();
        visitor.visits.wait_for(3);
    });
}

#[test]
fn a_replaced_wakers_destructor_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|_| tiny());
        let gate = Gate::saturating(&pool);
        let guarded_waker = || {
            let guard = std::sync::Mutex::new(visitor.guard());
            move || drop(guard.lock())
        };
        {
            let (mut room, mut end) = (pin!(pool.submit_async(|| ())), pin!(pool.terminated()));
            for _ in 0..2 {
                assert!(poll_with(room.as_mut(), guarded_waker()).is_pending());
                assert!(poll_with(end.as_mut(), guarded_waker()).is_pending());
            }
        }
        assert_eq!(visitor.visits.get(), 4);
        gate.open();
    });
}

#[test]
fn a_cancel_callback_fired_by_shutdown_now_may_call_back() {
    watchdog(|| {
        let (pool, visitor) = visited(|_| tiny());
        let (gate, callback) = (Gate::default(), visitor.guard());
        let wait = gate.task();
        let task = move || {
            CancelToken::current().on_cancel(owning(callback));
            wait();
        };
        pool.execute(task).unwrap();
        gate.started.wait_for(1);
        assert!(pool.shutdown_now().is_empty());
        assert_eq!(visitor.visits.get(), 1);
        gate.open();
    });
}

#[test]
fn a_retiring_workers_last_code_may_submit() {
    watchdog(|| {
        let runs = Counter::new();
        let (pool, _) = visited(|visitor| {
            let (pool, task, stops) = (visitor.pool.clone(), counting(&runs), Counter::new());
            let builder = sized(0, 1).keep_alive(std::time::Duration::ZERO);
            builder.on_thread_stop(move || {
                stops.add();
                if stops.get() == 1 {
                    let (spawner, task) = (pool.upgrade().unwrap().spawner(), task.clone());
                    spawner.execute(task.clone()).unwrap();
                    at_thread_exit(move || spawner.execute(task).unwrap());
                }
            })
        });
        pool.execute(thread::yield_now).unwrap();
        runs.wait_for(2);
        pool.close();
    });
}
