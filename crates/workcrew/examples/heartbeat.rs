//! A heartbeat that survives a panic, a connection that retries with back-off, and a clean stop.
//!
//! ```text
//! cargo run --example heartbeat
//! ```

use std::error::Error;
use std::time::Duration;

use workcrew::{PeriodicPanic, ScheduledExecutor, prelude::*};

const BEAT: Duration = Duration::from_millis(100);

/// Stands for a server that needs a while to come up.
fn try_to_connect(attempt: u32) -> Result<u32, &'static str> {
    println!("attempt {attempt}");
    if attempt < 5 {
        Err("refused")
    } else {
        Ok(attempt)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // The scheduler's own hook reports panics instead.
    std::panic::set_hook(Box::new(|_| ()));
    let scheduler = ScheduledExecutor::builder()
        .threads(2)
        .periodic_panic(PeriodicPanic::Continue)
        .on_panic(|panic| println!("a task panicked: {}", panic.message().unwrap_or("?")))
        .build()?;

    let mut beats = 0;
    let heartbeat = scheduler.schedule_at_fixed_rate(Duration::ZERO, BEAT, move || {
        beats += 1;
        assert!(beats != 3, "skipped a beat");
        println!("beat {beats}");
    })?;

    // No thread sleeps between the attempts.
    let (back_off, mut attempt) = ([40, 80, 160, 320, 640].map(Duration::from_millis), 0);
    let connecting = scheduler.task().submit_retrying(back_off, move || {
        attempt += 1;
        try_to_connect(attempt)
    })?;
    println!("connected at attempt {}", connecting.join()??);

    // This ends the series, and waits for a beat that is under way.
    scheduler.close();
    println!("the heartbeat ended: {:?}", heartbeat.join());
    println!("{}", scheduler.stats());
    Ok(())
}
