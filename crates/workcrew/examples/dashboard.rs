//! A page that needs 100 slow queries. Its pool has no threads until the page is asked for, and
//! none again once it has been idle for a while.
//!
//! ```text
//! cargo run --example dashboard
//! ```

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use workcrew::{TaskError, ThreadPoolExecutor, prelude::*};

const QUERIES: u32 = 100;
const KEEP_ALIVE: Duration = Duration::from_millis(500);

static POOL: LazyLock<ThreadPoolExecutor> = LazyLock::new(|| {
    ThreadPoolExecutor::builder()
        .name("query")
        .core_threads(10)
        .keep_alive(KEEP_ALIVE)
        .allow_core_timeout(true)
        .build()
        .expect("the settings are valid")
});

/// Stands for a round trip to a database, and says how long it took.
fn slow_query() -> Duration {
    let start = Instant::now();
    thread::sleep(Duration::from_millis(50));
    start.elapsed()
}

fn main() -> Result<(), TaskError> {
    println!("before the first query: {} threads", POOL.stats().threads);

    let start = Instant::now();
    let answers = POOL.invoke_all((0..QUERIES).map(|_| slow_query));
    let elapsed = start.elapsed();
    let serial: Duration = answers.into_iter().sum::<Result<_, _>>()?;
    let speed_up = serial.div_duration_f64(elapsed);
    println!("{QUERIES} queries took {elapsed:.2?}, against {serial:.2?} in a row: {speed_up:.1}x");

    let idle = Instant::now();
    loop {
        let threads = POOL.stats().threads;
        println!(
            "idle for {:>3} ms: {threads} threads",
            idle.elapsed().as_millis()
        );
        if threads == 0 {
            return Ok(());
        }
        thread::sleep(KEEP_ALIVE * 2 / 5);
    }
}
