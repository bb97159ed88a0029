//! workcrew beside other pools: the workloads, and the harness behind `compare` and `cargo bench`.
//!
//! # Method
//!
//! - **Shuffled rounds.** After a warm-up, every contender of a row runs once in each round, in an
//!   order drawn afresh. A ratio is taken within a round, so drift in the machine's speed falls on
//!   both sides. The report gives the median of those ratios and their quartiles. The best peer of
//!   a row is the one that leaves workcrew the lowest ratio.
//! - **A control.** workcrew takes part twice in every row, and the report gives the ratio of the
//!   two. A difference no larger than the control's distance from 1 means nothing.
//! - **A task captures 64 bytes** and reads them all, in Java too. Rust uses the system
//!   allocator.
//! - **A fresh pool for every run,** built and its threads started before the clock starts, and
//!   dropped before the next contender runs. A cached pool starts empty, since growing is its job.
//! - **Every task is checked.** A task adds its number to a counter that belongs
//!   to the thread running it. A run ends when the counters hold the right count, and fails unless
//!   they also hold the right sum. The submitter reads them every 200 µs once it has submitted all.
//! - **workcrew** is used through its public API, with default settings.
//! - **A peer takes part only where it has the feature**: back-pressure for the bounded row,
//!   growth on demand for the cached row, work stealing for the tree. One without handles returns
//!   its results through a channel. affinitypool cancels a task whose future is dropped, so its
//!   futures are kept, and freed after the clock stops. rusty_pool grows on demand, but unlike a
//!   true cached pool may queue several tasks for one idle thread. The tree gives rayon a scope,
//!   which is faster than its plain `spawn`. tokio's unstable sharded blocking queue stays off.
//! - **Options** that the peers lack, such as a priority or hooks, are set against the peers' plain
//!   task as well as workcrew's.
//! - **A peer's lanes** are made by hand: a mutex around a map from each busy key to a `VecDeque`.
//!   Like workcrew's, they give the pool each task on its own and forget an idle key. affinitypool
//!   is left out, since it cannot run a task whose future nobody keeps. The rows of lanes call
//!   `execute`. Those of a million keys get at most five rounds.
//! - **Time to start** runs from just before a submission to the task's first instruction, and the
//!   submitter sleeps for 1 ms after each. In `burst-start`, each of those tasks follows 2,000 tiny
//!   ones: the submitter spins until they have all run, and then for 5 µs more. That shows whether
//!   a pool buys its throughput by being slow to notice the next task.
//! - **Awaiting** is done by tasks on a tokio runtime of two threads, beside the pool's two.
//! - **The checksum row** is the `checksum` example's work on files of up to 4 KiB in the page
//!   cache. workcrew streams the listing through a window, as the example does. rayon and
//!   threadpool collect every line and sort them. Each listing is compared with a serial one.
//! - **The JDK** runs the same workloads (`benches/java`) in one long-lived JVM with the throughput
//!   collector and a heap touched in advance. It repeats each case before the first round to
//!   compile it, times itself, collects its garbage before it answers, and then waits on its input.
//! - **CPU per task** is the whole process's CPU time, the submitter's sleeping included. For the
//!   JDK it covers the Java threads only, and so leaves out the compiler and the collector.
//! - **The pinned row** runs in a child process, with its own JVM, that starts on one CPU, so that
//!   every pool sees a one-CPU machine from the beginning. It needs Linux.
//! - **Timers** run their tasks on workers, so tokio's is a spawned task that sleeps, cancelled by
//!   `abort`. The JDK's scheduler removes on cancel. A timer that starts early fails the run.
//! - **`tracing` and `metrics`** are measured in a fresh process for each run, the `observed`
//!   program, built with that feature alone or, for the baseline and the peers, with neither.
//!
//! The adaptive pool has a benchmark of its own, `compare --adaptive`: see [`AdaptiveResults`].
//! So do fair shares and shedding, `compare --overload`: see [`OverloadResults`].

mod adaptive;
mod case;
mod checksum;
mod child;
mod composed;
mod contender;
mod cpu;
mod jvm;
mod lanes;
mod markdown;
mod observed;
mod overload;
mod payload;
mod pools;
mod report;
mod rounds;
mod row;
mod rows;
mod stats;
mod svg;
mod tally;
mod timers;
mod workloads;

pub use adaptive::AdaptiveResults;
pub use case::{Addition, Case, Extra, Figure, Load, Observer, Shape};
pub use contender::Contender;
pub use cpu::cpu_name;
pub use jvm::Jvm;
pub use observed::measure_observed;
pub use overload::OverloadResults;
pub use report::{chart, tables};
pub use rounds::{Plan, Results, Runner, Series};
pub use row::{Baseline, Row};
pub use rows::rows;
