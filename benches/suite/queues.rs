//! The queues alone, against crossbeam-channel and the standard library's channels.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use workcrew::queue::{ArrayBlockingQueue, BlockingQueue, LinkedBlockingQueue, SynchronousQueue};

const CAPACITY: usize = 1024;

/// The threads on each side divide the items evenly.
#[derive(Clone, Copy)]
struct Traffic {
    producers: u64,
    consumers: u64,
    items: u64,
}

pub fn bench(criterion: &mut Criterion) {
    for (producers, consumers) in [(1, 1), (4, 1), (4, 4)] {
        let traffic = Traffic {
            producers,
            consumers,
            items: 100_000,
        };
        group(
            criterion,
            "unbounded",
            traffic,
            None,
            &[("linked", |traffic| {
                ours(&LinkedBlockingQueue::unbounded(), traffic)
            })],
        );
        group(
            criterion,
            "bounded",
            traffic,
            Some(CAPACITY),
            &[
                ("array", |traffic| {
                    ours(&ArrayBlockingQueue::new(CAPACITY).unwrap(), traffic)
                }),
                ("linked", |traffic| {
                    ours(&LinkedBlockingQueue::bounded(CAPACITY).unwrap(), traffic)
                }),
            ],
        );
        group(
            criterion,
            "hand-off",
            Traffic {
                items: 2_000,
                ..traffic
            },
            Some(0),
            &[("synchronous", |traffic| {
                ours(&SynchronousQueue::new(), traffic)
            })],
        );
    }
}

type Run = fn(Traffic) -> Duration;

/// Our `queues`, each under its name, beside the channels of the same capacity.
fn group(
    criterion: &mut Criterion,
    kind: &str,
    traffic: Traffic,
    capacity: Option<usize>,
    queues: &[(&str, Run)],
) {
    let Traffic {
        producers,
        consumers,
        items,
    } = traffic;
    let mut group = criterion.benchmark_group(format!("queue-{kind}-{producers}x{consumers}"));
    group
        .sampling_mode(SamplingMode::Flat)
        .throughput(Throughput::Elements(items));
    let mut add = |name: &str, run: &dyn Fn() -> Duration| {
        group.bench_function(name, |b| {
            b.iter_custom(|runs| (0..runs).map(|_| run()).sum())
        });
    };
    for (name, run) in queues {
        add(&format!("workcrew {name}"), &|| run(traffic));
    }
    add("crossbeam-channel", &|| crossbeam(capacity, traffic));
    if consumers == 1 {
        add("std mpsc", &|| std_mpsc(capacity, traffic));
    }
    group.finish();
}

fn ours(queue: &impl BlockingQueue<u64>, traffic: Traffic) -> Duration {
    let take = || queue.take().unwrap();
    transfer(
        traffic,
        |item| queue.put(item).unwrap(),
        vec![take; traffic.consumers as usize],
    )
}

fn crossbeam(capacity: Option<usize>, traffic: Traffic) -> Duration {
    let (sender, receiver) =
        capacity.map_or_else(crossbeam_channel::unbounded, crossbeam_channel::bounded);
    let take = || receiver.recv().unwrap();
    transfer(
        traffic,
        |item| sender.send(item).unwrap(),
        vec![take; traffic.consumers as usize],
    )
}

fn std_mpsc(capacity: Option<usize>, traffic: Traffic) -> Duration {
    let taker = |receiver: mpsc::Receiver<u64>| vec![move || receiver.recv().unwrap()];
    if let Some(capacity) = capacity {
        let (sender, receiver) = mpsc::sync_channel(capacity);
        transfer(traffic, |item| sender.send(item).unwrap(), taker(receiver))
    } else {
        let (sender, receiver) = mpsc::channel();
        transfer(traffic, |item| sender.send(item).unwrap(), taker(receiver))
    }
}

/// Times the passage of all the items, and checks by their sum that each arrived.
fn transfer(
    traffic: Traffic,
    put: impl Fn(u64) + Sync,
    takers: Vec<impl Fn() -> u64 + Send>,
) -> Duration {
    let Traffic {
        producers,
        consumers,
        items,
    } = traffic;
    let (put, ready) = (&put, &Barrier::new((producers + consumers) as usize));
    thread::scope(|scope| {
        let consumers: Vec<_> = takers
            .into_iter()
            .map(|take| {
                scope.spawn(move || {
                    ready.wait();
                    (0..items / consumers).map(|_| take()).sum::<u64>()
                })
            })
            .collect();
        let producers: Vec<_> = (0..producers)
            .map(|first| {
                scope.spawn(move || {
                    ready.wait();
                    let start = Instant::now();
                    (first..items).step_by(producers as usize).for_each(put);
                    start
                })
            })
            .collect();
        let start = producers
            .into_iter()
            .map(|producer| producer.join().unwrap())
            .min()
            .unwrap();
        let sum: u64 = consumers
            .into_iter()
            .map(|consumer| consumer.join().unwrap())
            .sum();
        assert_eq!(sum, items * (items - 1) / 2);
        start.elapsed()
    })
}
