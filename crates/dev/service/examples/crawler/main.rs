//! A polite crawler: a limit and a rate for each host, retries with back-off, and Ctrl-C to abort.
//! It crawls a small, unreliable site that it serves itself on loopback.
//!
//! ```sh
//! cargo run --release -p workcrew-service --example crawler
//! ```

use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressBar;
use workcrew::{Executors, ThreadPoolExecutor, prelude::*};

use crawl::Crawler;

mod crawl;
mod site;
#[cfg(test)]
mod tests;

/// The status that shells give a program ended by Ctrl-C.
const ABORTED: u8 = 130;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let home = site::start(|_| ()).await?;
    let pool = Executors::fixed(8)?;
    let crawler = Crawler::new(pool.spawner(), ProgressBar::new(0))?;
    crawler.visit(home);
    let status = run(&pool, tokio::signal::ctrl_c()).await?;
    println!("{}", crawler.finish());
    Ok(status)
}

/// Waits for the crawl to end, or for `abort`, and stops the pool.
async fn run(
    pool: &ThreadPoolExecutor,
    abort: impl Future<Output = std::io::Result<()>>,
) -> Result<ExitCode> {
    // The pool is not idle while a page waits for its host's turn, its rate or a retry.
    let status = tokio::select! {
        () = pool.idle() => ExitCode::SUCCESS,
        signal = abort => signal.map(|()| ExitCode::from(ABORTED))?,
    };
    // This drops the pages that wait. Requests in flight end, and what they lead to is refused.
    pool.shutdown_now();
    pool.terminated().await;
    Ok(status)
}
