//! Ordinary programs neither abort, hang nor starve, through the public API alone.

mod chains;
mod destructors;
mod eviction;
mod fairness;
mod first_result;
mod in_place;
mod self_joins;
mod shutdown;
mod stopping;
mod time_outs;
