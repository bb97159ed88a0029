//! One battery for every queue, and what is particular to each.

mod buffered;
mod closing;
mod delivery;
mod kinds;
mod model;
mod ordering;
mod synchronous;
