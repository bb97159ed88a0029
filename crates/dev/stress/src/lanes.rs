//! A round that loads nested and keyed lanes, with continuations, tokens and wrappers on top.
//!
//! Each submitter has keys of its own, so the order within a key is known.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use workcrew::prelude::*;
use workcrew::queue::LinkedBlockingQueue;
use workcrew::{
    CancelToken, ConfigError, Executor, Executors, Job, KeyedLanes, Lane, ManagedExecutor, Stats,
    TaskError, TaskHandle, ThreadPoolExecutor, WorkerLocal,
};

use crate::ledger::Count;
use crate::plan::{Policy, pick, spread};
use crate::task::panic_one_in;
use crate::totals::Tally;
use crate::watchdog::{poll_until, watch};

const TIME_LIMIT: Duration = Duration::from_millis(30);
const KEYS_PER_SUBMITTER: usize = 4;

/// What the tasks of a round saw, kept apart from the executors' own statistics.
#[derive(Debug, Default)]
struct Record {
    limit: usize,
    running: AtomicUsize,
    keys: Vec<Key>,
    made: Count,
    dropped: Count,
    started: Count,
    returned: Count,
    started_on_keys: Count,
}

#[derive(Debug, Default)]
struct Key {
    running: AtomicUsize,
    submitted: AtomicU64,
    last_started: AtomicU64,
}

/// What a task's closure captures.
struct Work(Arc<Record>);

impl Work {
    fn new(record: &Arc<Record>) -> Self {
        record.made.add();
        Self(Arc::clone(record))
    }

    fn run(self) {
        self.run_with(|_| ());
    }

    fn run_with(self, body: impl FnOnce(&Record)) {
        let record = &*self.0;
        record.started.add();
        let others = record.running.fetch_add(1, Relaxed);
        assert!(others < record.limit, "past the outer lane's limit");
        body(record);
        record.running.fetch_sub(1, Relaxed);
        panic_one_in(300);
        record.returned.add();
    }

    fn run_in_order(self, key: usize, number: u64) {
        self.run_with(|record| {
            let key = &record.keys[key];
            record.started_on_keys.add();
            assert_eq!(key.running.fetch_add(1, Relaxed), 0, "a key ran twice");
            let last = key.last_started.swap(number, Relaxed);
            assert!(last < number, "task {number} of a key ran after {last}");
            key.running.fetch_sub(1, Relaxed);
        });
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.dropped.add();
    }
}

/// Keyed lanes over a lane with a limit, over a pool.
struct Layers {
    pool: Box<dyn ManagedExecutor>,
    outer: Lane,
    keyed: KeyedLanes<usize>,
    record: Arc<Record>,
    root: CancelToken,
    local: WorkerLocal<u64, Infallible>,
}

/// Runs a round, and fails the process if anything is amiss.
pub fn run(seed: u64) -> Tally {
    let what = format!("the round of lanes `--seed {seed} --repeat`");
    let rng = &mut Rng::with_seed(seed);
    let submitters = spread(rng, 8);
    let layers = Arc::new(Layers::build(submitters, rng).expect("valid settings"));
    let watched = Arc::downgrade(&layers);
    watch(&what, move || {
        let state = |it: Arc<Layers>| [it.pool.dump(), it.outer.dump(), it.keyed.dump()];
        format!("{:#?}", watched.upgrade().map(state))
    });
    let deadline = Instant::now() + TIME_LIMIT;
    thread::scope(|threads| {
        let start = |submitter| {
            let (layers, mut rng) = (&layers, rng.fork());
            threads.spawn(move || {
                while Instant::now() < deadline {
                    layers.act(submitter, &mut rng);
                }
            })
        };
        let submitters: Vec<_> = (0..submitters).map(start).collect();
        thread::sleep(TIME_LIMIT.mul_f64(rng.f64().sqrt()));
        layers.interrupt(rng);
        submitters.into_iter().for_each(|one| one.join().unwrap());
    });
    layers.finish()
}

impl Layers {
    fn build(submitters: usize, rng: &mut Rng) -> Result<Self, ConfigError> {
        fn split<P: ManagedExecutor + 'static, S: Executor + 'static>(
            pool: P,
            spawner: fn(&P) -> S,
        ) -> (Box<dyn Executor>, Box<dyn ManagedExecutor>) {
            (Box::new(spawner(&pool)), Box::new(pool))
        }
        let (threads, limit) = (spread(rng, 8), spread(rng, 64));
        let (spawner, pool) = match rng.u8(..5) {
            0 => split(Executors::adaptive(threads)?, |it| it.spawner()),
            1 => split(Executors::work_stealing(threads)?, |it| it.spawner()),
            2 => split(Executors::scheduled(threads)?, |it| it.spawner()),
            _ => {
                let builder = ThreadPoolExecutor::builder()
                    .core_threads(threads)
                    .queue(LinkedBlockingQueue::bounded(spread(rng, 64))?)
                    .policy(pick(rng, &[Policy::Abort, Policy::DiscardOldest]))
                    .on_stall(Duration::from_millis(1), |dump| drop(dump.to_string()));
                split(builder.build()?, |it| it.spawner())
            }
        };
        let mut outer = Lane::builder().limit(limit);
        if rng.u8(..4) == 0 {
            outer = outer.decorate(|job| job.around(|body| body.run()));
        }
        let outer = outer.build(spawner)?;
        let policies = [Policy::Abort, Policy::DiscardOldest, Policy::BlockBriefly];
        let keyed = Lane::builder().capacity(spread(rng, 4096));
        let keyed = keyed.policy(pick(rng, &policies));
        let keys = (0..submitters * KEYS_PER_SUBMITTER).map(|_| Key::default());
        Ok(Self {
            pool,
            keyed: keyed.build_keyed(outer.clone())?,
            outer,
            record: Arc::new(Record {
                limit,
                keys: keys.collect(),
                ..Record::default()
            }),
            root: CancelToken::new(),
            local: WorkerLocal::new(|| Ok(0)),
        })
    }

    fn act(&self, submitter: usize, rng: &mut Rng) {
        match rng.u8(..8) {
            0 => self.chain(rng),
            1 => self.cancel_through_a_token(rng),
            2 => self.fail_fast(rng),
            _ => self.load_keys(submitter, rng),
        }
    }

    fn load_keys(&self, submitter: usize, rng: &mut Rng) {
        let mut handles = Vec::new();
        for _ in 0..spread(rng, 512) {
            let key = submitter * KEYS_PER_SUBMITTER + rng.usize(..KEYS_PER_SUBMITTER);
            let number = self.record.keys[key].submitted.fetch_add(1, Relaxed) + 1;
            let work = Work::new(&self.record);
            let (job, handle) = Job::with_handle(move || work.run_in_order(key, number));
            if self.keyed.key(key).execute_job(job).is_err() {
                break;
            }
            match rng.u8(..32) {
                0 => _ = handle.cancel(),
                1 => handles.push(handle),
                _ => {}
            }
        }
        drop(TaskHandle::all(handles).join());
    }

    fn chain(&self, rng: &mut Rng) {
        let (promise, mut last) = TaskHandle::promise();
        let stages = spread(rng, 32);
        for _ in 0..stages {
            let work = Work::new(&self.record);
            last = last.then_on(self.outer.clone(), |count: usize| {
                work.run();
                count + 1
            });
        }
        let (finished, result) = TaskHandle::promise();
        let canceller = last.canceller();
        last.on_done(|count| finished.complete(count));
        promise.complete(Ok(0));
        if rng.u8(..4) == 0 {
            canceller.cancel();
        }
        match result.join() {
            Ok(count) => assert_eq!(count, stages),
            Err(error) => assert!(!matches!(error, TaskError::Expired | TaskError::Deadlock)),
        }
    }

    /// A signal that is lost leaves the task asleep for ever.
    fn cancel_through_a_token(&self, rng: &mut Rng) {
        let (work, token) = (Work::new(&self.record), self.root.child());
        let (local, is_timed) = (self.local.clone(), rng.bool());
        let limit = is_timed.then_some(Duration::from_micros(20));
        let task = self.outer.task().name("sleeper").token(&token);
        let sleeper = task
            .run_within(limit.unwrap_or(Duration::MAX))
            .submit(move || {
                work.run_with(|_| {
                    let Ok(()) = local.with(|uses| *uses += 1);
                    let _guard = CancelToken::current().on_cancel_guard(thread::yield_now);
                    assert!(CancelToken::current().sleep(Duration::MAX).is_err());
                });
            });
        if !is_timed {
            thread::yield_now();
            token.cancel();
        }
        drop(sleeper.map(TaskHandle::join));
    }

    fn fail_fast(&self, rng: &mut Rng) {
        let (tasks, ran) = (spread(rng, 32), &Count::default());
        let failing = rng.usize(..2 * tasks);
        let closures = (0..tasks).map(|index| {
            let work = Work::new(&self.record);
            move || {
                work.run_with(|_| ran.add());
                if index == failing { Err(()) } else { Ok(index) }
            }
        });
        if let Ok(values) = self.outer.try_invoke_all(closures) {
            assert!(failing >= tasks && values.into_iter().eq(0..tasks));
            assert_eq!(ran.get(), tasks as u64);
        }
    }

    fn interrupt(&self, rng: &mut Rng) {
        match rng.u8(..10) {
            0 => self.pool.shutdown(),
            1 => drop(self.pool.shutdown_now()),
            2 => drop(self.pool.drain(Duration::from_millis(1))),
            3 => drop(self.outer.shutdown_now()),
            4 => drop(self.keyed.drain(Duration::MAX)),
            5 => self.root.cancel(),
            _ => assert!(self.outer.dump().running.len() <= self.record.limit),
        }
    }

    fn finish(&self) -> Tally {
        let record = &self.record;
        self.pool.close();
        // The timer's helper may still be dropping a job that it took from a lane.
        poll_until(|| record.dropped.get() == record.made.get());
        let (pool, keyed) = (self.pool.stats(), self.keyed.stats());
        let (started, returned) = (record.started.get(), record.returned.get());
        assert_accounts_for(&keyed, record.started_on_keys.get());
        assert_accounts_for(&self.outer.stats(), started);
        assert_accounts_for(&pool, started);
        assert_eq!(pool.completed, returned);
        Tally {
            rounds: 1,
            tasks: record.made.get(),
            returned,
            panicked: started - returned,
            refused: keyed.rejected,
            cancelled: keyed.cancelled,
            discarded: keyed.discarded,
            ..Tally::default()
        }
    }
}

#[track_caller]
fn assert_accounts_for(stats: &Stats, started: u64) {
    let unrun = stats.cancelled + stats.discarded + stats.expired;
    assert_eq!((stats.active, stats.queued), (0, 0), "{stats:?}");
    assert_eq!(stats.completed + stats.panicked, started, "{stats:?}");
    assert_eq!(stats.accepted, started + unrun, "{stats:?}");
}
