//! Raising a log's start offset, and dropping the segments before it.
//!
//! The name of an empty file in the folder holds the offset. Renaming it takes no room, so a full
//! disk can be freed, and no checkpoint, which would write out every other log. Readers see the new
//! start only when that name is durable, and only then is any file deleted.

use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::Log;
use super::epochs::Epochs;
use super::segment::Segment;
use super::state::State;
use crate::runtime;
use crate::storage::error::StorageError;
use crate::types::Offset;

impl State {
    /// Returns the segments that have gone. Producers are remembered without their batches.
    pub fn drop_before(&mut self, start: Offset, now_ms: i64) -> Vec<Segment> {
        self.start_offset = start;
        self.epochs.drop_before(start);
        if start == self.next_offset && self.active.summary.size > 0 {
            self.roll(now_ms);
        }
        let count = self.place_of(start);
        self.sealed = self.sealed.saturating_sub(count);
        self.closed.drain(..count).collect()
    }
}

impl Log {
    /// Deletes all before `offset`, but nothing from the high watermark on.
    pub async fn advance_start(self: &Rc<Self>, offset: Offset) -> Result<(), ResponseError> {
        let (log, history) = (self.clone(), self.folder.history());
        // In a task of its own, since the folder and the state must not part ways.
        let (sender, receiver) = futures::channel::oneshot::channel();
        runtime::spawn(async move {
            let _ = sender.send(log.try_advance_start(offset, history).await);
        });
        receiver.await.unwrap_or(Err(ResponseError::KafkaStorageError))
    }

    /// Has the start advance in the background, unless it is doing so already.
    pub fn follow_start(self: &Rc<Self>, offset: Offset) {
        if !self.follows_start.replace(true) {
            let (log, history) = (self.clone(), self.folder.history());
            runtime::spawn(async move {
                // The fetcher asks again for as long as the start is behind.
                let _ = log.try_advance_start(offset, history).await;
                log.follows_start.set(false);
            });
        }
    }

    async fn try_advance_start(
        self: &Rc<Self>,
        offset: Offset,
        history: u32,
    ) -> Result<(), ResponseError> {
        let _layout = self.layout.lock().await;
        self.check_readable()?;
        if self.being_cut.get() || self.folder.history() != history {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        let start = offset.min(self.high_watermark());
        if start <= self.start_offset() {
            return Ok(());
        }
        if let Err(error) = self.mark_start(start).await {
            self.store.fail(&error);
            return Err(ResponseError::KafkaStorageError);
        }
        // A segment that is being written out must not go.
        let _files = self.files.lock().await;
        let dropped = self.state.borrow_mut().drop_before(start, runtime::wall_clock_ms());
        dropped.iter().for_each(|segment| self.delete_segment_later(segment));
        self.announce_change();
        Ok(())
    }

    async fn mark_start(&self, start: Offset) -> Result<(), StorageError> {
        let mut files = self.files.lock().await;
        if files.is_none() {
            let first_segment = self.state.borrow().first_base_offset();
            self.folder.create(first_segment).await?;
            *files = Some(Epochs::default());
        }
        // Producers do not wait for the flush.
        drop(files);
        self.folder.mark_start(start).await
    }
}
