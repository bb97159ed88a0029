//! Panics on purpose, and shorthand for tests.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Evaluates a `move` closure or block with clones of the named variables.
#[macro_export]
macro_rules! with {
    ($($name:ident),+ => $body:expr) => {{
        $(let $name = $name.clone();)+
        $body
    }};
}

/// Asserts that a value matches a pattern, and shows the value if it does not.
#[macro_export]
macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} is not {}", stringify!($pattern $(if $guard)?)),
        }
    };
}

/// Panics with `message`, without the cost of a backtrace.
pub fn fail<T>(message: &'static str) -> T {
    resume_unwind(Box::new(message))
}

/// A task or hook that [`fail`]s with "boom".
pub fn boom() {
    fail("boom")
}

/// The message that `action` must [`fail`] with.
#[track_caller]
pub fn failure_of<T>(action: impl FnOnce() -> T) -> &'static str {
    let outcome = catch_unwind(AssertUnwindSafe(action));
    *outcome.err().expect("a panic").downcast().expect("a &str")
}
