//! When a handle settles, and what has happened by then.

use workcrew::{CancelOutcome, Job, TaskError, TaskHandle};
use workcrew_testkit::prelude::*;

fn slow_to_drop(drops: &Counter) -> Defer {
    let add = counting(drops);
    Defer::new(move || {
        linger();
        add();
    })
}

#[test]
fn by_the_time_a_handle_settles_captures_hook_and_statistics_are_done() {
    let waits: [fn(TaskHandle<()>); 4] = [
        |handle| handle.join().unwrap(),
        |handle| futures::executor::block_on(handle).unwrap(),
        |handle| assert!(handle.wait_timeout(FOR_EVER)),
        |handle| wait_until("it finishes", || handle.is_finished()),
    ];
    on_every_executor!(move || {
        let (drops, hooks) = (Counter::new(), Counter::new());
        let hook_counter = hooks.clone();
        let builder = builder!(1).after_execute(move |_, _| drop(slow_to_drop(&hook_counter)));
        let pool = builder.build().unwrap();
        for (wait, tasks) in waits.into_iter().zip(1..) {
            let capture = Defer::new(counting(&drops));
            let task = move || {
                let _borrowed = &capture;
            };
            wait(pool.submit(task).unwrap());
            let stats = pool.stats();
            assert_eq!((drops.get(), hooks.get()), (tasks, tasks));
            assert_eq!((stats.completed, stats.active), (tasks as u64, 0));
        }
    });
}

#[test]
fn the_statistics_never_lag_behind_a_join() {
    on_every_executor!(|| {
        let pool = builder!(2).build().unwrap();
        for round in 1..=150 {
            pool.submit(|| ()).unwrap().join().unwrap();
            assert_eq!(pool.stats().completed, round);
            pool.submit(boom).unwrap().join().unwrap_err();
            assert_eq!(pool.stats().panicked, round);
        }
    });
}

#[test]
fn a_cancelled_tasks_handle_settles_after_its_captures_are_dropped_and_it_is_counted() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (gate, drops) = (Gate::holding(&pool, 1), Counter::new());
        let handle = pool.submit(owning(slow_to_drop(&drops))).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| handle.cancel());
            assert!(handle.wait_timeout(FOR_EVER));
            assert_eq!((drops.get(), pool.stats().cancelled), (1, 1));
        });
        gate.open();
    });
}

#[test]
fn a_handle_stays_open_while_the_body_runs_whatever_else_happens() {
    on_every_executor!(|| {
        let (pool, gate) = (builder!(1).build().unwrap(), Gate::default());
        let handle = pool.submit(gate.task()).unwrap();
        gate.started.wait_for(1);
        assert!(matches!(handle.cancel(), CancelOutcome::Signalled));
        pool.shutdown_now();
        assert!(!handle.wait_timeout(Duration::ZERO) && !handle.wait_timeout(MOMENT));
        gate.open();
        assert!(handle.wait_timeout(FOR_EVER));
        assert!(matches!(handle.cancel(), CancelOutcome::TooLate));
        handle.join().unwrap();
    });
}

#[test]
fn a_cancel_racing_the_start_has_one_winner() {
    on_every_executor!(|| {
        let (pool, runs) = (builder!(2).build().unwrap(), Counter::new());
        let mut prevented = 0;
        for round in 0..300 {
            let handle = pool.submit(counting(&runs)).unwrap();
            (0..round).for_each(|_| std::hint::spin_loop());
            let won = matches!(handle.cancel(), CancelOutcome::Prevented);
            assert_eq!(matches!(handle.join(), Err(TaskError::Cancelled)), won);
            prevented += usize::from(won);
        }
        pool.close();
        assert_eq!(runs.get(), 300 - prevented);
        assert_eq!(pool.stats().cancelled, prevented as u64);
    });
}

#[test]
fn every_thread_that_waits_on_a_shared_handle_is_woken() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let handle = pool.submit(linger).unwrap();
        assert_eq!(race(4, |_| handle.wait_timeout(FOR_EVER)), [true; 4]);
    });
}

#[test]
fn a_dropped_handle_detaches_and_a_kept_one_outlives_its_pool() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        let (gate, runs) = (Gate::holding(&pool, 1), Counter::new());
        drop(pool.submit(counting(&runs)).unwrap());
        let kept = pool.submit(|| String::from("kept")).unwrap();
        gate.open();
        drop(pool);
        assert_eq!((runs.get(), kept.join().unwrap()), (1, "kept".to_owned()));
    });
}

#[test]
fn closures_of_any_size_and_alignment_arrive_intact() {
    #[derive(Clone, Copy)]
    #[repr(align(128))]
    struct Aligned(u8);

    on_every_executor!(|| {
        let (pool, log) = (builder!(1).build().unwrap(), Log::new());
        let (small, large, aligned) = ([1_usize; 2], [1_usize; 100], Aligned(7));
        let [first, second, third] = [(); 3].map(|()| log.clone());
        let jobs = [
            Job::new(move || first.push(small.iter().sum())),
            Job::new(move || second.push(large.iter().sum())),
            Job::new(move || {
                let whole = &aligned;
                third.push(usize::from(whole.0) + std::ptr::from_ref(whole).addr() % 128);
            }),
        ];
        jobs.into_iter()
            .for_each(|job| pool.execute_job(job).unwrap());
        pool.close();
        assert_eq!(log.sorted(), [2, 7, 100]);
    });
}
