//! The process's one timer thread, and the helper threads that run what falls due.
//!
//! The timer thread only moves due actions to a queue, so no action can delay a deadline. One
//! helper usually empties that queue. Whenever the queue stands still because every helper is
//! inside a slow action, the timer thread adds another. All of them leave when they have had
//! nothing to do for a short while.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use crate::atomic::{AtomicBool, Ordering::Relaxed};
use crate::timer_heap::{TimerHeap, TimerKey};
use crate::{BackoffMutex, Condvar, Deadline, MutexGuard, contain, now, thread};

/// How long an unneeded thread stays. A model's threads must end by themselves.
const LINGER: Duration = Duration::from_millis(if cfg!(workcrew_loom) { 0 } else { 250 });
/// How long the queue of due actions may stand still before it gets another helper.
const STALL: Duration = Duration::from_micros(500);
/// Idle helpers take turns, so without a limit a stream of quick actions would keep them all.
const MAX_IDLE_HELPERS: usize = 2;

pub(crate) type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Timer {
    state: BackoffMutex<State>,
    /// Whether the timer thread exists. It is written only under the lock.
    running: AtomicBool,
    timer_wake: Condvar,
    helper_wake: Condvar,
}

#[derive(Default)]
struct State {
    alarms: TimerHeap<Action>,
    guards: usize,
    /// When the timer thread will next look without being woken.
    next_look: Deadline,
    /// The last alarm or guard has gone since the timer thread last looked.
    used: bool,
    due: VecDeque<Action>,
    helpers: usize,
    idle_helpers: usize,
    /// When a helper last took an action.
    last_progress: Option<Instant>,
}

impl State {
    fn is_needed(&self) -> bool {
        self.guards > 0 || !self.alarms.is_empty() || !self.due.is_empty()
    }
}

#[cfg(not(workcrew_loom))]
static TIMER: std::sync::LazyLock<&Timer> = std::sync::LazyLock::new(Timer::leak);
#[cfg(workcrew_loom)]
loom::lazy_static!(static ref TIMER: &'static Timer = Timer::leak(););

impl Timer {
    fn leak() -> &'static Self {
        Box::leak(Box::default())
    }

    pub(crate) fn get() -> &'static Self {
        *TIMER
    }

    /// Takes the lock, and starts the timer thread if there is none.
    fn lock_running(&'static self) -> io::Result<MutexGuard<'static, State>> {
        let state = self.state.lock();
        if !self.running.load(Relaxed) {
            spawn("workcrew-timer", || self.keep_time())?;
            self.running.store(true, Relaxed);
        }
        Ok(state)
    }

    pub(crate) fn set(&'static self, due: Deadline, action: Action) -> io::Result<TimerKey> {
        let mut state = self.lock_running()?;
        let key = state.alarms.insert(due, action);
        self.look_by(state, due);
        Ok(key)
    }

    pub(crate) fn clear(&self, key: TimerKey) -> Option<Action> {
        let mut state = self.state.lock();
        let action = state.alarms.remove(key);
        self.release(state);
        action
    }

    /// Sees to it that the timer thread notices soon if it is no longer needed.
    fn release(&self, mut state: MutexGuard<'_, State>) {
        // While `used` is set the thread looks again within `LINGER`, so no clock need be read.
        if !state.is_needed() && !std::mem::replace(&mut state.used, true) {
            self.look_by(state, Deadline::after(LINGER));
        }
    }

    fn look_by(&self, mut state: MutexGuard<'_, State>, deadline: Deadline) {
        if deadline < state.next_look {
            state.next_look = deadline;
            drop(state);
            self.timer_wake.notify_all();
        }
    }

    fn keep_time(&'static self) {
        let mut state = self.state.lock();
        let mut leave_at = Deadline::after(LINGER);
        loop {
            let now = now();
            while let Some(action) = state.alarms.pop_due(now) {
                state.due.push_back(action);
            }
            if std::mem::take(&mut state.used) || state.is_needed() {
                leave_at = Deadline::from_start(now, LINGER);
            }
            state.next_look = if state.is_needed() {
                state.alarms.first_due().unwrap_or(Deadline::NEVER)
            } else if leave_at > Deadline::at(now) {
                leave_at
            } else {
                state.next_look = Deadline::NEVER;
                state.due = VecDeque::new();
                return self.running.store(false, Relaxed);
            };
            if !state.due.is_empty() {
                state = self.dispatch(state, now);
            }
            let next_look = state.next_look;
            state = self.timer_wake.wait(state, next_look);
        }
    }

    /// Finds a helper for the due actions, and arranges to check that they get taken.
    fn dispatch(
        &'static self,
        mut state: MutexGuard<'static, State>,
        now: Instant,
    ) -> MutexGuard<'static, State> {
        if cfg!(workcrew_loom) {
            // A model has too few threads for helpers.
            state = self.run_due(state);
            state.next_look = Deadline::at(now);
            return state;
        }
        let stalled = state.last_progress.is_none_or(|last| now >= last + STALL);
        if state.idle_helpers > 0 {
            self.helper_wake.notify_all();
        } else if stalled || state.helpers == 0 {
            // If the OS refuses, the next look tries again.
            if spawn("workcrew-helper", || self.help()).is_ok() {
                state.helpers += 1;
                state.idle_helpers += 1;
            }
        }
        state.next_look = state.next_look.min(Deadline::from_start(now, STALL));
        state
    }

    fn help(&'static self) {
        let mut state = self.state.lock();
        let mut leave_at = Deadline::after(LINGER);
        while !state.due.is_empty() || !leave_at.has_passed() {
            if state.due.is_empty() {
                state = self.helper_wake.wait(state, leave_at);
            } else {
                state.idle_helpers -= 1;
                state = self.run_due(state);
                state.idle_helpers += 1;
                if state.idle_helpers > MAX_IDLE_HELPERS {
                    break;
                }
                leave_at = Deadline::after(LINGER);
            }
        }
        state.idle_helpers -= 1;
        state.helpers -= 1;
    }

    fn run_due(&'static self, mut state: MutexGuard<'static, State>) -> MutexGuard<'static, State> {
        while let Some(action) = state.due.pop_front() {
            state.last_progress = Some(now());
            drop(state);
            contain(action);
            state = self.state.lock();
        }
        state
    }
}

fn spawn(name: &str, main: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(main).map(drop)
}

/// Starts the timer thread unless it is running. It leaves again unless an alarm follows soon.
///
/// # Errors
/// If the OS refuses a thread.
#[inline]
pub fn start_timer() -> io::Result<()> {
    let timer = Timer::get();
    if timer.running.load(Relaxed) {
        return Ok(());
    }
    timer.lock_running().map(drop)
}

/// Keeps the timer thread running, so that setting an alarm cannot fail.
#[derive(Debug)]
pub struct TimerGuard(());

impl TimerGuard {
    /// Starts the timer thread unless it is running.
    ///
    /// # Errors
    /// If the OS refuses a thread.
    pub fn new() -> io::Result<Self> {
        Timer::get().lock_running()?.guards += 1;
        Ok(Self(()))
    }
}

impl Drop for TimerGuard {
    fn drop(&mut self) {
        let timer = Timer::get();
        let mut state = timer.state.lock();
        state.guards -= 1;
        timer.release(state);
    }
}

#[cfg(all(test, not(any(miri, workcrew_loom))))]
mod tests {
    use std::sync::{Arc, Barrier, mpsc};

    use super::*;

    #[test]
    fn a_stream_of_quick_actions_does_not_keep_the_helpers_of_a_slow_burst() {
        const BURST: usize = 32;
        let (timer, together) = (Timer::get(), Arc::new(Barrier::new(BURST + 1)));
        for _ in 0..BURST {
            let together = together.clone();
            let action = Box::new(move || _ = together.wait());
            timer.set(Deadline::at(now()), action).unwrap();
        }
        together.wait();
        let give_up = Deadline::after(Duration::from_secs(30));
        let (done, ran) = mpsc::channel();
        loop {
            let helpers = timer.state.lock().helpers;
            if helpers <= MAX_IDLE_HELPERS {
                break;
            }
            assert!(!give_up.has_passed(), "{helpers} helpers stayed");
            let done = done.clone();
            let action = Box::new(move || done.send(()).unwrap());
            timer.set(Deadline::at(now()), action).unwrap();
            ran.recv().unwrap();
        }
    }
}
