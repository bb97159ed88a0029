//! One executor's reports to the `metrics` crate.
//!
//! A meter keeps its executor's levels from the start, and binds to the first recorder that one of
//! its events finds. Changes are passed as differences, so reports from different threads need no
//! order.

use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use workcrew_sync::{CachePadded, contain};
use workcrew_task::RejectReason;

use super::series::{Handles, Prober, Series, Share, lock, sees_recorder};
use super::{Outcome, Sizes};

const STRIPES: usize = 16;

/// What an executor reports to. Only `is_on` may be called under a lock, since the rest call the
/// recorder, which is user code.
#[derive(Clone)]
pub struct Meter(Option<Arc<Inner>>);

struct Inner {
    name: String,
    prober: Prober,
    /// Set, like `series`, under the lock of `levels`.
    is_bound: AtomicBool,
    series: OnceLock<Arc<Series>>,
    levels: CachePadded<Mutex<Levels>>,
    /// Changes of the queue's length from before there was a recorder, spread out so that threads
    /// do not contend for a count that may never be read.
    unreported: [CachePadded<AtomicI64>; STRIPES],
}

/// Any of these may be negative for a moment, when a report overtakes an earlier one.
#[derive(Default)]
struct Levels {
    active: i64,
    queued: i64,
    capacity: i64,
    threads: i64,
    core: i64,
    max: i64,
    is_bounded: bool,
    has_threads: bool,
    has_terminated: bool,
}

impl Levels {
    fn share(&self) -> Share {
        let shown = |level: i64| Some(if self.has_terminated { 0 } else { level.max(0) });
        let of_threads = |level| shown(level).filter(|_| self.has_threads);
        let remaining = self.capacity.saturating_sub(self.queued.max(0));
        Share {
            active: shown(self.active),
            queued: shown(self.queued),
            remaining: shown(remaining).filter(|_| self.is_bounded),
            threads: of_threads(self.threads),
            core: of_threads(self.core),
            max: of_threads(self.max),
        }
    }
}

#[inline]
fn this_threads_stripe() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = NEXT.fetch_add(1, Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

// A recorder's panic must not unbalance the executor, so every call to one is contained.
impl Inner {
    #[inline]
    fn look_for_recorder(&self) {
        let is_found = || sees_recorder() || contain(|| self.prober.finds_recorder()) == Some(true);
        if !self.is_bound.load(Relaxed) && is_found() {
            self.bind();
        }
    }

    #[cold]
    fn bind(&self) {
        let mut levels = lock(&self.levels);
        if self.is_bound.swap(true, SeqCst) {
            return;
        }
        levels.queued += self.take_unreported();
        let series = self.series.get_or_init(|| Series::named(&self.name));
        series.exchange(Share::default(), levels.share());
        drop(levels);
        series.register();
    }

    fn take_unreported(&self) -> i64 {
        self.unreported.iter().map(|it| it.swap(0, SeqCst)).sum()
    }

    #[inline(never)]
    fn change(&self, change: impl FnOnce(&mut Levels)) {
        let mut levels = lock(&self.levels);
        let from = levels.share();
        change(&mut levels);
        if let Some(series) = self.series.get() {
            let to = levels.share();
            series.exchange(from, to);
            drop(levels);
            contain(|| series.publish(from, to));
        }
    }

    fn record(&self, record: impl FnOnce(&Handles)) {
        if let Some(series) = self.series.get() {
            contain(|| series.handles().map(|handles| record(&handles)));
        }
    }

    fn terminated(&self) {
        self.change(|levels| levels.has_terminated = true);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.terminated();
    }
}

impl Meter {
    /// A meter with every level at zero. `sizes` says only which gauges apply: the free places if
    /// there is a capacity, and the threads if there can be any.
    pub fn new(executor: &str, sizes: Sizes) -> Self {
        let levels = Levels {
            is_bounded: sizes.capacity.is_some(),
            has_threads: sizes.max > 0,
            ..Levels::default()
        };
        let inner = Arc::new(Inner {
            name: executor.to_owned(),
            prober: Prober::new(executor),
            is_bound: AtomicBool::new(false),
            series: OnceLock::new(),
            levels: CachePadded::new(Mutex::new(levels)),
            unreported: Default::default(),
        });
        inner.look_for_recorder();
        Self(Some(inner))
    }

    /// A meter that never reports.
    pub fn off() -> Self {
        Self(None)
    }

    /// Whether tasks are worth timing. The answer changes when a recorder is installed.
    #[inline]
    pub fn is_on(&self) -> bool {
        (self.0.as_ref()).is_some_and(|inner| inner.is_bound.load(Relaxed) || sees_recorder())
    }

    /// Counts tasks into or out of the queue. Call it whether or not the meter is on.
    #[inline]
    pub fn queue_changed(&self, by: i64) {
        let Some(inner) = &self.0 else { return };
        if inner.is_bound.load(Relaxed) {
            return inner.change(|levels| levels.queued += by);
        }
        // Either `bind` takes this change, or the load below sees that it has begun.
        inner.unreported[this_threads_stripe()].fetch_add(by, SeqCst);
        if inner.is_bound.load(SeqCst) {
            inner.change(|levels| levels.queued += inner.take_unreported());
        } else if by > 0 {
            inner.look_for_recorder();
        }
    }

    /// Counts a worker into or out of its outermost task.
    pub fn active_changed(&self, by: i64) {
        if let Some(inner) = &self.0 {
            inner.change(|levels| levels.active += by);
        }
    }

    /// Records how long a task waited.
    pub fn started(&self, queue_wait: Duration) {
        if let Some(inner) = &self.0 {
            inner.record(|handles| handles.queue_wait.record(queue_wait));
        }
    }

    /// Records how long a task ran, and how it ended.
    pub fn ended(&self, run_time: Duration, outcome: Outcome) {
        let Some(inner) = &self.0 else { return };
        inner.record(|handles| {
            handles.run_time.record(run_time);
            match outcome {
                Outcome::Completed => handles.completed.increment(1),
                Outcome::Panicked => handles.panicked.increment(1),
                Outcome::Discarded => {}
            }
        });
    }

    /// Counts a refusal.
    pub fn rejected(&self, reason: RejectReason) {
        let Some(inner) = &self.0 else { return };
        inner.look_for_recorder();
        inner.record(|handles| match reason {
            RejectReason::Shutdown => handles.shutdown.increment(1),
            RejectReason::SpawnFailed => handles.spawn_failed.increment(1),
            _ => handles.saturated.increment(1),
        });
    }

    /// Reports a change of sizes. The first is from `Sizes::default()`.
    pub fn resized(&self, from: Sizes, to: Sizes) {
        let Some(inner) = &self.0 else { return };
        // The limit keeps a sum of absurd capacities from overflowing.
        let level = |size: usize| (size as u64).min(1 << 53) as i64;
        let change = |size: fn(Sizes) -> usize| level(size(to)) - level(size(from));
        inner.change(|levels| {
            levels.threads += change(|sizes| sizes.threads);
            levels.core += change(|sizes| sizes.core);
            levels.max += change(|sizes| sizes.max);
            levels.capacity += change(|sizes| sizes.capacity.unwrap_or(0));
        });
        inner.look_for_recorder();
    }

    /// Takes the executor out of the gauges for good, as dropping the meter does.
    pub fn terminated(&self) {
        if let Some(inner) = &self.0 {
            inner.terminated();
        }
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0.as_ref().map(|inner| &inner.name);
        f.debug_tuple("Meter").field(&name).finish()
    }
}
