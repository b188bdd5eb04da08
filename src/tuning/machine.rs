//! The kernel's files in `/sys` and `/proc`, or a copy of them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Its methods take and give paths as the machine itself would see them, like `/sys/block`.
pub struct Machine {
    root: PathBuf,
}

impl Machine {
    pub fn at(root: &Path) -> Result<Self> {
        let root = root.canonicalize().with_context(|| format!("cannot open {root:?}"))?;
        ensure!(
            root.join("sys").is_dir() && root.join("proc").is_dir(),
            "{root:?} must hold sys/ and proc/"
        );
        Ok(Self { root })
    }

    pub(super) fn real_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Follows links, but never out of a copy.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let real = self.real_path(path).canonicalize()?;
        match real.strip_prefix(&self.root) {
            Ok(inside) => Ok(Path::new("/").join(inside)),
            Err(_) => Err(io::Error::other(format!("a link leads out of {:?}", self.root))),
        }
    }

    /// Returns its real path. Makes nothing beyond a link that leads out of a copy.
    pub(super) fn make_directory(&self, path: &Path) -> io::Result<PathBuf> {
        if let Some(parent) = path.parent() {
            self.make_directory(parent)?;
        }
        std::fs::create_dir_all(self.real_path(path))?;
        Ok(self.real_path(self.resolve(path)?))
    }

    pub(super) fn has(&self, path: impl AsRef<Path>) -> bool {
        self.real_path(path).exists()
    }

    /// `None` for a missing file, and for one that its driver cannot answer.
    pub(super) fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        let bytes = std::fs::read(self.real_path(path)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// In the form in which it can be written back: of `always [madvise] never`, `madvise`.
    pub(super) fn value(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = self.text(path)?;
        let words: Vec<_> = text.split_whitespace().collect();
        let chosen = words.iter().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
        Some(chosen.map_or_else(|| words.join(" "), str::to_owned))
    }

    /// False only if the file lists its choices, and this is not among them.
    pub(super) fn offers(&self, path: &Path, choice: &str) -> bool {
        let text = self.text(path).unwrap_or_default();
        !text.contains('[') || text.split([' ', '\n', '[', ']']).any(|word| word == choice)
    }

    /// The entries named by the prefix and a number, such as `rx-10`, in the order of the numbers.
    pub(super) fn numbered(&self, directory: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
        let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok();
        let entries = self.entries(directory).into_iter();
        let mut found: Vec<(u32, _)> =
            entries.filter_map(|path| Some((number(&path)?, path))).collect();
        found.sort();
        found.into_iter().map(|(_, path)| path).collect()
    }

    pub(super) fn entries(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.real_path(&directory)).into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| directory.as_ref().join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    pub(super) fn write(&self, path: &Path, value: &str) -> io::Result<()> {
        let real = self.real_path(self.resolve(path)?);
        // The kernel takes each write for a whole value.
        let line = format!("{value}\n");
        std::fs::File::options().write(true).truncate(true).open(real)?.write_all(line.as_bytes())
    }
}
