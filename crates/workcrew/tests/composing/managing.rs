//! Watching and sizing any of the pools.

use std::task::Poll;

use workcrew::ManagedExecutor;
use workcrew_testkit::prelude::*;

#[test]
fn every_pool_can_be_managed_as_dyn() {
    on_each_executor(1, |pool| {
        let managed: &dyn ManagedExecutor = &*pool;
        assert!(Poller::new().poll(&mut Box::pin(managed.idle())).is_ready());
        let busy = occupy(&managed);
        managed.execute(|| ()).unwrap();
        assert_eq!((managed.stats().active, managed.stats().queued), (1, 1));
        assert!(!managed.wait_idle(MOMENT));
        let (idle, mut terminated) = (
            Polled::pending(managed.idle()),
            Polled::pending(managed.terminated()),
        );
        drop(busy);
        idle.finish();
        assert_eq!(managed.stats().completed, 2);
        assert_eq!(terminated.poll(), Poll::Pending);
        managed.shutdown();
        terminated.finish();
    });
}

#[test]
fn idle_is_ready_if_the_pool_was_idle_at_any_moment_of_the_wait() {
    on_each_executor(1, |pool| {
        let busy = occupy(&pool);
        let waiters = [(); 3].map(|()| Polled::pending(pool.idle()));
        drop(busy);
        assert!(pool.wait_idle(FOR_EVER));
        let _busy_again = occupy(&pool);
        waiters.into_iter().for_each(Polled::finish);
    });
}

#[test]
fn idle_is_woken_when_the_last_task_is_a_timer_that_gets_cancelled() {
    with_rig(threads(1), |rig| {
        let timer = rig.schedule(HOUR, || ()).unwrap();
        let idle = Polled::pending(rig.idle());
        timer.cancel();
        idle.finish();
    });
}

#[test]
fn a_spawner_reads_the_statistics_even_after_its_pool_is_gone() {
    on_every_executor!(|| {
        let pool: Pool = builder!(1).build().unwrap();
        let spawner = pool.spawner();
        spawner.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(spawner.stats().completed, 1);
        drop(pool);
        assert_eq!((spawner.stats().completed, spawner.stats().threads), (1, 0));
    });
}

#[test]
fn every_pool_can_start_its_threads_ahead_of_work() {
    on_every_executor!(|| {
        let started = Counter::new();
        let pool: Pool = builder!(3)
            .on_thread_start(counting(&started))
            .build()
            .unwrap();
        assert_eq!([(); 2].map(|()| pool.prestart_core_threads()), [3, 0]);
        started.wait_for(3);
        run_together(&pool, 3);
        close_and_audit(&pool);
        assert_eq!((pool.prestart_core_threads(), started.get()), (0, 3));
    });
    watchdog(|| assert_eq!(Executors::single().prestart_core_threads(), 1));
}

#[test]
fn a_scheduler_grows_for_its_backlog_and_shrinks_without_losing_a_timer() {
    with_rig(threads(1), |rig| {
        let (gate, timer) = (Gate::default(), rig.schedule(HOUR, || 7).unwrap());
        (0..3).for_each(|_| rig.execute(gate.task()).unwrap());
        rig.resize(3).unwrap();
        gate.started.wait_for(3);
        gate.open();

        rig.resize(1).unwrap();
        wait_until("two threads leave", || rig.stats().threads == 1);
        assert!(rig.resize(0).unwrap_err().to_string().contains('0'));
        assert_eq!(rig.stats().max_threads, 1);
        rig.advance(HOUR);
        assert_eq!(timer.join().unwrap(), 7);
    });
}
