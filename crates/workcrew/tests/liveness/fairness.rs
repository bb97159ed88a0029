//! No task, and no waiting submitter, is passed over for ever.

use std::task::Poll;

use workcrew::policy::DiscardOldest;
use workcrew::{Executor, TaskHandle};
use workcrew_testkit::prelude::*;

/// How many later tasks one worker may run ahead of the oldest in a queue.
const OVERTAKERS: usize = 512;
const STREAM: usize = 8 * OVERTAKERS;

/// Submits a task that submits its successor, until `turns` has counted a whole stream.
fn respawn(executor: &Arc<dyn Executor>, turns: &Counter) {
    let task = with!(executor, turns => move || {
        turns.add();
        if turns.get() < STREAM {
            respawn(&executor, &turns);
        }
    });
    executor.execute(task).unwrap();
}

/// Submits a task that gives the count of `turns` at its start.
fn observer(executor: &impl Executor, turns: &Counter) -> TaskHandle<usize> {
    executor
        .submit(with!(turns => move || turns.get()))
        .unwrap()
}

#[track_caller]
fn assert_served_in_time(observer: TaskHandle<usize>, turns: &Counter) {
    let overtakers = observer.join().unwrap();
    turns.wait_for(STREAM);
    assert!(overtakers <= OVERTAKERS, "overtaken by {overtakers}");
}

#[test]
fn a_respawning_task_does_not_bury_its_sibling() {
    on_each_route(1, |executor, _| {
        let turns = Counter::new();
        let sibling = with!(turns => on_worker(executor, move |executor| {
            let sibling = observer(executor, &turns);
            respawn(executor, &turns);
            sibling
        }));
        assert_served_in_time(sibling, &turns);
    });
}

#[test]
fn a_burst_of_children_does_not_bury_the_first() {
    on_each_route(1, |executor, _| {
        let turns = Counter::new();
        let first = with!(turns => on_worker(executor, move |executor| {
            let first = observer(executor, &turns);
            (0..STREAM).for_each(|_| executor.execute(counting(&turns)).unwrap());
            first
        }));
        assert_served_in_time(first, &turns);
    });
}

/// Holds a worker at the gate, after which it starts a respawning task.
fn respawn_after(gate: &Gate, executor: &Arc<dyn Executor>, turns: &Counter) {
    let start = with!(gate, executor, turns => move || {
        gate.pass();
        respawn(&executor, &turns);
    });
    executor.execute(start).unwrap();
    gate.started.wait_for(1);
}

#[test]
fn a_respawning_task_does_not_keep_out_an_outsiders_task() {
    on_each_route(1, |executor, _| {
        let (gate, turns) = (Gate::default(), Counter::new());
        respawn_after(&gate, executor, &turns);
        let outsider = observer(executor, &turns);
        gate.open();
        assert_served_in_time(outsider, &turns);
    });
}

/// Has a free worker submit an observer, and then stay busy until the result is dropped.
fn child_of_busy_parent(
    executor: &Arc<dyn Executor>,
    turns: &Counter,
) -> (TaskHandle<usize>, Defer) {
    let (long_work, (share, shared)) = (Latch::new(), std::sync::mpsc::channel());
    let parent = with!(executor, turns, long_work => move || {
        share.send(observer(&executor, &turns)).unwrap();
        long_work.wait();
    });
    executor.execute(parent).unwrap();
    (shared.recv().unwrap(), Defer::new(move || long_work.open()))
}

#[test]
fn a_busy_workers_child_is_taken_by_a_colleague_that_respawns() {
    on_each_route(2, |executor, _| {
        let (gate, turns) = (Gate::default(), Counter::new());
        respawn_after(&gate, executor, &turns);
        let (child, _parent) = child_of_busy_parent(executor, &turns);
        gate.open();
        assert_served_in_time(child, &turns);
    });
}

#[test]
fn a_busy_workers_child_is_taken_by_a_colleague_that_serves_outsiders() {
    on_each_route(2, |executor, _| {
        let (colleague, turns) = (occupy(executor), Counter::new());
        let (child, _parent) = child_of_busy_parent(executor, &turns);
        (0..STREAM).for_each(|_| executor.execute(counting(&turns)).unwrap());
        drop(colleague);
        assert_served_in_time(child, &turns);
    });
}

#[test]
fn discard_oldest_leaves_a_woken_waiter_its_place() {
    on_every_queue(|queue| {
        for capacity in [1, 2, 5] {
            // The place is kept only for a moment, which an attempt on a busy machine can miss.
            wait_until("the waiter keeps its place", || {
                let pool = queue.pool(1, 1, capacity).policy(DiscardOldest);
                let pool = pool.build().unwrap();
                let _busy = occupy(&pool);
                let queued = Vec::from_iter((0..capacity).map(|_| pool.submit(|| ()).unwrap()));
                let mut waiter = Polled::pending(pool.submit_async(|| ()));
                queued[0].cancel();
                let spares_the_place = |_| {
                    // With one place, which is the waiter's, there is nothing to evict.
                    pool.execute(|| ()).is_ok() == (capacity > 1)
                        && pool.stats().queued == capacity - 1
                };
                (0..3).all(spares_the_place) && matches!(waiter.poll(), Poll::Ready(Ok(_)))
            });
        }
    });
}

#[test]
fn a_waiter_gets_in_although_a_producer_keeps_evicting() {
    on_every_queue(|queue| {
        let pool = queue.pool(1, 1, 2).policy(DiscardOldest).build().unwrap();
        for _ in 0..50 {
            let busy = occupy(&pool);
            (0..2).for_each(|_| pool.execute(|| ()).unwrap());
            let mut waiter = Polled::pending(pool.submit_async(|| ()));
            drop(busy);
            // Its place may lapse before it is polled, but each one lasts longer than the last.
            let mut seen = 0;
            while {
                while waiter.wake_ups().get() == seen {
                    _ = pool.execute(linger);
                }
                seen = waiter.wake_ups().get();
                (0..20).for_each(|_| _ = pool.execute(linger));
                waiter.poll().is_pending()
            } {}
            assert!(pool.wait_idle(FOR_EVER));
        }
    });
}
