//! An unrun task's destructor can submit to a full executor while the workers wait for its thread.

use workcrew::policy::Block;
use workcrew::{Executor, Lane};
use workcrew_testkit::prelude::*;

/// Gives `test` a pool, and then a lane, that runs one task, queues one more, and blocks when full.
fn on_pool_and_lane(test: fn(Arc<dyn Executor>)) {
    watchdog(move || {
        let pool = Executors::bounded(1, 1).unwrap();
        test(Arc::new(pool.spawner()));
        pool.close();

        let pool = Executors::fixed(1).unwrap();
        let lane = Lane::builder()
            .limit(1)
            .capacity(1)
            .policy(Block::forever());
        test(Arc::new(lane.build(pool.spawner()).unwrap()));
        pool.close();
    });
}

/// On drop, takes the place that its task has left, opens `full`, and submits once more.
fn submits_twice(executor: &Arc<dyn Executor>, ran: &Counter, full: &Latch) -> Defer {
    Defer::new(with!(executor, ran, full => move || {
        executor.execute(counting(&ran)).unwrap();
        full.open();
        executor.execute(counting(&ran)).unwrap();
    }))
}

#[test]
fn while_a_worker_joins_the_task_that_has_expired() {
    on_pool_and_lane(|executor| {
        let (ran, full) = (Counter::new(), Latch::new());
        let guard = submits_twice(&executor, &ran, &full);
        let parent = executor.submit(with!(executor => move || {
            let child = executor.task().start_within(10 * MOMENT);
            let child = child.submit(owning(guard)).unwrap();
            full.wait();
            linger();
            child.join()
        }));
        let child = parent.unwrap().join().unwrap();
        assert!(matches!(child, Err(TaskError::Expired)));
        ran.wait_for(2);
    });
}

#[test]
fn while_a_worker_joins_the_task_that_its_holder_cancels() {
    on_pool_and_lane(|executor| {
        let (ran, full, busy) = (Counter::new(), Latch::new(), Latch::new());
        let (job, child) = Job::with_handle(owning(submits_twice(&executor, &ran, &full)));
        let child = Arc::new(child);
        let parent = executor.submit(with!(child, busy => move || {
            busy.open();
            full.wait();
            linger();
            child.wait_timeout(Duration::MAX)
        }));
        busy.wait();
        executor.execute_job(job).unwrap();
        child.cancel();
        assert!(parent.unwrap().join().unwrap());
        ran.wait_for(2);
    });
}

#[test]
fn while_a_running_task_waits_for_the_same_cancel() {
    on_pool_and_lane(|executor| {
        let (ran, busy, token) = (Counter::new(), Latch::new(), CancelToken::new());
        let sleeper = executor.task().token(&token).submit(with!(busy => move || {
            busy.open();
            CancelToken::current().sleep(Duration::MAX)
        }));
        busy.wait();
        let queued = owning(submits_twice(&executor, &ran, &Latch::new()));
        executor.task().token(&token).execute(queued).unwrap();
        token.cancel();
        assert!(sleeper.unwrap().join().unwrap().is_err());
        ran.wait_for(2);
    });
}

#[test]
fn a_pool_keeps_it_to_the_capacity_if_nobody_waits() {
    watchdog(|| {
        let executor: Arc<dyn Executor> = Arc::new(Executors::bounded(1, 1).unwrap());
        let (ran, full, busy) = (Counter::new(), Latch::new(), Gate::default());
        executor.execute(busy.task()).unwrap();
        busy.started.wait_for(1);
        let queued = executor.submit(owning(submits_twice(&executor, &ran, &full)));
        let canceller = thread::spawn(move || queued.unwrap().cancel());
        full.wait();
        linger();
        assert!(!canceller.is_finished());
        busy.open();
        canceller.join().unwrap();
        ran.wait_for(2);
    });
}
