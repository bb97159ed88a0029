//! A `Box<dyn FnOnce() + Send>` that needs no allocation for a closure of up to three words.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

type Words = MaybeUninit<[*mut (); 3]>;

/// Invariant: `words` holds a live closure of the type that `vtable` was made for.
pub(crate) struct InlineFn {
    vtable: &'static VTable,
    words: Words,
}

// SAFETY: `new` takes only closures that are `Send`.
unsafe impl Send for InlineFn {}
// SAFETY: no method takes `&self`, so a shared reference gives no access to the closure.
unsafe impl Sync for InlineFn {}

/// Each function consumes the closure, and needs a pointer to a live one of the right type.
struct VTable {
    call: unsafe fn(*mut Words),
    drop: unsafe fn(*mut Words),
}

struct VTableOf<F>(PhantomData<F>);

impl<F: FnOnce()> VTableOf<F> {
    const VTABLE: VTable = VTable {
        // SAFETY: the caller passes a live, aligned `F`, and does not use it again.
        call: |words| unsafe { words.cast::<F>().read()() },
        // SAFETY: as above.
        drop: |words| unsafe { words.cast::<F>().drop_in_place() },
    };
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Words>() && align_of::<F>() <= align_of::<Words>()
}

impl InlineFn {
    #[inline]
    pub(crate) fn new<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        if fits::<F>() {
            Self::store(closure)
        } else {
            Self::store(Box::new(closure))
        }
    }

    #[inline]
    fn store<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        assert!(fits::<F>());
        let mut words = Words::uninit();
        // SAFETY: `words` is large enough and aligned enough for `F`, as just checked.
        unsafe { words.as_mut_ptr().cast::<F>().write(closure) };
        Self {
            vtable: &VTableOf::<F>::VTABLE,
            words,
        }
    }

    #[inline]
    pub(crate) fn call(self) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the invariant holds, and `ManuallyDrop` keeps the closure from a second use,
        // even if the call unwinds.
        unsafe { (this.vtable.call)(&raw mut this.words) }
    }
}

impl Drop for InlineFn {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, as `call` never lets this run, and nothing follows a drop.
        unsafe { (self.vtable.drop)(&raw mut self.words) }
    }
}
