//! The rows of the comparison.
//!
//! Most runs take some tens of milliseconds. The machine's speed drifts, so many short rounds give
//! a steadier ratio than a few long ones.

use std::time::Duration;

use crate::case::{Addition, Case, Extra, Load, Observer, Shape};
use crate::contender::Contender::{self, *};
use crate::row::Row;

const ALL_POOLS: &[Contender] = &[
    Threadpool,
    Rayon,
    Tokio,
    RustyPool,
    Affinitypool,
    Channel,
    Jdk,
    ForkJoin,
];
const RUST_POOLS: &[Contender] = ALL_POOLS.split_at(6).0;
const UNDER_LANES: &[Contender] = &[Threadpool, Rayon, Tokio, RustyPool, Channel];
const SCHEDULERS: &[Contender] = &[ScheduledThreadPool, Tokio, Jdk];

const PLAIN: &str = "a plain task";
const JOINED: &str = "plain `submit`, then join";
const DETACHED: &str = "plain `submit`, the handle dropped";

/// How many tiny tasks make a run.
const TINY: u64 = 200_000;

/// How many tasks are submitted before they are joined.
const BATCH: u64 = 10_000;

fn case(shape: Shape, workers: usize, load: Load, tasks: u64) -> Case {
    Case {
        shape,
        workers,
        load,
        tasks,
    }
}

fn fixed(load: Load, tasks: u64) -> Case {
    case(Shape::Fixed, 2, load, tasks)
}

fn flood(submitters: u64, workers: usize) -> Case {
    case(Shape::Fixed, workers, Load::Flood(submitters), TINY)
}

fn flood_into(shape: Shape) -> Case {
    case(shape, 2, Load::Flood(1), TINY)
}

fn batches() -> Case {
    fixed(Load::Batch(BATCH), 10 * BATCH)
}

fn batches_with(addition: Addition) -> Case {
    fixed(Load::BatchWith(BATCH, addition), 10 * BATCH)
}

fn detached(submitters: u64) -> Case {
    fixed(Load::Detached(submitters), TINY)
}

/// Every row, in the order of the report.
pub fn rows() -> Vec<Row> {
    [
        tiny_tasks(),
        results(),
        other_pools(),
        longer_tasks(),
        options(),
        composition(),
        lanes(),
        features(),
        timers(),
    ]
    .concat()
}

fn tiny_tasks() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).against(ALL_POOLS);
    vec![
        row("tiny-1x2", "`execute`", flood(1, 2)),
        row("tiny-8x8", "8 submitters, 8 workers", flood(8, 8)),
        row("pinned-tiny", "One CPU: `execute`", flood(1, 2)).on_one_cpu(),
    ]
}

fn results() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).against(ALL_POOLS);
    vec![
        row("join-batch", "`submit` 10,000, then join them", batches()),
        row(
            "join-one",
            "`submit` and join, one at a time",
            fixed(Load::RoundTrip, 3_000),
        ),
        Row::new(
            "await",
            "64 tokio tasks, each submitting and awaiting",
            fixed(Load::Await(64), 64_000),
        )
        .against(RUST_POOLS),
    ]
}

fn other_pools() -> Vec<Row> {
    vec![
        Row::new(
            "bounded-linked",
            "Bounded at 1,024, linked",
            flood_into(Shape::Bounded(1024)),
        )
        .against(&[Channel, Jdk]),
        Row::new(
            "cached",
            "A cached pool",
            case(Shape::Cached, 0, Load::Flood(1), 20_000),
        )
        .against(&[Tokio, RustyPool, Jdk]),
        Row::new(
            "tree",
            "Binary tree of spawns, work-stealing",
            case(Shape::Stealing, 2, Load::Tree, (1 << 20) - 1),
        )
        .against(&[Rayon, ForkJoin]),
    ]
}

fn longer_tasks() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).against(ALL_POOLS);
    vec![
        Row::new(
            "checksum",
            "SHA-256 of 4,000 small files",
            fixed(Load::Checksum, 4_000),
        )
        .against(&[Rayon, Threadpool]),
        row(
            "long-compute",
            "20 µs tasks",
            fixed(Load::Compute(Duration::from_micros(20)), 4_000),
        ),
        row(
            "idle-cpu",
            "CPU per task, one a millisecond",
            fixed(Load::Trickle, 60),
        ),
        row(
            "idle-start",
            "Time to start on an idle pool",
            fixed(Load::StartDelay, 150),
        ),
        Row::new(
            "burst-start",
            "Time to start a lone task that follows a burst",
            fixed(Load::StartAfterBurst(2_000), 150),
        )
        .against(RUST_POOLS),
    ]
}

fn options() -> Vec<Row> {
    let using = |extra| fixed(Load::Using(extra), TINY);
    let row = |key, name, case| {
        Row::new(key, name, case)
            .against(RUST_POOLS)
            .beside(PLAIN, flood(1, 2))
    };
    vec![
        row("extras-priority", "With a priority", using(Extra::Priority)),
        row("extras-deadline", "With a deadline", using(Extra::Deadline)),
        row("extras-hooks", "With hooks", flood_into(Shape::Hooked)),
    ]
}

fn composition() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).beside(JOINED, batches());
    vec![
        row(
            "compose-then",
            "`submit` and `then_on`, per stage",
            batches_with(Addition::SecondStage),
        ),
        row(
            "limit-cost",
            "With `run_within`",
            batches_with(Addition::TimeLimit),
        ),
    ]
}

fn lanes() -> Vec<Row> {
    let row = |key, name, keys: u64, submitters| {
        let case = fixed(Load::Keyed { keys, submitters }, keys.max(TINY / 2));
        Row::new(key, name, case)
            .against(UNDER_LANES)
            .beside(DETACHED, detached(submitters))
    };
    vec![
        row("lane-one-1", "Lanes: 1 key", 1, 1),
        row("lane-one-8", "Lanes: 1 key, 8 submitters", 1, 8),
        row("lane-thousand-1", "Lanes: 1,000 keys", 1000, 1),
        row(
            "lane-thousand-8",
            "Lanes: 1,000 keys, 8 submitters",
            1000,
            8,
        ),
        row("lane-million-1", "Lanes: a million keys", 1_000_000, 1),
        row(
            "lane-million-8",
            "Lanes: a million keys, 8 submitters",
            1_000_000,
            8,
        ),
    ]
}

fn features() -> Vec<Row> {
    let observed = |observer| flood_into(Shape::Observed(observer));
    let row = |key, name, on| {
        Row::new(key, name, observed(on)).beside("the feature off", observed(Observer::Off))
    };
    vec![
        row("tracing-span", "`tracing` inside a span", Observer::Span),
        row(
            "metrics-export",
            "`metrics` recording for Prometheus",
            Observer::Prometheus,
        )
        .against(RUST_POOLS),
    ]
}

fn timers() -> Vec<Row> {
    let timers = |load, tasks| case(Shape::Scheduled, 2, load, tasks);
    let row = |key, name, case| Row::new(key, name, case).against(SCHEDULERS);
    vec![
        row(
            "timer-cancel",
            "Schedule a timer and cancel it",
            timers(Load::ScheduleCancel(1000), 100_000),
        ),
        row(
            "timer-late",
            "Lateness of a timer",
            timers(Load::Lateness, 300),
        ),
    ]
}
