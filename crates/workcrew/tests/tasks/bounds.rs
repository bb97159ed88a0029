//! Traits and sizes that users' code depends on, checked as this file compiles.

use std::cell::Cell;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::marker::PhantomPinned;

use static_assertions::{assert_impl_all, assert_not_impl_any, const_assert_eq};
use workcrew::queue::{BlockingQueue, CapacityError, PutError, TakeError};
use workcrew::*;

const_assert_eq!(size_of::<Job>(), 4 * size_of::<usize>());

assert_impl_all!(Job: Send, Sync, Debug);
assert_not_impl_any!(Job: Clone);
assert_impl_all!(CancelToken: Clone, Send, Sync, Debug);
assert_impl_all!(CancelOutcome: Copy, Eq, Send, Sync, Debug);
assert_impl_all!(RejectReason: Copy, Eq, Send, Sync, Debug);
assert_impl_all!(Stats: Clone, Send, Sync, Debug, Display);

/// A result that is neither `Sync`, `Unpin` nor `Debug`.
struct Awkward(#[expect(dead_code)] Cell<u8>, PhantomPinned);

assert_impl_all!(TaskHandle<Awkward>: Send, Sync, Unpin, Debug, Future<Output = Result<Awkward, TaskError>>);
assert_not_impl_any!(TaskHandle<u8>: Clone);
assert_impl_all!(ScopedHandle<'static, Awkward>: Send, Sync, Debug);
assert_impl_all!(Scope<'static, 'static>: Sync, Debug);
assert_impl_all!(SubmitAsync<Awkward>: Send, Debug, Future);
assert_impl_all!(Terminated: Send, Debug, Future<Output = ()>);

assert_impl_all!(ThreadPoolExecutor: ExecutorService, Debug);
assert_impl_all!(SingleThreadExecutor: ExecutorService, Debug);
assert_impl_all!(Spawner: Executor, Clone, Debug);
assert_not_impl_any!(ThreadPoolExecutor: Clone);
assert_not_impl_any!(SingleThreadExecutor: Clone);
assert_impl_all!(dyn Executor: Send, Sync);
assert_impl_all!(dyn ExecutorService: Executor);
assert_impl_all!(dyn BlockingQueue<Job>: Send, Sync);

#[cfg(feature = "scheduled")]
const _: () = {
    assert_impl_all!(ScheduledExecutor: ExecutorService, Debug);
    assert_not_impl_any!(ScheduledExecutor: Clone);
    assert_impl_all!(ScheduledSpawner: Executor, Clone, Debug);
    assert_impl_all!(ScheduledHandle<Awkward>: Send, Sync, Unpin, Debug, Future<Output = Result<Awkward, TaskError>>);
    assert_impl_all!(ManualClock: Clone, Send, Sync, Debug, Default);
    assert_impl_all!(ScheduleError: Boxable, From<Rejected<Job>>);
};

#[cfg(feature = "steal")]
const _: () = {
    assert_impl_all!(WorkStealingExecutor: ExecutorService, Debug);
    assert_not_impl_any!(WorkStealingExecutor: Clone);
    assert_impl_all!(WorkStealingSpawner: Executor, Clone, Debug);
};

/// An error that `?` can put into a `Box<dyn Error + Send + Sync>`.
trait Boxable {}
impl<E: Error + Send + Sync + 'static> Boxable for E {}

assert_impl_all!(TaskError: Boxable, From<Rejected<Job>>);
assert_impl_all!(Rejected<Job>: Boxable);
assert_impl_all!(AllFailed<std::io::Error>: Boxable);
assert_impl_all!(ConfigError: Boxable, From<CapacityError>);
assert_impl_all!(CapacityError: Boxable);
assert_impl_all!(PutError<Job>: Boxable);
assert_impl_all!(TakeError: Boxable);
assert_impl_all!(Panic: Send, Sync, Debug);
