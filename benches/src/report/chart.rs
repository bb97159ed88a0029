//! The ratios as an SVG bar chart, on a logarithmic axis so that a loss looks as large as a win.

use super::{Duel, Line, Rival, lines};
use crate::rounds::Results;
use crate::svg::{Key, document, heading, rect, text};

impl Rival {
    /// The colours stay apart for colour-blind readers.
    fn key(self) -> Key {
        let (name, colour) = match self {
            Self::Rust => ("Best Rust peer", "#d55e00"),
            Self::Jdk => ("JDK executor", "#0072b2"),
            Self::ForkJoin => ("JDK ForkJoinPool", "#56b4e9"),
        };
        Key { name, colour }
    }
}

const WIDTH: f64 = 880.0;
const PLOT_LEFT: f64 = 330.0;
const PLOT_RIGHT: f64 = 740.0;
const PLOT_TOP: f64 = 112.0;
const BAR: f64 = 13.0;
const PADDING: f64 = 5.0;

/// The powers of two at the ends of the axis.
struct Axis {
    first: i32,
    last: i32,
}

impl Axis {
    fn covering<'a>(duels: impl Iterator<Item = &'a Duel>) -> Self {
        duels.fold(Self { first: -1, last: 1 }, |axis, duel| Self {
            first: axis.first.min(duel.ratio.low.log2().floor() as i32),
            last: axis.last.max(duel.ratio.high.log2().ceil() as i32),
        })
    }

    fn x(&self, ratio: f64) -> f64 {
        let along = (ratio.log2() - f64::from(self.first)) / f64::from(self.last - self.first);
        PLOT_LEFT + along * (PLOT_RIGHT - PLOT_LEFT)
    }
}

/// A chart of every peer's time over workcrew's, for the rows that have peers.
pub fn chart(results: &[Results]) -> String {
    let groups: Vec<_> = lines(results)
        .into_iter()
        .filter(Line::is_race)
        .map(|line| {
            let duels = Rival::ALL.map(|rival| line.duel(rival));
            (duels, line.name_in_race().replace('`', ""))
        })
        .filter(|(duels, _)| duels.iter().any(Option::is_some))
        .collect();
    let axis = Axis::covering(groups.iter().flat_map(|(duels, _)| duels).flatten());

    let (mut stripes, mut bars, mut top) = (String::new(), String::new(), PLOT_TOP);
    for (index, (duels, name)) in groups.iter().enumerate() {
        let height = duels.iter().flatten().count() as f64 * BAR + 2.0 * PADDING;
        if index % 2 == 0 {
            stripes += &rect(8.0, top, WIDTH - 16.0, height, "#f3f5f7");
        }
        bars += &text(16.0, top + height / 2.0 + 4.5, r#"font-size="13""#, name);
        for (place, duel) in duels.iter().flatten().enumerate() {
            bars += &bar(&axis, top + PADDING + place as f64 * BAR, duel);
        }
        top += height;
    }

    let heading = heading(
        "Each peer's time over workcrew's",
        "Right of 1×, workcrew is faster. Medians of shuffled rounds; whiskers are quartiles. \
         † The peers run a plain task.",
        &Rival::ALL.map(Rival::key),
    );
    let body = [heading, stripes, grid(&axis, top), bars].concat();
    document(WIDTH, top + 12.0, &body)
}

fn grid(axis: &Axis, bottom: f64) -> String {
    let tick = |power: i32| {
        let x = axis.x(2f64.powi(power));
        let label = format!(
            "{}{}×",
            if power < 0 { "1/" } else { "" },
            1u64 << power.abs()
        );
        let colour = if power == 0 { "#1f2328" } else { "#d8dde3" };
        rect(
            x - 0.5,
            PLOT_TOP - 4.0,
            1.0,
            bottom - PLOT_TOP + 4.0,
            colour,
        ) + &text(x, PLOT_TOP - 9.0, r#"text-anchor="middle""#, &label)
    };
    (axis.first..=axis.last).map(tick).collect()
}

fn bar(axis: &Axis, top: f64, duel: &Duel) -> String {
    let colour = Rival::of(duel.peer).key().colour;
    let ratio = duel.ratio;
    let [even, low, median, high] = [1.0, ratio.low, ratio.median, ratio.high].map(|r| axis.x(r));
    let peer = if duel.peer.is_java() {
        String::new()
    } else {
        format!(" {}", duel.peer.name())
    };
    rect(
        even.min(median),
        top + 1.0,
        (median - even).abs(),
        BAR - 2.0,
        colour,
    ) + &rect(low, top + BAR / 2.0 - 0.5, high - low, 1.0, "#1f2328")
        + &text(
            high.max(even) + 5.0,
            top + BAR - 2.5,
            "",
            &format!("{:.2}×{peer}", ratio.median),
        )
}
