//! What a follower does with one partition's part of a reply.

use std::rc::Rc;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::Replica;
use crate::protocol::fetch::CompactionBounds;
use crate::record::{BatchHeader, HEADER_BYTES, crc_is_valid};
use crate::runtime;
use crate::types::{LeaderEpoch, Offset};

/// How a log has to change before it can follow its leader's.
enum Cut {
    Truncate(Offset),
    Restart(Offset),
    /// The leader serves nothing before its start, so the batch that holds it is kept at hand.
    RestartWith(BatchHeader, Bytes),
}

/// What a follower remembers of one leader.
#[derive(Default)]
pub struct Copying {
    leader_start: Offset,
    /// Whether this log is known to lack no tombstone or marker that the leader has removed.
    is_vetted: bool,
    has_answered: bool,
}

impl Copying {
    /// The offset to which the log's start has yet to advance.
    pub fn due_start(&self, replica: &Replica) -> Option<Offset> {
        Some(self.leader_start.min(replica.log.high_watermark()))
            .filter(|&start| start > replica.log.start_offset())
    }

    pub fn copy(
        &mut self,
        replica: &Rc<Replica>,
        data: PartitionData,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        let log = &replica.log;
        let bounds = CompactionBounds::of(&data);
        if let Some((cut, reason)) = self.find_cut(replica, &data, bounds)? {
            *self = Self::default();
            start_cut(replica, cut, reason);
            return Ok(());
        }
        self.is_vetted |= bounds.is_some();
        self.has_answered = true;
        self.leader_start = Offset(data.log_start_offset);
        let mut records = data.records.unwrap_or_default();
        while let Some((header, body)) = take_batch(replica, &mut records)? {
            let (start, end) = (log.start_offset(), log.end_offset());
            if start == end
                && (Offset(0)..end).contains(&header.base_offset)
                && header.last_offset() >= end
            {
                start_cut(
                    replica,
                    Cut::RestartWith(header, body),
                    "the leader starts inside a batch",
                );
                return Ok(());
            }
            // The checksum leaves out the offset, and only a compacted log has gaps.
            if header.base_offset < end || (header.base_offset > end && bounds.is_none()) {
                return Err(ResponseError::CorruptMessage);
            }
            log.append_copy(&header, &body, &replica.config(), now_ms)?;
        }
        log.set_replicated(Offset(data.high_watermark).min(log.end_offset()));
        bounds.into_iter().for_each(|bounds| replica.follow_bounds(bounds));
        Ok(())
    }

    fn find_cut(
        &self,
        replica: &Replica,
        data: &PartitionData,
        bounds: Option<CompactionBounds>,
    ) -> Result<Option<(Cut, &'static str)>, ResponseError> {
        let (log, leader_start) = (&replica.log, Offset(data.log_start_offset));
        let (start, end) = (log.start_offset(), log.end_offset());
        match ResponseError::try_from_code(data.error_code) {
            Some(ResponseError::OffsetOutOfRange) if leader_start > end => {
                return Ok(Some((
                    Cut::Restart(leader_start),
                    "the leader has deleted what follows",
                )));
            }
            Some(ResponseError::OffsetOutOfRange) if start == end && leader_start >= Offset(0) => {
                return Ok(Some((Cut::Restart(leader_start), "the leader ends before it begins")));
            }
            Some(error) => return Err(error),
            None => {}
        }
        if data.diverging_epoch.epoch >= 0 {
            // Where the epoch ends in whichever of the two logs leaves it first.
            let shared =
                log.end_of_epoch(LeaderEpoch(data.diverging_epoch.epoch), LeaderEpoch(i32::MAX));
            let shared_end =
                shared.map_or(end, |(_, end)| end).min(Offset(data.diverging_epoch.end_offset));
            // The leader knows no epochs before its start, and an empty log has no batch to cut.
            if shared_end <= leader_start && leader_start > Offset(0) || start == end {
                return Ok(Some((
                    Cut::Restart(leader_start),
                    "it shares no batch with the leader",
                )));
            }
            // Only an unclean election takes back records for whose sake others have been removed.
            return Ok(Some(match log.was_cleaned_past(shared_end) {
                true => {
                    (Cut::Restart(leader_start), "it was cleaned past where the leader differs")
                }
                false => (Cut::Truncate(shared_end), "the leader differs from there on"),
            }));
        }
        // What it has before the leader's start may differ unnoticed, and lack a marker.
        let has_open_transaction = || log.producers().iter().any(|it| it.first_offset.is_some());
        if !self.has_answered && end == leader_start && has_open_transaction() {
            return Ok(Some((Cut::Restart(leader_start), "the leader may have deleted a marker")));
        }
        // No tombstone goes while an assigned replica lacks it. But this one may have been
        // unassigned or wiped since, and have copied the deleted key from another leader.
        let may_lack_deletions =
            !self.is_vetted && start < end && bounds.is_some_and(|it| end < it.purged_offset);
        let reason = "the leader has removed tombstones that it lacks";
        Ok(may_lack_deletions.then_some((Cut::Restart(leader_start), reason)))
    }
}

/// The header and the body of the first batch, unless the reply ends inside it.
fn take_batch(
    replica: &Replica,
    records: &mut Bytes,
) -> Result<Option<(BatchHeader, Bytes)>, ResponseError> {
    let header = BatchHeader::parse(records).filter(|header| header.size() <= records.len());
    let Some(header) = header else { return Ok(None) };
    // The checksum leaves out the epoch.
    let epochs = replica.log.latest_epoch().unwrap_or_default()..=replica.epoch();
    if !epochs.contains(&header.leader_epoch) || !crc_is_valid(records) {
        return Err(ResponseError::CorruptMessage);
    }
    let mut body = records.split_to(header.size());
    body.advance(HEADER_BYTES);
    Ok(Some((header, body)))
}

fn start_cut(replica: &Rc<Replica>, cut: Cut, reason: &str) {
    let (log, config) = (replica.log.clone(), replica.config().clone());
    let action = match cut {
        Cut::Truncate(end) => format!("is cut to {end}"),
        Cut::Restart(start) | Cut::RestartWith(BatchHeader { base_offset: start, .. }, _) => {
            format!("begins again at {start}")
        }
    };
    tracing::info!(
        "partition {} of the topic {}, which ends at offset {}, {action}: {reason}",
        log.id().index,
        log.id().topic,
        log.end_offset()
    );
    // A failure has been logged, and the next fetch finds the same need.
    runtime::spawn(replica.rewrite(async move {
        match cut {
            Cut::Truncate(end) => log.truncate(end).await.unwrap_or_default(),
            Cut::Restart(start) => log.restart_at(start).await.unwrap_or_default(),
            Cut::RestartWith(header, body) => {
                let restarted = log.restart_at(header.base_offset).await;
                let append =
                    |()| log.append_copy(&header, &body, &config, runtime::wall_clock_ms());
                restarted.and_then(append).unwrap_or_default();
            }
        }
    }));
}
