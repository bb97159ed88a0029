//! One small model per race. Run them with `cargo xtask loom`.
#![cfg(workcrew_loom)]

mod admission;
mod backlog;
mod continuations;
mod counting;
mod cycles;
mod draining;
mod gate;
mod harness;
mod lanes;
mod launch;
mod queues;
mod shutdown;
mod stealing;
mod tasks;
mod timers;
mod tokens;
mod waking;
