//! Runs the loom models against the code that ships.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

/// Runs the models; `args` go to `cargo test`.
pub fn run(sh: &Shell, args: &[String]) -> Result<()> {
    Ok(command(sh).args(args).run()?)
}

/// The `cargo test` of the models. Its profile keeps what is built with the cfg apart from the rest.
pub fn command(sh: &Shell) -> Cmd<'_> {
    cmd!(
        sh,
        "cargo test --profile loom -p workcrew-models --test models"
    )
    .env("RUSTFLAGS", "--cfg workcrew_loom")
}
