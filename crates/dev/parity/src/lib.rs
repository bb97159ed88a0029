//! Runs scripts of gated tasks on a thread pool, and compares each step with a referee.
//!
//! A task holds its thread until the script releases it, and each step ends only when the pool is
//! at rest, so a script has one right answer however the threads are scheduled. There are two
//! referees: the JDK's `ThreadPoolExecutor`, driven by `java/Referee.java`, and the sequential
//! model in this package's tests, which also covers what the JDK lacks.
//!
//! # The deliberate differences from the JDK
//!
//! | Difference | How it is handled |
//! |---|---|
//! | After shutdown every policy refuses, where the JDK's lenient ones drop the task. | Allowed for: such a refusal must meet a drop under those policies. |
//! | A cancelled task frees its place in the queue. | The referee calls `remove` after `cancel`. |
//! | `resize` is one step. | The referee calls both setters, in the order that is legal. |
//! | A panic costs no thread. | The referee's tasks are `FutureTask`s, which catch. |
//! | A dropped task settles its handle. | The referee notes what its policy dropped. |
//! | Equal priorities are first in, first out. | The referee's comparator breaks ties by age. |
//! | No refusal while a worker is free; the last idle worker is woken first. | Neither shows in a pool at rest. |
//! | `DiscardOldest` with nothing to evict refuses, where the JDK recurses. | Kept out: not drawn with a synchronous queue. |
//! | A maximum that cannot be reached is an error. | Kept out: never drawn. |
//! | After shutdown, `prestart` starts a thread per queued task; the JDK's number varies. | Kept out: drawn only before a shutdown. |
//! | `Block`, `ThreadsFirst`, bounded priority queues, changing capacity. | Kept out: the JDK has none. |

mod driver;
mod generate;
mod observation;
mod pool;
mod script;
mod task;
mod transcript;

pub use driver::Driver;
pub use generate::random_script;
pub use observation::{Observation, State};
pub use script::{Config, Policy, Queue, Script, Step};
pub use transcript::Transcript;
