//! Controlling and composing tasks, through the public API alone.

mod awaiting;
mod bounds;
mod cancellation;
mod completion;
mod deadlines;
mod handles;
mod indirection;
mod invoke;
mod map;
mod nested;
mod priorities;
mod scope;
mod scope_hostile;
mod shutdown_now;
mod submit_async;
mod tokens;
