//! Running one test on every kind of executor.

use std::sync::Arc;

use workcrew::{
    Executor, Executors, ManagedExecutor, ScheduledExecutor, SingleThreadExecutor, Stats,
    ThreadPoolExecutor, WorkStealingExecutor,
};

use crate::{Queue, forwarding, on_every_queue, watchdog};

/// What all the executors have.
pub trait Pool: ManagedExecutor {
    /// The executor's own `spawner`.
    fn dyn_spawner(&self) -> Arc<dyn Executor>;
}

macro_rules! impl_pool {
    ($($executor:ty),+) => {$(
        impl Pool for $executor {
            fn dyn_spawner(&self) -> Arc<dyn Executor> {
                Arc::new(self.spawner())
            }
        }
    )+};
}

impl_pool!(
    ThreadPoolExecutor,
    SingleThreadExecutor,
    ScheduledExecutor,
    WorkStealingExecutor
);

/// Runs `test` on every kind of executor, and checks each one's statistics afterwards.
pub fn on_each_executor(threads: usize, test: impl Fn(Arc<dyn Pool>) + Send + 'static) {
    watchdog(move || {
        let run = |kind: &str, pool: Arc<dyn Pool>| {
            println!("on the {kind} executor");
            test(pool.clone());
            close_and_audit(&*pool);
        };
        run("fixed", Arc::new(Executors::fixed(threads).unwrap()));
        if threads == 1 {
            run("single", Arc::new(Executors::single()));
        }
        run(
            "scheduled",
            Arc::new(Executors::scheduled(threads).unwrap()),
        );
        run(
            "stealing",
            Arc::new(Executors::work_stealing(threads).unwrap()),
        );
    });
}

/// As [`on_each_executor`], with a fresh executor for each way to reach it: directly, through its
/// spawner, and through a foreign wrapper. The test gets that way in, and the executor itself.
pub fn on_each_route(
    threads: usize,
    test: impl Fn(&Arc<dyn Executor>, &Arc<dyn Pool>) + Clone + Send + 'static,
) {
    for route in ["itself", "its spawner", "a wrapper"] {
        let test = test.clone();
        on_each_executor(threads, move |pool| {
            println!("through {route}");
            let executor: Arc<dyn Executor> = match route {
                "itself" => pool.clone(),
                "its spawner" => pool.dyn_spawner(),
                _ => Arc::new(forwarding(pool.dyn_spawner())),
            };
            test(&executor, &pool);
        });
    }
}

/// Runs a test on a fixed thread pool, on the scheduler and on the work-stealing executor. Unlike
/// [`on_each_executor`], it leaves the building to the test.
///
/// The test sees the executor's type as `Pool`, and gets a builder from `builder!(threads)`.
#[macro_export]
macro_rules! on_every_executor {
    ($test:expr) => {{
        $crate::on_every_executor!($test, ThreadPoolExecutor, core_threads);
        $crate::on_every_executor!($test, ScheduledExecutor, threads);
        $crate::on_every_executor!($test, WorkStealingExecutor, threads);
    }};
    ($test:expr, $executor:ident, $set_threads:ident) => {{
        type Pool = workcrew::$executor;
        macro_rules! builder {
            ($threads:expr) => {
                Pool::builder().$set_threads($threads)
            };
        }
        println!("on the {}", stringify!($executor));
        $crate::watchdog($test);
    }};
}

/// Runs `test` on a pool of one thread with each kind of bounded queue.
pub fn on_each_bounded_queue(capacity: usize, test: fn(&ThreadPoolExecutor)) {
    on_every_queue(move |queue: Queue| {
        let pool = queue.pool(1, 1, capacity).build().unwrap();
        test(&pool);
        close_and_audit(&pool);
    });
}

/// Closes `pool`, and asserts that it accounts for every task that it accepted.
#[track_caller]
pub fn close_and_audit(pool: &dyn Pool) {
    pool.close();
    let stats = pool.stats();
    assert_balanced(&stats);
    assert_eq!(stats.queued + stats.active + stats.threads, 0, "{stats:?}");
}

/// Asserts that each accepted task is counted exactly once.
#[track_caller]
pub fn assert_balanced(stats: &Stats) {
    let ended = stats.completed + stats.panicked + stats.cancelled + stats.discarded;
    let open = (stats.queued + stats.active) as u64;
    assert_eq!(stats.accepted, open + ended + stats.expired, "{stats:?}");
}
