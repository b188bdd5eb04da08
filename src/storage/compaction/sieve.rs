//! What becomes of each batch.

use std::collections::BTreeSet;

use super::pass::{Group, Pass, read_group};
use super::{Compactor, PassError, Supervisor};
use crate::record::BatchHeader;
use crate::runtime;
use crate::types::{LeaderEpoch, Offset, ProducerId};

pub enum Fate {
    Kept,
    Rewritten(BatchHeader, Vec<u8>),
    Removed,
}

/// Is shown every batch of the log, in order.
pub struct Sieve<'a> {
    compactor: &'a mut Compactor,
    mapped_end: Offset,
    now_ms: i64,
    on_every_replica: Offset,
    /// The producers that have had a batch in a transaction since their last marker.
    in_transaction: BTreeSet<ProducerId>,
    /// For each record of the batch at hand.
    kept: Vec<bool>,
    /// After the last tombstone or marker of this run that has expired.
    pub purged_offset: Option<Offset>,
}

impl<'a> Sieve<'a> {
    pub fn new(compactor: &'a mut Compactor, mapped_end: Offset) -> Self {
        let (now_ms, on_every_replica, in_transaction, kept, purged_offset) = Default::default();
        Self {
            compactor,
            mapped_end,
            now_ms,
            on_every_replica,
            in_transaction,
            kept,
            purged_offset,
        }
    }

    pub fn begin_run(&mut self, supervisor: &impl Supervisor) {
        self.now_ms = runtime::wall_clock_ms();
        self.on_every_replica = supervisor.offset_on_every_replica();
        self.purged_offset = None;
    }

    /// The last batch that a consumer may read stays, so that it gets to the end. So does a
    /// producer's last, for the sequence and the epoch that a new replica learns from it, and
    /// the first of a leader epoch, by which that replica later tells others where they differ.
    pub async fn judge(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        header: &BatchHeader,
        body: &[u8],
    ) -> Result<Fate, PassError> {
        if header.base_offset >= self.mapped_end {
            return Ok(Fate::Kept);
        }
        let fate = match header.is_control() {
            true => self.judge_marker(pass, header, body)?,
            false => self.judge_records(pass, header, body).await?,
        };
        let begins_epoch = || {
            header.leader_epoch > LeaderEpoch(0)
                && pass.log.epoch_at(header.base_offset + -1) != Some(header.leader_epoch)
        };
        let is_last = || header.last_offset() + 1 >= pass.log.last_stable_offset();
        let stays =
            || is_last() || pass.log.is_last_batch_of_live_producer(header) || begins_epoch();
        Ok(match fate {
            Fate::Removed if stays() => match header.record_count {
                0 => Fate::Kept,
                _ => Fate::Rewritten(header.emptied(), Vec::new()),
            },
            fate => fate,
        })
    }

    /// A marker gets its horizon from the first pass that finds nothing left of its transaction.
    fn judge_marker(
        &mut self,
        pass: &Pass<'_, impl Supervisor>,
        header: &BatchHeader,
        body: &[u8],
    ) -> Result<Fate, PassError> {
        if self.in_transaction.remove(&header.producer_id) {
            Ok(Fate::Kept)
        } else if header.record_count == 0 {
            Ok(Fate::Removed)
        } else if self.has_expired(header) {
            self.purged_offset = Some(header.last_offset() + 1);
            Ok(Fate::Removed)
        } else if header.delete_horizon_ms().is_some() {
            Ok(Fate::Kept)
        } else {
            let horizon_ms = Some(self.now_ms.saturating_add(pass.config.delete_retention_ms));
            let batch = self.compactor.expander.open(header, body)?;
            let (header, body) =
                self.compactor.rebuilder.rebuild(&batch, |_| true, horizon_ms, pass.config)?;
            Ok(Fate::Rewritten(header, body))
        }
    }

    async fn judge_records(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        header: &BatchHeader,
        body: &[u8],
    ) -> Result<Fate, PassError> {
        if header.is_transactional() {
            self.in_transaction.insert(header.producer_id);
        }
        if pass.is_aborted(header).await? {
            return Ok(Fate::Removed);
        }
        let has_expired = self.has_expired(header);
        let Compactor { map, expander, rebuilder } = &mut *self.compactor;
        let (mut batch, mut group) = (expander.open(header, body)?, Group::new());
        let (mut kept_count, mut keeps_tombstone) = (0, false);
        self.kept.clear();
        while read_group(&mut batch, map, &mut group)? {
            for &(record, hash) in &group {
                // A record without a key dates from before the topic was compacted.
                let is_latest = record.key.is_some_and(|key| {
                    map.latest_offset(key, hash).is_none_or(|latest| latest <= record.offset)
                });
                let is_mapped = record.offset < self.mapped_end;
                let is_purged = is_mapped && is_latest && record.is_tombstone && has_expired;
                if is_purged {
                    self.purged_offset = Some(record.offset + 1);
                }
                let is_kept = (is_latest || !is_mapped) && !is_purged;
                self.kept.push(is_kept);
                kept_count += usize::from(is_kept);
                keeps_tombstone |= is_kept && record.is_tombstone;
            }
            pass.turn.yield_if_over().await;
        }

        // The time counts only from when the values that its tombstones delete are gone.
        let new_horizon_ms = (keeps_tombstone && header.last_offset() < self.mapped_end)
            .then(|| self.now_ms.saturating_add(pass.config.delete_retention_ms));
        let horizon_ms = header.delete_horizon_ms().or(new_horizon_ms);
        if kept_count == 0 {
            Ok(Fate::Removed)
        } else if kept_count == self.kept.len() && horizon_ms == header.delete_horizon_ms() {
            Ok(Fate::Kept)
        } else {
            let is_kept = |place: usize| self.kept[place];
            let (header, body) = rebuilder.rebuild(&batch, is_kept, horizon_ms, pass.config)?;
            Ok(Fate::Rewritten(header, body))
        }
    }

    fn has_expired(&self, header: &BatchHeader) -> bool {
        header.delete_horizon_ms().is_some_and(|horizon_ms| horizon_ms <= self.now_ms)
            && header.last_offset() < self.on_every_replica
    }
}
