//! Runs the loom models against the code that ships.

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

/// Runs the models; `args` go to `cargo test`.
pub fn run(sh: &Shell, args: &[String]) -> Result<()> {
    Ok(command(sh).args(args).run()?)
}

/// The `cargo test` of the models. It has a target directory of its own, since the cfg would
/// otherwise rebuild everything twice over.
pub fn command(sh: &Shell) -> Cmd<'_> {
    cmd!(
        sh,
        "cargo test --release -p workcrew-models --target-dir target/loom"
    )
    .env("RUSTFLAGS", "--cfg workcrew_loom")
}
