//! What the leader of a partition asks before a transaction's first write to it, so that no write
//! lands outside a transaction, where no marker would ever end it.

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Addition, Partitions, Producer, Protocol, attempt};
use crate::coordinator::operations::at_seat;
use crate::coordinator::peers::{self, Question};
use crate::coordinator::{InternalTopic, Machine, Seat, Turn};
use crate::protocol::ApiError;
use crate::shard::Shard;
use crate::types::ProducerId;

#[derive(Clone)]
pub struct Enlistment {
    pub transactional_id: StrBytes,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    /// Under KIP-890 the partitions are added. Otherwise the client must have added them.
    pub adds: bool,
}

/// The partitions that are not in the transaction, or why none could be.
type Outcome = Result<Partitions, ResponseError>;

/// At the coordinator, which must be this broker.
pub async fn add_partitions(shard: &Rc<Shard>, id: &StrBytes, addition: Addition) -> Outcome {
    attempt(shard, id, move |transactions, id, turn| transactions.add(id, &addition, turn)).await
}

pub fn outcome_for(outcome: &Outcome, topic: &str, index: i32) -> Result<(), ResponseError> {
    let lacking = outcome.as_ref().map_err(|&error| error)?.get(topic);
    if lacking.is_some_and(|it| it.contains(&index)) { Err(TransactionAbortable) } else { Ok(()) }
}

/// A result for each partition, in the codes of Produce. One that the client has not added gets
/// TRANSACTION_ABORTABLE, which older versions must turn into INVALID_TXN_STATE.
pub async fn enlist(
    shard: &Rc<Shard>,
    enlistment: &Enlistment,
    partitions: Vec<(Arc<str>, i32)>,
) -> Vec<Result<(), ApiError>> {
    let mut wanted = Partitions::new();
    for (topic, index) in &partitions {
        wanted.entry(topic.clone()).or_default().insert(*index);
    }
    let outcome = ask_coordinator(shard, enlistment, wanted).await;
    let each = partitions.iter().map(|(topic, index)| outcome_for(&outcome, topic, *index));
    each.map(|result| result.map_err(for_producers)).collect()
}

fn for_producers(error: ResponseError) -> ApiError {
    match error {
        ProducerFenced => InvalidProducerEpoch.into(),
        TransactionAbortable
        | InvalidProducerIdMapping
        | InvalidRequest
        | PolicyViolation
        | UnknownServerError => error.into(),
        // The one code on which every producer sends the batch again as it is.
        _ => ApiError::new(
            NotEnoughReplicas,
            format!("The transaction's coordinator cannot vouch for the batch now ({error})."),
        ),
    }
}

async fn ask_coordinator(
    shard: &Rc<Shard>,
    enlistment: &Enlistment,
    partitions: Partitions,
) -> Outcome {
    let &Enlistment { ref transactional_id, producer_id, producer_epoch, adds } = enlistment;
    let addition = Addition {
        producer: Producer { id: producer_id, epoch: producer_epoch },
        partitions,
        protocol: adds.then_some(Protocol::EpochPerTransaction),
    };
    let coordinator = InternalTopic::Transactions.leader(shard, transactional_id)?;
    if coordinator == shard.config().node_id {
        return add_partitions(shard, transactional_id, addition).await;
    }
    let inquiry = Inquiry(transactional_id.clone(), addition);
    peers::ask(shard, coordinator, inquiry).await.unwrap_or(Err(NetworkException))
}

/// Like [`crate::coordinator::run`], with the operation's records inside a producer's transaction.
/// The further errors are those of [`enlist`].
pub fn run_in_transaction<M, T, O>(
    shard: &Rc<Shard>,
    key: &str,
    enlistment: Enlistment,
    operation: O,
) -> impl Future<Output = Result<T, ResponseError>> + use<M, T, O>
where
    M: Machine,
    T: Send + 'static,
    O: FnOnce(&mut M, &mut Turn<M>) -> T + Send + 'static,
{
    let for_committers = |error: ApiError| match error.code {
        NotEnoughReplicas => CoordinatorLoadInProgress,
        NotLeaderOrFollower => NotCoordinator,
        code => code,
    };
    at_seat(shard, key, async move |seat: Rc<Seat<M>>| {
        let (shard, replica) = (&seat.shard, &seat.replica);
        let (id, epoch) = (enlistment.producer_id, enlistment.producer_epoch);
        let guard = replica.guard(id, epoch).map_err(for_committers)?;
        let asks = enlistment.adds || shard.config().verifies_transactional_writes;
        if asks && guard.needs_verification() {
            let own = vec![(M::TOPIC.name().into(), replica.log.id().index)];
            enlist(shard, &enlistment, own).await.remove(0).map_err(for_committers)?;
        }
        seat.ready().await?;
        if asks {
            replica.check_guard(&guard).map_err(for_committers)?;
        } else {
            replica.guard(id, epoch).map_err(for_committers)?;
        }
        let reply = seat.turn_for(Some((id, epoch)), operation)?;
        seat.committed().await.map(|()| reply)
    })
}

/// An addition, with its transactional id, for a coordinator on another broker.
pub struct Inquiry(StrBytes, Addition);

impl Question for Inquiry {
    type Request = AddPartitionsToTxnRequest;
    type Answer = Outcome;

    const VERSION: i16 = 5;

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.0.len() + super::state::list_bytes(&self.1.partitions)
    }

    fn request(questions: Vec<Self>) -> Self::Request {
        let transactions = questions.into_iter().map(|Self(id, addition)| {
            let topics = addition.partitions.into_iter().map(|(name, indexes)| {
                AddPartitionsToTxnTopic::default()
                    .with_name(StrBytes::from(name.to_string()).into())
                    .with_partitions(indexes.into_iter().collect())
            });
            AddPartitionsToTxnTransaction::default()
                .with_transactional_id(id.into())
                .with_producer_id(addition.producer.id.0.into())
                .with_producer_epoch(addition.producer.epoch)
                .with_verify_only(addition.protocol.is_none())
                .with_topics(topics.collect())
        });
        AddPartitionsToTxnRequest::default().with_transactions(transactions.collect())
    }

    fn answers(response: AddPartitionsToTxnResponse) -> Vec<Outcome> {
        let outcomes = response.results_by_transaction.into_iter().map(|transaction| {
            let mut lacking = Partitions::new();
            for topic in transaction.topic_results {
                for partition in topic.results_by_partition {
                    match ResponseError::try_from_code(partition.partition_error_code) {
                        None => {}
                        Some(TransactionAbortable) => {
                            let indexes = lacking.entry(topic.name.as_str().into()).or_default();
                            indexes.insert(partition.partition_index);
                        }
                        Some(error) => return Err(error),
                    }
                }
            }
            Ok(lacking)
        });
        outcomes.collect()
    }
}
