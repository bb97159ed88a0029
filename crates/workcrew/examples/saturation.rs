//! Gives 100 blocking tasks to a pool of core 7, max 20 and queue 50, and shows where each one
//! went, under each rejection policy.
//!
//! ```text
//! cargo run --example saturation
//! ```

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use workcrew::policy::{Abort, Block, CallerRuns, Discard, DiscardOldest, RejectionPolicy};
use workcrew::queue::ArrayBlockingQueue;
use workcrew::{CancelToken, Job, ThreadPoolExecutor, prelude::*};

const TASKS: usize = 100;
/// A task blocks until all are submitted, but no longer than this, since some policies hold up
/// the submitter until a task ends.
const BLOCK_AT_MOST: Duration = Duration::from_millis(500);

fn main() -> Result<(), Box<dyn Error>> {
    saturate("Abort", Abort)?;
    saturate("Discard", Discard)?;
    saturate("DiscardOldest", DiscardOldest)?;
    saturate("CallerRuns", CallerRuns)?;
    saturate("Block", Block::forever())
}

fn saturate(name: &str, policy: impl RejectionPolicy<Job> + 'static) -> Result<(), Box<dyn Error>> {
    let pool = ThreadPoolExecutor::builder()
        .core_threads(7)
        .max_threads(20)
        .queue(ArrayBlockingQueue::new(50)?)
        .policy(policy)
        .build()?;
    let all_submitted = CancelToken::new();

    let mut submissions = Vec::new();
    for _ in 0..TASKS {
        let (before, start) = (pool.stats(), Instant::now());
        let all_submitted = all_submitted.clone();
        let submitted = pool.submit(move || {
            let _ = all_submitted.sleep(BLOCK_AT_MOST);
            thread::current().id()
        });
        let after = pool.stats();
        let arrival = if after.threads > before.threads {
            "started a thread"
        } else if after.rejected > before.rejected {
            "found the pool full"
        } else if after.discarded > before.discarded {
            "evicted the oldest"
        } else if start.elapsed() > BLOCK_AT_MOST / 2 {
            "waited for room"
        } else {
            "queued"
        };
        submissions.push((arrival, submitted));
    }
    all_submitted.cancel();

    let mut stories = Vec::new();
    for (arrival, submitted) in submissions {
        let ending = match submitted.map(|handle| handle.join()) {
            Ok(Ok(thread)) if thread == thread::current().id() => "ran on the caller".into(),
            Ok(Ok(_)) => "ran on a worker".into(),
            Ok(Err(error)) => error.to_string(),
            Err(rejected) => rejected.to_string(),
        };
        stories.push(format!("{arrival:<20} {ending}"));
    }

    println!("{name}");
    let mut first = 1;
    for alike in stories.chunk_by(PartialEq::eq) {
        let last = first + alike.len() - 1;
        let through = match alike {
            [_] => String::new(),
            _ => format!("-{last}"),
        };
        println!("  {first:>3}{through:<4}  {}", alike[0]);
        first = last + 1;
    }
    println!("  {}\n", pool.stats());
    Ok(())
}
