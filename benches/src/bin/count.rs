//! Runs one case under a counting allocator, for `compare`. The case and its figure are JSON.

use std::{env, io};

use anyhow::{Context, Result};
use peak_alloc::PeakAlloc;
use workcrew_benches::{Case, Contender};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

fn main() -> Result<()> {
    let request = env::args()
        .nth(1)
        .context("run `cargo xtask compare`, which calls this program")?;
    let (contender, case): (Contender, Case) = serde_json::from_str(&request)?;
    Ok(serde_json::to_writer(
        io::stdout(),
        &contender.measure(case),
    )?)
}
