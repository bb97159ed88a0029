//! The rows of the comparison.
//!
//! Most runs take some tens of milliseconds. The machine's speed drifts, so many short rounds give
//! a steadier ratio than a few long ones.

use std::time::Duration;

use crate::case::{Addition, Case, Extra, Load, Observer, Shape, Storage};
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
        running(),
        features(),
        scaling(),
        timers(),
    ]
    .concat()
}

fn tiny_tasks() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).against(ALL_POOLS);
    vec![
        row("tiny-1x2", "`execute`", flood(1, 2)),
        row(
            "tiny-vec",
            "`execute`, owning a small `Vec`",
            fixed(Load::Owning, TINY),
        ),
        row(
            "tiny-inline",
            "`execute`, capturing only 8 bytes",
            fixed(Load::Inline, TINY),
        ),
        row("tiny-8x8", "8 submitters, 8 workers", flood(8, 8)),
        row("tiny-1x64", "1 submitter, 64 workers", flood(1, 64)),
        row("pinned-tiny", "One CPU: `execute`", flood(1, 2)).on_one_cpu(),
        Row::new(
            "execute-all",
            "`execute_all`",
            fixed(Load::ExecuteAll, TINY),
        )
        .beside("a loop of `execute`", flood(1, 2)),
    ]
}

fn results() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).against(ALL_POOLS);
    let round_trip = fixed(Load::RoundTrip, 3_000);
    vec![
        row("join-batch", "`submit` 10,000, then join them", batches()),
        row("join-one", "`submit` and join, one at a time", round_trip),
        row("pinned-join", "One CPU: `submit` and join", round_trip).on_one_cpu(),
        Row::new(
            "await",
            "64 tokio tasks, each submitting and awaiting",
            fixed(Load::Await(64), 64_000),
        )
        .against(RUST_POOLS),
    ]
}

fn other_pools() -> Vec<Row> {
    let bounded = |key, name, storage| {
        Row::new(key, name, flood_into(Shape::Bounded(storage, 1024))).against(&[Channel, Jdk])
    };
    vec![
        bounded("bounded-array", "Bounded at 1,024, array", Storage::Array),
        bounded(
            "bounded-linked",
            "Bounded at 1,024, linked",
            Storage::Linked,
        ),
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
    let sleep = Load::Sleep(Duration::from_millis(1));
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
            "long-sleep",
            "1 ms sleeps, 200 workers",
            case(Shape::Fixed, 200, sleep, 10_000),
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
    ]
}

fn options() -> Vec<Row> {
    let using = |extra| fixed(Load::Using(extra), TINY);
    let row = |key, name, case| Row::new(key, name, case).beside(PLAIN, flood(1, 2));
    let raced = |key, name, case| row(key, name, case).against(RUST_POOLS);
    vec![
        raced("extras-priority", "With a priority", using(Extra::Priority)),
        raced("extras-token", "Asking for its token", using(Extra::Token)),
        raced("extras-deadline", "With a deadline", using(Extra::Deadline)),
        raced("extras-hooks", "With hooks", flood_into(Shape::Hooked)),
        row(
            "extras-rare",
            "Priority, deadline and token in one task of 10,000",
            using(Extra::Rarely),
        ),
        Row::new("extras-bare", "A plain task", flood(1, 2)).beside(
            "a boxed closure on the same queue, with no executor",
            flood_into(Shape::Bare),
        ),
    ]
}

fn composition() -> Vec<Row> {
    let row = |key, name, case| Row::new(key, name, case).beside(JOINED, batches());
    let decorated = Case {
        shape: Shape::Decorated,
        ..batches()
    };
    vec![
        row("compose-decorate", "With a decorator", decorated),
        row(
            "compose-then",
            "`submit` and `then_on`, per stage",
            batches_with(Addition::SecondStage),
        ),
        Row::new(
            "compose-done",
            "`submit` and `on_done`",
            fixed(Load::OnDone, TINY),
        )
        .beside(DETACHED, detached(1)),
        row(
            "limit-cost",
            "With `run_within`",
            batches_with(Addition::TimeLimit),
        ),
        Row::new(
            "limit-late",
            "Lateness of `run_within`",
            fixed(Load::TimeOutLateness, 200),
        )
        .beside(
            "a scheduled task",
            case(Shape::Scheduled, 2, Load::Lateness, 200),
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
        Row::new(
            "lane-join",
            "Lanes: `submit` to 1,000 keys, then join",
            batches_with(Addition::Key(1000)),
        )
        .beside(JOINED, batches()),
    ]
}

fn running() -> Vec<Row> {
    // A short run would be over before the pool had thought of changing its size.
    let long = |shape| case(shape, 2, Load::Flood(1), 10 * TINY);
    vec![
        Row::new(
            "adaptive-tiny",
            "On an adaptive pool",
            long(Shape::Adaptive),
        )
        .beside("a fixed pool", long(Shape::Fixed)),
        Row::new("stall", "With `on_stall`", flood_into(Shape::Watched)).beside(PLAIN, flood(1, 2)),
    ]
}

fn features() -> Vec<Row> {
    let observed = |observer| flood_into(Shape::Observed(observer));
    let row = |key, name, on| {
        Row::new(key, name, observed(on)).beside("the feature off", observed(Observer::Off))
    };
    vec![
        row(
            "tracing-idle",
            "`tracing` with no subscriber",
            Observer::NoSubscriber,
        ),
        row("tracing-span", "`tracing` inside a span", Observer::Span),
        row(
            "metrics-idle",
            "`metrics` with no recorder",
            Observer::NoRecorder,
        ),
        row(
            "metrics-export",
            "`metrics` recording for Prometheus",
            Observer::Prometheus,
        )
        .against(RUST_POOLS),
    ]
}

fn scaling() -> Vec<Row> {
    let backlog = |depth: u64| fixed(Load::Backlog(depth), depth.max(TINY));
    let cancel = |key, name, storage| {
        let full = |depth| case(Shape::Bounded(storage, depth), 1, Load::SubmitCancel, TINY);
        Row::new(key, name, full(100_000)).beside("100 queued", full(100))
    };
    let map = |inputs| fixed(Load::MapMemory(1024), inputs);
    vec![
        Row::new("flat-queue", "2 million queued", backlog(2_000_000))
            .beside("20,000 queued", backlog(20_000)),
        Row::new("flat-workers", "1,000 workers", flood(1, 1000)).beside("2 workers", flood(1, 2)),
        cancel(
            "cancel-array",
            "Submit and cancel, array, 100,000 queued",
            Storage::Array,
        ),
        cancel(
            "cancel-linked",
            "Submit and cancel, linked, 100,000 queued",
            Storage::Linked,
        ),
        Row::new(
            "map-memory",
            "Peak bytes of `map`, 2 million inputs",
            map(2_000_000),
        )
        .beside("20,000 inputs", map(20_000)),
    ]
}

fn timers() -> Vec<Row> {
    let timers = |load, tasks| case(Shape::Scheduled, 2, load, tasks);
    let churn = |pending| timers(Load::ScheduleCancel(pending), 100_000);
    let kept = |batch| timers(Load::CancelledMemory(batch), 200_000);
    let row = |key, name, case| Row::new(key, name, case).against(SCHEDULERS);
    vec![
        row(
            "timer-cancel",
            "Schedule a timer and cancel it",
            churn(1000),
        ),
        Row::new(
            "timer-million",
            "Schedule and cancel, a million pending",
            churn(1_000_000),
        )
        .beside("a thousand pending", churn(1000)),
        row(
            "timer-late",
            "Lateness of a timer",
            timers(Load::Lateness, 300),
        ),
        row(
            "timer-cpu",
            "CPU per timer, one a millisecond",
            timers(Load::TimerCpu, 60),
        ),
        row(
            "timer-kept-each",
            "Bytes kept per timer, each cancelled at once",
            kept(1),
        ),
        row(
            "timer-kept-all",
            "Bytes kept per timer, 200,000 cancelled together",
            kept(200_000),
        ),
        row(
            "timer-wakes",
            "Wake-ups in a second, with timers an hour off",
            timers(Load::FarOff(Duration::from_secs(1)), 1000),
        ),
    ]
}
