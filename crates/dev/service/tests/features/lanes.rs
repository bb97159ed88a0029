use metrics_exporter_prometheus::PrometheusBuilder;
use workcrew::{Executors, Lane, ManualExecutor, prelude::*};
use workcrew_service::Scrape;

#[test]
fn a_named_lane_reports_its_own_series_without_its_keys() {
    let (recorder, manual) = (
        PrometheusBuilder::new().build_recorder(),
        ManualExecutor::new(),
    );
    let builder = Lane::builder().name("db").capacity(1);
    let lanes = metrics::with_local_recorder(&recorder, || builder.build_keyed(manual.clone()));
    let get = |series: &str| Scrape(recorder.handle().render()).get(series);

    assert!(
        lanes
            .unwrap()
            .key("secret")
            .execute_all([|| (); 3])
            .is_err()
    );
    assert_eq!(get(r#"executor_queued{name="db"}"#), Some(2.0));
    assert_eq!(
        get(r#"executor_rejected{name="db",reason="saturated"}"#),
        Some(1.0)
    );
    manual.run_until_idle();
    assert_eq!(get(r#"executor_completed{name="db"}"#), Some(2.0));
    assert_eq!(get(r#"executor_queued{name="db"}"#), Some(0.0));
    assert_eq!(get(r#"executor_active{name="db"}"#), Some(0.0));
    assert!(!recorder.handle().render().contains("secret"));
    assert!(!recorder.handle().render().contains("executor_pool"));
}

#[test]
fn the_queued_gauge_is_raised_before_a_task_can_start() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let builder = Lane::builder().name("db");
    let outer = metrics::with_local_recorder(&recorder, || builder.build(Executors::inline()));
    let (lane, metrics) = (Lane::serial(outer.unwrap()), recorder.handle());
    let queued = move || Scrape(metrics.render()).get(r#"executor_queued{name="db"}"#);

    // The second task waits for the first, and then starts inside the call that releases it.
    let same = lane.clone();
    let second = lane.submit(move || same.submit(queued).unwrap()).unwrap();
    assert_eq!(second.join().unwrap().join().unwrap(), Some(0.0));
}

#[test]
fn the_active_gauge_counts_a_worker_once_when_tasks_nest() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let builder = Lane::builder().name("db");
    let lane = metrics::with_local_recorder(&recorder, || builder.build(Executors::inline()));
    let (lane, metrics) = (lane.unwrap(), recorder.handle());
    let active = move || Scrape(metrics.render()).get(r#"executor_active{name="db"}"#);

    let (same, look) = (lane.clone(), active.clone());
    let outer = lane.submit(move || [same.submit(look.clone()).unwrap().join().unwrap(), look()]);
    assert_eq!(outer.unwrap().join().unwrap(), [Some(1.0); 2]);
    assert_eq!(active(), Some(0.0));
}
