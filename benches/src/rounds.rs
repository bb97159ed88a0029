//! Runs a row's contenders in shuffled rounds.

use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::case::{Case, Figure};
use crate::child::{Program, Programs};
use crate::contender::Contender;
use crate::jvm::Jvm;
use crate::row::Row;

/// Unrecorded runs that let the JVM compile a case. A Rust contender gets one.
const JVM_WARM_UPS: usize = 5;

/// Some pools do not wait for their threads when dropped.
const SETTLE: Duration = Duration::from_millis(10);

/// The part that a series plays in its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// workcrew, on the row's case.
    Subject,
    /// Exactly the same again. It differs from the subject by noise alone.
    Control,
    /// workcrew, on the row's baseline.
    Baseline,
    /// Another pool.
    Peer(Contender),
}

impl Role {
    fn contender(self) -> Contender {
        match self {
            Self::Peer(peer) => peer,
            _ => Contender::Workcrew,
        }
    }
}

/// One contender's figures on one case, one for each round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub(crate) role: Role,
    pub(crate) case: Case,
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
pub struct Plan {
    /// How many times each contender runs each case.
    pub rounds: usize,
    /// Those that take part in the rows they can do.
    pub contenders: Vec<Contender>,
    /// Only this many peers go on from the warm-up: those that were fastest in it.
    pub most_peers: usize,
}

/// Carries out a plan.
#[derive(Debug)]
pub struct Runner {
    plan: Plan,
    jvm: Option<Jvm>,
    programs: Programs,
}

impl Runner {
    /// The JVM is needed if any of the contenders is the JDK's.
    pub fn new(plan: Plan, jvm: Option<Jvm>) -> Self {
        let programs = Programs::default();
        Self {
            plan,
            jvm,
            programs,
        }
    }

    /// The version of the JDK, if it takes part.
    pub fn jdk(&self) -> Option<&str> {
        self.jvm.as_ref().map(Jvm::version)
    }

    /// Builds the programs that `row` needs, so that the compiler need not run between rows.
    pub fn prepare(&mut self, row: &Row) -> Result<()> {
        for series in self.entries(row) {
            if let Some(program) = Program::needed_for(series.case) {
                self.programs.executable(program)?;
            }
        }
        Ok(())
    }

    /// Measures `row` in this process, on whatever CPUs it has.
    pub fn run(&mut self, row: &Row) -> Result<Vec<Series>> {
        let mut entries = self.warm_up(self.entries(row))?;
        for _ in 0..self.plan.rounds.min(row.most_rounds()) {
            // A run leaves the heap and the scheduler in a state that helps or hinders the next.
            // Rotating the order would keep each contender behind the same one.
            fastrand::shuffle(&mut entries);
            for series in &mut entries {
                series.figures.push(self.measure(series)?);
            }
        }
        Ok(entries)
    }

    fn entries(&self, row: &Row) -> Vec<Series> {
        let ours = [
            Some((Role::Subject, row.case)),
            Some((Role::Control, row.case)),
            row.baseline.map(|baseline| (Role::Baseline, baseline.case)),
        ];
        let peers = (row.peers.iter()).map(|&peer| (Role::Peer(peer), row.case.for_peers()));
        (ours.into_iter().flatten().chain(peers))
            .filter(|(role, _)| self.plan.contenders.contains(&role.contender()))
            .map(|(role, case)| Series {
                role,
                case,
                figures: Vec::new(),
            })
            .collect()
    }

    /// Runs everyone unrecorded, and returns those who go on.
    fn warm_up(&mut self, entries: Vec<Series>) -> Result<Vec<Series>> {
        let (mut going_on, mut peers) = (Vec::new(), Vec::new());
        for series in entries {
            if series.role.contender().is_java() {
                for _ in 1..JVM_WARM_UPS {
                    self.measure(&series)?;
                }
            }
            let figure = self.measure(&series)?;
            match series.role {
                Role::Peer(_) => peers.push((figure.typical, series)),
                _ => going_on.push(series),
            }
        }
        peers.sort_by(|a, b| a.0.total_cmp(&b.0));
        peers.truncate(self.plan.most_peers);
        going_on.extend(peers.into_iter().map(|(_, series)| series));
        Ok(going_on)
    }

    fn measure(&mut self, series: &Series) -> Result<Figure> {
        let (contender, case) = (series.role.contender(), series.case);
        thread::sleep(SETTLE);
        if contender.is_java() {
            let jvm = self.jvm.as_mut().context("no JVM is running")?;
            jvm.measure(contender, case)
        } else if let Some(program) = Program::needed_for(case) {
            self.programs.measure(program, contender, case)
        } else {
            // A new thread submits, so that no run inherits another's thread-local caches.
            let run = thread::spawn(move || contender.measure(case));
            Ok(run.join().unwrap_or_else(|why| panic::resume_unwind(why)))
        }
    }
}
