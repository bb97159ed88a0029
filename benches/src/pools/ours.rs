//! workcrew, and the workloads that are written against its own API.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::queue::{ArrayBlockingQueue, BlockingQueue, LinkedBlockingQueue};
use workcrew::{
    CancelOutcome, CancelToken, Executor, Executors, ThreadPoolExecutor, WorkStealingSpawner,
};

use super::Pool;
use super::peers::Boxed;
use crate::case::{Addition, Case, Extra, Figure, Load, Shape, Storage};
use crate::counts::Heap;
use crate::payload::{Payload, echo, task};
use crate::tally::Tally;
use crate::workloads::{children, flood, hold_workers, run, start_workers};
use crate::{adaptive, composed, lanes};

pub(crate) struct Ours<E>(pub E);

type OurPool = Ours<ThreadPoolExecutor>;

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
    match (case.load, case.shape) {
        (Load::Tree, _) => tree(case),
        (Load::Flood(submitters), Shape::Bare) => bare(submitters, case),
        (Load::MapMemory(window), _) => map_memory(&build(case), window, case),
        (Load::Using(extra), _) => using(&started(case), extra, tasks),
        (Load::SubmitCancel, Shape::Bounded(_, capacity)) => {
            submit_cancel(&build(case), capacity as u64, case)
        }
        (Load::Detached(submitters), _) => detached(&started(case), submitters, tasks),
        (Load::ExecuteAll, _) => execute_all(&started(case), tasks),
        (Load::Keyed { keys, submitters }, _) => {
            lanes::execute(&started(case), keys, submitters, tasks)
        }
        (Load::BatchWith(size, addition), _) => match addition {
            Addition::SecondStage => composed::two_stages(&started(case), size, tasks),
            Addition::TimeLimit => composed::time_limited(&started(case), size, tasks),
            Addition::Key(keys) => lanes::submit(&started(case), keys, size, tasks),
        },
        (Load::OnDone, _) => composed::on_done(&started(case), tasks),
        (Load::TimeOutLateness, _) => composed::time_out_lateness(&started(case), tasks),
        _ => run(build(case), case),
    }
}

fn build(case: Case) -> OurPool {
    let builder = ThreadPoolExecutor::builder().core_threads(case.workers);
    let built = match case.shape {
        Shape::Cached => Ok(Executors::cached()),
        Shape::Fixed | Shape::Observed(_) => Executors::fixed(case.workers),
        Shape::Hooked => builder
            .before_execute(|_| ())
            .after_execute(|_, _| ())
            .build(),
        Shape::Decorated => Ok(composed::decorated(builder)),
        Shape::Watched => builder.on_stall(Duration::from_secs(1), |_| ()).build(),
        Shape::Adaptive => Executors::adaptive(adaptive::MAX_THREADS),
        Shape::Bounded(storage, capacity) => match storage {
            Storage::Array => builder.queue(ArrayBlockingQueue::new(capacity).unwrap()),
            Storage::Linked => builder.queue(LinkedBlockingQueue::bounded(capacity).unwrap()),
        }
        .policy(Block::forever())
        .build(),
        Shape::Bare | Shape::Stealing | Shape::Scheduled => {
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

fn execute_all(pool: &ThreadPoolExecutor, tasks: u64) -> Figure {
    let tally = Tally::start();
    let start = Instant::now();
    pool.execute_all((0..tasks).map(task)).unwrap();
    tally.expect(tasks);
    Figure::per_task(start.elapsed(), tasks)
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
    fn with_token(number: u64) -> impl FnOnce() + Send + 'static {
        let task = task(number);
        || {
            black_box(CancelToken::current().is_cancelled());
            task();
        }
    }
    flood(1, tasks, |number| {
        match extra {
            Extra::Priority => pool.task().priority(1).execute(task(number)),
            Extra::Deadline => pool.task().start_within(DEADLINE).execute(task(number)),
            Extra::Token => pool.execute(with_token(number)),
            Extra::Rarely if number % 10_000 == 0 => {
                let options = pool.task().priority(1).start_within(DEADLINE);
                options.execute(with_token(number))
            }
            Extra::Rarely => pool.execute(task(number)),
        }
        .unwrap();
    })
}

fn submit_cancel(ours: &OurPool, capacity: u64, case: Case) -> Figure {
    let pool = &ours.0;
    let held = hold_workers(ours, case.workers);
    let tally = Tally::start();
    let waiting = capacity - 1;
    for number in 0..waiting {
        pool.try_execute(task(number)).unwrap();
    }
    let start = Instant::now();
    for number in 0..case.tasks {
        let handle = pool.try_submit(task(number)).unwrap();
        assert!(matches!(handle.cancel(), CancelOutcome::Prevented));
    }
    let elapsed = start.elapsed();
    drop(held);
    pool.close();
    tally.expect(waiting);
    Figure::per_task(elapsed, case.tasks)
}

fn bare(submitters: u64, case: Case) -> Figure {
    let queue = LinkedBlockingQueue::<Boxed>::unbounded();
    thread::scope(|scope| {
        for _ in 0..case.workers {
            scope.spawn(|| {
                while let Ok(task) = queue.take() {
                    task();
                }
            });
        }
        thread::sleep(Duration::from_millis(5));
        let figure = flood(submitters, case.tasks, |number| {
            assert!(queue.offer(Box::new(task(number))).is_ok());
        });
        queue.close();
        figure
    })
}

fn map_memory(pool: &OurPool, window: usize, case: Case) -> Figure {
    start_workers(pool, case.workers);
    let tally = Tally::start();
    let heap = Heap::watch();
    let inputs = (0..case.tasks).map(Payload::new);
    for (number, result) in (0..).zip(pool.0.map(inputs, window, Payload::record)) {
        assert_eq!(result.unwrap(), number);
    }
    let peak = heap.peak_growth();
    tally.expect(case.tasks);
    Figure::count(peak)
}
