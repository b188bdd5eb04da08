//! Taking back the end of a log, or all of it.
//!
//! The shorter log is saved in a checkpoint before any file changes, and nothing is appended until
//! then. A crash therefore finds either the old log, whole, or the new one. The caller keeps appends
//! away, and lets these futures run to their end.

use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::index::{OffsetEntry, TimeEntry};
use super::reader::{Goal, SegmentReader};
use super::segment::Segment;
use super::state::State;
use super::{Condition, Log};
use crate::runtime::{self, fs};
use crate::storage::error::{AtPath, StorageError};
use crate::storage::folder::FileKind;
use crate::storage::store::Health;
use crate::storage::{DamagedCopy, whole_blocks};
use crate::types::Offset;

const FAILED: ResponseError = ResponseError::KafkaStorageError;

impl Log {
    /// Removes the batch that holds `offset`, and all after it.
    pub async fn truncate(self: &Rc<Self>, offset: Offset) -> Result<(), ResponseError> {
        if offset >= self.end_offset() {
            return Ok(());
        }
        self.flushed(self.end_offset()).await?;
        self.write_out().await.then_some(()).ok_or(FAILED)?;

        let files = self.files.lock().await;
        let mut reader = SegmentReader::new(self, self.state.borrow().segment_at(offset).0);
        let cut = self.cut_segment(&mut reader, offset).await;
        let (segment, end) = self.judge(&reader, cut)?;
        let obsolete = self.rewrite(end, |state| {
            let mut obsolete = state.closed.split_off(state.place_of(offset));
            obsolete.push(std::mem::replace(&mut state.active, segment));
            state.sealed = state.closed.len();
            state.closed.iter_mut().for_each(|closed| closed.evict(closed.summary.size));
            state.epochs.truncate(end);
            state.producers.truncate(end);
            obsolete[1..].iter().map(|segment| segment.summary.base_offset).collect::<Vec<_>>()
        });
        drop(files);

        self.store.settle().await.then_some(()).ok_or(FAILED)?;
        let mut files = self.files.lock().await;
        self.check_readable()?;
        // No checkpoint names an empty log and no stop completes it, so nothing else would ever
        // take the cut batches out of its folder.
        if end == Offset(0) {
            *files = None;
            return self.folder.discard().await.map_err(|error| self.give_up(&error));
        }
        self.delete_segments(obsolete).await.map_err(|error| self.give_up(&error))
    }

    /// Empties the log, even a damaged one, and deletes its folder. A damaged folder is kept
    /// instead, since it may hold the only good copy of some other batch.
    pub async fn clear(self: &Rc<Self>) -> Result<Option<DamagedCopy>, ResponseError> {
        let files = self.files.lock().await;
        let journaled = self.abandon_unjournaled();
        self.wait_until(|| match self.store.health.get() {
            Health::Failed => Err(FAILED),
            _ => Ok(self.durable_offset() >= journaled),
        })
        .await?;
        self.rewrite(Offset(0), |state| {
            *state = State { generation: state.generation, ..State::new(runtime::wall_clock_ms()) };
        });
        drop(files);

        self.store.settle().await.then_some(()).ok_or(FAILED)?;
        let mut files = self.files.lock().await;
        if self.condition.get() == Condition::Removed {
            return Err(ResponseError::UnknownTopicOrPartition);
        }
        *files = None;
        let kept = match self.condition.get() {
            Condition::Damaged => DamagedCopy::keep(&self.folder.path, self.id).await,
            _ => self.folder.discard().await.map(|()| None),
        };
        let kept = kept.map_err(|error| self.give_up(&error))?;
        self.condition.set(Condition::Online);
        Ok(kept)
    }

    /// Files that the checkpoint no longer describes are left, so appending would mix the two.
    fn give_up(&self, error: &StorageError) -> ResponseError {
        self.store.fail(error);
        self.take_offline(error);
        FAILED
    }

    fn rewrite<T>(&self, end: Offset, change: impl FnOnce(&mut State) -> T) -> T {
        self.folder.rewrite_history();
        let result = self.counting_producers(|state| {
            let result = change(state);
            (state.next_offset, state.generation) = (end, state.generation + 1);
            result
        });
        self.dirty.set(false);

        self.durable_offset.set(end);
        self.replicated_offset.update(|offset| offset.min(end));
        self.high_watermark.update(|offset| offset.min(end));
        self.announce_change();
        result
    }

    /// The segment as it was before the batch that holds `offset`, and that batch's base offset.
    async fn cut_segment(
        &self,
        reader: &mut SegmentReader<'_>,
        offset: Offset,
    ) -> Result<(Segment, Offset), StorageError> {
        let (base_offset, offsets, times) = {
            let state = self.state.borrow();
            let segment = state.segment_at(offset).0;
            (segment.summary.base_offset, segment.offsets.clone(), segment.times.clone())
        };
        let size = reader.seek(Goal::Offset(offset)).await?.start;
        let mut end = offset;
        let first_cut = reader.scan(size, |header, _| {
            end = header.base_offset;
            true
        });
        first_cut.await?;

        let path = |kind| self.folder.file(base_offset, kind);
        let is_before_size = |entry: OffsetEntry| u64::from(entry.position) < size;
        let offsets = offsets.cut(&path(FileKind::OffsetIndex), is_before_size).await?;
        let is_before_end = |entry: TimeEntry| base_offset + entry.last_offset.into() < end;
        let times = times.cut(&path(FileKind::TimeIndex), is_before_end).await?;
        let last_block = reader.bytes(whole_blocks(size)..size).await?;
        let mut segment =
            self.state.borrow().segment_at(offset).0.cut(size, &last_block, offsets, times);

        let unindexed = reader.scan(segment.summary.last_indexed_position, |header, span| {
            if span.start < size {
                segment.note_timestamp(header);
            }
            span.end >= size
        });
        unindexed.await?;
        Ok((segment, end))
    }

    async fn delete_segments(&self, base_offsets: Vec<Offset>) -> Result<(), StorageError> {
        for base_offset in base_offsets {
            for kind in FileKind::ALL {
                let path = self.folder.file(base_offset, kind);
                match fs::remove_file(&path).await {
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                    result => result.at(&path)?,
                }
            }
        }
        fs::sync_dir(&self.folder.path).await.at(&self.folder.path)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use harness::{Batch, Record};

    use super::*;
    use crate::config::{BrokerConfig, Settings, TopicConfig};
    use crate::record::{BatchHeader, HEADER_BYTES};
    use crate::runtime::fs::Flush;
    use crate::runtime::simulated::{self, Machine};
    use crate::storage::recovery::{Survey, format};
    use crate::storage::{Cache, Store, Tuning};
    use crate::types::{PartitionId, ShardId, TopicId};

    #[test]
    fn a_stop_leaves_none_of_the_batches_that_were_cut() {
        for kept in 0..2 {
            simulated::run(0, async move || {
                let directory = Path::new("/data");
                fs::ensure_dir(directory).await.unwrap();
                format(directory).await.unwrap();
                let survey = Survey::take(directory, 1).await.unwrap();
                let cache = Rc::new(Cache::new(Tuning::for_shard(64 << 20, 1)).unwrap());
                let store = Store::new(&survey, ShardId(0), cache, Flush::Yes);
                store.start();
                let log = store.add_log(PartitionId { topic: TopicId::default(), index: 0 }, "a");
                let broker = BrokerConfig::from_settings(Settings::new()).unwrap().0;
                let config = TopicConfig::resolve(&broker, &Settings::new());
                let batch = Batch::new([Record::new(vec![7; 10_000])]).encode();
                let header = BatchHeader::parse(&batch).unwrap();
                for _ in 0..3 {
                    let body = batch.slice(HEADER_BYTES..);
                    log.append(header, &body, Default::default(), &config, 0).unwrap();
                }

                log.truncate(Offset(kept as i64)).await.unwrap();
                assert!(store.stop().await);
                let segment = log.folder.file(Offset(0), FileKind::Log);
                let left = Machine::current().with_disk(|disk| disk.peek(&segment));
                assert_eq!(left.unwrap_or_default().len(), kept * batch.len());
            });
        }
    }
}
