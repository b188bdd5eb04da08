//! What can go wrong on disk.

use std::io;
use std::path::{Path, PathBuf};

use crate::runtime::fs::{is_out_of_descriptors, is_out_of_space};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("{path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path:?} is damaged at position {position}: {reason}")]
    Damaged { path: PathBuf, position: u64, reason: String },
}

impl StorageError {
    pub(super) fn damaged(path: &Path, position: u64, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), position, reason: reason.into() }
    }

    pub fn path(&self) -> &Path {
        let (Self::Io { path, .. } | Self::Damaged { path, .. }) = self;
        path
    }

    /// A lack of room or of descriptors says nothing against the disk, and can pass.
    pub fn is_shortage(&self) -> bool {
        matches!(self, Self::Io { cause, .. }
            if is_out_of_space(cause) || is_out_of_descriptors(cause))
    }
}

pub(super) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, StorageError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StorageError> {
        self.map_err(|cause| StorageError::Io { path: path.to_owned(), cause })
    }
}
