//! The pool's settings: the defaults, and a TOML file that overrides them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use workcrew::{PoolConfig, ThreadPoolBuilder, ThreadPoolExecutor, queue::LinkedBlockingQueue};

/// The requests that may wait for a thread. More would only wait longer.
const QUEUE_CAPACITY: usize = 32;
/// A task that runs for this long is logged.
const STALL: Duration = Duration::from_secs(1);

pub fn defaults(log: impl Fn(String) + Send + Sync + 'static) -> Result<ThreadPoolBuilder> {
    Ok(ThreadPoolExecutor::builder()
        .name("service")
        // Unlike an array queue, a linked one can be given another capacity by a reload.
        .queue(LinkedBlockingQueue::bounded(QUEUE_CAPACITY)?)
        .on_stall(STALL, move |dump| log(format!("stalled: {dump}"))))
}

pub fn load(defaults: ThreadPoolBuilder, file: &Path) -> Result<ThreadPoolExecutor> {
    let pool = read(file).and_then(|config| Ok(defaults.config(&config).build()?));
    pool.with_context(|| format!("cannot use {}", file.display()))
}

fn read(file: &Path) -> Result<PoolConfig> {
    Ok(toml::from_str(&std::fs::read_to_string(file)?)?)
}

/// Listens from now on for SIGHUP, and applies all of `file` or none of it at each one.
#[cfg(unix)]
pub fn reload_on_hangup(
    pool: std::sync::Arc<ThreadPoolExecutor>,
    file: std::path::PathBuf,
    log: impl Fn(String) + Send + 'static,
) -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // The pool does not read the file, because a reload may be what a stuck pool needs.
            let config = tokio::task::block_in_place(|| read(&file));
            let file = file.display();
            match config.and_then(|config| Ok(pool.reconfigure(&config)?)) {
                Ok(()) => log(format!("reloaded {file}: {}", pool.stats())),
                Err(error) => log(format!("cannot use {file}, so nothing changed: {error:#}")),
            }
        }
    });
    Ok(())
}
