//! What a random program is: some pools and lanes, and trees of tasks that wait for their children.
//!
//! Executors are named by numbers that are taken modulo how many there are, so that a program stays
//! valid however it is shrunk.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

/// How many keys each lane has.
pub const KEYS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    /// No lane has a limit.
    Pools,
    /// Lanes are waited for in one order, as locks are taken in a correct program.
    OneWay,
    /// Any task may wait for any lane, so there are true deadlocks.
    AnyWay,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub pools: Vec<PoolPlan>,
    pub lanes: Vec<LanePlan>,
    /// What the main thread does.
    pub root: Arc<Node>,
}

#[derive(Clone, Copy, Debug)]
pub struct PoolPlan {
    pub kind: Kind,
    pub threads: usize,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Fixed,
    Bounded(usize),
    HandOff,
    Stealing,
    Scheduler,
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Block,
    CallerRuns,
    BlockBriefly,
    Abort,
    Discard,
    DiscardOldest,
}

#[derive(Clone, Copy, Debug)]
pub struct LanePlan {
    /// A pool, or a key of an earlier lane.
    pub parent: usize,
    pub limit: usize,
    pub total_limit: Option<usize>,
    /// Starts in each period.
    pub rate: Option<usize>,
    pub capacity: Option<usize>,
    pub policy: Option<Policy>,
}

/// A task, which submits its children and waits for them.
#[derive(Debug)]
pub struct Node {
    pub home: usize,
    pub wait: Wait,
    pub children: Vec<Arc<Node>>,
}

/// From `Scope` on, all the children go to the first one's executor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Only for room.
    Execute,
    Join,
    JoinBackwards,
    JoinEachAtOnce,
    CancelFirst,
    All,
    /// Each child is a stage after the one before.
    Stages,
    UnjoinedStages,
    Scope,
    InvokeAll,
    InvokeAny,
    Map,
    MapUnordered,
    CompletionService,
    GroupIdle,
    GroupClose,
}

impl Program {
    /// Whether a full executor may turn a task away, or drop one.
    pub fn may_shed(&self) -> bool {
        let of_lanes = (self.lanes.iter()).map(|lane| lane.policy.unwrap_or(Policy::Abort));
        let mut policies = self.pools.iter().map(|pool| pool.policy).chain(of_lanes);
        policies.any(|policy| !matches!(policy, Policy::Block | Policy::CallerRuns))
    }

    pub fn has_single(&self) -> bool {
        self.pools.iter().any(|pool| pool.kind == Kind::Single)
    }
}

fn policy() -> impl Strategy<Value = Policy> {
    use Policy::*;
    prop_oneof![
        4 => Just(Block),
        1 => Just(CallerRuns),
        1 => select(&[BlockBriefly, Abort, Discard, DiscardOldest][..]),
    ]
}

fn pool() -> impl Strategy<Value = PoolPlan> {
    use Kind::*;
    let kinds = &[
        Fixed,
        Bounded(2),
        Bounded(1),
        HandOff,
        Stealing,
        Scheduler,
        Single,
    ];
    (select(&kinds[..]), 1..=3usize, policy()).prop_map(|(kind, threads, policy)| PoolPlan {
        kind,
        threads,
        policy,
    })
}

fn lane() -> impl Strategy<Value = LanePlan> {
    let sometimes = |chance| option::weighted(chance, 1..=2usize);
    let limits = (1..=2usize, sometimes(0.25), sometimes(0.15));
    let bound = (sometimes(0.4), option::weighted(0.8, policy()));
    (0..60usize, limits, bound).prop_map(
        |(parent, (limit, total_limit, rate), (capacity, policy))| LanePlan {
            parent,
            limit,
            total_limit,
            rate,
            capacity,
            policy,
        },
    )
}

fn node(depth: u32, most_children: usize) -> BoxedStrategy<Arc<Node>> {
    use Wait::*;
    #[rustfmt::skip]
    let waits = &[
        Join, Execute, JoinBackwards, JoinEachAtOnce, CancelFirst, All, Stages, UnjoinedStages,
        Scope, InvokeAll, InvokeAny, Map, MapUnordered, CompletionService, GroupIdle, GroupClose,
    ];
    let children = match depth {
        0 => Just(Vec::new()).boxed(),
        _ => vec(node(depth - 1, 3), 0..=most_children).boxed(),
    };
    let build = |(children, home, wait)| {
        Arc::new(Node {
            home,
            wait,
            children,
        })
    };
    (children, 0..60usize, select(&waits[..]))
        .prop_map(build)
        .boxed()
}

pub fn programs(family: Family) -> impl Strategy<Value = Program> {
    let lanes = if family == Family::Pools {
        0..=0
    } else {
        1..=3
    };
    let root = node(4, 6).prop_filter("an empty program", |root| !root.children.is_empty());
    // The tree comes first, so that it is shrunk first.
    (root, vec(lane(), lanes), vec(pool(), 1..=3)).prop_map(|(root, lanes, pools)| Program {
        pools,
        lanes,
        root,
    })
}
