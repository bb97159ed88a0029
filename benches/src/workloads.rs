//! The workloads that any pool can run. `java/Workloads.java` mirrors those the JDK takes part in.

use std::ops::Range;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use crate::case::{Case, Figure, Load};
use crate::lanes;
use crate::payload::{Payload, echo, task};
use crate::pools::Pool;
use crate::tally::{Tally, record};

/// The pause between sparse tasks.
const GAP: Duration = Duration::from_millis(1);

/// The pause between the end of a burst and the lone task that follows it.
const LULL: Duration = Duration::from_micros(5);

/// The threads of the runtime whose tasks await the pool.
const RUNTIME_THREADS: usize = 2;

pub(crate) fn run(pool: impl Pool, case: Case) -> Figure {
    let shared = Arc::new(pool);
    let (pool, tasks) = (&*shared, case.tasks);
    start_workers(pool, case.workers);
    match case.load {
        Load::Flood(submitters) => flood(submitters, tasks, |number| pool.execute(task(number))),
        Load::Compute(time) => flood(1, tasks, |number| {
            let task = task(number);
            pool.execute(move || {
                spin_for(time);
                task();
            })
        }),
        Load::Keyed { keys, submitters } => lanes::hand_made(&shared, keys, submitters, tasks),
        Load::Await(callers) => awaiting(&shared, callers, tasks),
        Load::RoundTrip => round_trip(pool, tasks),
        Load::Batch(size) => batches(size, tasks, |number| pool.submit(echo(number))),
        Load::Trickle => trickle(pool, tasks),
        Load::StartDelay => start_delay(pool, tasks),
        Load::StartAfterBurst(burst) => start_after_burst(pool, burst, tasks),
        other => unreachable!("{other:?} needs more than a plain pool"),
    }
}

fn spin_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Occupies every worker, starting it if need be, until the returned value is dropped.
pub(crate) fn hold_workers(pool: &impl Pool, workers: usize) -> impl Sized {
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    let tally = Tally::start();
    let kept: Vec<_> = (0..workers as u64)
        .map(|number| {
            let released = released.clone();
            pool.execute(move || {
                record(number);
                released.recv().unwrap_err();
            })
        })
        .collect();
    tally.expect(workers as u64);
    (release, kept)
}

/// Leaves the pool with all its threads started, and time to have fallen asleep.
pub(crate) fn start_workers(pool: &impl Pool, workers: usize) {
    drop(hold_workers(pool, workers));
    thread::sleep(Duration::from_millis(5) + Duration::from_micros(50) * workers as u32);
}

/// The children of `node` in a binary tree whose nodes are numbered `0..nodes`.
pub(crate) fn children(node: u64, nodes: u64) -> impl Iterator<Item = Payload> {
    (2 * node + 1..nodes.min(2 * node + 3)).map(Payload::new)
}

/// The task numbers that fall to one of `submitters`.
fn share(index: u64, submitters: u64, tasks: u64) -> Range<u64> {
    index * tasks / submitters..(index + 1) * tasks / submitters
}

/// Times `tasks` calls of `execute`, shared among threads, up to the end of the last task.
///
/// The calling thread is one of the submitters.
pub(crate) fn flood<K: Send>(
    submitters: u64,
    tasks: u64,
    execute: impl Fn(u64) -> K + Sync,
) -> Figure {
    let tally = Tally::start();
    let ready = Barrier::new(submitters as usize);
    let submit_share = |index: u64| {
        let numbers = share(index, submitters, tasks);
        ready.wait();
        (Instant::now(), numbers.map(&execute).collect::<Vec<K>>())
    };
    let (starts, _kept): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let threads: Vec<_> = (1..submitters)
            .map(|index| scope.spawn(move || submit_share(index)))
            .collect();
        let first = submit_share(0);
        let others = threads.into_iter().map(|thread| thread.join().unwrap());
        others.chain([first]).unzip()
    });
    tally.expect(tasks);
    Figure::per_task(starts.iter().min().unwrap().elapsed(), tasks)
}

fn awaiting(pool: &Arc<impl Pool>, callers: u64, tasks: u64) -> Figure {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(RUNTIME_THREADS).build().unwrap();
    let spawn_caller = |index| {
        let pool = Arc::clone(pool);
        runtime.spawn(async move {
            for number in share(index, callers, tasks) {
                assert_eq!(pool.call_async(echo(number)).await, number);
            }
        })
    };
    let tally = Tally::start();
    let start = Instant::now();
    let callers = futures::future::try_join_all((0..callers).map(spawn_caller));
    runtime.block_on(callers).unwrap();
    tally.expect(tasks);
    Figure::per_task(start.elapsed(), tasks)
}

fn round_trip(pool: &impl Pool, tasks: u64) -> Figure {
    let tally = Tally::start();
    let start = Instant::now();
    for number in 0..tasks {
        assert_eq!(pool.call(echo(number)), number);
    }
    tally.expect(tasks);
    Figure::per_task(start.elapsed(), tasks)
}

/// Times `tasks` calls of `submit`, joining their results after every `size`.
pub(crate) fn batches<J: FnOnce() -> u64>(
    size: u64,
    tasks: u64,
    submit: impl Fn(u64) -> J,
) -> Figure {
    let mut joins = Vec::with_capacity(size as usize);
    let tally = Tally::start();
    let start = Instant::now();
    for first in (0..tasks).step_by(size as usize) {
        let numbers = first..tasks.min(first + size);
        joins.extend(numbers.clone().map(&submit));
        for (join, number) in joins.drain(..).zip(numbers) {
            assert_eq!(join(), number);
        }
    }
    tally.expect(tasks);
    Figure::per_task(start.elapsed(), tasks)
}

fn sparsely<K>(tasks: u64, execute: impl Fn(u64) -> K) {
    let tally = Tally::start();
    let mut kept = Vec::with_capacity(tasks as usize);
    for number in 0..tasks {
        kept.push(execute(number));
        thread::sleep(GAP);
    }
    tally.expect(tasks);
}

fn trickle(pool: &impl Pool, tasks: u64) -> Figure {
    let start = ProcessTime::now();
    sparsely(tasks, |number| pool.execute(task(number)));
    Figure::per_task(start.elapsed(), tasks)
}

fn start_delay(pool: &impl Pool, tasks: u64) -> Figure {
    let delays = Delays::default();
    sparsely(tasks, |number| {
        pool.execute(delays.task(number, Instant::now()))
    });
    delays.figure()
}

fn start_after_burst(pool: &impl Pool, burst: u64, samples: u64) -> Figure {
    let delays = Delays::default();
    let tally = Tally::start();
    for first in (0..samples).map(|sample| sample * (burst + 1)) {
        let lone = first + burst;
        let _kept: Vec<_> = (first..lone)
            .map(|number| pool.execute(task(number)))
            .collect();
        // A sleep would last until the pool had gone idle, which is another row's subject.
        tally.spin_until(lone);
        spin_for(LULL);
        let _kept_too = pool.execute(delays.task(lone, Instant::now()));
        thread::sleep(GAP);
        tally.expect(lone + 1);
    }
    delays.figure()
}

/// How long after they could have started the tasks did start.
#[derive(Default)]
pub(crate) struct Delays(Arc<Mutex<Vec<Option<Duration>>>>);

impl Delays {
    pub fn task(&self, number: u64, due: Instant) -> impl FnOnce() + Send + use<> {
        let (delays, task) = (Arc::clone(&self.0), task(number));
        move || {
            let delay = Instant::now().checked_duration_since(due);
            delays.lock().unwrap().push(delay);
            task();
        }
    }

    pub fn figure(&self) -> Figure {
        let delays = self.0.lock().unwrap();
        let nanos = delays
            .iter()
            .map(|delay| delay.expect("a task ran early").as_nanos() as f64);
        Figure::of_delays(&nanos.collect::<Vec<_>>())
    }
}
