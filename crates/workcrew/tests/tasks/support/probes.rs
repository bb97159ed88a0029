//! Tasks that record what happens to them.

use std::sync::Mutex;

use super::*;

/// Counts the runs and the drops of the closures it makes.
#[derive(Clone, Default)]
pub struct Probe {
    runs: Counter,
    drops: Counter,
}

impl Probe {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let (runs, drops) = (self.runs.clone(), self.drops.clone());
        let capture = Defer::new(move || drops.add());
        move || {
            runs.add();
            drop(capture);
        }
    }

    pub fn runs(&self) -> usize {
        self.runs.get()
    }

    pub fn drops(&self) -> usize {
        self.drops.get()
    }

    #[track_caller]
    pub fn assert_dropped_unrun(&self, closures: usize) {
        assert_eq!(self.runs(), 0, "runs");
        assert_eq!(self.drops(), closures, "drops");
    }
}

/// Records the order in which its tasks run.
#[derive(Clone, Default)]
pub struct RunOrder(Arc<Mutex<Vec<i32>>>);

impl RunOrder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn task(&self, id: i32) -> impl FnOnce() + Send + use<> {
        let ids = self.0.clone();
        move || ids.lock().unwrap().push(id)
    }

    pub fn ids(&self) -> Vec<i32> {
        self.0.lock().unwrap().clone()
    }
}

/// A value whose destructor takes a while, and opens `dropped` as its last act.
pub fn slow_to_drop(dropped: &Latch) -> Defer {
    Defer::new(with!(dropped => move || {
        linger();
        dropped.open();
    }))
}
