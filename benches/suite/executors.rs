//! The rows of the comparison that measure elapsed time, beside the nearest peers.

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use workcrew_benches::{Case, Contender, Load, Shape, rows};

pub fn bench(criterion: &mut Criterion) {
    for row in rows() {
        let is_elapsed_time = !matches!(
            row.case.load,
            Load::Trickle | Load::StartDelay | Load::StartAfterBurst(_) | Load::Lateness
        );
        let needs_own_process = row.pinned || matches!(row.case.shape, Shape::Observed(_));
        if needs_own_process || !is_elapsed_time {
            continue;
        }
        let mut group = criterion.benchmark_group(row.key);
        group.sampling_mode(SamplingMode::Flat);
        add(&mut group, "workcrew", Contender::Workcrew, row.case);
        if let Some(baseline) = row.baseline {
            add(&mut group, "baseline", Contender::Workcrew, baseline.case);
        } else {
            for &peer in nearest_peers(row.case.shape) {
                if row.peers.contains(&peer) {
                    add(&mut group, &peer.name(), peer, row.case);
                }
            }
        }
        group.finish();
    }
}

fn nearest_peers(shape: Shape) -> &'static [Contender] {
    match shape {
        Shape::Fixed => &[Contender::Threadpool, Contender::Channel],
        Shape::Bounded(..) => &[Contender::Channel],
        Shape::Cached => &[Contender::Tokio],
        Shape::Stealing => &[Contender::Rayon],
        Shape::Scheduled => &[Contender::ScheduledThreadPool, Contender::Tokio],
        _ => &[],
    }
}

/// An iteration is one whole run, less the building and dropping of its pool.
fn add(group: &mut BenchmarkGroup<WallTime>, name: &str, contender: Contender, case: Case) {
    let run = || Duration::from_secs_f64(contender.measure(case).typical * case.tasks as f64 / 1e9);
    group.throughput(Throughput::Elements(case.tasks));
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|runs| (0..runs).map(|_| run()).sum())
    });
}
