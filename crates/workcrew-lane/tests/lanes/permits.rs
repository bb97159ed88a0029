//! Who may use a task's permit while that task waits.

use std::sync::mpsc;

use workcrew::policy::Block;
use workcrew::{Lane, TaskHandle};
use workcrew_testkit::prelude::*;

use crate::serial;

#[test]
fn keys_that_join_each_other_give_one_deadlock() {
    watchdog(|| {
        let pool = Executors::fixed(2).unwrap();
        let accounts = Lane::builder().build_keyed(pool.spawner()).unwrap();
        let both = Counter::new();
        let transfers = [(1, 2), (2, 1)].map(|(from, to)| {
            let transfer = with!(accounts, both => move || {
                both.add();
                both.wait_for(2);
                accounts.key(to).submit(|| ()).unwrap().join()
            });
            accounts.key(from).submit(transfer).unwrap()
        });
        assert_matches!(
            transfers.map(|transfer| transfer.join().unwrap()),
            [Ok(()), Err(TaskError::Deadlock)] | [Err(TaskError::Deadlock), Ok(())]
        );
        close_and_audit(&pool);
    });
}

#[test]
fn a_permit_is_lent_through_another_thread_to_a_task_that_goes_first() {
    for threads in [1, 8] {
        watchdog(move || {
            let (pool, other) = (
                Executors::fixed(threads).unwrap(),
                Executors::fixed(1).unwrap(),
            );
            let (lane, log) = (Lane::serial(pool.spawner()), Log::new());
            let holder = with!(lane, log => move || {
                lane.execute(log.recorder("later")).unwrap();
                let inner = log.recorder("borrower");
                let between = other.submit(move || lane.submit(inner).unwrap().join());
                between.unwrap().join().unwrap().unwrap();
                log.push("holder");
            });
            lane.submit(holder).unwrap().join().unwrap();
            lane.close();
            assert_eq!(log.events(), ["borrower", "holder", "later"]);
        });
    }
}

#[test]
fn a_holder_lends_to_one_task_at_a_time() {
    watchdog(|| {
        let pool = Executors::fixed(8).unwrap();
        let (lane, at_once) = (
            Lane::serial(pool.spawner()),
            Arc::new(Concurrency::default()),
        );
        let holder = with!(lane, at_once => move || {
            let part = |_| lane.submit(with!(at_once => move || at_once.during(linger))).unwrap();
            TaskHandle::all((0..20).map(part)).join().unwrap();
            at_once.during(linger);
        });
        lane.submit(holder).unwrap().join().unwrap();
        assert_eq!(at_once.peak(), 1);
    });
}

#[test]
fn a_holder_goes_on_only_once_its_permit_is_back() {
    watchdog(|| {
        let (pool, other) = (Executors::fixed(2).unwrap(), Executors::fixed(1).unwrap());
        let (lane, log, borrower) = (Lane::serial(pool.spawner()), Log::new(), Gate::default());
        let (promise, failing) = TaskHandle::promise();
        let holder = with!(lane, log, borrower => move || {
            let slow = with!(log => move || {
                borrower.pass();
                log.push("borrower");
            });
            let between = other.submit(move || lane.submit(slow).unwrap().join().unwrap());
            TaskHandle::all([failing, between.unwrap()]).join().unwrap_err();
            log.push("holder");
        });
        let holder = lane.submit(holder).unwrap();
        borrower.started.wait_for(1);
        promise.complete(Err(TaskError::Cancelled));
        linger();
        borrower.open();
        holder.join().unwrap();
        assert_eq!(log.events(), ["borrower", "holder"]);
    });
}

#[test]
fn a_task_that_the_holder_is_not_waiting_for_gets_no_permit() {
    watchdog(|| {
        let (pool, log) = (Executors::fixed(2).unwrap(), Log::new());
        let (lane, queries) = (Lane::serial(pool.spawner()), Lane::serial(pool.spawner()));
        let (busy, begun) = (occupy(&pool), Latch::new());
        let (send_third, third) = mpsc::channel::<TaskHandle<()>>();
        let first = with!(queries, log, begun => move || {
            let strangers = move || _ = third.recv().unwrap().wait_timeout(MOMENT);
            queries.execute(strangers).unwrap();
            begun.open();
            queries.submit(|| ()).unwrap().join().unwrap();
            log.push(1);
        });
        lane.execute(first).unwrap();
        lane.execute(log.recorder(2)).unwrap();
        send_third
            .send(lane.submit(log.recorder(3)).unwrap())
            .unwrap();
        begun.wait();
        assert!(lane.wait_idle(FOR_EVER));
        drop(busy);
        assert_eq!(log.events(), [1, 2, 3]);
    });
}

#[test]
fn a_stranger_on_the_holders_stack_cannot_use_its_permit() {
    watchdog(|| {
        let (pool, log) = (Executors::fixed(1).unwrap(), Log::new());
        let (lane, queries) = (Lane::serial(pool.spawner()), Lane::serial(pool.spawner()));
        let first = with!(lane, log => move || {
            lane.execute(log.recorder(2)).unwrap();
            let third = lane.submit(log.recorder(3)).unwrap();
            let stranger = queries.submit(|| third.join()).unwrap();
            queries.submit(|| ()).unwrap().join().unwrap();
            log.push(1);
            stranger.join().unwrap()
        });
        assert_matches!(
            lane.submit(first).unwrap().join(),
            Ok(Err(TaskError::Deadlock))
        );
        lane.close();
        assert_eq!(log.events(), [1, 2]);
    });
}

#[test]
fn joins_under_a_rate_finish_on_one_thread_and_keep_the_rate() {
    const PERIOD: Duration = Duration::from_millis(20);
    for builder in [Lane::builder, serial] {
        watchdog(move || {
            let pool = Executors::fixed(1).unwrap();
            let lane = builder().rate(1, PERIOD).build(pool.spawner()).unwrap();
            let (start, queued) = (Instant::now(), Latch::new());
            let fetch = with!(lane, queued => move || {
                queued.wait();
                lane.submit(|| "page").unwrap().join()
            });
            let fetch = lane.submit(fetch).unwrap();
            let report = lane.submit(|| fetch.join()).unwrap();
            queued.open();
            assert_matches!(report.join(), Ok(Ok(Ok("page"))));
            assert!(start.elapsed() >= 2 * PERIOD);
        });
    }
}

#[test]
fn a_permit_of_a_total_limit_is_lent_across_keys() {
    watchdog(|| {
        let pool = Executors::fixed(2).unwrap();
        let keys = Lane::builder()
            .total_limit(1)
            .build_keyed(pool.spawner())
            .unwrap();
        let outer = with!(keys => move || keys.key(2).submit(|| 7).unwrap().join());
        assert_matches!(keys.key(1).submit(outer).unwrap().join(), Ok(Ok(7)));
        assert_eq!(keys.key(2).submit(|| 8).unwrap().join().unwrap(), 8);
    });
}

#[test]
fn a_holder_that_feeds_its_own_full_lane_is_not_buried_at_once_and_stays_bounded() {
    watchdog(|| {
        let pool = Executors::fixed(1).unwrap();
        let keys = Lane::builder().capacity(1).policy(Block::forever());
        let (keys, busy) = (keys.build_keyed(pool.spawner()).unwrap(), occupy(&pool));
        let join_first_key = with!(keys => move || keys.key(0).submit(|| ()).unwrap().join());
        let both = [0, 1].map(|key| keys.key(key).submit(join_first_key.clone()).unwrap());
        drop(busy);
        assert_matches!(both.map(|it| it.join().unwrap()), [Ok(()), Ok(())]);

        let queued_after_one_more = with!(keys => move |key| {
            keys.key(key).execute(|| ()).unwrap();
            keys.stats().queued
        });
        let most = keys
            .key(0)
            .submit(move || (1..500).map(queued_after_one_more).max());
        assert!(most.unwrap().join().unwrap() <= Some(1 + 64));
    });
}

#[test]
fn a_holder_that_feeds_its_own_full_lane_costs_no_other_lane_its_bound() {
    watchdog(|| {
        let pool = Executors::fixed(3).unwrap();
        let blocking = || serial().capacity(1).policy(Block::forever());
        let keys = blocking().build_keyed(pool.spawner()).unwrap();
        let (other, gate) = (blocking().build(pool.spawner()).unwrap(), Gate::default());
        let feeder = keys.key(0).submit(with!(keys, gate => move || {
            gate.pass();
            (1..20).for_each(|key| keys.key(key).execute(|| ()).unwrap());
        }));
        gate.started.wait_for(1);
        other
            .execute(move || feeder.unwrap().join().unwrap())
            .unwrap();
        let queued_after_one_more = with!(other => move |_| {
            other.execute(|| ()).unwrap();
            other.stats().queued
        });
        let most = pool.submit(move || (0..500).map(queued_after_one_more).max());
        wait_until("the other lane is full", || {
            other.stats().waiting_submitters == 1
        });
        gate.open();
        assert!(most.unwrap().join().unwrap() <= Some(1 + 1));
    });
}
