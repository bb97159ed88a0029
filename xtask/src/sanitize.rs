//! Runs the task crate's tests, the task tests of the facade and a stress run under sanitizers.
//!
//! This needs a nightly toolchain on Linux, but not the standard library's source, so the standard
//! library is not instrumented. That costs AddressSanitizer little: it still sees every allocation,
//! and all generic code. ThreadSanitizer needs help, which is in `xtask/sanitize`, and cannot see:
//!
//! - an ordering that rests on a fence, which it ignores; the loom models check those;
//! - a race with a suppressed frame on either side, such as a destructor run by an `Arc`;
//! - a race between two accesses that some unrelated lock or atomic happened to order.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use xshell::{Shell, cmd};

/// The C macro for each function that `std_locks.c` wraps, and how its mangled name ends.
const WRAPPED: [(&str, &str); 6] = [
    ("MUTEX_LOCK", "5Mutex14lock_contended"),
    ("RWLOCK_READ", "6RwLock14read_contended"),
    ("RWLOCK_WRITE", "6RwLock15write_contended"),
    ("CONDVAR_WAIT", "7Condvar4wait"),
    ("CONDVAR_WAIT_TIMEOUT", "7Condvar12wait_timeout"),
    ("SCOPED_THREAD_END", "29decrement_num_running_threads"),
];

#[derive(Debug, Args)]
pub struct Options {
    /// Run this sanitizer alone
    only: Option<Sanitizer>,
    /// How long each stress run lasts
    #[arg(long, default_value_t = 20)]
    seconds: u64,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Sanitizer {
    /// Use after free, overflows and leaks
    Address,
    /// Data races
    Thread,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let _toolchain = sh.push_env("RUSTUP_TOOLCHAIN", "nightly");
    let (only, all) = (options.only.as_ref(), Sanitizer::value_variants());
    for sanitizer in only.map_or(all, std::slice::from_ref) {
        let sh = sh.clone();
        match sanitizer {
            Sanitizer::Address => configure_address(&sh),
            Sanitizer::Thread => configure_thread(&sh)?,
        }
        run_suites(&sh, options.seconds)?;
    }
    Ok(())
}

fn run_suites(sh: &Shell, seconds: u64) -> Result<()> {
    // Naming the target keeps the flags away from build scripts and macros.
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    sh.set_var("CARGO_BUILD_TARGET", host);
    let seconds = seconds.to_string();
    cmd!(sh, "cargo test -q -p workcrew-task").run()?;
    cmd!(sh, "cargo test -q -p workcrew --test tasks --test pool").run()?;
    // The other phases limit the address space and measure resident memory, which sanitizers need.
    let stress = cmd!(sh, "cargo run -q -p workcrew-stress --");
    Ok(stress
        .args(["--only", "rounds", "--seconds", &seconds])
        .run()?)
}

fn configure_address(sh: &Shell) {
    sh.set_var("CARGO_TARGET_DIR", "target/asan");
    set_flags(sh, &["-Zsanitizer=address".to_owned()]);
    let options = "detect_leaks=1 detect_stack_use_after_return=1";
    sh.set_var("ASAN_OPTIONS", options);
    sh.set_var("LSAN_OPTIONS", suppressing(sh, "leak.supp"));
}

fn configure_thread(sh: &Shell) -> Result<()> {
    let target = sh.create_dir("target/tsan")?;
    let mut flags = vec![
        "-Zsanitizer=thread".to_owned(),
        "-Cunsafe-allow-abi-mismatch=sanitizer".to_owned(),
    ];

    let std = std_library(sh)?;
    let symbols = cmd!(sh, "readelf --syms --wide {std}").read()?;
    let object = target.join("std_locks.o");
    let mut compile = cmd!(sh, "cc -c -fPIC xtask/sanitize/std_locks.c -o {object}").quiet();
    for (name, ending) in WRAPPED {
        let is_wrapped = |word: &&str| word.starts_with("_R") && word.ends_with(ending);
        let symbol = symbols.split_whitespace().find(is_wrapped);
        let symbol = symbol.with_context(|| format!("no symbol in std ends with {ending}"))?;
        compile = compile.arg(format!("-D{name}={symbol}"));
        flags.push(format!("-Clink-arg=-Wl,--wrap={symbol}"));
    }
    compile.run()?;
    flags.push(format!("-Clink-arg={}", object.display()));

    sh.set_var("CARGO_TARGET_DIR", target);
    set_flags(sh, &flags);
    sh.set_var("TSAN_OPTIONS", suppressing(sh, "thread.supp"));
    // The test harness is not instrumented either, and this way it shares little between threads.
    sh.set_var("RUST_TEST_THREADS", "1");
    sh.set_var("RUST_TEST_NOCAPTURE", "1");
    Ok(())
}

fn suppressing(sh: &Shell, file: &str) -> String {
    let path = sh.current_dir().join("xtask/sanitize").join(file);
    format!("print_suppressions=1 suppressions='{}'", path.display())
}

fn set_flags(sh: &Shell, flags: &[String]) {
    let encoded = flags.join("\x1f");
    sh.set_var("CARGO_ENCODED_RUSTFLAGS", &encoded);
    sh.set_var("CARGO_ENCODED_RUSTDOCFLAGS", &encoded);
}

fn std_library(sh: &Shell) -> Result<PathBuf> {
    let libraries = sh.read_dir(cmd!(sh, "rustc --print target-libdir").read()?)?;
    let is_std = |name: &str| name.starts_with("libstd-") && name.ends_with(".rlib");
    let found = libraries
        .into_iter()
        .find(|path| path.file_name().and_then(OsStr::to_str).is_some_and(is_std));
    found.context("no standard library in the nightly toolchain")
}
