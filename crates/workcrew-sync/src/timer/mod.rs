//! The timer thread. It runs no user code, so nothing can delay a deadline, and it leaves when it
//! has had nothing to do for a short while.
//!
//! An alarm may start a pool's worker, which inherits the CPU mask and niceness of a helper, and so
//! of whoever started the timer thread. Niceness cannot be taken back. So threads share a timer only
//! if they would pass on the same, and most programs have just one.

mod helpers;
mod inherited;

use std::cell::Cell;
use std::io;

pub(crate) use self::helpers::Action;
use self::helpers::{Helpers, LINGER, spawn};
use self::inherited::Inherited;
use crate::atomic::{AtomicBool, Ordering::Relaxed};
use crate::timer_heap::{TimerHeap, TimerKey};
use crate::{BackoffMutex, Condvar, Deadline, MutexGuard, contain, now};

/// Where an alarm's action runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOn {
    /// On time whatever else is slow. The action must not block, or run or drop any user code.
    TimerThread,
    /// For what keeps a pool or a lane going. Slow callbacks cannot take these helpers.
    UpkeepHelper,
    /// For what ends in users' callbacks, wakers and destructors.
    CallbackHelper,
}

#[derive(Default)]
struct Timer {
    inherited: Inherited,
    state: BackoffMutex<State>,
    /// Whether the timer thread exists. It is written only under the lock.
    running: AtomicBool,
    wake: Condvar,
    upkeep: Helpers,
    callbacks: Helpers,
}

#[derive(Default)]
struct State {
    alarms: TimerHeap<Pending>,
    guards: usize,
    /// When the timer thread will next look without being woken.
    next_look: Deadline,
    /// The last alarm or guard has gone since the timer thread last looked.
    used: bool,
}

struct Pending {
    run_on: RunOn,
    action: Action,
}

impl State {
    fn is_needed(&self) -> bool {
        self.guards > 0 || !self.alarms.is_empty()
    }
}

/// Plain even in a model, where no thread can be suspended while it has this lock.
type Timers = std::sync::Mutex<Vec<&'static Timer>>;

#[cfg(not(workcrew_loom))]
static TIMERS: Timers = Timers::new(Vec::new());
#[cfg(workcrew_loom)]
loom::lazy_static! {
    // Made here, so that loom sees the timer's creation come before every use of it.
    static ref TIMERS: Timers = Timers::new(vec![Box::leak(Box::default())]);
}

crate::thread_local! {
    /// Asking the OS is slow, so a thread keeps to its timer for as long as that is running.
    static LAST_USED: Cell<Option<&'static Timer>> = Cell::new(None);
}

fn timers() -> std::sync::MutexGuard<'static, Vec<&'static Timer>> {
    (TIMERS.lock()).unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[inline]
fn last_used() -> Option<&'static Timer> {
    LAST_USED.try_with(Cell::get).ok().flatten()
}

/// A timer, locked, whose thread is running.
pub(crate) struct Running {
    timer: &'static Timer,
    state: MutexGuard<'static, State>,
}

impl Running {
    /// The calling thread's timer, started if need be.
    pub(crate) fn get() -> io::Result<Self> {
        if let Some(running) = last_used().and_then(Timer::lock_if_running) {
            return Ok(running);
        }
        Timer::of_this_thread().start().or_else(|error| {
            // A `TimerGuard` promises a timer to every thread, whichever thread made it.
            let all = timers().clone();
            (all.into_iter().find_map(Timer::lock_if_running)).ok_or(error)
        })
    }

    pub(crate) fn set(mut self, run_on: RunOn, due: Deadline, action: Action) -> SystemAlarm {
        let (timer, key) = (
            self.timer,
            self.state.alarms.insert(due, Pending { run_on, action }),
        );
        timer.look_by(self.state, due);
        SystemAlarm { timer, key }
    }
}

pub(crate) struct SystemAlarm {
    timer: &'static Timer,
    key: TimerKey,
}

impl SystemAlarm {
    /// Takes the action back, unless it has fallen due.
    pub(crate) fn withdraw(&self) -> Option<Action> {
        let mut state = self.timer.state.lock();
        let pending = state.alarms.remove(self.key)?;
        self.timer.release(state);
        Some(pending.action)
    }
}

impl Timer {
    #[cold]
    fn of_this_thread() -> &'static Self {
        let inherited = Inherited::from_this_thread();
        let mut timers = timers();
        let known = timers.iter().copied().find(|it| it.inherited == inherited);
        let timer = known.unwrap_or_else(|| {
            let timer = &*Box::leak(Box::new(Self {
                inherited,
                ..Self::default()
            }));
            timers.push(timer);
            timer
        });
        _ = LAST_USED.try_with(|last| last.set(Some(timer)));
        timer
    }

    fn lock_if_running(&'static self) -> Option<Running> {
        let state = self.state.lock();
        (self.running.load(Relaxed)).then_some(Running { timer: self, state })
    }

    fn start(&'static self) -> io::Result<Running> {
        let state = self.state.lock();
        if !self.running.load(Relaxed) {
            spawn("workcrew-timer", || self.keep_time())?;
            self.running.store(true, Relaxed);
        }
        Ok(Running { timer: self, state })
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
            self.wake.notify_all();
        }
    }

    fn keep_time(&'static self) {
        _ = LAST_USED.try_with(|last| last.set(Some(self)));
        let mut state = self.state.lock();
        let mut leave_at = Deadline::after(LINGER);
        loop {
            let now = now();
            while let Some(Pending { run_on, action }) = state.alarms.pop_due(now) {
                state.used = true;
                // A model has too few threads for helpers.
                match if cfg!(workcrew_loom) {
                    RunOn::TimerThread
                } else {
                    run_on
                } {
                    RunOn::UpkeepHelper => self.upkeep.push(action),
                    RunOn::CallbackHelper => self.callbacks.push(action),
                    RunOn::TimerThread => {
                        drop(state);
                        contain(action);
                        state = self.state.lock();
                    }
                }
            }
            let next_dispatch = match cfg!(workcrew_loom) {
                true => Deadline::NEVER,
                false => self.upkeep.dispatch(now).min(self.callbacks.dispatch(now)),
            };
            let is_needed = state.is_needed() || next_dispatch != Deadline::NEVER;
            if std::mem::take(&mut state.used) || is_needed {
                leave_at = Deadline::from_start(now, LINGER);
            }
            let next_look = if is_needed {
                next_dispatch.min(state.alarms.first_due().unwrap_or(Deadline::NEVER))
            } else if leave_at > Deadline::at(now) {
                leave_at
            } else {
                state.next_look = Deadline::NEVER;
                return self.running.store(false, Relaxed);
            };
            state.next_look = next_look;
            state = self.wake.wait(state, next_look);
        }
    }
}

/// Starts the timer thread unless it is running. It leaves again unless an alarm follows soon.
///
/// # Errors
/// If the OS refuses a thread.
#[inline]
pub fn start_timer() -> io::Result<()> {
    match last_used() {
        Some(timer) if timer.running.load(Relaxed) => Ok(()),
        _ => Running::get().map(drop),
    }
}

/// Has a [callback helper](RunOn::CallbackHelper) run `user_code`, so that an alarm's action need
/// not. Only if there is no timer thread, and none can start, does it run here.
pub fn hand_to_helper(user_code: impl FnOnce() + Send + 'static) {
    match Running::get() {
        Ok(timer) => {
            _ = timer.set(
                RunOn::CallbackHelper,
                Deadline::at(now()),
                Box::new(user_code),
            )
        }
        Err(_) => _ = contain(user_code),
    }
}

/// Keeps the timer thread running, so that setting an alarm cannot fail.
pub struct TimerGuard(&'static Timer);

impl TimerGuard {
    /// Starts the timer thread unless it is running.
    ///
    /// # Errors
    /// If the OS refuses a thread.
    pub fn new() -> io::Result<Self> {
        let mut running = Running::get()?;
        running.state.guards += 1;
        Ok(Self(running.timer))
    }
}

impl Drop for TimerGuard {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.guards -= 1;
        self.0.release(state);
    }
}

impl std::fmt::Debug for TimerGuard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TimerGuard").finish_non_exhaustive()
    }
}
