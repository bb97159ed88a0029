//! A thread's CPU time, from Windows.

#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::time::Duration;

const THREAD_QUERY_LIMITED_INFORMATION: u32 = 0x0800;

// A `FILETIME` is laid out as a little-endian `u64`, and counts units of 100 ns.
#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetCurrentThreadId() -> u32;
    safe fn OpenThread(access: u32, inherit: i32, id: u32) -> HandleOrNull;
    fn GetThreadTimes(
        thread: RawHandle,
        creation: &mut u64,
        exit: &mut u64,
        kernel: &mut u64,
        user: &mut u64,
    ) -> i32;
}

pub(super) fn this_thread() -> Option<u32> {
    Some(GetCurrentThreadId())
}

pub(super) fn cpu_time(id: u32) -> Option<Duration> {
    let thread = OwnedHandle::try_from(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, id)).ok()?;
    let (handle, mut kernel, mut user) = (thread.as_raw_handle(), 0, 0);
    // SAFETY: the handle is open until `thread` is dropped.
    let succeeded = unsafe { GetThreadTimes(handle, &mut 0, &mut 0, &mut kernel, &mut user) };
    (succeeded != 0).then(|| Duration::from_micros((kernel + user) / 10))
}
