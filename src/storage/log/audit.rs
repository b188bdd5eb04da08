//! All that a start and the scrub would check of a log, without a change to its folder.

use std::collections::BTreeMap;

use super::Log;
use super::reader::SegmentReader;
use super::scrub::Walk;
use crate::runtime::fs::{self, DirEntry};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::{Stage, read_topic_id};

impl Log {
    /// The first fault of each segment. `advance` is told of each stretch of bytes that is done.
    pub async fn audit(&self, advance: impl Fn(u64)) -> Vec<StorageError> {
        let listing = async { self.apply_folder(&self.own_files().await?).await };
        let mut listing = match listing.await {
            Ok(listing) => listing,
            Err(fault) => return vec![fault],
        };
        // A start would give these their plain names.
        let mut staged = BTreeMap::new();
        for &(base, kind, number, size) in &listing.cleaned {
            if self.has_replacement(base, number) {
                let path = self.folder.staged_file(base, kind, number, Stage::Cleaned);
                staged.insert((base, kind), path);
                listing.sizes.insert((base, kind), size);
            }
        }
        let mut faults = Vec::from_iter(self.compare_sizes(&mut listing.sizes).err());
        let short_file = faults.first().map(|fault| fault.path().to_owned());
        let summaries: Vec<_> = (self.state.borrow().segments())
            .map(|segment| (segment.summary.base_offset, segment.summary.size))
            .collect();
        for (base, mut left_bytes) in summaries.into_iter().filter(|&(_, size)| size > 0) {
            let path =
                |kind| staged.get(&(base, kind)).cloned().unwrap_or(self.folder.file(base, kind));
            let (reader, walk, end) = {
                let state = self.state.borrow();
                let (segment, end) = state.segment_at(base);
                (SegmentReader::new(self, segment), Walk::new(self, segment, path), end)
            };
            let mut pace = async |cost_bytes: u64, _| {
                advance(cost_bytes.min(left_bytes));
                left_bytes = left_bytes.saturating_sub(cost_bytes);
            };
            let fault = walk.run(&reader, base..end, &mut pace).await.err();
            faults.extend(fault.filter(|fault| Some(fault.path()) != short_file.as_deref()));
            advance(left_bytes);
        }
        faults
    }

    async fn own_files(&self) -> Result<Vec<DirEntry>, StorageError> {
        let path = &self.folder.path;
        if read_topic_id(path).await?.is_some_and(|topic| topic != self.id.topic) {
            // A start would set the folder aside.
            return Ok(Vec::new());
        }
        match fs::list_dir(path).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            result => result.at(path),
        }
    }
}
