use metrics_exporter_prometheus::PrometheusBuilder;
use workcrew::{Lane, ManualExecutor, prelude::*};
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
}
