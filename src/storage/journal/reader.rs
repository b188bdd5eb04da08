//! Reading a journal back at start-up.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::format::{ENTRY_HEAD_BYTES, FRAME_HEADER_BYTES, FrameHeader, parse_file_header};
use super::{EntryHead, Mark, Name, Stream};
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime::BLOCK_BYTES;
use crate::runtime::fs::{File, Mode};
use crate::storage::error::{AtPath, StorageError};
use crate::types::PartitionId;

pub struct Entry {
    pub(in crate::storage) head: EntryHead,
    pub(in crate::storage) header: BatchHeader,
    pub(in crate::storage) rest: Bytes,
    file: Arc<Path>,
    position: u64,
}

impl Entry {
    pub fn partition(&self) -> PartitionId {
        self.head.partition
    }

    pub(in crate::storage) fn damage(&self, reason: String) -> StorageError {
        StorageError::damaged(&self.file, self.position, reason)
    }
}

pub struct JournalReader {
    directory: PathBuf,
    stream: Stream,
    unread_files: VecDeque<u64>,
    /// Where the good frames read so far end.
    end: Mark,
}

impl JournalReader {
    /// `files` are the sequence numbers of the stream's files, in order.
    pub(in crate::storage) fn new(
        directory: &Path,
        stream: Stream,
        files: &[u64],
        start: Mark,
    ) -> Result<Self, StorageError> {
        let unread_files: VecDeque<_> =
            files.iter().copied().filter(|&file| file >= start.file).collect();
        let last_needed =
            unread_files.back().copied().or((start != Mark::START).then_some(start.file));
        let mut needed = last_needed.into_iter().flat_map(|last| start.file..=last);
        if let Some(missing) = needed.find(|file| unread_files.binary_search(file).is_err()) {
            let path = Name::Journal(stream, missing).path(directory);
            return Err(StorageError::damaged(&path, 0, "the file is missing"));
        }
        Ok(Self { directory: directory.to_owned(), stream, unread_files, end: start })
    }

    /// The entries of the next file, or `None` after the last.
    pub async fn read_file(&mut self) -> Result<Option<Vec<Entry>>, StorageError> {
        let Some(sequence) = self.unread_files.pop_front() else { return Ok(None) };
        let path: Arc<Path> = self.path(sequence).into();
        let file = File::open(&path, Mode::Read).await.at(&path)?;
        // After a kill, the last frame may be readable and yet not durable.
        file.flush().await.at(&path)?;
        let size = file.size().at(&path)?;
        let start =
            if sequence == self.end.file { self.end.position } else { Mark::START.position };
        let first_block = file.read_at(0, BLOCK_BYTES.min(size as usize)).await.at(&path)?;
        let (salt, full_size) = parse_file_header(&first_block)
            .map_err(|reason| StorageError::damaged(&path, 0, reason))?;
        // No crash shortens a file, and what is left of a cut one would pass for all of it.
        if size < full_size.max(start) {
            return Err(StorageError::damaged(&path, size, "the file is cut short"));
        }
        let bytes = file.read_at(start, (size - start) as usize).await.at(&path)?;

        let mut entries = Vec::new();
        let mut at = 0;
        while at < bytes.len() {
            let header = FrameHeader::parse(&bytes[at..], salt);
            let body = header.as_ref().filter(|header| header.number == self.end.frame).and_then(
                |header| {
                    let body =
                        bytes[at + FRAME_HEADER_BYTES..].get(..header.entries_bytes as usize)?;
                    (crc_fast::crc32_iscsi(body) == header.entries_crc)
                        .then(|| bytes.slice_ref(body))
                },
            );
            if let Some(body) = body {
                let frame_bytes = (FRAME_HEADER_BYTES + body.len()).next_multiple_of(BLOCK_BYTES);
                parse_entries(body, &path, start + at as u64, &mut entries)?;
                at += frame_bytes;
                self.end =
                    Mark { file: sequence, position: start + at as u64, frame: self.end.frame + 1 };
            } else if header.is_some_and(|header| header.flushed && header.number > self.end.frame)
            {
                let reason = "a frame that was acknowledged fails its checksum";
                return Err(StorageError::damaged(
                    &self.path(self.end.file),
                    self.end.position,
                    reason,
                ));
            } else {
                at += BLOCK_BYTES;
            }
        }
        Ok(Some(entries))
    }

    fn path(&self, sequence: u64) -> PathBuf {
        Name::Journal(self.stream, sequence).path(&self.directory)
    }
}

fn parse_entries(
    mut body: Bytes,
    file: &Arc<Path>,
    position: u64,
    entries: &mut Vec<Entry>,
) -> Result<(), StorageError> {
    while !body.is_empty() {
        let parsed = EntryHead::parse(&body).and_then(|(head, size)| {
            let header = BatchHeader::parse(&body[ENTRY_HEAD_BYTES..])?;
            let rest = body.split_to(size).slice(ENTRY_HEAD_BYTES + HEADER_BYTES..);
            Some(Entry { head, header, rest, file: file.clone(), position })
        });
        entries.push(
            parsed.ok_or_else(|| StorageError::damaged(file, position, "an entry is malformed"))?,
        );
    }
    Ok(())
}
