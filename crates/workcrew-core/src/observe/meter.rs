//! Reporting through the `metrics` crate, under the names that Micrometer uses.
//!
//! Gauges move by increments, never by `set`. So reports from different threads need no order, and
//! pools that share a name add up.

use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Unit, counter, gauge, histogram};
use workcrew_sync::contain;
use workcrew_task::RejectReason;

use super::{Outcome, Shape};

pub(crate) struct Meter {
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

impl Meter {
    pub(crate) const IS_ON: bool = true;

    /// Registers with the recorder that is installed now.
    pub(crate) fn new(pool: &str, shape: Shape) -> Self {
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
            remaining: shape
                .capacity
                .map_or_else(Gauge::noop, |_| gauge!("executor.queue.remaining", &label)),
            threads: gauge!("executor.pool.size", &label),
            core: gauge!("executor.pool.core", &label),
            max: gauge!("executor.pool.max", &label),
            run_time: histogram!("executor", &label),
            queue_wait: histogram!("executor.idle", &label),
        }
    }

    // A recorder is user code, and its panic must not unbalance the pool: hence each `contain`.

    pub(crate) fn queue_changed(&self, by: i64) {
        contain(|| {
            self.queued.increment(by as f64);
            self.remaining.decrement(by as f64);
        });
    }

    pub(crate) fn started(&self, queue_wait: Duration) {
        contain(|| {
            self.active.increment(1);
            self.queue_wait.record(queue_wait);
        });
    }

    pub(crate) fn ended(&self, run_time: Duration, outcome: Outcome) {
        contain(|| {
            self.active.decrement(1);
            self.run_time.record(run_time);
            match outcome {
                Outcome::Completed => self.completed.increment(1),
                Outcome::Panicked => self.panicked.increment(1),
            }
        });
    }

    pub(crate) fn rejected(&self, reason: RejectReason) {
        contain(|| match reason {
            RejectReason::Shutdown => self.shutdown.increment(1),
            RejectReason::SpawnFailed => self.spawn_failed.increment(1),
            _ => self.saturated.increment(1),
        });
    }

    pub(crate) fn reshaped(&self, from: Shape, to: Shape) {
        let change = |size: fn(Shape) -> usize| size(to) as f64 - size(from) as f64;
        contain(|| {
            self.threads.increment(change(|shape| shape.threads));
            self.core.increment(change(|shape| shape.core));
            self.max.increment(change(|shape| shape.max));
            self.remaining
                .increment(change(|shape| shape.capacity.unwrap_or(0)));
        });
    }
}
