//! Pools that watch themselves, to adapt or to report stalls, do so only while they are busy.

use workcrew::Growth;
use workcrew_testkit::prelude::*;

use crate::alone;
use crate::timer_thread::wait_until_gone;

fn assert_rests(pool: &ThreadPoolExecutor) {
    let workers = || Vec::from_iter(OsThread::named("watched-").iter().map(OsThread::activity));
    wait_until("every worker sleeps through 120 ms, with no timer", || {
        let before = workers();
        thread::sleep(Duration::from_millis(120));
        let has_timer = !OsThread::named("workcrew-timer").is_empty();
        !has_timer && before.len() == pool.stats().threads && workers() == before
    });
}

#[test]
fn an_idle_pool_that_adapts_or_reports_stalls_has_no_timer_thread_and_makes_no_wake_ups() {
    alone(|| {
        let adaptive = sized(1, 6).growth(Growth::Adaptive);
        for builder in [adaptive, sized(6, 6).on_stall(MOMENT, |_| ())] {
            wait_until_gone();
            let pool = builder.name("watched").keep_alive(HOUR).build().unwrap();
            assert!(OsThread::named("workcrew-timer").is_empty());
            run_together(&pool, 6);
            assert_rests(&pool);
            assert!(pool.stats().threads > 0);
        }
    });
}

#[test]
fn the_timer_thread_leaves_with_a_pool_that_was_busy_to_the_end() {
    alone(|| {
        let pool = Executors::adaptive(6).unwrap();
        run_together(&pool, 6);
        pool.close();
        wait_until_gone();
    });
}
