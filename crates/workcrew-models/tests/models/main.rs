//! One small model per race. Run them with `cargo xtask loom`.
#![cfg(workcrew_loom)]

mod admission;
mod backlog;
mod harness;
mod launch;
mod queues;
mod shutdown;
mod tasks;
mod timers;
mod waking;
