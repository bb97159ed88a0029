//! A value in a block of its own, which is made on first use and until then takes one word.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::alloc::{self, Block, Lifetime, Origin};

/// It is null, or points to a block that this owns. Once set, it does not change.
pub(super) struct LazyBlock<T>(AtomicPtr<WithOrigin<T>>, PhantomData<*mut T>);

struct WithOrigin<T> {
    origin: Origin,
    value: T,
}

// SAFETY: it owns the value, and any thread may free a block.
unsafe impl<T: Send> Send for LazyBlock<T> {}
// SAFETY: as for `OnceLock`: one thread may make the value, and others use and drop it.
unsafe impl<T: Send + Sync> Sync for LazyBlock<T> {}

impl<T: Default> LazyBlock<T> {
    #[inline]
    pub(super) fn new() -> Self {
        let block = Self(AtomicPtr::new(ptr::null_mut()), PhantomData);
        if cfg!(workcrew_loom) {
            // Loom does not see this pointer, and would take a value made later for a data race.
            block.get();
        }
        block
    }

    #[inline]
    pub(super) fn get(&self) -> &T {
        // Acquires the value from the thread that made it.
        let block = NonNull::new(self.0.load(Acquire)).unwrap_or_else(|| self.make());
        // SAFETY: the block is initialised, and lives until this is dropped.
        unsafe { &block.as_ref().value }
    }

    #[inline(never)]
    fn make(&self) -> NonNull<WithOrigin<T>> {
        let value = T::default();
        let Block { start, origin } = alloc::allocate::<WithOrigin<T>>(Lifetime::Handle);
        let mine = start.cast::<WithOrigin<T>>();
        // SAFETY: the block was allocated for this type.
        unsafe { mine.write(WithOrigin { origin, value }) };
        let (Ok(earlier) | Err(earlier)) =
            (self.0).compare_exchange(ptr::null_mut(), mine.as_ptr(), AcqRel, Acquire);
        let Some(earlier) = NonNull::new(earlier) else {
            return mine;
        };
        // SAFETY: another thread's block won, so nobody has seen this one.
        unsafe { destroy(mine) };
        earlier
    }
}

/// # Safety
/// The block came from `make`, and is not used again.
unsafe fn destroy<T>(block: NonNull<WithOrigin<T>>) {
    // SAFETY: the block is initialised, and was allocated for this type.
    unsafe {
        let WithOrigin { origin, value } = block.read();
        let start = block.cast();
        alloc::free(Block { start, origin }, Layout::new::<WithOrigin<T>>());
        drop(value);
    }
}

impl<T> Drop for LazyBlock<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = NonNull::new(*self.0.get_mut()) {
            // SAFETY: this owns the block, and is at its end.
            unsafe { destroy(block) };
        }
    }
}
