//! The workloads of decorators, continuations and time limits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use workcrew::prelude::*;
use workcrew::{CancelReason, CancelToken, Job, ThreadPoolBuilder, ThreadPoolExecutor};

use crate::case::Figure;
use crate::payload::{Payload, echo};
use crate::tally::{Tally, record};
use crate::workloads::{Delays, batches, flood};

/// Longer than any run.
const MINUTE: Duration = Duration::from_secs(60);

thread_local! {
    static REQUEST: Cell<u64> = const { Cell::new(0) };
}

/// A pool that copies a thread-local from the submitter to the worker, for the length of the task.
pub(crate) fn decorated(builder: ThreadPoolBuilder) -> ThreadPoolExecutor {
    let carry_request = |job: Job| {
        let request = REQUEST.get();
        job.around(move |body| {
            let outer = REQUEST.replace(request);
            body.run();
            REQUEST.set(outer);
        })
    };
    let pool = builder.decorate(carry_request).build().unwrap();
    REQUEST.set(7);
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let report = move || sender.send(REQUEST.get()).unwrap();
    pool.execute(report).unwrap();
    assert_eq!(receiver.recv(), Ok(7), "the decorator did not run");
    pool
}

/// Half as many chains as `tasks`, so that the pool runs as many stages as in a plain batch.
pub(crate) fn two_stages(pool: &ThreadPoolExecutor, size: u64, tasks: u64) -> Figure {
    let per_chain = batches(size / 2, tasks / 2, |number| {
        let (first, second) = (Payload::new(number), Payload::new(number));
        let handle = pool.submit(move || first.number()).unwrap();
        let handle = handle.then_on(pool.spawner(), move |value| {
            assert_eq!(second.record(), value);
            value
        });
        || handle.join().unwrap()
    });
    Figure::count(per_chain.typical / 2.0)
}

pub(crate) fn on_done(pool: &ThreadPoolExecutor, tasks: u64) -> Figure {
    flood(1, tasks, |number| {
        let payload = Payload::new(number);
        let handle = pool.submit(move || payload.number()).unwrap();
        handle.on_done(|result| record(result.unwrap()));
    })
}

pub(crate) fn time_limited(pool: &ThreadPoolExecutor, size: u64, tasks: u64) -> Figure {
    batches(size, tasks, |number| {
        let handle = pool.task().run_within(MINUTE).submit(echo(number)).unwrap();
        || handle.join().unwrap()
    })
}

pub(crate) fn time_out_lateness(pool: &ThreadPoolExecutor, tasks: u64) -> Figure {
    let delays = Delays::default();
    let tally = Tally::start();
    for number in 0..tasks {
        // The limits differ, so that a timer that rounds to ticks is met at every phase.
        let limit = Duration::from_micros(1_000 + 37 * number % 1_000);
        let note_delay = delays.task(number, Instant::now() + limit);
        let outrun = || {
            let token = CancelToken::current();
            token.sleep(MINUTE).unwrap_err();
            note_delay();
            token.reason()
        };
        let handle = pool.task().run_within(limit).submit(outrun).unwrap();
        let reason = handle.join().unwrap();
        assert!(matches!(reason, Some(CancelReason::TimedOut)));
    }
    tally.expect(tasks);
    delays.figure()
}
