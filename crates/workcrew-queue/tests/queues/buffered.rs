//! Capacity and order of the queues that store items.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use workcrew_queue::{ArrayBlockingQueue, MAX_CAPACITY, PutError};

use crate::kinds::*;

#[test]
fn a_capacity_of_zero_or_past_the_limit_is_an_error_that_names_it() {
    on(&[BOUNDED], |kind| {
        for capacity in [0, MAX_CAPACITY + 1, usize::MAX] {
            let message = kind.try_new::<u8>(capacity).err().unwrap().to_string();
            assert!(message.contains(&capacity.to_string()), "{message}");
        }
    });
}

#[test]
fn the_largest_capacity_costs_nothing_until_it_is_used() {
    on(&[&[Kind::Linked, Kind::Priority, Kind::Custom]], |kind| {
        let queue = kind.empty(MAX_CAPACITY);
        queue.offer([0_u8; 4096]).unwrap();
        assert_eq!(queue.remaining_capacity(), Some(MAX_CAPACITY - 1));
    });
}

#[test]
fn an_array_too_large_to_allocate_is_an_error() {
    assert!(ArrayBlockingQueue::<[u8; 4096]>::new(MAX_CAPACITY).is_err());
}

#[test]
fn capacity_is_exact_lap_after_lap() {
    on(&[BOUNDED], |kind| {
        for capacity in [1, 2, 3, 31, 32, 33, 100] {
            let queue = kind.empty(capacity);
            assert_eq!(queue.capacity(), Some(capacity));
            (0..capacity).for_each(|item| queue.offer(item).unwrap());
            for item in capacity..4 * capacity {
                assert_eq!(queue.offer(item).unwrap_err().into_inner(), item);
                assert_eq!(
                    (queue.len(), queue.remaining_capacity()),
                    (capacity, Some(0))
                );
                assert_eq!(queue.poll(), Ok(item - capacity));
                queue.offer(item).unwrap();
            }
        }
    });
}

#[test]
fn an_unbounded_queue_always_has_room() {
    on(&[UNBOUNDED], |kind| {
        let queue = kind.empty(1);
        (0..3_000).for_each(|item| queue.offer(item).unwrap());
        assert_eq!((queue.capacity(), queue.remaining_capacity()), (None, None));
        assert_eq!(queue.drain(), Vec::from_iter(0..3_000));
    });
}

#[test]
fn a_zero_time_out_succeeds_when_there_is_no_need_to_wait() {
    on(BUFFERED, |kind| {
        let queue = kind.empty(1);
        queue.put_timeout((), Duration::ZERO).unwrap();
        assert_eq!(queue.take_timeout(Duration::ZERO), Ok(()));
    });
}

#[test]
fn racing_offers_fill_exactly_the_capacity() {
    on(&[BOUNDED], |kind| {
        let (queue, start) = (kind.empty(500), Barrier::new(4));
        let offer_many = || {
            start.wait();
            (0..200).filter(|&item| queue.offer(item).is_ok()).count()
        };
        let accepted = thread::scope(|scope| {
            let racers = [(); 4].map(|()| scope.spawn(offer_many));
            racers.map(|racer| racer.join().unwrap())
        });
        assert_eq!((accepted.iter().sum::<usize>(), queue.len()), (500, 500));
    });
}

#[test]
fn contention_reads_as_neither_full_nor_empty() {
    on(BUFFERED, |kind| {
        // Each thread adds one item before it removes one, so both always have to succeed.
        let (queue, start) = (kind.empty(4), Barrier::new(4));
        let offer_and_poll = || {
            start.wait();
            for item in 0..1_000 {
                queue.offer(item).unwrap();
                assert!((1..=4).contains(&queue.len()));
                queue.poll().unwrap();
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(offer_and_poll))));
    });
}

#[test]
fn a_drain_wakes_a_producer_for_every_place_it_frees() {
    on(&[BOUNDED], |kind| {
        let queue = kind.empty(3);
        (0..3).for_each(|item| queue.offer(item).unwrap());
        let mut items = Vec::new();
        released_by(3, |n| queue.put(3 + n).unwrap(), || items = queue.drain());
        items.extend(queue.drain());
        assert_eq!(items[..3], [0, 1, 2]);
        assert_eq!(sorted(items), [0, 1, 2, 3, 4, 5]);
    });
}

#[test]
fn one_free_place_in_a_long_queue_lets_a_producer_in() {
    on(&[BOUNDED], |kind| {
        let queue = kind.empty(64);
        (0..64).for_each(|item| queue.offer(item).unwrap());
        released_by(
            1,
            |_| queue.put(64).unwrap(),
            || assert_eq!(queue.poll(), Ok(0)),
        );
        assert!(matches!(queue.offer(65), Err(PutError::Full(65))));
    });
}
