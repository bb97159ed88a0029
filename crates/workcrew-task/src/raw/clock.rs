//! Monotonic clocks in plain nanoseconds, for what is read for every task. Subtracting two
//! `Instant`s costs about as much as reading one.

use std::sync::LazyLock;
use std::time::Instant;

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[inline(always)]
fn read(clock: i32) -> Option<u64> {
    use std::mem::MaybeUninit;
    // SAFETY: this is the C signature, since on 64-bit Linux a `timespec` is two such words.
    unsafe extern "C" {
        safe fn clock_gettime(clock: i32, time: &mut MaybeUninit<[u64; 2]>) -> i32;
    }
    let mut time = MaybeUninit::uninit();
    (!cfg!(miri) && clock_gettime(clock, &mut time) == 0).then(|| {
        // SAFETY: a call that succeeds has written both words.
        let [seconds, nanos] = unsafe { time.assume_init() };
        seconds * 1_000_000_000 + nanos
    })
}

/// Nanoseconds since some moment in the past, as of the kernel's last tick or context switch. That
/// is cheap to read, and some milliseconds behind: up to 16 on Windows.
#[inline(always)]
pub fn coarse_nanos() -> u64 {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    {
        const CLOCK_MONOTONIC_COARSE: i32 = 6;
        if let Some(nanos) = read(CLOCK_MONOTONIC_COARSE) {
            return nanos;
        }
    }
    #[cfg(target_vendor = "apple")]
    if !cfg!(miri) {
        const CLOCK_UPTIME_RAW_APPROX: u32 = 9;
        // SAFETY: this is the C signature, and any argument is allowed.
        unsafe extern "C" {
            safe fn clock_gettime_nsec_np(clock: u32) -> u64;
        }
        return clock_gettime_nsec_np(CLOCK_UPTIME_RAW_APPROX);
    }
    #[cfg(windows)]
    if !cfg!(miri) {
        // SAFETY: this is the C signature, and the function has no precondition.
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetTickCount64() -> u64;
        }
        return GetTickCount64() * 1_000_000;
    }
    portable_nanos()
}

/// Nanoseconds since some moment in the past, which need not be that of [`coarse_nanos`].
#[inline]
pub fn exact_nanos() -> u64 {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    {
        const CLOCK_MONOTONIC: i32 = 1;
        if let Some(nanos) = read(CLOCK_MONOTONIC) {
            return nanos;
        }
    }
    portable_nanos()
}

#[inline(never)]
fn portable_nanos() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}
