//! The threads that run what falls due.
//!
//! One helper usually empties the queue. Whenever the queue stands still because every helper is
//! inside a slow action, the timer thread adds another, up to a limit.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use crate::{BackoffMutex, Condvar, Deadline, MutexGuard, contain, now, thread};

/// How long an unneeded thread stays. A model's threads must end by themselves.
pub(super) const LINGER: Duration =
    Duration::from_millis(if cfg!(workcrew_loom) { 0 } else { 250 });
/// How long the queue may stand still before it gets another helper.
const STALL: Duration = Duration::from_micros(500);
const MAX_HELPERS: usize = 32;
/// Idle helpers take turns, so without a limit a stream of quick actions would keep them all.
const MAX_IDLE: usize = 2;

pub(crate) type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Helpers {
    state: BackoffMutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Action>,
    threads: usize,
    idle: usize,
    /// When a helper last took an action.
    last_progress: Option<Instant>,
}

impl Helpers {
    /// Queues an action. The caller must then [`dispatch`](Self::dispatch).
    pub(super) fn push(&self, action: Action) {
        self.state.lock().queue.push_back(action);
    }

    /// Finds a helper for the queued actions. Returns when to call it again, if there is a need.
    pub(super) fn dispatch(&'static self, now: Instant) -> Deadline {
        let mut state = self.state.lock();
        if state.queue.is_empty() {
            return Deadline::NEVER;
        }
        let stalled = state.last_progress.is_none_or(|last| now >= last + STALL);
        if state.idle > 0 {
            self.wake.notify_all();
        } else if state.threads == MAX_HELPERS {
            // None of them leaves before the queue is empty.
            return Deadline::NEVER;
        } else if stalled || state.threads == 0 {
            // If the OS refuses, the next call tries again.
            if spawn("workcrew-helper", || self.help()).is_ok() {
                state.threads += 1;
                state.idle += 1;
            }
        }
        Deadline::from_start(now, STALL)
    }

    fn help(&self) {
        let mut state = self.state.lock();
        let mut leave_at = Deadline::after(LINGER);
        while !state.queue.is_empty() || !leave_at.has_passed() {
            if state.queue.is_empty() {
                state = self.wake.wait(state, leave_at);
            } else {
                state.idle -= 1;
                state = self.run_queued(state);
                state.idle += 1;
                if state.idle > MAX_IDLE {
                    break;
                }
                leave_at = Deadline::after(LINGER);
            }
        }
        state.idle -= 1;
        state.threads -= 1;
        state.queue.shrink_to_fit();
    }

    fn run_queued<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        while let Some(action) = state.queue.pop_front() {
            state.last_progress = Some(now());
            drop(state);
            contain(action);
            state = self.state.lock();
        }
        state
    }
}

pub(super) fn spawn(name: &str, main: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(main).map(drop)
}

#[cfg(all(test, not(any(miri, workcrew_loom))))]
mod tests {
    use std::sync::{Arc, Barrier, mpsc};

    use super::*;

    #[test]
    fn a_stream_of_quick_actions_does_not_keep_the_helpers_of_a_slow_burst() {
        let helpers: &Helpers = Box::leak(Box::default());
        let dispatch = || {
            while let Some(pause) = helpers.dispatch(now()).remaining() {
                thread::sleep(pause);
            }
        };
        let together = Arc::new(Barrier::new(MAX_HELPERS + 1));
        for _ in 0..MAX_HELPERS {
            let together = together.clone();
            helpers.push(Box::new(move || _ = together.wait()));
        }
        dispatch();
        together.wait();
        let give_up = Deadline::after(Duration::from_secs(30));
        let (done, ran) = mpsc::channel();
        while helpers.state.lock().threads > MAX_IDLE {
            assert!(!give_up.has_passed(), "the helpers stayed");
            let done = done.clone();
            helpers.push(Box::new(move || done.send(()).unwrap()));
            dispatch();
            ran.recv().unwrap();
        }
    }
}
