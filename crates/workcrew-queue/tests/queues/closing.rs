//! Closing a queue, and dropping it.

use std::error::Error;
use std::sync::{Arc, Barrier};
use std::thread;

use workcrew_queue::{CapacityError, PutError, TakeError};

use crate::kinds::*;

#[test]
fn a_closed_queue_refuses_everything_at_once() {
    on(ALL, |kind| {
        let queue = kind.empty(1);
        for _ in 0..2 {
            queue.close();
            assert!(queue.is_closed());
            for put in [queue.offer(1), queue.put(1), queue.put_timeout(1, FOR_EVER)] {
                assert!(matches!(put, Err(PutError::Closed(1))));
            }
            let takes = [queue.poll(), queue.take(), queue.take_timeout(FOR_EVER)];
            assert_eq!(takes, [Err(TakeError::Closed); 3]);
        }
    });
}

#[test]
fn takers_get_what_is_left_and_then_closed() {
    on(BUFFERED, |kind| {
        let queue = kind.empty(5);
        (0..5).for_each(|item| queue.offer(item).unwrap());
        queue.close();
        assert!(matches!(queue.offer(5), Err(PutError::Closed(5))));
        let takes = [queue.poll(), queue.take(), queue.take_timeout(FOR_EVER)];
        assert_eq!(takes, [Ok(0), Ok(1), Ok(2)]);
        assert_eq!(queue.drain(), [3, 4]);
        assert_eq!(queue.take(), Err(TakeError::Closed));
    });
}

#[test]
fn close_wakes_every_taker() {
    on(ALL, |kind| {
        let queue = kind.empty::<u8>(1);
        let takes = released_by(4, |_| queue.take(), || queue.close());
        assert_eq!(takes, [Err(TakeError::Closed); 4]);
    });
}

#[test]
fn close_wakes_every_producer_with_its_own_item() {
    on(LIMITED, |kind| {
        let queue = kind.full();
        let puts = released_by(4, |n| queue.put(n + 1), || queue.close());
        for (put, item) in puts.into_iter().zip(1..) {
            assert!(matches!(put, Err(PutError::Closed(back)) if back == item));
        }
        assert!(queue.drain().iter().all(|&item| item == 0));
    });
}

#[test]
fn an_item_racing_close_is_either_delivered_or_handed_back() {
    on(ALL, |kind| {
        for close_after in 0..10 {
            let (queue, start) = (kind.empty(2), Barrier::new(3));
            let produce = |first: usize| {
                start.wait();
                let items = first..first + 100;
                Vec::from_iter(items.filter_map(|n| queue.put(n).err().map(PutError::into_inner)))
            };
            let consume = || {
                start.wait();
                let mut taken = Vec::from_iter((0..close_after).map(|_| queue.take().unwrap()));
                queue.close();
                taken.extend(std::iter::from_fn(|| queue.take().ok()));
                taken
            };
            let fates = thread::scope(|scope| {
                let [a, b] = [0, 100].map(|first| scope.spawn(move || produce(first)));
                [consume(), a.join().unwrap(), b.join().unwrap()]
            });
            assert_eq!(sorted(fates.concat()), Vec::from_iter(0..200));
        }
    });
}

#[test]
fn dropping_a_queue_drops_each_remaining_item_once() {
    on(BUFFERED, |kind| {
        let (queue, item) = (kind.empty(100), Arc::new(()));
        (0..100).for_each(|_| queue.offer(item.clone()).unwrap());
        (0..40).for_each(|_| drop(queue.take()));
        queue.close();
        assert_eq!(Arc::strong_count(&item), 61);
        drop(queue);
        assert_eq!(Arc::strong_count(&item), 1);
    });
}

#[test]
fn errors_box_and_tell_their_cases_apart() {
    struct NotDebug;
    let capacity: CapacityError = Kind::Array.try_new::<u8>(0).err().unwrap();
    let errors: [Box<dyn Error + Send + Sync>; 5] = [
        PutError::Full(NotDebug).into(),
        PutError::Closed(NotDebug).into(),
        TakeError::Empty.into(),
        TakeError::Closed.into(),
        capacity.into(),
    ];
    for (error, word) in errors
        .iter()
        .zip(["full", "closed", "empty", "closed", "capacity"])
    {
        assert!(error.to_string().contains(word), "{error}");
    }
}
