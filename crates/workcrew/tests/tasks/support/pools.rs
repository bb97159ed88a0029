//! The executors under test.

use workcrew::policy::{Abort, RejectionPolicy};
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, LinkedBlockingQueue, PriorityBlockingQueue,
};
use workcrew::{Executor, ExecutorService, Stats};

use super::*;

/// What all the executors have, inherent methods included.
pub trait Pool: ExecutorService {
    fn stats(&self) -> Stats;
    fn wait_idle(&self, timeout: Duration) -> bool;
    fn terminated(&self) -> futures::future::BoxFuture<'_, ()>;
}

macro_rules! impl_pool {
    ($executor:ty) => {
        impl Pool for $executor {
            fn stats(&self) -> Stats {
                self.stats()
            }
            fn wait_idle(&self, timeout: Duration) -> bool {
                self.wait_idle(timeout)
            }
            fn terminated(&self) -> futures::future::BoxFuture<'_, ()> {
                Box::pin(self.terminated())
            }
        }
    };
}

impl_pool!(ThreadPoolExecutor);
impl_pool!(workcrew::SingleThreadExecutor);
#[cfg(feature = "scheduled")]
impl_pool!(workcrew::ScheduledExecutor);
#[cfg(feature = "steal")]
impl_pool!(workcrew::WorkStealingExecutor);

/// Runs `test` on every kind of executor, and checks that each one's books balance afterwards.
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
        #[cfg(feature = "scheduled")]
        run(
            "scheduled",
            Arc::new(Executors::scheduled(threads).unwrap()),
        );
        #[cfg(feature = "steal")]
        run(
            "stealing",
            Arc::new(Executors::work_stealing(threads).unwrap()),
        );
    });
}

/// Runs `test` on a pool of one thread with each kind of bounded queue.
pub fn on_each_bounded_queue(capacity: usize, test: fn(&ThreadPoolExecutor)) {
    watchdog(move || {
        let run = |kind: &str, queue: Box<dyn BlockingQueue<Job>>| {
            println!("on the {kind} queue");
            let builder = ThreadPoolExecutor::builder().core_threads(1);
            let pool = builder.queue(queue).build().unwrap();
            test(&pool);
            close_and_audit(&pool);
        };
        run(
            "array",
            Box::new(ArrayBlockingQueue::new(capacity).unwrap()),
        );
        run(
            "linked",
            Box::new(LinkedBlockingQueue::bounded(capacity).unwrap()),
        );
        let by_priority = PriorityBlockingQueue::bounded(capacity, Job::priority);
        run("priority", Box::new(by_priority.unwrap()));
    });
}

fn close_and_audit(pool: &dyn Pool) {
    pool.close();
    let stats = pool.stats();
    let ended =
        stats.completed + stats.panicked + stats.cancelled + stats.discarded + stats.expired;
    assert_eq!(stats.accepted, ended, "{stats:?}");
    assert_eq!(stats.queued + stats.active, 0, "{stats:?}");
}

/// One thread and one queue slot.
pub fn tiny_pool() -> ThreadPoolExecutor {
    tiny_pool_with(Abort)
}

pub fn tiny_pool_with(policy: impl RejectionPolicy<Job> + 'static) -> ThreadPoolExecutor {
    let queue = LinkedBlockingQueue::bounded(1).unwrap();
    let builder = ThreadPoolExecutor::builder().core_threads(1);
    builder.queue(queue).policy(policy).build().unwrap()
}

/// Keeps one worker busy, deaf to cancellation, until the result is dropped.
#[must_use]
pub fn occupy(pool: &impl Executor) -> Defer {
    let (started, release) = (Latch::new(), Latch::new());
    let task = with!(started, release => move || {
        started.open();
        release.wait();
    });
    pool.execute(task).unwrap();
    started.wait();
    Defer::new(move || release.open())
}

/// Fills the thread and the slot of a [`tiny_pool`] until the result is dropped.
#[must_use]
pub fn saturate(pool: &ThreadPoolExecutor) -> Defer {
    let busy = occupy(pool);
    pool.execute(|| ()).unwrap();
    busy
}

/// Runs `body` on a worker of `pool`, and gives its result.
pub fn on_worker<T: Send + 'static>(
    pool: &Arc<dyn Pool>,
    body: impl FnOnce(&Arc<dyn Pool>) -> T + Send + 'static,
) -> T {
    let handle = pool.submit(with!(pool => move || body(&pool)));
    handle.unwrap().join().unwrap()
}
