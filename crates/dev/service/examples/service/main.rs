//! A web service that hashes passwords and keeps accounts on one bounded pool, is fair to its
//! tenants, and stays responsive when overloaded.
//!
//! ```sh
//! cargo run --release -p workcrew-service --example service [PORT [POOL_FILE [DATABASE]]]
//! curl -d hunter2 -H 'tenant: paying' 127.0.0.1:3000/hash    # or `free`, the default
//! curl -d 100 127.0.0.1:3000/accounts/savings                # a negative amount withdraws
//! curl 127.0.0.1:3000/accounts/savings
//! curl 127.0.0.1:3000/accounts/savings/statement             # streamed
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
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Router, body::Bytes};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use workcrew::{Dump, ThreadPoolExecutor, prelude::*};

use accounts::Accounts;
use tenants::Tenants;

mod accounts;
mod pool;
mod tenants;
#[cfg(test)]
mod tests;

/// How long an operation on an account may run.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// How long a password may wait to be hashed.
const TARGET_WAIT: Duration = Duration::from_millis(200);
const DATABASE: &str = "workcrew-accounts.db";

type Failure = (StatusCode, String);

fn failure(status: StatusCode, reason: impl std::fmt::Display) -> Failure {
    (status, format!("{reason}\n"))
}

#[derive(Clone)]
struct Service {
    pool: Arc<ThreadPoolExecutor>,
    tenants: Tenants,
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

    let metrics = PrometheusBuilder::new().install_recorder()?;
    let pool = Arc::new(match &pool_file {
        Some(file) => pool::load(pool::defaults(log)?, file)?,
        None => pool::defaults(log)?.build()?,
    });
    #[cfg(unix)]
    if let Some(file) = pool_file {
        pool::reload_on_hangup(pool.clone(), file, log)?;
    }
    // Hashing is computation, so more threads than this would only slow each other down.
    let cpus = std::thread::available_parallelism()?.get();
    let service = Service {
        tenants: tenants::lanes(pool.spawner(), cpus, TARGET_WAIT)?,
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
        // lanes, and the closing of each worker's connection.
        self.pool.shutdown();
        self.pool.terminated().await;
        Ok(())
    }
}

async fn hash(
    State(service): State<Service>,
    headers: HeaderMap,
    password: Bytes,
) -> Result<String, Failure> {
    let tenant = tenants::identify(&headers).map_err(|it| failure(StatusCode::FORBIDDEN, it))?;
    let (lane, hasher) = (service.tenants.key(tenant), service.hasher);
    let hashing = lane
        .task()
        .name(format!("hash for {tenant}"))
        .try_submit(move || hasher.hash_password(&password))
        .map_err(|full| failure(StatusCode::SERVICE_UNAVAILABLE, full))?;
    // If the client goes, axum drops this future, and a task that has not started never will.
    match hashing.cancel_on_drop().await {
        Ok(Ok(hash)) => Ok(format!("{hash}\n")),
        Ok(Err(error)) => Err(failure(StatusCode::INTERNAL_SERVER_ERROR, error)),
        Err(error) => Err(failure(StatusCode::INTERNAL_SERVER_ERROR, error)),
    }
}

async fn metrics(State(service): State<Service>) -> String {
    service.metrics.render()
}

async fn dump(State(service): State<Service>) -> String {
    let pools = String::from_iter(Dump::all().iter().map(|dump| format!("{dump}\n")));
    let (tenants, accounts) = (service.tenants.stats(), service.accounts.lanes.stats());
    format!("{pools}tenants: {tenants}\naccounts: {accounts}\n")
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
