//! When a periodic task is next due.

use std::time::{Duration, Instant};

use workcrew_sync::Deadline;

/// What a fixed-rate task does about ticks that passed while it was running or had no worker.
///
/// With a period of 10, if the run due at 10 lasts until 35, the next runs start at:
///
/// | | |
/// |---|---|
/// | `Skip` | 35, 40, 50 |
/// | `CatchUp` | 35, 35, 40, 50 |
/// | `Delay` | 35, 45, 55 |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedTicks {
    /// Run once, and return to the grid.
    #[default]
    Skip,
    /// Run them all, one after another, as Java does.
    CatchUp,
    /// Run once, and start a new grid from there.
    Delay,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cadence {
    FixedRate(Duration),
    FixedDelay(Duration),
}

/// The moments of a run that has ended.
pub(crate) struct Timing {
    /// When it was put in the timetable, if another run came before it.
    pub(crate) previous_end: Option<Instant>,
    pub(crate) due: Instant,
    pub(crate) start: Instant,
    pub(crate) end: Instant,
}

impl Cadence {
    pub(crate) fn is_zero(self) -> bool {
        let (Self::FixedRate(interval) | Self::FixedDelay(interval)) = self;
        interval.is_zero()
    }

    pub(crate) fn next_due(self, missed_ticks: MissedTicks, run: &Timing) -> Deadline {
        let period = match self {
            Self::FixedRate(period) => period,
            Self::FixedDelay(delay) => return Deadline::from_start(run.end, delay),
        };
        let late = run.start - run.due;
        // Mere lateness is no miss, or every wake-up would move the grid a little.
        let missed = late >= period || run.previous_end.is_some_and(|end| end > run.due);
        match missed_ticks {
            MissedTicks::Skip => Deadline::from_start(run.start, period - remainder(late, period)),
            MissedTicks::Delay if missed => Deadline::from_start(run.start, period),
            MissedTicks::Delay | MissedTicks::CatchUp => Deadline::from_start(run.due, period),
        }
    }
}

fn remainder(time: Duration, period: Duration) -> Duration {
    const SECOND: u128 = Duration::from_secs(1).as_nanos();
    let nanos = time.as_nanos() % period.as_nanos();
    Duration::new((nanos / SECOND) as u64, (nanos % SECOND) as u32)
}
