//! Waiting for many tasks: batches, scopes, streams and completion order.

pub(crate) mod batch;
mod completion;
mod map;
mod scope;

pub use completion::CompletionService;
pub use map::{Map, MapUnordered, ScopedMap};
pub use scope::{ScopedHandle, ScopedTaskBuilder};
