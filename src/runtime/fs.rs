//! Files and directories.
//!
//! Written bytes and a file's length survive a power cut only once they are flushed. A name that
//! was made, changed or removed does so only after [`sync_dir`] on the directory that holds it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

pub use super::chosen::fs::{
    File, Lock, create_dir, list_dir, remove_dir_all, remove_file, remove_file_gently, rename,
    space,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Through the page cache. Also opens a directory.
    Read,
    /// For [`File::read_direct`] alone.
    DirectRead,
    /// Reads and writes through the page cache. Creates a missing file.
    Write,
    /// Writes whole blocks from [`Chunk`](super::Chunk)s, past the page cache. Creates a missing file.
    DirectWrite,
}

/// Whether a write returns only when its own bytes would survive a power cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    Yes,
    No,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub available_bytes: u64,
}

pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// `ENFILE` and `EMFILE`, which have no kind of their own.
pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(23 | 24))
}

/// It waits a while for a descriptor, since callers have changed names that they cannot take back.
pub async fn sync_dir(path: &Path) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(10);
    const PAUSE: Duration = Duration::from_millis(20);
    let deadline = super::now() + PATIENCE;
    loop {
        match File::open(path, Mode::Read).await {
            Err(error) if is_out_of_descriptors(&error) && super::now() < deadline => {
                super::sleep(PAUSE).await;
            }
            opened => return opened?.flush().await,
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a directory durably, unless it is there. Its parent must be durable already.
pub async fn ensure_dir(path: &Path) -> io::Result<()> {
    match create_dir(path).await {
        // Whoever made it may have died before flushing its name.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        result => result?,
    }
    sync_dir(parent(path)).await
}

/// Like [`ensure_dir`], for a directory and each of its ancestors.
pub async fn ensure_path(path: &Path) -> io::Result<()> {
    let named = path.ancestors().filter(|ancestor| ancestor.file_name().is_some());
    for directory in named.collect::<Vec<_>>().into_iter().rev() {
        match ensure_dir(directory).await {
            // A directory that this user may not read is not one that it has changed. If it
            // could not make the path, its first use says so.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            result => result?,
        }
    }
    Ok(())
}

pub async fn read_file(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path, Mode::Read).await?;
    file.read_at(0, file.size()? as usize).await
}

/// Gives a file new contents, as a [`Draft`] does.
pub async fn replace_file(path: &Path, contents: Bytes) -> io::Result<()> {
    let draft = Draft::begin(path, Mode::Write).await?;
    draft.file.write_at(0, vec![contents], Flush::No).await?;
    draft.publish().await
}

/// A file's next contents. A crash leaves the old contents or the new, and perhaps a file whose name
/// has `.tmp` added. After a lack of room or of descriptors the old ones stand.
pub struct Draft<'a> {
    pub file: File,
    path: &'a Path,
    temporary: PathBuf,
}

impl<'a> Draft<'a> {
    pub async fn begin(path: &'a Path, mode: Mode) -> io::Result<Self> {
        let temporary = path.with_added_extension("tmp");
        let file = File::open(&temporary, mode).await?;
        if file.size()? > 0 {
            file.set_size(0).await?;
        }
        Ok(Self { file, path, temporary })
    }

    pub async fn publish(self) -> io::Result<()> {
        self.file.flush().await?;
        let names = File::open(parent(self.path), Mode::Read).await?;
        rename(&self.temporary, self.path).await?;
        // Either contents may survive now, so no error counts as one that passes.
        names.flush().await.map_err(io::Error::other)
    }
}
