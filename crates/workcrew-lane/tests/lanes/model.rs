//! Random steps on keyed lanes, against a sequential model of them.

use std::collections::VecDeque;

use workcrew::Lane;
use workcrew_testkit::prelude::*;

const KEYS: usize = 3;

#[test]
fn keyed_lanes_release_and_refuse_as_the_model_does() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut limit, capacity, per_key) = (rng.usize(1..4), rng.usize(1..8), rng.usize(1..5));
        let keeper = Arc::new(Keeper::new());
        let builder = Lane::builder()
            .limit(limit)
            .capacity(capacity)
            .capacity_per_key(per_key);
        let lanes = builder.build_keyed(keeper.clone()).unwrap();
        let mut waiting: [VecDeque<u64>; KEYS] = Default::default();
        let mut released: [Vec<Job>; KEYS] = Default::default();
        let mut handles = Vec::new();

        for step in 0..200 {
            let key = rng.usize(..KEYS);
            match rng.u8(..10) {
                0..5 => {
                    let all: usize = waiting.iter().map(VecDeque::len).sum();
                    let fits = released[key].len() < limit
                        || all < capacity && waiting[key].len() < per_key;
                    let result = lanes.key(key).task().tag(step).submit(|| ());
                    assert_eq!(result.is_ok(), fits, "seed {seed}, step {step}");
                    if let Ok(handle) = result {
                        handles.push((step, handle));
                        waiting[key].push_back(step);
                    }
                }
                5..8 if !released[key].is_empty() => {
                    let job = released[key].swap_remove(rng.usize(..released[key].len()));
                    if rng.bool() { job.run() } else { drop(job) }
                }
                8 if !handles.is_empty() => {
                    let (tag, handle) = handles.swap_remove(rng.usize(..handles.len()));
                    handle.cancel();
                    waiting
                        .iter_mut()
                        .for_each(|tags| tags.retain(|&it| it != tag));
                    released
                        .iter_mut()
                        .for_each(|jobs| jobs.retain(|job| job.tag() != tag));
                }
                9 => {
                    limit = rng.usize(1..4);
                    lanes.set_limit(limit).unwrap();
                }
                _ => {}
            }
            for job in keeper.take() {
                let key = waiting
                    .iter()
                    .position(|tags| tags.front() == Some(&job.tag()));
                let key = key.unwrap_or_else(|| panic!("out of order: seed {seed}, step {step}"));
                assert!(released[key].len() < limit, "seed {seed}, step {step}");
                waiting[key].pop_front();
                released[key].push(job);
            }
            let open = |key: usize| waiting[key].len() + released[key].len();
            let is_held_back = |key: usize| !waiting[key].is_empty() && released[key].len() < limit;
            assert!(!(0..KEYS).any(is_held_back), "seed {seed}, step {step}");
            assert_eq!(
                lanes.stats().queued,
                (0..KEYS).map(open).sum(),
                "seed {seed}"
            );
            assert_balanced(&lanes.stats());
        }
        drop(lanes.shutdown_now());
        assert!(lanes.is_terminated(), "seed {seed}");
    }
}
