//! The rows of the comparison, and their targets.

use std::time::Duration;

use crate::case::{Case, Extra, Load, Observer, Shape, Storage, Unit};
use crate::contender::Contender;
use crate::goal::{Goal, Rival, Target};

/// One experiment.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its name on the command line. Related rows share their first word.
    pub key: &'static str,
    /// Its name in reports.
    pub name: &'static str,
    /// What is run.
    pub case: Case,
    /// Whether it is run on one CPU.
    pub pinned: bool,
    /// What it is compared with.
    pub goal: Goal,
}

impl Row {
    fn new(key: &'static str, name: &'static str, case: Case, goal: Goal) -> Self {
        Self {
            key,
            name,
            case,
            pinned: false,
            goal,
        }
    }

    fn on_one_cpu(self) -> Self {
        Self {
            pinned: true,
            ..self
        }
    }

    /// Whether it can be measured only on Linux.
    pub fn needs_linux(&self) -> bool {
        self.pinned || self.case.load.unit() == Unit::WakeUps
    }

    /// Those that take part, workcrew first.
    pub fn contenders(&self) -> &'static [Contender] {
        match self.goal {
            Goal::Baseline { .. } => &[Contender::Workcrew],
            _ => Contender::able_to_be(self.case.shape),
        }
    }
}

const RUST: Rival = Rival::Rust;
const JDK: Rival = Rival::Only(Contender::Jdk);
const FORK_JOIN: Rival = Rival::Only(Contender::ForkJoin);

/// How much a cost may grow, over a hundredfold range or more, and still be called flat.
const FLAT: f64 = 1.5;

fn lead(at_least: f64, rival: Rival) -> Target {
    Target { rival, at_least }
}

fn ahead(targets: &[Target]) -> Goal {
    Goal::Peers(targets.to_vec())
}

fn within(factor: f64) -> Goal {
    ahead(&[lead(1.0 / factor, Rival::Any)])
}

fn at_most(factor: f64, case: Case) -> Goal {
    Goal::Baseline {
        case,
        at_most: Some(factor),
    }
}

fn beside(case: Case) -> Goal {
    Goal::Baseline {
        case,
        at_most: None,
    }
}

fn case(shape: Shape, workers: usize, load: Load, tasks: u64) -> Case {
    Case {
        shape,
        workers,
        load,
        tasks,
    }
}

fn fixed(workers: usize, load: Load, tasks: u64) -> Case {
    case(Shape::Fixed, workers, load, tasks)
}

/// Every row, in the order of the report.
pub fn rows() -> Vec<Row> {
    [pools(), scaling(), extras(), features(), timers()].concat()
}

fn pools() -> Vec<Row> {
    let flood = |submitters, workers| fixed(workers, Load::Flood(submitters), 500_000);
    let bounded = |storage| case(Shape::Bounded(storage, 1024), 2, Load::Flood(1), 500_000);
    let round_trip = fixed(2, Load::RoundTrip, 10_000);
    let tiny = [lead(2.0, RUST), lead(1.5, JDK), lead(1.0, FORK_JOIN)];
    let blocking = [lead(1.5, RUST), lead(1.5, JDK)];
    vec![
        Row::new(
            "tiny-1x2",
            "Tiny tasks, 1 submitter, 2 workers",
            flood(1, 2),
            ahead(&tiny),
        ),
        Row::new(
            "tiny-8x8",
            "Tiny tasks, 8 submitters, 8 workers",
            flood(8, 8),
            ahead(&tiny),
        ),
        Row::new(
            "tiny-1x64",
            "Tiny tasks, 1 submitter, 64 workers",
            flood(1, 64),
            ahead(&tiny),
        ),
        Row::new(
            "bounded-array",
            "Bounded at 1,024, array",
            bounded(Storage::Array),
            ahead(&blocking),
        ),
        Row::new(
            "bounded-linked",
            "Bounded at 1,024, linked",
            bounded(Storage::Linked),
            ahead(&blocking),
        ),
        Row::new(
            "join-one",
            "Submit and join, one at a time",
            round_trip,
            ahead(&[lead(3.0, RUST)]),
        ),
        Row::new(
            "join-batch",
            "Submit 10,000, then join them",
            fixed(2, Load::Batch(10_000), 200_000),
            ahead(&[lead(1.5, RUST), lead(1.0, JDK)]),
        ),
        Row::new(
            "cached",
            "Tiny tasks into a cached pool",
            case(Shape::Cached, 0, Load::Flood(1), 50_000),
            ahead(&[lead(3.0, JDK), lead(1.0, Rival::Only(Contender::Tokio))]),
        ),
        Row::new(
            "tree",
            "Binary tree of spawns, work-stealing",
            case(Shape::Stealing, 2, Load::Tree, (1 << 21) - 1),
            ahead(&[
                lead(2.0, Rival::Only(Contender::Rayon)),
                lead(1.0, FORK_JOIN),
            ]),
        ),
        Row::new(
            "idle-cpu",
            "CPU per task, one a millisecond",
            fixed(2, Load::Trickle, 150),
            within(1.1),
        ),
        Row::new(
            "idle-start",
            "Time to start on an idle pool",
            fixed(2, Load::StartDelay, 300),
            within(1.1),
        ),
        Row::new(
            "long-compute",
            "20 µs tasks, 2 workers",
            fixed(2, Load::Compute(Duration::from_micros(20)), 10_000),
            within(1.03),
        ),
        Row::new(
            "long-sleep",
            "1 ms sleeps, 200 workers",
            fixed(200, Load::Sleep(Duration::from_millis(1)), 20_000),
            within(1.03),
        ),
        Row::new(
            "pinned-tiny",
            "One CPU: tiny tasks",
            flood(1, 2),
            within(1.1),
        )
        .on_one_cpu(),
        Row::new(
            "pinned-join",
            "One CPU: submit and join",
            round_trip,
            within(1.1),
        )
        .on_one_cpu(),
    ]
}

fn scaling() -> Vec<Row> {
    let flood = |workers| fixed(workers, Load::Flood(1), 1_000_000);
    let backlog = |depth: u64| fixed(2, Load::Backlog(depth), depth.max(1_000_000));
    let full = |storage, depth| {
        case(
            Shape::Bounded(storage, depth),
            1,
            Load::SubmitCancel,
            500_000,
        )
    };
    let map = |inputs| fixed(2, Load::MapMemory(1024), inputs);
    vec![
        Row::new(
            "flat-queue",
            "10 million queued against 100,000",
            backlog(10_000_000),
            at_most(FLAT, backlog(100_000)),
        ),
        Row::new(
            "flat-workers",
            "1,000 workers against 2",
            flood(1000),
            at_most(FLAT, flood(2)),
        ),
        Row::new(
            "cancel-array",
            "Submit and cancel, array: 100,000 queued against 100",
            full(Storage::Array, 100_000),
            at_most(3.0, full(Storage::Array, 100)),
        ),
        Row::new(
            "cancel-linked",
            "Submit and cancel, linked: 100,000 queued against 100",
            full(Storage::Linked, 100_000),
            at_most(3.0, full(Storage::Linked, 100)),
        ),
        Row::new(
            "map-memory",
            "Peak bytes of `map`: 10 million inputs against 100,000",
            map(10_000_000),
            at_most(FLAT, map(100_000)),
        ),
    ]
}

fn extras() -> Vec<Row> {
    let shaped = |shape| case(shape, 2, Load::Flood(1), 1_000_000);
    let plain = shaped(Shape::Fixed);
    let using = |extra| fixed(2, Load::Using(extra), plain.tasks);
    vec![
        Row::new(
            "extras-rare",
            "Priority, deadline and token in one task of 10,000 against none",
            using(Extra::Rarely),
            at_most(1.03, plain),
        ),
        Row::new(
            "extras-bare",
            "Plain tasks against the queue with no executor",
            plain,
            beside(shaped(Shape::Bare)),
        ),
        Row::new(
            "extras-priority",
            "A priority against plain",
            using(Extra::Priority),
            beside(plain),
        ),
        Row::new(
            "extras-deadline",
            "A deadline against plain",
            using(Extra::Deadline),
            beside(plain),
        ),
        Row::new(
            "extras-token",
            "A token against plain",
            using(Extra::Token),
            beside(plain),
        ),
        Row::new(
            "extras-hooks",
            "Hooks against plain",
            shaped(Shape::Hooked),
            beside(plain),
        ),
    ]
}

fn features() -> Vec<Row> {
    let observed = |observer| case(Shape::Observed(observer), 2, Load::Flood(1), 1_000_000);
    let row = |key, name, on| Row::new(key, name, observed(on), beside(observed(Observer::Off)));
    vec![
        row(
            "tracing-idle",
            "`tracing` with no subscriber against off",
            Observer::NoSubscriber,
        ),
        row(
            "tracing-span",
            "`tracing` inside a span against off",
            Observer::Span,
        ),
        row(
            "metrics-idle",
            "`metrics` with no recorder against off",
            Observer::NoRecorder,
        ),
        row(
            "metrics-export",
            "`metrics` with the Prometheus exporter against off",
            Observer::Prometheus,
        ),
    ]
}

fn timers() -> Vec<Row> {
    let timers = |load, tasks| case(Shape::Scheduled, 2, load, tasks);
    let churn = |pending| timers(Load::ScheduleCancel(pending), 200_000);
    let kept = |batch| timers(Load::CancelledMemory(batch), 200_000);
    // In bytes per timer: room for a few fixed buffers, and none for anything kept of each.
    let nothing = || Goal::Ceiling(0.1);
    vec![
        Row::new(
            "timer-cancel",
            "Schedule a timer and cancel it",
            churn(1000),
            ahead(&[lead(1.3, Rival::Any)]),
        ),
        Row::new(
            "timer-million",
            "Schedule and cancel: a million pending against a thousand",
            churn(1_000_000),
            at_most(2.0, churn(1000)),
        ),
        Row::new(
            "timer-late",
            "Lateness of a timer",
            timers(Load::Lateness, 500),
            within(1.1),
        ),
        Row::new(
            "timer-cpu",
            "CPU per timer, one a millisecond",
            timers(Load::TimerCpu, 150),
            ahead(&[]),
        ),
        Row::new(
            "timer-kept-each",
            "Bytes kept per timer, each cancelled at once",
            kept(1),
            nothing(),
        ),
        Row::new(
            "timer-kept-all",
            "Bytes kept per timer, 200,000 cancelled together",
            kept(200_000),
            nothing(),
        ),
        Row::new(
            "timer-wakes",
            "Wake-ups in a second, with timers an hour off",
            timers(Load::FarOff(Duration::from_secs(1)), 1000),
            Goal::Ceiling(0.0),
        ),
    ]
}
