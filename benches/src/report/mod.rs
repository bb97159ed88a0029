//! From figures to ratios, and from those to tables and a chart.

mod chart;
mod tables;

pub use chart::chart;
pub use tables::tables;

use crate::case::Figure;
use crate::contender::Contender;
use crate::rounds::{Results, Role};
use crate::stats::{Ratio, quantile};

/// The groups of peers whose best is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rival {
    Rust,
    Jdk,
    ForkJoin,
}

impl Rival {
    const ALL: [Self; 3] = [Self::Rust, Self::Jdk, Self::ForkJoin];

    fn of(peer: Contender) -> Self {
        match peer {
            Contender::Jdk => Self::Jdk,
            Contender::ForkJoin => Self::ForkJoin,
            _ => Self::Rust,
        }
    }
}

/// One statistic of one row. A row of delays has two.
struct Line<'a> {
    name: String,
    results: &'a Results,
    read: fn(&Figure) -> Option<f64>,
}

/// How workcrew did against one peer.
struct Duel {
    peer: Contender,
    median: f64,
    ratio: Ratio,
}

fn lines(all: &[Results]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for results in all {
        let line = |suffix, read| Line {
            name: format!("{}{suffix}", results.row.name),
            results,
            read,
        };
        let mut figures = results.series.iter().flat_map(|series| &series.figures);
        if figures.any(|figure| figure.tail.is_some()) {
            lines.push(line(", p50", |figure| Some(figure.typical)));
            lines.push(line(", p99", |figure| figure.tail));
        } else {
            lines.push(line("", |figure| Some(figure.typical)));
        }
    }
    lines
}

impl Line<'_> {
    /// Whether it sets workcrew's time against its peers'.
    fn is_race(&self) -> bool {
        !self.results.row.peers.is_empty()
    }

    /// Its name, with a dagger if the peers have an easier job than workcrew.
    fn name_in_race(&self) -> String {
        let case = self.results.row.case;
        let mark = if case.for_peers() == case { "" } else { " †" };
        format!("{}{mark}", self.name)
    }

    fn rounds(&self, role: Role) -> Option<Vec<f64>> {
        let mut all = self.results.series.iter();
        let series = all.find(|series| series.role == role)?;
        series.figures.iter().map(self.read).collect()
    }

    fn median(&self, role: Role) -> Option<f64> {
        Some(quantile(&self.rounds(role)?, 0.5))
    }

    fn ratio(&self, over: Role, under: Role) -> Option<Ratio> {
        Some(Ratio::per_round(&self.rounds(over)?, &self.rounds(under)?))
    }

    fn control(&self) -> Option<Ratio> {
        self.ratio(Role::Control, Role::Subject)
    }

    /// Against the peer of this group that leaves workcrew the lowest ratio.
    fn duel(&self, rival: Rival) -> Option<Duel> {
        let duel = |&peer| {
            Some(Duel {
                peer,
                median: self.median(Role::Peer(peer))?,
                ratio: self.ratio(Role::Peer(peer), Role::Subject)?,
            })
        };
        (self.results.row.peers.iter())
            .filter(|&&peer| Rival::of(peer) == rival)
            .filter_map(duel)
            .min_by(|a, b| a.ratio.median.total_cmp(&b.ratio.median))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rounds::Series;
    use Contender::{Channel, Jdk, Rayon};

    fn results(key: &str, nanos: &[(Role, [f64; 3])]) -> [Results; 1] {
        let row = crate::rows().into_iter().find(|row| row.key == key);
        let row = row.unwrap();
        let series = nanos.iter().map(|&(role, rounds)| Series {
            role,
            case: row.case,
            figures: rounds
                .map(|typical| Figure {
                    typical,
                    tail: None,
                })
                .to_vec(),
        });
        let series = series.collect();
        [Results { row, series }]
    }

    #[test]
    fn the_best_peer_is_the_one_with_the_lowest_ratio() {
        // The channel has the lower median, 200 against 300, and the higher ratio, 2 against 1.5.
        let results = results(
            "tiny-1x2",
            &[
                (Role::Subject, [100.0, 200.0, 400.0]),
                (Role::Peer(Channel), [200.0, 200.0, 900.0]),
                (Role::Peer(Rayon), [150.0, 300.0, 600.0]),
                (Role::Peer(Jdk), [10.0, 20.0, 40.0]),
            ],
        );
        let duel = lines(&results)[0].duel(Rival::Rust).unwrap();
        assert_eq!((duel.peer, duel.ratio.median), (Rayon, 1.5));
    }

    #[test]
    fn the_chart_names_the_cpu() {
        let nanos = [(Role::Subject, [1.0; 3]), (Role::Peer(Rayon), [2.0; 3])];
        let chart = chart(&results("tiny-1x2", &nanos));
        assert!(
            chart.contains(&format!(">{}<", crate::cpu_name())),
            "{chart}"
        );
    }

    #[test]
    fn the_report_shows_peers_baseline_and_control() {
        let report = tables(&results(
            "extras-priority",
            &[
                (Role::Subject, [100.0; 3]),
                (Role::Control, [110.0; 3]),
                (Role::Baseline, [50.0; 3]),
                (Role::Peer(Channel), [300.0; 3]),
            ],
        ));
        for expected in [
            "| With a priority † | 100 | channel 300: 3.00x (3.00–3.00) | – | – | 1.10x |",
            "| With a priority | 100 | a plain task | 50 | 2.00x (2.00–2.00) | 1.10x |",
            "Over all rows it reads 1.10x",
        ] {
            assert!(report.contains(expected), "no {expected:?} in {report}");
        }
    }
}
