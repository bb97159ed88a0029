//! Checks that programs written against the released commit still build and work.
//!
//! cargo-semver-checks sees every public item, but compares no types and follows no re-export from
//! another crate. The released tests see both, and behaviour too, in the items that they use.

mod suite;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use xshell::{Shell, cmd};

const RELEASED: &str = "0bf1d1e96e1bbc1c2fc0565b055351bda6511961";
const HOME: &str = "target/compat";
/// This crate was released with the notice that it has no stable API.
const INTERNAL: &str = "workcrew-sync";

#[derive(Debug, Args)]
pub struct Options {
    /// Run the released tests, and neither cargo-semver-checks nor the check of the skipped ones
    #[arg(long)]
    tests_only: bool,
    /// Arguments for `cargo test`, such as `--test pool shutdown`
    #[arg(last = true)]
    args: Vec<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let released = unpack_release(sh)?;
    suite::prepare(sh, &released)?;
    if options.tests_only {
        return suite::run(sh, &options.args);
    }
    check_api(sh, &released)?;
    suite::run(sh, &options.args)?;
    suite::check_skipped(sh)
}

/// Returns the folder that holds the released sources.
fn unpack_release(sh: &Shell) -> Result<PathBuf> {
    let home = sh.create_dir(HOME)?;
    let released = home.join(RELEASED);
    if released.exists() {
        return Ok(released);
    }
    let lookup = cmd!(sh, "git cat-file -e {RELEASED}").quiet().run();
    lookup.with_context(|| {
        format!(
            "the released commit {RELEASED} is not in this clone; \
             if the clone is shallow, run `git fetch --unshallow`"
        )
    })?;
    let archive = cmd!(sh, "git archive {RELEASED}").output()?.stdout;
    // The rename keeps an interrupted run from leaving half a tree for the next.
    let partial = sh.create_dir(home.join("partial"))?;
    cmd!(sh, "tar -xf - -C {partial}").stdin(archive).run()?;
    std::fs::rename(partial, &released)?;
    Ok(released)
}

fn check_api(sh: &Shell, released: &Path) -> Result<()> {
    cmd!(sh, "cargo semver-checks --version").run().context(
        "cargo-semver-checks is missing; \
         run `cargo install --locked cargo-semver-checks`, or pass `--tests-only`",
    )?;
    // Naming the release type keeps a new version number from excusing a break.
    let mut check = cmd!(
        sh,
        "cargo semver-checks --baseline-root {released} --release-type minor --all-features"
    );
    for name in stable_crates(sh, released)? {
        let is_kept = sh.path_exists(format!("crates/{name}/Cargo.toml"));
        ensure!(is_kept, "{name} was released, and is gone from crates/");
        check = check.args(["--package", &name]);
    }
    Ok(check.run()?)
}

/// The released crates that have a stable API. A newer crate has no promise to keep.
fn stable_crates(sh: &Shell, released: &Path) -> Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Manifest {
        package: Package,
    }
    #[derive(serde::Deserialize)]
    struct Package {
        name: String,
        publish: Option<bool>,
    }

    let mut names = Vec::new();
    for folder in sh.read_dir(released.join("crates"))? {
        let Manifest { package } = toml::from_str(&sh.read_file(folder.join("Cargo.toml"))?)?;
        if package.publish != Some(false) && package.name != INTERNAL {
            names.push(package.name);
        }
    }
    Ok(names)
}
