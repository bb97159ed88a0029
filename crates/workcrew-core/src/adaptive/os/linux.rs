//! Linux says in `/proc` whether a thread is runnable, however busy the machine is.

use std::fs;

use crate::adaptive::Usage;

/// The most threads that are asked about at one time, since each costs a read of a file.
const MOST_ASKED: usize = 8;

pub(super) fn this_thread() -> Option<u32> {
    let path = fs::read_link("/proc/thread-self").ok()?;
    path.file_name()?.to_str()?.parse().ok()
}

pub(super) fn usage(ids: &[u32], cpus: usize) -> Usage {
    let ask = |id| Usage::from_stat(&fs::read(format!("/proc/self/task/{id}/stat")).ok()?);
    let spread = ids.iter().step_by(ids.len().div_ceil(MOST_ASKED).max(1));
    Usage::of(&Vec::from_iter(spread.filter_map(ask)), ids.len(), cpus)
}

impl Usage {
    /// Judges all `workers` by the few that were `asked` about.
    fn of(asked: &[Self], workers: usize, cpus: usize) -> Self {
        let count = |usage| asked.iter().filter(|&&it| it == usage).count();
        let are_most = |usage| !asked.is_empty() && count(usage) * 4 >= asked.len() * 3;
        if are_most(Self::Blocked) {
            Self::Blocked
        } else if are_most(Self::Computing) && workers >= cpus {
            Self::Computing
        } else {
            Self::Unknown
        }
    }

    /// Reads one thread's `stat` file.
    fn from_stat(stat: &[u8]) -> Option<Self> {
        // The thread's name comes first, in parentheses, and may contain any bytes.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let is_runnable = fields.next()? == "R";
        let user_ticks: u64 = fields.nth(10)?.parse().ok()?;
        let system_ticks: u64 = fields.next()?.parse().ok()?;
        Some(match is_runnable {
            false => Self::Blocked,
            // A task that waits by yielding is runnable too, but spends its time in the kernel.
            true if user_ticks >= 3 * system_ticks => Self::Computing,
            true => Self::Unknown,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Usage::{self, Blocked, Computing, Unknown};

    #[test]
    fn a_stat_file_is_read_whatever_the_threads_name() {
        let read = |state: &str, user: u32, system: u32| {
            let rest = format!(") {state} 1 1 1 0 -1 64 99 0 0 0 {user} {system} 0 0 20 0\n");
            Usage::from_stat(&[b"77 (a) R \xc3", rest.as_bytes()].concat())
        };
        assert_eq!(read("S", 90, 1), Some(Blocked));
        assert_eq!(read("R", 90, 1), Some(Computing));
        assert_eq!(read("R", 30, 60), Some(Unknown));
        assert_eq!(Usage::from_stat(b"77 (cut short) R 1"), None);
    }

    #[test]
    fn it_takes_most_workers_to_decide_and_one_for_each_cpu_to_be_computing() {
        let mostly = |usage, other| [usage, usage, other, usage];
        assert_eq!(Usage::of(&mostly(Blocked, Computing), 4, 2), Blocked);
        assert_eq!(Usage::of(&mostly(Computing, Blocked), 4, 2), Computing);
        assert_eq!(Usage::of(&mostly(Computing, Blocked), 4, 8), Unknown);
        assert_eq!(Usage::of(&[Computing, Blocked], 4, 2), Unknown);
        assert_eq!(Usage::of(&[], 4, 2), Unknown);
    }
}
