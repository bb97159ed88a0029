//! Random programs whose tasks wait for each other across pools and lanes.
//!
//! None may hang, lose a task, or break a limit, a rate or a lane's order. A failing program is
//! shrunk. A seed fixes the program and not the interleaving, so each smaller one gets many runs.

mod books;
mod executors;
mod plan;
mod run;

use std::time::{Duration, Instant};

pub use plan::Family;
use plan::Program;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// How long a program may take. Most take a millisecond or two.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_WHILE_SHRINKING: Duration = Duration::from_secs(2);
const TIME_TO_SHRINK: Duration = Duration::from_secs(12);
const RUNS_WHILE_SHRINKING: usize = 30;

/// What a series of programs did.
#[derive(Debug, Default)]
pub struct Summary {
    pub tasks: usize,
    /// The programs that got `Deadlock` and had a `single()`, which never runs a task out of order
    /// for another thread's sake.
    pub deadlocked_with_single: u64,
    /// The seeds of the other programs that got it.
    pub deadlocked: Vec<u64>,
    pub slowest: Duration,
}

/// Runs the program of each seed.
///
/// # Errors
/// Describes the smallest failing program that it can find.
pub fn check(family: Family, seeds: impl Iterator<Item = u64>) -> Result<Summary, String> {
    let (programs, mut summary) = (plan::programs(family), Summary::default());
    for seed in seeds {
        let mut runner = TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(seed),
            ..Config::default()
        });
        let tree = programs.new_tree(&mut runner).unwrap();
        let (program, start) = (tree.current(), Instant::now());
        let report = run::run(family, &program, PATIENCE).map_err(|account| {
            format!(
                "{family:?} program {seed}: {}",
                shrink(family, tree, account)
            )
        })?;
        summary.slowest = summary.slowest.max(start.elapsed());
        summary.tasks += report.tasks;
        match report.had_deadlock {
            true if program.has_single() => summary.deadlocked_with_single += 1,
            true => summary.deadlocked.push(seed),
            false => {}
        }
    }
    Ok(summary)
}

fn shrink(
    family: Family,
    mut tree: impl ValueTree<Value = Program>,
    mut account: String,
) -> String {
    let (mut smallest, start) = (tree.current(), Instant::now());
    let mut has_next = tree.simplify();
    while has_next && start.elapsed() < TIME_TO_SHRINK {
        let program = tree.current();
        let fault = |_| run::run(family, &program, PATIENCE_WHILE_SHRINKING).err();
        has_next = match (0..RUNS_WHILE_SHRINKING).find_map(fault) {
            Some(its_account) => {
                (smallest, account) = (program, its_account);
                tree.simplify()
            }
            None => tree.complicate(),
        };
    }
    format!("{account}\n{:?}\n{:?}", smallest.pools, smallest.lanes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_some(family: Family) {
        if let Err(account) = check(family, 0..300) {
            panic!("{account}");
        }
    }

    #[test]
    fn programs_on_pools_end_without_a_deadlock() {
        check_some(Family::Pools);
    }

    #[test]
    fn programs_that_wait_for_lanes_in_one_order_end() {
        check_some(Family::OneWay);
    }

    #[test]
    fn programs_that_wait_for_lanes_in_any_order_end() {
        check_some(Family::AnyWay);
    }
}
