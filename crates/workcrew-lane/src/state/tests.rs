//! The state alone, with no threads and a clock that the test moves.

use std::collections::VecDeque;
use std::sync::Arc;

use workcrew_sync::__private::ManualTime;

use workcrew_task::__private::{Blocker, Ending, HeldJob, Strand, Task};
use workcrew_task::Job;

use super::*;

struct Unheard;

impl Link for Unheard {}

struct Bench {
    _link: Arc<dyn Link>,
    state: State<usize>,
    time: Arc<ManualTime>,
    submitted: u64,
    /// The tasks that have a permit, oldest first.
    released: VecDeque<TaskId>,
}

impl Bench {
    fn new(per_key: usize, total: usize) -> Self {
        let (time, rate) = (Arc::<ManualTime>::default(), None);
        let link: Arc<dyn Link> = Arc::new(Unheard);
        let limits = Limits {
            per_key,
            total,
            rate,
        };
        Self {
            state: State::new(
                limits,
                Clock::Manual(time.clone()),
                Arc::downgrade(&link),
                None,
            ),
            _link: link,
            time,
            released: VecDeque::new(),
            submitted: 0,
        }
    }

    fn submit(&mut self, key: usize) {
        let queue = self.state.queue_of(&key, key as u32);
        let (number, at) = (self.submitted, None);
        self.submitted += 1;
        let job = Job::new(|| ()).with_task();
        self.state
            .keep(job, Arrival { queue, number, at }, None)
            .unwrap();
        self.advance(queue);
    }

    fn advance(&mut self, changed: Id) {
        while let Some(Released { id, .. }) = self.state.release_next(changed) {
            let queue = id.queue;
            self.released.push_back(id);
            self.state.refresh(queue, || None);
        }
        self.state.refresh(changed, || None);
    }

    fn start(&mut self, id: TaskId) -> Task {
        let task = self.state.task_of(id).unwrap();
        assert!(self.state.start_task(id, &task, Strand::current()));
        task
    }

    /// Runs the oldest released task for as long as its key's tasks take, and returns that key.
    fn run_one(&mut self, millis_by_key: &[u64]) -> Option<usize> {
        let id = self.released.pop_front()?;
        let queue = id.queue;
        let key = self.state.queues[queue].key;
        self.start(id);
        self.time.advance(Duration::from_millis(
            millis_by_key[key % millis_by_key.len()],
        ));
        self.state.finish(id, Ending::Completed);
        self.advance(queue);
        Some(key)
    }
}

#[test]
fn keys_share_time_by_weight_whatever_their_tasks_take() {
    const MILLIS: [u64; 3] = [2, 10, 40];
    let (mut bench, weights, mut used) = (Bench::new(1, 1), [1, 2, 5], [0; 3]);
    for (key, weight) in weights.into_iter().enumerate() {
        bench.state.set_weight(key, key as u32, weight);
        (0..1000).for_each(|_| bench.submit(key));
    }
    while used.iter().sum::<u64>() < 8000 {
        let key = bench.run_one(&MILLIS).unwrap();
        used[key] += MILLIS[key];
    }
    for (used, weight) in used.into_iter().zip(weights) {
        assert!(
            used.abs_diff(1000 * u64::from(weight)) <= 80,
            "{used} ms at weight {weight}"
        );
    }
}

#[test]
fn a_borrower_from_another_key_is_in_the_way_of_the_lenders_key() {
    let mut bench = Bench::new(1, 1);
    [0, 0, 1].into_iter().for_each(|key| bench.submit(key));
    let (queue, lender) = (bench.released[0].queue, bench.start(bench.released[0]));
    let state = &mut bench.state;
    let other = TaskId {
        queue: state.find(&1, 1).unwrap(),
        serial: 2,
    };
    let borrower = state.borrow(other, Some(&lender)).unwrap();
    let Blocker::Behind(permits) = state.blocker(queue) else {
        panic!("the key has no free permit");
    };
    assert_eq!(permits.holders, [lender, borrower.task().unwrap().clone()]);
}

#[test]
fn a_key_that_idles_between_long_tasks_gains_nothing_by_it() {
    const MILLIS: [u64; 2] = [2, 40];
    let (mut bench, mut used) = (Bench::new(1, 1), [0; 2]);
    (0..2000).for_each(|_| bench.submit(0));
    bench.submit(1);
    while used.iter().sum::<u64>() < 4000 {
        let key = bench.run_one(&MILLIS).unwrap();
        used[key] += MILLIS[key];
        if key == 1 {
            bench.submit(1);
        }
    }
    assert!(used[1].abs_diff(2000) <= 120, "{used:?}");
}

#[test]
fn every_key_is_forgotten_in_the_end_and_few_while_the_lane_is_busy() {
    for total in [2, usize::MAX] {
        let mut bench = Bench::new(1, total);
        for key in 0..5000 {
            bench.submit(key);
            if key > 0 {
                bench.run_one(&[1]);
            }
            assert!(bench.state.keys.len() < 1100);
        }
        while bench.run_one(&[1]).is_some() {}
        assert!(bench.state.is_idle());
        assert_eq!(
            (
                bench.state.queues.iter().count(),
                bench.state.counts.permits
            ),
            (0, 0)
        );
    }
}

#[test]
fn a_capacity_leaves_out_only_as_many_as_could_be_running() {
    let mut bench = Bench::new(1, usize::MAX);
    let capacity = Capacity {
        is_own: true,
        target_wait: None,
        total: 2,
        per_key: 1,
        parallelism: 2,
    };
    let routes = [0, 0, 0, 1, 2, 3].map(|key| {
        let queue = bench.state.queue_of(&key, key as u32);
        let route = bench.state.route(queue, false, Some(&capacity));
        if route != Route::Full {
            bench.submit(key);
        }
        route
    });
    use Route::{Full, Through, Wait};
    assert_eq!(routes, [Through, Wait, Full, Through, Through, Full]);
}

#[test]
fn the_list_for_evictions_goes_with_the_keys() {
    let mut bench = Bench::new(1, usize::MAX);
    (0..5_000).for_each(|key| bench.submit(key));
    assert!(bench.state.victim_of_lane(2, u64::MAX).is_some());
    assert_eq!(bench.state.by_age.len(), 5_000);
    while bench.run_one(&[0; 5_000]).is_some() {}
    assert_eq!(bench.state.by_age.capacity(), 0);
}
