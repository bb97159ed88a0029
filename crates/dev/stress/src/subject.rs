//! Builds the executor that a plan describes, with hooks and a thread factory that misbehave.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use workcrew::policy::{
    Abort, Admission, Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy,
};
use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, CapacityError, CustomBlockingQueue, LinkedBlockingQueue,
    PriorityBlockingQueue, Storage, SynchronousQueue,
};
use workcrew::{
    ConfigError, Executor, ExecutorService, Executors, Job, ManagedExecutor, RejectReason,
    Rejected, ScheduledExecutor, SingleThreadExecutor, Stats, ThreadPoolExecutor,
    WorkStealingExecutor,
};

use crate::ledger::Count;
use crate::plan::{Kind, Plan, Policy, PoolPlan, Queue};
use crate::task::{Runner, panic_deliberately, panic_one_in, run_by};

/// The executor under test.
#[derive(Debug)]
pub enum Subject {
    Pool(ThreadPoolExecutor),
    Single(SingleThreadExecutor),
    Stealing(WorkStealingExecutor),
    Scheduled(ScheduledExecutor),
}

/// How often the thread factory and each hook were called.
#[derive(Debug, Default)]
pub struct Calls {
    pub spawns_failed: Count,
    pub threads_spawned: Count,
    pub threads_ended: Count,
    pub on_thread_start: Count,
    pub on_thread_stop: Count,
    pub before_execute: Count,
    pub after_execute: Count,
    pub on_terminated: Count,
}

/// Evaluates `$body` for whichever executor a subject holds.
macro_rules! with_executor {
    ($subject:expr, $executor:ident => $body:expr) => {
        match $subject {
            Subject::Pool($executor) => $body,
            Subject::Single($executor) => $body,
            Subject::Stealing($executor) => $body,
            Subject::Scheduled($executor) => $body,
        }
    };
}

/// Sets the options that the builders share by name, though not through a trait.
macro_rules! instrument {
    ($builder:expr, $plan:expr, $calls:expr) => {{
        let hook = |count: fn(&Calls) -> &Count, panic_odds| {
            let calls = Arc::clone($calls);
            move || {
                count(&calls).add();
                panic_one_in(panic_odds);
            }
        };
        let (calls, failure_odds) = (Arc::clone($calls), $plan.spawn_failure_odds);
        let starts = Arc::clone($calls);
        let builder = $builder
            .thread_factory(move |thread: std::thread::Builder, work| {
                sabotage_spawn(failure_odds, &calls)?;
                calls.threads_spawned.add();
                let calls = Arc::clone(&calls);
                thread.spawn(move || {
                    work();
                    calls.threads_ended.add();
                })
            })
            .on_thread_start(move || starts.on_thread_start.add())
            .on_thread_stop(hook(|calls| &calls.on_thread_stop, 10))
            .on_terminated(hook(|calls| &calls.on_terminated, 4))
            .on_panic(|_| panic_one_in(10));
        if $plan.task_hooks {
            let before = hook(|calls| &calls.before_execute, 500);
            let after = hook(|calls| &calls.after_execute, 500);
            builder
                .before_execute(move |_| before())
                .after_execute(move |_, _| after())
        } else {
            builder
        }
    }};
}

impl Subject {
    /// Builds the plan's executor. Its hooks, if it can have any, count into `calls`.
    pub fn build(plan: &Plan, calls: &Arc<Calls>) -> Result<Self, ConfigError> {
        Ok(match &plan.kind {
            Kind::Single => Self::Single(Executors::single()),
            Kind::Cached => Self::Pool(Executors::cached()),
            Kind::Stealing { threads } => {
                let builder = WorkStealingExecutor::builder().threads(*threads);
                Self::Stealing(instrument!(builder, plan, calls).build()?)
            }
            Kind::Scheduled { threads } => {
                let builder = ScheduledExecutor::builder().threads(*threads);
                Self::Scheduled(instrument!(builder, plan, calls).build()?)
            }
            Kind::Pool(pool) => {
                let builder = ThreadPoolExecutor::builder()
                    .core_threads(pool.core)
                    .max_threads(pool.max)
                    .keep_alive(pool.keep_alive)
                    .allow_core_timeout(pool.core_timeout)
                    .queue(queue(pool)?)
                    .policy(pool.policy)
                    .growth(pool.growth);
                Self::Pool(instrument!(builder, plan, calls).build()?)
            }
        })
    }

    pub fn service(&self) -> &dyn ExecutorService {
        with_executor!(self, executor => executor)
    }

    pub fn spawner(&self) -> Box<dyn Executor> {
        with_executor!(self, executor => Box::new(executor.spawner()))
    }

    pub fn stats(&self) -> Stats {
        with_executor!(self, executor => executor.stats())
    }

    pub fn wait_idle(&self, timeout: Duration) -> bool {
        with_executor!(self, executor => executor.wait_idle(timeout))
    }

    pub fn await_terminated_future(&self) {
        with_executor!(self, executor => futures::executor::block_on(executor.terminated()));
    }
}

fn sabotage_spawn(odds: Option<u32>, calls: &Calls) -> io::Result<()> {
    if odds.is_none_or(|odds| fastrand::u32(..odds) > 0) {
        return Ok(());
    }
    calls.spawns_failed.add();
    // A slow failure gives other submitters time to count on this thread.
    std::thread::yield_now();
    panic_one_in(4);
    Err(io::ErrorKind::WouldBlock.into())
}

fn queue(plan: &PoolPlan) -> Result<Box<dyn BlockingQueue<Job>>, CapacityError> {
    let stack = Stack(Vec::new());
    Ok(match (plan.queue, plan.capacity) {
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

impl RejectionPolicy<Job> for Policy {
    fn reject(
        &self,
        job: Job,
        reason: RejectReason,
        pool: &dyn Admission<Job>,
    ) -> Result<(), Rejected<Job>> {
        let policy: &dyn RejectionPolicy<Job> = match self {
            Self::Abort => &Abort,
            Self::CallerRuns => &CallerRuns,
            Self::Discard => &Discard,
            Self::DiscardOldest => &DiscardOldest,
            Self::BlockBriefly => &Block::timeout(Duration::from_micros(100)),
            Self::BlockForever => &Block::forever(),
            Self::Panic => panic_deliberately(),
        };

        let runner = match self {
            Self::BlockBriefly | Self::BlockForever if pool.is_own_worker() => {
                Runner::PoolInSubmission
            }
            _ => Runner::Caller,
        };
        run_by(runner, || policy.reject(job, reason, pool))
    }
}
