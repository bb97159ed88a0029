#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod deques;
mod executor;
#[cfg(workcrew_loom)]
mod model;
mod spawner;

pub use executor::{WorkStealingBuilder, WorkStealingExecutor};
pub use spawner::StealSpawner;
pub use workcrew_core::prelude;
