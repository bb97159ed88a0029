//! Reporting through the `metrics` crate, under the names that Micrometer uses.
//!
//! Gauges move by increments, never by `set`. So reports from different threads need no order, and
//! pools that share a name add up.

use std::cell::Cell;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, IntoF64, Unit, counter, gauge, histogram};
use workcrew_sync::contain;
use workcrew_task::RejectReason;

use super::{Outcome, Sizes};

/// An executor's series, unless nobody records them.
#[derive(Debug)]
pub struct Meter(Option<Box<Series>>);

#[derive(Debug)]
struct Series {
    completed: Counter,
    panicked: Counter,
    saturated: Counter,
    shutdown: Counter,
    spawn_failed: Counter,
    active: Gauge,
    queued: Gauge,
    remaining: Gauge,
    threads: Gauge,
    core: Gauge,
    max: Gauge,
    run_time: Histogram,
    queue_wait: Histogram,
}

fn describe() {
    use metrics::{describe_counter, describe_gauge, describe_histogram};
    describe_counter!("executor.completed", "Tasks that returned");
    describe_counter!("executor.panicked", "Tasks that panicked");
    describe_counter!(
        "executor.rejected",
        "Submissions that the pool did not take"
    );
    describe_gauge!("executor.active", "Tasks running");
    describe_gauge!("executor.queued", "Tasks accepted and not yet started");
    describe_gauge!(
        "executor.queue.remaining",
        "Queue capacity less the tasks not yet started"
    );
    describe_gauge!("executor.pool.size", "Worker threads");
    describe_gauge!("executor.pool.core", "Core size");
    describe_gauge!("executor.pool.max", "Most worker threads allowed");
    describe_histogram!("executor", Unit::Seconds, "Time that tasks ran");
    describe_histogram!(
        "executor.idle",
        Unit::Seconds,
        "Time that tasks waited to start"
    );
}

/// A zero that notes being read, which a series does only if a recorder is behind it.
struct Probe<'a>(&'a Cell<bool>);

impl IntoF64 for Probe<'_> {
    fn into_f64(self) -> f64 {
        self.0.set(true);
        0.0
    }
}

impl Series {
    fn register(pool: &str, sizes: Sizes) -> Self {
        describe();
        let label = [("name", pool.to_owned())];
        let rejected =
            |reason| counter!("executor.rejected", "name" => pool.to_owned(), "reason" => reason);
        Self {
            completed: counter!("executor.completed", &label),
            panicked: counter!("executor.panicked", &label),
            saturated: rejected("saturated"),
            shutdown: rejected("shutdown"),
            spawn_failed: rejected("spawn_failed"),
            active: gauge!("executor.active", &label),
            queued: gauge!("executor.queued", &label),
            remaining: sizes
                .capacity
                .map_or_else(Gauge::noop, |_| gauge!("executor.queue.remaining", &label)),
            threads: gauge!("executor.pool.size", &label),
            core: gauge!("executor.pool.core", &label),
            max: gauge!("executor.pool.max", &label),
            run_time: histogram!("executor", &label),
            queue_wait: histogram!("executor.idle", &label),
        }
    }

    /// The `metrics` crate does not say whether a recorder is installed. Its stand-in for none has
    /// no size, and hands out series that ignore their values.
    fn are_recorded(&self) -> bool {
        let is_read = Cell::new(metrics::with_recorder(|recorder| size_of_val(recorder) > 0));
        if !is_read.get() {
            self.active.increment(Probe(&is_read));
            self.run_time.record_many(Probe(&is_read), 0);
        }
        is_read.get()
    }
}

#[allow(missing_docs)]
impl Meter {
    /// Registers with the recorder that is installed now, if there is one.
    pub fn new(executor: &str, sizes: Sizes) -> Self {
        Self(Some(Box::new(Series::register(executor, sizes))).filter(|it| it.are_recorded()))
    }

    pub fn off() -> Self {
        Self(None)
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// A recorder is user code, and its panic must not unbalance the executor.
    #[inline]
    fn report(&self, report: impl FnOnce(&Series)) {
        if let Some(series) = &self.0 {
            contain(|| report(series));
        }
    }

    #[inline]
    pub fn queue_changed(&self, by: i64) {
        self.report(|series| {
            series.queued.increment(by as f64);
            series.remaining.decrement(by as f64);
        });
    }

    pub fn started(&self, queue_wait: Duration) {
        self.report(|series| {
            series.active.increment(1);
            series.queue_wait.record(queue_wait);
        });
    }

    pub fn ended(&self, run_time: Duration, outcome: Outcome) {
        self.report(|series| {
            series.active.decrement(1);
            series.run_time.record(run_time);
            match outcome {
                Outcome::Completed => series.completed.increment(1),
                Outcome::Panicked => series.panicked.increment(1),
                Outcome::Discarded => {}
            }
        });
    }

    pub fn rejected(&self, reason: RejectReason) {
        self.report(|series| match reason {
            RejectReason::Shutdown => series.shutdown.increment(1),
            RejectReason::SpawnFailed => series.spawn_failed.increment(1),
            _ => series.saturated.increment(1),
        });
    }

    pub fn resized(&self, from: Sizes, to: Sizes) {
        let change = |size: fn(Sizes) -> usize| size(to) as f64 - size(from) as f64;
        self.report(|series| {
            series.threads.increment(change(|sizes| sizes.threads));
            series.core.increment(change(|sizes| sizes.core));
            series.max.increment(change(|sizes| sizes.max));
            (series.remaining).increment(change(|sizes| sizes.capacity.unwrap_or(0)));
        });
    }
}
