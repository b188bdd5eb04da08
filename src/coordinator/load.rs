//! Reading a partition's batches, and replaying them into a machine.

use std::time::Duration;

use bytes::Bytes;

use super::{Machine, Origin, Record};
use crate::protocol::{Malformed, Reader};
use crate::record::{BatchHeader, HEADER_BYTES, Marker, crc_is_valid, plain_records};
use crate::storage::Log;
use crate::types::Offset;

/// As much as can be replayed in about a millisecond.
const STRETCH_BYTES: usize = 256 << 10;

pub const RETRY_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// As when compaction replaces the segment. A failure that lasts takes the log offline.
    #[error("a read failed")]
    ForNow,
    #[error("the batch at offset {0} is malformed: {1}")]
    Batch(Offset, Malformed),
}

/// Whole batches, from the one that holds `from` or the first after it.
pub struct Stretch {
    from: Offset,
    /// Where the log ended when it was read.
    log_end: Offset,
    bytes: Bytes,
}

pub async fn read(log: &Log, from: Offset) -> Result<Stretch, Unreadable> {
    let (from, log_end) = (from.max(log.start_offset()), log.end_offset());
    let records = log.read(from, log_end, STRETCH_BYTES, true).await;
    let records = records.map_err(|_| Unreadable::ForNow)?;
    let bytes = records.into_bytes().await.map_err(|_| Unreadable::ForNow)?;
    Ok(Stretch { from, log_end, bytes: bytes.into() })
}

impl Stretch {
    /// Returns the offset to go on from.
    pub fn replay<M: Machine>(mut self, machine: &mut M) -> Result<Offset, Unreadable> {
        let mut next = if self.bytes.is_empty() { self.log_end } else { self.from };
        while !self.bytes.is_empty() {
            let header = BatchHeader::parse(&self.bytes).filter(|_| crc_is_valid(&self.bytes));
            let header = header.ok_or(Unreadable::Batch(next, "it fails its CRC"))?;
            let body = self.bytes.split_to(header.size()).slice(HEADER_BYTES..);
            replay_batch(machine, &header, &body)
                .map_err(|reason| Unreadable::Batch(header.base_offset, reason))?;
            next = header.last_offset() + 1;
        }
        Ok(next)
    }
}

pub fn replay_batch<M: Machine>(
    machine: &mut M,
    header: &BatchHeader,
    body: &Bytes,
) -> Result<(), Malformed> {
    if header.is_control() {
        // Compaction may have left an empty batch.
        Marker::parse(header, body).inspect(|it| machine.replay_marker(it.producer_id, it.commit));
        return Ok(());
    }
    let transaction = header.is_transactional().then_some(header.producer_id);
    for plain in plain_records(header, body).ok_or("its records are cut short or compressed")? {
        let within = |part| Reader::within(body, part);
        if let Some(mut record) = M::Record::read(within(plain.key), plain.value.map(within))? {
            if let Some((name, value)) = plain.header {
                record.read_header(name, value);
            }
            machine.replay(record, Origin { offset: plain.offset, transaction });
        }
    }
    Ok(())
}
