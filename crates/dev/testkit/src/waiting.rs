//! Waiting for other threads, with a limit that turns a hang into a failure.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// No delay.
pub const NOW: Duration = Duration::ZERO;
/// A time-out that the test means to run into.
pub const MOMENT: Duration = Duration::from_millis(2);
/// A delay that no test waits out on the system's clock.
pub const HOUR: Duration = seconds(3600);
/// No time-out.
pub const FOR_EVER: Duration = Duration::MAX;

/// That many seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Gives a fault time to show. No test needs the pause in order to pass.
pub fn linger() {
    thread::sleep(MOMENT);
}

/// How long a test may take before it counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `test` on a thread of its own, and fails if it has not ended within [`PATIENCE`].
#[track_caller]
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or("test").to_owned();
    let runner = thread::Builder::new().name(name).spawn(move || {
        let _alive = alive;
        test();
    });
    let runner = runner.expect("a thread for the test");
    let hung = ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout);
    assert!(!hung, "the test hung for {PATIENCE:?}");
    if let Err(panic) = runner.join() {
        resume_unwind(panic);
    }
}

/// Waits for a condition that nothing announces, and fails with `what` if it never holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        // Half the watchdog's time, so that this more telling message comes first.
        assert!(start.elapsed() < PATIENCE / 2, "never happened: {what}");
        thread::sleep(Duration::from_micros(50));
    }
}

/// Asserts that `call` returns without sitting out a shut latch, which gives way only much later.
#[track_caller]
pub fn promptly<T>(call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = call();
    assert!(start.elapsed() < PATIENCE / 4, "it waited for a shut latch");
    result
}

/// A gate that starts shut and opens once. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Latch(Counter);

impl Latch {
    /// A shut latch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every present and future waiter through.
    pub fn open(&self) {
        self.0.add();
    }

    /// Whether the latch has been opened.
    pub fn is_open(&self) -> bool {
        self.0.get() > 0
    }

    /// Blocks until the latch is open.
    #[track_caller]
    pub fn wait(&self) {
        self.0.wait_for(1);
    }
}

/// A count that can be waited for. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<Count>);

#[derive(Debug, Default)]
struct Count {
    value: Mutex<usize>,
    changed: Condvar,
}

impl Counter {
    /// A counter at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one.
    pub fn add(&self) {
        *self.0.value.lock().unwrap() += 1;
        self.0.changed.notify_all();
    }

    /// The count now.
    pub fn get(&self) -> usize {
        *self.0.value.lock().unwrap()
    }

    /// Blocks until the count is at least `target`.
    #[track_caller]
    pub fn wait_for(&self, target: usize) {
        let value = self.0.value.lock().unwrap();
        let waited = self
            .0
            .changed
            .wait_timeout_while(value, PATIENCE / 2, |n| *n < target);
        let reached = *waited.unwrap().0;
        assert!(
            reached >= target,
            "the count reached {reached}, not {target}"
        );
    }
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

/// Makes tasks that block until it is opened. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// How many have reached the gate.
    pub started: Counter,
    latch: Latch,
}

impl Gate {
    /// A task or hook that calls [`pass`](Self::pass).
    pub fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let gate = self.clone();
        move || gate.pass()
    }

    /// Counts as started, and then blocks until the gate is open.
    pub fn pass(&self) {
        self.started.add();
        self.latch.wait();
    }

    /// Lets every present and future task through.
    pub fn open(&self) {
        self.latch.open();
    }
}
