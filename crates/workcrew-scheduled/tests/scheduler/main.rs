//! The scheduler, through the public API alone. What it shares with the other executors is tested
//! with them, in the facade.

mod cancellation;
mod clock;
mod model;
mod one_shot;
mod periodic;
mod shutdown;
