//! Ordinary programs neither abort, hang nor starve, through the public API alone.

mod chains;
mod cycles;
mod destructors;
mod eviction;
mod fairness;
mod first_result;
mod in_place;
mod self_joins;
mod shutdown;
#[cfg(target_os = "linux")]
mod sleeping;
mod stack;
mod stages;
mod stopping;
mod time_outs;
