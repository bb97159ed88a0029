//! A heartbeat that survives a panic, a connection that retries with back-off, and a clean stop.
//!
//! ```text
//! cargo run --example heartbeat
//! ```

use std::error::Error;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use workcrew::{PeriodicPanic, ScheduledExecutor, ScheduledSpawner, prelude::*};

const BEAT: Duration = Duration::from_millis(100);
const FIRST_BACK_OFF: Duration = Duration::from_millis(40);

/// Stands for a server that needs a while to come up.
fn try_to_connect(attempt: u32) -> Result<(), &'static str> {
    if attempt < 5 { Err("refused") } else { Ok(()) }
}

/// Tries once, and on failure schedules itself again. No thread sleeps in between.
fn connect(spawner: ScheduledSpawner, attempt: u32, connected: Sender<u32>) {
    let Err(error) = try_to_connect(attempt) else {
        let _ = connected.send(attempt);
        return;
    };
    let back_off = FIRST_BACK_OFF * 2u32.pow(attempt - 1);
    println!("attempt {attempt} {error}; again in {back_off:?}");
    let next = spawner.clone();
    if let Err(refused) = spawner.schedule(back_off, move || connect(next, attempt + 1, connected))
    {
        println!("giving up: {refused}");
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

    let (connected, news) = mpsc::channel();
    let spawner = scheduler.spawner();
    scheduler.execute(|| connect(spawner, 1, connected))?;
    println!("connected at attempt {}", news.recv()?);

    // This ends the series, and waits for a beat that is under way.
    scheduler.close();
    println!("the heartbeat ended: {:?}", heartbeat.join());
    println!("{}", scheduler.stats());
    Ok(())
}
