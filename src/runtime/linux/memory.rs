//! Block-aligned memory that can be written to disk and sent to sockets without a copy.

use std::alloc::{self, Layout};
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

use crate::runtime::BLOCK_BYTES;

const CACHE_LINE_BYTES: usize = 64;

const RELEASED_AT_ONCE_BYTES: usize = 512 << 10;

/// Past this much, the processor's own prefetcher has seen the pattern.
const PREFETCHED_BYTES: usize = 1024;

/// Starts loading a value that is about to be changed into the CPU's cache, without waiting for it.
#[inline]
pub fn prefetch<T>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of::<T>());
}

#[inline]
fn prefetch_bytes(start: *const u8, length: usize) {
    let skew = start.addr() % CACHE_LINE_BYTES;
    for line in (0..skew + length.min(PREFETCHED_BYTES)).step_by(CACHE_LINE_BYTES) {
        let address = start.wrapping_sub(skew).wrapping_add(line);
        // The intrinsic compiles to a prefetch for reading, unless the build is for a chosen CPU.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, whatever its address.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }
}

/// Zeros that take memory only once they are touched, and give it back when dropped.
pub struct Pages {
    start: Address,
    length: usize,
}

impl Pages {
    /// On small pages: the first touch of a huge one can hold the shard for milliseconds.
    pub fn new(length: usize) -> std::io::Result<Self> {
        Self::map(length, MmapAdvise::MADV_NOHUGEPAGE)
    }

    /// Gives the memory back in steps, between which the caller may pause. It reads as zeros again.
    pub fn release(&mut self) -> impl Iterator<Item = ()> {
        self.chunks_mut(RELEASED_AT_ONCE_BYTES).map(|part| {
            let (length, start) = (part.len(), NonNull::from(part).cast());
            // SAFETY: the part begins on a page of our own mapping, and nothing else borrows it.
            unsafe { madvise(start, length, MmapAdvise::MADV_DONTNEED) }
                .expect("the mapping is ours");
        })
    }

    fn map(length: usize, page_size: MmapAdvise) -> std::io::Result<Self> {
        let nonzero = NonZeroUsize::new(length).expect("a mapping is not empty");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        // SAFETY: a new private mapping touches nothing that exists.
        let start = unsafe { mmap_anonymous(None, nonzero, access, flags) }?;
        // SAFETY: advice on our own mapping. A kernel without huge pages declines it.
        let _ = unsafe { madvise(start, length, page_size) };
        Ok(Self { start: Address(start.cast()), length })
    }
}

impl Deref for Pages {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the kernel initialises the mapping, and only `&mut self` changes it.
        unsafe { std::slice::from_raw_parts(self.start.0.as_ptr(), self.length) }
    }
}

impl DerefMut for Pages {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and nothing else borrows it.
        unsafe { std::slice::from_raw_parts_mut(self.start.0.as_ptr(), self.length) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        unsafe { munmap(self.start.0.cast(), self.length) }.expect("the mapping is ours");
    }
}

/// Chunks of one size, from a region on huge pages whose memory is touched only as it is used.
#[derive(Clone)]
pub struct ChunkPool(Arc<Region>);

/// Every lease holds it. Its pages are reached only through the chunks' addresses.
struct Region {
    pages: Pages,
    chunk_bytes: usize,
    capacity: usize,
    free: Mutex<Free>,
    in_use: AtomicUsize,
}

#[derive(Default)]
struct Free {
    /// By their places in the region.
    returned: BTreeSet<usize>,
    ever_taken: usize,
    /// After the last chunk that was taken in turn.
    next_in_turn: usize,
}

impl Free {
    /// Memory that has never been touched comes last.
    fn take_from(&mut self, from: usize, capacity: usize) -> Option<usize> {
        if let Some(&place) = self.returned.range(from..).next().or(self.returned.first()) {
            return self.returned.take(&place);
        }
        (self.ever_taken < capacity).then(|| {
            self.ever_taken += 1;
            self.ever_taken - 1
        })
    }
}

#[derive(Clone, Copy)]
struct Address(NonNull<u8>);

// SAFETY: it points to plain bytes, and `Chunk` keeps its one writer apart from the readers.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl ChunkPool {
    pub fn new(chunk_bytes: usize, capacity: usize) -> std::io::Result<Self> {
        assert!(chunk_bytes.is_multiple_of(BLOCK_BYTES));
        let pages = Pages::map(chunk_bytes * capacity, MmapAdvise::MADV_HUGEPAGE)?;
        let (free, in_use) = Default::default();
        Ok(Self(Arc::new(Region { pages, chunk_bytes, capacity, free, in_use })))
    }

    /// Never fails: past its capacity the pool borrows from the heap. The caller keeps to the budget.
    /// It is the first that is free, since that is the likeliest to be in a CPU cache.
    pub fn take(&self) -> Chunk {
        let place = self.0.lock().take_from(0, self.0.capacity);
        self.lease(place)
    }

    /// Like [`Self::take`], but it goes round the region, so that chunks which are taken together
    /// tend to be neighbours. A write or a send costs by the number of its separate pieces.
    pub fn take_in_turn(&self) -> Chunk {
        let mut free = self.0.lock();
        let from = free.next_in_turn;
        let place = free.take_from(from, self.0.capacity);
        free.next_in_turn = place.map_or(from, |place| place + 1);
        drop(free);
        self.lease(place)
    }

    fn lease(&self, place: Option<usize>) -> Chunk {
        let region = &self.0;
        region.in_use.fetch_add(1, Ordering::Relaxed);
        let start = Address(match place {
            // SAFETY: the chunk lies inside the mapping.
            Some(place) => unsafe { region.pages.start.0.add(place * region.chunk_bytes) },
            // SAFETY: the layout's size is not zero.
            None => NonNull::new(unsafe { alloc::alloc(region.layout()) })
                .unwrap_or_else(|| alloc::handle_alloc_error(region.layout())),
        });
        let lease = Arc::new(Lease { start, region: region.clone() });
        Chunk { start, filled: 0, capacity: region.chunk_bytes, lease }
    }

    pub fn used_bytes(&self) -> usize {
        self.0.in_use.load(Ordering::Relaxed) * self.0.chunk_bytes
    }
}

impl Region {
    fn lock(&self) -> std::sync::MutexGuard<'_, Free> {
        self.free.lock().expect("nothing panics under this lock")
    }

    fn layout(&self) -> Layout {
        Layout::from_size_align(self.chunk_bytes, BLOCK_BYTES).expect("a chunk is small")
    }
}

/// Returns a chunk's memory once the chunk and all its slices are gone.
struct Lease {
    start: Address,
    region: Arc<Region>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let region = &self.region;
        region.in_use.fetch_sub(1, Ordering::Relaxed);
        let distance = self.start.0.addr().get().wrapping_sub(region.pages.start.0.addr().get());
        if distance < region.pages.length {
            region.lock().returned.insert(distance / region.chunk_bytes);
        } else {
            // SAFETY: `lease` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.0.as_ptr(), region.layout()) };
        }
    }
}

/// An append-only buffer. What has been appended can be shared while more is added behind it.
pub struct Chunk {
    start: Address,
    filled: usize,
    capacity: usize,
    lease: Arc<Lease>,
}

impl Chunk {
    pub fn room(&self) -> usize {
        self.capacity - self.filled
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.room());
        // SAFETY: the range is inside the chunk, and no slice reaches past `filled`.
        unsafe {
            let end = self.start.0.as_ptr().add(self.filled);
            end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        self.filled += bytes.len();
    }

    /// Like [`prefetch`], for the `length` bytes that will be appended after the next `skipped`.
    #[inline]
    pub fn prefetch_room(&self, skipped: usize, length: usize) {
        let start = self.start.0.as_ptr().wrapping_add(self.filled + skipped);
        prefetch_bytes(start, length.min(self.room().saturating_sub(skipped)));
    }

    /// Appends zeros up to the end of the last block.
    pub fn pad(&mut self) {
        self.append(&[0; BLOCK_BYTES][..self.filled.next_multiple_of(BLOCK_BYTES) - self.filled]);
    }

    /// # Panics
    /// If a slice of the chunk is alive.
    pub fn overwrite(&mut self, position: usize, bytes: &[u8]) {
        assert!(Arc::get_mut(&mut self.lease).is_some(), "the chunk is shared");
        // SAFETY: these bytes are initialised, and nothing else refers to them.
        let filled = unsafe { std::slice::from_raw_parts_mut(self.start.0.as_ptr(), self.filled) };
        filled[position..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn share(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.filled);
        Bytes::from_owner(Slice { lease: self.lease.clone(), range })
    }
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `filled` bytes are initialised, and only `&mut self` changes them.
        unsafe { std::slice::from_raw_parts(self.start.0.as_ptr(), self.filled) }
    }
}

struct Slice {
    lease: Arc<Lease>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range was filled before it was shared, and is not written while it is.
        unsafe {
            let start = self.lease.start.0.as_ptr().add(self.range.start);
            std::slice::from_raw_parts(start, self.range.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_memory_is_not_reused() {
        let pool = ChunkPool::new(BLOCK_BYTES, 1).unwrap();
        let mut first = pool.take();
        first.append(b"kept");
        let slice = first.share(0..4);
        drop(first);

        let mut second = pool.take();
        second.append(b"over");
        assert!(second.as_ptr().addr().is_multiple_of(BLOCK_BYTES));
        assert_eq!((&slice[..], pool.used_bytes()), (&b"kept"[..], 2 * BLOCK_BYTES));

        let address = slice.as_ptr();
        drop((slice, second));
        assert_eq!(pool.used_bytes(), 0);
        assert_eq!(pool.take().as_ptr(), address);
    }

    #[test]
    fn chunks_that_are_taken_in_turn_go_round_the_region() {
        let pool = ChunkPool::new(BLOCK_BYTES, 4).unwrap();
        let mut chunks = Vec::from_iter((0..4).map(|_| pool.take_in_turn()));
        let start = chunks[0].as_ptr().addr();
        fastrand::Rng::with_seed(1).shuffle(&mut chunks);
        drop(chunks);

        let place = |chunk: Chunk| (chunk.as_ptr().addr() - start) / BLOCK_BYTES;
        assert_eq!([(); 6].map(|()| place(pool.take_in_turn())), [0, 1, 2, 3, 0, 1]);
        assert_eq!([(); 2].map(|()| place(pool.take())), [0, 0]);
    }
}
