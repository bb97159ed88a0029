//! Where tasks meet executors.
//!
//! | To | Use |
//! |---|---|
//! | take jobs in more ways than `execute_job` | [`Backend`] |
//! | hold a task in a pool, and have its workers run it for a joiner | [`Owner`], [`Worker`] |
//! | hold a task anywhere else, or hear of its start and end | [`Link`] |
//! | run a job between hooks and counters | [`Supervisor`] |

mod backend;
mod body;
mod callback;
mod cancel;
mod children;
mod claimed;
mod decorator;
mod held;
mod link;
mod pool;
mod run;
mod stack;
mod stub;

pub use backend::{Admit, Backend, Bound, Submitter, Waiter, submit};
pub use callback::{cleanup, is_continuing, is_in_cleanup, nest, run_deferred, wake};
pub use children::{Child, ChildKey, Children};
pub use decorator::Decorator;
pub use held::{HeldJob, abandon_refused};
pub use link::{Ending, Finished, Handover, Link, is_inside, is_nested};
pub use pool::{Owner, PoolId, Worker};
pub(crate) use run::{EXCESS_FOR_HOLDERS, abandon, run_unsupervised};
pub use run::{Running, Supervisor, run_on_caller};
pub use stack::Stack;
pub(crate) use stack::with_stack;
pub use stub::stub;
