//! Tenants share four threads by weight, however long their tasks are and however many they send.
//! The same load is then run on the bare pool, where the slow tasks take nearly everything.
//!
//! ```text
//! cargo run --example tenants
//! ```

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use workcrew::{Executor, Executors, Lane, ThreadPoolExecutor, prelude::*};

const THREADS: usize = 4;
const RUN: Duration = Duration::from_secs(2);

struct Tenant {
    name: &'static str,
    weight: u32,
    task: Duration,
}

#[rustfmt::skip]
const BUSY: [Tenant; 3] = [
    Tenant { name: "batch", weight: 1, task: Duration::from_millis(40) },
    Tenant { name: "free", weight: 1, task: Duration::from_millis(2) },
    Tenant { name: "paying", weight: 2, task: Duration::from_millis(2) },
];

fn main() -> Result<(), Box<dyn Error>> {
    let pool = Executors::fixed(THREADS)?;
    let tenants = Lane::builder()
        .total_limit(THREADS)
        // A tenant that is alone may have all the threads.
        .limit(THREADS)
        .build_keyed(pool.spawner())?;
    for tenant in &BUSY {
        tenants.set_weight(tenant.name, tenant.weight)?;
    }
    println!("with a lane for each tenant");
    overload(&pool, |name| tenants.key(name))?;

    let pool = Executors::fixed(THREADS)?;
    println!("first come, first served");
    overload(&pool, |_| pool.spawner())
}

/// Gives every busy tenant more work than the pool can do, and prints what each has got.
fn overload<E: Executor>(
    pool: &ThreadPoolExecutor,
    executor_of: impl Fn(&'static str) -> E,
) -> Result<(), Box<dyn Error>> {
    let used = Arc::new(Mutex::new([Duration::ZERO; BUSY.len()]));
    for _ in 0..5_000 {
        for (index, Tenant { name, task, .. }) in BUSY.into_iter().enumerate() {
            let used = used.clone();
            executor_of(name).execute(move || {
                let start = Instant::now();
                thread::sleep(task);
                used.lock().unwrap()[index] += start.elapsed();
            })?;
        }
    }
    thread::sleep(RUN / 2);
    let sent = Instant::now();
    let quiet = executor_of("quiet").submit(move || sent.elapsed())?;
    thread::sleep(RUN / 2);
    drop(pool.shutdown_now());
    pool.close();

    let used = used.lock().unwrap();
    for (Tenant { name, weight, task }, time) in BUSY.into_iter().zip(*used) {
        let share = 100.0 * time.div_duration_f64(used.iter().sum());
        println!("  {name:6}  weight {weight}, tasks of {task:4?}: {share:2.0}% of thread time");
    }
    match quiet.join() {
        Ok(wait) => println!("  a quiet tenant's one task waited {wait:.1?}"),
        Err(_) => println!("  a quiet tenant's one task never started"),
    }
    Ok(())
}
