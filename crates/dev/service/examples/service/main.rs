//! A web service that hashes passwords and keeps accounts on one bounded pool, and stays
//! responsive when overloaded.
//!
//! ```sh
//! cargo run --release -p workcrew-service --example service [PORT [POOL_FILE [DATABASE]]]
//! curl -d hunter2 127.0.0.1:3000/hash
//! curl -d 100 127.0.0.1:3000/accounts/savings                # a negative amount withdraws
//! curl 127.0.0.1:3000/accounts/savings
//! curl 127.0.0.1:3000/accounts/savings/forecast/4000000000   # runs into the time limit
//! curl 127.0.0.1:3000/metrics
//! curl 127.0.0.1:3000/dump
//! ```
//!
//! `POOL_FILE` is like the `pool.toml` beside this file. SIGHUP reloads it. `DATABASE` is
//! `workcrew-accounts.db` in the system's temporary folder unless given.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use argon2::{Argon2, PasswordHasher};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, body::Bytes};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use workcrew::{ThreadPoolExecutor, prelude::*};

use accounts::Accounts;

mod accounts;
mod pool;
#[cfg(test)]
mod tests;

/// How long an operation on an account may run.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const DATABASE: &str = "workcrew-accounts.db";

#[derive(Clone)]
struct Service {
    pool: Arc<ThreadPoolExecutor>,
    accounts: Accounts,
    hasher: Argon2<'static>,
    metrics: PrometheusHandle,
}

#[tokio::main]
async fn main() -> Result<()> {
    let port = std::env::args().nth(1).unwrap_or("3000".into());
    let port: u16 = port
        .parse()
        .with_context(|| format!("`{port}` is not a port: give a number from 0 to 65535"))?;
    let pool_file = std::env::args_os().nth(2).map(PathBuf::from);
    let database = std::env::args_os().nth(3);
    let database = database.map_or_else(|| std::env::temp_dir().join(DATABASE), PathBuf::from);
    let log = |line| eprintln!("{line}");

    // A pool reports to the recorder that is installed when it is built.
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let pool = Arc::new(match &pool_file {
        Some(file) => pool::load(pool::defaults(log)?, file)?,
        None => pool::defaults(log)?.build()?,
    });
    #[cfg(unix)]
    if let Some(file) = pool_file {
        pool::reload_on_hangup(pool.clone(), file, log)?;
    }
    let service = Service {
        accounts: Accounts::open(&pool, database, TIME_LIMIT)?,
        pool,
        hasher: Argon2::default(),
        metrics,
    };

    let stop = stop_signal()?;
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}: give another"))?;
    eprintln!("listening on {}", listener.local_addr()?);
    service.serve(listener, stop).await?;
    eprintln!("drained: {}", service.pool.stats());
    Ok(())
}

impl Service {
    /// Serves until `stop`, then answers the requests it has and waits for the pool's threads.
    async fn serve(
        &self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let upkeep = tokio::spawn(fold_samples(self.metrics.clone()));
        let routes = Router::new()
            .route("/hash", post(hash))
            .route("/metrics", get(metrics))
            .route("/dump", get(dump))
            .merge(self.accounts.routes())
            .with_state(self.clone());
        axum::serve(listener, routes)
            .with_graceful_shutdown(stop)
            .await?;
        upkeep.abort();
        // Awaited, so that dropping the pool does not block the runtime. The wait covers the
        // accounts' lanes, and the closing of each worker's connection.
        self.pool.shutdown();
        self.pool.terminated().await;
        Ok(())
    }
}

async fn hash(State(service): State<Service>, password: Bytes) -> Result<String, StatusCode> {
    let Service { pool, hasher, .. } = service;
    let hashing = pool
        .task()
        .name("POST /hash")
        .try_submit(move || hasher.hash_password(&password))
        .map_err(|_saturated| StatusCode::SERVICE_UNAVAILABLE)?;
    // If the client goes, axum drops this future, and a task that has not started never will.
    match hashing.cancel_on_drop().await {
        Ok(Ok(hash)) => Ok(format!("{hash}\n")),
        Ok(Err(_)) | Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

async fn metrics(State(service): State<Service>) -> String {
    service.metrics.render()
}

async fn dump(State(service): State<Service>) -> String {
    let accounts = service.accounts.lanes.stats();
    let (waiting, refused) = (accounts.queued, accounts.rejected);
    format!(
        "{}\naccounts: {waiting} waiting, {refused} refused\n",
        service.pool.dump()
    )
}

/// The exporter keeps every timing until it is scraped or told to fold them in.
async fn fold_samples(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        metrics.run_upkeep();
    }
}

/// Listens from now on for SIGTERM, or for Ctrl-C where there is no such signal.
fn stop_signal() -> Result<impl Future<Output = ()> + Send> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        signal.recv().await;
    })
}
