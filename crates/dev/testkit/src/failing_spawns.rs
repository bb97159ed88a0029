//! Running a test in a process whose default stack is too large to map. There, only threads with a
//! stack size of their own can start, so the timer thread cannot.

use std::env;
use std::process::Command;

const STACK_VARIABLE: &str = "RUST_MIN_STACK";
const EXABYTE: &str = "1000000000000000000";

/// Whether [`rerun_where_spawns_fail`] started this process.
pub fn spawns_fail() -> bool {
    env::var(STACK_VARIABLE).is_ok_and(|size| size == EXABYTE)
}

/// Runs the test with the full name `name` again in such a process, and asserts that it passes.
#[track_caller]
pub fn rerun_where_spawns_fail(name: &str) {
    let output = this_program()
        .args(["--exact", name, "--test-threads=1"])
        .env(STACK_VARIABLE, EXABYTE)
        .output()
        .expect("a process for the test");
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{output:?}");
}

/// A program built for another processor starts only through the runner that Cargo was given.
fn this_program() -> Command {
    let program = env::current_exe().expect("the path of this program");
    let arch = env::consts::ARCH.to_uppercase();
    let runner = env::var(format!("CARGO_TARGET_{arch}_UNKNOWN_LINUX_GNU_RUNNER"));
    let runner = runner.unwrap_or_default();
    let mut words = (runner.split_whitespace().map(Into::into)).chain([program]);
    let mut command = Command::new(words.next().expect("at least the program"));
    command.args(words);
    command
}
