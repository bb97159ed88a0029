//! Random scripts that both workcrew and the JDK can run.

use fastrand::Rng;
use workcrew::Growth;

use crate::{Config, Policy, Queue, Script, Step};

const STEPS: usize = 40;

/// The script that `seed` stands for. Pools are small, so that a few steps reach their limits.
pub fn random_script(seed: u64) -> Script {
    let rng = &mut Rng::with_seed(seed);
    let (queue, capacity) = match rng.u8(..8) {
        0 | 1 => (Queue::Array, Some(rng.usize(1..=3))),
        2 | 3 => (Queue::Linked, Some(rng.usize(1..=3))),
        4 | 5 => (Queue::Synchronous, Some(0)),
        6 => (Queue::Linked, None),
        _ => (Queue::Priority, None),
    };
    let policy = match rng.u8(..4) {
        0 => Policy::CallerRuns,
        1 => Policy::Discard,
        2 if queue != Queue::Synchronous => Policy::DiscardOldest,
        _ => Policy::Abort,
    };
    let mut config = Config {
        core: 0,
        max: 1,
        core_timeout: rng.u8(..4) == 0,
        queue,
        capacity,
        policy,
        growth: Growth::QueueFirst,
    };
    (config.core, config.max) = sizes(&config, rng);
    let steps = (0..STEPS).map(|n| step(&config, n, rng)).collect();
    Script { config, steps }
}

fn step(config: &Config, position: usize, rng: &mut Rng) -> Step {
    // Little happens after a shutdown, so it comes late.
    let early = position < STEPS * 2 / 3;
    match rng.u8(..if early { 28 } else { 31 }) {
        0..14 => Step::Submit(rng.i32(0..3)),
        14..19 => Step::Finish(rng.usize(..8)),
        19 => Step::Panic(rng.usize(..8)),
        20..22 => Step::Cancel(rng.usize(..8)),
        22..25 => {
            let (core, max) = sizes(config, rng);
            Step::Resize { core, max }
        }
        // After a shutdown, how many threads the JDK prestarts depends on who wins a race.
        25 if early => Step::Prestart,
        25..28 => Step::Idle,
        28..30 => Step::Shutdown,
        _ => Step::ShutdownNow,
    }
}

fn sizes(config: &Config, rng: &mut Rng) -> (usize, usize) {
    let max = rng.usize(1..=5);
    let core = rng.usize(..=max);
    (core, config.reachable_max(core, max))
}
