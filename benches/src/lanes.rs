//! Order per key: workcrew's lanes, and the lanes that people write by hand over another pool.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread;

use workcrew::prelude::*;
use workcrew::{KeyedLanes, Lane, ThreadPoolExecutor};

use crate::case::Figure;
use crate::payload::task;
use crate::pools::Pool;
use crate::pools::peers::Boxed;
use crate::workloads::flood;

pub(crate) fn execute(pool: &ThreadPoolExecutor, keys: u64, submitters: u64, tasks: u64) -> Figure {
    let lanes: KeyedLanes<u64> = Lane::builder().build_keyed(pool.spawner()).unwrap();
    flood(submitters, tasks, |number| {
        lanes.key(number % keys).execute(task(number)).unwrap();
    })
}

pub(crate) fn hand_made(pool: &Arc<impl Pool>, keys: u64, submitters: u64, tasks: u64) -> Figure {
    let lanes = HandMade::over(Arc::clone(pool));
    let figure = flood(submitters, tasks, |number| {
        lanes.execute(number % keys, task(number));
    });
    lanes.close();
    figure
}

struct HandMade<P> {
    pool: Arc<P>,
    /// A key is present while one of its tasks is in the pool.
    waiting: Mutex<HashMap<u64, VecDeque<Boxed>>>,
}

impl<P: Pool> HandMade<P> {
    fn over(pool: Arc<P>) -> Arc<Self> {
        let waiting = Mutex::default();
        Arc::new(Self { pool, waiting })
    }

    fn execute(self: &Arc<Self>, key: u64, task: impl FnOnce() + Send + 'static) {
        match self.waiting.lock().unwrap().entry(key) {
            Entry::Occupied(busy) => return busy.into_mut().push_back(Box::new(task)),
            Entry::Vacant(idle) => idle.insert(VecDeque::new()),
        };
        self.release(key, task);
    }

    fn release(self: &Arc<Self>, key: u64, task: impl FnOnce() + Send + 'static) {
        let lanes = Arc::clone(self);
        self.pool.execute(move || {
            task();
            if let Some(next) = lanes.next(key) {
                lanes.release(key, next);
            }
        });
    }

    fn next(&self, key: u64) -> Option<Boxed> {
        let mut waiting = self.waiting.lock().unwrap();
        let Entry::Occupied(mut busy) = waiting.entry(key) else {
            unreachable!("key {key} ran a task while idle");
        };
        let next = busy.get_mut().pop_front();
        if next.is_none() {
            busy.remove();
        }
        next
    }

    /// Waits for the tasks to let go of the pool, which must not be dropped on its own worker.
    fn close(self: Arc<Self>) {
        while Arc::strong_count(&self) > 1 {
            thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hand_made_lanes_keep_order_per_key_and_forget_idle_keys() {
        let pool = Arc::new(threadpool::ThreadPool::new(4));
        let lanes = HandMade::over(Arc::clone(&pool));
        let (sender, receiver) = crossbeam_channel::unbounded();
        for number in 0..3000 {
            let sender = sender.clone();
            lanes.execute(number % 3, move || sender.send(number).unwrap());
        }
        pool.join();
        let ran: Vec<u64> = receiver.try_iter().collect();
        for key in 0..3 {
            let of_key = ran.iter().copied().filter(|number| number % 3 == key);
            assert!(of_key.eq((key..3000).step_by(3)), "key {key}: {ran:?}");
        }
        assert!(lanes.waiting.lock().unwrap().is_empty());
    }
}
