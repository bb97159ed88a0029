//! The meter without the `metrics` feature, which compiles away.

use std::time::Duration;

use workcrew_task::RejectReason;

use super::{Outcome, Shape};

pub(crate) struct Meter;

impl Meter {
    pub(crate) const IS_ON: bool = false;

    pub(crate) fn new(_pool: &str, _: Shape) -> Self {
        Self
    }

    #[inline]
    pub(crate) fn queue_changed(&self, _by: i64) {}
    pub(crate) fn started(&self, _queue_wait: Duration) {}
    pub(crate) fn ended(&self, _run_time: Duration, _: Outcome) {}
    pub(crate) fn rejected(&self, _: RejectReason) {}
    pub(crate) fn reshaped(&self, _from: Shape, _to: Shape) {}
}
