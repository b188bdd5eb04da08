//! What a leader appends for transactions: verified batches, and markers.
//!
//! The first batch of a transaction is appended only once its coordinator has vouched for it. A
//! marker that comes in between would leave it outside any transaction, open for ever.

use kafka_protocol::ResponseError;

use super::{Acks, Replica};
use crate::protocol::ApiError;
use crate::record::{Marker, ValidBatch};
use crate::storage::{Appended, Verdict};
use crate::types::{LeaderEpoch, Offset, ProducerId};

/// From this `transaction.version` on, a marker has the epoch after that of its transaction.
const FIRST_WITH_EPOCH_PER_TRANSACTION: i8 = 2;

/// Taken before a write is verified, and checked as it is appended.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    producer_id: ProducerId,
    producer_epoch: i16,
    leader_epoch: LeaderEpoch,
    /// Where the log ended. `None` if the transaction was open.
    verified_from: Option<Offset>,
}

impl Guard {
    pub fn needs_verification(&self) -> bool {
        self.verified_from.is_some()
    }
}

impl Replica {
    pub fn guard(&self, producer_id: ProducerId, producer_epoch: i16) -> Result<Guard, ApiError> {
        self.check_leads()?;
        self.log.check_producer_epoch(producer_id, producer_epoch)?;
        let is_open = self.log.epoch_of_transaction(producer_id) == Some(producer_epoch);
        let verified_from = (!is_open).then(|| self.log.end_offset());
        Ok(Guard { producer_id, producer_epoch, leader_epoch: self.epoch(), verified_from })
    }

    pub fn check_guard(&self, guard: &Guard) -> Result<(), ApiError> {
        if !self.guard(guard.producer_id, guard.producer_epoch)?.needs_verification() {
            return Ok(());
        }
        // Another leader's markers have voided nothing here.
        if self.epoch() != guard.leader_epoch {
            return Err(ResponseError::NotLeaderOrFollower.into());
        }
        if guard.verified_from < Some(self.log.verified_from(guard.producer_id)) {
            let message = "The transaction ended before the batch could be appended.";
            return Err(ApiError::new(ResponseError::InvalidTxnState, message));
        }
        Ok(())
    }

    /// For a producer's batch in its transaction. Under KIP-890 a transaction's sequences start
    /// `from_zero`, so even a producer that the log does not know cannot skip any.
    pub fn append_guarded(
        &self,
        batch: &ValidBatch,
        guard: &Guard,
        from_zero: bool,
        acks: Acks,
        now_ms: i64,
    ) -> Result<Appended, ApiError> {
        self.check_guard(guard).inspect_err(|error| {
            if error.code.is_retriable() {
                self.note_unverified(guard.producer_id, error.code, now_ms);
            }
        })?;
        let is_stranger = || {
            let verdict = self.log.check_producer_epoch(guard.producer_id, guard.producer_epoch);
            matches!(verdict, Ok(Verdict::NewProducer))
        };
        if from_zero && batch.header.base_sequence != 0 && is_stranger() {
            let message = "A transaction's first batch for a partition must have sequence 0.";
            return Err(ApiError::new(ResponseError::OutOfOrderSequenceNumber, message));
        }
        self.append(batch, acks, now_ms)
    }

    /// For a coordinator's batch in a producer's transaction.
    pub fn append_unsequenced(
        &self,
        batch: &ValidBatch,
        now_ms: i64,
    ) -> Result<Appended, ApiError> {
        self.check_takes_batches(Acks::All)?;
        let ValidBatch { header, body } = batch;
        let verdict = self.log.check_producer_epoch(header.producer_id, header.producer_epoch)?;
        // A transaction has to be able to end while the table of producers is full.
        let verdict = if self.log.has_reserve_of_producers() { Verdict::Next } else { verdict };
        self.log.append_checked(verdict, *header, body, self.epoch(), &self.config(), now_ms)
    }

    pub fn append_marker(
        &self,
        marker: Marker,
        transaction_version: i8,
        now_ms: i64,
    ) -> Result<Appended, ResponseError> {
        self.check_takes_batches(Acks::All)?;
        let Marker { producer_id, producer_epoch, .. } = marker;
        let ends_earlier_epoch = transaction_version >= FIRST_WITH_EPOCH_PER_TRANSACTION;
        // A late repeat must not end the next transaction. After the last epoch there is none.
        let is_repeat = ends_earlier_epoch
            && producer_epoch < i16::MAX
            && self.log.epoch_of_transaction(producer_id) == Some(producer_epoch);
        if is_repeat || self.log.check_producer_epoch(producer_id, producer_epoch).is_err() {
            return Err(ResponseError::InvalidProducerEpoch);
        }
        self.log.check_coordinator(&marker)?;
        let batch = marker.to_batch(self.config().timestamp_type, now_ms);
        let appended = self.append_unsequenced(&batch, now_ms).map_err(|error| error.code)?;
        // The other kind fences the writes of its transaction by its epoch, and is no reason to
        // doubt those of the next.
        if !ends_earlier_epoch {
            self.log.void_verifications(&marker);
        }
        Ok(appended)
    }
}
