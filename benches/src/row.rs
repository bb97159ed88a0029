//! One experiment, and what it is compared with.

use crate::case::{Case, Load};
use crate::contender::Contender;

/// A run with a million keys takes about a second.
const MILLION_KEY_ROUNDS: usize = 5;

/// One experiment.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Its name on the command line. Related rows share their first word.
    pub key: &'static str,
    /// Its name in reports.
    pub name: &'static str,
    /// What workcrew runs.
    pub case: Case,
    /// The other pools that take part. They run [`Case::for_peers`].
    pub peers: &'static [Contender],
    /// Another case of workcrew's to compare it with.
    pub baseline: Option<Baseline>,
    /// Whether it is run on one CPU.
    pub pinned: bool,
}

/// A case that shows what a row would cost without the thing that the row is about.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    /// Its name in reports.
    pub name: &'static str,
    /// What workcrew runs.
    pub case: Case,
}

impl Row {
    pub(crate) fn new(key: &'static str, name: &'static str, case: Case) -> Self {
        Self {
            key,
            name,
            case,
            peers: &[],
            baseline: None,
            pinned: false,
        }
    }

    pub(crate) fn against(self, peers: &'static [Contender]) -> Self {
        Self { peers, ..self }
    }

    pub(crate) fn beside(self, name: &'static str, case: Case) -> Self {
        let baseline = Some(Baseline { name, case });
        Self { baseline, ..self }
    }

    pub(crate) fn on_one_cpu(self) -> Self {
        let pinned = true;
        Self { pinned, ..self }
    }

    /// The same experiment with `factor` times the tasks.
    pub fn scaled(mut self, factor: f64) -> Self {
        self.case = self.case.scaled(factor);
        if let Some(baseline) = &mut self.baseline {
            baseline.case = baseline.case.scaled(factor);
        }
        self
    }

    /// The most rounds that it is given, however many are asked for.
    pub(crate) fn most_rounds(&self) -> usize {
        match self.case.load {
            Load::Keyed {
                keys: 1_000_000.., ..
            } => MILLION_KEY_ROUNDS,
            _ => usize::MAX,
        }
    }
}
