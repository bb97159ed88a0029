//! The meter without the `metrics` feature, which compiles away.

use std::time::Duration;

use workcrew_task::RejectReason;

use super::{Outcome, Sizes};

/// Reports nothing.
#[derive(Clone, Debug)]
pub struct Meter;

#[allow(missing_docs)]
impl Meter {
    pub fn new(_executor: &str, _: Sizes) -> Self {
        Self
    }

    pub fn off() -> Self {
        Self
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        false
    }

    #[inline]
    pub fn queue_changed(&self, _by: i64) {}
    pub fn active_changed(&self, _by: i64) {}
    pub fn started(&self, _queue_wait: Duration) {}
    pub fn ended(&self, _run_time: Duration, _: Outcome) {}
    pub fn rejected(&self, _: RejectReason) {}
    pub fn resized(&self, _from: Sizes, _to: Sizes) {}
    pub fn terminated(&self) {}
}
