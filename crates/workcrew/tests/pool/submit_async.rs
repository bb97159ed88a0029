//! `submit_async` as back-pressure, polled by hand.

use std::pin::pin;
use std::task::Poll;

use workcrew::RejectReason;
use workcrew::policy::Discard;
use workcrew_testkit::prelude::*;

#[test]
fn with_room_the_first_poll_submits() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let Poll::Ready(handle) = poll_with(pin!(pool.submit_async(|| 1)), || ()) else {
            panic!("an empty pool made a submitter wait");
        };
        assert_eq!(handle.unwrap().join().unwrap(), 1);
    });
}

#[test]
fn it_waits_for_room_whatever_the_policy() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 1).policy(Discard).build().unwrap();
        let gate = Gate::saturating(&pool);
        let mut waiter = Polled::pending(pool.submit_async(|| 1));
        assert!(waiter.poll().is_pending());
        assert_eq!(
            waiter.wake_ups().get(),
            0,
            "it must not poll itself in a loop"
        );
        gate.open();
        assert_eq!(waiter.finish().unwrap().join().unwrap(), 1);
        assert_eq!(pool.stats().rejected, 0);
    });
}

#[test]
fn only_the_latest_waker_is_woken() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (gate, stale) = (Gate::saturating(&pool), Counter::new());
        let mut future = pin!(pool.submit_async(|| ()));
        assert!(poll_with(future.as_mut(), counting(&stale)).is_pending());
        let waiter = Polled::pending(future);
        gate.open();
        waiter.finish().unwrap();
        assert_eq!(stale.get(), 0);
    });
}

#[test]
fn shutdown_wakes_it_with_its_task_unrun() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (gate, runs) = (Gate::saturating(&pool), Counter::new());
        let waiters = [(); 3].map(|()| Polled::pending(pool.submit_async(counting(&runs))));
        pool.shutdown();
        for (earlier, waiter) in waiters.into_iter().enumerate() {
            let refused = waiter.finish().unwrap_err();
            assert_eq!(refused.reason(), RejectReason::Shutdown);
            assert_eq!(runs.get(), earlier);
            refused.into_task().run();
        }
        gate.open();
    });
}

#[test]
fn more_threads_or_more_capacity_wake_it() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::saturating(&pool);
        let waiter = Polled::pending(pool.submit_async(gate.task()));
        pool.resize(1, 2).unwrap();
        waiter.finish().unwrap();
        let waiter = Polled::pending(pool.submit_async(gate.task()));
        pool.set_queue_capacity(2).unwrap();
        waiter.finish().unwrap();
        gate.started.wait_for(2);
        assert_eq!((pool.stats().threads, pool.stats().queued), (2, 2));
        gate.open();
    });
}

#[test]
fn a_waiter_that_is_woken_but_not_polled_holds_up_one_place_at_most() {
    watchdog(|| {
        let pool = Queue::Linked.pool(1, 1, 3).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        (0..3).for_each(|_| pool.execute(|| ()).unwrap());
        let neglected = Polled::pending(pool.submit_async(|| ()));
        let next = Polled::pending(pool.submit_async(|| ()));
        gate.open();
        next.finish().unwrap().join().unwrap();
        wait_until("the backlog ends", || pool.stats().completed == 5);

        let gate = Gate::default();
        (0..3).for_each(|_| pool.try_execute(gate.task()).unwrap());
        gate.open();
        neglected.finish().unwrap();
    });
}

#[test]
fn a_waiter_that_is_woken_but_not_polled_does_not_delay_termination() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::saturating(&pool);
        let waiter = Polled::pending(pool.submit_async(|| ()));
        gate.open();
        waiter.wake_ups().wait_for(1);
        pool.close();
        match waiter.finish() {
            Ok(handle) => assert!(handle.is_finished()),
            Err(refused) => assert_eq!(refused.reason(), RejectReason::Shutdown),
        }
    });
}

#[test]
fn dropping_a_woken_waiter_passes_its_turn_on() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let queued = pool.submit(|| ()).unwrap();
        let first = Polled::pending(pool.submit_async(|| ()));
        let second = Polled::pending(pool.submit_async(|| ()));
        queued.cancel();
        first.wake_ups().wait_for(1);
        drop(first);
        second.finish().unwrap();
        gate.open();
    });
}

#[test]
fn dropping_waiters_drops_their_tasks_and_loses_no_place() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let (gate, drops) = (Gate::saturating(&pool), Counter::new());
        let submission = || pool.submit_async(owning(Defer::new(counting(&drops))));
        drop(submission());
        drop(Polled::pending(submission()));
        let woken = Polled::pending(submission());
        gate.open();
        woken.wake_ups().wait_for(1);
        drop(woken);
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!((drops.get(), pool.stats().completed), (3, 2));

        let gate = Gate::saturating(&pool);
        assert_eq!(refusal(pool.try_execute(|| ())), RejectReason::Saturated);
        gate.open();
    });
}

#[test]
fn a_waiter_is_not_starved_by_a_submitter_that_always_gets_there_first() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::holding(&pool, 1);
        let mut rival = pool.submit(|| ()).ok();
        let mut waiter = Polled::pending(pool.submit_async(|| ()));
        let admitted = (0..100).any(|_| {
            if let Some(queued) = &rival {
                queued.cancel();
            }
            rival = pool.try_submit(|| ()).ok();
            matches!(waiter.poll(), Poll::Ready(Ok(_)))
        });
        assert!(admitted);
        gate.open();
    });
}

#[test]
fn a_waiter_whose_place_vanishes_before_it_is_polled_still_gets_in() {
    watchdog(|| {
        let pool = tiny().build().unwrap();
        let gate = Gate::saturating(&pool);
        let waiter = Polled::pending(pool.submit_async(|| 1));
        pool.set_queue_capacity(2).unwrap();
        pool.set_queue_capacity(1).unwrap();
        gate.open();
        assert_eq!(waiter.finish().unwrap().join().unwrap(), 1);
    });
}

#[test]
fn a_waiter_gets_a_thread_even_if_the_last_one_retired_before_it_was_polled() {
    watchdog(|| {
        for builder in [hand_off(0, 1), Queue::Linked.pool(0, 1, 1)] {
            let pool = builder.keep_alive(MOMENT / 10).build().unwrap();
            let gate = Gate::holding(&pool, 1);
            while pool.try_execute(|| ()).is_ok() {}
            let waiter = Polled::pending(pool.submit_async(|| 1));
            gate.open();
            waiter.wake_ups().wait_for(1);
            linger();
            assert_eq!(waiter.finish().unwrap().join().unwrap(), 1);
        }
    });
}
