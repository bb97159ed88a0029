//! Context, continuations, time limits, fail-fast batches and worker state, through the public API
//! alone.

mod any_executor;
mod bounds;
mod continuations;
mod decorating;
mod delays;
mod draining;
mod fail_fast;
mod flattening;
mod io_errors;
mod managing;
mod on_done;
mod promises;
mod request;
mod retries;
mod routes;
mod streams;
mod time_limits;
mod together;
mod tokens;
mod without_threads;
mod worker_local;
