//! What the `tracing` and `metrics` features cost. Each run is a process of its own, built with
//! the one feature that it needs.

use anyhow::{Result, bail};

use crate::case::{Case, Figure, Observer, Shape};
use crate::contender::Contender;

impl Observer {
    /// The feature of this package that it needs, if any.
    pub(crate) fn feature(self) -> &'static str {
        match self {
            Self::Off => "",
            Self::Span => "tracing",
            Self::Prometheus => "metrics",
        }
    }
}

/// Runs a case whose shape is [`Shape::Observed`]. It installs a global, so call it once.
pub fn measure_observed(contender: Contender, case: Case) -> Result<Figure> {
    // The first run in a process also pays for growing the heap, so only the second counts.
    let measure = || {
        contender.measure(case);
        contender.measure(case)
    };
    match case.shape {
        #[cfg(not(any(feature = "tracing", feature = "metrics")))]
        Shape::Observed(Observer::Off) => Ok(measure()),
        #[cfg(feature = "tracing")]
        Shape::Observed(Observer::Span) => {
            use workcrew::prelude::*;
            tracing::subscriber::set_global_default(tracing_subscriber::registry())?;
            let _span = tracing::info_span!("submitter").entered();
            let pool = workcrew::Executors::single();
            let followed = pool.submit(|| !tracing::Span::current().is_none())?;
            anyhow::ensure!(followed.join()?, "the span did not reach the worker");
            drop(pool);
            Ok(measure())
        }
        #[cfg(feature = "metrics")]
        Shape::Observed(Observer::Prometheus) => {
            let exporter = metrics_exporter_prometheus::PrometheusBuilder::new();
            let exporter = exporter.install_recorder()?;
            let figure = measure();
            let completed = (exporter.render().lines())
                .filter(|line| line.starts_with("executor_completed"))
                .map(|line| line.rsplit(' ').next().unwrap_or(line).parse::<u64>())
                .sum::<Result<u64, _>>()?;
            anyhow::ensure!(completed >= 2 * case.tasks, "tasks went uncounted");
            Ok(figure)
        }
        other => bail!("this build cannot run {other:?}: use `cargo xtask compare`"),
    }
}
