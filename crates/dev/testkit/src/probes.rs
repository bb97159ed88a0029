//! Tasks and values that record what happens to them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::{Counter, Latch, linger};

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

/// Events in the order they happened. Clones share them.
#[derive(Clone, Debug)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone + Send + 'static> Log<T> {
    /// An empty log.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records `event`.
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

    /// The events so far.
    pub fn events(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    /// The events so far, for when their order is left open.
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

/// The name of the calling thread.
pub fn thread_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// A task that does nothing, and opens `dropped` when its captures go.
pub fn holding(dropped: &Latch) -> impl FnMut() + Send + use<> {
    let dropped = dropped.clone();
    let capture = Defer::new(move || dropped.open());
    move || _ = &capture
}

/// A value whose destructor takes a while, and opens `dropped` as its last act.
pub fn slow_to_drop(dropped: &Latch) -> Defer {
    let dropped = dropped.clone();
    Defer::new(move || {
        linger();
        dropped.open();
    })
}

/// Counts the runs and the drops of the closures it makes.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    runs: Counter,
    drops: Counter,
}

impl Probe {
    /// A probe that has counted nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// A closure to count.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let (runs, drops) = (self.runs.clone(), self.drops.clone());
        let capture = Defer::new(move || drops.add());
        move || {
            runs.add();
            drop(capture);
        }
    }

    /// How many of the closures have run.
    pub fn runs(&self) -> usize {
        self.runs.get()
    }

    /// How many of the closures have been dropped, run or not.
    pub fn drops(&self) -> usize {
        self.drops.get()
    }

    /// Asserts that none has run, and that this many have been dropped.
    #[track_caller]
    pub fn assert_dropped_unrun(&self, closures: usize) {
        assert_eq!(self.runs(), 0, "runs");
        assert_eq!(self.drops(), closures, "drops");
    }
}
