//! Something that happens once, as a future.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::waiters::{Ticket, Waiters};
use crate::{Mutex, contain, drop_contained};

/// A flag that is set once.
#[derive(Debug, Default)]
pub struct Event(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    is_set: bool,
    waiters: Waiters,
}

impl Event {
    /// Sets the flag and wakes everyone. It runs wakers, so the caller must hold no lock.
    pub fn set(&self) {
        let mut state = self.0.lock();
        state.is_set = true;
        let wakers = state.waiters.take_all();
        drop(state);
        for waker in wakers {
            contain(|| waker.wake());
        }
    }

    /// Whether the flag is set.
    pub fn is_set(&self) -> bool {
        self.0.lock().is_set
    }

    /// A future that is ready once the flag is set.
    pub fn listen(self: Arc<Self>) -> Listener {
        Listener {
            event: self,
            ticket: Ticket::issue(),
        }
    }
}

/// Awaits an [`Event`].
pub struct Listener {
    event: Arc<Event>,
    ticket: Ticket,
}

impl Listener {
    /// Whether the event is set. If it is not, `waker` is woken when it is.
    pub fn is_set_or_wake(&self, waker: &Waker) -> bool {
        // Wakers are user code, so they are cloned and dropped outside the lock.
        let waker = waker.clone();
        let mut state = self.event.0.lock();
        let is_set = state.is_set;
        let unused = match is_set {
            true => Some(waker),
            false => state.waiters.insert(self.ticket, waker),
        };
        drop(state);
        drop_contained(unused);
        is_set
    }
}

impl Future for Listener {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match self.is_set_or_wake(context.waker()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let waker = self.event.0.lock().waiters.remove(self.ticket);
        drop_contained(waker);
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
