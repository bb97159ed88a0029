//! Lanes, as their users see them.

mod admission;
mod bounds;
mod closures;
mod features;
mod model;
mod order;
mod parents;
mod permits;
mod shares;
mod shutdown;
mod waiting;

use workcrew::{Executor, Lane, LaneBuilder};
use workcrew_testkit::prelude::*;

fn serial() -> LaneBuilder {
    Lane::builder().limit(1)
}

/// Runs `test` on a serial lane, a key and a nested lane, over each of the pools.
fn on_each_lane(threads: usize, test: fn(Arc<dyn Executor>)) {
    on_each_executor(threads, move |pool| {
        let keyed = Lane::builder().build_keyed(pool.dyn_spawner()).unwrap();
        test(Arc::new(Lane::serial(pool.dyn_spawner())));
        test(Arc::new(keyed.key("plain")));
        test(Arc::new(Lane::serial(Lane::new(keyed.key("nested")))));
        assert!(keyed.wait_idle(FOR_EVER));
        assert_balanced(&keyed.stats());
    });
}
