//! What can go wrong with a queue.

use std::fmt;

/// The largest capacity of a bounded queue. An array queue must also fit in 1 GiB.
pub const MAX_CAPACITY: usize = i32::MAX as usize;

/// An item was not added. It is handed back.
///
/// ```
/// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
///
/// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
/// queue.close();
/// assert_eq!(queue.put('a').unwrap_err().into_inner(), 'a');
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PutError<T> {
    /// There was no room, or on a synchronous queue no taker, in the time allowed.
    #[error("the queue is full")]
    Full(T),
    /// The queue is closed.
    #[error("the queue is closed")]
    Closed(T),
}

impl<T> PutError<T> {
    /// Takes the item back.
    pub fn into_inner(self) -> T {
        match self {
            Self::Full(item) | Self::Closed(item) => item,
        }
    }
}

impl<T> fmt::Debug for PutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

/// No item was taken.
///
/// ```
/// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue, TakeError};
///
/// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
/// assert_eq!(queue.poll(), Err(TakeError::Empty));
/// queue.close();
/// assert_eq!(queue.poll(), Err(TakeError::Closed));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum TakeError {
    /// None came in the time allowed.
    #[error("the queue is empty")]
    Empty,
    /// The queue is closed, and nothing is left in it.
    #[error("the queue is closed and empty")]
    Closed,
}

/// A queue cannot have the capacity asked for.
///
/// ```
/// use workcrew_queue::{ArrayBlockingQueue, CapacityError};
///
/// assert_eq!(ArrayBlockingQueue::<char>::new(0).err(), Some(CapacityError::Zero));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CapacityError {
    /// The capacity was zero.
    #[error(
        "a queue capacity of 0 holds nothing: use at least 1, or a SynchronousQueue for direct hand-off"
    )]
    Zero,
    /// The capacity was past the limit.
    #[error(
        "a queue capacity of {capacity} is past the limit: use at most {limit}, or an unbounded queue"
    )]
    #[non_exhaustive]
    TooLarge {
        /// What was asked for.
        capacity: usize,
        /// The most this kind of queue can hold.
        limit: usize,
    },
}

/// Accepts a capacity from 1 to `limit`.
pub fn check_capacity(capacity: usize, limit: usize) -> Result<usize, CapacityError> {
    match capacity {
        0 => Err(CapacityError::Zero),
        _ if capacity > limit => Err(CapacityError::TooLarge { capacity, limit }),
        _ => Ok(capacity),
    }
}
