//! The requests of a transactional producer.

use anyhow::Result;
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    FindCoordinatorRequest, InitProducerIdRequest, TransactionalId,
};

use crate::requests::{text, topic_name};
use crate::{Batch, Client, wait_for};

const TRANSACTION_KEY: i8 = 1;

#[derive(Clone, Debug)]
pub struct Transactor {
    pub id: TransactionalId,
    pub producer_id: i64,
    pub epoch: i16,
}

impl Transactor {
    /// One that has not been given a producer id.
    pub fn named(id: &str) -> Self {
        Self { id: text(id).into(), producer_id: -1, epoch: -1 }
    }

    /// Takes over the id at a broker that is, or is about to be, its coordinator.
    pub fn start(client: &mut Client, id: &str) -> Result<Self> {
        let (newcomer, lookup) = (Self::named(id), FindCoordinatorRequest::default());
        let lookup = lookup.with_key_type(TRANSACTION_KEY).with_key(text(id));
        wait_for("the transaction coordinator", || {
            client.call(3, &lookup)?;
            let reply = client.call(4, &newcomer.init())?;
            Ok((reply.error_code == 0)
                .then(|| newcomer.at(reply.producer_id.0, reply.producer_epoch)))
        })
    }

    pub fn at(&self, producer_id: i64, epoch: i16) -> Self {
        Self { id: self.id.clone(), producer_id, epoch }
    }

    pub fn init(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(600_000)
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
    }

    /// As clients send it, up to version 3.
    pub fn add(&self, topics: &[(&str, &[i32])]) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer_id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(self.addition(topics).topics)
    }

    /// Part of what brokers send, from version 4.
    pub fn addition(&self, topics: &[(&str, &[i32])]) -> AddPartitionsToTxnTransaction {
        let topics = topics.iter().map(|(name, partitions)| {
            let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(name));
            topic.with_partitions(partitions.to_vec())
        });
        AddPartitionsToTxnTransaction::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_topics(topics.collect())
    }

    pub fn add_offsets(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group).into())
    }

    pub fn end(&self, commit: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer_id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(commit)
    }

    /// The batch as part of this producer's transaction.
    pub fn claim(&self, batch: Batch, sequence: i32) -> Batch {
        let mut batch = batch.producer(self.producer_id, self.epoch, sequence);
        batch.flags |= Batch::TRANSACTIONAL;
        batch
    }

    pub fn describe(&self) -> DescribeTransactionsRequest {
        DescribeTransactionsRequest::default().with_transactional_ids(vec![self.id.clone()])
    }

    /// Waits until the coordinator's description satisfies `is_reached`.
    pub fn await_state(
        &self,
        client: &mut Client,
        is_reached: impl Fn(&TransactionState) -> bool,
    ) -> Result<()> {
        wait_for("the transaction's state", || {
            let reply = client.call(0, &self.describe())?;
            Ok(is_reached(&reply.transaction_states[0]).then_some(()))
        })
    }
}
