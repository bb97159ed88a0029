//! A job's four words: a closure, inline if it has up to three words, or else a task.
//!
//! An enum of the two would be as small, but an `Option` of that enum would not, and each move
//! through a queue would shift the job by a word. That costs more than the rest of the move.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use workcrew_sync::contain;

use crate::cell::Task;

type Words = MaybeUninit<[*mut (); 3]>;

/// Invariant: `words` holds a live value of the type that `vtable` was made for.
#[repr(C)]
pub(crate) struct Packed {
    words: Words,
    vtable: &'static VTable,
}

// SAFETY: it holds a closure that is `Send`, or a `Task`, which is too.
unsafe impl Send for Packed {}
// SAFETY: a shared reference gives access only to a `Task`, which is `Sync`, and never to a closure.
unsafe impl Sync for Packed {}

/// A `Box<dyn FnOnce() + Send>` that seldom allocates. Invariant: the `Packed` holds a closure.
pub(crate) struct InlineFn(Packed);

pub(crate) enum Unpacked {
    Closure(InlineFn),
    Task(Task),
}

/// Each function consumes the value, and needs a pointer to a live one of the right type.
struct VTable {
    call: unsafe fn(*mut Words),
    drop: unsafe fn(*mut Words),
}

static TASK: VTable = VTable {
    call: |_| unreachable!("a task is not called, but claimed"),
    // SAFETY: the caller passes a live, aligned `Task`, and does not use it again.
    drop: |words| unsafe { words.cast::<Task>().read() }.discard_unrun(),
};

struct VTableOf<F>(PhantomData<F>);

impl<F: FnOnce()> VTableOf<F> {
    const VTABLE: VTable = VTable {
        // SAFETY: the caller passes a live, aligned `F`, and does not use it again.
        call: |words| unsafe { words.cast::<F>().read()() },
        // SAFETY: as above.
        drop: |words| unsafe { words.cast::<F>().drop_in_place() },
    };
}

const fn fits<T>() -> bool {
    size_of::<T>() <= size_of::<Words>() && align_of::<T>() <= align_of::<Words>()
}

#[inline]
fn words_of<T: Send + 'static>(value: T) -> Words {
    assert!(fits::<T>());
    let mut words = Words::uninit();
    // SAFETY: `words` is large enough and aligned enough for `T`, as just checked.
    unsafe { words.as_mut_ptr().cast::<T>().write(value) };
    words
}

impl Packed {
    #[inline]
    pub(crate) fn closure<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        if fits::<F>() {
            Self::small_closure(closure)
        } else {
            Self::small_closure(Box::new(closure))
        }
    }

    #[inline]
    fn small_closure<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        Self {
            words: words_of(closure),
            vtable: &VTableOf::<F>::VTABLE,
        }
    }

    #[inline]
    pub(crate) fn task(task: Task) -> Self {
        Self {
            words: words_of(task),
            vtable: &TASK,
        }
    }

    #[inline]
    pub(crate) fn as_task(&self) -> Option<&Task> {
        // SAFETY: only a task has that vtable, and a static has one address.
        ptr::eq(self.vtable, &TASK).then(|| unsafe { &*self.words.as_ptr().cast::<Task>() })
    }

    #[inline(always)]
    pub(crate) fn unpack(self) -> Unpacked {
        if self.as_task().is_none() {
            return Unpacked::Closure(InlineFn(self));
        }
        let this = ManuallyDrop::new(self);
        // SAFETY: it holds a task, which `ManuallyDrop` keeps from a second use.
        Unpacked::Task(unsafe { this.words.as_ptr().cast::<Task>().read() })
    }
}

impl InlineFn {
    #[inline(always)]
    pub(crate) fn call(self) {
        let mut this = ManuallyDrop::new(self.0);
        // SAFETY: the invariant holds, and `ManuallyDrop` keeps the closure from a second use,
        // even if the call unwinds.
        unsafe { (this.vtable.call)(&raw mut this.words) }
    }
}

impl Drop for Packed {
    /// Contains a panic: this may be another submitter, who evicted the job and has been accepted.
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the invariant holds, as nothing that moves the value out lets this run.
        contain(|| unsafe { (self.vtable.drop)(&raw mut self.words) });
    }
}
