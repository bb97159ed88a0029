//! The benchmark of fair shares, and of a queue that is bounded in time.

mod chart;
mod shares;
mod shedding;

use std::time::Duration;

use anyhow::Result;

use self::shedding::{Design, LOADS, Outcome, Traffic};
use crate::markdown::{table, whole};

/// What `compare --overload` measures.
///
/// Tasks sleep, as if they waited for a database, so they need little CPU. Requests
/// come at random moments, whatever became of the earlier ones. The capacity that a load is a
/// multiple of is measured first. What is served is the share of the threads' time spent in tasks.
#[derive(Debug)]
pub struct OverloadResults {
    /// Tasks a second.
    capacity: f64,
    /// For each kind of traffic, what each of [`Design::ALL`] made of it.
    shedding: Vec<(Traffic, Vec<Outcome>)>,
    shares: String,
}

impl OverloadResults {
    /// Takes about a minute, times `scale`.
    ///
    /// # Errors
    /// If a pool cannot be built, or refuses a task that it should take.
    pub fn measure(scale: f64) -> Result<Self> {
        let second = Duration::from_secs_f64(scale);
        let capacity = shedding::capacity();
        let mut shedding = Vec::new();
        let steady = LOADS.map(Traffic::Steady);
        for traffic in steady
            .into_iter()
            .chain([Traffic::Bursts, Traffic::Slowdown])
        {
            let outcomes = Design::ALL.map(|design| design.face(traffic, capacity, second));
            shedding.push((traffic, outcomes.into_iter().collect::<Result<_>>()?));
        }
        let shares = shares::share_table(second)? + &shares::cost_table(scale)?;
        Ok(Self {
            capacity,
            shedding,
            shares,
        })
    }

    /// The figures, in Markdown.
    pub fn tables(&self) -> String {
        let millis = |time: Option<f64>| time.map_or("-".to_owned(), |ms| format!("{ms:.1}"));
        let rows = self.shedding.iter().flat_map(|(traffic, outcomes)| {
            Design::ALL
                .iter()
                .zip(outcomes)
                .map(move |(design, outcome)| {
                    vec![
                        traffic.name(),
                        design.key().name.to_owned(),
                        format!("{:.0}%", outcome.served),
                        format!("{:.1}%", outcome.failed),
                        millis(outcome.median_wait),
                        millis(outcome.p99_wait),
                        millis(outcome.median_failure),
                    ]
                })
        });
        let caption = format!(
            "Shedding, with a capacity of {} tasks a second. Times are in ms.",
            whole(self.capacity)
        );
        let head = [
            "Traffic",
            "Design",
            "Capacity served",
            "Shed",
            "Median wait",
            "99th percentile",
            "Median time to fail",
        ];
        table(&caption, &head, rows) + &self.shares
    }
}
