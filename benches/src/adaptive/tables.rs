//! The adaptive benchmark in Markdown.

use super::drive::{BACKLOG, Level, Phase};
use super::work::Work;
use super::{AdaptiveResults, Comparison, MAX_THREADS, PARTIES};
use crate::markdown::{table, whole};

impl AdaptiveResults {
    /// Tables of the five loads, and of the adaptive pool's other trials.
    pub fn tables(&self) -> String {
        format!(
            "CPUs: {}. The adaptive pool may have {MAX_THREADS} threads. A backlog is {BACKLOG} \
             tasks.\n{}{}",
            self.cpus,
            self.loads_table(),
            self.trials_table(),
        )
    }

    fn loads_table(&self) -> String {
        let settle = self.timing.settle;
        let row = |load: &Comparison| {
            let best = load.best_fixed;
            let share = |level: Level| {
                let percent = 100.0 * level.per_second / best.per_second;
                format!("{percent:.0}% on {:.0}", level.threads)
            };
            vec![
                load.work.name().into(),
                load.work.description().into(),
                format!("{}/s on {:.0}", whole(best.per_second), best.threads),
                share(load.adaptive.after(settle)),
                share(load.one_per_cpu),
                share(load.cached.after(settle)),
                share(load.spawn_blocking.after(settle)),
            ]
        };
        table(
            &format!(
                "Throughput as a share of the best fixed size's, and the mean number of threads, \
                 from {settle:.1?} to {:.1?} after each change of load.",
                self.timing.length
            ),
            &[
                "Load",
                "Each task",
                "Best fixed size",
                "`adaptive`",
                "`fixed(CPUs)`",
                "`cached`",
                "`spawn_blocking`",
            ],
            self.loads.iter().map(row),
        )
    }

    fn trials_table(&self) -> String {
        let threads = |phase: &Phase| {
            let level = phase.after(self.timing.settle);
            format!(
                "{}/s on {:.1} threads, and never more than {}",
                whole(level.per_second),
                level.threads,
                phase.most_threads()
            )
        };
        let rows = [
            vec![
                format!("Light load: each task {}", Work::Light.description()),
                threads(&self.light),
            ],
            vec![
                format!("{PARTIES} tasks that wait for each other"),
                format!("all started in {:.2} s", self.all_started.as_secs_f64()),
            ],
            vec![
                format!("The light load, straight after those {PARTIES}"),
                threads(&self.light_once_grown),
            ],
            vec![
                "Computation beside a busy neighbour".into(),
                threads(&self.beside_neighbour),
            ],
        ];
        table(
            "The adaptive pool alone.",
            &["Trial", "Result"],
            rows.into_iter(),
        )
    }
}
