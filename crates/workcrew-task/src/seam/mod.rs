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
mod claimed;
mod held;
mod link;
mod owner;
mod run;
mod wait;

pub use backend::{Admit, Backend, Decorator, Tenant, Ticket, Waiter, submit};
pub use callback::{nest, run_deferred, run_on_caller};
pub use cancel::cancelling;
pub use held::HeldJob;
pub use link::{Ending, Help, Link};
pub use owner::{Owner, OwnerId, Urgency, Worker};
pub use run::{Running, Supervisor};
pub(crate) use run::{abandon, run_unsupervised};
pub use wait::may_block_until;
pub(crate) use wait::{Backoff, HelpWanted, Helped, can_help, help, join_all};
