//! The ratios as an SVG bar chart, on a logarithmic axis so that a loss looks as large as a win.

use super::{Duel, Line, SHOWN, lines};
use crate::rounds::Results;

/// The legend and colour of each of [`SHOWN`]. The colours stay apart for colour-blind readers.
const KEYS: [(&str, &str); 3] = [
    ("Best Rust peer", "#d55e00"),
    ("JDK executor", "#0072b2"),
    ("JDK ForkJoinPool", "#56b4e9"),
];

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
        .map(|line| (SHOWN.map(|rival| line.duel(rival)), line.name))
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
        let present = duels
            .iter()
            .zip(KEYS)
            .filter_map(|(duel, key)| Some((duel.as_ref()?, key.1)));
        for (place, (duel, colour)) in present.enumerate() {
            bars += &bar(&axis, top + PADDING + place as f64 * BAR, duel, colour);
        }
        top += height;
    }

    let height = top + 12.0;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" font-family=\"Helvetica, Arial, sans-serif\" \
         font-size=\"11\" fill=\"#1f2328\">\n{}{}{stripes}{}{bars}</svg>\n",
        rect(0.0, 0.0, WIDTH, height, "#fff"),
        heading(),
        grid(&axis, top),
    )
}

fn heading() -> String {
    let title = "Each peer's time over workcrew's";
    let note =
        "Right of 1×, workcrew is faster. Medians of interleaved rounds; whiskers are quartiles.";
    let mut svg = text(16.0, 28.0, r#"font-size="17" font-weight="bold""#, title);
    svg += &text(16.0, 48.0, r##"font-size="13" fill="#59636e""##, note);
    for (index, (name, colour)) in KEYS.into_iter().enumerate() {
        let x = 16.0 + 140.0 * index as f64;
        svg += &rect(x, 64.0, 12.0, 12.0, colour);
        svg += &text(x + 18.0, 74.5, r#"font-size="13""#, name);
    }
    svg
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

fn bar(axis: &Axis, top: f64, duel: &Duel, colour: &str) -> String {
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

fn rect(x: f64, y: f64, width: f64, height: f64, fill: &str) -> String {
    format!(
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#
    ) + "\n"
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#) + "\n"
}
