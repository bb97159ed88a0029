//! Slow callbacks take a bounded number of the timer's helpers, and hold up nothing else.

use std::sync::mpsc;

use workcrew::Lane;
use workcrew_testkit::prelude::*;

use crate::alone;
use crate::timer_thread::wait_until_gone;

const MAX_HELPERS: usize = 32;
const CALLBACKS: usize = 200;

/// Runs `test` while more tasks have expired, each into a callback that blocks, than there are helpers.
fn with_every_helper_stuck(test: impl FnOnce() + Send + 'static) {
    alone(|| {
        wait_until_gone();
        let (pool, stuck) = (Executors::single(), Gate::default());
        let _busy = occupy(&pool);
        let _unstick = Defer::new({
            let stuck = stuck.clone();
            move || stuck.open()
        });
        let this_thread = thread::current().id();
        let mut left = CALLBACKS;
        while left > 0 {
            let (stuck, (early, was_early)) = (stuck.clone(), mpsc::channel());
            let task = pool.task().start_within(MOMENT).submit(|| ()).unwrap();
            task.on_done(move |_| match thread::current().id() == this_thread {
                true => early.send(()).unwrap(),
                false => stuck.pass(),
            });
            left -= usize::from(was_early.try_recv().is_err());
        }
        stuck.started.wait_for(MAX_HELPERS);
        test();
        assert_eq!(stuck.started.get(), MAX_HELPERS);
        stuck.open();
        stuck.started.wait_for(CALLBACKS);
    });
}

#[test]
fn a_time_limit_signals_its_token_and_the_tasks_that_depend_on_it() {
    with_every_helper_stuck(|| {
        let (pool, running) = (Executors::fixed(2).unwrap(), Latch::new());
        let (spawner, (sender, children)) = (pool.spawner(), mpsc::channel());
        let started = running.clone();
        let parent = move || {
            let token = CancelToken::current().child();
            let child = spawner.task().token(&token).submit(move || {
                started.open();
                wait_for_cancel();
            });
            sender.send(child.unwrap()).unwrap();
            wait_for_cancel();
        };
        let limit = Duration::from_millis(200);
        let parent = pool.task().run_within(limit).submit(parent).unwrap();
        parent.join().unwrap();
        // On a slow machine the limit may pass before the child starts.
        let child = children.recv().unwrap().join();
        assert_eq!(child.is_ok(), running.is_open());
    });
}

#[test]
fn a_rate_goes_on_and_an_adaptive_pool_grows() {
    with_every_helper_stuck(|| {
        let pool = Executors::adaptive(64).unwrap();
        let lane = Lane::builder().rate(1, MOMENT).build(pool.spawner());
        let (lane, ran) = (lane.unwrap(), Counter::new());
        (0..3).for_each(|_| lane.execute(counting(&ran)).unwrap());
        ran.wait_for(3);
        let cpus = thread::available_parallelism().unwrap().get();
        run_together(&pool, (cpus + 2).min(64));
    });
}
