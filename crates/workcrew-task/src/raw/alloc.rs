//! Memory for tasks, cut from chunks.
//!
//! A task is allocated by its submitter and freed by a worker, which is the slowest way to use
//! `malloc`. So each thread cuts its blocks from a chunk in turn, and the chunk is free again with
//! its last block. Up to 624 KiB of free chunks are kept, because a submitter and a worker that meet
//! in the allocator put each other to sleep. Chunks are small because one task can pin its own.
//!
//! Under the sanitizers, Miri and loom every block is an allocation of its own, so that they see
//! each use after free and each leak. So it is on systems whose thread-locals may be freed before
//! another's destructor runs.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use workcrew_sync::CachePadded;

const USE_CHUNKS: bool = cfg!(any(target_os = "linux", target_vendor = "apple", windows))
    && !cfg!(any(miri, workcrew_loom, workcrew_sanitize));
pub(super) const CACHE_LINE: usize = 64;
/// What a chunk's count starts from. It is more than any chunk has blocks, so the count cannot
/// reach zero while the chunk is being cut, and cutting needs no atomic operation.
const BIAS: usize = usize::MAX / 2;
const SPARE_CHUNKS: usize = 128;

/// How long a block may live, which decides how much memory it may keep from being freed.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Lifetime {
    /// Until its task ends.
    Task,
    /// Until the user drops a handle.
    Handle,
}

impl Lifetime {
    #[inline]
    const fn chunk_size(self) -> usize {
        match self {
            Self::Task => 4096,
            Self::Handle => 896,
        }
    }
}

/// The start of a chunk. Its blocks follow.
#[repr(align(16))]
struct Chunk {
    /// The blocks in use, plus the part of `BIAS` that has not been cut.
    live: AtomicUsize,
    lifetime: Lifetime,
}

/// The free chunks of one size. Whoever finds them locked uses the allocator, and so never waits.
struct SpareChunks {
    len: usize,
    chunks: [Option<NonNull<Chunk>>; SPARE_CHUNKS],
}

// SAFETY: it owns the chunks, which are plain memory.
unsafe impl Send for SpareChunks {}

static SPARE: [CachePadded<Mutex<SpareChunks>>; 2] = [const { SpareChunks::none() }; 2];

impl SpareChunks {
    const fn none() -> CachePadded<Mutex<Self>> {
        CachePadded::new(Mutex::new(Self {
            len: 0,
            chunks: [None; SPARE_CHUNKS],
        }))
    }

    fn take(lifetime: Lifetime) -> Option<NonNull<Chunk>> {
        let spare = &mut *SPARE[lifetime as usize].try_lock().ok()?;
        spare.len = spare.len.checked_sub(1)?;
        spare.chunks[spare.len].take()
    }

    fn keep(lifetime: Lifetime, chunk: NonNull<Chunk>) -> Option<()> {
        let spare = &mut *SPARE[lifetime as usize].try_lock().ok()?;
        *spare.chunks.get_mut(spare.len)? = Some(chunk);
        spare.len += 1;
        Some(())
    }
}

impl Chunk {
    /// # Safety
    /// Nobody has a share of the chunk left.
    #[inline(never)]
    unsafe fn recycle(chunk: NonNull<Self>) {
        // SAFETY: it has not been freed yet.
        let lifetime = unsafe { chunk.as_ref().lifetime };
        if SpareChunks::keep(lifetime, chunk).is_none() {
            let layout = Layout::from_size_align(lifetime.chunk_size(), align_of::<Self>());
            // SAFETY: it is not used again, and was allocated with this layout.
            unsafe { alloc::dealloc(chunk.as_ptr().cast(), layout.expect("chunks are small")) };
        }
    }

    /// # Safety
    /// The caller owns `count` of the chunk's `live`, and no longer uses those blocks.
    #[inline]
    unsafe fn release(chunk: NonNull<Self>, count: usize) {
        // SAFETY: the caller's share keeps the chunk alive until this subtraction.
        let live = unsafe { &(*chunk.as_ptr()).live };
        // Releases the use of the blocks to whoever frees or reuses the chunk.
        if live.fetch_sub(count, Release) == count {
            // This is a load and not a fence, because ThreadSanitizer does not understand fences.
            live.load(Acquire);
            // SAFETY: that was the last share.
            unsafe { Self::recycle(chunk) };
        }
    }
}

/// The chunk that one thread is cutting. It owns `uncut` of the chunk's count.
struct Cursor {
    chunk: Cell<Option<NonNull<Chunk>>>,
    /// The offset of the first free byte.
    used: Cell<usize>,
    uncut: Cell<usize>,
}

std::thread_local! {
    /// This has no destructor, so that a cut need not ask whether one has been registered or has run.
    static CURSORS: [Cursor; 2] = const { [Cursor::empty(), Cursor::empty()] };
    static AT_EXIT: LetGo = const { LetGo };
}

struct LetGo;

impl Drop for LetGo {
    fn drop(&mut self) {
        CURSORS.with(|cursors| cursors.iter().for_each(Cursor::let_go));
    }
}

impl Cursor {
    const fn empty() -> Self {
        Self {
            chunk: Cell::new(None),
            used: Cell::new(0),
            uncut: Cell::new(0),
        }
    }

    /// Cuts `bytes`, a multiple of a chunk's alignment, if the chunk of `size` has room for them.
    #[inline(always)]
    fn cut(&self, bytes: usize, size: usize) -> Option<Block> {
        let offset = self.used.get();
        let chunk = self.chunk.get().filter(|_| offset + bytes <= size)?;
        self.used.set(offset + bytes);
        self.uncut.set(self.uncut.get() - 1);
        Some(Block {
            // SAFETY: the block ends inside the chunk.
            start: unsafe { chunk.cast::<u8>().add(offset) },
            origin: Origin(Some(chunk)),
        })
    }

    fn renew(&self, lifetime: Lifetime) {
        let size = lifetime.chunk_size();
        self.let_go();
        let chunk = SpareChunks::take(lifetime)
            .unwrap_or_else(|| allocate_alone(size, align_of::<Chunk>()).cast());
        let live = AtomicUsize::new(BIAS);
        // SAFETY: the chunk is free, so only this thread has it.
        unsafe { chunk.write(Chunk { live, lifetime }) };
        self.chunk.set(Some(chunk));
        // The blocks start on a cache line of their own, away from the count that frees write to.
        self.used.set(CACHE_LINE - chunk.addr().get() % CACHE_LINE);
        for offset in (self.used.get()..size).step_by(CACHE_LINE) {
            prefetch_for_writing(chunk.as_ptr().wrapping_byte_add(offset));
        }
        self.uncut.set(BIAS);
    }

    fn let_go(&self) {
        if let Some(chunk) = self.chunk.take() {
            // SAFETY: this cursor owned that much, and has just forgotten the chunk.
            unsafe { Chunk::release(chunk, self.uncut.get()) };
        }
    }
}

/// The memory was last used by a worker. Fetching all of it at once is several times faster than
/// a line at a time, each of which the submitter's next atomic operation would wait for.
#[inline]
pub(super) fn prefetch_for_writing<T>(_address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch reads and writes nothing, and faults at no address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// It is `extern "C"` so that it cannot unwind, which lets a caller build its value right in the
/// block, and not copy it there.
extern "C" fn allocate_alone(size: usize, align: usize) -> NonNull<u8> {
    let layout = Layout::from_size_align(size, align).expect("it comes from a layout");
    assert!(layout.size() > 0);
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// A block's layout. Even an empty value gets a byte, so that there is one way to free it.
#[inline]
fn padded(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size().max(1), layout.align()).expect("a value has this layout")
}

/// The chunk that a block was cut from, or `None` if it is an allocation of its own.
#[derive(Clone, Copy)]
pub(super) struct Origin(Option<NonNull<Chunk>>);

/// Uninitialised memory, which must be given back with [`free`].
pub(super) struct Block {
    pub(super) start: NonNull<u8>,
    pub(super) origin: Origin,
}

/// A block that can hold a `T`.
#[inline(always)]
pub(super) fn allocate<T>(lifetime: Lifetime) -> Block {
    let (layout, size) = (padded(Layout::new::<T>()), lifetime.chunk_size());
    let bytes = layout.size().next_multiple_of(align_of::<Chunk>());
    let fits = bytes <= (size - CACHE_LINE) / 2 && layout.align() <= align_of::<Chunk>();
    let cut = || CURSORS.with(|cursors| cursors[lifetime as usize].cut(bytes, size));
    let block = (USE_CHUNKS && fits).then(|| cut().or_else(|| renew(lifetime).then(cut)?));
    block.flatten().unwrap_or_else(|| Block {
        start: allocate_alone(layout.size(), layout.align()),
        origin: Origin(None),
    })
}

/// Gives this thread a chunk with room, unless it is exiting. It cannot unwind either.
#[cold]
extern "C" fn renew(lifetime: Lifetime) -> bool {
    let renew = |cursors: &[Cursor; 2]| cursors[lifetime as usize].renew(lifetime);
    AT_EXIT.try_with(|_| CURSORS.with(renew)).is_ok()
}

/// # Safety
/// The block came from [`allocate`] for a type of that layout, and is not used again.
#[inline]
pub(super) unsafe fn free(block: Block, layout: Layout) {
    match block.origin.0 {
        // SAFETY: each block owns one of its chunk's count.
        Some(chunk) => unsafe { Chunk::release(chunk, 1) },
        // SAFETY: it was allocated alone, with this layout.
        None => unsafe { alloc::dealloc(block.start.as_ptr(), padded(layout)) },
    }
}
