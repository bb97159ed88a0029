//! A job's four words: a closure, inline if it has up to three words, or a task, or a stub.
//!
//! An enum of those would be as small, but an `Option` of that enum would not, and each move
//! through a queue would shift the job by a word. That costs more than the rest of the move.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use workcrew_sync::contain;

use super::{ClosureName, Pooled, Task};
use crate::job::Attached;

type Words = MaybeUninit<[*mut (); 3]>;

/// `words` holds a live value of the type that `vtable` was made for, unless that is `SPENT`.
#[repr(C)]
pub(crate) struct Packed {
    words: Words,
    vtable: &'static VTable,
}

// SAFETY: it holds a closure that is `Send`, or a `JobRef` or an `Attached`, which are too.
unsafe impl Send for Packed {}
// SAFETY: a shared reference reaches only those two, which are `Sync`, and never a closure.
unsafe impl Sync for Packed {}

/// A `Box<dyn FnOnce() + Send>` that seldom allocates. Its `Packed` holds nothing else.
pub(crate) struct Closure(Packed);

/// A job's reference to its task.
pub(crate) struct JobRef {
    pub(crate) task: Task,
    /// A task that is taken back from a queue gets a new job, and only the newest can claim it.
    pub(crate) generation: usize,
}

pub(crate) enum Unpacked {
    Closure(Closure),
    Task(JobRef),
    Stub(Attached),
}

/// Each function consumes the value, and needs a pointer to a live one of the right type.
struct VTable {
    call: unsafe fn(*mut Words),
    drop: unsafe fn(*mut Words),
    name: ClosureName,
}

static TASK: VTable = VTable {
    call: |_| unreachable!("a task is not called, but claimed"),
    // SAFETY: the caller passes a live, aligned `JobRef`, and does not use it again.
    drop: |words| unsafe { words.cast::<JobRef>().read() }.discard(),
    name: ClosureName::of::<Task>(),
};

static STUB: VTable = VTable {
    call: |_| unreachable!("a stub is not called, but redeemed"),
    // SAFETY: the caller passes a live, aligned `Attached`, and does not use it again.
    drop: |words| unsafe { words.cast::<Attached>().drop_in_place() },
    name: ClosureName::of::<Attached>(),
};

/// The vtable of the closure `F`, which goes by the name of `Named`.
struct VTableOf<F, Named>(PhantomData<(F, Named)>);

impl<F: FnOnce(), Named> VTableOf<F, Named> {
    const VTABLE: VTable = VTable {
        // SAFETY: the caller passes a live, aligned `F`, and does not use it again.
        call: |words| unsafe { words.cast::<F>().read()() },
        // SAFETY: as above.
        drop: |words| unsafe { words.cast::<F>().drop_in_place() },
        name: ClosureName::of::<Named>(),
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

impl Closure {
    /// Packs `closure`, to go by the name of the type `Named`.
    #[inline]
    pub(crate) fn new<Named, F: FnOnce() + Send + 'static>(closure: F) -> Self {
        if fits::<F>() {
            return Self::inline::<Named, _>(closure);
        }
        let boxed = Pooled::new(closure);
        Self::inline::<Named, _>(move || boxed.into_inner()())
    }

    #[inline]
    fn inline<Named, F: FnOnce() + Send + 'static>(closure: F) -> Self {
        Self(Packed {
            words: words_of(closure),
            vtable: &VTableOf::<F, Named>::VTABLE,
        })
    }

    #[inline]
    pub(crate) fn name(&self) -> ClosureName {
        self.0.vtable.name
    }

    #[inline]
    pub(crate) fn call(self) {
        let mut this = ManuallyDrop::new(self.0);
        // SAFETY: it holds a closure, which `ManuallyDrop` keeps from a second use even if the
        // call unwinds.
        unsafe { (this.vtable.call)(&raw mut this.words) }
    }
}

/// What a closure that has been called leaves behind.
static SPENT: VTable = VTable {
    call: |_| (),
    drop: |_| (),
    name: ClosureName::of::<()>(),
};

/// A closure that is called where it lies. Copying one that was just written stalls the processor.
pub(crate) struct InPlace<'a>(&'a mut Packed);

impl InPlace<'_> {
    #[inline(always)]
    pub(crate) fn name(&self) -> ClosureName {
        self.0.vtable.name
    }

    #[inline(always)]
    pub(crate) fn call(self) {
        let vtable = std::mem::replace(&mut self.0.vtable, &SPENT);
        // SAFETY: it held a closure of that vtable, and the new one keeps that from a second use.
        unsafe { (vtable.call)(&raw mut self.0.words) }
    }
}

impl From<Closure> for Packed {
    #[inline]
    fn from(closure: Closure) -> Self {
        closure.0
    }
}

impl From<JobRef> for Packed {
    #[inline]
    fn from(job: JobRef) -> Self {
        Self {
            words: words_of(job),
            vtable: &TASK,
        }
    }
}

impl Packed {
    #[inline]
    pub(crate) fn stub(stub: Attached) -> Self {
        Self {
            words: words_of(stub),
            vtable: &STUB,
        }
    }

    #[inline]
    pub(crate) fn as_stub(&self) -> Option<&Attached> {
        // SAFETY: only a stub has that vtable. No other has its `call`, and so none can share its address.
        ptr::eq(self.vtable, &STUB).then(|| unsafe { &*self.words.as_ptr().cast::<Attached>() })
    }

    #[inline]
    pub(crate) fn as_task(&self) -> Option<&JobRef> {
        // SAFETY: only a task has that vtable. No other has its `call`, and so none can share its address.
        ptr::eq(self.vtable, &TASK).then(|| unsafe { &*self.words.as_ptr().cast::<JobRef>() })
    }

    #[inline(always)]
    pub(crate) fn as_closure(&mut self) -> Option<InPlace<'_>> {
        (self.as_task().is_none() && self.as_stub().is_none()).then_some(InPlace(self))
    }

    pub(crate) fn name(&self) -> ClosureName {
        self.as_task()
            .map_or(self.vtable.name, |job| job.task.closure_name())
    }

    #[inline(always)]
    pub(crate) fn unpack(self) -> Unpacked {
        let this = ManuallyDrop::new(self);
        // SAFETY: each arm moves the value out once, and `ManuallyDrop` keeps it from a second use.
        unsafe {
            match (this.as_task(), this.as_stub()) {
                (Some(job), _) => Unpacked::Task(ptr::read(job)),
                (_, Some(stub)) => Unpacked::Stub(ptr::read(stub)),
                _ => Unpacked::Closure(Closure(ManuallyDrop::into_inner(this))),
            }
        }
    }
}

impl Drop for Packed {
    /// Contains a panic: this may be another submitter, who evicted the job and has been accepted.
    #[inline]
    fn drop(&mut self) {
        // SAFETY: whatever moves the value out keeps this from running, or leaves a vtable that does nothing.
        contain(|| unsafe { (self.vtable.drop)(&raw mut self.words) });
    }
}

type WrapperFn = dyn FnMut(&mut dyn FnMut()) + Send;

/// Code that runs around a task's body, and is given that body to call.
pub(crate) struct Wrapper(Pooled<WrapperFn>);

impl Wrapper {
    #[inline]
    pub(crate) fn new(wrapper: impl FnOnce(&mut dyn FnMut()) + Send + 'static) -> Self {
        let mut wrapper = Some(wrapper);
        let boxed = Pooled::new(move |body: &mut dyn FnMut()| {
            if let Some(wrapper) = wrapper.take() {
                wrapper(body);
            }
        });
        // SAFETY: the pointer is only coerced.
        Self(unsafe { boxed.unsize::<WrapperFn>(|pointer| pointer) })
    }

    pub(crate) fn call(mut self, body: &mut dyn FnMut()) {
        (self.0)(body);
    }
}
