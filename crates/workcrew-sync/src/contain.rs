//! Running user code whose panic has nowhere to go.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// A payload's destructor may panic with a new payload. After this many, the last one is leaked.
const PAYLOAD_CHAIN: usize = 8;

/// Runs `code`, and returns `None` if it panics. The panic hook has reported the panic by then.
#[inline]
pub fn contain<R>(code: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(code))
        .map_err(drop_payload)
        .ok()
}

/// Drops `value`, containing a panic in its destructor.
#[inline]
pub fn drop_contained<T>(value: T) {
    contain(move || drop(value));
}

#[cold]
fn drop_payload(mut payload: Box<dyn std::any::Any + Send>) {
    for _ in 0..PAYLOAD_CHAIN {
        match catch_unwind(AssertUnwindSafe(move || drop(payload))) {
            Ok(()) => return,
            Err(next) => payload = next,
        }
    }
    std::mem::forget(payload);
}
