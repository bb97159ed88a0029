//! A thread's CPU time, from Mach.

#![allow(unsafe_code)]

use std::time::Duration;

const THREAD_BASIC_INFO: u32 = 3;
/// The 32-bit words in a `thread_basic_info`. It starts with the seconds and microseconds of user
/// time, and then those of system time.
const WORDS: usize = 10;

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    fn pthread_mach_thread_np(thread: usize) -> u32;
    fn thread_info(thread: u32, flavor: u32, info: *mut u32, words: *mut u32) -> i32;
}

pub(super) fn this_thread() -> Option<u32> {
    // SAFETY: the calling thread is alive.
    Some(unsafe { pthread_mach_thread_np(pthread_self()) })
}

pub(super) fn cpu_time(id: u32) -> Option<Duration> {
    let (mut info, mut words) = ([0; WORDS], WORDS as u32);
    // SAFETY: `info` has room for `words`, and the port of a thread that has ended is an error.
    let error = unsafe { thread_info(id, THREAD_BASIC_INFO, info.as_mut_ptr(), &mut words) };
    let [user, user_micros, system, system_micros, ..] = info.map(u64::from);
    let micros = (user + system) * 1_000_000 + user_micros + system_micros;
    (error == 0).then(|| Duration::from_micros(micros))
}
