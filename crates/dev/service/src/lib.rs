//! What the tests of the `service` example and of the `metrics` feature share.

/// A page in Prometheus's text format.
#[derive(Debug)]
pub struct Scrape(pub String);

impl Scrape {
    /// The value of a series, given with its labels as the page writes it.
    pub fn get(&self, series: &str) -> Option<f64> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}
