//! What a row is judged by.

use crate::case::Case;
use crate::contender::Contender;

/// What workcrew's figure is compared with.
#[derive(Clone, Debug)]
pub enum Goal {
    /// The other pools, on the same case.
    Peers(Vec<Target>),
    /// This limit. The other pools are shown beside it.
    Ceiling(f64),
    /// Its own figure on another case.
    Baseline {
        /// The other case.
        case: Case,
        /// The most that the row may cost, as a multiple of the baseline.
        at_most: Option<f64>,
    },
}

/// A lead to be had over a rival.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Over whom.
    pub rival: Rival,
    /// The least ratio of the rival's time to ours. Below 1 it is an allowance.
    pub at_least: f64,
}

/// The fastest of some group of peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    /// Of all of them.
    Any,
    /// Of those written in Rust.
    Rust,
    /// This one.
    Only(Contender),
}

impl Rival {
    pub(crate) fn includes(self, contender: Contender) -> bool {
        match self {
            _ if contender == Contender::Workcrew => false,
            Self::Any => true,
            Self::Rust => !contender.is_java(),
            Self::Only(one) => one == contender,
        }
    }
}
