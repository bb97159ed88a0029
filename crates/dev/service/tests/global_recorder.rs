//! A recorder that comes after the pool, and erases idle series. This is a process of its own,
//! because a global recorder can be installed only once.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use workcrew::{Lane, ThreadPoolExecutor};
use workcrew_service::Scrape;
use workcrew_testkit::prelude::*;

#[test]
fn series_appear_with_a_late_recorder_and_return_after_it_erases_them() {
    watchdog(|| {
        let builder = ThreadPoolExecutor::builder().name("db").core_threads(1);
        let pool = builder.build().unwrap();
        let lane = Lane::builder().name("lane").build(pool.spawner()).unwrap();
        let gate = Gate::holding(&lane, 1);
        (0..2).for_each(|_| lane.execute(|| ()).unwrap());

        let exporter = PrometheusBuilder::new();
        let exporter = exporter.idle_timeout(MetricKindMask::ALL, Some(Duration::from_millis(200)));
        let recorder = exporter.build_recorder();
        let handle = recorder.handle();
        metrics::set_global_recorder(recorder).unwrap();
        let shows = |expected: &[(&str, &str, f64)]| {
            let scrape = Scrape(handle.render());
            for &(metric, name, value) in expected {
                let series = format!(r#"executor_{metric}{{name="{name}"}}"#);
                assert_eq!(scrape.get(&series), Some(value), "{series}");
            }
        };
        lane.execute(|| ()).unwrap();
        shows(&[
            ("queued", "db", 3.0),
            ("queued", "lane", 3.0),
            ("pool_size", "db", 1.0),
        ]);

        gate.open();
        assert!(pool.wait_idle(PATIENCE));
        for name in ["db", "lane"] {
            shows(&[("queued", name, 0.0), ("active", name, 0.0)]);
        }

        wait_until("the series are erased", || {
            !handle.render().contains("name=")
        });
        pool.execute(|| ()).unwrap();
        assert!(pool.wait_idle(PATIENCE));
        shows(&[
            ("completed", "db", 1.0),
            ("queued", "db", 0.0),
            ("pool_size", "db", 1.0),
        ]);
    });
}
