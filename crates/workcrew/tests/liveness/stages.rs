//! Stages keep their target's bound, and outlive its shutdown only while they are under way.

use workcrew::TaskHandle;
use workcrew_testkit::prelude::*;

#[test]
fn a_writer_that_is_held_up_holds_up_the_reader_and_its_submitter() {
    watchdog(|| {
        let [read, write] = [(); 2].map(|()| Arc::new(Executors::bounded(2, 10).unwrap()));
        let (writer, written) = (Gate::holding(&write, 2), Counter::new());
        let producer = thread::spawn(with!(read, write, written => move || {
            for _ in 0..500 {
                // A stage that is attached too late is its submitter's to queue, with no wait.
                let attached = Latch::new();
                let source = read.submit(with!(attached => move || attached.wait())).unwrap();
                drop(source.then_on(write.clone(), with!(written => move |()| written.add())));
                attached.open();
            }
        }));
        wait_until("both readers and the producer wait", || {
            write.stats().waiting_submitters == 2 && read.stats().waiting_submitters == 1
        });
        assert_eq!((write.stats().queued, read.stats().queued), (10, 10));
        writer.open();
        producer.join().unwrap();
        written.wait_for(500);
    });
}

#[test]
fn a_stage_on_its_sources_pool_survives_that_pools_drop() {
    watchdog(|| {
        let (pool, gate) = (Executors::fixed(1).unwrap(), Gate::default());
        let spawner = pool.spawner();
        let stage = pool
            .submit(gate.task())
            .unwrap()
            .then_on(pool.spawner(), |()| 7);
        let dropper = thread::spawn(move || drop(pool));
        wait_until("the pool refuses", || spawner.try_execute(|| ()).is_err());
        gate.open();
        dropper.join().unwrap();
        assert!(stage.is_finished());
        assert_eq!(stage.join().unwrap(), 7);
    });
}

#[test]
fn a_chain_finishes_in_whatever_order_its_pools_are_dropped() {
    watchdog(|| {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let (pools, gate) = (
                [(); 3].map(|()| Executors::fixed(1).unwrap()),
                Gate::default(),
            );
            let spawners = pools.each_ref().map(ThreadPoolExecutor::spawner);
            let first = pools[0].submit(gate.task()).unwrap();
            let last = (first.then_on(spawners[1].clone(), |()| 1))
                .then_on(spawners[2].clone(), |n| n + 1)
                .then_on(spawners[0].clone(), |n| n + 1);
            let mut pools = pools.map(Some);
            let dropper = thread::spawn(move || order.into_iter().for_each(|it| pools[it] = None));
            wait_until("a pool refuses", || {
                spawners[order[0]].try_execute(|| ()).is_err()
            });
            gate.open();
            dropper.join().unwrap();
            assert_matches!(last.join(), Ok(3));
        }
    });
}

#[track_caller]
fn assert_refused(stage: TaskHandle<()>) {
    assert_matches!(
        stage.join(),
        Err(TaskError::Rejected(RejectReason::Shutdown))
    );
}

#[test]
fn a_stage_on_a_promise_does_not_keep_its_target_open() {
    watchdog(|| {
        let [between, target] = [(); 2].map(|()| Executors::fixed(1).unwrap());
        let (promise, promised) = TaskHandle::promise();
        let stage =
            (promised.then_on(between.spawner(), |()| ())).then_on(target.spawner(), |()| ());
        target.close();
        promise.complete(Ok(()));
        assert_refused(stage);
    });
}

#[test]
#[cfg(feature = "scheduled")]
fn a_stage_on_a_timer_does_not_keep_its_target_open() {
    watchdog(|| {
        let (timers, target) = (
            Executors::scheduled(1).unwrap(),
            Executors::fixed(1).unwrap(),
        );
        let stage = timers
            .submit_after(HOUR, || ())
            .unwrap()
            .then_on(target.spawner(), |()| ());
        target.close();
        assert!(!stage.is_finished());
        stage.cancel();
    });
}

#[test]
fn a_stage_lets_go_of_its_target_when_its_source_is_handed_back() {
    watchdog(|| {
        let [source, target] = [(); 2].map(|()| Executors::fixed(1).unwrap());
        let _busy = occupy(&source);
        let stage = source
            .submit(|| ())
            .unwrap()
            .then_on(target.spawner(), |()| ());
        target.shutdown();
        assert!(!target.await_termination(MOMENT));
        let returned = source.shutdown_now();
        target.close();
        returned.into_iter().for_each(Job::run);
        assert_refused(stage);
    });
}
