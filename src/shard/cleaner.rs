//! Choosing which of a shard's compacted logs to clean, one at a time and the dirtiest first.
//!
//! Every replica cleans its own log, as in Kafka.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::FutureExt;

use super::Shard;
use crate::replication::Replica;
use crate::runtime;
use crate::storage::compaction::{Compactor, PassError, Plan, Supervisor, Tally};
use crate::types::{Offset, PartitionId};

/// How often a wait looks at the settings.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const THROTTLED_PAUSE: Duration = Duration::from_millis(10);
/// With a backoff of zero, an idle shard would never sleep.
const SHORTEST_BACKOFF: Duration = Duration::from_millis(10);
/// A log whose pass has failed is left alone for this many backoffs: ten minutes by default.
const BACKOFFS_AFTER_FAILURE: u32 = 40;
/// For the store to notice the room that a failed pass gives back, or the next would fail too.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const LOGS_PER_TURN: usize = 64;

struct Cleaner {
    shard: Rc<Shard>,
    key_map_bytes: usize,
    /// Kept only while one pass follows another.
    compactor: Option<Compactor>,
    failed_at: BTreeMap<PartitionId, Instant>,
}

impl Shard {
    pub(super) fn start_cleaner(self: &Rc<Self>) {
        if let Some(store) = self.stores.first().filter(|_| self.config().cleaner_enabled) {
            let key_map_bytes = store.tuning().key_map_bytes;
            let (shard, failed_at) = (self.clone(), BTreeMap::new());
            runtime::spawn(Cleaner { shard, key_map_bytes, compactor: None, failed_at }.run());
        }
    }

    fn cleaner_backoff(&self) -> Duration {
        self.config().cleaner_backoff.max(SHORTEST_BACKOFF)
    }

    async fn back_off(&self) {
        let since = runtime::now();
        while let left = self.cleaner_backoff().saturating_sub(runtime::now() - since)
            && !left.is_zero()
        {
            runtime::sleep(left.min(LOOK_AGAIN)).await;
        }
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.replication_stopped().now_or_never().is_some()
    }
}

impl Cleaner {
    async fn run(mut self) {
        while !self.shard.is_stopping() {
            let mut has_cleaned = false;
            for replica in self.dirtiest_first().await {
                has_cleaned |= self.clean(&replica).await;
            }
            if !has_cleaned {
                if let Some(compactor) = self.compactor.take() {
                    compactor.release().await;
                }
                runtime::first(self.shard.back_off(), self.shard.replication_stopped()).await;
            }
        }
    }

    async fn dirtiest_first(&mut self) -> Vec<Rc<Replica>> {
        let rest = self.shard.cleaner_backoff().saturating_mul(BACKOFFS_AFTER_FAILURE);
        self.failed_at.retain(|_, failed_at| runtime::now() - *failed_at < rest);
        let compacted = self.shard.replicas_that(|replica| {
            replica.config().compacted && !self.failed_at.contains_key(&replica.log.id())
        });
        let mut due = Vec::new();
        for replicas in compacted.chunks(LOGS_PER_TURN) {
            for replica in replicas.iter().filter(|replica| may_be_cleaned(replica)) {
                roll_if_overdue(replica);
                due.extend(plan(replica).map(|plan| (plan.dirty_ratio, replica.clone())));
            }
            runtime::yield_now().await;
        }
        due.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        due.into_iter().map(|(_, replica)| replica).collect()
    }

    /// Whether a pass was completed.
    async fn clean(&mut self, replica: &Replica) -> bool {
        // The passes before this one may have taken long.
        let Some(plan) = plan(replica).filter(|_| !self.shard.is_stopping()) else { return false };
        let (id, started_at) = (replica.log.id(), runtime::now());
        self.shard.being_cleaned.set(Some(id));
        let outcome = self.run_pass(replica, &plan).await;
        self.shard.being_cleaned.set(None);
        let name = format_args!("partition {} of the topic {}", id.index, id.topic);
        match &outcome {
            Ok(Tally { keys, filled_map, end_offset, bytes_before, bytes_after }) => {
                tracing::info!(
                    "compacted {name} up to offset {end_offset}, from {bytes_before} to {bytes_after} \
                 bytes, in {:.1?}, mapping {keys} keys{}",
                    runtime::now() - started_at,
                    if *filled_map { " until the key map was full" } else { "" }
                )
            }
            Err(error @ PassError::Interrupted) => {
                tracing::debug!("stopped compacting {name}: {error}");
            }
            Err(error) => {
                tracing::error!("cannot compact {name}: {error}. The others are still compacted");
                self.failed_at.insert(id, runtime::now());
                let patience = replica.config().file_delete_delay;
                replica.log.delete_obsolete_files(patience).await;
                let pause = runtime::sleep(PAUSE_AFTER_FAILURE);
                runtime::first(pause, self.shard.replication_stopped()).await;
            }
        }
        outcome.is_ok()
    }

    async fn run_pass(&mut self, replica: &Replica, plan: &Plan) -> Result<Tally, PassError> {
        let compactor = match &mut self.compactor {
            Some(compactor) => compactor,
            absent => absent.insert(Compactor::new(self.key_map_bytes)?),
        };
        let (config, supervisor) =
            (replica.config().clone(), Watch { shard: &self.shard, replica });
        compactor.clean(&replica.log, plan, &config, &supervisor).await
    }
}

fn may_be_cleaned(replica: &Replica) -> bool {
    replica.config().compacted
        && replica.is_assigned()
        && !replica.is_rewriting()
        && replica.log.check_readable().is_ok()
}

fn plan(replica: &Replica) -> Option<Plan> {
    let now_ms = runtime::wall_clock_ms();
    may_be_cleaned(replica).then(|| Plan::of(&replica.log, &replica.config(), now_ms))?
}

/// Only an append rolls a segment otherwise, and only closed segments are cleaned.
fn roll_if_overdue(replica: &Replica) {
    let age_ms = replica.log.active_since_ms().map(|since_ms| runtime::wall_clock_ms() - since_ms);
    if age_ms > Some(replica.config().max_compaction_lag_ms) {
        replica.log.roll();
    }
}

struct Watch<'a> {
    shard: &'a Shard,
    replica: &'a Replica,
}

impl Supervisor for Watch<'_> {
    fn offset_on_every_replica(&self) -> Offset {
        self.replica.offset_on_every_replica()
    }

    async fn charge(&self, bytes: u64) -> Result<(), PassError> {
        let (throttle, rate) = (&self.shard.throttles.cleaner, || self.shard.config().cleaner_rate);
        if let Some(rate) = rate() {
            throttle.charge(bytes as usize, rate, runtime::now());
        }
        while may_be_cleaned(self.replica) && !self.shard.is_stopping() {
            if !rate().is_some_and(|rate| throttle.is_exceeded(rate, runtime::now())) {
                return Ok(());
            }
            runtime::sleep(THROTTLED_PAUSE).await;
        }
        Err(PassError::Interrupted)
    }
}
