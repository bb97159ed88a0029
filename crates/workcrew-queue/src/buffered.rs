//! The queues that store items. They differ only in their storage.

use std::fmt;

use crate::blocking::{Parts, Private, Sealed, forward_queue};
use crate::buffer::Buffer;
use crate::error::check_capacity;
use crate::priority::ByPriority;
use crate::store::Store;
use crate::{BlockingQueue, CapacityError, MAX_CAPACITY, Storage};

/// An array queue allocates up front, and a failed allocation would abort the process.
const MAX_ARRAY_BYTES: usize = 1 << 30;

/// The most items that an array queue can be made to hold.
pub const fn max_array_capacity<T>() -> usize {
    MAX_ARRAY_BYTES / size_of::<(u64, T)>()
}

/// A first-in, first-out queue that allocates all its room up front.
///
/// ```
/// use workcrew_queue::{ArrayBlockingQueue, BlockingQueue, PutError};
///
/// let queue = ArrayBlockingQueue::new(1)?;
/// queue.offer('a')?;
/// assert_eq!(queue.offer('b'), Err(PutError::Full('b')));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ArrayBlockingQueue<T>(Buffer<T>);

impl<T> ArrayBlockingQueue<T> {
    /// A queue for exactly `capacity` items.
    ///
    /// # Errors
    /// If `capacity` is zero, or its slots would take more than 1 GiB.
    pub fn new(capacity: usize) -> Result<Self, CapacityError> {
        // Each slot holds a sequence number beside its item.
        let capacity = check_capacity(capacity, max_array_capacity::<T>())?;
        Ok(Self(Buffer::new(Store::array(capacity), Some(capacity))))
    }
}

/// A first-in, first-out queue that allocates as it fills and frees as it drains.
///
/// ```
/// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
///
/// let queue = LinkedBlockingQueue::bounded(100_000)?;
/// queue.put(1)?;
/// assert_eq!(queue.remaining_capacity(), Some(99_999));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LinkedBlockingQueue<T>(Buffer<T>);

impl<T> LinkedBlockingQueue<T> {
    /// A queue for exactly `capacity` items.
    ///
    /// # Errors
    /// If `capacity` is zero or above [`MAX_CAPACITY`].
    pub fn bounded(capacity: usize) -> Result<Self, CapacityError> {
        let capacity = check_capacity(capacity, MAX_CAPACITY)?;
        Ok(Self(Buffer::new(Store::linked(), Some(capacity))))
    }

    /// A queue limited only by memory.
    pub fn unbounded() -> Self {
        Self(Buffer::new(Store::linked(), None))
    }
}

impl<T> Default for LinkedBlockingQueue<T> {
    /// An unbounded queue.
    fn default() -> Self {
        Self::unbounded()
    }
}

/// A queue that serves the highest key first, and equal keys in order of arrival.
///
/// The key is computed once per item, under the queue's lock: it must not call into the queue.
///
/// ```
/// use workcrew_queue::{BlockingQueue, PriorityBlockingQueue};
///
/// let queue = PriorityBlockingQueue::unbounded(|word: &&str| word.len());
/// for word in ["of", "longest", "to"] {
///     queue.put(word)?;
/// }
/// assert_eq!(queue.drain(), ["longest", "of", "to"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PriorityBlockingQueue<T>(Buffer<T>);

impl<T: Send + 'static> PriorityBlockingQueue<T> {
    /// A queue for exactly `capacity` items, ordered by `key`.
    ///
    /// # Errors
    /// If `capacity` is zero or above [`MAX_CAPACITY`].
    pub fn bounded<K, F>(capacity: usize, key: F) -> Result<Self, CapacityError>
    where
        K: Ord + Send + 'static,
        F: Fn(&T) -> K + Send + 'static,
    {
        CustomBlockingQueue::bounded(capacity, ByPriority::new(key)).map(|queue| Self(queue.0))
    }

    /// A queue limited only by memory, ordered by `key`.
    pub fn unbounded<K, F>(key: F) -> Self
    where
        K: Ord + Send + 'static,
        F: Fn(&T) -> K + Send + 'static,
    {
        Self(CustomBlockingQueue::unbounded(ByPriority::new(key)).0)
    }
}

/// A queue in the order of your own [`Storage`].
///
/// ```
/// use workcrew_queue::{BlockingQueue, CustomBlockingQueue, Storage};
///
/// # struct NewestFirst(Vec<char>);
/// # impl Storage<char> for NewestFirst {
/// #     fn push(&mut self, item: char) { self.0.push(item) }
/// #     fn pop(&mut self) -> Option<char> { self.0.pop() }
/// #     fn retain(&mut self, keep: &mut dyn FnMut(&char) -> bool) { self.0.retain(keep) }
/// # }
/// let stack = CustomBlockingQueue::bounded(2, NewestFirst(Vec::new()))?;
/// stack.put('a')?;
/// stack.put('b')?;
/// assert_eq!(stack.take()?, 'b');
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct CustomBlockingQueue<T>(Buffer<T>);

impl<T> CustomBlockingQueue<T> {
    /// A queue for exactly `capacity` items.
    ///
    /// # Errors
    /// If `capacity` is zero or above [`MAX_CAPACITY`].
    pub fn bounded(
        capacity: usize,
        storage: impl Storage<T> + 'static,
    ) -> Result<Self, CapacityError> {
        let capacity = check_capacity(capacity, MAX_CAPACITY)?;
        Ok(Self(Buffer::new(Store::locked(storage), Some(capacity))))
    }

    /// A queue limited only by memory.
    pub fn unbounded(storage: impl Storage<T> + 'static) -> Self {
        Self(Buffer::new(Store::locked(storage), None))
    }
}

macro_rules! buffered_queues {
    ($($name:ident),*) => {$(
        impl<T: Send> BlockingQueue<T> for $name<T> {
            forward_queue!(queue => queue.0);
        }

        impl<T> Sealed<T> for $name<T> {
            fn into_parts(self: Box<Self>, _: Private) -> Parts<T> {
                self.0.into_parts()
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.describe(stringify!($name), f)
            }
        }
    )*};
}

buffered_queues!(
    ArrayBlockingQueue,
    LinkedBlockingQueue,
    PriorityBlockingQueue,
    CustomBlockingQueue
);
