//! Reading every replica slowly, in search of damage that no client has met yet.
//!
//! Shard 0 leads a pass over each log directory, and each log is read by the shard that owns it.

use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Shard;
use crate::runtime;
use crate::storage::{DamagedCopy, ScrubProgress};
use crate::types::{Offset, PartitionId, ShardId};

/// The delay after a start, and between looks at the settings, unless the rest is shorter.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
/// How often a wait looks whether its reason has gone.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Shard {
    pub(super) fn start_scrub(self: &Rc<Self>) {
        if self.id != ShardId(0) {
            return;
        }
        for store in 0..self.stores.len() {
            let shard = self.clone();
            runtime::spawn(async move {
                runtime::first(shard.scrub_directory(store), shard.replication_stopped()).await;
            });
        }
    }

    async fn scrub_directory(self: &Rc<Self>, store: usize) {
        let directory = self.stores[store].directory();
        if self.stores[store].has_failed() {
            return;
        }
        self.delete_once_rebuilt(DamagedCopy::find_all(directory).await);
        let mut progress = ScrubProgress::read(directory).await;
        loop {
            runtime::sleep(self.config().scrub_rest.min(LONGEST_WAIT)).await;
            if self.stores[store].has_failed() {
                return;
            }
            let rest_ms = 0..self.config().scrub_rest.as_millis() as i64;
            let rests = matches!(progress, Some(ScrubProgress::Resting { since_ms })
                if rest_ms.contains(&runtime::wall_clock_ms().saturating_sub(since_ms)));
            if !rests && self.config().scrub_bytes_per_second > 0 {
                self.scrub_pass(store, progress).await;
                let resting = ScrubProgress::Resting { since_ms: runtime::wall_clock_ms() };
                if !self.stores[store].has_failed() {
                    resting.write(directory).await;
                }
                progress = Some(resting);
            }
        }
    }

    async fn scrub_pass(self: &Rc<Self>, store: usize, progress: Option<ScrubProgress>) {
        let by_shard = self.call_all(async move |shard: Rc<Shard>| {
            let logs = shard.stores[store].logs().into_iter().filter(|log| log.size_bytes() > 0);
            logs.map(|log| (log.id(), shard.id, log.start_offset()..log.end_offset()))
                .collect::<Vec<_>>()
        });
        let mut work = by_shard.await.concat();
        work.sort_unstable_by_key(|&(id, ..)| id);
        if let Some(ScrubProgress::Checking(reached, left)) = progress {
            work.retain(|&(id, ..)| id >= reached);
            if let Some((_, _, offsets)) = work.first_mut().filter(|(id, ..)| *id == reached) {
                *offsets = left;
            }
        }
        let mut save_at = runtime::now() + SAVE_INTERVAL;
        for (id, owner, offsets) in work {
            let job = async move |shard: Rc<Shard>| {
                let stopped = async {
                    shard.replication_stopped().await;
                    save_at
                };
                runtime::first(shard.scrub_log(store, id, offsets, save_at), stopped).await
            };
            save_at = self.call(owner, job).await;
            runtime::yield_now().await;
        }
    }

    /// Returns when the progress is next to be saved.
    async fn scrub_log(
        &self,
        store: usize,
        id: PartitionId,
        offsets: Range<Offset>,
        mut save_at: Instant,
    ) -> Instant {
        let (store, end) = (&self.stores[store], offsets.end);
        let Some(log) = store.log(id) else { return save_at };
        let pace = async |cost_bytes, reached| {
            if runtime::now() >= save_at {
                ScrubProgress::Checking(id, reached..end).write(store.directory()).await;
                save_at = runtime::now() + SAVE_INTERVAL;
            }
            self.pay_for_scrub(cost_bytes).await;
        };
        log.scrub(offsets, pace).await;
        save_at
    }

    /// In steps, so that a new rate applies at once.
    async fn pay_for_scrub(&self, mut cost_bytes: u64) {
        while cost_bytes > 0 {
            let rate = self.config().scrub_bytes_per_second;
            let paid = cost_bytes.min(rate);
            let pause = if rate == 0 {
                LOOK_AGAIN
            } else {
                Duration::from_secs_f64(paid as f64 / rate as f64)
            };
            runtime::sleep(pause).await;
            cost_bytes -= paid;
        }
    }

    /// A replica that is back in the ISR has checked every batch that it copied.
    pub(super) fn delete_once_rebuilt(
        self: &Rc<Self>,
        copies: impl IntoIterator<Item = DamagedCopy>,
    ) {
        for copy in copies {
            let shard = self.clone();
            runtime::spawn(async move {
                while shard.is_out_of_sync(copy.partition) {
                    runtime::sleep(LOOK_AGAIN).await;
                }
                copy.delete();
            });
        }
    }

    fn is_out_of_sync(&self, id: PartitionId) -> bool {
        let (image, node) = (self.image(), self.config().node_id);
        let partition = image.partition(id);
        partition.is_some_and(|it| it.replicas.contains(&node) && !it.isr.contains(&node))
    }
}
