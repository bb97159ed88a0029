//! Measurements that are not times.

use std::fs;

use peak_alloc::PeakAlloc;

/// The bytes allocated by the whole process, from some moment on.
pub(crate) struct Heap {
    at_first: usize,
}

impl Heap {
    pub fn watch() -> Self {
        PeakAlloc.reset_peak_usage();
        let at_first = PeakAlloc.current_usage();
        assert!(at_first > 0, "this program has no counting allocator");
        Self { at_first }
    }

    pub fn growth(&self) -> f64 {
        PeakAlloc.current_usage().saturating_sub(self.at_first) as f64
    }

    pub fn peak_growth(&self) -> f64 {
        PeakAlloc.peak_usage().saturating_sub(self.at_first) as f64
    }
}

/// The context switches so far of every thread of this process but the caller. Linux only.
pub(crate) fn switches_of_other_threads() -> u64 {
    let caller = fs::canonicalize("/proc/thread-self").unwrap();
    let mut total = 0;
    for thread in fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap) {
        if caller.ends_with(thread.file_name()) {
            continue;
        }
        let status = fs::read_to_string(thread.path().join("status")).unwrap();
        let counts = status
            .lines()
            .filter_map(|line| line.split_once("ctxt_switches:"));
        total += counts
            .map(|(_, count)| count.trim().parse::<u64>().unwrap())
            .sum::<u64>();
    }
    assert!(total > 0, "no other thread has ever slept");
    total
}
