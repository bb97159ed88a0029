//! The criterion suite: the queues alone, then the executors, cancellation and timers.

mod executors;
mod queues;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    queues::bench(&mut criterion);
    executors::bench(&mut criterion);
    criterion.final_summary();
}
