//! Proof that every task ran, kept per thread: one shared counter would be the thing measured.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use crossbeam_utils::CachePadded;

const POLL: Duration = Duration::from_micros(200);
const PATIENCE: Duration = Duration::from_secs(60);

/// Written by one thread only, so it needs no read-modify-write.
#[derive(Default)]
struct Counter {
    tasks: AtomicU64,
    sum: AtomicU64,
}

static COUNTERS: Mutex<Vec<Arc<CachePadded<Counter>>>> = Mutex::new(Vec::new());
static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static MINE: Arc<CachePadded<Counter>> = {
        let counter = Arc::default();
        COUNTERS.lock().unwrap().push(Arc::clone(&counter));
        counter
    };
}

/// The whole body of a tiny task: notes that the task with this number ran.
#[inline]
pub(crate) fn record(number: u64) {
    MINE.with(|mine| {
        mine.sum.store(mine.sum.load(Relaxed) + number, Relaxed);
        mine.tasks.store(mine.tasks.load(Relaxed) + 1, Release);
    });
}

/// The tasks recorded since it was started. There is one at a time.
pub(crate) struct Tally {
    _turn: MutexGuard<'static, ()>,
}

impl Tally {
    /// No task may be recording during this call.
    pub fn start() -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut counters = COUNTERS.lock().unwrap();
        counters.retain(|counter| Arc::strong_count(counter) > 1);
        for counter in counters.iter() {
            counter.tasks.store(0, Relaxed);
            counter.sum.store(0, Relaxed);
        }
        Self { _turn }
    }

    /// Waits until `tasks` tasks have run, and panics unless they were those numbered `0..tasks`.
    pub fn expect(&self, tasks: u64) {
        self.wait(tasks, || thread::sleep(POLL));
    }

    /// As [`expect`](Self::expect), but it spins, and so returns as soon as the last has run.
    pub fn spin_until(&self, tasks: u64) {
        self.wait(tasks, hint::spin_loop);
    }

    fn wait(&self, tasks: u64, pause: impl Fn()) {
        let start = Instant::now();
        let ran = loop {
            let ran = total(|counter| counter.tasks.load(Acquire));
            if ran >= tasks || start.elapsed() > PATIENCE {
                break ran;
            }
            pause();
        };
        assert_eq!(ran, tasks, "the wrong number of tasks ran");
        let sum = total(|counter| counter.sum.load(Relaxed));
        assert_eq!(
            sum,
            tasks * tasks.saturating_sub(1) / 2,
            "one task ran in place of another"
        );
    }
}

fn total(read: impl Fn(&Counter) -> u64) -> u64 {
    COUNTERS
        .lock()
        .unwrap()
        .iter()
        .map(|counter| read(counter))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "in place of another")]
    fn a_repeated_task_does_not_pass_for_a_lost_one() {
        let tally = Tally::start();
        [0, 1, 1].into_iter().for_each(record);
        tally.expect(3);
    }

    #[test]
    #[should_panic(expected = "wrong number")]
    fn a_task_that_should_not_have_run_is_noticed() {
        let tally = Tally::start();
        record(0);
        tally.expect(0);
    }
}
