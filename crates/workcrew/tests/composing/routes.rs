//! Every kind of scheduler that has one thread behind it.

use workcrew::{Lane, Scheduler};
use workcrew_testkit::prelude::*;

pub type Route = Arc<dyn Scheduler>;

pub const MOMENT: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Runs `test` on pools, spawners, a lane and a key, and audits the pool afterwards.
pub fn on_each_scheduler(test: fn(&Route, &dyn Pool)) {
    watchdog(move || {
        let run = |kind: &str, route: Route, pool: &dyn Pool| {
            println!("on {kind}");
            test(&route, pool);
            close_and_audit(pool);
        };
        let fixed = || Arc::new(Executors::fixed(1).unwrap());
        let pool = fixed();
        run("a pool", pool.clone(), &*pool);
        let pool = Arc::new(Executors::single());
        run("a single thread", pool.clone(), &*pool);
        let pool = Executors::bounded(1, 4).unwrap();
        run("a bounded pool's spawner", Arc::new(pool.spawner()), &pool);
        let pool = Executors::work_stealing(1).unwrap();
        run("a stealing spawner", Arc::new(pool.spawner()), &pool);
        let pool = Executors::scheduled(1).unwrap();
        run("the scheduler's spawner", Arc::new(pool.spawner()), &pool);
        let pool = fixed();
        run("a lane", Arc::new(Lane::serial(pool.spawner())), &*pool);
        let pool = fixed();
        let keys = Lane::builder().limit(1).build_keyed(pool.spawner());
        run("a key", Arc::new(keys.unwrap().key(7)), &*pool);
    });
}
