//! The trait for an order of your own.

/// Keeps the items of a [`CustomBlockingQueue`](crate::CustomBlockingQueue), and decides which is
/// next. The queue does the locking, counting, waiting and waking.
///
/// These methods run under the queue's lock. They must be quick, must not call into the queue or
/// its pool, and must give back every item they were given: a pool waits for each task it took.
/// A panic in `push` reaches the producer, and must drop the item, which is then still under the
/// lock. One elsewhere is contained and counts as finding nothing, so a taker may wait for the next
/// item. Any method added later will have a default.
///
/// ```
/// use workcrew_queue::{BlockingQueue, CustomBlockingQueue, Storage};
///
/// struct NewestFirst<T>(Vec<T>);
///
/// impl<T: Send> Storage<T> for NewestFirst<T> {
///     fn push(&mut self, item: T) {
///         self.0.push(item);
///     }
///     fn pop(&mut self) -> Option<T> {
///         self.0.pop()
///     }
///     fn retain(&mut self, keep: &mut dyn FnMut(&T) -> bool) {
///         self.0.retain(keep);
///     }
/// }
///
/// let queue = CustomBlockingQueue::unbounded(NewestFirst(Vec::new()));
/// queue.put("first")?;
/// queue.put("second")?;
/// assert_eq!(queue.drain(), ["second", "first"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Storage<T>: Send {
    /// Keeps `item`. The queue has already checked its capacity.
    fn push(&mut self, item: T);

    /// Gives up the next item. Returns `None` only when there is none.
    fn pop(&mut self) -> Option<T>;

    /// Calls `keep` once for each item, and drops those it refuses, leaving the rest in order.
    /// A pool clears out cancelled and expired tasks this way before it takes its next job, so that
    /// they use up nobody's turn. With a long queue of very short tasks it does so less often, and
    /// `pop` may give one up, which is harmless.
    fn retain(&mut self, keep: &mut dyn FnMut(&T) -> bool);

    /// Gives up the item that `DiscardOldest` should drop. By default, the next one.
    fn evict(&mut self) -> Option<T> {
        self.pop()
    }
}
