//! Who takes part.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::case::{Case, Figure, Load, Shape};
use crate::pools::{ours, peers};
use crate::{checksum, timers};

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

    /// Builds this contender's pool, runs `case` on it and drops it.
    ///
    /// # Panics
    /// If a task is lost, repeated or early, or if this contender needs a [`Jvm`](crate::Jvm).
    pub fn measure(self, case: Case) -> Figure {
        match self {
            Self::Workcrew if case.shape == Shape::Scheduled => timers::workcrew(case),
            Self::Tokio if case.shape == Shape::Scheduled => timers::tokio(case),
            Self::ScheduledThreadPool => timers::scheduled_thread_pool(case),
            Self::Workcrew if case.load == Load::Checksum => checksum::workcrew(case),
            Self::Rayon if case.load == Load::Checksum => checksum::rayon(case),
            Self::Threadpool if case.load == Load::Checksum => checksum::threadpool(case),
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
    use crate::rows::rows;

    /// The workloads themselves check that each task ran.
    #[test]
    fn every_rust_contender_finishes_a_small_run_of_each_of_its_rows() {
        for row in rows() {
            let ours = [Some(row.case), row.baseline.map(|baseline| baseline.case)];
            let ours = (ours.into_iter().flatten()).map(|case| (Contender::Workcrew, case));
            let peers = (row.peers.iter())
                .filter(|peer| !peer.is_java())
                .map(|&peer| (peer, row.case.for_peers()));
            for (contender, case) in ours.chain(peers) {
                let figure = contender.measure(Case {
                    tasks: 21,
                    workers: case.workers.min(3),
                    ..case.scaled(0.001)
                });
                assert!(figure.typical.is_finite(), "{contender:?} in {}", row.name);
            }
        }
    }
}
