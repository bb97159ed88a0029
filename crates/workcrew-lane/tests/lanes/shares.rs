//! Who goes next: by share between keys, by priority within one, and under a rate that changes.

use workcrew::{ConfigError, KeyedLanes, Lane, ManualExecutor};
use workcrew_testkit::prelude::*;

use crate::serial;

fn sharing(manual: &ManualExecutor) -> KeyedLanes<char> {
    Lane::builder()
        .total_limit(1)
        .build_keyed(manual.clone())
        .unwrap()
}

fn submit(keys: &KeyedLanes<char>, log: &Log<char>, key: char, tasks: usize) {
    (0..tasks).for_each(|_| keys.key(key).execute(log.recorder(key)).unwrap());
}

fn run(manual: &ManualExecutor, log: &Log<char>, tasks: usize) -> String {
    let before = log.events().len();
    (0..tasks).for_each(|_| assert!(manual.run_one()));
    log.events()[before..].iter().collect()
}

#[test]
fn a_weight_is_kept_while_its_key_is_idle() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let keys = sharing(&manual);
    keys.set_weight('a', 3).unwrap();
    submit(&keys, &log, 'a', 1);
    manual.run_until_idle();
    submit(&keys, &log, 'a', 100);
    submit(&keys, &log, 'b', 100);
    assert_eq!(run(&manual, &log, 40).matches('a').count(), 30);
}

#[test]
fn a_key_that_was_idle_goes_next_and_has_no_credit() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let keys = sharing(&manual);
    submit(&keys, &log, 'a', 100);
    submit(&keys, &log, 'b', 100);
    run(&manual, &log, 50);
    submit(&keys, &log, 'c', 100);
    // The first of these had its permit already.
    assert!(run(&manual, &log, 2).ends_with('c'));
    assert_matches!(run(&manual, &log, 30).matches('c').count(), 9..=10);
}

#[test]
fn a_stream_of_new_keys_does_not_shut_out_a_busy_one() {
    let (manual, log) = (ManualExecutor::new(), Log::new());
    let keys = sharing(&manual);
    submit(&keys, &log, '0', 100);
    ('a'..='z').for_each(|key| submit(&keys, &log, key, 1));
    assert_eq!(run(&manual, &log, 20).matches('0').count(), 10);
}

#[test]
fn no_thread_idles_while_a_key_may_run_and_no_more_run_than_the_total() {
    watchdog(|| {
        let (pool, gate) = (Executors::fixed(8).unwrap(), Gate::default());
        let keys = Lane::builder()
            .limit(2)
            .total_limit(3)
            .build_keyed(pool.spawner())
            .unwrap();
        for key in [1, 1, 1, 1, 2, 2, 3] {
            keys.key(key).execute(gate.task()).unwrap();
        }
        gate.started.wait_for(3);
        assert_eq!((keys.stats().active, pool.stats().accepted), (3, 3));
        gate.open();
        keys.close();
        assert_eq!(keys.stats().completed, 7);
    });
}

#[test]
fn a_setting_that_could_have_no_effect_is_an_error() {
    let manual = ManualExecutor::new();
    let total = |tasks| Lane::builder().total_limit(tasks);
    assert_eq!(
        total(1).build(manual.clone()).err(),
        Some(ConfigError::TotalLimitWithoutKeys)
    );
    assert_eq!(
        total(0).build_keyed::<u8>(manual.clone()).err(),
        Some(ConfigError::ZeroTotalLimit)
    );
    assert_eq!(
        sharing(&manual).set_weight('a', 0),
        Err(ConfigError::ZeroWeight)
    );
    let unshared = Lane::builder().build_keyed(manual).unwrap();
    assert_eq!(
        unshared.set_weight('a', 2),
        Err(ConfigError::WeightWithoutTotalLimit)
    );
}

#[test]
fn priority_orders_waiting_tasks_unless_the_limit_is_one() {
    for (limit, expected) in [(2, [9, 5, 0, -1]), (1, [-1, 0, 5, 9])] {
        let (manual, log) = (ManualExecutor::new(), Log::new());
        let lane = Lane::builder().limit(limit).build(manual.clone()).unwrap();
        (0..limit).for_each(|_| lane.execute(|| ()).unwrap());
        for priority in [-1, 0, 5, 9] {
            lane.task()
                .priority(priority)
                .execute(log.recorder(priority))
                .unwrap();
        }
        manual.run_until_idle();
        assert_eq!(log.events(), expected);
    }
}

#[test]
fn a_new_rate_applies_to_the_tasks_that_wait() {
    let manual = ManualExecutor::new();
    let lane = serial().build(manual.clone()).unwrap();
    lane.execute_all([|| (); 10]).unwrap();
    lane.set_rate(2, HOUR).unwrap();
    assert_eq!(manual.run_until_idle(), 2);
    lane.set_rate(3, HOUR).unwrap();
    assert_eq!(manual.run_until_idle(), 1);
    lane.set_rate(3, seconds(1)).unwrap();
    manual.advance(seconds(1));
    assert_eq!(lane.stats().completed, 6);
}
