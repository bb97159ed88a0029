//! The timer workloads, and each Rust scheduler behind one trait.

use std::thread;
use std::time::{Duration, Instant};

use scheduled_thread_pool::{OnPoolDropBehavior, ScheduledThreadPool};
use tokio::runtime::{self, Runtime};
use workcrew::{CancelOutcome, Executors, ScheduledExecutor};

use crate::case::{Case, Figure, Load};
use crate::payload::task;
use crate::tally::{Tally, record};
use crate::workloads::Delays;

trait Timers {
    /// Runs `task` on a worker after `delay`, and returns the way to cancel it.
    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> impl FnOnce();
}

pub(crate) fn workcrew(case: Case) -> Figure {
    run(&Executors::scheduled(case.workers).unwrap(), case)
}

impl Timers for ScheduledExecutor {
    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let handle = self.schedule(delay, task).unwrap();
        move || assert!(matches!(handle.cancel(), CancelOutcome::Prevented))
    }
}

pub(crate) fn scheduled_thread_pool(case: Case) -> Figure {
    let builder = ScheduledThreadPool::builder().num_threads(case.workers);
    run(
        &builder
            .on_drop_behavior(OnPoolDropBehavior::DiscardPendingScheduled)
            .build(),
        case,
    )
}

impl Timers for ScheduledThreadPool {
    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let handle = self.execute_after(delay, task);
        move || handle.cancel()
    }
}

pub(crate) fn tokio(case: Case) -> Figure {
    let mut builder = runtime::Builder::new_multi_thread();
    run(
        &builder
            .worker_threads(case.workers)
            .enable_time()
            .build()
            .unwrap(),
        case,
    )
}

impl Timers for Runtime {
    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let due = tokio::time::Instant::now() + delay;
        let handle = self.spawn(async move {
            tokio::time::sleep_until(due).await;
            task();
        });
        move || handle.abort()
    }
}

fn run(timers: &impl Timers, case: Case) -> Figure {
    // A scheduler may start its threads with its first timers.
    let tally = Tally::start();
    for number in 0..case.workers as u64 {
        let _ = timers.after(Duration::ZERO, move || record(number));
    }
    tally.expect(case.workers as u64);
    drop(tally);
    match case.load {
        Load::ScheduleCancel(pending) => schedule_cancel(timers, pending, case.tasks),
        Load::Lateness => lateness(timers, case.tasks),
        other => unreachable!("{other:?} is not a timer workload"),
    }
}

/// Delays scattered over the hour after the next, so that timers do not arrive in due order.
fn far_off(number: u64) -> Duration {
    Duration::from_secs(3600) + Duration::from_micros(number * 2_654_435_761 % 3_600_000_000)
}

fn schedule_cancel(timers: &impl Timers, pending: u64, tasks: u64) -> Figure {
    let tally = Tally::start();
    let schedule = |number| timers.after(far_off(number), task(number));
    let others: Vec<_> = (0..pending).map(schedule).collect();
    thread::sleep(Duration::from_millis(5));
    let start = Instant::now();
    (pending..pending + tasks)
        .map(schedule)
        .for_each(|cancel| cancel());
    let elapsed = start.elapsed();
    others.into_iter().for_each(|cancel| cancel());
    tally.expect(0);
    Figure::per_task(elapsed, tasks)
}

fn lateness(timers: &impl Timers, tasks: u64) -> Figure {
    // Not a whole millisecond, so that a scheduler that rounds to ticks is met at every phase.
    let delay = |number| Duration::from_micros(10_000 + 1_037 * number);
    let delays = Delays::default();
    let tally = Tally::start();
    for number in 0..tasks {
        let _ = timers.after(
            delay(number),
            delays.task(number, Instant::now() + delay(number)),
        );
    }
    // Polling the tally meanwhile would keep a CPU awake, and flatter everyone.
    thread::sleep(delay(tasks));
    tally.expect(tasks);
    delays.figure()
}
