//! Random scripts over every queue, policy and growth order, against the model.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` lengthen and vary the run.

use std::env;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use workcrew::{Growth, Stats};
use workcrew_parity::{Config, Driver, Observation, Policy, Queue, Script, State, Step};
use workcrew_testkit::watchdog;

use crate::model::Model;

#[test]
fn array_queue() {
    check_every_pool(Queue::Array, Some(2));
}

#[test]
fn linked_queue() {
    check_every_pool(Queue::Linked, Some(2));
    check_every_pool(Queue::Linked, None);
}

#[test]
fn priority_queue() {
    check_every_pool(Queue::Priority, Some(3));
    check_every_pool(Queue::Priority, None);
}

#[test]
fn synchronous_queue() {
    check_every_pool(Queue::Synchronous, Some(0));
}

#[test]
fn custom_queue() {
    check_every_pool(Queue::Stack, Some(2));
}

fn check_every_pool(queue: Queue, capacity: Option<usize>) {
    let mut settings = ProptestConfig {
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..ProptestConfig::default()
    };
    if env::var_os("PROPTEST_CASES").is_none() {
        settings.cases = 2;
    }
    if env::var_os("PROPTEST_RNG_SEED").is_none() {
        settings.rng_seed = RngSeed::Fixed(queue as u64 + capacity.map_or(0, |_| 10));
    }
    let mut seeds = TestRunner::new(settings.clone());
    for policy in Policy::ALL {
        for growth in [Growth::QueueFirst, Growth::ThreadsFirst] {
            let config = Config {
                core: 0,
                max: 1,
                core_timeout: false,
                queue,
                capacity,
                policy,
                growth,
            };
            let mut runner = TestRunner::new_with_rng(settings.clone(), seeds.new_rng());
            match runner.run(&scripts(config), check_under_watchdog) {
                Err(TestError::Fail(reason, script)) => panic!("{reason}\n{script}"),
                result => result.unwrap(),
            }
        }
    }
}

fn scripts(config: Config) -> impl Strategy<Value = Script> {
    let ending = prop_oneof![Just(Step::Shutdown), Just(Step::ShutdownNow)];
    let aftermath = prop_oneof![9 => steps(), 1 => Just(Step::ShutdownNow)];
    let life = prop::collection::vec(steps(), 0..60);
    let aftermath = prop::collection::vec(aftermath, 0..12);
    let start = (0..=3_usize, 1..=3_usize, prop::bool::weighted(0.25));
    (start, life, ending, aftermath).prop_map(move |(start, life, ending, aftermath)| {
        let (core, max, core_timeout) = start;
        let config = Config {
            core,
            max: config.reachable_max(core, max.max(core)),
            core_timeout,
            ..config
        };
        let steps = [life, vec![ending], aftermath].concat();
        Script { config, steps }
    })
}

/// Steps short of shutdown. Some of the sizes are invalid, and must then change nothing.
fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        16 => (0..3).prop_map(Step::Submit),
        5 => (0..8_usize).prop_map(Step::Finish),
        1 => (0..8_usize).prop_map(Step::Panic),
        3 => (0..8_usize).prop_map(Step::Cancel),
        4 => (0..=3_usize, 0..=4_usize).prop_map(|(core, max)| Step::Resize { core, max }),
        1 => (0..=4_usize).prop_map(Step::SetCapacity),
        1 => Just(Step::Prestart),
        1 => Just(Step::Idle),
    ]
}

fn check_under_watchdog(script: Script) -> Result<(), TestCaseError> {
    watchdog(move || check(&script));
    Ok(())
}

fn check(script: &Script) {
    let (mut pool, mut model) = (Driver::new(script.config), Model::new(script.config));
    for (index, &step) in script.steps.iter().enumerate() {
        if model.has_two_answers(step) {
            continue;
        }
        let expected = model.perform(step);
        assert_eq!(pool.perform(step), expected, "step {index}");
        let counted = counters(&pool.stats());
        assert_eq!(counted, expected_counters(expected), "step {index}");
    }
}

#[derive(Debug, PartialEq)]
struct Counters {
    accepted: u64,
    rejected: u64,
    completed: u64,
    panicked: u64,
    cancelled: u64,
    discarded: u64,
}

fn counters(stats: &Stats) -> Counters {
    Counters {
        accepted: stats.accepted,
        rejected: stats.rejected,
        completed: stats.completed,
        panicked: stats.panicked,
        cancelled: stats.cancelled,
        discarded: stats.discarded,
    }
}

fn expected_counters(seen: &Observation) -> Counters {
    use State::*;
    let count = |states: &[State]| seen.count(|state| states.contains(&state)) as u64;
    let rejected = count(&[RanOnCaller, Dropped, RefusedAsFull, RefusedAsShutDown]);
    Counters {
        accepted: seen.tasks.len() as u64 - rejected - count(&[Blocked]),
        rejected,
        completed: count(&[Completed]),
        panicked: count(&[Panicked]),
        cancelled: count(&[Cancelled]),
        discarded: count(&[Evicted]),
    }
}
