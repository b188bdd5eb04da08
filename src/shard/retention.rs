//! Applying `retention.ms` and `retention.bytes`, and deleting the files that logs have let go of.
//!
//! Every replica does so by itself, as in Kafka. A follower whose disk is full hears nothing from
//! its leader.

use std::rc::Rc;
use std::time::Duration;

use futures::future::join;
use futures::{StreamExt, stream};

use super::Shard;
use crate::replication::Replica;
use crate::runtime;
use crate::storage::Room;

const TICK: Duration = Duration::from_millis(500);
/// Their flushes share commits of the file system, yet leave the device to producers.
const ADVANCES_AT_ONCE: usize = 8;

impl Shard {
    pub(super) fn start_retention(self: &Rc<Self>) {
        let shard = self.clone();
        runtime::spawn(async move {
            let work = join(shard.apply_retention(), shard.delete_obsolete_files());
            runtime::first(async { work.await.0 }, shard.replication_stopped()).await;
        });
    }

    pub(super) fn replicas_that(&self, is_wanted: impl Fn(&Replica) -> bool) -> Vec<Rc<Replica>> {
        let owned = self.owned.borrow();
        owned.values().flatten().flatten().filter(|replica| is_wanted(replica)).cloned().collect()
    }

    async fn apply_retention(&self) {
        let mut checked_at = runtime::now();
        loop {
            let interval = self.config().retention_check_interval;
            runtime::sleep(interval.min(TICK)).await;
            let is_due = runtime::now() - checked_at >= interval;
            if is_due {
                checked_at = runtime::now();
            } else if !self.stores.iter().any(|store| store.is_short()) {
                continue;
            }
            let replicas = self.replicas_that(|replica| {
                replica.config().deletes
                    && (is_due || replica.log.check_has_room(Room::Low).is_err())
            });
            stream::iter(replicas).for_each_concurrent(ADVANCES_AT_ONCE, apply).await;
        }
    }

    /// One at a time, since freeing many large files at once holds up the file system's journal.
    async fn delete_obsolete_files(&self) {
        loop {
            runtime::sleep(TICK).await;
            for replica in self.replicas_that(|replica| replica.log.has_obsolete_files()) {
                let patience = replica.config().file_delete_delay;
                replica.log.delete_obsolete_files(patience).await;
            }
        }
    }
}

async fn apply(replica: Rc<Replica>) {
    runtime::yield_now().await;
    let log = &replica.log;
    let Some(start) = log.retained_from(&replica.config(), runtime::wall_clock_ms()) else {
        return;
    };
    // A failure has been logged, or passes before the next check.
    if log.advance_start(start).await.is_ok() {
        tracing::debug!(
            "partition {} of the topic {} has been deleted up to offset {start}",
            log.id().index,
            log.id().topic
        );
    }
}
