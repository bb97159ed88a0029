#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

/// A doc example, with an empty queue for two letters in `queue`.
macro_rules! example {
    ($($line:literal),*) => {
        concat!(
            "\n```\n# use workcrew_queue::*;\n",
            "# use std::time::Duration;\n",
            "# let queue = LinkedBlockingQueue::<char>::bounded(2)?;\n",
            $($line, "\n",)*
            "# Ok::<(), Box<dyn std::error::Error>>(())\n```"
        )
    };
}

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
