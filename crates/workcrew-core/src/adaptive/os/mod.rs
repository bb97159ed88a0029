//! Asks the operating system what a pool's workers are doing.

#[cfg(target_vendor = "apple")]
mod apple;
#[cfg(any(target_vendor = "apple", windows, test))]
mod cpu_share;
#[cfg(not(any(target_vendor = "apple", windows)))]
mod linux;
#[cfg(windows)]
mod windows;

use std::collections::BTreeSet;

#[cfg(target_vendor = "apple")]
use apple as system;
#[cfg(not(any(target_vendor = "apple", windows)))]
use linux as system;
#[cfg(windows)]
use windows as system;
use workcrew_sync::Mutex;

use super::Usage;

const CAN_ASK: bool = cfg!(not(any(miri, workcrew_loom)));

/// A pool's workers, as the operating system knows them.
#[derive(Default)]
pub(crate) struct WorkerThreads {
    ids: Mutex<BTreeSet<u32>>,
    #[cfg(any(target_vendor = "apple", windows))]
    share: Mutex<cpu_share::CpuShare>,
}

/// Keeps a thread in [`WorkerThreads`].
pub(crate) struct Listed<'a> {
    threads: &'a WorkerThreads,
    id: u32,
}

impl WorkerThreads {
    pub(crate) fn list_this_thread(&self) -> Option<Listed<'_>> {
        let id = CAN_ASK.then(system::this_thread)??;
        self.ids.lock().insert(id);
        Some(Listed { threads: self, id })
    }

    pub(crate) fn usage(&self, cpus: usize) -> Usage {
        let ids: Vec<_> = self.ids.lock().iter().copied().collect();
        #[cfg(any(target_vendor = "apple", windows))]
        {
            let times = ids
                .iter()
                .filter_map(|&id| Some((id, system::cpu_time(id)?)));
            (self.share.lock()).usage(std::time::Instant::now(), times, cpus)
        }
        #[cfg(not(any(target_vendor = "apple", windows)))]
        system::usage(&ids, cpus)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.threads.ids.lock().remove(&self.id);
    }
}

#[cfg(all(test, not(any(miri, workcrew_loom))))]
#[cfg(any(target_os = "linux", target_vendor = "apple", windows))]
mod tests {
    use super::Usage::Blocked;
    use super::*;

    #[test]
    fn the_kernel_tells_a_running_thread_from_a_blocked_one() {
        use std::time::{Duration, Instant};

        let (threads, start) = (WorkerThreads::default(), Instant::now());
        let listed = threads.list_this_thread().unwrap();
        assert_ne!(threads.usage(1), Blocked);
        std::thread::scope(|scope| {
            let watcher = scope.spawn(|| {
                while threads.usage(1) != Blocked {
                    assert!(start.elapsed() < Duration::from_secs(30));
                    std::thread::yield_now();
                }
            });
            watcher.join().unwrap();
        });
        drop(listed);
        assert!(threads.ids.lock().is_empty());
    }
}
