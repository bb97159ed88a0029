//! Who takes part, and in what.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::case::{Case, Figure, Shape};
use crate::pools::{ours, peers};
use crate::timers;

/// A pool under measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Contender {
    /// This project.
    Workcrew,
    /// The threadpool crate.
    Threadpool,
    /// rayon's `spawn`.
    Rayon,
    /// tokio's `spawn_blocking`, and its timers.
    Tokio,
    /// The rusty_pool crate.
    #[value(name = "rusty_pool")]
    RustyPool,
    /// The affinitypool crate.
    Affinitypool,
    /// Threads that take boxed closures from a crossbeam channel.
    Channel,
    /// The scheduled-thread-pool crate.
    ScheduledThreadPool,
    /// The JDK's `ThreadPoolExecutor`; for timers, `ScheduledThreadPoolExecutor`.
    Jdk,
    /// The JDK's `ForkJoinPool`.
    ForkJoin,
}

impl Contender {
    /// Its name on the command line and in reports.
    pub fn name(self) -> String {
        self.to_possible_value()
            .expect("no variant is skipped")
            .get_name()
            .to_owned()
    }

    /// Whether it runs in the JVM.
    pub fn is_java(self) -> bool {
        matches!(self, Self::Jdk | Self::ForkJoin)
    }

    /// The contenders that can be a pool of this shape, workcrew first.
    pub fn able_to_be(shape: Shape) -> &'static [Self] {
        use Contender::*;
        match shape {
            Shape::Fixed => &[
                Workcrew,
                Threadpool,
                Rayon,
                Tokio,
                RustyPool,
                Affinitypool,
                Channel,
                Jdk,
                ForkJoin,
            ],
            Shape::Hooked | Shape::Observed(_) | Shape::Bare => &[Workcrew],
            Shape::Bounded(..) => &[Workcrew, Channel, Jdk],
            Shape::Cached => &[Workcrew, Tokio, RustyPool, Jdk],
            Shape::Stealing => &[Workcrew, Rayon, ForkJoin],
            Shape::Scheduled => &[Workcrew, ScheduledThreadPool, Tokio, Jdk],
        }
    }

    /// Builds this contender's pool, runs `case` on it and drops it.
    ///
    /// # Panics
    /// If a task is lost, repeated or early, or if this contender needs a [`Jvm`](crate::Jvm).
    pub fn measure(self, case: Case) -> Figure {
        match self {
            Self::Workcrew if case.shape == Shape::Scheduled => timers::workcrew(case),
            Self::Tokio if case.shape == Shape::Scheduled => timers::tokio(case),
            Self::ScheduledThreadPool => timers::scheduled_thread_pool(case),
            Self::Workcrew => ours::workcrew(case),
            Self::Threadpool => peers::threadpool(case),
            Self::Rayon => peers::rayon(case),
            Self::Tokio => peers::tokio(case),
            Self::RustyPool => peers::rusty_pool(case),
            Self::Affinitypool => peers::affinitypool(case),
            Self::Channel => peers::channel(case),
            Self::Jdk | Self::ForkJoin => panic!("{self:?} runs in the JVM"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Load;
    use crate::child::Child;
    use crate::rows::rows;

    /// The workloads themselves check that each task ran.
    #[test]
    fn every_rust_contender_finishes_a_small_run_of_each_of_its_timed_rows() {
        for row in rows()
            .into_iter()
            .filter(|row| Child::needed_for(row.case).is_none())
        {
            let load = match row.case.load {
                Load::ScheduleCancel(_) => Load::ScheduleCancel(10),
                load => load,
            };
            let case = Case {
                load,
                tasks: 21,
                workers: row.case.workers.min(3),
                ..row.case
            };
            for contender in row
                .contenders()
                .iter()
                .filter(|contender| !contender.is_java())
            {
                let figure = contender.measure(case);
                assert!(figure.typical.is_finite(), "{contender:?} in {}", row.name);
            }
        }
    }
}
