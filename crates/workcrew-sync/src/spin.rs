//! Spinning before a sleep, for as long as it pays off.

use std::time::{Duration, Instant};

use crate::{can_spin, now, thread};

/// The longest spin. It covers the time to wake a thread, so two threads that answer each other
/// can both get out of sleeping.
const BUDGET: Duration = Duration::from_micros(50);
/// After this long, yield between looks, in case the awaited thread needs this CPU.
const POLITE_AFTER: Duration = Duration::from_micros(2);
/// A sleep shorter than this would probably have been saved by a spin.
const SHORT_SLEEP: Duration = Duration::from_micros(100);
/// Failures in a row double the short sleeps needed to try again, up to two to this power.
const MAX_DOUBLINGS: u8 = 8;

/// How often a spinning thread looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As often as it can: somebody waits for the answer.
    Eager,
    /// With pauses, so that the other side keeps its cache lines and builds up a batch.
    Relaxed,
}

impl Pace {
    fn pause(self) -> Duration {
        match self {
            Self::Eager => Duration::ZERO,
            Self::Relaxed => Duration::from_micros(2),
        }
    }
}

#[inline]
fn spin_for_a_while(pace: Pace, mut ready: impl FnMut() -> bool) -> bool {
    let start = now();
    let mut spent = Duration::ZERO;
    while spent < BUDGET {
        if spent >= POLITE_AFTER {
            thread::yield_now();
        }
        let next_look = spent + pace.pause();
        loop {
            std::hint::spin_loop();
            spent = start.elapsed();
            if spent >= next_look {
                break;
            }
        }
        if ready() {
            return true;
        }
    }
    false
}

/// Lets a backlog build up for as long as it grows fast, and for 20 µs at most. A consumer that
/// follows right behind its producer takes from it each cache line that it is about to write.
/// A lone item is not waited with.
#[inline]
pub fn fall_behind(mut backlog: impl FnMut() -> usize) {
    const LOOKS: usize = 10;
    /// The least growth from one look to the next that counts as a stream.
    const STREAM: usize = 4;
    let mut seen = 0;
    for _ in (0..LOOKS).take_while(|_| can_spin()) {
        let now_there = backlog();
        if now_there < seen + STREAM {
            return;
        }
        seen = now_there;
        let start = now();
        while start.elapsed() < Pace::Relaxed.pause() {
            std::hint::spin_loop();
        }
    }
}

/// One thread's record of whether spinning has been paying off. It starts out not spinning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spinner {
    armed: bool,
    failures: u8,
    short_sleeps_to_skip: u16,
}

impl Spinner {
    /// A spinner with no history.
    pub const fn new() -> Self {
        Self {
            armed: false,
            failures: 0,
            short_sleeps_to_skip: 0,
        }
    }

    /// A spinner for one use, which spins if there is another CPU.
    pub fn eager() -> Self {
        Self {
            armed: can_spin(),
            ..Self::new()
        }
    }

    /// Spins until `ready`, if that is likely to work. Returns whether it did.
    #[inline]
    pub fn spin(&mut self, pace: Pace, mut ready: impl FnMut() -> bool) -> bool {
        if !self.armed {
            return false;
        }
        let paid_off = if can_spin() {
            spin_for_a_while(pace, ready)
        } else {
            // The awaited thread needs this CPU, and a turn on it is all that can help.
            thread::yield_now();
            ready()
        };
        if paid_off {
            self.failures = 0;
            return true;
        }
        self.armed = false;
        self.short_sleeps_to_skip = (1 << self.failures) - 1;
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        false
    }

    /// Runs `sleep`, and learns from how long it took.
    pub fn sleep<R>(&mut self, sleep: impl FnOnce() -> R) -> R {
        // A model never spins: that adds states, and no behaviour.
        let start = (!cfg!(workcrew_loom)).then(Instant::now);
        let result = sleep();
        if start.is_some_and(|start| start.elapsed() < SHORT_SLEEP) {
            match self.short_sleeps_to_skip.checked_sub(1) {
                Some(left) => self.short_sleeps_to_skip = left,
                None => self.armed = true,
            }
        }
        result
    }

    /// Runs `wait` with the spinner that this thread uses outside a worker's search for tasks.
    pub fn of_this_thread<R>(wait: impl FnOnce(&mut Self) -> R) -> R {
        crate::thread_local! {
            static SPINNER: std::cell::Cell<Spinner> = std::cell::Cell::new(Spinner::new());
        }
        let mut spinner = SPINNER.try_with(|slot| slot.get()).unwrap_or_default();
        let result = wait(&mut spinner);
        let _ = SPINNER.try_with(|slot| slot.set(spinner));
        result
    }
}
