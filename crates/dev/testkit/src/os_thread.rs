//! The threads of this process, as Linux sees them.

use std::fs;
use std::path::{Path, PathBuf};

/// A thread's entry under `/proc`.
#[derive(Debug, PartialEq, Eq)]
pub struct OsThread(PathBuf);

impl OsThread {
    /// The calling thread.
    pub fn current() -> Self {
        Self(Path::new("/proc/thread-self").canonicalize().unwrap())
    }

    /// The threads whose names start with `prefix`. Linux keeps 15 bytes of a name.
    pub fn named(prefix: &str) -> Vec<Self> {
        let entries = fs::read_dir("/proc/self/task").unwrap().flatten();
        let threads = entries.map(|entry| Self(entry.path()));
        threads
            .filter(|thread| thread.read("comm").starts_with(prefix))
            .collect()
    }

    /// Its state and its counts of context switches, which stay the same while it sleeps.
    pub fn activity(&self) -> String {
        let telling = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
        self.read("status").lines().filter(telling).collect()
    }

    /// A thread that has exited reads as empty.
    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }
}
