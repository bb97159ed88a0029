//! Runs that need a process of their own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::{Builder, TempPath};

use crate::case::{Case, Figure, Shape};
use crate::contender::Contender;

/// One of this package's programs, built with one feature or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    name: &'static str,
    feature: &'static str,
}

impl Program {
    /// It keeps every CPU busy until its input closes.
    pub const NEIGHBOUR: Self = Self {
        name: "neighbour",
        feature: "",
    };

    /// The program for `case`, unless it can run in this process.
    pub fn needed_for(case: Case) -> Option<Self> {
        let Shape::Observed(observer) = case.shape else {
            return None;
        };
        Some(Self {
            name: "observed",
            feature: observer.feature(),
        })
    }

    /// Returns a copy, because cargo writes the builds for all features to the same path.
    pub fn build(self) -> Result<TempPath> {
        #[derive(Deserialize)]
        struct Message {
            executable: Option<PathBuf>,
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--quiet", "--release", "--bin", self.name])
            .args(["--features", self.feature])
            .arg("--message-format=json-render-diagnostics");
        let built = serde_json::Deserializer::from_slice(&output_of(&mut cargo)?)
            .into_iter::<Message>()
            .find_map(|message| message.ok()?.executable)
            .context("cargo named no executable")?;
        let beside = built.parent().expect("an executable is in a directory");
        let copy = Builder::new().suffix(EXE_SUFFIX).tempfile_in(beside)?;
        let copy = copy.into_temp_path();
        fs::copy(&built, &copy)?;
        Ok(copy)
    }
}

/// The programs built so far.
#[derive(Debug, Default)]
pub(crate) struct Programs(HashMap<Program, TempPath>);

impl Programs {
    /// Builds `program` the first time that it is asked for.
    pub fn executable(&mut self, program: Program) -> Result<&TempPath> {
        Ok(match self.0.entry(program) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(missing) => missing.insert(program.build()?),
        })
    }

    pub fn measure(&mut self, program: Program, who: Contender, case: Case) -> Result<Figure> {
        let mut child = Command::new(self.executable(program)?);
        child.arg(serde_json::to_string(&(who, case))?);
        Ok(serde_json::from_slice(&output_of(&mut child)?)?)
    }
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?}: {}", output.status);
    Ok(output.stdout)
}
