//! Queues whose order the user decides.

use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use workcrew_queue::{
    BlockingQueue, CustomBlockingQueue, PriorityBlockingQueue, PutError, Storage, TakeError,
};
use workcrew_testkit::watchdog;

/// Last in, first out, and panics at a zero.
struct Stack(Vec<u8>);

impl Storage<u8> for Stack {
    fn push(&mut self, item: u8) {
        self.0.push(nonzero(&item));
    }

    fn pop(&mut self) -> Option<u8> {
        self.0.pop()
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&u8) -> bool) {
        self.0.retain(keep);
    }
}

fn nonzero(item: &u8) -> u8 {
    if *item == 0 {
        resume_unwind(Box::new("zero"));
    }
    *item
}

#[test]
fn priority_is_highest_first_and_first_in_among_equals() {
    let queue = PriorityBlockingQueue::unbounded(|word: &&str| word.len());
    for word in ["b", "three", "to", "a", "seven", "of"] {
        queue.offer(word).unwrap();
    }
    assert_eq!(queue.poll(), Ok("three"));
    assert_eq!(queue.drain(), ["seven", "to", "of", "b", "a"]);
}

#[test]
fn any_ordered_key_will_do() {
    let queue = PriorityBlockingQueue::unbounded(|n: &u32| Reverse(n.to_string()));
    [9, 10, 2].into_iter().for_each(|n| queue.offer(n).unwrap());
    assert_eq!(queue.drain(), [10, 2, 9]);
}

#[test]
fn a_full_priority_queue_refuses_even_the_most_urgent() {
    let queue = PriorityBlockingQueue::bounded(1, |n: &u8| *n).unwrap();
    queue.offer(1).unwrap();
    assert!(matches!(queue.offer(9), Err(PutError::Full(9))));
}

#[test]
fn a_users_storage_decides_the_order() {
    let queue = CustomBlockingQueue::unbounded(Stack(Vec::new()));
    (1..=3).for_each(|item| queue.offer(item).unwrap());
    assert_eq!(queue.poll(), Ok(3));
    assert_eq!(queue.drain(), [2, 1]);
}

#[test]
fn a_panic_in_a_key_or_in_storage_costs_no_place_and_hangs_nobody() {
    watchdog(|| {
        let queues: [Box<dyn BlockingQueue<u8>>; 2] = [
            Box::new(PriorityBlockingQueue::bounded(2, nonzero).unwrap()),
            Box::new(CustomBlockingQueue::bounded(2, Stack(Vec::new())).unwrap()),
        ];
        for queue in queues {
            queue.offer(1).unwrap();
            catch_unwind(AssertUnwindSafe(|| queue.offer(0))).unwrap_err();
            assert_eq!(queue.len(), 1);
            queue.offer(2).unwrap();
            queue.close();
            let takes = [(); 3].map(|()| queue.take());
            assert_eq!(takes, [Ok(2), Ok(1), Err(TakeError::Closed)]);
        }
    });
}

#[test]
fn a_panic_in_the_destructor_of_a_key_loses_no_item() {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Fragile;

    impl Drop for Fragile {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }

    let queue = PriorityBlockingQueue::unbounded(|_: &u8| Fragile);
    queue.offer(1).unwrap();
    queue.close();
    assert_eq!(
        [queue.poll(), queue.poll()],
        [Ok(1), Err(TakeError::Closed)]
    );
}
