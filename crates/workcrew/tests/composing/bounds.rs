//! Traits that users' code depends on, checked as this file compiles.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::Arc;

use static_assertions::{assert_impl_all, assert_not_impl_any, assert_obj_safe};
use workcrew::*;

assert_obj_safe!(ManagedExecutor, Scheduler);
assert_impl_all!(dyn ManagedExecutor: ExecutorService);
assert_impl_all!(dyn Scheduler: Executor);
assert_impl_all!(ThreadPoolExecutor: ManagedExecutor);
assert_impl_all!(SingleThreadExecutor: ManagedExecutor);
assert_impl_all!(WorkStealingExecutor: ManagedExecutor);
assert_impl_all!(ScheduledExecutor: ManagedExecutor, Scheduler);
assert_impl_all!(ScheduledSpawner: Scheduler);
assert_impl_all!(SingleThreadExecutor: Scheduler);
assert_impl_all!(TaskStream<Cell<u8>>: Send, Unpin, Debug, futures::Stream);
assert_impl_all!(Cancellation: Send, Sync, Unpin, Debug, Future<Output = ()>);
assert_impl_all!(Arc<dyn Scheduler>: Scheduler);
assert_impl_all!(ManualExecutor: Scheduler, Clone, Debug);
assert_impl_all!(InlineExecutor: Executor, Debug);

assert_impl_all!(Idle: Send, Debug, Future<Output = ()>);
assert_impl_all!(Drain: Send, Debug, Future<Output = Vec<Job>>);
assert_impl_all!(Body<'static>: Debug);
assert_not_impl_any!(Body<'static>: Send, Clone);
assert_impl_all!(Promise<Cell<u8>>: Send, Debug);
assert_impl_all!(Canceller: Clone, Send, Sync, Debug);
assert_impl_all!(CancelGuard: Send, Debug);
assert_impl_all!(CancelReason: Copy, Eq, Send, Sync, Debug);
