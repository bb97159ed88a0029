//! Replays what the JDK answered to `cargo xtask parity --seed 1 --scripts 24 --record`.

use workcrew_parity::Transcript;
use workcrew_testkit::watchdog;

#[test]
fn every_step_matches_the_recorded_jdk() {
    watchdog(|| {
        let transcripts = Transcript::parse_all(include_str!("jdk.txt")).unwrap();
        assert!(!transcripts.is_empty());
        for transcript in transcripts {
            transcript.replay().unwrap();
        }
    });
}

#[test]
fn a_different_answer_is_reported() {
    watchdog(|| {
        let grows_before_queueing = "pool 1 2 extra Array 1 Abort QueueFirst
            submit 0 | threads 1 most 1 | R
            submit 0 | threads 2 most 2 | RR";
        let transcripts = Transcript::parse_all(grows_before_queueing).unwrap();
        let report = transcripts[0].replay().unwrap_err().to_string();
        assert!(
            report.ends_with("workcrew: threads 1 most 1 | RW"),
            "{report}"
        );
    });
}
