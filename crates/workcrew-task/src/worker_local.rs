//! A value per thread, such as a connection, that tasks borrow.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Weak};

use workcrew_sync::drop_contained;

/// A value that is not in use, and the [`WorkerLocal`] that it belongs to.
struct Spare {
    owner: Weak<dyn Any>,
    value: Box<dyn Any>,
}

impl Drop for Spare {
    /// Contains a panic, which would abort the process during unwinding or as the thread exits.
    fn drop(&mut self) {
        drop_contained(std::mem::replace(&mut self.value, Box::new(())));
    }
}

workcrew_sync::thread_local! {
    static SPARES: RefCell<Vec<Spare>> = RefCell::new(Vec::new());
}

type Make<S, E> = Box<dyn Fn() -> Result<S, E> + Send + Sync>;

/// A value for each thread that uses it, such as a database connection. The value need not be `Send`.
///
/// Unlike a `thread_local!`, it can fail to be made, it can be used again by a task that runs in
/// place inside [`with`](Self::with), and a worker's values are dropped before its pool counts as
/// terminated. Once every clone is gone, each thread drops its values when it next uses any
/// `WorkerLocal`, or exits.
///
/// A lane's limit does not bound the number of values, since its tasks run on any worker of its pool.
///
/// ```
/// use workcrew_task::*;
/// let pool = InlineExecutor::new();
/// let buffers = WorkerLocal::new(|| Ok::<_, std::io::Error>(Vec::<u8>::with_capacity(1 << 16)));
/// let room = pool.submit(move || buffers.with(|buffer| buffer.capacity()))?.join()??;
/// assert!(room >= 1 << 16);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "ThreadLocal")]
pub struct WorkerLocal<S, E>(Arc<Make<S, E>>);

impl<S: 'static, E: 'static> WorkerLocal<S, E> {
    /// Has each thread call `make` on its first use, and again after an error.
    pub fn new(make: impl Fn() -> Result<S, E> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Box::new(make)))
    }

    /// Lends this thread's value to `action`. A call inside another gets a second value. If
    /// `action` panics the value is dropped, as it may be half-changed.
    ///
    /// # Errors
    /// If a value had to be made, and could not be.
    pub fn with<R>(&self, action: impl FnOnce(&mut S) -> R) -> Result<R, E> {
        while let Some(orphan) = take_spare(|spare| spare.owner.strong_count() == 0) {
            drop(orphan);
        }
        let is_mine = |spare: &Spare| std::ptr::addr_eq(spare.owner.as_ptr(), Arc::as_ptr(&self.0));
        let mut spare = match take_spare(is_mine) {
            Some(spare) => spare,
            None => Spare {
                value: Box::new((self.0)()?),
                owner: Arc::<Make<S, E>>::downgrade(&self.0),
            },
        };
        let result = action((spare.value.downcast_mut()).expect("the owner made it"));
        // While the thread's locals are being dropped, so is this value.
        _ = SPARES.try_with(|spares| spares.borrow_mut().push(spare));
        Ok(result)
    }
}

/// Takes the most recently used value that is `wanted`.
fn take_spare(wanted: impl Fn(&Spare) -> bool) -> Option<Spare> {
    let take = |spares: &RefCell<Vec<Spare>>| {
        let mut spares = spares.borrow_mut();
        let place = spares.iter().rposition(wanted)?;
        Some(spares.remove(place))
    };
    SPARES.try_with(take).ok()?
}

/// Drops this thread's values, also any that their destructors make.
pub fn drop_worker_locals() {
    while let Some(spare) = take_spare(|_| true) {
        drop(spare);
    }
}

impl<S, E> Clone for WorkerLocal<S, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

// A value that a panic may have left half-changed is dropped.
impl<S, E> std::panic::UnwindSafe for WorkerLocal<S, E> {}
impl<S, E> std::panic::RefUnwindSafe for WorkerLocal<S, E> {}

impl<S, E> fmt::Debug for WorkerLocal<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerLocal").finish_non_exhaustive()
    }
}
