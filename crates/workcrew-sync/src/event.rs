//! Something that happens once, which threads can wait for and futures can await.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::{Condvar, Deadline, Mutex, contain, drop_contained};

/// A flag that is set once.
#[derive(Debug, Default)]
pub struct Event {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    is_set: bool,
    wakers: BTreeMap<u64, Waker>,
    keys_issued: u64,
}

impl Event {
    /// Sets the flag and wakes everyone. It runs wakers, so the caller must hold no lock.
    pub fn set(&self) {
        let mut state = self.state.lock();
        state.is_set = true;
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.changed.notify_all();
        for waker in wakers.into_values() {
            contain(|| waker.wake());
        }
    }

    /// Whether the flag is set.
    pub fn is_set(&self) -> bool {
        self.state.lock().is_set
    }

    /// Waits until the flag is set or the deadline passes, and returns whether it is set.
    pub fn wait(&self, deadline: Deadline) -> bool {
        let mut state = self.state.lock();
        while !state.is_set && !deadline.has_passed() {
            state = self.changed.wait(state, deadline);
        }
        state.is_set
    }

    /// A future that is ready once the flag is set.
    pub fn listen(self: Arc<Self>) -> Listener {
        Listener {
            event: self,
            key: None,
        }
    }
}

/// Awaits an [`Event`].
pub struct Listener {
    event: Arc<Event>,
    key: Option<u64>,
}

impl Future for Listener {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { event, key } = self.get_mut();
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let waker = context.waker().clone();
        let mut state = event.state.lock();
        if state.is_set {
            return Poll::Ready(());
        }
        state.keys_issued += 1;
        let key = *key.get_or_insert(state.keys_issued);
        let replaced = state.wakers.insert(key, waker);
        drop(state);
        drop_contained(replaced);
        Poll::Pending
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let waker = self.event.state.lock().wakers.remove(&key);
            drop_contained(waker);
        }
    }
}

// No user code runs under the lock, so a panic leaves nothing half-changed.
impl UnwindSafe for Listener {}
impl RefUnwindSafe for Listener {}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}
