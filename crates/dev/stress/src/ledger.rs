//! The record of what really happened to each task, kept apart from the executor's own.
//!
//! Every access is relaxed. The ledger must add no ordering of its own, or it would hide an
//! executor that lacks one.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

/// A count that many threads add to.
#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Adds one.
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// The count now.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A task's place in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId(u32);

/// Something that may happen to a task at most once.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Its body began.
    Started,
    /// It was run by its submitter, or after being handed back, and not by the executor.
    OffPool,
    /// Its body ended without a panic.
    Returned,
    /// Its closure was dropped.
    Dropped,
    /// It made a result or a panic payload.
    ReceiptMade,
    /// That result or payload was dropped.
    ReceiptDropped,
}

/// The events of one task so far.
#[derive(Clone, Copy)]
pub struct History(u8);

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Event::*;
        let all = [
            Started,
            OffPool,
            Returned,
            Dropped,
            ReceiptMade,
            ReceiptDropped,
        ];
        let happened = all.into_iter().filter(|&event| self.has(event));
        f.debug_list().entries(happened).finish()
    }
}

impl History {
    /// Whether `event` has happened.
    pub fn has(self, event: Event) -> bool {
        self.0 & 1 << event as u8 != 0
    }

    /// Whether everything that the task owned has been dropped.
    pub fn is_closed(self) -> bool {
        self.has(Event::Dropped) && self.has(Event::ReceiptMade) == self.has(Event::ReceiptDropped)
    }
}

/// One history per task of a round.
#[derive(Debug)]
pub struct Ledger {
    entries: Box<[AtomicU8]>,
    issued: AtomicUsize,
}

impl Ledger {
    /// A ledger with room for `tasks`.
    pub fn new(tasks: usize) -> Self {
        Self {
            entries: (0..tasks).map(|_| AtomicU8::new(0)).collect(),
            issued: AtomicUsize::new(0),
        }
    }

    /// A new entry, unless the ledger is full.
    pub fn issue(&self) -> Option<TaskId> {
        let index = self.issued.fetch_add(1, Relaxed);
        (index < self.entries.len()).then_some(TaskId(index as u32))
    }

    /// The share of the entries that has been issued, from 0 to 1.
    pub fn used(&self) -> f64 {
        self.len() as f64 / self.entries.len() as f64
    }

    /// Notes `event`, and fails if it has happened before.
    pub fn record(&self, id: TaskId, event: Event) {
        let before = History(self.entries[id.0 as usize].fetch_or(1 << event as u8, Relaxed));
        assert!(!before.has(event), "{id:?}: {event:?} twice");
        let revived = matches!(event, Event::Started) && before.has(Event::Dropped);
        assert!(!revived, "{id:?} started after it was dropped");
    }

    /// What has happened to one task.
    pub fn history(&self, id: TaskId) -> History {
        History(self.entries[id.0 as usize].load(Relaxed))
    }

    /// What has happened to each task.
    pub fn histories(&self) -> impl Iterator<Item = History> {
        (0..self.len()).map(|index| self.history(TaskId(index as u32)))
    }

    /// The tasks that still own something.
    pub fn open(&self) -> impl Iterator<Item = History> {
        self.histories().filter(|task| !task.is_closed())
    }

    fn len(&self) -> usize {
        self.issued.load(Relaxed).min(self.entries.len())
    }
}
