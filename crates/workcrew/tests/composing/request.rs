//! A request id in a thread-local, which a decorator copies to each task.

use std::cell::Cell;

use workcrew_testkit::prelude::*;

thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });

/// The id of the request that this thread serves, or zero.
pub fn request() -> u32 {
    REQUEST.get()
}

pub fn with_request<T>(id: u32, action: impl FnOnce() -> T) -> T {
    let outer = REQUEST.replace(id);
    let _restore = Defer::new(move || REQUEST.set(outer));
    action()
}

pub fn copy_request(job: Job) -> Job {
    let id = request();
    job.around(move |body| with_request(id, || body.run()))
}
