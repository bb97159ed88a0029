//! A moment that may be "never".

use std::time::{Duration, Instant};

use crate::now;

/// The end of a wait. Earlier deadlines compare as less, and [`Deadline::NEVER`] is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Moment);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    At(Instant),
    Never,
}

impl Deadline {
    /// A deadline that does not come, and costs no clock reading.
    pub const NEVER: Self = Self(Moment::Never);

    /// Exactly at `instant`.
    #[inline]
    pub fn at(instant: Instant) -> Self {
        Self(Moment::At(instant))
    }

    /// `timeout` from now, or never if the clock cannot count that far.
    pub fn after(timeout: Duration) -> Self {
        if timeout == Duration::MAX {
            Self::NEVER
        } else {
            Self::from_start(now(), timeout)
        }
    }

    /// `timeout` from `start`, or never if the clock cannot count that far.
    #[inline]
    pub fn from_start(start: Instant, timeout: Duration) -> Self {
        start.checked_add(timeout).map_or(Self::NEVER, Self::at)
    }

    /// The moment itself, or `None` for never.
    #[inline]
    pub fn instant(self) -> Option<Instant> {
        match self.0 {
            Moment::At(instant) => Some(instant),
            Moment::Never => None,
        }
    }

    /// The time left, or `None` for never.
    #[inline]
    pub fn remaining(self) -> Option<Duration> {
        self.instant()
            .map(|instant| instant.saturating_duration_since(now()))
    }

    /// Whether the time is up.
    #[inline]
    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self::NEVER
    }
}
