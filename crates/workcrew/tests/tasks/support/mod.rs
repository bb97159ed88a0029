//! What the topics share. Each one imports all of it.

mod doubles;
mod pools;
mod probes;
mod runtimes;

pub use std::sync::Arc;
pub use std::thread;
pub use std::time::{Duration, Instant};

pub use workcrew::prelude::*;
pub use workcrew::{
    CancelOutcome, CancelToken, Executors, Job, RejectReason, TaskError, ThreadPoolExecutor,
};
pub use workcrew_testkit::{Counter, Defer, Latch, wait_until, watchdog};

pub use self::{doubles::*, pools::*, probes::*, runtimes::*};

pub const FOREVER: Duration = Duration::MAX;
/// A time-out that the test means to run into.
pub const BRIEFLY: Duration = Duration::from_millis(2);

/// Evaluates a `move` closure or block with clones of the named variables.
macro_rules! with {
    ($($name:ident),+ => $body:expr) => {{
        $(let $name = $name.clone();)+
        $body
    }};
}
pub(crate) use with;

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use assert_matches;

/// Gives a faulty implementation time to run ahead. No test needs the pause in order to pass.
pub fn linger() {
    thread::sleep(BRIEFLY);
}

/// Panics with `message`, without the cost of a backtrace.
pub fn fail<T>(message: &'static str) -> T {
    std::panic::resume_unwind(Box::new(message))
}

/// The message that `action` must [`fail`] with.
#[track_caller]
pub fn failure_of<T>(action: impl FnOnce() -> T) -> &'static str {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
    *outcome.err().expect("a panic").downcast().expect("a &str")
}

/// Blocks the running task until its token is signalled.
pub fn wait_for_cancel() {
    assert_matches!(
        CancelToken::current().sleep(FOREVER),
        Err(TaskError::Cancelled)
    );
}

pub fn is_cancelled() -> bool {
    CancelToken::current().is_cancelled()
}
