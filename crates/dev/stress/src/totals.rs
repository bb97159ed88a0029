//! What the rounds added up to, by executor.

use std::collections::BTreeMap;
use std::fmt;

/// What happened in a round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub rounds: u64,
    pub tasks: u64,
    pub returned: u64,
    pub panicked: u64,
    pub off_pool: u64,
    pub refused: u64,
    pub cancelled: u64,
    pub discarded: u64,
    pub expired: u64,
    pub threads: u64,
    pub failed_spawns: u64,
    pub retunings: u64,
}

/// Reads one figure of a tally.
type Figure = fn(&Tally) -> u64;

const ROWS: [(&str, Figure); 13] = [
    ("rounds", |t| t.rounds),
    ("tasks", |t| t.tasks),
    ("  completed", |t| t.returned),
    ("  panicked", |t| t.panicked),
    ("  run by a caller", |t| t.off_pool),
    ("  dropped unrun", |t| {
        t.tasks - t.returned - t.panicked - t.off_pool
    }),
    ("refusals", |t| t.refused),
    ("cancellations", |t| t.cancelled),
    ("evictions", |t| t.discarded),
    ("expiries", |t| t.expired),
    ("factory threads", |t| t.threads),
    ("failed spawns", |t| t.failed_spawns),
    ("retunings", |t| t.retunings),
];

/// The sum of each row, for each executor.
#[derive(Debug, Default)]
pub struct Totals {
    columns: BTreeMap<&'static str, [u64; ROWS.len()]>,
    tasks: u64,
}

impl Totals {
    /// Adds a round.
    pub fn add(&mut self, executor: &'static str, tally: Tally) {
        self.tasks += tally.tasks;
        let column = self.columns.entry(executor).or_default();
        for (sum, (_, figure)) in column.iter_mut().zip(ROWS) {
            *sum += figure(&tally);
        }
    }

    /// The tasks of all rounds.
    pub fn tasks(&self) -> u64 {
        self.tasks
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:18}", "")?;
        for executor in self.columns.keys() {
            write!(f, "{executor:>12}")?;
        }
        writeln!(f, "{:>12}", "all")?;
        for (row, (name, _)) in ROWS.iter().enumerate() {
            write!(f, "{name:18}")?;
            for column in self.columns.values() {
                write!(f, "{:>12}", column[row])?;
            }
            let all: u64 = self.columns.values().map(|column| column[row]).sum();
            writeln!(f, "{all:>12}")?;
        }
        Ok(())
    }
}
