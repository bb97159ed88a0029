//! The series of one name in one recorder, as Micrometer calls them.
//!
//! Some exporters ignore a gauge's increments, so executors that share a name add up their levels
//! here, and the sums are `set`. An exporter may erase a series without telling its handles, so a
//! handle is used only for a moment, and then registered again.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use metrics::{Counter, Gauge, Histogram, IntoF64, Key, Metadata, Recorder, Unit};
use metrics::{counter, gauge, histogram, with_recorder};
use workcrew_sync::contain;

/// How long handles are trusted. It is far below any time after which an exporter erases a series.
const HANDLE_LIFE: Duration = Duration::from_millis(10);

/// One value for each gauge.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gauges<T> {
    pub(super) active: T,
    pub(super) queued: T,
    pub(super) remaining: T,
    pub(super) threads: T,
    pub(super) core: T,
    pub(super) max: T,
}

impl<T> Gauges<T> {
    fn each(&self) -> [&T; 6] {
        let Self {
            active,
            queued,
            remaining,
            threads,
            core,
            max,
        } = self;
        [active, queued, remaining, threads, core, max]
    }
}

const GAUGE_NAMES: Gauges<&str> = Gauges {
    active: "executor.active",
    queued: "executor.queued",
    remaining: "executor.queue.remaining",
    threads: "executor.pool.size",
    core: "executor.pool.core",
    max: "executor.pool.max",
};

fn describe() {
    use metrics::{describe_counter, describe_gauge, describe_histogram};
    describe_counter!("executor.completed", "Tasks that returned");
    describe_counter!("executor.panicked", "Tasks that panicked");
    describe_counter!(
        "executor.rejected",
        "Submissions that the pool did not take"
    );
    describe_gauge!(GAUGE_NAMES.active, "Workers that are running a task");
    describe_gauge!(GAUGE_NAMES.queued, "Tasks accepted and not yet started");
    describe_gauge!(GAUGE_NAMES.remaining, "Free places in the queue");
    describe_gauge!(GAUGE_NAMES.threads, "Worker threads");
    describe_gauge!(GAUGE_NAMES.core, "Core size");
    describe_gauge!(GAUGE_NAMES.max, "Most worker threads allowed");
    describe_histogram!("executor", Unit::Seconds, "Time that tasks ran");
    describe_histogram!(
        "executor.idle",
        Unit::Seconds,
        "Time that tasks waited to start"
    );
}

/// Whether this thread certainly has a recorder. It calls no user code.
///
/// The `metrics` crate does not say, but its stand-in for none has no size.
#[inline]
pub(super) fn sees_recorder() -> bool {
    with_recorder(|recorder| size_of_val(recorder) > 0)
}

/// A zero that notes being read, which a handle does only if a recorder is behind it.
struct Probe<'a>(&'a Cell<bool>);

impl IntoF64 for Probe<'_> {
    fn into_f64(self) -> f64 {
        self.0.set(true);
        0.0
    }
}

/// Tells a real recorder of no size from the stand-in, by the handles that it gives out.
pub(super) struct Prober {
    gauge: Key,
    histogram: Key,
}

impl Prober {
    pub(super) fn new(name: &str) -> Self {
        let label = [("name", name.to_owned())];
        Self {
            gauge: Key::from_parts(GAUGE_NAMES.active, &label),
            histogram: Key::from_parts("executor", &label),
        }
    }

    pub(super) fn finds_recorder(&self) -> bool {
        static METADATA: Metadata<'_> =
            Metadata::new(module_path!(), metrics::Level::INFO, Some(module_path!()));
        let is_read = Cell::new(false);
        with_recorder(|recorder| {
            let gauge = recorder.register_gauge(&self.gauge, &METADATA);
            gauge.increment(Probe(&is_read));
            let histogram = recorder.register_histogram(&self.histogram, &METADATA);
            histogram.record_many(Probe(&is_read), 0);
        });
        is_read.get()
    }
}

/// No user code runs under these locks.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    name: String,
    /// Its address, since a thread may have a recorder of its own.
    recorder: usize,
}

fn this_threads_recorder() -> usize {
    with_recorder(|recorder| std::ptr::from_ref::<dyn Recorder>(recorder).addr())
}

static IN_USE: Mutex<BTreeMap<Identity, Weak<Series>>> = Mutex::new(BTreeMap::new());

pub(super) struct Series {
    identity: Identity,
    sums: Gauges<Sum>,
    handles: Mutex<Option<Arc<Handles>>>,
}

#[derive(Default)]
struct Sum {
    value: AtomicI64,
    /// Whether the gauge means anything for one of the executors.
    is_exported: AtomicBool,
}

pub(super) struct Handles {
    registered: Instant,
    gauges: [Gauge; 6],
    pub(super) completed: Counter,
    pub(super) panicked: Counter,
    pub(super) saturated: Counter,
    pub(super) shutdown: Counter,
    pub(super) spawn_failed: Counter,
    pub(super) run_time: Histogram,
    pub(super) queue_wait: Histogram,
}

/// An executor's part of each gauge, or `None` where the gauge does not apply to it.
pub(super) type Share = Gauges<Option<i64>>;

impl Series {
    /// Those of `name` in this thread's recorder. It calls no user code.
    pub(super) fn named(name: &str) -> Arc<Self> {
        let identity = Identity {
            name: name.to_owned(),
            recorder: this_threads_recorder(),
        };
        let mut in_use = lock(&IN_USE);
        in_use
            .get(&identity)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let series = Arc::new(Self {
                    identity: identity.clone(),
                    sums: Gauges::default(),
                    handles: Mutex::default(),
                });
                in_use.insert(identity, Arc::downgrade(&series));
                series
            })
    }

    /// Replaces one executor's share of the sums. It calls no user code.
    pub(super) fn exchange(&self, from: Share, to: Share) {
        for (sum, (from, to)) in self
            .sums
            .each()
            .iter()
            .zip(from.each().iter().zip(to.each()))
        {
            if from.is_none() && to.is_some() {
                sum.is_exported.store(true, Relaxed);
            }
            let change = to.unwrap_or(0).wrapping_sub(from.unwrap_or(0));
            if change != 0 {
                sum.value.fetch_add(change, Relaxed);
            }
        }
    }

    /// Tells the recorder the sums that such an exchange has changed.
    pub(super) fn publish(&self, from: Share, to: Share) {
        let Some(handles) = self.handles() else {
            return;
        };
        let changed = from
            .each()
            .into_iter()
            .zip(to.each())
            .map(|(from, to)| from != to);
        for ((sum, gauge), is_changed) in self.sums.each().iter().zip(&handles.gauges).zip(changed)
        {
            if is_changed {
                sum.write_to(gauge);
            }
        }
    }

    /// The newest handles, after renewing them if they are old and this thread can.
    pub(super) fn handles(&self) -> Option<Arc<Handles>> {
        let handles = lock(&self.handles).clone();
        let is_fresh = (handles.as_ref()).is_some_and(|it| it.registered.elapsed() < HANDLE_LIFE);
        // A thread-local recorder can be reached only from its own thread.
        if is_fresh || this_threads_recorder() != self.identity.recorder {
            return handles;
        }
        self.register().or(handles)
    }

    /// Registers every series with this thread's recorder, and sets every gauge. It does nothing
    /// inside another such call, since a recorder may use an executor while it registers.
    pub(super) fn register(&self) -> Option<Arc<Handles>> {
        thread_local!(static IS_REGISTERING: Cell<bool> = const { Cell::new(false) });
        if IS_REGISTERING.replace(true) {
            return None;
        }
        let handles = contain(|| self.renew_handles());
        IS_REGISTERING.set(false);
        handles
    }

    fn renew_handles(&self) -> Arc<Handles> {
        describe();
        let name = || self.identity.name.clone();
        let label = [("name", name())];
        let rejected = |reason| counter!("executor.rejected", "name" => name(), "reason" => reason);
        let (sums, names) = (self.sums.each(), GAUGE_NAMES.each());
        let handles = Arc::new(Handles {
            gauges: std::array::from_fn(|at| match sums[at].is_exported.load(Relaxed) {
                true => gauge!(*names[at], &label),
                false => Gauge::noop(),
            }),
            completed: counter!("executor.completed", &label),
            panicked: counter!("executor.panicked", &label),
            saturated: rejected("saturated"),
            shutdown: rejected("shutdown"),
            spawn_failed: rejected("spawn_failed"),
            run_time: histogram!("executor", &label),
            queue_wait: histogram!("executor.idle", &label),
            registered: Instant::now(),
        });
        let _replaced = lock(&self.handles).replace(handles.clone());
        (sums.iter().zip(&handles.gauges)).for_each(|(sum, gauge)| sum.write_to(gauge));
        handles
    }
}

impl Sum {
    /// A recorder may call the executor, so no lock can order the writes. Instead each writer looks
    /// again afterwards, and so the last one leaves the true value.
    fn write_to(&self, gauge: &Gauge) {
        let mut written = None;
        loop {
            // Of a thread that has written an old value and one that has changed the sum, either
            // the first sees the change or the second writes later.
            fence(SeqCst);
            let value = self.value.load(Relaxed);
            if written.replace(value) == Some(value) {
                return;
            }
            gauge.set(value as f64);
        }
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        let mut in_use = lock(&IN_USE);
        // A successor may have taken the name already.
        if in_use
            .get(&self.identity)
            .is_some_and(|it| it.strong_count() == 0)
        {
            in_use.remove(&self.identity);
        }
    }
}
