//! The blocking queues, on their own.

use std::sync::Arc;

use workcrew::queue::{
    ArrayBlockingQueue, BlockingQueue, LinkedBlockingQueue, PutError, SynchronousQueue, TakeError,
};
use workcrew_sync::{Deadline, WaitList, advance};

use crate::harness::{Preemptions, Probe, TIMEOUT, check, race};

fn one_slot() -> Arc<ArrayBlockingQueue<u8>> {
    Arc::new(ArrayBlockingQueue::new(1).unwrap())
}

fn unbounded() -> Arc<LinkedBlockingQueue<u8>> {
    Arc::new(LinkedBlockingQueue::unbounded())
}

#[test]
fn put_against_take() {
    check(Preemptions(3), || {
        let queue = one_slot();
        let producer = race(&queue, |queue| [queue.put(1), queue.put(2)]);
        assert_eq!([queue.take(), queue.take()], [Ok(1), Ok(2)]);
        assert_eq!(producer.join().unwrap(), [Ok(()), Ok(())]);
    });
}

#[test]
fn two_offers_for_the_last_place() {
    check(Preemptions(4), || {
        let queue = Arc::new(LinkedBlockingQueue::bounded(1).unwrap());
        let rival = race(&queue, |queue| queue.offer(1).is_ok());
        let won = queue.offer(2).is_ok();
        assert_ne!(won, rival.join().unwrap());
        assert_eq!(queue.drain(), [if won { 2 } else { 1 }]);
    });
}

#[test]
fn blocked_put_against_take_and_close() {
    check(Preemptions(2), || {
        let queue = one_slot();
        queue.put(1).unwrap();
        let producer = race(&queue, |queue| queue.put(2));
        let closer = race(&queue, |queue| queue.close());
        let taken: Vec<_> = std::iter::from_fn(|| queue.take().ok()).collect();
        match producer.join().unwrap() {
            Ok(()) => assert_eq!(taken, [1, 2]),
            refused => assert_eq!((refused, taken), (Err(PutError::Closed(2)), vec![1])),
        }
        closer.join().unwrap();
    });
}

#[test]
fn close_against_a_blocked_put() {
    check(Preemptions(4), || {
        let queue = one_slot();
        queue.put(1).unwrap();
        let producer = race(&queue, |queue| queue.put(2));
        queue.close();
        assert_eq!(producer.join().unwrap(), Err(PutError::Closed(2)));
    });
}

/// The taker that loses the item must still learn that the queue is spent.
#[test]
fn two_takers_for_the_last_item_of_a_closed_queue() {
    check(Preemptions(3), || {
        let queue = unbounded();
        queue.put(1).unwrap();
        let rival = race(&queue, |queue| queue.take());
        queue.close();
        let mut taken = [queue.take(), rival.join().unwrap()];
        taken.sort_by_key(Result::is_err);
        assert_eq!(taken, [Ok(1), Err(TakeError::Closed)]);
    });
}

/// A taker that finds an item by itself must pass on a wake-up that was meant for another item.
#[test]
fn two_puts_against_two_takers() {
    check(Preemptions(1), || {
        let queue = unbounded();
        let takers = [(); 2].map(|()| race(&queue, |queue| queue.take().unwrap()));
        queue.put(1).unwrap();
        queue.put(2).unwrap();
        let mut taken = takers.map(|taker| taker.join().unwrap());
        taken.sort();
        assert_eq!(taken, [1, 2]);
    });
}

/// A taker that is woken as it times out must use the item, or the patient one sleeps beside it.
#[test]
fn take_time_out_against_put() {
    check(Preemptions(1), || {
        let queue = unbounded();
        let hasty = race(&queue, |queue| {
            if let Ok(item) = queue.take_timeout(TIMEOUT) {
                queue.put(item).unwrap();
            }
        });
        let patient = race(&queue, |queue| queue.take());
        loom::thread::yield_now();
        advance(TIMEOUT);
        queue.put(1).unwrap();
        assert_eq!(patient.join().unwrap(), Ok(1));
        queue.close();
        hasty.join().unwrap();
    });
}

#[test]
fn taker_time_out_against_hand_off() {
    check(Preemptions(4), || {
        let queue = Arc::new(SynchronousQueue::new());
        let taker = race(&queue, |queue| queue.take_timeout(TIMEOUT));
        let clock = loom::thread::spawn(|| advance(TIMEOUT));
        let offered = queue.offer(1);
        clock.join().unwrap();
        queue.close();
        assert_eq!(taker.join().unwrap().ok(), offered.ok().map(|()| 1));
    });
}

#[test]
fn putter_time_out_against_hand_off() {
    check(Preemptions(4), || {
        let queue = Arc::new(SynchronousQueue::new());
        let putter = race(&queue, |queue| queue.put_timeout(1, TIMEOUT));
        let clock = loom::thread::spawn(|| advance(TIMEOUT));
        let polled = queue.poll();
        clock.join().unwrap();
        queue.close();
        match putter.join().unwrap() {
            Ok(()) => assert_eq!(polled, Ok(1)),
            Err(PutError::Full(item) | PutError::Closed(item)) => {
                assert_eq!((item, polled), (1, Err(TakeError::Empty)));
            }
            Err(other) => panic!("{other:?}"),
        }
    });
}

/// A listed waiter finds what it wants by itself, just as it is picked for another's wake-up.
#[test]
fn unused_notification_against_a_second_waiter() {
    check(Preemptions(3), || {
        let (list, changed) = (Arc::new(WaitList::default()), Probe::default());
        let tries = Probe::default();
        let second = list.wait_for(Deadline::NEVER, || {
            let is_listed = tries.hit() > 0;
            is_listed.then(|| {
                let seen = changed.clone();
                let attempt = move || (seen.hits() > 0).then_some(());
                let second = race(&list, |list| list.wait_for(Deadline::NEVER, attempt));
                loom::thread::yield_now();
                changed.hit();
                list.notify_one();
                second
            })
        });
        assert_eq!(second.unwrap().join().unwrap(), Some(()));
    });
}
