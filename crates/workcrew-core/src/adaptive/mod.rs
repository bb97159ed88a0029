//! Finds the size at which a pool does the most work on the fewest threads.

mod controller;
mod estimator;
mod os;
#[cfg(test)]
mod simulation;
mod stall;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use controller::{Controller, Sample};
pub(crate) use os::{Listed, WorkerThreads};
pub(crate) use usage::Usage;
