//! Builds and runs, against today's crates, the programs that the released commit shows its users.

mod exceptions;
mod package;
mod programs;
mod runner;
mod rustdoc;

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const RELEASED: &str = "6137530dc6b83b9aa099ce8e3928174b48b7fae9";
const HOME: &str = "target/compat";

pub fn run(sh: &Shell) -> Result<()> {
    let released = unpack_release(sh)?;
    let mut programs = programs::collect(sh, &released)?;
    let excepted = exceptions::apply(
        &sh.read_file(exceptions::PATH)?,
        &sh.read_file("CHANGELOG.md")?,
        &mut programs,
    );
    let excepted = excepted.context(exceptions::PATH)?;
    let advice = || {
        format!(
            "a released program is broken; restore what it uses, \
             or add an upgrade step to CHANGELOG.md and an exception to {}",
            exceptions::PATH
        )
    };
    package::build(sh, &programs).with_context(advice)?;
    runner::run_all(sh, &released, &programs).with_context(advice)?;
    let count = programs.len();
    println!("{count} released programs work; exceptions: {excepted}");
    Ok(())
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
