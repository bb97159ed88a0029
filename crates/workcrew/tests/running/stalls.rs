//! When `on_stall` fires, and where.

use std::sync::{OnceLock, Weak};

use workcrew::Dump;
use workcrew_testkit::prelude::*;

fn stalled_names(dump: &Dump) -> Vec<String> {
    let stalled = dump.running.iter().filter(|it| it.running_for() >= MOMENT);
    stalled.map(|task| task.name().to_owned()).collect()
}

#[test]
fn it_fires_once_for_each_stuck_task_and_not_on_a_worker() {
    on_every_executor!(|| {
        let (reports, fired) = (Log::new(), Counter::new());
        let hook = with!(reports, fired => move |dump: &Dump| {
            reports.push((thread_name(), stalled_names(dump)));
            fired.add();
        });
        let builder = builder!(3).name("db").on_stall(MOMENT, hook);
        let (pool, gate): (Pool, _) = (builder.build().unwrap(), Gate::default());
        for (stuck, name) in ["first", "second", "third"].into_iter().enumerate() {
            pool.task().name(name).execute(gate.task()).unwrap();
            wait_until("the task is reported", || {
                let names_it = |(_, names): &(_, Vec<String>)| names.iter().any(|it| it == name);
                reports.events().iter().any(names_it)
            });
            fired.wait_for(stuck + 1);
            linger();
            assert_eq!(fired.get(), stuck + 1);
        }
        gate.open();
        for (thread, _) in reports.events() {
            assert!(!thread.starts_with("db"), "{thread}");
        }
    });
}

#[test]
fn it_fires_for_the_next_task_of_a_worker_that_has_been_idle() {
    on_every_executor!(|| {
        let fired = Counter::new();
        let hook = with!(fired => move |_: &Dump| fired.add());
        let pool: Pool = builder!(1).on_stall(MOMENT, hook).build().unwrap();
        for stalls in 1..=5 {
            let stuck = pool.submit(with!(fired => move || fired.wait_for(stalls)));
            stuck.unwrap().join().unwrap();
            thread::sleep(MOMENT * stalls as u32);
        }
        assert_eq!(fired.get(), 5);
    });
}

#[test]
fn it_does_not_fire_early() {
    for after in [HOUR, FOR_EVER] {
        on_every_executor!(move || {
            let fired = Counter::new();
            let hook = with!(fired => move |_: &Dump| fired.add());
            let pool: Pool = builder!(1).on_stall(after, hook).build().unwrap();
            pool.execute(|| thread::sleep(15 * MOMENT)).unwrap();
            pool.close();
            assert_eq!(fired.get(), 0);
        });
    }
}

#[test]
fn it_reports_the_task_that_holds_up_a_shutdown() {
    on_every_executor!(|| {
        let (fired, gate) = (Counter::new(), Gate::default());
        let hook = with!(fired => move |_: &Dump| fired.add());
        let pool: Pool = builder!(1).on_stall(MOMENT, hook).build().unwrap();
        pool.execute(gate.task()).unwrap();
        pool.execute(with!(fired => move || fired.wait_for(2)))
            .unwrap();
        pool.shutdown();
        fired.wait_for(1);
        gate.open();
        close_and_audit(&pool);
        assert_eq!(pool.stats().completed, 2);
    });
}

#[test]
fn a_hook_that_panics_or_blocks_hides_no_later_stall() {
    on_every_executor!(|| {
        let (fired, gate) = (Counter::new(), Gate::default());
        let hook = with!(fired, gate => move |_: &Dump| {
            let is_first = fired.get() == 0;
            fired.add();
            if is_first { boom() } else { gate.pass() }
        });
        let pool: Pool = builder!(3).on_stall(MOMENT, hook).build().unwrap();
        for stalls in 1..=3 {
            pool.execute(gate.task()).unwrap();
            fired.wait_for(stalls);
        }
        gate.open();
    });
}

#[test]
fn the_hook_may_stop_the_executor() {
    on_every_executor!(|| {
        let this = Arc::new(OnceLock::<Weak<Pool>>::new());
        let hook = with!(this => move |_: &Dump| {
            let pool = this.get().unwrap().upgrade().unwrap();
            pool.shutdown_now();
            pool.close();
        });
        let pool = Arc::new(builder!(1).on_stall(MOMENT, hook).build().unwrap());
        this.set(Arc::downgrade(&pool)).unwrap();
        pool.submit(wait_for_cancel).unwrap().join().unwrap();
        assert!(pool.await_termination(FOR_EVER));
    });
}

#[test]
fn a_lane_goes_on_after_its_hook_has_panicked() {
    on_each_executor(1, |pool| {
        let fired = Counter::new();
        let hook = with!(fired => move |_: &Dump| {
            fired.add();
            boom()
        });
        let lane = workcrew::Lane::builder().on_stall(MOMENT, hook);
        let lane = lane.build(pool.dyn_spawner()).unwrap();
        for stalls in 1..=3 {
            let stuck = lane.submit(with!(fired => move || fired.wait_for(stalls)));
            stuck.unwrap().join().unwrap();
        }
    });
}
