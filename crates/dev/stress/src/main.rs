//! A randomised stress run over every workcrew executor.
//!
//! The run is a series of rounds. Each builds an executor from a random [`plan`], loads it from
//! many threads with tasks that misbehave, ends it, and checks the [`ledger`] against the handles
//! and the statistics. Deliberate panics bypass the panic hook, so any panic that reaches it, even
//! one that an executor would catch, fails the run.
//!
//! A seed fixes the plans and each submitter's choices. It cannot fix the interleaving, so
//! `--repeat` runs one round over and over.

mod audit;
mod churn;
mod footprint;
mod lanes;
mod ledger;
mod meddler;
mod plan;
mod programs;
#[cfg(target_os = "linux")]
mod refusal;
mod round;
mod subject;
mod submitter;
mod task;
mod timers;
mod totals;
mod watchdog;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use crate::footprint::Footprint;
use crate::plan::Plan;
use crate::programs::Family;
use crate::totals::Totals;

/// Runs every executor under a random, hostile load, and accounts for every task.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask stress")]
struct Options {
    /// How long the random rounds last
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Go on until this many tasks are accounted for, however long that takes
    #[arg(long, conflicts_with = "seconds")]
    tasks: Option<u64>,
    /// How many random programs of each family to run
    #[arg(long, default_value_t = 1000)]
    programs: u64,
    /// Run this family of programs alone
    #[arg(long)]
    family: Option<Family>,
    /// The first round's or program's seed; each later one adds one [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Give every round or program the same seed, to chase a failure
    #[arg(long, requires = "seed")]
    repeat: bool,
    /// Run this phase alone
    #[arg(long)]
    only: Option<Phase>,
    /// Act as the child process of the refusal phase
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true)]
    confined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Phase {
    /// The operating system refuses threads to a child process
    #[cfg(target_os = "linux")]
    Refusal,
    /// One pool goes through 100,000 short-lived threads
    Churn,
    /// Random rounds over every executor
    Rounds,
    /// Random trees of tasks that wait for each other across pools and lanes
    Programs,
}

fn main() {
    let options = Options::parse();
    watchdog::install();
    #[cfg(target_os = "linux")]
    if options.confined {
        return refusal::run_confined();
    }
    let all = Phase::value_variants();
    for phase in options.only.as_ref().map_or(all, std::slice::from_ref) {
        match phase {
            #[cfg(target_os = "linux")]
            Phase::Refusal => refusal::run_child(),
            Phase::Churn => churn::run(),
            Phase::Rounds => run_rounds(&options),
            Phase::Programs => run_programs(&options),
        }
    }
}

fn run_programs(options: &Options) {
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (count, all) = (options.programs, Family::value_variants());
    println!("programs: seed {first}, {count} of each family");
    for &family in options.family.as_ref().map_or(all, std::slice::from_ref) {
        let seeds =
            (0..count).map(|index| first.wrapping_add(if options.repeat { 0 } else { index }));
        let seeds = seeds
            .inspect(|seed| watchdog::watch(&format!("{family:?} program {seed}"), String::new));
        let summary = programs::check(family, seeds).unwrap_or_else(|account| panic!("{account}"));
        let (deadlocked, with_single) = (&summary.deadlocked, summary.deadlocked_with_single);
        println!(
            "{family:?}: {} tasks; `Deadlock` in {with_single} programs with a `single()` and {} \
             without; the slowest took {:.1?}",
            summary.tasks,
            deadlocked.len(),
            summary.slowest,
        );
        // The margin keeps a short run from failing by chance.
        let is_rare = deadlocked.len() as u64 <= count / 1000 + 5;
        assert!(
            is_rare || family == Family::AnyWay,
            "too many got `Deadlock`: {deadlocked:?}"
        );
    }
}

fn run_rounds(options: &Options) {
    const REPORT_EVERY: Duration = Duration::from_secs(30);
    const LANES_EVERY: u64 = 8;

    let mut seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    match options.tasks {
        Some(tasks) => println!("rounds: seed {seed}, {tasks} tasks"),
        None => println!("rounds: seed {seed}, {} s", options.seconds),
    }
    let mut footprint = Footprint::baseline();
    let mut totals = Totals::default();
    let start = Instant::now();
    let mut next_report = REPORT_EVERY;
    let goes_on = |totals: &Totals| match options.tasks {
        Some(tasks) => totals.tasks() < tasks,
        None => start.elapsed().as_secs() < options.seconds,
    };
    while goes_on(&totals) {
        if seed.is_multiple_of(LANES_EVERY) {
            totals.add("lanes", lanes::run(seed));
        } else {
            let plan = Plan::from_seed(seed);
            totals.add(plan.kind.name(), round::run(plan));
        }
        footprint.assert_heap_is_flat();
        if !options.repeat {
            seed = seed.wrapping_add(1);
        }
        if start.elapsed() >= next_report {
            footprint.assert_flat();
            let (seconds, tasks) = (next_report.as_secs(), totals.tasks());
            println!("{seconds:>6} s: {tasks} tasks; {footprint}");
            next_report += REPORT_EVERY;
        }
    }
    footprint.assert_flat();
    let seconds = start.elapsed().as_secs_f64();
    let rate = totals.tasks() as f64 / seconds;
    println!("{totals}{footprint}");
    println!("every task accounted for in {seconds:.0} s, {rate:.0} tasks a second");
}
