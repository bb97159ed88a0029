//! The queue that stores nothing.

use std::thread;

use workcrew_queue::{BlockingQueue, PutError, SynchronousQueue, TakeError};
use workcrew_testkit::{wait_until, watchdog};

use crate::kinds::*;

#[test]
fn an_offer_succeeds_only_while_a_taker_waits() {
    watchdog(|| {
        let queue = SynchronousQueue::new();
        assert!(matches!(queue.offer(0), Err(PutError::Full(0))));
        let offer = || {
            wait_until("the taker waits", || queue.offer(1).is_ok());
            assert!(matches!(queue.offer(2), Err(PutError::Full(2))));
        };
        assert_eq!(released_by(1, |_| queue.take(), offer), [Ok(1)]);
    });
}

#[test]
fn a_taker_that_timed_out_is_no_longer_waiting() {
    watchdog(|| {
        let queue = SynchronousQueue::new();
        assert_eq!(queue.take_timeout(MOMENT), Err(TakeError::Empty));
        assert!(matches!(queue.offer(1), Err(PutError::Full(1))));
    });
}

#[test]
fn it_is_empty_even_while_a_producer_waits_and_poll_takes_from_that_producer() {
    watchdog(|| {
        let queue = SynchronousQueue::new();
        let poll = || {
            assert_eq!((queue.len(), queue.is_empty()), (0, true));
            assert_eq!(
                (queue.capacity(), queue.remaining_capacity()),
                (Some(0), Some(0))
            );
            wait_until("the producer waits", || queue.poll() == Ok(7));
        };
        released_by(1, |_| queue.put(7).unwrap(), poll);
    });
}

#[test]
fn drain_takes_from_waiting_producers() {
    watchdog(|| {
        let (queue, mut items) = (SynchronousQueue::new(), Vec::new());
        let drain = || {
            wait_until("every producer waits", || {
                items.extend(queue.drain());
                items.len() == 3
            });
        };
        released_by(3, |item| queue.put(item).unwrap(), drain);
        assert_eq!(sorted(items), [0, 1, 2]);
    });
}

#[test]
fn an_item_handed_over_just_before_close_is_delivered() {
    watchdog(|| {
        for item in 0..20 {
            let queue = SynchronousQueue::new();
            thread::scope(|scope| {
                let taker = scope.spawn(|| queue.take());
                wait_until("the taker waits", || queue.offer(item).is_ok());
                queue.close();
                assert_eq!(taker.join().unwrap(), Ok(item));
            });
        }
    });
}
