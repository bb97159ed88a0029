//! Running a model, and the probes that models share.

use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};
use workcrew::policy::Block;
use workcrew::queue::SynchronousQueue;
use workcrew::{
    Executor, ExecutorExt, ExecutorService, Job, Rejected, Stats, ThreadPoolBuilder,
    ThreadPoolExecutor,
};
use workcrew_sync::{Condvar, Deadline, Mutex, Parker};

/// Every time-out in the models. It passes only when a model calls `advance`.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// How often loom may switch away from a thread that could go on, in one run.
pub struct Preemptions(pub usize);

std::thread_local!(static RUNS: Cell<u64> = const { Cell::new(0) });

/// Runs `model` under every schedule within the bound, which `LOOM_MAX_PREEMPTIONS` overrides. A
/// lost wake-up shows as a deadlock.
pub fn check(Preemptions(bound): Preemptions, model: fn()) {
    exit_on_panic();
    if std::env::var_os("WORKCREW_LOOM_QUICK").is_none() {
        return explore(bound, model);
    }
    // Each further preemption multiplies the runs about tenfold, so a large model stops short.
    for preemptions in 1..=bound {
        explore(preemptions, model);
        if RUNS.get() > 700 {
            break;
        }
    }
}

fn explore(bound: usize, model: fn()) {
    let mut loom = loom::model::Builder::new();
    loom.preemption_bound.get_or_insert(bound);
    loom.max_branches = 5_000;
    RUNS.set(0);
    loom.check(move || {
        RUNS.set(RUNS.get() + 1);
        workcrew_sync::reset_clock();
        model();
    });
    println!("{} runs", RUNS.get());
}

/// A pool contains the panics of its threads, loom's verdicts among them, and loom cannot run the
/// destructors of a failed run. So the first panic ends the process.
fn exit_on_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let test = std::thread::current();
            let (name, run) = (test.name().unwrap_or("?"), RUNS.get());
            // Not `eprintln`, whose output the test runner holds back.
            let _ = writeln!(
                std::io::stderr(),
                "model {name} failed in run {run}: {panic}"
            );
            std::process::exit(1);
        }));
    });
}

/// Runs `setup` under one schedule only, and then the threads that it started until they block.
pub fn arrange<T>(setup: impl FnOnce() -> T) -> T {
    loom::stop_exploring();
    let arranged = setup();
    thread::yield_now();
    loom::explore();
    arranged
}

/// A pool with no threads yet.
pub fn cold(builder: ThreadPoolBuilder) -> Arc<ThreadPoolExecutor> {
    arrange(|| Arc::new(builder.build().unwrap()))
}

/// A pool whose core threads have started and are asleep.
pub fn warm(builder: ThreadPoolBuilder) -> Arc<ThreadPoolExecutor> {
    let pool = cold(builder);
    arrange(|| pool.prestart_core_threads());
    pool
}

/// A pool with no queue, whose one worker is held until `busy` opens.
pub fn saturated(busy: &Latch) -> Arc<ThreadPoolExecutor> {
    let pool = cold(
        fixed(1)
            .queue(SynchronousQueue::new())
            .policy(Block::forever()),
    );
    arrange(|| pool.execute(busy.waiter()).unwrap());
    pool
}

/// The settings for a fixed number of threads and an unbounded queue.
pub fn fixed(threads: usize) -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder().core_threads(threads)
}

/// Closes the pool under one schedule only, and checks that its counters add up.
pub fn finish(pool: &ThreadPoolExecutor) {
    loom::skip_branch();
    pool.close();
    assert_all_ended(pool.stats());
}

pub fn assert_all_ended(stats: Stats) {
    let ended =
        stats.completed + stats.panicked + stats.cancelled + stats.discarded + stats.expired;
    assert_eq!(stats.accepted, ended, "{stats:?}");
    assert_eq!((stats.threads, stats.queued, stats.active), (0, 0, 0));
}

/// Lets the timer thread run to its end, which must come before the model's.
pub fn let_timer_leave() {
    loom::skip_branch();
    thread::yield_now();
}

/// Runs each job on a new thread, and joins them when dropped.
#[derive(Default)]
pub struct ThreadPerJob(std::sync::Mutex<Vec<JoinHandle<()>>>);

impl Executor for ThreadPerJob {
    fn execute_job(&self, job: Job) -> Result<(), Rejected<Job>> {
        let thread = thread::spawn(|| job.run());
        self.0.lock().unwrap().push(thread);
        Ok(())
    }
}

impl ThreadPerJob {
    pub fn join_all(&self) {
        let threads = std::mem::take(&mut *self.0.lock().unwrap());
        threads.into_iter().for_each(|it| it.join().unwrap());
    }
}

impl Drop for ThreadPerJob {
    fn drop(&mut self) {
        self.join_all();
    }
}

/// Runs `action` on `shared` in a new thread.
pub fn race<S: 'static, T: 'static>(
    shared: &Arc<S>,
    action: impl FnOnce(&S) -> T + 'static,
) -> JoinHandle<T> {
    let shared = shared.clone();
    thread::spawn(move || action(&shared))
}

/// Polls `future` only when it has been woken.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Parker);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let unpark = Arc::new(Unpark(Parker::default()));
    let waker = Waker::from(unpark.clone());
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => unpark.0.park(Deadline::NEVER),
        }
    }
}

/// A count that loom does not see, so that looking at it orders no threads. Clones share it.
#[derive(Clone, Default)]
pub struct Probe(Arc<AtomicUsize>);

impl Probe {
    /// Adds one, and returns the count before.
    pub fn hit(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn hits(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// A task that adds one.
    pub fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let probe = self.clone();
        move || {
            probe.hit();
        }
    }

    /// A waker that adds one.
    pub fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }

    /// A value that adds one when it is dropped.
    pub fn on_drop(&self) -> OnDrop {
        OnDrop(Box::new(self.task()))
    }
}

impl Wake for Probe {
    fn wake(self: Arc<Self>) {
        self.hit();
    }
}

/// Calls its function when it is dropped.
pub struct OnDrop(Box<dyn Fn() + Send>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// The order in which tasks ran. Loom does not see it.
#[derive(Clone, Default)]
pub struct Log(Arc<std::sync::Mutex<Vec<u8>>>);

impl Log {
    pub fn task(&self, number: u8) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.0.lock().unwrap().push(number)
    }

    pub fn order(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

/// Opens after a set number of arrivals. Clones share it.
#[derive(Clone)]
pub struct Latch(Arc<Countdown>);

struct Countdown {
    missing: Mutex<usize>,
    opened: Condvar,
}

impl Latch {
    pub fn new(arrivals: usize) -> Self {
        Self(Arc::new(Countdown {
            missing: Mutex::new(arrivals),
            opened: Condvar::default(),
        }))
    }

    pub fn arrive(&self) {
        let mut missing = self.0.missing.lock();
        *missing = missing.saturating_sub(1);
        if *missing == 0 {
            self.0.opened.notify_all();
        }
    }

    pub fn wait(&self) {
        let mut missing = self.0.missing.lock();
        while *missing > 0 {
            missing = self.0.opened.wait(missing, Deadline::NEVER);
        }
    }

    /// A task that arrives.
    pub fn arriver(&self) -> impl FnOnce() + Send + use<> {
        let latch = self.clone();
        move || latch.arrive()
    }

    /// A value that arrives when it is dropped.
    pub fn on_drop(&self) -> OnDrop {
        let latch = self.clone();
        OnDrop(Box::new(move || latch.arrive()))
    }

    /// A task that holds its worker until the latch opens.
    pub fn waiter(&self) -> impl FnOnce() + Send + use<> {
        let latch = self.clone();
        move || latch.wait()
    }

    /// A task that arrives and then waits for the others, so that each needs its own worker.
    pub fn party(&self) -> impl FnOnce() + Send + use<> {
        let latch = self.clone();
        move || {
            latch.arrive();
            latch.wait();
        }
    }
}
