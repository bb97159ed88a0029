//! Development commands for the workcrew workspace.

mod compat;
mod loom;
mod packages;
mod sanitize;

use std::path::Path;

use anyhow::Result;
use clap::{Args, Parser};
use xshell::{Shell, cmd};

/// Development commands for the workcrew workspace.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Time workcrew beside its peers
    Compare(Forwarded),
    /// Run the programs that the released documentation shows against today's crates
    Compat,
    /// Check the loom models of the concurrency protocols
    Loom(Forwarded),
    /// Package the library crates, and use them from new projects
    Packages,
    /// Run the same random scripts on workcrew and on the JDK
    Parity(Forwarded),
    /// Run the task tests and a stress run under AddressSanitizer and ThreadSanitizer
    Sanitize(sanitize::Options),
    /// Run every executor under a random, hostile load
    Stress(Forwarded),
}

/// Arguments that another program interprets, `--help` among them.
#[derive(Debug, Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

fn main() -> Result<()> {
    let command = Command::parse();
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match command {
        Command::Compare(rest) => run_release(&sh, "workcrew-benches", "compare", &rest.args),
        Command::Compat => compat::run(&sh),
        Command::Loom(rest) => loom::run(&sh, &rest.args),
        Command::Packages => packages::run(&sh),
        Command::Parity(rest) => run_release(&sh, "workcrew-parity", "parity", &rest.args),
        Command::Sanitize(options) => sanitize::run(&sh, &options),
        Command::Stress(rest) => run_release(&sh, "workcrew-stress", "stress", &rest.args),
    }
}

fn run_release(sh: &Shell, package: &str, binary: &str, args: &[String]) -> Result<()> {
    let cargo = cmd!(sh, "cargo run --release -p {package} --bin {binary} --");
    Ok(cargo.args(args).run()?)
}
