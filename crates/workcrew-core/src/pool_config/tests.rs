use std::collections::BTreeMap;
use std::time::Duration;

use super::{PolicyConfig, PoolConfig};
use crate::Growth;

const STORED: &str = include_str!("stored-0.1.toml");

type Pools = BTreeMap<String, PoolConfig>;

fn read(text: &str) -> PoolConfig {
    toml::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// Checks that TOML and JSON both refuse the setting, with all of `words` in their messages.
#[track_caller]
fn assert_refused(key: &str, value: &str, words: &[&str]) {
    let toml = toml::from_str::<PoolConfig>(&format!("\n{key} = {value}")).unwrap_err();
    assert!(toml.to_string().contains("line 2"), "{toml}");
    let json = format!(r#"{{"{key}": {}}}"#, value.replace('=', ":"));
    let json = serde_json::from_str::<PoolConfig>(&json).unwrap_err();
    for message in [toml.message(), &json.to_string()] {
        for word in words.iter().chain([&key]) {
            assert!(message.contains(word), "no {word} in: {message}");
        }
    }
}

#[test]
fn a_file_stored_by_version_0_1_keeps_its_meaning() {
    let web = PoolConfig {
        core_threads: Some(5),
        max_threads: Some(200),
        keep_alive: Some(Duration::from_secs(90)),
        allow_core_timeout: Some(false),
        queue_capacity: Some(100_000),
        target_queue_wait: None,
        growth: Some(Growth::QueueFirst),
        policy: Some(PolicyConfig::Abort),
    };
    let batch = PoolConfig {
        keep_alive: Some(Duration::new(37_091_538, 7_008_009)),
        allow_core_timeout: Some(true),
        queue_capacity: Some(PoolConfig::UNBOUNDED),
        growth: Some(Growth::Adaptive),
        policy: Some(PolicyConfig::BlockFor(Duration::from_secs(2))),
        ..PoolConfig::default()
    };
    let pools: Pools = toml::from_str(STORED).unwrap();
    assert_eq!(pools["web"], web);
    assert_eq!(pools["batch"], batch);
    assert_eq!(pools["empty"], PoolConfig::default());
    assert_eq!(pools["eager"].growth, Some(Growth::ThreadsFirst));
    assert_eq!(pools["eager"].policy, Some(PolicyConfig::CallerRuns));
    assert_eq!(pools["lossy"].policy, Some(PolicyConfig::Discard));
    assert_eq!(pools["latest"].policy, Some(PolicyConfig::DiscardOldest));
    assert_eq!(pools["patient"].policy, Some(PolicyConfig::Block));

    let written = toml::Table::try_from(pools).unwrap();
    assert_eq!(written, STORED.parse().unwrap());
}

#[test]
fn whatever_is_written_reads_back_equal() {
    let mut rng = fastrand::Rng::with_seed(1);
    let edges = [
        Duration::ZERO,
        Duration::from_nanos(1),
        Duration::from_micros(250),
        Duration::MAX,
    ];
    let counts = [0, 1, 200, usize::MAX - 1, usize::MAX];
    for round in 0..500 {
        let random = Duration::new(rng.u64(..) >> rng.u32(..64), rng.u32(..1_000_000_000));
        let time = edges.get(round).copied().unwrap_or(random);
        let config = PoolConfig {
            core_threads: counts.get(rng.usize(..6)).copied(),
            max_threads: counts.get(rng.usize(..6)).copied(),
            keep_alive: Some(time),
            allow_core_timeout: rng.bool().then(|| rng.bool()),
            queue_capacity: counts.get(rng.usize(..6)).copied(),
            target_queue_wait: rng.bool().then_some(time),
            growth: rng.bool().then_some(Growth::Adaptive),
            policy: Some(PolicyConfig::BlockFor(time)),
        };
        assert_eq!(read(&toml::to_string(&config).unwrap()), config);
        let json = serde_json::to_string(&config).unwrap();
        assert_eq!(serde_json::from_str::<PoolConfig>(&json).unwrap(), config);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = format!(
        "\u{feff}{}",
        STORED.lines().collect::<Vec<_>>().join("\r\n")
    );
    let expected: Pools = toml::from_str(STORED).unwrap();
    assert_eq!(toml::from_str::<Pools>(&windows).unwrap(), expected);
    assert_eq!(read("\u{feff}core_threads = 5\r\n").core_threads, Some(5));
}

#[test]
fn letter_case_and_separators_do_not_matter_in_values() {
    for growth in [
        "THREADS_FIRST",
        "threads_first",
        "ThreadsFirst",
        " Threads-First ",
    ] {
        assert_eq!(
            read(&format!("growth = '{growth}'")).growth,
            Some(Growth::ThreadsFirst)
        );
    }
    for (written, usual) in [
        ("policy = 'Discard_Oldest'", "policy = 'discard-oldest'"),
        ("policy = { BLOCK = '2S' }", "policy = { block = '2s' }"),
        (
            "queue_capacity = 'Unbounded'",
            "queue_capacity = 'unbounded'",
        ),
    ] {
        assert_eq!(read(written), read(usual));
    }
}

#[test]
fn durations_read_as_people_write_them() {
    for (text, micros) in [
        ("'500ms'", 500_000),
        ("'500 MS'", 500_000),
        ("'1m30s'", 90_000_000),
        ("'1 minute 30 seconds'", 90_000_000),
        ("'1M'", 60_000_000),
        ("'1.5s'", 1_500_000),
        ("'1ms 250µs'", 1_250),
        ("'0'", 0),
        ("0", 0),
    ] {
        let config = read(&format!("keep_alive = {text}"));
        assert_eq!(
            config.keep_alive,
            Some(Duration::from_micros(micros)),
            "{text}"
        );
    }
}

#[test]
fn a_duration_without_a_unit_or_out_of_range_is_refused() {
    for value in [
        "10",
        "1.5",
        "-1",
        r#""10""#,
        r#""""#,
        r#""-5s""#,
        r#""1,5s""#,
        r#""1m 30""#,
        r#""1 30s""#,
        r#""1h 1 30s""#,
        r#""1 .5s""#,
        r#""1m0""#,
        r#""10 sekunden""#,
        r#""99999999999999999999s""#,
        r#""18446744073709551615s 1000ms""#,
    ] {
        assert_refused("keep_alive", value, &[value, "unit", "500ms"]);
        let block = format!(r#"{{ "block" = {value} }}"#);
        assert_refused("policy", &block, &[value, "unit", "500ms"]);
    }
}

#[test]
fn every_value_may_be_a_string_as_in_an_environment_variable() {
    use serde::Deserialize;
    use serde::de::value::{Error, MapDeserializer};

    let variables = [
        ("core_threads", "5"),
        ("max_threads", " 200 "),
        ("keep_alive", "90s"),
        ("allow_core_timeout", "FALSE"),
        ("queue_capacity", "100000"),
        ("growth", "queue-first"),
        ("policy", "abort"),
    ];
    let config = PoolConfig::deserialize(MapDeserializer::<_, Error>::new(variables.into_iter()));
    assert_eq!(
        config.unwrap(),
        toml::from_str::<Pools>(STORED).unwrap()["web"]
    );
    assert_eq!(
        read("allow_core_timeout = 'true'").allow_core_timeout,
        Some(true)
    );
    assert_refused(
        "queue_capacity",
        &format!(r#""{}""#, usize::MAX),
        &["unbounded"],
    );
}

#[test]
fn a_count_that_is_negative_huge_or_not_whole_is_refused() {
    for key in ["core_threads", "max_threads", "queue_capacity"] {
        for value in ["-1", "2.5", r#""many""#, r#""-1""#, r#""1 0""#, "true"] {
            assert_refused(key, value, &[value, "a number of"]);
        }
        assert_refused(key, "99999999999999999999", &["a number of"]);
    }
    assert_refused("queue_capacity", &usize::MAX.to_string(), &["unbounded"]);
}

#[test]
fn an_unknown_key_or_value_is_named_with_the_choices() {
    for key in ["max_thread", "max-threads", "MAX_THREADS"] {
        assert_refused(key, "8", &["core_threads", "max_threads", "policy"]);
    }
    assert_refused(
        "growth",
        r#""Eager""#,
        &["Eager", "queue-first", "adaptive"],
    );
    assert_refused("policy", r#""drop""#, &["drop", "abort", "{ block ="]);
    assert_refused("policy", r#"{ "blok" = "2s" }"#, &["blok", "abort"]);
    assert_refused("policy", r#"{ "block" = "2s", "then" = 1 }"#, &["then"]);
    assert_refused("policy", "{}", &["abort"]);
    assert_refused("allow_core_timeout", r#""yes""#, &["yes", "true or false"]);
}

#[test]
fn json_may_give_a_key_as_null_but_not_twice() {
    let json = serde_json::from_str::<PoolConfig>;
    let nulls = json(r#"{"max_threads": null, "policy": null}"#);
    assert_eq!(nulls.unwrap(), PoolConfig::default());
    for twice in [
        r#"{"max_threads": 1, "max_threads": 2}"#,
        r#"{"policy": {"block": "1s", "Block": "2s"}}"#,
    ] {
        assert!(json(twice).unwrap_err().to_string().contains("duplicate"));
    }
}

#[test]
fn a_growth_or_policy_can_be_a_field_of_another_type() {
    let growth: Growth = serde_json::from_str(r#""adaptive""#).unwrap();
    let policy: PolicyConfig = serde_json::from_str(r#""block""#).unwrap();
    assert_eq!((growth, policy), (Growth::Adaptive, PolicyConfig::Block));
}
