//! A monotonic clock that is cheap enough to read for every task, because it gives the time of the
//! kernel's last tick or context switch. It is some milliseconds behind: up to 16 on Windows.

use std::sync::LazyLock;
use std::time::Instant;

/// Nanoseconds since some moment in the past.
#[inline(always)]
pub fn coarse_nanos() -> u64 {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    if !cfg!(miri) {
        use std::mem::MaybeUninit;
        const CLOCK_MONOTONIC_COARSE: i32 = 6;
        unsafe extern "C" {
            // On 64-bit Linux a `timespec` is two such words.
            safe fn clock_gettime(clock: i32, time: &mut MaybeUninit<[u64; 2]>) -> i32;
        }
        let mut time = MaybeUninit::uninit();
        if clock_gettime(CLOCK_MONOTONIC_COARSE, &mut time) == 0 {
            // SAFETY: a call that succeeds has written both words.
            let [seconds, nanos] = unsafe { time.assume_init() };
            return seconds * 1_000_000_000 + nanos;
        }
    }
    #[cfg(target_vendor = "apple")]
    if !cfg!(miri) {
        const CLOCK_UPTIME_RAW_APPROX: u32 = 9;
        unsafe extern "C" {
            safe fn clock_gettime_nsec_np(clock: u32) -> u64;
        }
        return clock_gettime_nsec_np(CLOCK_UPTIME_RAW_APPROX);
    }
    #[cfg(windows)]
    if !cfg!(miri) {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetTickCount64() -> u64;
        }
        return GetTickCount64() * 1_000_000;
    }
    exact_nanos()
}

#[inline(never)]
fn exact_nanos() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}
