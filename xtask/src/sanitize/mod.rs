//! Runs the task crate's tests, the task tests of the facade and a stress run under sanitizers.
//!
//! This needs Linux. The standard library is instrumented too when its source is there. Without
//! that AddressSanitizer loses little, for it still sees every allocation and all generic code, but
//! ThreadSanitizer needs the help in [`prebuilt`]. It never sees:
//!
//! - an ordering that rests on a fence, which it ignores; the loom models check those;
//! - a race between two accesses that some unrelated lock or atomic happened to order.

mod prebuilt;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use xshell::{Shell, cmd};

#[derive(Debug, Args)]
pub struct Options {
    /// Run this sanitizer alone
    only: Option<Sanitizer>,
    /// How long each stress run lasts
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// The `library` folder of the active toolchain's source, if rustup did not install it
    #[arg(long, value_name = "FOLDER")]
    std_source: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Sanitizer {
    /// Use after free, overflows and leaks
    Address,
    /// Data races
    Thread,
}

/// The standard library that the tests link.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Std {
    Instrumented,
    Prebuilt,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let std = choose_toolchain(sh, options.std_source.as_deref())?;
    let (only, all) = (options.only.as_ref(), Sanitizer::value_variants());
    for sanitizer in only.map_or(all, std::slice::from_ref) {
        let sh = sh.clone();
        match sanitizer {
            Sanitizer::Address => configure_address(&sh),
            Sanitizer::Thread => configure_thread(&sh, std)?,
        }
        run_suites(&sh, std, options.seconds)?;
    }
    Ok(())
}

/// Takes the active toolchain if its source is there, and otherwise nightly.
fn choose_toolchain(sh: &Shell, source: Option<&Path>) -> Result<Std> {
    // This lets a stable toolchain take the `-Z` flags.
    sh.set_var("RUSTC_BOOTSTRAP", "1");
    if let Some(source) = source {
        ensure!(
            source.join("std/Cargo.toml").exists(),
            "{} has no std/Cargo.toml; give `--std-source` the `library` folder of rust-src",
            source.display()
        );
        // Cargo has no other way to be shown a source outside the toolchain.
        sh.set_var("__CARGO_TESTS_ONLY_SRC_ROOT", std::path::absolute(source)?);
        return Ok(Std::Instrumented);
    }
    if has_source(sh)? {
        return Ok(Std::Instrumented);
    }
    let cure = "run `rustup component add rust-src`, or pass `--std-source`";
    sh.set_var("RUSTUP_TOOLCHAIN", "nightly");
    if has_source(sh)
        .with_context(|| format!("std has no source, and nightly is missing; {cure}"))?
    {
        return Ok(Std::Instrumented);
    }
    eprintln!("warning: std has no source, so races inside it stay hidden; {cure}");
    Ok(Std::Prebuilt)
}

fn has_source(sh: &Shell) -> Result<bool> {
    let sysroot = cmd!(sh, "rustc --print sysroot").read()?;
    Ok(Path::new(&sysroot)
        .join("lib/rustlib/src/rust/library/std")
        .exists())
}

fn run_suites(sh: &Shell, std: Std, seconds: u64) -> Result<()> {
    // Naming the target keeps the flags away from build scripts and macros.
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    sh.set_var("CARGO_BUILD_TARGET", host);
    let build_std = (std == Std::Instrumented).then_some("-Zbuild-std");
    let seconds = seconds.to_string();
    cmd!(sh, "cargo test {build_std...} -q -p workcrew-task").run()?;
    cmd!(
        sh,
        "cargo test {build_std...} -q -p workcrew --test tasks --test pool"
    )
    .run()?;
    // The other phases limit the address space and measure resident memory, which sanitizers need.
    let stress = cmd!(sh, "cargo run {build_std...} -q -p workcrew-stress --");
    Ok(stress
        .args(["--only", "rounds", "--seconds", &seconds])
        .run()?)
}

fn configure_address(sh: &Shell) {
    sh.set_var("CARGO_TARGET_DIR", "target/asan");
    set_flags(sh, "address", Vec::new());
    let options = "detect_leaks=1 detect_stack_use_after_return=1";
    sh.set_var("ASAN_OPTIONS", options);
    sh.set_var("LSAN_OPTIONS", suppressing(sh, "xtask/sanitize/leak.supp"));
}

fn configure_thread(sh: &Shell, std: Std) -> Result<()> {
    let target = sh.create_dir("target/tsan")?;
    let mut flags = Vec::new();
    if std == Std::Prebuilt {
        flags = prebuilt::wrap_locks(sh, &target)?;
        sh.set_var(
            "TSAN_OPTIONS",
            suppressing(sh, "xtask/sanitize/prebuilt.supp"),
        );
        // The test harness is not instrumented either, and this way it shares little between threads.
        sh.set_var("RUST_TEST_THREADS", "1");
        sh.set_var("RUST_TEST_NOCAPTURE", "1");
    }
    sh.set_var("CARGO_TARGET_DIR", target);
    set_flags(sh, "thread", flags);
    Ok(())
}

fn suppressing(sh: &Shell, file: impl AsRef<Path>) -> String {
    let path = sh.current_dir().join(file);
    format!("print_suppressions=1 suppressions='{}'", path.display())
}

fn set_flags(sh: &Shell, sanitizer: &str, mut flags: Vec<String>) {
    flags.push(format!("-Zsanitizer={sanitizer}"));
    // The libraries then recycle no memory, which would hide a use after free.
    flags.push("--cfg=workcrew_sanitize".to_owned());
    let encoded = flags.join("\x1f");
    sh.set_var("CARGO_ENCODED_RUSTFLAGS", &encoded);
    sh.set_var("CARGO_ENCODED_RUSTDOCFLAGS", &encoded);
}
