//! Median waits under each kind of traffic, as groups of SVG bars.

use super::OverloadResults;
use super::shedding::Design;
use crate::svg::{document, heading, rect, text};

const WIDTH: f64 = 880.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = 860.0;
const BOTTOM: f64 = 340.0;
const BAR: f64 = 28.0;
/// Longer waits are cut off at this many milliseconds. Their labels still give the figure.
const MOST: f64 = 125.0;
const CENTRED: &str = r#"text-anchor="middle""#;

fn y(millis: f64) -> f64 {
    BOTTOM - 230.0 * millis.min(MOST) / MOST
}

impl OverloadResults {
    /// A chart of the median wait, and of how much was served, for every design and traffic.
    pub fn chart(&self) -> String {
        let mut svg = heading(
            "The median wait of the tasks that are served",
            "Eight threads, tasks of 4 ms, and four ways to keep waits under 100 ms. Below each bar is \
             the share of capacity served.",
            &Design::ALL.map(Design::key),
        );
        for tick in [0.0, 25.0, 50.0, 75.0, 100.0] {
            svg += &rect(LEFT, y(tick) - 0.5, RIGHT - LEFT, 1.0, "#d8dde3");
            svg += &text(
                LEFT - 6.0,
                y(tick) + 4.0,
                r#"text-anchor="end""#,
                &format!("{tick} ms"),
            );
        }
        let group = (RIGHT - LEFT) / self.shedding.len() as f64;
        for (index, (traffic, outcomes)) in self.shedding.iter().enumerate() {
            let middle = LEFT + group * (index as f64 + 0.5);
            let style = format!(r#"{CENTRED} font-weight="bold""#);
            svg += &text(middle, BOTTOM + 34.0, &style, &traffic.name());
            for (place, (design, outcome)) in Design::ALL.iter().zip(outcomes).enumerate() {
                let (x, wait) = (
                    middle + BAR * (place as f64 - 1.5),
                    outcome.median_wait.unwrap_or(0.0),
                );
                let (left, top) = (x - BAR / 2.0 + 1.0, y(wait));
                svg += &rect(left, top, BAR - 2.0, BOTTOM - top, design.key().colour);
                svg += &text(x, top - 4.0, CENTRED, &format!("{wait:.0}"));
                let style = format!(r##"{CENTRED} font-size="9" fill="#59636e""##);
                svg += &text(x, BOTTOM + 14.0, &style, &format!("{:.0}%", outcome.served));
            }
        }
        document(WIDTH, BOTTOM + 48.0, &svg)
    }
}
