//! The pool's file, as people save it and as they get it wrong.

use tempfile::NamedTempFile;

use super::*;

const SAMPLE: &str = include_str!("../pool.toml");

/// A wrong line, and what its report must name.
const BAD_LINES: [(&str, &str); 10] = [
    ("max_treads = 4", "max_treads"),
    ("Max_Threads = 4", "max_threads"),
    ("max_threads = -4", "max_threads"),
    ("max_threads = 0", "0 threads"),
    ("max_threads = 4000000000", "4000000000"),
    ("max_threads = 99999999999999999999999", "max_threads"),
    ("queue_capacity = 4000000000", "4000000000"),
    ("queue_capacity = 1,000", "queue_capacity"),
    ("keep_alive = 30", "keep_alive"),
    ("growth = \"fast\"", "growth"),
];

fn load(text: &str) -> Result<ThreadPoolExecutor> {
    let file = NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    pool::load(pool::defaults(drop)?, file.path())
}

#[test]
fn the_file_reads_the_same_however_it_is_saved() {
    let expected = load(SAMPLE).unwrap().config();
    assert_eq!(expected.max_threads, Some(8));
    for text in [
        Vec::from_iter(SAMPLE.lines()).join("\r\n"),
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace("threads-first", "Threads_First"),
        SAMPLE.replace("30s", "30 S"),
    ] {
        assert_eq!(load(&text).unwrap().config(), expected, "{text:?}");
    }
}

#[test]
fn a_bad_file_stops_the_start_and_names_its_fault() {
    for (line, fault) in BAD_LINES {
        let report = format!("{:#}", load(line).unwrap_err());
        assert!(report.contains(fault), "{report}");
    }
}

#[cfg(unix)]
#[test]
fn sighup_applies_a_good_file_and_nothing_of_a_bad_one() {
    use nix::sys::signal::{Signal, raise};
    watchdog(|| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _entered = runtime.enter();
        let pool = Arc::new(load(SAMPLE).unwrap());
        let (file, (log, lines)) = (NamedTempFile::new().unwrap(), std::sync::mpsc::channel());
        let log = move |line| log.send(line).unwrap();
        pool::reload_on_hangup(pool.clone(), file.path().into(), log).unwrap();
        let reload = |text: &str| {
            std::fs::write(&file, text).unwrap();
            raise(Signal::SIGHUP).unwrap();
            lines.recv().unwrap()
        };

        let mut expected = pool.config();
        for (line, fault) in BAD_LINES {
            let report = reload(&format!("core_threads = 1\n{line}"));
            assert!(report.contains(fault), "{report}");
            assert_eq!(pool.config(), expected, "{line}");
        }
        assert!(reload("max_threads = 3\nqueue_capacity = 7").starts_with("reloaded"));
        (expected.max_threads, expected.queue_capacity) = (Some(3), Some(7));
        assert_eq!(pool.config(), expected);
    });
}
