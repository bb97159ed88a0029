use std::io;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use workcrew::policy::DiscardOldest;
use workcrew::queue::LinkedBlockingQueue;
use workcrew::{
    ManualClock, ScheduledExecutor, TaskHandle, ThreadPoolBuilder, ThreadPoolExecutor,
    WorkStealingExecutor, prelude::*,
};
use workcrew_service::Scrape;
use workcrew_testkit::{Latch, PATIENCE, wait_until, watchdog};

/// An exporter of one test's own, for pools named `db`.
struct Exporter(PrometheusRecorder);

impl Exporter {
    fn new() -> Self {
        Self(PrometheusBuilder::new().build_recorder())
    }

    fn watch<T, E: std::fmt::Debug>(&self, build: impl FnOnce() -> Result<T, E>) -> T {
        metrics::with_local_recorder(&self.0, build).unwrap()
    }

    fn pool(&self, builder: ThreadPoolBuilder) -> ThreadPoolExecutor {
        self.watch(|| builder.name("db").build())
    }

    fn get(&self, metric: &str) -> Option<f64> {
        Scrape(self.0.handle().render()).get(&format!(r#"{metric}{{name="db"}}"#))
    }

    fn rejected(&self, reason: &str) -> Option<f64> {
        let series = format!(r#"executor_rejected{{name="db",reason="{reason}"}}"#);
        Scrape(self.0.handle().render()).get(&series)
    }

    #[track_caller]
    fn shows(&self, expected: &[(&str, u32)]) {
        for &(metric, value) in expected {
            assert_eq!(self.get(metric), Some(value.into()), "{metric}");
        }
    }
}

fn bounded(threads: usize, capacity: usize) -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder()
        .core_threads(threads)
        .queue(LinkedBlockingQueue::bounded(capacity).unwrap())
}

/// Keeps a worker in a task until `release` opens.
fn occupy(pool: &ThreadPoolExecutor, release: &Latch) -> TaskHandle<()> {
    let (started, release) = (Latch::new(), release.clone());
    let starting = started.clone();
    let task = pool.submit(move || {
        starting.open();
        release.wait();
    });
    started.wait();
    task.unwrap()
}

#[test]
fn gauges_and_counters_follow_a_burst() {
    watchdog(|| {
        let (exporter, release) = (Exporter::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 3).max_threads(4));
        exporter.shows(&[
            ("executor_pool_size", 0),
            ("executor_pool_core", 1),
            ("executor_pool_max", 4),
            ("executor_queue_remaining", 3),
        ]);

        occupy(&pool, &release);
        pool.execute(|| ()).unwrap();
        pool.execute(|| panic!("on purpose")).unwrap();
        exporter.shows(&[
            ("executor_pool_size", 1),
            ("executor_active", 1),
            ("executor_queued", 2),
            ("executor_queue_remaining", 1),
            ("executor_completed", 0),
        ]);

        release.open();
        pool.close();
        exporter.shows(&[
            ("executor_pool_size", 0),
            ("executor_active", 0),
            ("executor_queued", 0),
            ("executor_queue_remaining", 0),
            ("executor_completed", 2),
            ("executor_panicked", 1),
            ("executor_count", 3),
            ("executor_idle_count", 3),
        ]);
    });
}

#[test]
fn the_timers_tell_running_from_waiting() {
    watchdog(|| {
        let (exporter, release) = (Exporter::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 10));
        let held = occupy(&pool, &release);
        (0..10).for_each(|_| pool.execute(|| ()).unwrap());
        assert!(!held.wait_timeout(Duration::from_millis(20)));
        release.open();
        pool.close();
        assert!(exporter.get("executor_sum").unwrap() >= 0.02);
        assert!(exporter.get("executor_idle_sum").unwrap() >= 10.0 * 0.02);
    });
}

#[test]
fn rejections_are_counted_by_reason() {
    watchdog(|| {
        let (exporter, release) = (Exporter::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 1));
        occupy(&pool, &release);
        pool.execute(|| ()).unwrap();
        (0..3).for_each(|_| _ = pool.execute(|| ()).unwrap_err());
        pool.shutdown();
        (0..2).for_each(|_| _ = pool.try_execute(|| ()).unwrap_err());
        let threadless = bounded(1, 1).thread_factory(|_, _| Err(io::Error::other("no thread")));
        exporter.pool(threadless).execute(|| ()).unwrap_err();

        assert_eq!(exporter.rejected("saturated"), Some(3.0));
        assert_eq!(exporter.rejected("shutdown"), Some(2.0));
        assert_eq!(exporter.rejected("spawn_failed"), Some(1.0));
        exporter.shows(&[("executor_queued", 1)]);
        release.open();
    });
}

#[test]
fn every_way_out_of_the_queue_lowers_the_gauge() {
    watchdog(|| {
        let (exporter, release) = (Exporter::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 2).policy(DiscardOldest));
        occupy(&pool, &release);

        pool.submit(|| ()).unwrap().cancel();
        let late = pool.task().start_within(Duration::ZERO).submit(|| ());
        late.unwrap().join().unwrap_err();
        exporter.shows(&[("executor_queued", 0)]);
        (0..5).for_each(|_| pool.execute(|| ()).unwrap());
        exporter.shows(&[("executor_queued", 2)]);
        assert_eq!(pool.shutdown_now().len(), 2);
        exporter.shows(&[("executor_queued", 0), ("executor_queue_remaining", 2)]);

        release.open();
        pool.close();
        exporter.shows(&[("executor_completed", 1), ("executor_count", 1)]);
    });
}

#[test]
fn a_task_that_expires_unwatched_or_runs_in_place_is_counted_once() {
    watchdog(|| {
        let exporter = Exporter::new();
        let pool = exporter.pool(bounded(1, 4));
        let spawner = pool.spawner();
        let outer = pool.submit(move || {
            let late = spawner.task().start_within(Duration::ZERO);
            late.execute(|| ()).unwrap();
            spawner.submit(|| ()).unwrap().join().unwrap();
        });
        outer.unwrap().join().unwrap();
        pool.close();
        exporter.shows(&[
            ("executor_queued", 0),
            ("executor_active", 0),
            ("executor_completed", 2),
        ]);
    });
}

#[test]
fn sizes_follow_the_setters_and_go_with_the_pool() {
    watchdog(|| {
        let exporter = Exporter::new();
        let pool = exporter.pool(bounded(3, 10));
        pool.prestart_core_threads();
        exporter.shows(&[("executor_pool_size", 3)]);
        pool.resize(1, 2).unwrap();
        pool.set_queue_capacity(7).unwrap();
        wait_until("a thread to leave", || {
            exporter.get("executor_pool_size") == Some(2.0)
        });
        exporter.shows(&[
            ("executor_pool_core", 1),
            ("executor_pool_max", 2),
            ("executor_queue_remaining", 7),
        ]);
        let _spawner = pool.spawner();
        pool.close();
        exporter.shows(&[
            ("executor_pool_size", 0),
            ("executor_pool_core", 0),
            ("executor_pool_max", 0),
            ("executor_queue_remaining", 0),
        ]);
    });
}

#[test]
fn pools_that_share_a_name_add_up() {
    watchdog(|| {
        let exporter = Exporter::new();
        let _pools = [2, 3].map(|threads| exporter.pool(bounded(threads, 1)));
        let _apart = exporter.watch(|| bounded(7, 1).name("files").build());
        exporter.shows(&[("executor_pool_core", 5)]);
    });
}

#[test]
fn a_pool_that_ends_leaves_its_namesake_in_the_gauges() {
    watchdog(|| {
        let exporter = Exporter::new();
        let [first, _second] = [2, 3].map(|threads| exporter.pool(bounded(threads, 4)));
        first.close();
        exporter.shows(&[("executor_pool_core", 3), ("executor_queue_remaining", 4)]);
    });
}

#[test]
fn unnamed_pools_share_one_set_of_series() {
    watchdog(|| {
        let exporter = Exporter::new();
        let _pools = [2, 3].map(|threads| exporter.watch(|| bounded(threads, 1).build()));
        let text = exporter.0.handle().render();
        assert!(!text.contains("pool-"), "{text}");
        assert_eq!(
            Scrape(text).get(r#"executor_pool_core{name="unnamed"}"#),
            Some(5.0)
        );
    });
}

#[test]
fn a_queue_over_its_capacity_has_no_places_left_rather_than_fewer() {
    watchdog(|| {
        let (exporter, release) = (Exporter::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 3));
        occupy(&pool, &release);
        (0..3).for_each(|_| pool.execute(|| ()).unwrap());
        pool.set_queue_capacity(1).unwrap();
        exporter.shows(&[("executor_queued", 3), ("executor_queue_remaining", 0)]);
        release.open();
        assert!(pool.wait_idle(PATIENCE));
        exporter.shows(&[("executor_queued", 0), ("executor_queue_remaining", 1)]);
    });
}

#[test]
fn a_worker_is_active_once_however_many_tasks_it_runs_in_place() {
    fn nest(spawner: workcrew::Spawner, depth: u32, innermost: impl FnOnce() + Send + 'static) {
        let same = spawner.clone();
        match depth {
            0 => innermost(),
            _ => (spawner
                .submit(move || nest(same, depth - 1, innermost))
                .unwrap()
                .join())
            .unwrap(),
        }
    }

    watchdog(|| {
        let (exporter, reached, release) = (Exporter::new(), Latch::new(), Latch::new());
        let pool = exporter.pool(bounded(1, 4));
        let (spawner, reaching, held) = (pool.spawner(), reached.clone(), release.clone());
        let innermost = move || {
            reaching.open();
            held.wait();
        };
        pool.execute(move || nest(spawner, 4, innermost)).unwrap();
        reached.wait();
        let seen = (pool.stats().active, exporter.get("executor_active"));
        release.open();
        assert_eq!(seen, (1, Some(1.0)));
    });
}

#[test]
fn gauges_that_many_threads_set_end_at_the_true_values() {
    watchdog(|| {
        let exporter = Exporter::new();
        let pools = [(); 2].map(|()| exporter.pool(bounded(2, 1000)));
        std::thread::scope(|scope| {
            for pool in pools.iter().chain(&pools) {
                scope.spawn(|| (0..500).for_each(|_| pool.execute(|| ()).unwrap()));
            }
        });
        assert!(pools.iter().all(|pool| pool.wait_idle(PATIENCE)));
        exporter.shows(&[
            ("executor_completed", 2000),
            ("executor_active", 0),
            ("executor_queued", 0),
            ("executor_queue_remaining", 2000),
        ]);
    });
}

#[test]
fn an_unbounded_queue_reports_no_remaining_capacity() {
    watchdog(|| {
        let exporter = Exporter::new();
        let _pool = exporter.pool(ThreadPoolExecutor::builder());
        exporter.shows(&[("executor_queued", 0)]);
        assert_eq!(exporter.get("executor_queue_remaining"), None);
    });
}

#[test]
fn the_scheduler_reports_timers_as_queued_and_each_run() {
    watchdog(|| {
        let (exporter, clock) = (Exporter::new(), ManualClock::new());
        let builder = ScheduledExecutor::builder().name("db").clock(clock.clone());
        let scheduler = exporter.watch(|| builder.build());
        let minute = Duration::from_secs(60);
        let series = scheduler.schedule_at_fixed_rate(minute, minute, || ());
        let far = scheduler.schedule(100 * minute, || ()).unwrap();
        exporter.shows(&[("executor_queued", 2)]);

        (0..3).for_each(|_| clock.advance(minute));
        exporter.shows(&[("executor_completed", 3), ("executor_queued", 2)]);
        far.cancel();
        series.unwrap().cancel();
        scheduler.close();
        exporter.shows(&[("executor_completed", 3), ("executor_queued", 0)]);
    });
}

#[test]
fn the_stealing_executor_reports_tasks_that_tasks_spawn() {
    watchdog(|| {
        let exporter = Exporter::new();
        let pool = exporter.watch(|| WorkStealingExecutor::builder().name("db").build());
        let spawner = pool.spawner();
        let spawn_more = move || (0..9).for_each(|_| spawner.execute(|| ()).unwrap());
        pool.execute(spawn_more).unwrap();
        assert!(pool.wait_idle(PATIENCE));
        exporter.shows(&[("executor_completed", 10), ("executor_queued", 0)]);
    });
}

/// A recorder whose every report calls back into user code.
struct Meddling(Arc<Reaction>);

struct Reaction(Box<dyn Fn() + Send + Sync>);

impl metrics::GaugeFn for Reaction {
    fn increment(&self, _: f64) {
        self.0();
    }

    fn decrement(&self, _: f64) {
        self.0();
    }

    fn set(&self, _: f64) {
        self.0();
    }
}

impl metrics::HistogramFn for Reaction {
    fn record(&self, _: f64) {
        self.0();
    }
}

impl Recorder for Meddling {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.0.clone())
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.0.clone())
    }
}

fn pool_whose_recorder(reacts: impl Fn() + Send + Sync + 'static) -> ThreadPoolExecutor {
    let recorder = Meddling(Arc::new(Reaction(Box::new(reacts))));
    metrics::with_local_recorder(&recorder, || bounded(1, 4).build()).unwrap()
}

fn use_every_path(pool: &ThreadPoolExecutor) {
    let release = Latch::new();
    occupy(pool, &release);
    let kept = pool.submit(|| 7).unwrap();
    pool.submit(|| ()).unwrap().cancel();
    pool.resize(2, 2).unwrap();
    release.open();
    assert_eq!(kept.join().unwrap(), 7);
    pool.close();
    let stats = pool.stats();
    assert_eq!((stats.completed, stats.cancelled), (2, 1));
}

#[test]
fn a_recorder_that_panics_costs_no_task() {
    watchdog(|| {
        let quietly = || std::panic::resume_unwind(Box::new("on purpose"));
        use_every_path(&pool_whose_recorder(quietly));
    });
}

#[test]
fn a_recorder_may_call_the_pool() {
    watchdog(|| {
        let pool = Arc::new_cyclic(|pool: &std::sync::Weak<ThreadPoolExecutor>| {
            let pool = pool.clone();
            pool_whose_recorder(move || {
                if let Some(pool) = pool.upgrade() {
                    pool.set_keep_alive(Duration::from_secs(1)).unwrap();
                }
            })
        });
        use_every_path(&pool);
    });
}

#[test]
fn gauges_are_only_ever_set() {
    /// Keeps what `executor.pool.max` was set to, as an exporter that ignores increments would.
    #[derive(Default)]
    struct Last(std::sync::Mutex<f64>);

    impl metrics::GaugeFn for Last {
        fn increment(&self, _: f64) {}
        fn decrement(&self, _: f64) {}

        fn set(&self, value: f64) {
            *self.0.lock().unwrap() = value;
        }
    }

    struct OnlySets(Arc<Last>);

    impl Recorder for OnlySets {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
            Counter::noop()
        }

        fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
            match key.name() {
                "executor.pool.max" => Gauge::from_arc(self.0.clone()),
                _ => Gauge::noop(),
            }
        }

        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    let recorder = OnlySets(Arc::default());
    let build = |threads| metrics::with_local_recorder(&recorder, || bounded(threads, 1).build());
    let _pools = [2, 3].map(build);
    assert_eq!(*recorder.0.0.lock().unwrap(), 5.0);
}

#[test]
fn a_pool_that_opts_out_reports_nothing() {
    watchdog(|| {
        let exporter = Exporter::new();
        let pool = exporter.pool(bounded(1, 1).metrics(false));
        let stealing = exporter.watch(|| WorkStealingExecutor::builder().metrics(false).build());
        let scheduler = exporter.watch(|| ScheduledExecutor::builder().metrics(false).build());
        for executor in [&pool as &dyn workcrew::Executor, &stealing, &scheduler] {
            executor.submit(|| ()).unwrap().join().unwrap();
        }
        assert_eq!(exporter.0.handle().render(), "");
        let _reporting = exporter.pool(bounded(1, 1).metrics(true));
        assert_ne!(exporter.0.handle().render(), "");
    });
}
