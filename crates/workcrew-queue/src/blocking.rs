//! The interface that all the queues share.

use std::time::Duration;

use crate::store::Store;
use crate::{PutError, TakeError};

/// A closable queue for many producers and many consumers.
///
/// The trait is sealed. For an order of your own, implement [`Storage`](crate::Storage). In the
/// examples of its methods, `queue` starts empty and has room for two items.
///
/// ```
/// use workcrew_queue::{ArrayBlockingQueue, BlockingQueue};
///
/// let queue: Box<dyn BlockingQueue<char>> = Box::new(ArrayBlockingQueue::new(2)?);
/// queue.put('a')?;
/// assert_eq!(queue.take()?, 'a');
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait BlockingQueue<T>: Send + Sync + Sealed<T> {
    /// Adds `item` if there is room now.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue, PutError};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.offer('a')?;
    /// queue.offer('b')?;
    /// assert_eq!(queue.offer('c'), Err(PutError::Full('c')));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the item back if the queue is full or closed.
    fn offer(&self, item: T) -> Result<(), PutError<T>>;

    /// Adds `item`, waiting for room.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.put('a')?;
    /// assert_eq!(queue.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Hands the item back if the queue is closed first.
    fn put(&self, item: T) -> Result<(), PutError<T>> {
        self.put_timeout(item, Duration::MAX)
    }

    /// Adds `item`, waiting at most `timeout` for room.
    ///
    /// # Errors
    /// Hands the item back if the time runs out or the queue is closed first.
    fn put_timeout(&self, item: T, timeout: Duration) -> Result<(), PutError<T>>;

    /// Takes the next item if there is one now.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue, TakeError};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// assert_eq!(queue.poll(), Err(TakeError::Empty));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Says whether the queue is just empty, or closed as well.
    fn poll(&self) -> Result<T, TakeError>;

    /// Takes the next item, waiting for one.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// std::thread::scope(|threads| {
    ///     threads.spawn(|| queue.put('a'));
    ///     assert_eq!(queue.take(), Ok('a'));
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`TakeError::Closed`] once the queue is closed and empty.
    fn take(&self) -> Result<T, TakeError> {
        self.take_timeout(Duration::MAX)
    }

    /// Takes the next item, waiting at most `timeout` for one.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue, TakeError};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// assert_eq!(queue.take_timeout(Duration::from_millis(1)), Err(TakeError::Empty));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`TakeError::Empty`] if the time runs out, [`TakeError::Closed`] once closed and empty.
    fn take_timeout(&self, timeout: Duration) -> Result<T, TakeError>;

    /// Takes every item that is there now, in queue order.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.put('a')?;
    /// queue.put('b')?;
    /// assert_eq!(queue.drain(), ['a', 'b']);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "drainTo")]
    fn drain(&self) -> Vec<T>;

    /// Refuses new items and wakes every waiter. Items already in the queue can still be taken.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue, TakeError};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.put('a')?;
    /// queue.close();
    /// assert_eq!((queue.take(), queue.take()), (Ok('a'), Err(TakeError::Closed)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn close(&self);

    /// Whether [`close`](Self::close) has been called.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.close();
    /// assert!(queue.is_closed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn is_closed(&self) -> bool;

    /// The most items the queue holds, or `None` if it is unbounded.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// assert_eq!(queue.capacity(), Some(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn capacity(&self) -> Option<usize>;

    /// The number of items in the queue.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.put('a')?;
    /// assert_eq!(queue.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "size")]
    fn len(&self) -> usize;

    /// Whether the queue holds no item.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// assert!(queue.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many more items fit, or `None` if the queue is unbounded.
    ///
    /// ```
    /// use workcrew_queue::{BlockingQueue, LinkedBlockingQueue};
    ///
    /// let queue = LinkedBlockingQueue::<char>::bounded(2)?;
    /// queue.put('a')?;
    /// assert_eq!(queue.remaining_capacity(), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "remainingCapacity")]
    fn remaining_capacity(&self) -> Option<usize> {
        self.capacity()
            .map(|capacity| capacity.saturating_sub(self.len()))
    }
}

/// Keeps [`BlockingQueue`] to this crate's types.
pub trait Sealed<T> {
    /// Takes the queue apart, for a pool that does its own waiting and waking.
    #[doc(hidden)]
    fn into_parts(self: Box<Self>, _: Private) -> Parts<T>;
}

/// Keeps generic code outside workcrew from calling the method of `Sealed`.
#[derive(Debug)]
pub struct Private;

/// A queue without its waiting and waking.
#[derive(Debug)]
pub struct Parts<T> {
    /// Where the items are kept.
    pub store: Store<T>,
    /// `None` if unbounded; zero for a synchronous queue.
    pub capacity: Option<usize>,
    /// Whether the queue had been closed.
    pub closed: bool,
}

impl<T, Q: BlockingQueue<T> + ?Sized> Sealed<T> for Box<Q> {
    fn into_parts(self: Box<Self>, private: Private) -> Parts<T> {
        Q::into_parts(*self, private)
    }
}

/// Implements the required methods by calling those of `$target`.
macro_rules! forward_queue {
    ($queue:ident => $target:expr) => {
        #[inline]
        fn offer(&self, item: T) -> Result<(), $crate::PutError<T>> {
            let $queue = self;
            $target.offer(item)
        }
        #[inline]
        fn put_timeout(
            &self,
            item: T,
            timeout: std::time::Duration,
        ) -> Result<(), $crate::PutError<T>> {
            let $queue = self;
            $target.put_timeout(item, timeout)
        }
        #[inline]
        fn poll(&self) -> Result<T, $crate::TakeError> {
            let $queue = self;
            $target.poll()
        }
        #[inline]
        fn take_timeout(&self, timeout: std::time::Duration) -> Result<T, $crate::TakeError> {
            let $queue = self;
            $target.take_timeout(timeout)
        }
        fn drain(&self) -> Vec<T> {
            let $queue = self;
            $target.drain()
        }
        fn close(&self) {
            let $queue = self;
            $target.close();
        }
        fn is_closed(&self) -> bool {
            let $queue = self;
            $target.is_closed()
        }
        fn capacity(&self) -> Option<usize> {
            let $queue = self;
            $target.capacity()
        }
        fn len(&self) -> usize {
            let $queue = self;
            $target.len()
        }
    };
}
pub(crate) use forward_queue;

impl<T, Q: BlockingQueue<T> + ?Sized> BlockingQueue<T> for Box<Q> {
    forward_queue!(queue => queue.as_ref());
}
