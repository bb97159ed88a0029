//! Scripts of gated tasks, held against a sequential model and against the JDK's recorded answers.

mod model;
mod random;
mod recorded;
