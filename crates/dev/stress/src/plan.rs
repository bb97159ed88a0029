//! What a round does, drawn from its seed.

use std::time::Duration;

use fastrand::Rng;
use workcrew::Growth;

/// The most threads that a plan gives an executor.
pub const MOST_THREADS: usize = 64;

/// One round's executor, load and ending.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub kind: Kind,
    pub submitters: usize,
    /// The round ends after this many tasks, or at its time limit.
    pub tasks: usize,
    /// One task in this many does more than count itself.
    pub mischief_odds: u32,
    /// One thread in this many cannot be started.
    pub spawn_failure_odds: Option<u32>,
    /// Whether hooks run around every task, which takes the executor off its fast path.
    pub task_hooks: bool,
    pub ending: Ending,
}

/// Which executor a round uses.
#[derive(Clone, Debug)]
pub enum Kind {
    Pool(PoolPlan),
    Single,
    Cached,
    Stealing { threads: usize },
    Scheduled { threads: usize },
}

/// How a thread pool starts out.
#[derive(Clone, Debug)]
pub struct PoolPlan {
    pub core: usize,
    pub max: usize,
    pub keep_alive: Duration,
    pub core_timeout: bool,
    pub queue: Queue,
    /// `None` is unbounded.
    pub capacity: Option<usize>,
    pub policy: Policy,
    pub growth: Growth,
    /// Whether its sizes, times and policy change under load.
    pub retuned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Array,
    Linked,
    Priority,
    Synchronous,
    /// A user's own storage.
    Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    BlockBriefly,
    BlockForever,
    /// A user's own policy, which panics.
    Panic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The load ends and the executor goes idle unprompted, which a lost wake-up prevents.
    Idle,
    /// `shutdown` races the submitters.
    Shutdown,
    /// `shutdown_now` races the submitters.
    ShutdownNow,
    /// The owner drops the executor with work outstanding.
    Drop,
    /// One of the executor's own tasks drops it.
    DropInTask,
}

impl Plan {
    /// The plan that `seed` stands for.
    pub fn from_seed(seed: u64) -> Self {
        use Ending::{Drop, DropInTask, Idle, Shutdown, ShutdownNow};
        let rng = &mut Rng::with_seed(seed);
        let kind = match rng.u8(..14) {
            0 => Kind::Single,
            1 => Kind::Cached,
            2 | 3 => Kind::Stealing {
                threads: spread(rng, MOST_THREADS),
            },
            4 | 5 => Kind::Scheduled {
                threads: spread(rng, MOST_THREADS),
            },
            _ => Kind::Pool(PoolPlan::random(rng)),
        };
        let endings = [Idle, Idle, Shutdown, ShutdownNow, Drop, DropInTask];
        Self {
            seed,
            kind,
            submitters: spread(rng, 32),
            // Small rounds matter too: only a round's last task can show a lost wake-up.
            tasks: spread(rng, 1 << 17),
            mischief_odds: pick(rng, &[3, 30, 300, 3000]),
            spawn_failure_odds: pick(rng, &[None, None, Some(2), Some(10)]),
            task_hooks: rng.u8(..4) == 0,
            ending: pick(rng, &endings),
        }
    }

    /// Whether one of the pool's policies in this round may be `policy`.
    pub fn may_use(&self, policy: Policy) -> bool {
        matches!(&self.kind, Kind::Pool(pool) if pool.policy == policy || pool.swaps_policy())
    }

    /// Whether the executor may give up an accepted task.
    pub fn may_evict(&self) -> bool {
        self.ending == Ending::ShutdownNow || self.may_use(Policy::DiscardOldest)
    }

    /// The most threads that the executor may ever have.
    pub fn thread_limit(&self) -> usize {
        match &self.kind {
            Kind::Pool(pool) if pool.retuned => MOST_THREADS,
            Kind::Pool(pool) => pool.max,
            Kind::Single => 1,
            Kind::Cached => workcrew::MAX_THREADS,
            Kind::Stealing { threads } | Kind::Scheduled { threads } => *threads,
        }
    }
}

impl Kind {
    /// The executor's name in the totals.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pool(_) => "pool",
            Self::Single => "single",
            Self::Cached => "cached",
            Self::Stealing { .. } => "stealing",
            Self::Scheduled { .. } => "scheduled",
        }
    }
}

impl PoolPlan {
    fn random(rng: &mut Rng) -> Self {
        use Queue::{Array, Linked, Priority, Stack, Synchronous};
        let queue = pick(rng, &[Array, Linked, Linked, Priority, Synchronous, Stack]);
        let bounded = matches!(queue, Array | Synchronous) || rng.u8(..3) > 0;
        let mut plan = Self {
            core: 0,
            max: 1,
            keep_alive: keep_alive(rng),
            core_timeout: rng.bool(),
            queue,
            capacity: bounded.then(|| {
                if queue == Synchronous {
                    0
                } else {
                    capacity(rng)
                }
            }),
            policy: match rng.u8(..4) {
                0 => Policy::BlockForever,
                _ => Policy::swappable(rng),
            },
            growth: match rng.u8(..5) {
                0 if queue != Synchronous => Growth::Adaptive,
                _ => pick(rng, &[Growth::QueueFirst, Growth::ThreadsFirst]),
            },
            retuned: rng.bool(),
        };
        (plan.core, plan.max) = plan.sizes(rng);
        plan
    }

    /// A core size and a maximum that this pool accepts.
    pub fn sizes(&self, rng: &mut Rng) -> (usize, usize) {
        let max = spread(rng, MOST_THREADS);
        let core = rng.usize(..=max);
        let grows = self.capacity.is_some() || self.growth != Growth::QueueFirst;
        (core, if grows { max } else { core.max(1) })
    }

    /// Whether the policy changes under load.
    pub fn swaps_policy(&self) -> bool {
        self.retuned && self.policy != Policy::BlockForever
    }
}

impl Policy {
    /// Any policy but `BlockForever`. Mixed with eviction, that one lets the load deadlock itself:
    /// an evicted task's destructor waits for room, while the only worker waits for that task.
    pub fn swappable(rng: &mut Rng) -> Self {
        use Policy::{Abort, BlockBriefly, CallerRuns, Discard, DiscardOldest, Panic};
        let all = [
            Abort,
            CallerRuns,
            Discard,
            DiscardOldest,
            BlockBriefly,
            Panic,
        ];
        pick(rng, &all)
    }
}

/// A keep-alive, most often short enough for retirement to race the load.
pub fn keep_alive(rng: &mut Rng) -> Duration {
    Duration::from_micros(pick(rng, &[1, 50, 1_000, 3_600_000_000]))
}

/// A capacity for a bounded queue.
pub fn capacity(rng: &mut Rng) -> usize {
    spread(rng, 1 << 14)
}

/// One of `choices`.
pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A number from 1 to `most`, with each order of magnitude as likely as the next.
pub fn spread(rng: &mut Rng, most: usize) -> usize {
    (most as f64).powf(rng.f64()).round() as usize
}
