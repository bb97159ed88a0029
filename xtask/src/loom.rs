//! Runs the loom models against the code that ships.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Runs the models; `args` go to `cargo test`.
pub fn run(sh: &Shell, args: &[String]) -> Result<()> {
    // The profile keeps what is built with the cfg apart from the rest.
    let test = cmd!(
        sh,
        "cargo test --profile loom -p workcrew-models --test models {args...}"
    );
    Ok(test.env("RUSTFLAGS", "--cfg workcrew_loom").run()?)
}
