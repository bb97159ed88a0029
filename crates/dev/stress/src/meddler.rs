//! Retunes an executor under load, and watches its statistics as it goes.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use workcrew::{Stats, ThreadPoolExecutor};

use crate::plan::{self, Kind, Policy, PoolPlan, Queue};
use crate::round::Round;
use crate::subject::Subject;

/// Meddles until `done`.
pub fn meddle(round: &Round, subject: &Subject, rng: &mut Rng, done: impl Fn() -> bool) {
    let mut before = counters(&subject.stats());
    while !done() {
        if let (Subject::Pool(pool), Kind::Pool(plan)) = (subject, &round.plan.kind)
            && plan.retuned
        {
            retune(pool, plan, rng);
            round.seen.retunings.add();
        }
        let stats = subject.stats();
        let now = counters(&stats);
        let fell = before.iter().zip(&now).any(|(before, now)| now < before);
        assert!(!fell, "a counter fell from {before:?} to {now:?}");
        assert!(stats.threads <= round.plan.thread_limit(), "{stats:?}");
        before = now;
        thread::sleep(Duration::from_micros(rng.u64(..300)));
    }
}

fn retune(pool: &ThreadPoolExecutor, plan: &PoolPlan, rng: &mut Rng) {
    let resizable = !matches!(plan.queue, Queue::Array | Queue::Synchronous);
    let retuned = match rng.u8(..8) {
        0 => pool.set_keep_alive(plan::keep_alive(rng)),
        1 => pool.set_allow_core_timeout(rng.bool()),
        2 | 3 if resizable && plan.capacity.is_some() => {
            pool.set_queue_capacity(plan::capacity(rng))
        }
        4 if plan.swaps_policy() => return pool.set_policy(Policy::swappable(rng)),
        5 => return assert!(pool.prestart_core_threads() <= plan::MOST_THREADS),
        6 => {
            let (mut config, (core, max)) = (pool.config(), plan.sizes(rng));
            (config.core_threads, config.max_threads) = (Some(core), Some(max));
            config.keep_alive = Some(plan::keep_alive(rng));
            pool.reconfigure(&config)
        }
        _ => {
            let (core, max) = plan.sizes(rng);
            pool.resize(core, max)
        }
    };
    retuned.expect("a valid setting");
}

fn counters(stats: &Stats) -> [u64; 8] {
    [
        stats.accepted,
        stats.rejected,
        stats.completed,
        stats.panicked,
        stats.cancelled,
        stats.discarded,
        stats.expired,
        stats.largest_threads as u64,
    ]
}
