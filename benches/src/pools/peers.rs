//! The other Rust pools.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use futures::executor::block_on;
use tokio::runtime::{self, Runtime};

use super::Pool;
use crate::case::{Case, Figure, Load, Shape};
use crate::payload::Payload;
use crate::tally::Tally;
use crate::workloads::{children, run, start_workers};

/// tokio's default limit on blocking threads, given to rusty_pool too.
const CACHED_THREADS: usize = 512;

pub(crate) fn threadpool(case: Case) -> Figure {
    run(threadpool::ThreadPool::new(case.workers), case)
}

impl Pool for threadpool::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.execute(task);
    }
}

pub(crate) fn rayon_pool(workers: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(workers);
    builder.build().unwrap()
}

pub(crate) fn rayon(case: Case) -> Figure {
    let pool = rayon_pool(case.workers);
    if case.load != Load::Tree {
        return run(pool, case);
    }

    // A scope's spawn updates one shared count, where `rayon::spawn` updates two.
    fn grow(scope: &rayon::Scope<'_>, node: Payload, nodes: u64) {
        for child in children(node.record(), nodes) {
            scope.spawn(move |scope| grow(scope, child, nodes));
        }
    }
    start_workers(&pool, case.workers);
    let tally = Tally::start();
    let start = Instant::now();
    pool.scope(|scope| grow(scope, Payload::new(0), case.tasks));
    tally.expect(case.tasks);
    Figure::per_task(start.elapsed(), case.tasks)
}

impl Pool for rayon::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.spawn(task);
    }
}

pub(crate) fn tokio(case: Case) -> Figure {
    let threads = if case.shape == Shape::Cached {
        CACHED_THREADS
    } else {
        case.workers
    };
    let runtime = runtime::Builder::new_current_thread()
        .max_blocking_threads(threads)
        .build();
    run(runtime.unwrap(), case)
}

impl Pool for Runtime {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.spawn_blocking(task);
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.spawn_blocking(task);
        || block_on(handle).unwrap()
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.submit(task)()
    }

    async fn call_async(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.spawn_blocking(task).await.unwrap()
    }
}

pub(crate) fn rusty_pool(case: Case) -> Figure {
    let max = if case.shape == Shape::Cached {
        CACHED_THREADS
    } else {
        case.workers
    };
    run(
        rusty_pool::ThreadPool::new(case.workers, max, Duration::from_secs(60)),
        case,
    )
}

impl Pool for rusty_pool::ThreadPool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.execute(task);
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> impl FnOnce() -> u64 {
        let handle = self.evaluate(task);
        || handle.await_complete()
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.submit(task)()
    }
}

pub(crate) fn affinitypool(case: Case) -> Figure {
    run(affinitypool::Threadpool::new(case.workers), case)
}

impl Pool for affinitypool::Threadpool {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.spawn(task)
    }

    fn submit(&self, task: impl FnOnce() -> u64 + Send + 'static) -> impl FnOnce() -> u64 {
        let future = self.spawn(task);
        || block_on(future)
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.submit(task)()
    }

    async fn call_async(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.spawn(task).await
    }
}

/// The pool people write by hand: threads that take boxed closures from a channel.
pub(crate) fn channel(case: Case) -> Figure {
    let (sender, receiver) = match case.shape {
        Shape::Bounded(capacity) => crossbeam_channel::bounded::<Boxed>(capacity),
        _ => crossbeam_channel::unbounded(),
    };
    let workers: Vec<JoinHandle<()>> = vec![receiver; case.workers]
        .into_iter()
        .map(|receiver| thread::spawn(move || receiver.iter().for_each(|task| task())))
        .collect();
    let figure = run(sender, case);
    workers
        .into_iter()
        .for_each(|worker| worker.join().unwrap());
    figure
}

pub(crate) type Boxed = Box<dyn FnOnce() + Send>;

impl Pool for Sender<Boxed> {
    fn execute(&self, task: impl FnOnce() + Send + 'static) -> impl Send {
        self.send(Box::new(task)).unwrap();
    }
}
