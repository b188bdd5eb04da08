//! Telling the batches of aborted transactions from the others.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::ResponseError;

use crate::record::BatchHeader;
use crate::storage::Log;
use crate::types::{Offset, ProducerId};

/// So that a log full of aborts is not asked for all of them at once.
const WINDOW_OFFSETS: i64 = 1 << 16;

/// The aborted transactions that reach into a window of offsets, which moves with the reader.
#[derive(Default)]
pub struct Aborted {
    window: Range<Offset>,
    /// From the producer and the marker's offset to the first offset.
    transactions: BTreeMap<(ProducerId, Offset), Offset>,
}

impl Aborted {
    /// Whether a batch below the last stable offset is part of an aborted transaction.
    pub async fn includes(
        &mut self,
        log: &Log,
        header: &BatchHeader,
    ) -> Result<bool, ResponseError> {
        let (producer, offset) = (header.producer_id, header.base_offset);
        if !self.window.contains(&offset) {
            let end = log.last_stable_offset().min(offset + WINDOW_OFFSETS);
            let found = log.aborted_between(offset, end).await?.into_iter();
            let found = found.map(|it| ((it.producer_id, it.last_offset), it.first_offset));
            (self.window, self.transactions) = (offset..end, found.collect());
        }
        let next = self.transactions.range((producer, offset)..).next();
        Ok(next.is_some_and(|(&(owner, _), &first)| owner == producer && first <= offset))
    }
}
