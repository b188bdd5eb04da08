//! The batches of a transaction. The first for each partition waits for the coordinator to say that
//! the partition is in the transaction or, under KIP-890, to add it.
//!
//! The connection waits too, so that no later batch overtakes this one.

use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use kafka_protocol::ResponseError;

use super::append::append;
use super::check::TransactionalWrite;
use super::{Responses, Terms, Write};
use crate::coordinator::transaction::{Enlistment, enlist};
use crate::protocol::ApiError;
use crate::protocol::produce::{PartitionResponse, ProduceRequest};
use crate::replication::Guard;
use crate::runtime;
use crate::shard::{OwnersAsOf, PerShard, Shard};
use crate::types::{PartitionId, ProducerId};

const FIRST_WITH_TRANSACTION_ABORTABLE: i16 = 11;
const FIRST_THAT_ADDS_PARTITIONS: i16 = 12;

/// Returns once the batches are queued at their shards, with the wait for their commits.
pub async fn start(
    shard: &Rc<Shard>,
    produce: &ProduceRequest,
    version: i16,
    writes: Vec<TransactionalWrite>,
    terms: Terms,
    refusals: &mut Responses,
) -> LocalBoxFuture<'static, Responses> {
    let adds = version >= FIRST_THAT_ADDS_PARTITIONS;
    let guards = match enlistment(produce, adds, &writes) {
        Ok(enlistment) => verify(shard, &enlistment, &writes, terms.owners).await,
        Err(error) => vec![Err(error); writes.len()],
    };
    let (mut verified, mut put_off, count) =
        (PerShard::default(), PerShard::default(), writes.len());
    for ((write, owner, _), guard) in writes.into_iter().zip(guards) {
        match guard {
            Ok(guard) => verified.push(owner, (write, guard), count),
            Err(mut error) => {
                if error.code.is_retriable() {
                    put_off.push(
                        owner,
                        (write.partition, write.batch.header.producer_id, error.code),
                        count,
                    );
                } else if error.code == ResponseError::TransactionAbortable
                    && version < FIRST_WITH_TRANSACTION_ABORTABLE
                {
                    let message = "The partition is not in the transaction.";
                    error = ApiError::new(ResponseError::InvalidTxnState, message);
                }
                refusals.push((write.place, PartitionResponse::rejected(error)));
            }
        }
    }
    shard.await_owners(terms.owners, &mut put_off, |&(partition, ..)| partition).await;
    put_off.send(shard, |shard, refused| ready(note_refusals(&shard, refused))).await;
    shard.await_owners(terms.owners, &mut verified, |(write, _)| write.partition).await;
    let written = verified.send(shard, move |shard, verified| {
        let (writes, guards): (Vec<Write>, Vec<Guard>) = verified.into_iter().unzip();
        let appending = append(&shard, writes, terms, |replica, batch, turn| {
            replica.append_guarded(batch, &guards[turn], adds, terms.acks, terms.now_ms)
        });
        appending.committed()
    });
    written.boxed_local()
}

fn enlistment(
    produce: &ProduceRequest,
    adds: bool,
    writes: &[TransactionalWrite],
) -> Result<Enlistment, ApiError> {
    let transactional_id = produce.transactional_id.clone();
    let transactional_id =
        transactional_id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
    let producer = |(write, ..): &TransactionalWrite| {
        (write.batch.header.producer_id, write.batch.header.producer_epoch)
    };
    let (producer_id, producer_epoch) = producer(&writes[0]);
    if writes.iter().any(|write| producer(write) != (producer_id, producer_epoch)) {
        let message = "A request's transactional batches must share a producer id and epoch.";
        return Err(ApiError::new(ResponseError::InvalidProducerIdMapping, message));
    }
    Ok(Enlistment { transactional_id, producer_id, producer_epoch, adds })
}

/// A guard for each write that may be appended.
async fn verify(
    shard: &Rc<Shard>,
    enlistment: &Enlistment,
    writes: &[TransactionalWrite],
    owners: OwnersAsOf,
) -> Vec<Result<Guard, ApiError>> {
    let Enlistment { producer_id, producer_epoch, adds, .. } = *enlistment;
    let mut sorted = PerShard::default();
    for (turn, (write, owner, _)) in writes.iter().enumerate() {
        sorted.push(*owner, (turn, write.partition), writes.len());
    }
    shard.await_owners(owners, &mut sorted, |&(_, partition)| partition).await;
    let guarding = sorted.send(shard, move |shard, partitions| {
        let guard = |partition| shard.replica(partition)?.guard(producer_id, producer_epoch);
        ready(Vec::from_iter(partitions.into_iter().map(|(turn, id)| (turn, guard(id)))))
    });
    let mut guards = guarding.await;
    guards.sort_unstable_by_key(|&(turn, _)| turn);
    let mut guards: Vec<_> = guards.into_iter().map(|(_, guard)| guard).collect();
    if !adds && !shard.config().verifies_transactional_writes {
        return guards;
    }

    let (first, partitions): (Vec<_>, Vec<(Arc<str>, i32)>) = (guards.iter_mut().zip(writes))
        .filter(|(guard, _)| guard.as_ref().is_ok_and(Guard::needs_verification))
        .map(|(guard, (write, _, topic))| (guard, (topic.clone(), write.partition.index)))
        .unzip();
    if !partitions.is_empty() {
        for (guard, result) in first.into_iter().zip(enlist(shard, enlistment, partitions).await) {
            *guard = result.and(guard.clone());
        }
    }
    guards
}

fn note_refusals(shard: &Shard, refused: Vec<(PartitionId, ProducerId, ResponseError)>) -> Vec<()> {
    let now_ms = runtime::wall_clock_ms();
    for (partition, producer, error) in refused {
        shard
            .replica(partition)
            .iter()
            .for_each(|replica| replica.note_unverified(producer, error, now_ms));
    }
    Vec::new()
}
