//! Files through the shard's ring. Calls that the ring lacks in Linux 6.1 run on a thread pool.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blocking::unblock;
use bytes::Bytes;
use io_uring::{opcode, squeue, types};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::libc;

use super::reactor;
use super::ring::{Operation, Outgoing};
use crate::runtime::BLOCK_BYTES;
use crate::runtime::fs::{DirEntry, Flush, Mode, Space};

/// The most that one read asks for; the kernel moves just under 2 GiB at a time.
const READ_BYTES: usize = 1 << 30;

/// Records and the metadata's secrets are for the broker's own user alone.
const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;

#[derive(Clone)]
pub struct File(pub(super) Arc<std::fs::File>);

impl File {
    pub async fn open(path: &Path, mode: Mode) -> io::Result<Self> {
        let flags = match mode {
            Mode::Read => return Self::open_with(path, libc::O_RDONLY).await,
            Mode::DirectRead => {
                return Self::open_with(path, libc::O_RDONLY | libc::O_DIRECT).await;
            }
            Mode::Write => libc::O_RDWR,
            Mode::DirectWrite => libc::O_WRONLY | libc::O_DIRECT,
        };
        // The ring hands every open that may create to a kernel worker, even if the file exists.
        match Self::open_with(path, flags).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::open_with(path, flags | libc::O_CREAT).await
            }
            result => result,
        }
    }

    /// For direct reads and writes. It is in no directory's listing, and ends with its descriptor.
    pub async fn unnamed(directory: &Path) -> io::Result<Self> {
        Self::open_with(directory, libc::O_TMPFILE | libc::O_RDWR | libc::O_DIRECT).await
    }

    async fn open_with(path: &Path, flags: i32) -> io::Result<Self> {
        let (path, flags) = (CString::new(path.as_os_str().as_bytes())?, flags | libc::O_CLOEXEC);
        let open = opcode::OpenAt::new(types::Fd(libc::AT_FDCWD), path.as_ptr());
        // SAFETY: the resources hold the path.
        let opening = unsafe { Operation::start(open.flags(flags).mode(FILE_MODE).build(), path) };
        let descriptor = opening.yielding_descriptor().await.0.count()?;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(Self(Arc::new(unsafe { std::fs::File::from_raw_fd(descriptor as i32) })))
    }

    pub(super) fn descriptor(&self) -> types::Fd {
        types::Fd(self.0.as_raw_fd())
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Doubles the kernel's read-ahead.
    pub fn expect_sequential_reads(&self) {
        // It is only advice.
        let _ = posix_fadvise(&*self.0, 0, 0, PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL);
    }

    /// Off the shard if it has been deleted, since the last to close it then has to free it.
    pub async fn close(self) {
        if !self.0.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            unblock(move || drop(self)).await;
        }
    }

    /// Reads exactly `length` bytes, or fails with `UnexpectedEof`.
    pub async fn read_at(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let mut buffer = Vec::with_capacity(length);
        while buffer.len() < length {
            let filled = buffer.len();
            buffer = self.read_more(buffer, position + filled as u64, length - filled).await?;
        }
        Ok(buffer.into())
    }

    /// Like [`Self::read_at`], but from the device, and it leaves nothing in the page cache.
    pub async fn read_direct(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let skipped = position as usize % BLOCK_BYTES;
        let span = (skipped + length).next_multiple_of(BLOCK_BYTES);
        let mut buffer = Vec::<u8>::with_capacity(span + BLOCK_BYTES);
        let padding = buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        buffer.resize(padding, 0);
        while buffer.len() < padding + skipped + length {
            let filled = buffer.len() - padding;
            if !filled.is_multiple_of(BLOCK_BYTES) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let from = position - skipped as u64 + filled as u64;
            buffer = self.read_more(buffer, from, span - filled).await?;
        }
        Ok(Bytes::from(buffer).slice(padding + skipped..).slice(..length))
    }

    /// Adds at least one byte to the buffer, and at most `wanted`.
    async fn read_more(
        &self,
        mut buffer: Vec<u8>,
        position: u64,
        wanted: usize,
    ) -> io::Result<Vec<u8>> {
        let target = &mut buffer.spare_capacity_mut()[..wanted.min(READ_BYTES)];
        let read =
            opcode::Read::new(self.descriptor(), target.as_mut_ptr().cast(), target.len() as u32);
        let read = read.offset(position).build();
        // SAFETY: the resources hold the descriptor and the buffer.
        let (completion, (_, mut buffer)) =
            unsafe { Operation::start(read, (self.0.clone(), buffer)) }.await;
        match completion.count()? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            // SAFETY: the kernel has filled this many more bytes.
            count => unsafe { buffer.set_len(buffer.len() + count) },
        }
        Ok(buffer)
    }

    /// Writes all the pieces, one after another.
    pub async fn write_at(
        &self,
        mut position: u64,
        pieces: Vec<Bytes>,
        flush: Flush,
    ) -> io::Result<()> {
        let mut outgoing = Outgoing::new(pieces);
        while !outgoing.is_empty() {
            let vectors = outgoing.vectors();
            let write =
                opcode::Writev::new(self.descriptor(), vectors.as_ptr(), vectors.len() as u32)
                    .offset(position)
                    .rw_flags(if flush == Flush::Yes { libc::RWF_DSYNC } else { 0 })
                    .build();
            let completion;
            // SAFETY: the resources hold the descriptor, the vectors and the pieces.
            (completion, (_, outgoing)) =
                unsafe { Operation::start(write, (self.0.clone(), outgoing)) }.await;
            position += outgoing.advance(completion)? as u64;
        }
        Ok(())
    }

    /// Makes the file's length and every completed write durable.
    pub async fn flush(&self) -> io::Result<()> {
        self.run(opcode::Fsync::new(self.descriptor()).build()).await
    }

    /// Reserves room for the first `size` bytes. A shorter file grows, and reads as zeros there.
    pub async fn allocate(&self, size: u64) -> io::Result<()> {
        self.run(opcode::Fallocate::new(self.descriptor(), size).build()).await
    }

    pub async fn set_size(&self, size: u64) -> io::Result<()> {
        let file = self.0.clone();
        unblock(move || file.set_len(size)).await
    }

    /// Shortens a file that is open for direct writes. A plain cut zeroes the rest of the folio that
    /// it falls in, which a socket may still hold; a direct write first takes that out of the cache.
    pub async fn cut_sparing_sockets(&self, size: u64) -> io::Result<()> {
        #[repr(align(4096))]
        struct Block([u8; BLOCK_BYTES]);
        let file = self.0.clone();
        unblock(move || {
            let zeros = Box::new(Block([0; BLOCK_BYTES]));
            file.write_all_at(&zeros.0, size.next_multiple_of(BLOCK_BYTES as u64))?;
            file.set_len(size)
        })
        .await
    }

    async fn run(&self, without_buffers: squeue::Entry) -> io::Result<()> {
        // SAFETY: the entry refers only to the descriptor.
        unsafe { Operation::start(without_buffers, self.0.clone()) }.await.0.count().map(drop)
    }
}

/// An exclusive lock on a file, held until the process ends.
#[derive(Clone)]
pub struct Lock(Arc<std::fs::File>);

impl Lock {
    /// `None` if another process holds it. Creates a missing file.
    pub async fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let File(file) = File::open(path, Mode::Write).await?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(std::fs::TryLockError::WouldBlock) => Ok(None),
            Err(std::fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// A ring's writes may land after its process has been killed. Once the ring itself holds the
    /// locks, the next process cannot take them before that. Call it once on each shard.
    pub fn hold_while_this_shard_writes(locks: &[Self]) -> io::Result<()> {
        let descriptors: Vec<_> = locks.iter().map(|lock| lock.0.as_raw_fd()).collect();
        reactor::with_ring(|ring| ring.submitter().register_files(&descriptors))
    }
}

async fn on_path<T: Send + 'static>(
    path: &Path,
    call: fn(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let path = path.to_owned();
    unblock(move || call(path)).await
}

pub async fn create_dir(path: &Path) -> io::Result<()> {
    on_path(path, |path| std::fs::DirBuilder::new().mode(DIRECTORY_MODE).create(path)).await
}

pub async fn remove_file(path: &Path) -> io::Result<()> {
    on_path(path, std::fs::remove_file).await
}

/// For a file that nobody reads. Freeing a large one at once, with its discards, holds up the
/// device's other writes, so this takes it apart in steps and leaves them most of the time.
pub async fn remove_file_gently(path: &Path) -> io::Result<()> {
    // The largest folio, since a cut inside one zeroes bytes that a socket may hold.
    const STEP_BYTES: u64 = 2 << 20;
    const REST_PER_WORK: u32 = 3;
    on_path(path, |path| {
        let file = std::fs::File::options().write(true).open(&path)?;
        std::fs::remove_file(path)?;
        let metadata = file.metadata()?;
        // Another link, as a backup makes, keeps the bytes.
        let steps = if metadata.nlink() == 0 { metadata.len() / STEP_BYTES } else { 0 };
        for step in (0..steps).rev() {
            let began = std::time::Instant::now();
            file.set_len(step * STEP_BYTES)?;
            std::thread::sleep(began.elapsed() * REST_PER_WORK);
        }
        Ok(())
    })
    .await
}

pub async fn remove_dir_all(path: &Path) -> io::Result<()> {
    on_path(path, std::fs::remove_dir_all).await
}

pub async fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (from.to_owned(), to.to_owned());
    unblock(move || std::fs::rename(from, to)).await
}

/// Sorted by name.
pub async fn list_dir(path: &Path) -> io::Result<Vec<DirEntry>> {
    on_path(path, |path| {
        let mut entries = Vec::new();
        for entry in std::fs::read_dir(path)? {
            let entry = entry?;
            let metadata = match std::fs::metadata(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                result => result?,
            };
            let name = entry.file_name().to_string_lossy().into_owned();
            entries.push(DirEntry { name, is_dir: metadata.is_dir(), size: metadata.len() });
        }
        entries.sort();
        Ok(entries)
    })
    .await
}

pub async fn space(path: &Path) -> io::Result<Space> {
    on_path(path, |path| {
        let volume = nix::sys::statvfs::statvfs(&path)?;
        Ok(Space {
            total_bytes: volume.blocks() * volume.fragment_size(),
            available_bytes: volume.blocks_available() * volume.fragment_size(),
        })
    })
    .await
}

#[test]
fn a_gentle_removal_leaves_another_link_whole() {
    let directory = tempfile::tempdir().unwrap();
    let [segment, backup] = ["segment", "backup"].map(|name| directory.path().join(name));
    std::fs::File::create(&segment).unwrap().set_len(20 << 20).unwrap();
    std::fs::hard_link(&segment, &backup).unwrap();
    super::task::run(async move || {
        remove_file_gently(&segment).await?;
        assert_eq!(std::fs::metadata(&backup)?.len(), 20 << 20);
        remove_file_gently(&backup).await?;
        assert!(!segment.exists() && !backup.exists());
        Ok(())
    })
    .unwrap();
}
