//! Lets ThreadSanitizer work with the prebuilt standard library, which is not instrumented.
//!
//! The price is that it misses a race with a suppressed frame on either side, such as a destructor
//! run by an `Arc`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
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

/// Compiles the lock wrappers into `target`, and returns the compiler flags that link them.
pub fn wrap_locks(sh: &Shell, target: &Path) -> Result<Vec<String>> {
    let mut flags = vec!["-Cunsafe-allow-abi-mismatch=sanitizer".to_owned()];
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
    Ok(flags)
}

fn std_library(sh: &Shell) -> Result<PathBuf> {
    let libraries = sh.read_dir(cmd!(sh, "rustc --print target-libdir").read()?)?;
    let is_std = |name: &str| name.starts_with("libstd-") && name.ends_with(".rlib");
    let found = libraries
        .into_iter()
        .find(|path| path.file_name().and_then(OsStr::to_str).is_some_and(is_std));
    found.context("no standard library in the nightly toolchain")
}
