//! What each counter counts, and that they add up.

use workcrew::policy::{CallerRuns, Discard, DiscardOldest};
use workcrew::{CancelToken, Stats};
use workcrew_testkit::prelude::*;

fn counters(stats: &Stats) -> [u64; 8] {
    [
        stats.accepted,
        stats.rejected,
        stats.completed,
        stats.panicked,
        stats.cancelled,
        stats.discarded,
        stats.expired,
        stats.largest_threads as u64,
    ]
}

#[test]
fn every_fate_has_its_own_counter() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        assert_eq!(counters(&pool.stats())[..7], [0; 7]);
        (0..2).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        (0..3).for_each(|_| drop(pool.submit(boom).unwrap().join()));
        let gate = Gate::holding(&pool, 1);
        for _ in 0..4 {
            pool.submit(|| ()).unwrap().cancel();
        }
        for _ in 0..5 {
            let late = pool.task().start_within(MOMENT / 100).submit(|| ());
            late.unwrap().join().unwrap_err();
        }
        (0..6).for_each(|_| pool.execute(|| ()).unwrap());
        let stats = pool.stats();
        assert_eq!((stats.threads, stats.active, stats.queued), (1, 1, 6));
        assert_balanced(&stats);

        pool.shutdown_now();
        (0..7).for_each(|_| drop(pool.execute(|| ())));
        gate.open();
        pool.close();
        assert_eq!(counters(&pool.stats()), [21, 7, 3, 3, 4, 6, 5, 1]);
        assert_balanced(&pool.stats());
    });
}

#[test]
fn rejected_counts_what_the_pool_did_not_take_and_discarded_what_it_gave_up() {
    watchdog(|| {
        for (builder, accepted, rejected, discarded) in [
            (tiny(), 2, 2, 0),
            (tiny().policy(Discard), 2, 2, 0),
            (tiny().policy(CallerRuns), 2, 2, 0),
            (tiny().policy(DiscardOldest), 3, 1, 1),
        ] {
            let pool = builder.build().unwrap();
            let gate = Gate::saturating(&pool);
            drop(pool.submit(|| ()));
            drop(pool.try_execute(|| ()));
            gate.open();
            pool.close();
            let expected = [accepted, rejected, 2, 0, 0, discarded, 0, 1];
            assert_eq!(counters(&pool.stats()), expected);
        }
    });
}

#[test]
fn a_signalled_task_counts_by_how_it_ended() {
    on_every_executor!(|| {
        let pool = builder!(1).build().unwrap();
        for ending in [thread::yield_now, boom] {
            let started = Counter::new();
            let announce = counting(&started);
            let handle = pool.submit(move || {
                announce();
                CancelToken::current().sleep(FOR_EVER).unwrap_err();
                ending();
            });
            started.wait_for(1);
            handle.unwrap().cancel();
        }
        pool.close();
        let stats = pool.stats();
        assert_eq!(
            (stats.completed, stats.panicked, stats.cancelled),
            (1, 1, 0)
        );
    });
}

#[test]
fn the_work_of_retired_threads_stays_counted() {
    watchdog(|| {
        let pool = hand_off(0, 4).keep_alive(MOMENT / 10).build().unwrap();
        run_together(&pool, 4);
        wait_until("every thread leaves", || pool.stats().threads == 0);
        assert_eq!(counters(&pool.stats()), [4, 0, 4, 0, 0, 0, 0, 4]);
    });
}

/// Mixes every fate from three threads, while a fourth checks that no counter ever falls.
fn assert_counters_only_rise(pool: &impl workcrew::Executor, stats: impl Fn() -> Stats + Sync) {
    let done = Counter::new();
    race(4, |racer| {
        let mut last = [0; 8];
        while racer == 0 && done.get() < 3 {
            let now = counters(&stats());
            let rose = last.iter().zip(&now).all(|(last, now)| last <= now);
            assert!(rose, "{last:?} then {now:?}");
            last = now;
        }
        if racer > 0 {
            for round in 0..200 {
                let handle = pool.submit(move || (round % 7 == 0).then(boom));
                if let (Ok(handle), 0) = (handle, round % 3) {
                    handle.cancel();
                }
            }
            done.add();
        }
    });
}

#[test]
fn counters_never_fall_and_add_up_at_rest() {
    on_every_executor!(|| {
        let pool = builder!(2).build().unwrap();
        assert_counters_only_rise(&pool, || pool.stats());
        assert!(pool.wait_idle(FOR_EVER));
        assert_eq!(pool.stats().accepted, 600);
        assert_balanced(&pool.stats());
    });
}

#[test]
fn counters_never_fall_while_tasks_are_evicted_and_threads_come_and_go() {
    on_every_queue(|queue| {
        let builder = queue.pool(0, 3, 2).policy(DiscardOldest);
        let pool = builder
            .keep_alive(std::time::Duration::ZERO)
            .build()
            .unwrap();
        assert_counters_only_rise(&pool, || pool.stats());
        pool.close();
        assert_eq!(pool.stats().accepted + pool.stats().rejected, 600);
        assert_balanced(&pool.stats());
    });
}

#[test]
fn reading_and_submitting_go_on_while_a_thread_is_slow_to_start() {
    watchdog(|| {
        let (gate, first) = (Gate::default(), Latch::new());
        let factory_gate = gate.clone();
        let builder = sized(2, 2).thread_factory(move |thread, work| {
            if first.is_open() {
                factory_gate.pass();
            }
            first.open();
            thread.spawn(work)
        });
        let pool = builder.build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| pool.execute(|| ()).unwrap());
            gate.started.wait_for(1);
            pool.submit(|| ()).unwrap().join().unwrap();
            assert_eq!(pool.stats().completed, 2);
            gate.open();
        });
    });
}

#[test]
fn the_display_form_gives_the_figures_on_one_line() {
    watchdog(|| {
        let pool = sized(1, 1).build().unwrap();
        let gate = Gate::holding(&pool, 1);
        (0..37).for_each(|_| pool.execute(|| ()).unwrap());
        let line = pool.stats().to_string();
        let complete = ["37", "queued", "active"].iter().all(|s| line.contains(s));
        assert!(complete && !line.contains('\n'), "{line}");
        gate.open();
    });
}
