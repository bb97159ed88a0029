//! Putting one thread to sleep.

use crate::{Condvar, Deadline, Mutex};

/// A wake-up token for one thread. Unlike `thread::park`, user code cannot consume it.
#[derive(Debug, Default)]
pub struct Parker {
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Awake,
    Parked,
    Notified,
}

impl Parker {
    /// Sleeps until [`unpark`](Self::unpark), which may have come already, or until the deadline.
    pub fn park(&self, deadline: Deadline) {
        let mut state = self.state.lock();
        while *state != State::Notified && !deadline.has_passed() {
            *state = State::Parked;
            state = self.woken.wait(state, deadline);
        }
        *state = State::Awake;
    }

    /// Ends the current or the next [`park`](Self::park).
    pub fn unpark(&self) {
        let before = std::mem::replace(&mut *self.state.lock(), State::Notified);
        if before == State::Parked {
            self.woken.notify_all();
        }
    }
}

impl std::task::Wake for Parker {
    fn wake(self: std::sync::Arc<Self>) {
        self.unpark();
    }
}
