//! The helpers that need the executors.

mod clock;
mod doubles;
mod each;
mod pools;
mod tasks;

pub use {clock::*, doubles::*, each::*, pools::*, tasks::*};
