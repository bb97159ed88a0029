//! The workloads of continuations and time limits.

use std::time::Duration;

use workcrew::ThreadPoolExecutor;
use workcrew::prelude::*;

use crate::case::Figure;
use crate::payload::{Payload, echo};
use crate::workloads::batches;

/// Longer than any run.
const MINUTE: Duration = Duration::from_secs(60);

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
    Figure {
        typical: per_chain.typical / 2.0,
        ..per_chain
    }
}

pub(crate) fn time_limited(pool: &ThreadPoolExecutor, size: u64, tasks: u64) -> Figure {
    batches(size, tasks, |number| {
        let handle = pool.task().run_within(MINUTE).submit(echo(number)).unwrap();
        || handle.join().unwrap()
    })
}
