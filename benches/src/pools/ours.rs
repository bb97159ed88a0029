//! workcrew, and the workloads that are written against its own API.

use std::time::{Duration, Instant};

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::queue::LinkedBlockingQueue;
use workcrew::{Executor, Executors, ThreadPoolExecutor, WorkStealingSpawner};

use super::Pool;
use crate::case::{Addition, Case, Extra, Figure, Load, Shape};
use crate::payload::{Payload, echo, task};
use crate::tally::Tally;
use crate::workloads::{children, flood, run, start_workers};
use crate::{composed, lanes};

pub(crate) struct Ours<E>(pub E);

impl<E: Executor + 'static> Pool for Ours<E> {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.0.execute(task).unwrap();
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.0.submit(task).unwrap();
        || handle.join().unwrap()
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.submit(task)()
    }

    async fn call_async(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        let handle = self.0.submit(task).unwrap();
        handle.await.unwrap()
    }
}

pub(crate) fn workcrew(case: Case) -> Figure {
    let tasks = case.tasks;
    match case.load {
        Load::Tree => tree(case),
        Load::Using(extra) => using(&started(case), extra, tasks),
        Load::Detached(submitters) => detached(&started(case), submitters, tasks),
        Load::Keyed { keys, submitters } => lanes::execute(&started(case), keys, submitters, tasks),
        Load::BatchWith(size, addition) => match addition {
            Addition::SecondStage => composed::two_stages(&started(case), size, tasks),
            Addition::TimeLimit => composed::time_limited(&started(case), size, tasks),
        },
        _ => run(build(case), case),
    }
}

fn build(case: Case) -> Ours<ThreadPoolExecutor> {
    let builder = ThreadPoolExecutor::builder().core_threads(case.workers);
    let built = match case.shape {
        Shape::Cached => Ok(Executors::cached()),
        Shape::Fixed | Shape::Observed(_) => Executors::fixed(case.workers),
        Shape::Hooked => builder
            .before_execute(|_| ())
            .after_execute(|_, _| ())
            .build(),
        Shape::Bounded(capacity) => builder
            .queue(LinkedBlockingQueue::bounded(capacity).unwrap())
            .policy(Block::forever())
            .build(),
        Shape::Stealing | Shape::Scheduled => {
            unreachable!("not built here: {case:?}")
        }
    };
    Ours(built.unwrap())
}

fn started(case: Case) -> ThreadPoolExecutor {
    let pool = build(case);
    start_workers(&pool, case.workers);
    pool.0
}

fn detached(pool: &ThreadPoolExecutor, submitters: u64, tasks: u64) -> Figure {
    flood(submitters, tasks, |number| {
        drop(pool.submit(echo(number)).unwrap());
    })
}

fn tree(case: Case) -> Figure {
    fn grow(spawner: &WorkStealingSpawner, node: Payload, nodes: u64) {
        for child in children(node.record(), nodes) {
            let theirs = spawner.clone();
            spawner
                .execute(move || grow(&theirs, child, nodes))
                .unwrap();
        }
    }
    let pool = Ours(Executors::work_stealing(case.workers).unwrap());
    start_workers(&pool, case.workers);
    let (spawner, nodes) = (pool.0.spawner(), case.tasks);
    let tally = Tally::start();
    let start = Instant::now();
    pool.execute(move || grow(&spawner, Payload::new(0), nodes));
    tally.expect(nodes);
    Figure::per_task(start.elapsed(), nodes)
}

fn using(pool: &ThreadPoolExecutor, extra: Extra, tasks: u64) -> Figure {
    const DEADLINE: Duration = Duration::from_secs(3600);
    flood(1, tasks, |number| {
        match extra {
            Extra::Priority => pool.task().priority(1).execute(task(number)),
            Extra::Deadline => pool.task().start_within(DEADLINE).execute(task(number)),
        }
        .unwrap();
    })
}
