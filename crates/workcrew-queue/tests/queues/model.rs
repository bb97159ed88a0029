//! Random sequences of operations, on each queue and on a `VecDeque`.

use std::collections::VecDeque;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use workcrew_queue::{BlockingQueue, PriorityBlockingQueue, PutError, TakeError};

use crate::kinds::*;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Item {
    serial: usize,
    priority: u8,
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    Offer { priority: u8 },
    PutNow { priority: u8 },
    Poll,
    TakeNow,
    Drain,
    Close,
}

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    let operation = prop_oneof![
        60 => (0..4_u8).prop_map(|priority| Operation::Offer { priority }),
        40 => (0..4_u8).prop_map(|priority| Operation::PutNow { priority }),
        40 => Just(Operation::Poll),
        25 => Just(Operation::TakeNow),
        2 => Just(Operation::Drain),
        1 => Just(Operation::Close),
    ];
    vec(operation, 0..120)
}

struct Model {
    items: VecDeque<Item>,
    capacity: Option<usize>,
    closed: bool,
    key: fn(&Item) -> u8,
}

impl Model {
    fn new(capacity: Option<usize>, key: fn(&Item) -> u8) -> Self {
        Self {
            items: VecDeque::new(),
            capacity,
            closed: false,
            key,
        }
    }

    fn offer(&mut self, item: Item) -> Result<(), PutError<Item>> {
        if self.closed {
            return Err(PutError::Closed(item));
        }
        if self.capacity == Some(self.items.len()) {
            return Err(PutError::Full(item));
        }
        let key = self.key;
        let place = self.items.partition_point(|ahead| key(ahead) >= key(&item));
        self.items.insert(place, item);
        Ok(())
    }

    fn poll(&mut self) -> Result<Item, TakeError> {
        let none = if self.closed {
            TakeError::Closed
        } else {
            TakeError::Empty
        };
        self.items.pop_front().ok_or(none)
    }

    fn check(mut self, queue: &dyn BlockingQueue<Item>, operations: &[Operation]) {
        for (serial, &operation) in operations.iter().enumerate() {
            match operation {
                Operation::Offer { priority } => {
                    let item = Item { serial, priority };
                    assert_eq!(queue.offer(item), self.offer(item));
                }
                Operation::PutNow { priority } => {
                    let item = Item { serial, priority };
                    assert_eq!(queue.put_timeout(item, Duration::ZERO), self.offer(item));
                }
                Operation::Poll => assert_eq!(queue.poll(), self.poll()),
                Operation::TakeNow => assert_eq!(queue.take_timeout(Duration::ZERO), self.poll()),
                Operation::Drain => assert_eq!(queue.drain(), Vec::from_iter(self.items.drain(..))),
                Operation::Close => {
                    queue.close();
                    self.closed = true;
                }
            }
            let len = self.items.len();
            assert_eq!((queue.len(), queue.is_empty()), (len, len == 0));
            assert_eq!(
                queue.remaining_capacity(),
                self.capacity.map(|all| all - len)
            );
            assert_eq!(queue.is_closed(), self.closed);
        }
        assert_eq!(queue.drain(), Vec::from(self.items));
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_queue_behaves_like_a_deque(capacity in 1..12_usize, operations in operations()) {
        for (kinds, limit) in [(BOUNDED, Some(capacity)), (UNBOUNDED, None), (SYNCHRONOUS, Some(0))] {
            for kind in kinds {
                Model::new(limit, |_| 0).check(&*kind.empty(capacity), &operations);
            }
        }
    }

    #[test]
    fn a_priority_queue_behaves_like_a_sorted_deque(
        capacity in 1..12_usize,
        operations in operations(),
    ) {
        let key = |item: &Item| item.priority;
        let bounded = PriorityBlockingQueue::bounded(capacity, key).unwrap();
        Model::new(Some(capacity), key).check(&bounded, &operations);
        Model::new(None, key).check(&PriorityBlockingQueue::unbounded(key), &operations);
    }
}
