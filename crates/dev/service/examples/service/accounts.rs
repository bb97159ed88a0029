//! Accounts in an SQLite file, with a connection per worker and a lane per account.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use futures::StreamExt;
use rusqlite::{Connection, ErrorCode};
use workcrew::{CancelToken, KeyedLanes, Lane, ThreadPoolExecutor, WorkerLocal, prelude::*};

use crate::{Failure, failure};

/// The requests that may wait for their account's turn, in all and for one account.
const WAITING: usize = 256;
pub const WAITING_PER_ACCOUNT: usize = 16;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS entries (account TEXT NOT NULL, amount INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS by_account ON entries (account, amount);
    CREATE INDEX IF NOT EXISTS in_order ON entries (account);";

/// The entries of an account that follow a given one.
const PAGE: &str = "
    SELECT rowid, amount FROM entries WHERE account = ?1 AND rowid > ?2 ORDER BY rowid LIMIT 500";
/// How many pages of a statement may be read before the client is ready for them.
const PAGES_AHEAD: usize = 4;

/// Compounds a balance day by day, so it takes as long as the client asks it to.
const FORECAST: &str = "
    WITH RECURSIVE days (day, balance) AS (
        SELECT 0, ?1 UNION ALL SELECT day + 1, balance * 1.0001 FROM days WHERE day < ?2
    ) SELECT max(balance) FROM days";

/// SQLite has one writer at a time. Left to it, the others sleep and poll, and some starve.
static WRITER: Mutex<()> = Mutex::new(());

#[derive(Clone)]
pub struct Accounts {
    pub lanes: KeyedLanes<String>,
    database: WorkerLocal<Connection, rusqlite::Error>,
    time_limit: Duration,
}

impl Accounts {
    pub fn open(
        pool: &ThreadPoolExecutor,
        file: PathBuf,
        time_limit: Duration,
    ) -> anyhow::Result<Self> {
        Connection::open(&file)
            .and_then(|connection| connection.execute_batch(SCHEMA))
            .with_context(|| format!("cannot keep accounts in {}", file.display()))?;
        let lanes = Lane::builder()
            .name("accounts")
            .capacity(WAITING)
            .capacity_per_key(WAITING_PER_ACCOUNT)
            .build_keyed(pool.spawner())?;
        let database = WorkerLocal::new(move || {
            let mut connection = Connection::open(&file)?;
            // A write is on disk before it is acknowledged.
            connection.pragma_update(None, "synchronous", "FULL")?;
            // The handler below is not asked while another program has the file locked.
            connection.busy_timeout(time_limit)?;
            // Unlike `sqlite3_interrupt`, this also stops a query that starts after the signal.
            connection.progress_handler(1000, Some(|| CancelToken::current().is_cancelled()))?;
            Ok(connection)
        });
        Ok(Self {
            lanes,
            database,
            time_limit,
        })
    }

    pub fn routes<S>(&self) -> Router<S> {
        Router::new()
            .route("/accounts/{account}", get(show).post(add))
            .route("/accounts/{account}/statement", get(statement))
            .route("/accounts/{account}/forecast/{days}", get(forecast))
            .with_state(self.clone())
    }

    /// Runs `query` after the account's earlier operations, and before its later ones.
    async fn run<T: Send + 'static>(
        &self,
        operation: &str,
        account: String,
        query: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (lane, database) = (self.lanes.key(account.clone()), self.database.clone());
        let task = lane
            .task()
            .name(format!("{operation} {account}"))
            .run_within(self.time_limit)
            .try_submit(move || database.with(|connection| query(connection, &account))?)
            .map_err(|full| failure(StatusCode::SERVICE_UNAVAILABLE, full))?;
        let result = task.cancel_on_drop().await;
        let result = result.map_err(|error| failure(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        result.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted | ErrorCode::DatabaseBusy) => {
                let limit = self.time_limit;
                failure(
                    StatusCode::GATEWAY_TIMEOUT,
                    format!("not done within {limit:?}: {error}"),
                )
            }
            _ => failure(StatusCode::INTERNAL_SERVER_ERROR, error),
        })
    }
}

async fn show(
    State(accounts): State<Accounts>,
    Path(account): Path<String>,
) -> Result<String, Failure> {
    let balance = accounts.run("show", account, balance).await?;
    Ok(format!("{balance}\n"))
}

/// Deposits the amount in the body, or withdraws it if it is negative, and gives the new balance.
async fn add(
    State(accounts): State<Accounts>,
    Path(account): Path<String>,
    body: String,
) -> Result<String, Failure> {
    let amount: i32 = body.trim().parse().map_err(|_| {
        let cure = format!("give a whole number from {} to {}", i32::MIN, i32::MAX);
        failure(
            StatusCode::BAD_REQUEST,
            format!("{body:?} is not an amount: {cure}"),
        )
    })?;
    // The lane keeps the account's other operations out, so this needs no transaction.
    let adding = accounts.run("add to", account, move |connection, account| {
        let new = balance(connection, account)? + i64::from(amount);
        if new >= 0 {
            let _writing = WRITER.lock();
            connection.execute("INSERT INTO entries VALUES (?1, ?2)", (account, amount))?;
        }
        Ok(new)
    });
    match adding.await? {
        new @ 0.. => Ok(format!("{new}\n")),
        new => Err(failure(
            StatusCode::CONFLICT,
            format!("the account is {} short", -new),
        )),
    }
}

/// Sends every entry, a line each. While the client is slow, this holds no thread and no turn.
async fn statement(State(accounts): State<Accounts>, Path(account): Path<String>) -> Body {
    let (lane, mut last_entry) = (accounts.lanes.key(account.clone()), 0);
    // Each page is a query of its own, because the next may be read on another worker.
    let pages = std::iter::from_fn(move || {
        let page = (accounts.database).with(|it| next_page(it, &account, &mut last_entry));
        page.and_then(|page| page).transpose()
    });
    let pages = lane.stream(pages, PAGES_AHEAD);
    Body::from_stream(pages.map(|page| anyhow::Ok(page??)))
}

fn next_page(
    connection: &Connection,
    account: &str,
    last_entry: &mut i64,
) -> rusqlite::Result<Option<String>> {
    let (mut query, mut page) = (connection.prepare(PAGE)?, String::new());
    let mut rows = query.query((account, *last_entry))?;
    while let Some(row) = rows.next()? {
        *last_entry = row.get(0)?;
        page += &format!("{last_entry},{}\n", row.get::<_, i64>(1)?);
    }
    Ok(Some(page).filter(|page| !page.is_empty()))
}

async fn forecast(
    State(accounts): State<Accounts>,
    Path((account, days)): Path<(String, u32)>,
) -> Result<String, Failure> {
    let forecasting = accounts.run("forecast", account, move |connection, account| {
        let today = balance(connection, account)?;
        connection.query_row(FORECAST, (today, days), |row| row.get::<_, f64>(0))
    });
    Ok(format!("{:.2}\n", forecasting.await?))
}

fn balance(connection: &Connection, account: &str) -> rusqlite::Result<i64> {
    let sum = "SELECT coalesce(sum(amount), 0) FROM entries WHERE account = ?1";
    connection.query_row(sum, [account], |row| row.get(0))
}
