//! Waiting, timing out, and handing every item over exactly once.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use workcrew_queue::{PutError, TakeError};

use crate::kinds::*;

#[test]
fn an_empty_queue_says_so_no_earlier_than_the_time_out() {
    on(ALL, |kind| {
        let queue = kind.empty::<u8>(1);
        assert!(queue.is_empty() && !queue.is_closed() && queue.drain().is_empty());
        assert_eq!(queue.poll(), Err(TakeError::Empty));
        for timeout in [Duration::ZERO, MOMENT] {
            // A stray unpark is no time-out.
            thread::current().unpark();
            let start = Instant::now();
            assert_eq!(queue.take_timeout(timeout), Err(TakeError::Empty));
            assert!(start.elapsed() >= timeout);
        }
    });
}

#[test]
fn a_full_queue_gives_the_item_back_no_earlier_than_the_time_out() {
    on(LIMITED, |kind| {
        let queue = kind.full();
        assert!(matches!(queue.offer(1), Err(PutError::Full(1))));
        for timeout in [Duration::ZERO, MOMENT] {
            thread::current().unpark();
            let start = Instant::now();
            assert!(matches!(
                queue.put_timeout(2, timeout),
                Err(PutError::Full(2))
            ));
            assert!(start.elapsed() >= timeout);
        }
        assert!(queue.drain().iter().all(|&item| item == 0));
    });
}

#[test]
fn a_burst_of_items_wakes_as_many_takers() {
    on(ALL, |kind| {
        let queue = kind.empty(4);
        let take = |taker| match taker % 2 {
            0 => queue.take().unwrap(),
            _ => queue.take_timeout(FOR_EVER).unwrap(),
        };
        let taken = released_by(4, take, || (0..4).for_each(|n| queue.put(n).unwrap()));
        assert_eq!(sorted(taken), [0, 1, 2, 3]);
    });
}

#[test]
fn each_take_lets_a_waiting_producer_in() {
    on(LIMITED, |kind| {
        let queue = kind.full();
        let put = |producer| match producer % 2 {
            0 => queue.put(producer + 1).unwrap(),
            _ => queue.put_timeout(producer + 1, FOR_EVER).unwrap(),
        };
        released_by(4, put, || {
            let items = std::iter::repeat_with(|| queue.take().unwrap());
            assert_eq!(sorted(items.filter(|&n| n > 0).take(4)), [1, 2, 3, 4]);
        });
    });
}

/// Passes numbered items from three producers to three takers, and checks each one's arrival.
fn assert_delivered_once_and_in_order(
    queue: &Queue<usize>,
    put: impl Fn(usize) -> Result<(), PutError<usize>> + Sync,
    take: impl Fn() -> Result<usize, TakeError> + Sync,
) {
    const EACH: usize = 100;
    let start = Barrier::new(6);
    let produce = |producer| {
        start.wait();
        for item in producer * EACH..(producer + 1) * EACH {
            while let Err(refused) = put(item) {
                assert!(matches!(refused, PutError::Full(back) if back == item));
            }
        }
    };
    let consume = || {
        start.wait();
        let attempts = std::iter::repeat_with(&take);
        let open = attempts.take_while(|attempt| *attempt != Err(TakeError::Closed));
        open.flatten().collect::<Vec<_>>()
    };
    let taken = thread::scope(|scope| {
        let takers = [(); 3].map(|()| scope.spawn(consume));
        let producers = [0, 1, 2].map(|producer| scope.spawn(move || produce(producer)));
        producers.into_iter().for_each(|p| p.join().unwrap());
        queue.close();
        takers.map(|taker| taker.join().unwrap())
    });
    for items in &taken {
        for producer in 0..3 {
            assert!(
                items
                    .iter()
                    .filter(|&item| item / EACH == producer)
                    .is_sorted()
            );
        }
    }
    assert_eq!(sorted(taken.concat()), Vec::from_iter(0..3 * EACH));
}

#[test]
fn many_producers_and_takers_pass_every_item_once_and_in_order() {
    on(ALL, |kind| {
        let queue = kind.empty(2);
        assert_delivered_once_and_in_order(&queue, |item| queue.put(item), || queue.take());
    });
}

#[test]
fn time_outs_that_race_with_hand_overs_lose_and_repeat_nothing() {
    on(ALL, |kind| {
        let (queue, timeout) = (kind.empty(1), Duration::from_micros(20));
        let put = |item| queue.put_timeout(item, timeout);
        assert_delivered_once_and_in_order(&queue, put, || queue.take_timeout(timeout));
    });
}

#[test]
fn a_taker_that_gives_up_does_not_swallow_anothers_wake_up() {
    on(ALL, |kind| {
        let (queue, replies) = (kind.empty(1), kind.empty(1));
        thread::scope(|scope| {
            for timeout in [FOR_EVER, Duration::from_micros(30)] {
                let (queue, replies) = (&queue, &replies);
                // The impatient taker leaves for good at its first time-out.
                scope.spawn(move || {
                    while let Ok(item) = queue.take_timeout(timeout) {
                        replies.put(item).unwrap();
                    }
                });
            }
            for item in 0..50 {
                queue.put(item).unwrap();
                assert_eq!(replies.take(), Ok(item));
            }
            queue.close();
        });
    });
}
