//! Builds the pool that a script asks for.

use std::time::Duration;

use workcrew::policy::{
    Abort, Admission, Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy,
};
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, CapacityError, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue, Storage, SynchronousQueue,
};
use workcrew::{ConfigError, Job, RejectReason, Rejected, ThreadPoolExecutor};
use workcrew_testkit::Counter;

use crate::task::WORKER_NAME;
use crate::{Config, Policy, Queue};

/// A keep-alive that no script outlasts.
pub const LONG_KEEP_ALIVE: Duration = Duration::from_secs(3600);

/// A pool that adds to `asked` whenever it consults its policy.
pub fn build(config: &Config, asked: Counter) -> Result<ThreadPoolExecutor, ConfigError> {
    let policy = config.policy;
    ThreadPoolExecutor::builder()
        .name(WORKER_NAME)
        .core_threads(config.core)
        .max_threads(config.max)
        .keep_alive(LONG_KEEP_ALIVE)
        .allow_core_timeout(config.core_timeout)
        .queue(queue(config)?)
        .policy(Counted { policy, asked })
        .growth(config.growth)
        .build()
}

fn queue(config: &Config) -> Result<Box<dyn BlockingQueue<Job>>, CapacityError> {
    let stack = Stack(Vec::new());
    Ok(match (config.queue, config.capacity) {
        (Queue::Synchronous, _) => Box::new(SynchronousQueue::new()),
        (Queue::Array, n) => Box::new(ArrayBlockingQueue::new(n.unwrap_or_default())?),
        (Queue::Linked, Some(n)) => Box::new(LinkedBlockingQueue::bounded(n)?),
        (Queue::Linked, None) => Box::new(LinkedBlockingQueue::unbounded()),
        (Queue::Priority, Some(n)) => Box::new(PriorityBlockingQueue::bounded(n, Job::priority)?),
        (Queue::Priority, None) => Box::new(PriorityBlockingQueue::unbounded(Job::priority)),
        (Queue::Stack, Some(n)) => Box::new(CustomBlockingQueue::bounded(n, stack)?),
        (Queue::Stack, None) => Box::new(CustomBlockingQueue::unbounded(stack)),
    })
}

struct Stack(Vec<Job>);

impl Storage<Job> for Stack {
    fn push(&mut self, job: Job) {
        self.0.push(job);
    }

    fn pop(&mut self) -> Option<Job> {
        self.0.pop()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Job) -> bool) {
        self.0.retain(keep);
    }
}

struct Counted {
    policy: Policy,
    asked: Counter,
}

impl RejectionPolicy<Job> for Counted {
    fn reject(
        &self,
        job: Job,
        reason: RejectReason,
        pool: &dyn Admission<Job>,
    ) -> Result<(), Rejected<Job>> {
        self.asked.add();
        let policy: &dyn RejectionPolicy<Job> = match self.policy {
            Policy::Abort => &Abort,
            Policy::CallerRuns => &CallerRuns,
            Policy::Discard => &Discard,
            Policy::DiscardOldest => &DiscardOldest,
            Policy::Block => &Block::forever(),
            Policy::BlockBriefly => &Block::timeout(Duration::from_micros(10)),
        };
        policy.reject(job, reason, pool)
    }
}
