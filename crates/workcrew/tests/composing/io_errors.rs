//! `?` in a function that returns an `io::Result`.

use std::error::Error;
use std::io::{self, ErrorKind};

use workcrew::{RejectReason, Rejected, TaskError};

#[test]
fn a_task_error_has_a_fitting_kind_and_can_be_had_back() {
    for (error, kind) in [
        (TaskError::Expired, ErrorKind::TimedOut),
        (TaskError::Deadlock, ErrorKind::Deadlock),
        (TaskError::Cancelled, ErrorKind::Other),
        (
            TaskError::Rejected(RejectReason::Saturated),
            ErrorKind::ResourceBusy,
        ),
        (
            TaskError::Rejected(RejectReason::Shutdown),
            ErrorKind::BrokenPipe,
        ),
    ] {
        let (text, error) = (error.to_string(), io::Error::from(error));
        assert_eq!(error.kind(), kind);
        assert_eq!(error.downcast::<TaskError>().unwrap().to_string(), text);
    }
}

#[test]
fn a_refusal_keeps_its_reason_and_its_cause() {
    let rejected = Rejected::new(7, RejectReason::SpawnFailed);
    let error = io::Error::from(rejected.with_source(io::Error::other("no threads left")));
    assert_eq!(error.source().unwrap().to_string(), "no threads left");
    let rejected = error.downcast::<Rejected<()>>().unwrap();
    assert_eq!(rejected.reason(), RejectReason::SpawnFailed);
}
