//! Latches, a watchdog and probes for the tests of workcrew.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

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

/// Runs a closure when dropped.
pub struct Defer(Option<Box<dyn FnOnce() + Send>>);

impl Defer {
    /// A value whose destructor is `action`.
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Box::new(action)))
    }
}

impl Drop for Defer {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}

impl std::fmt::Debug for Defer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Defer")
    }
}

/// Tracks how many threads are inside a section, and the most there ever were.
#[derive(Debug, Default)]
pub struct Concurrency {
    inside: AtomicUsize,
    peak: AtomicUsize,
}

impl Concurrency {
    /// Runs `section`, counted as inside.
    pub fn during<T>(&self, section: impl FnOnce() -> T) -> T {
        let inside = self.inside.fetch_add(1, Ordering::SeqCst) + 1;
        self.peak.fetch_max(inside, Ordering::SeqCst);
        let result = section();
        self.inside.fetch_sub(1, Ordering::SeqCst);
        result
    }

    /// The most threads that were inside at once.
    pub fn peak(&self) -> usize {
        self.peak.load(Ordering::SeqCst)
    }
}
