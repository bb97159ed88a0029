//! Runs one case with the `tracing` or `metrics` feature, for `compare`.
//! The case and its figure are JSON.

use std::{env, io};

use anyhow::{Context, Result};
use workcrew_benches::{Case, Contender, measure_observed};

fn main() -> Result<()> {
    let request = env::args()
        .nth(1)
        .context("run `cargo xtask compare`, which calls this program")?;
    let (contender, case): (Contender, Case) = serde_json::from_str(&request)?;
    Ok(serde_json::to_writer(
        io::stdout(),
        &measure_observed(contender, case)?,
    )?)
}
