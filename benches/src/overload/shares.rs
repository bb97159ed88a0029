//! Keys that share a total limit: what each gets, and what choosing between them costs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use workcrew::prelude::*;
use workcrew::{Executors, Lane};

use crate::markdown::{table, whole};
use crate::stats::quantile;

const THREADS: usize = 4;

/// A key that always has tasks waiting.
struct Tenant {
    task_millis: u64,
    weight: u32,
}

pub(super) fn share_table(second: Duration) -> Result<String> {
    let mixes: [&[(u64, u32)]; 3] = [
        &[(40, 1), (2, 1)],
        &[(40, 1), (2, 3)],
        &[(2, 1), (10, 2), (40, 5)],
    ];
    let row = |mix: &[(u64, u32)]| {
        let tenant = |&(task_millis, weight)| Tenant {
            task_millis,
            weight,
        };
        share_row(&Vec::from_iter(mix.iter().map(tenant)), second * 2)
    };
    let rows = mixes.into_iter().map(row).collect::<Result<Vec<_>>>()?;
    let caption =
        format!("Shares of {THREADS} threads between backlogged keys, beside a quiet key.");
    let head = [
        "Tasks, ms",
        "Weights",
        "Thread time, %",
        "Quiet key's median wait, ms",
        "Most starts ahead of it",
    ];
    Ok(table(&caption, &head, rows.into_iter()))
}

fn share_row(tenants: &[Tenant], length: Duration) -> Result<Vec<String>> {
    let pool = Executors::fixed(THREADS)?;
    let lanes = Lane::builder().limit(THREADS).total_limit(THREADS);
    let lanes = lanes.build_keyed(pool.spawner())?;
    let used: Arc<[AtomicU64]> = tenants.iter().map(|_| AtomicU64::new(0)).collect();
    let starts = Arc::new(AtomicU64::new(0));
    for (
        key,
        &Tenant {
            task_millis,
            weight,
        },
    ) in tenants.iter().enumerate()
    {
        lanes.set_weight(key, weight)?;
        let (used, starts) = (used.clone(), starts.clone());
        let task = move || {
            starts.fetch_add(1, Relaxed);
            let start = Instant::now();
            thread::sleep(Duration::from_millis(task_millis));
            used[key].fetch_add(start.elapsed().as_micros() as u64, Relaxed);
        };
        let enough = 2 * THREADS * length.as_millis() as usize / task_millis as usize;
        lanes
            .key(key)
            .execute_all(std::iter::repeat_n(task, enough + 1))?;
    }
    let (quiet, start) = (lanes.key(tenants.len()), Instant::now());
    let (mut waits, mut most_ahead) = (Vec::new(), 0);
    while waits.is_empty() || start.elapsed() < length {
        thread::sleep(Duration::from_millis(50));
        let (came, counter) = (Instant::now(), starts.clone());
        let task = quiet.submit(move || (came.elapsed(), counter.load(Relaxed)))?;
        let before = starts.load(Relaxed);
        let (wait, after) = task.join()?;
        waits.push(wait.as_secs_f64() * 1e3);
        most_ahead = most_ahead.max(after.saturating_sub(before));
    }
    let used = Vec::from_iter(used.iter().map(|micros| micros.load(Relaxed) as f64));
    pool.shutdown_now();
    let total: f64 = used.iter().sum();
    let each =
        |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..tenants.len()).map(cell)).join(" : ");
    Ok(vec![
        each(&|key| tenants[key].task_millis.to_string()),
        each(&|key| tenants[key].weight.to_string()),
        each(&|key| format!("{:.1}", 100.0 * used[key] / total)),
        format!("{:.1}", quantile(&waits, 0.5)),
        most_ahead.to_string(),
    ])
}

pub(super) fn cost_table(scale: f64) -> Result<String> {
    let tasks = (400_000.0 * scale).ceil() as usize;
    let row = |keys: usize| {
        Ok(vec![
            whole(keys as f64),
            whole(nanos_per_task(keys, tasks)?),
        ])
    };
    let rows = [10, 100, 1000, 10_000, 100_000].map(row);
    let rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
    let caption = "The cost of an empty task under a total limit, from its submission to its end.";
    Ok(table(
        caption,
        &["Busy keys", "CPU time, ns"],
        rows.into_iter(),
    ))
}

/// The thread is held until every key has its backlog.
fn nanos_per_task(keys: usize, tasks: usize) -> Result<f64> {
    let pool = Executors::fixed(1)?;
    let lanes = Lane::builder().total_limit(1).build_keyed(pool.spawner())?;
    let (submitted, start) = (Arc::new(Barrier::new(2)), ProcessTime::now());
    let barrier = submitted.clone();
    pool.execute(move || _ = barrier.wait())?;
    let accepted = (0..tasks).try_for_each(|task| lanes.key(task % keys).execute(|| ()));
    submitted.wait();
    accepted?;
    lanes.wait_idle(Duration::MAX);
    Ok(start.elapsed().as_nanos() as f64 / tasks as f64)
}
