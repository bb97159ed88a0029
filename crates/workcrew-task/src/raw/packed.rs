//! A job's four words: a closure, inline if it has up to three words, or a task, or a stub.
//!
//! An enum of those would be as small, but an `Option` of that enum would not, and each move
//! through a queue would shift the job by a word. That costs more than the rest of the move.
//! For the same reason the words go to the vtable's functions by value: a job whose address is
//! never taken stays in registers.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop};

use std::ptr;

use workcrew_sync::contain;

use super::{ClosureName, Pooled, Task};
use crate::harness::{cleanup, nest};
use crate::job::Attached;

/// It can hold any bytes of a value: padding, or a pointer with its provenance.
type Word = MaybeUninit<*mut ()>;
type Words = [Word; 3];

/// `words` always holds a live value of the type that `vtable` was made for.
#[repr(C)]
pub(crate) struct Packed {
    words: Words,
    vtable: &'static VTable,
}

// SAFETY: it holds a closure that is `Send`, or a `JobRef` or an `Attached`, which are too.
unsafe impl Send for Packed {}
// SAFETY: a shared reference reaches those two, which are `Sync`, and a spare word, but no closure.
unsafe impl Sync for Packed {}

/// A `Box<dyn FnOnce() + Send>` that seldom allocates. Its `Packed` holds nothing else.
///
/// Unlike a job it drops its captures at once, since a task must not settle before they have gone.
pub(crate) struct Closure(ManuallyDrop<Packed>);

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

/// Each function consumes the value, and needs the words of a live one of the right type.
struct VTable {
    call: unsafe fn(Word, Word, Word),
    drop: unsafe fn(Word, Word, Word),
    name: ClosureName,
    spare: Spare,
    /// Whether it is a closure whose captures may have destructors.
    has_captures: bool,
}

/// What is in a last word that the closure leaves free. It saves making a task for one number.
#[derive(Clone, Copy, PartialEq)]
enum Spare {
    /// No word is free, or it is too small for a stamp.
    Nothing,
    /// What its task's stamp would be.
    Stamp,
    Priority,
}

static TASK: VTable = VTable {
    call: |_, _, _| unreachable!("a task is not called, but claimed"),
    // SAFETY: the caller passes a live `JobRef`, and does not use it again.
    drop: |a, b, c| unsafe { value_of::<JobRef>([a, b, c]) }.discard(),
    name: ClosureName::of::<Task>(),
    spare: Spare::Nothing,
    has_captures: false,
};

static STUB: VTable = VTable {
    call: |_, _, _| unreachable!("a stub is not called, but redeemed"),
    // SAFETY: the caller passes a live `Attached`, and does not use it again.
    drop: |a, b, c| drop(unsafe { value_of::<Attached>([a, b, c]) }),
    name: ClosureName::of::<Attached>(),
    spare: Spare::Nothing,
    has_captures: false,
};

/// The vtable of the closure `F`, which goes by the name of `Named`.
struct VTableOf<F, Named>(PhantomData<(F, Named)>);

impl<F: FnOnce(), Named> VTableOf<F, Named> {
    const VTABLE: VTable = VTable {
        // SAFETY: the caller passes a live `F`, and does not use it again.
        call: |a, b, c| unsafe { value_of::<F>([a, b, c])() },
        // SAFETY: as above.
        drop: |a, b, c| drop(unsafe { value_of::<F>([a, b, c]) }),
        name: ClosureName::of::<Named>(),
        spare: match leaves_a_word::<F>() && usize::BITS >= u64::BITS {
            true => Spare::Stamp,
            false => Spare::Nothing,
        },
        has_captures: needs_drop::<F>(),
    };

    const WITH_PRIORITY: VTable = VTable {
        spare: Spare::Priority,
        ..Self::VTABLE
    };
}

/// Whether there can be stubs. One is too large for a job where words have 32 bits.
pub const HAS_STUBS: bool = fits::<Attached>();

const fn fits<T>() -> bool {
    size_of::<T>() <= size_of::<Words>() && align_of::<T>() <= align_of::<Words>()
}

const fn leaves_a_word<T>() -> bool {
    fits::<T>() && size_of::<T>() <= 2 * size_of::<Word>()
}

#[inline(always)]
fn word_of(number: usize) -> Word {
    Word::new(ptr::without_provenance_mut(number))
}

#[inline]
fn words_of<T: Send + 'static>(value: T) -> Words {
    assert!(fits::<T>());
    let mut words = [Word::uninit(); 3];
    // SAFETY: `words` is large enough and aligned enough for `T`, as just checked.
    unsafe { words.as_mut_ptr().cast::<T>().write(value) };
    words
}

/// # Safety
/// The words begin with a live `T`, and are not used again.
#[inline(always)]
unsafe fn value_of<T>(words: Words) -> T {
    // SAFETY: the value is live, and was aligned in words like these.
    unsafe { words.as_ptr().cast::<T>().read() }
}

impl Closure {
    /// Packs `closure`, to go by the name of the type `Named`.
    #[inline]
    pub(crate) fn new<Named, F: FnOnce() + Send + 'static>(closure: F) -> Self {
        Self::with_priority::<Named, F>(closure, 0)
    }

    /// As `new`, with a priority that the job keeps.
    #[inline(always)]
    pub(crate) fn with_priority<Named, F: FnOnce() + Send + 'static>(
        closure: F,
        priority: i32,
    ) -> Self {
        if leaves_a_word::<F>() || fits::<F>() && priority == 0 {
            return Self::inline::<Named, _>(closure, priority);
        }
        let boxed = Pooled::new(closure);
        Self::inline::<Named, _>(move || boxed.into_inner()(), priority)
    }

    #[inline(always)]
    fn inline<Named, F: FnOnce() + Send + 'static>(closure: F, priority: i32) -> Self {
        let mut words = words_of(closure);
        if leaves_a_word::<F>() {
            words[2] = word_of(priority as usize);
        }
        let vtable = match leaves_a_word::<F>() && priority != 0 {
            true => &VTableOf::<F, Named>::WITH_PRIORITY,
            false => &VTableOf::<F, Named>::VTABLE,
        };
        Self(ManuallyDrop::new(Packed { words, vtable }))
    }

    #[inline(always)]
    pub(crate) fn stamp(&self) -> u64 {
        self.0.own_stamp()
    }

    #[inline]
    pub(crate) fn name(&self) -> ClosureName {
        self.0.vtable.name
    }

    #[inline(always)]
    pub(crate) fn call(self) {
        let Packed {
            words: [a, b, c],
            vtable,
        } = *ManuallyDrop::new(self).0;
        // SAFETY: it holds a closure, which `ManuallyDrop` keeps from a second use even if the
        // call unwinds.
        unsafe { (vtable.call)(a, b, c) }
    }
}

impl From<Closure> for Packed {
    #[inline]
    fn from(closure: Closure) -> Self {
        let Self { words, vtable } = *ManuallyDrop::new(closure).0;
        Self { words, vtable }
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
    fn spare_word(&self, holding: Spare) -> Option<usize> {
        // SAFETY: only a closure that leaves the word free has such a vtable, and `inline` has filled it.
        (self.vtable.spare == holding && holding != Spare::Nothing)
            .then(|| unsafe { self.words[2].assume_init() }.addr())
    }

    /// The priority of a closure that has one and no task.
    #[inline(always)]
    pub(crate) fn own_priority(&self) -> Option<i32> {
        self.spare_word(Spare::Priority).map(|word| word as i32)
    }

    /// The stamp of a closure that has no task, or 0.
    #[inline(always)]
    pub(crate) fn own_stamp(&self) -> u64 {
        self.spare_word(Spare::Stamp).unwrap_or(0) as u64
    }

    /// Returns false unless this is a closure with room for the stamp.
    #[inline(always)]
    pub(crate) fn set_own_stamp(&mut self, stamp: u64) -> bool {
        let has_room = self.vtable.spare == Spare::Stamp;
        if has_room {
            self.words[2] = word_of(stamp as usize);
        }
        has_room
    }

    pub(crate) fn name(&self) -> ClosureName {
        self.as_task()
            .map_or(self.vtable.name, |job| job.task.closure_name())
    }

    #[inline(always)]
    pub(crate) fn unpack(self) -> Unpacked {
        let Self { words, vtable } = *ManuallyDrop::new(self);
        // SAFETY: each arm moves out a value of its vtable's type, which `ManuallyDrop` keeps from a second use.
        unsafe {
            match (ptr::eq(vtable, &TASK), ptr::eq(vtable, &STUB)) {
                (true, _) => Unpacked::Task(value_of(words)),
                (_, true) => Unpacked::Stub(value_of(words)),
                _ => Unpacked::Closure(Closure(ManuallyDrop::new(Self { words, vtable }))),
            }
        }
    }
}

impl Drop for Packed {
    #[inline(always)]
    fn drop(&mut self) {
        let [a, b, c] = self.words;
        // SAFETY: the value is live, as nothing that moves it out lets this run.
        unsafe { drop_job(a, b, c, self.vtable) };
    }
}

impl Drop for Closure {
    #[inline(always)]
    fn drop(&mut self) {
        let [a, b, c] = self.0.words;
        // SAFETY: as for a job.
        unsafe { drop_words(a, b, c, self.0.vtable) };
    }
}

/// # Safety
/// As for [`drop_words`].
#[inline(never)]
unsafe fn drop_job(a: Word, b: Word, c: Word, vtable: &'static VTable) {
    if !vtable.has_captures {
        // SAFETY: the caller has promised it.
        return unsafe { drop_words(a, b, c, vtable) };
    }
    let words = [a, b, c];
    let closure = Closure(ManuallyDrop::new(Packed { words, vtable }));
    // The closure may own another job, whose closure owns another.
    nest(|| cleanup(None, || drop(closure)));
}

/// Contains a panic: this may be another submitter, who evicted the job and has been accepted.
///
/// # Safety
/// The words are those of a live value of the vtable's type, and are not used again.
#[inline(never)]
unsafe fn drop_words(a: Word, b: Word, c: Word, vtable: &'static VTable) {
    // SAFETY: the caller has promised it.
    contain(|| unsafe { (vtable.drop)(a, b, c) });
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
