//! Runs that need a process of their own.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::case::{Case, Figure, Shape, Unit};
use crate::contender::Contender;

/// One of this package's programs, which cargo builds if need be.
pub(crate) struct Child {
    program: &'static str,
    feature: &'static str,
}

impl Child {
    /// The program for `case`, unless it can run in this process.
    pub fn needed_for(case: Case) -> Option<Self> {
        let (program, feature) = match case.shape {
            Shape::Observed(observer) => ("observed", observer.feature()),
            _ if case.load.unit() != Unit::Nanos => ("count", ""),
            _ => return None,
        };
        Some(Self { program, feature })
    }

    pub fn measure(&self, contender: Contender, case: Case) -> Result<Figure> {
        let output = Command::new(env!("CARGO"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["run", "--quiet", "--release", "--bin", self.program])
            .args(["--features", self.feature, "--"])
            .arg(serde_json::to_string(&(contender, case))?)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(
            output.status.success(),
            "`{}` failed: {}",
            self.program,
            output.status
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
