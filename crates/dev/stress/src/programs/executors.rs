//! A program's pools and lanes.

use std::sync::Arc;
use std::time::Duration;

use workcrew::policy::{Abort, Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy};
use workcrew::queue::{LinkedBlockingQueue, SynchronousQueue};
use workcrew::{
    Executor, Executors, Job, KeyedLanes, Lane, ManagedExecutor, Stats, ThreadPoolExecutor,
};

use super::plan::{KEYS, Kind, LanePlan, Policy, PoolPlan, Program};

/// The period of every rate.
pub const PERIOD: Duration = Duration::from_micros(200);

/// One key of one lane. A task takes its permits in descending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneKey {
    pub lane: usize,
    pub key: usize,
}

/// Where a task can be submitted.
pub struct Home {
    pub executor: Arc<dyn Executor>,
    /// The permits that its tasks need, its own first.
    pub permits: Vec<LaneKey>,
}

pub struct Homes {
    pools: Vec<Arc<dyn ManagedExecutor>>,
    lanes: Vec<KeyedLanes<usize>>,
    /// The pools, and then each key of each lane.
    pub all: Vec<Home>,
}

impl Homes {
    pub fn build(program: &Program) -> Self {
        let pools = Vec::from_iter(program.pools.iter().enumerate().map(build_pool));
        let of_pool = |pool: &Arc<dyn ManagedExecutor>| Home {
            executor: pool.clone(),
            permits: Vec::new(),
        };
        let (mut all, mut lanes) = (Vec::from_iter(pools.iter().map(of_pool)), Vec::new());
        for (lane, plan) in program.lanes.iter().enumerate() {
            let parent = &all[plan.parent % all.len()];
            let (keyed, outer) = (build_lane(plan, parent), parent.permits.clone());
            all.extend((0..KEYS).map(|key| Home {
                executor: Arc::new(keyed.key(key)),
                permits: [&[LaneKey { lane, key }], &outer[..]].concat(),
            }));
            lanes.push(keyed);
        }
        Self { pools, lanes, all }
    }

    pub fn close(&self) {
        self.lanes.iter().rev().for_each(KeyedLanes::close);
        self.pools.iter().for_each(|pool| pool.close());
    }

    /// The pools' statistics, and then the lanes'.
    pub fn stats(&self) -> Vec<Stats> {
        let of_pools = self.pools.iter().map(|pool| pool.stats());
        of_pools
            .chain(self.lanes.iter().map(KeyedLanes::stats))
            .collect()
    }
}

fn build_policy(policy: Policy) -> Arc<dyn RejectionPolicy<Job>> {
    match policy {
        Policy::Block => Arc::new(Block::forever()),
        Policy::CallerRuns => Arc::new(CallerRuns),
        Policy::BlockBriefly => Arc::new(Block::timeout(PERIOD)),
        Policy::Abort => Arc::new(Abort),
        Policy::Discard => Arc::new(Discard),
        Policy::DiscardOldest => Arc::new(DiscardOldest),
    }
}

fn build_pool((index, plan): (usize, &PoolPlan)) -> Arc<dyn ManagedExecutor> {
    let builder = ThreadPoolExecutor::builder()
        .name(format!("pool{index}"))
        .max_threads(plan.threads)
        .policy(build_policy(plan.policy));
    let builder = match plan.kind {
        Kind::Fixed => builder,
        Kind::Bounded(places) => builder.queue(LinkedBlockingQueue::bounded(places).unwrap()),
        Kind::HandOff => builder.queue(SynchronousQueue::new()),
        Kind::Stealing => return Arc::new(Executors::work_stealing(plan.threads).unwrap()),
        Kind::Scheduler => return Arc::new(Executors::scheduled(plan.threads).unwrap()),
        Kind::Single => return Arc::new(Executors::single()),
    };
    Arc::new(builder.build().unwrap())
}

fn build_lane(plan: &LanePlan, parent: &Home) -> KeyedLanes<usize> {
    let mut builder = Lane::builder().limit(plan.limit);
    if let Some(tasks) = plan.total_limit {
        builder = builder.total_limit(tasks);
    }
    if let Some(starts) = plan.rate {
        builder = builder.rate(starts, PERIOD);
    }
    if let Some(tasks) = plan.capacity {
        builder = builder.capacity(tasks);
    }
    if let Some(policy) = plan.policy {
        builder = builder.policy(build_policy(policy));
    }
    builder.build_keyed(parent.executor.clone()).unwrap()
}
