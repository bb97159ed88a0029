use std::time::Duration;

use super::simulation::{Limit, Load, MAX, Simulation};
use super::{Controller, Sample, Usage};

const SEEDS: u64 = 4;

/// Computation, mostly sleep, a mix, a server with few connections, and one that overloads.
fn five_loads(cpus: usize, task: f64) -> [Load; 5] {
    [
        Load::backlog(task, Limit::Shared(cpus)),
        Load::backlog(task * 5.0, Limit::Shared(100 + 2 * cpus)),
        Load::backlog(task * 2.0, Limit::Gradual(8 + cpus)),
        Load::backlog(task * 2.0, Limit::Shared(24)),
        Load::backlog(task * 2.0, Limit::Overload(12)),
    ]
}

fn pool_seen_as(usage: Usage, cpus: usize, seed: u64) -> Simulation {
    let mut pool = Simulation::new(cpus, seed);
    pool.usage = usage;
    pool
}

/// Runs the loads in turn. From `settle` seconds after each change, the mean over the seeds must
/// reach `share` of the best fixed size's throughput, on at most twice its threads.
#[track_caller]
fn assert_follows(loads: &[Load], settle: f64, share: f64, pool: impl Fn(u64) -> Simulation) {
    let mut pools: Vec<_> = (0..SEEDS).map(pool).collect();
    for &load in loads {
        let best = load.best_threads();
        let best_speed = load.speed(best).max(load.speed(MAX));
        let (mut speed, mut threads) = (0.0, 0.0);
        for pool in &mut pools {
            pool.run(load, settle);
            let report = pool.run(load, settle * 2.0 / 3.0);
            speed += report.speed / best_speed / SEEDS as f64;
            threads += report.threads / best as f64 / SEEDS as f64;
        }
        assert!(
            speed >= share && threads <= 2.0,
            "{speed:.2} of the best throughput on {threads:.2} times its threads, for {load:?}"
        );
    }
}

#[test]
fn it_follows_five_loads_within_three_seconds() {
    for (cpus, task) in [(2, 10e-6), (2, 1e-3), (8, 1e-3), (128, 1e-3)] {
        assert_follows(&five_loads(cpus, task), 3.0, 0.9, |seed| {
            Simulation::new(cpus, seed)
        });
    }
}

#[test]
fn a_very_noisy_machine_costs_a_little_throughput() {
    assert_follows(&five_loads(2, 1e-3), 3.0, 0.8, |seed| {
        let mut pool = Simulation::new(2, seed);
        (pool.noise, pool.swing) = (0.3, 1.5);
        pool
    });
}

/// The server that overloads is left out: when tasks were already long, it looks like a stall.
#[test]
fn long_tasks_take_longer_in_proportion() {
    for (cpus, task) in [(2, 0.1), (8, 10.0)] {
        let loads = &five_loads(cpus, task)[..4];
        assert_follows(loads, task * 600.0, 0.9, |seed| Simulation::new(cpus, seed));
    }
}

#[test]
fn long_tasks_that_are_seen_to_compute_get_few_threads() {
    for (cpus, task, most) in [(2, 1.0, 2), (2, 4.0, 2), (8, 1.0, 8), (2, 10.0, 10)] {
        let load = Load::backlog(task, Limit::Shared(cpus));
        let pool = |seed| pool_seen_as(Usage::Computing, cpus, seed);
        for seed in 0..SEEDS {
            let report = pool(seed).run(load, task * 100.0);
            assert!(report.peak_threads <= most, "{report:?} for {load:?}");
        }
        assert_follows(&[load], task * 600.0, 0.9, pool);
    }
}

/// Tasks of nearly one length that sleep, and arrive fast enough to keep 100 threads busy.
fn rush(task: f64, spread: f64) -> Load {
    Load {
        arrivals: Some(100.0 / task),
        spread,
        ..Load::backlog(task, Limit::Shared(MAX))
    }
}

fn pool_of_sleepers(cpus: usize, seed: u64) -> Simulation {
    let mut pool = pool_seen_as(Usage::Blocked, cpus, seed);
    (pool.max, pool.noise) = (200, 0.0);
    pool
}

#[test]
fn no_task_waits_three_seconds_in_a_rush_from_cold() {
    for cpus in [1, 2, 8, 64] {
        for (seed, spread) in (0..).zip([0.0, 0.05, 0.05, 0.5]) {
            let report = pool_of_sleepers(cpus, seed).run(rush(1.0, spread), 12.0);
            assert!(report.longest_wait < 2.6, "{report:?} on {cpus} CPUs");
        }
    }
}

#[test]
fn tasks_of_one_length_keep_the_threads_that_they_need() {
    for task in [1e-3, 0.01, 0.1, 0.3, 0.5, 1.0, 3.0, 10.0] {
        for (seed, spread) in (0..).zip([0.0, 0.01, 0.05, 0.05]) {
            let (mut pool, load) = (pool_of_sleepers(2, seed), rush(task, spread));
            pool.run(load, 3.0 + task * 30.0);
            let report = pool.run(load, 3.0 + task * 60.0);
            assert!(
                report.threads > 98.0 && report.longest_wait < task.max(0.1),
                "{report:?} for {load:?}"
            );
        }
    }
}

#[test]
fn a_backlog_of_tasks_of_one_length_is_followed() {
    for task in [1e-3, 0.01, 0.1, 1.0, 10.0] {
        for knee in [24, 100] {
            let load = Load {
                spread: 0.05,
                ..Load::backlog(task, Limit::Shared(knee))
            };
            let pool = |seed| pool_seen_as(Usage::Blocked, 2, seed);
            assert_follows(&[load], 3.0 + task * 200.0, 0.9, pool);
        }
    }
}

#[test]
fn a_backlog_that_max_cannot_clear_keeps_the_pool_near_max() {
    for task in [0.1, 1.0, 10.0] {
        for seed in 0..SEEDS {
            let mut pool = pool_of_sleepers(2, seed);
            let load = Load {
                arrivals: None,
                ..rush(task, 0.05)
            };
            pool.run(load, task * 20.0);
            let report = pool.run(load, task * 100.0);
            assert!(report.threads > 180.0, "{report:?} for {load:?}");
        }
    }
}

#[test]
fn it_follows_loads_that_are_seen_to_block() {
    let pool = |cpus| move |seed| pool_seen_as(Usage::Blocked, cpus, seed);
    assert_follows(&five_loads(2, 1e-3)[1..], 3.0, 0.9, pool(2));
    assert_follows(&five_loads(2, 0.1)[1..4], 60.0, 0.9, pool(2));
    assert_follows(&five_loads(8, 10.0)[1..4], 6000.0, 0.9, pool(8));
}

#[test]
fn tasks_that_are_seen_to_block_on_each_other_start_at_a_steady_pace() {
    for (tasks, seconds) in [(40, 2.9), (100, 5.0), (200, 9.0)] {
        let load = Load::backlog(100.0, Limit::Barrier(tasks));
        let report = pool_seen_as(Usage::Blocked, 2, 0).run(load, seconds);
        assert!(report.peak_threads >= tasks, "{report:?}");
    }
}

#[test]
fn tasks_that_spin_for_each_other_end() {
    let load = Load::backlog(1e-3, Limit::Barrier(40));
    assert!(pool_seen_as(Usage::Computing, 2, 0).run(load, 300.0).ended > 0);
}

#[test]
fn it_finds_spare_capacity_that_throughput_gave_no_sign_of() {
    let loads = [10, 40].map(|connections| Load::backlog(5e-3, Limit::Shared(connections)));
    assert_follows(&loads, 3.0, 0.9, |seed| Simulation::new(2, seed));
}

#[test]
fn forty_tasks_that_wait_for_each_other_start_within_three_seconds() {
    let barrier = Load {
        clients: 40,
        ..Load::backlog(100.0, Limit::Barrier(40))
    };
    for cpus in [1, 2, 8, 128] {
        for busy_before in [0.0, 2.0] {
            let mut pool = Simulation::new(cpus, 0);
            pool.run(Load::backlog(1e-3, Limit::Shared(1)), busy_before);
            assert_eq!(pool.run(barrier, 2.9).peak_threads, 40, "{cpus} CPUs");
        }
    }
}

#[test]
fn any_number_of_tasks_up_to_max_that_wait_for_each_other_end() {
    let load = Load::backlog(1e-3, Limit::Barrier(MAX));
    assert!(Simulation::new(2, 0).run(load, 2400.0).ended > 0);
}

#[test]
fn a_light_load_after_a_heavy_one_lowers_the_limit() {
    let heavy = Load::backlog(0.01, Limit::Shared(200));
    let mut pool = Simulation::new(2, 0);
    pool.run(heavy, 3.0);
    assert!(pool.limit > 100);
    pool.run(
        Load {
            clients: 6,
            ..heavy
        },
        3.0,
    );
    assert!((6..=12).contains(&pool.limit), "{}", pool.limit);
}

#[test]
fn a_light_load_gets_a_thread_for_each_task() {
    let load = Load {
        clients: 10,
        ..Load::backlog(0.01, Limit::Shared(200))
    };
    let mut pool = Simulation::new(2, 0);
    pool.run(load, 1.0);
    assert!(pool.run(load, 5.0).speed > 9.9);
    assert!(pool.limit <= 20, "{}", pool.limit);
}

#[test]
fn a_busy_neighbour_does_not_drive_it_to_max() {
    for (cpus, threads) in [(2, 2), (2, 8), (8, 8)] {
        for seed in 0..SEEDS {
            let load = Load::backlog(1e-3, Limit::Neighbour { cpus, threads });
            let report = Simulation::new(cpus, seed).run(load, 15.0);
            assert!(report.threads < 4.0 * threads as f64, "{report:?}");
            assert!(report.peak_threads < MAX / 8, "{report:?}");
        }
    }
}

#[test]
fn it_goes_to_min_or_max_when_the_best_size_is_beyond_them() {
    for (knee, expected) in [(2, 10.0), (500, 20.0)] {
        let mut pool = Simulation::new(16, 0);
        (pool.min, pool.max) = (10, 20);
        let load = Load::backlog(5e-3, Limit::Shared(knee));
        pool.run(load, 3.0);
        let threads = pool.run(load, 5.0).threads;
        assert!((threads - expected).abs() < 2.0, "{threads} for {load:?}");
    }
}

#[test]
fn a_suspended_process_is_not_stalled() {
    let decision = Controller::new(2).step(Sample {
        elapsed: Duration::from_secs(3600),
        ended: 0,
        queued: 100,
        threads: 2,
        active: 2,
        usage: Usage::Blocked,
        min: 1,
        max: MAX,
    });
    assert_eq!(decision.threads, 2);
}

#[test]
fn any_samples_give_a_limit_between_min_and_max() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut controller = Controller::new(0);
    for _ in 0..5000 {
        let max = rng.usize(1..=crate::MAX_THREADS) >> rng.u32(..20) | 1;
        let threads = rng.usize(..=controller.threads() + 1);
        let sample = Sample {
            elapsed: Duration::from_nanos(rng.u64(..1 << 40) >> rng.u32(..48)),
            ended: rng.u64(..1 << 32) >> rng.u32(..40),
            queued: rng.usize(..50),
            threads,
            active: rng.usize(..=threads),
            usage: [Usage::Blocked, Usage::Computing, Usage::Unknown][rng.usize(..3)],
            min: rng.usize(..=max.min(4)),
            max,
        };
        let decision = controller.step(sample);
        assert!(
            (sample.min.max(1)..=max).contains(&decision.threads),
            "{sample:?}"
        );
        assert!(!decision.next_sample.is_zero());
    }
}
