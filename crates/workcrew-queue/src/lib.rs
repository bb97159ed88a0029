#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod blocking;
mod buffer;
mod buffered;
mod error;
#[cfg(workcrew_loom)]
mod model;
mod priority;
mod storage;
mod store;
mod synchronous;

pub use blocking::BlockingQueue;
pub use buffered::{
    ArrayBlockingQueue, CustomBlockingQueue, LinkedBlockingQueue, PriorityBlockingQueue,
};
pub use error::{CapacityError, MAX_CAPACITY, PutError, TakeError};
pub use storage::Storage;
pub use synchronous::SynchronousQueue;

/// For the other workcrew crates only. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::blocking::{Parts, Private};
    pub use crate::buffered::max_array_capacity;
    pub use crate::error::check_capacity;
    pub use crate::store::Store;
}
