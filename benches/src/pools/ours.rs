//! workcrew, and the workloads that are written against its own API.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use workcrew::policy::Block;
use workcrew::prelude::*;
use workcrew::queue::{ArrayBlockingQueue, BlockingQueue, LinkedBlockingQueue};
use workcrew::{
    CancelOutcome, CancelToken, Executor, Executors, ThreadPoolExecutor, WorkStealingExecutor,
    WorkStealingSpawner,
};

use super::Pool;
use crate::case::{Case, Extra, Figure, Load, Shape, Storage};
use crate::counts::Heap;
use crate::tally::{Tally, record};
use crate::workloads::{children, echo, flood, hold_workers, run, start_workers};

pub(crate) struct Ours<'a, E>(pub &'a E);

impl<E: Executor> Pool for Ours<'_, E> {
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
}

pub(crate) fn workcrew(case: Case) -> Figure {
    match (case.load, case.shape) {
        (Load::Tree, _) => tree(&Executors::work_stealing(case.workers).unwrap(), case),
        (Load::Flood(submitters), Shape::Bare) => bare(submitters, case),
        (Load::MapMemory(window), _) => map_memory(&build(case), window, case),
        (Load::Using(extra), _) => using(&build(case), extra, case),
        (Load::SubmitCancel, Shape::Bounded(_, capacity)) => {
            submit_cancel(&build(case), capacity as u64, case)
        }
        _ => run(&Ours(&build(case)), case),
    }
}

fn build(case: Case) -> ThreadPoolExecutor {
    let builder = ThreadPoolExecutor::builder().core_threads(case.workers);
    match case.shape {
        Shape::Cached => Ok(Executors::cached()),
        Shape::Fixed => Executors::fixed(case.workers),
        Shape::Hooked => builder
            .before_execute(|_| ())
            .after_execute(|_, _| ())
            .build(),
        Shape::Bounded(storage, capacity) => match storage {
            Storage::Array => builder.queue(ArrayBlockingQueue::new(capacity).unwrap()),
            Storage::Linked => builder.queue(LinkedBlockingQueue::bounded(capacity).unwrap()),
        }
        .policy(Block::forever())
        .build(),
        Shape::Observed(_) | Shape::Bare | Shape::Stealing | Shape::Scheduled => {
            unreachable!("not built here: {case:?}")
        }
    }
    .unwrap()
}

fn tree(pool: &WorkStealingExecutor, case: Case) -> Figure {
    fn grow(spawner: &WorkStealingSpawner, node: u64, nodes: u64) {
        for child in children(node, nodes) {
            let theirs = spawner.clone();
            spawner
                .execute(move || grow(&theirs, child, nodes))
                .unwrap();
        }
        record(node);
    }
    start_workers(&Ours(pool), case.workers);
    let (spawner, nodes) = (pool.spawner(), case.tasks);
    let tally = Tally::start();
    let start = Instant::now();
    pool.execute(move || grow(&spawner, 0, nodes)).unwrap();
    tally.expect(nodes);
    Figure::per_task(start.elapsed(), nodes)
}

fn using(pool: &ThreadPoolExecutor, extra: Extra, case: Case) -> Figure {
    const DEADLINE: Duration = Duration::from_secs(3600);
    fn with_token(number: u64) {
        black_box(CancelToken::current().is_cancelled());
        record(number);
    }
    start_workers(&Ours(pool), case.workers);
    flood(1, case.tasks, |number| {
        match extra {
            Extra::Priority => pool.task().priority(1).execute(move || record(number)),
            Extra::Deadline => pool
                .task()
                .start_within(DEADLINE)
                .execute(move || record(number)),
            Extra::Token => pool.execute(move || with_token(number)),
            Extra::Rarely if number % 10_000 == 0 => {
                let task = pool.task().priority(1).start_within(DEADLINE);
                task.execute(move || with_token(number))
            }
            Extra::Rarely => pool.execute(move || record(number)),
        }
        .unwrap();
    })
}

fn submit_cancel(pool: &ThreadPoolExecutor, capacity: u64, case: Case) -> Figure {
    let ours = Ours(pool);
    let held = hold_workers(&ours, case.workers);
    let tally = Tally::start();
    let waiting = capacity - 1;
    for number in 0..waiting {
        pool.try_execute(move || record(number)).unwrap();
    }
    let start = Instant::now();
    for number in 0..case.tasks {
        let handle = pool.try_submit(move || record(number)).unwrap();
        assert!(matches!(handle.cancel(), CancelOutcome::Prevented));
    }
    let elapsed = start.elapsed();
    drop(held);
    pool.close();
    tally.expect(waiting);
    Figure::per_task(elapsed, case.tasks)
}

fn bare(submitters: u64, case: Case) -> Figure {
    /// Four words, like a job.
    struct Call(fn([u64; 3]), [u64; 3]);
    let queue = LinkedBlockingQueue::unbounded();
    thread::scope(|scope| {
        for _ in 0..case.workers {
            scope.spawn(|| {
                while let Ok(Call(function, words)) = queue.take() {
                    function(words);
                }
            });
        }
        thread::sleep(Duration::from_millis(5));
        let figure = flood(submitters, case.tasks, |number| {
            assert!(
                queue
                    .offer(Call(|words| record(words[0]), [number, 0, 0]))
                    .is_ok()
            );
        });
        queue.close();
        figure
    })
}

fn map_memory(pool: &ThreadPoolExecutor, window: usize, case: Case) -> Figure {
    start_workers(&Ours(pool), case.workers);
    let tally = Tally::start();
    let heap = Heap::watch();
    for (number, result) in (0..).zip(pool.map(0..case.tasks, window, echo)) {
        assert_eq!(result.unwrap(), number);
    }
    let peak = heap.peak_growth();
    tally.expect(case.tasks);
    Figure::count(peak)
}
