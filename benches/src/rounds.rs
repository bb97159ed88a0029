//! Runs a row's contenders in interleaved rounds.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::case::{Case, Figure, Unit};
use crate::child::Child;
use crate::contender::Contender;
use crate::goal::Goal;
use crate::jvm::Jvm;
use crate::rows::Row;

/// Unrecorded runs that let the JVM compile a case.
const JVM_WARM_UPS: usize = 3;

/// Counts vary little from run to run.
const COUNT_ROUNDS: usize = 3;

/// Some pools do not wait for their threads when dropped.
const SETTLE: Duration = Duration::from_millis(20);

/// One contender's figures, one for each round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub(crate) contender: Contender,
    pub(crate) is_baseline: bool,
    pub(crate) figures: Vec<Figure>,
}

/// A row, and all that was measured for it.
#[derive(Clone, Debug)]
pub struct Results {
    /// The row.
    pub row: Row,
    /// The figures.
    pub series: Vec<Series>,
}

/// Who runs, and how often.
#[derive(Debug)]
pub struct Runner {
    /// How many times each contender runs each case.
    pub rounds: usize,
    /// Those that take part in the rows they can do.
    pub contenders: Vec<Contender>,
    /// Needed if any of them is the JDK's.
    pub jvm: Option<Jvm>,
}

impl Runner {
    /// Measures `row` in this process, on whatever CPUs it has.
    pub fn run(&mut self, row: &Row) -> Result<Vec<Series>> {
        let mut entries = self.entries(row);
        for (case, series) in &entries {
            if series.contender.is_java() && case.load.unit() == Unit::Nanos {
                for _ in 0..JVM_WARM_UPS {
                    self.measure(series.contender, *case)?;
                }
            }
        }
        let rounds = match row.case.load.unit() {
            Unit::Nanos => self.rounds,
            _ => self.rounds.min(COUNT_ROUNDS),
        };
        let count = entries.len();
        for round in 0..rounds {
            for turn in 0..count {
                let (case, series) = &mut entries[(round + turn) % count];
                series.figures.push(self.measure(series.contender, *case)?);
            }
        }
        Ok(entries.into_iter().map(|(_, series)| series).collect())
    }

    fn entries(&self, row: &Row) -> Vec<(Case, Series)> {
        let entry = |case, contender, is_baseline| {
            (
                case,
                Series {
                    contender,
                    is_baseline,
                    figures: Vec::new(),
                },
            )
        };
        let mut entries: Vec<_> = match row.goal {
            Goal::Peers(_) | Goal::Ceiling(_) => Contender::able_to_be(row.case.shape)
                .iter()
                .map(|&contender| entry(row.case, contender, false))
                .collect(),
            Goal::Baseline { case, .. } => vec![
                entry(row.case, Contender::Workcrew, false),
                entry(case, Contender::Workcrew, true),
            ],
        };
        entries.retain(|(_, series)| self.contenders.contains(&series.contender));
        entries
    }

    fn measure(&mut self, contender: Contender, case: Case) -> Result<Figure> {
        thread::sleep(SETTLE);
        if contender.is_java() {
            self.jvm
                .as_mut()
                .context("no JVM is running")?
                .measure(contender, case)
        } else if let Some(child) = Child::needed_for(case) {
            child.measure(contender, case)
        } else {
            Ok(contender.measure(case))
        }
    }
}
