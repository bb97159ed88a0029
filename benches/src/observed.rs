//! What the `tracing` and `metrics` features cost. Each run is a process of its own, built with
//! the one feature that it needs.

use std::time::Instant;

use anyhow::{Result, bail};
use workcrew::prelude::*;
use workcrew::{Executors, ThreadPoolExecutor};

use crate::case::{Case, Figure, Observer, Shape};
use crate::pools::ours::Ours;
use crate::tally::{Tally, record};
use crate::workloads::start_workers;

impl Observer {
    /// The feature of this package that it needs, if any.
    pub(crate) fn feature(self) -> &'static str {
        match self {
            Self::Off => "",
            Self::NoSubscriber | Self::Span => "tracing",
            Self::NoRecorder | Self::Prometheus => "metrics",
        }
    }
}

/// Runs a case whose shape is [`Shape::Observed`]. It installs a global, so call it once.
pub fn measure_observed(case: Case) -> Result<Figure> {
    let pool = || Executors::fixed(case.workers);
    match case.shape {
        #[cfg(not(any(feature = "tracing", feature = "metrics")))]
        Shape::Observed(Observer::Off) => Ok(flood_from_here(&pool()?, case)),
        #[cfg(feature = "tracing")]
        Shape::Observed(Observer::NoSubscriber) => Ok(flood_from_here(&pool()?, case)),
        #[cfg(feature = "tracing")]
        Shape::Observed(Observer::Span) => {
            tracing::subscriber::set_global_default(tracing_subscriber::registry())?;
            let _span = tracing::info_span!("submitter").entered();
            let pool = pool()?;
            let followed = pool.submit(|| !tracing::Span::current().is_none())?;
            anyhow::ensure!(followed.join()?, "the span did not reach the worker");
            Ok(flood_from_here(&pool, case))
        }
        #[cfg(feature = "metrics")]
        Shape::Observed(Observer::NoRecorder) => Ok(flood_from_here(&pool()?, case)),
        #[cfg(feature = "metrics")]
        Shape::Observed(Observer::Prometheus) => {
            let exporter = metrics_exporter_prometheus::PrometheusBuilder::new();
            let exporter = exporter.install_recorder()?;
            let figure = flood_from_here(&pool()?, case);
            let counted = format!("\"}} {}\n", case.tasks + case.workers as u64);
            anyhow::ensure!(exporter.render().contains(&counted), "tasks went uncounted");
            Ok(figure)
        }
        other => bail!("this build cannot run {other:?}: use `cargo xtask compare`"),
    }
}

/// Submits from this thread, since that is where a span is entered.
fn flood_from_here(pool: &ThreadPoolExecutor, case: Case) -> Figure {
    start_workers(&Ours(pool), case.workers);
    let tally = Tally::start();
    let start = Instant::now();
    for number in 0..case.tasks {
        pool.execute(move || record(number)).unwrap();
    }
    tally.expect(case.tasks);
    Figure::per_task(start.elapsed(), case.tasks)
}
