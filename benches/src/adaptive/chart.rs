//! Threads and throughput over time, as two SVG plots that share a time axis.

use super::drive::{Level, Phase};
use super::{AdaptiveResults, Comparison};
use crate::svg::{Key, document, heading, polyline, rect, text};

const WIDTH: f64 = 880.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = 860.0;
const PLOT_HEIGHT: f64 = 200.0;
const CENTRED: &str = r#"text-anchor="middle""#;

const ADAPTIVE: Key = Key {
    name: "adaptive",
    colour: "#d55e00",
};
const BEST_FIXED: Key = Key {
    name: "best fixed size",
    colour: "#1f2328",
};
const ONE_PER_CPU: Key = Key {
    name: "fixed(CPUs)",
    colour: "#009e73",
};
const CACHED: Key = Key {
    name: "cached",
    colour: "#56b4e9",
};
const SPAWN_BLOCKING: Key = Key {
    name: "spawn_blocking",
    colour: "#cc79a7",
};

struct Plot {
    title: &'static str,
    top: f64,
    ticks: &'static [f64],
    unit: &'static str,
    /// What is plotted of a pool under a load.
    value: fn(Level, &Comparison) -> f64,
    /// From a value to its height, where the plot spans 0 to 1.
    scale: fn(f64) -> f64,
}

const THREADS: Plot = Plot {
    title: "Threads",
    top: 130.0,
    ticks: &[1.0, 4.0, 16.0, 64.0, 256.0, 1024.0],
    unit: "",
    value: |level, _| level.threads,
    scale: |threads| threads.log2() / 10.0,
};

const THROUGHPUT: Plot = Plot {
    title: "Throughput, as a share of the best fixed size's",
    top: 370.0,
    ticks: &[0.0, 25.0, 50.0, 75.0, 100.0, 125.0, 150.0],
    unit: "%",
    value: |level, load| 100.0 * level.per_second / load.best_fixed.per_second,
    scale: |percent| percent / 150.0,
};

impl Plot {
    fn y(&self, value: f64) -> f64 {
        self.top + PLOT_HEIGHT * (1.0 - (self.scale)(value).clamp(0.0, 1.0))
    }
}

impl AdaptiveResults {
    /// A chart of every pool's threads and throughput through the five loads.
    pub fn chart(&self) -> String {
        let mut svg = heading(
            "One pool through five loads",
            "Each load has a standing backlog. A fixed pool is measured under each load alone, and \
             drawn as its mean.",
            &[ADAPTIVE, BEST_FIXED, ONE_PER_CPU, CACHED, SPAWN_BLOCKING],
        );
        let bottom = THROUGHPUT.top + PLOT_HEIGHT;
        for (index, load) in self.loads.iter().enumerate() {
            let style = format!(r#"{CENTRED} font-size="13" font-weight="bold""#);
            svg += &text(self.x(index, 0.5), 103.0, &style, load.work.name());
        }
        for index in 0..=self.loads.len() {
            let time = format!("{} s", (self.timing.length * index as u32).as_secs_f32());
            svg += &text(self.x(index, 0.0), bottom + 16.0, CENTRED, &time);
        }
        for plot in [THREADS, THROUGHPUT] {
            svg += &self.grid(&plot);
            svg += &self.changing(&plot, SPAWN_BLOCKING, 1.5, |load| &load.spawn_blocking);
            svg += &self.changing(&plot, CACHED, 1.5, |load| &load.cached);
            svg += &self.steady(&plot, ONE_PER_CPU, |load| load.one_per_cpu);
            svg += &self.steady(&plot, BEST_FIXED, |load| load.best_fixed);
            svg += &self.changing(&plot, ADAPTIVE, 2.5, |load| &load.adaptive);
        }
        document(WIDTH, bottom + 28.0, &svg)
    }

    /// The place of the moment that is `part` of the way through the load at `index`.
    fn x(&self, index: usize, part: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * (index as f64 + part.min(1.0)) / self.loads.len() as f64
    }

    fn grid(&self, plot: &Plot) -> String {
        let mut svg = text(16.0, plot.top - 10.0, r#"font-size="13""#, plot.title);
        for index in (0..self.loads.len()).step_by(2) {
            let (left, right) = (self.x(index, 0.0), self.x(index, 1.0));
            svg += &rect(left, plot.top, right - left, PLOT_HEIGHT, "#f3f5f7");
        }
        for &tick in plot.ticks {
            let (y, label) = (plot.y(tick), format!("{tick}{}", plot.unit));
            svg += &rect(LEFT, y - 0.5, RIGHT - LEFT, 1.0, "#d8dde3");
            svg += &text(LEFT - 6.0, y + 4.0, r#"text-anchor="end""#, &label);
        }
        svg
    }

    fn steady(&self, plot: &Plot, key: Key, level: fn(&Comparison) -> Level) -> String {
        let segment = |(index, load)| {
            let y = plot.y((plot.value)(level(load), load));
            let ends = [0.0, 1.0].map(|part| [self.x(index, part), y]);
            polyline(ends.into_iter(), key.colour, 1.5)
        };
        self.loads.iter().enumerate().map(segment).collect()
    }

    fn changing(
        &self,
        plot: &Plot,
        key: Key,
        width: f64,
        phase: fn(&Comparison) -> &Phase,
    ) -> String {
        let points = self.loads.iter().enumerate().flat_map(|(index, load)| {
            phase(load).0.iter().map(move |sample| {
                let part = sample.to / self.timing.length.as_secs_f64();
                let level = Level {
                    per_second: sample.per_second(),
                    threads: sample.threads as f64,
                };
                [self.x(index, part), plot.y((plot.value)(level, load))]
            })
        });
        polyline(points, key.colour, width)
    }
}
