//! From figures to ratios and verdicts, and from those to tables and a chart.

mod chart;
mod tables;

pub use chart::chart;
pub use tables::tables;

use crate::case::Figure;
use crate::contender::Contender;
use crate::goal::{Goal, Rival, Target};
use crate::rounds::Results;
use crate::stats::{Ratio, quantile};

/// The rivals that every line is shown against.
const SHOWN: [Rival; 3] = [
    Rival::Rust,
    Rival::Only(Contender::Jdk),
    Rival::Only(Contender::ForkJoin),
];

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

/// From best to worst, so that a line's verdict is the greatest of its targets'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Met,
    /// Not missed so far, but a peer that the target names did not run.
    Open,
    Missed,
}

impl Verdict {
    fn at_most(limit: f64, value: f64) -> Self {
        if value <= limit {
            Self::Met
        } else {
            Self::Missed
        }
    }
}

fn lines(all: &[Results]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for results in all {
        let name = |suffix| format!("{}{suffix}", results.row.name);
        let mut figures = results.series.iter().flat_map(|series| &series.figures);
        if figures.any(|figure| figure.tail.is_some()) {
            lines.push(Line {
                name: name(", p50"),
                results,
                read: |figure| Some(figure.typical),
            });
            lines.push(Line {
                name: name(", p99"),
                results,
                read: |figure| figure.tail,
            });
        } else {
            lines.push(Line {
                name: name(""),
                results,
                read: |figure| Some(figure.typical),
            });
        }
    }
    lines
}

impl Line<'_> {
    /// Whether it sets workcrew's time against its peers'.
    fn is_race(&self) -> bool {
        matches!(self.results.row.goal, Goal::Peers(_))
    }

    fn rounds(&self, contender: Contender) -> Option<Vec<f64>> {
        let mut all = self.results.series.iter();
        let series = all.find(|series| series.contender == contender && !series.is_baseline)?;
        series.figures.iter().map(self.read).collect()
    }

    fn baseline_rounds(&self) -> Option<Vec<f64>> {
        let series = self
            .results
            .series
            .iter()
            .find(|series| series.is_baseline)?;
        series.figures.iter().map(self.read).collect()
    }

    fn median(&self, contender: Contender) -> Option<f64> {
        Some(quantile(&self.rounds(contender)?, 0.5))
    }

    fn peers(&self, rival: Rival) -> impl Iterator<Item = Contender> {
        let able = Contender::able_to_be(self.results.row.case.shape);
        able.iter()
            .copied()
            .filter(move |&peer| rival.includes(peer))
    }

    fn duel(&self, rival: Rival) -> Option<Duel> {
        let medians = self
            .peers(rival)
            .filter_map(|peer| Some((peer, self.median(peer)?)));
        let (peer, median) = medians.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let ratio = Ratio::per_round(&self.rounds(peer)?, &self.rounds(Contender::Workcrew)?);
        Some(Duel {
            peer,
            median,
            ratio,
        })
    }

    fn verdict(&self, target: Target) -> Verdict {
        let all_ran = self
            .peers(target.rival)
            .all(|peer| self.rounds(peer).is_some());
        match self.duel(target.rival) {
            Some(duel) if duel.ratio.median < target.at_least => Verdict::Missed,
            Some(_) if all_ran => Verdict::Met,
            _ => Verdict::Open,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Shape;
    use crate::rounds::Series;
    use Contender::{Channel, Jdk, Workcrew};

    /// The verdict on a bounded row, whose peers are the channel pool and the JDK.
    fn verdict(rival: Rival, at_least: f64, nanos: &[(Contender, f64)]) -> Verdict {
        let mut rows = crate::rows().into_iter();
        let row = rows
            .find(|row| matches!(row.case.shape, Shape::Bounded(..)))
            .unwrap();
        let series = nanos.iter().map(|&(contender, typical)| Series {
            contender,
            is_baseline: false,
            figures: vec![Figure {
                typical,
                tail: None,
            }],
        });
        lines(&[Results {
            row,
            series: series.collect(),
        }])[0]
            .verdict(Target { rival, at_least })
    }

    #[test]
    fn a_target_is_judged_against_the_fastest_peer_it_names() {
        let nanos = [(Workcrew, 100.0), (Channel, 200.0), (Jdk, 120.0)];
        assert_eq!(verdict(Rival::Rust, 1.5, &nanos), Verdict::Met);
        assert_eq!(verdict(Rival::Any, 1.5, &nanos), Verdict::Missed);
        assert_eq!(verdict(Rival::Any, 1.1, &nanos), Verdict::Met);
    }

    #[test]
    fn a_target_is_never_met_by_leaving_a_peer_out() {
        let nanos = [(Workcrew, 100.0), (Channel, 200.0)];
        assert_eq!(verdict(Rival::Any, 1.5, &nanos), Verdict::Open);
        assert_eq!(verdict(Rival::Only(Jdk), 1.5, &nanos), Verdict::Open);
        assert_eq!(verdict(Rival::Any, 3.0, &nanos), Verdict::Missed);
    }
}
