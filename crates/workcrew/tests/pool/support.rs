//! What the tests share: gated tasks, every kind of queue, and probes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::{Arc, Barrier, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use workcrew::prelude::*;
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue, Storage, SynchronousQueue,
};
use workcrew::{Job, RejectReason, Rejected, Stats, ThreadPoolBuilder, ThreadPoolExecutor};
use workcrew_testkit::{Counter, Defer, Latch, watchdog};

pub const FOR_EVER: Duration = Duration::MAX;
pub const MOMENT: Duration = Duration::from_millis(2);

/// Gives a fault time to show. No test needs the pause in order to pass.
pub fn linger() {
    thread::sleep(MOMENT);
}

/// Panics without the cost of a backtrace.
pub fn boom() {
    resume_unwind(Box::new("boom"));
}

/// Runs a test on a fixed thread pool, on the scheduler and on the work-stealing executor.
///
/// The test sees the executor's type as `Pool`, and gets a builder from `builder!(threads)`.
macro_rules! on_every_executor {
    ($test:expr) => {{
        on_every_executor!($test, ThreadPoolExecutor, core_threads);
        #[cfg(feature = "scheduled")]
        on_every_executor!($test, ScheduledExecutor, threads);
        #[cfg(feature = "steal")]
        on_every_executor!($test, WorkStealingExecutor, threads);
    }};
    ($test:expr, $executor:ident, $set_threads:ident) => {{
        type Pool = workcrew::$executor;
        macro_rules! builder {
            ($threads:expr) => {
                Pool::builder().$set_threads($threads)
            };
        }
        println!("on the {}", stringify!($executor));
        workcrew_testkit::watchdog($test);
    }};
}

#[derive(Clone, Copy, Debug)]
pub enum Queue {
    Array,
    Linked,
    Priority,
    Custom,
}

impl Queue {
    pub const ALL: [Self; 4] = [Self::Array, Self::Linked, Self::Priority, Self::Custom];

    pub fn bounded(self, capacity: usize) -> Box<dyn BlockingQueue<Job>> {
        match self {
            Self::Array => Box::new(ArrayBlockingQueue::new(capacity).unwrap()),
            Self::Linked => Box::new(LinkedBlockingQueue::bounded(capacity).unwrap()),
            Self::Priority => {
                Box::new(PriorityBlockingQueue::bounded(capacity, Job::priority).unwrap())
            }
            Self::Custom => {
                Box::new(CustomBlockingQueue::bounded(capacity, Fifo::default()).unwrap())
            }
        }
    }

    pub fn pool(self, core: usize, max: usize, capacity: usize) -> ThreadPoolBuilder {
        sized(core, max).queue(self.bounded(capacity))
    }
}

#[derive(Default)]
struct Fifo(VecDeque<Job>);

impl Storage<Job> for Fifo {
    fn push(&mut self, job: Job) {
        self.0.push_back(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.0.pop_front()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.0.retain(keep);
    }
}

/// Runs `test` under a watchdog, once for each kind of queue that stores tasks.
pub fn on_every_queue(test: fn(Queue)) {
    for queue in Queue::ALL {
        println!("on the {queue:?} queue");
        watchdog(move || test(queue));
    }
}

pub fn sized(core: usize, max: usize) -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder()
        .core_threads(core)
        .max_threads(max)
}

pub fn hand_off(core: usize, max: usize) -> ThreadPoolBuilder {
    sized(core, max).queue(SynchronousQueue::new())
}

/// One thread and one place in the queue.
pub fn tiny() -> ThreadPoolBuilder {
    Queue::Linked.pool(1, 1, 1)
}

/// Makes tasks that block until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    pub started: Counter,
    latch: Latch,
}

impl Gate {
    /// A gate at which `workers` of the executor's threads are already waiting.
    pub fn holding(executor: &impl workcrew::Executor, workers: usize) -> Self {
        let gate = Self::default();
        for started in 1..=workers {
            executor.execute(gate.task()).unwrap();
            gate.started.wait_for(started);
        }
        gate
    }

    /// A gate that holds the worker of a [`tiny`] pool, with a second task filling its queue.
    pub fn saturating(pool: &ThreadPoolExecutor) -> Self {
        let gate = Self::holding(pool, 1);
        pool.try_execute(gate.task()).unwrap();
        gate
    }

    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let gate = self.clone();
        move || gate.pass()
    }

    pub fn pass(&self) {
        self.started.add();
        self.latch.wait();
    }

    pub fn open(&self) {
        self.latch.open();
    }
}

/// Fills the pool until it refuses, then lets all of it finish, which leaves max threads idle.
pub fn warm_up(pool: &ThreadPoolExecutor) {
    let gate = Gate::default();
    while pool.try_execute(gate.task()).is_ok() {}
    gate.started.wait_for(pool.stats().max_threads);
    gate.open();
    assert!(pool.wait_idle(FOR_EVER));
}

/// Events in the order they happened. Clones share them.
#[derive(Clone)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, event: T) {
        self.0.lock().unwrap().push(event);
    }

    /// A task or hook that records `event`.
    pub fn recorder(&self, event: T) -> impl Fn() + Send + Sync + use<T>
    where
        T: Sync,
    {
        let log = self.clone();
        move || log.push(event.clone())
    }

    pub fn events(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut events = self.events();
        events.sort();
        events
    }
}

/// A task or hook that adds one to `counter`.
pub fn counting(counter: &Counter) -> impl Fn() + Clone + Send + Sync + use<> {
    let counter = counter.clone();
    move || counter.add()
}

/// A task that does nothing but own `value`.
pub fn owning<T: Send>(value: T) -> impl FnOnce() + Send {
    move || drop(value)
}

/// Runs `action` among the calling thread's thread-local destructors.
pub fn at_thread_exit(action: impl FnOnce() + Send + 'static) {
    thread_local!(static ACTIONS: RefCell<Vec<Defer>> = const { RefCell::new(Vec::new()) });
    ACTIONS.with_borrow_mut(|actions| actions.push(Defer::new(action)));
}

pub fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

/// Runs `racer` on that many threads, released together, and gives their results in order.
pub fn race<T: Send>(threads: usize, racer: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, racer) = (&Barrier::new(threads), &racer);
    thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                start.wait();
                racer(index)
            })
        };
        let racers: Vec<_> = (0..threads).map(spawn).collect();
        racers.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

/// Submits tasks that can only finish together, and waits for them.
pub fn run_together(executor: &impl workcrew::Executor, tasks: usize) {
    let arrived = Counter::new();
    let submit = |_| {
        let arrived = arrived.clone();
        executor.submit(move || {
            arrived.add();
            arrived.wait_for(tasks);
        })
    };
    let handles: Vec<_> = (0..tasks).map(submit).collect();
    for handle in handles {
        handle.unwrap().join().unwrap();
    }
}

#[track_caller]
pub fn refusal<T>(submission: Result<T, Rejected<Job>>) -> RejectReason {
    submission.err().expect("a refusal").reason()
}

#[track_caller]
pub fn assert_balanced(stats: &Stats) {
    let ended = stats.completed + stats.panicked + stats.cancelled + stats.discarded;
    let open = (stats.queued + stats.active) as u64;
    assert_eq!(stats.accepted, open + ended + stats.expired, "{stats:?}");
}

struct Callback<F>(F);

impl<F: Fn()> Wake for Callback<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

/// Polls once, with a waker that calls `on_wake`.
pub fn poll_with<F: Future>(
    future: Pin<&mut F>,
    on_wake: impl Fn() + Send + Sync + 'static,
) -> Poll<F::Output> {
    let waker = Waker::from(Arc::new(Callback(on_wake)));
    future.poll(&mut Context::from_waker(&waker))
}

/// A future that is polled by hand, and counts its wake-ups.
pub struct Polled<F> {
    future: Pin<Box<F>>,
    pub wakes: Counter,
}

impl<F: Future> Polled<F> {
    /// Polls `future` once, and expects it to wait.
    #[track_caller]
    pub fn pending(future: F) -> Self {
        let mut polled = Self {
            future: Box::pin(future),
            wakes: Counter::new(),
        };
        assert!(polled.poll().is_pending());
        polled
    }

    pub fn poll(&mut self) -> Poll<F::Output> {
        poll_with(self.future.as_mut(), counting(&self.wakes))
    }

    /// Polls only after a wake-up, so that a lost one fails the test.
    #[track_caller]
    pub fn finish(mut self) -> F::Output {
        let mut seen = 0;
        loop {
            self.wakes.wait_for(seen + 1);
            seen = self.wakes.get();
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}
