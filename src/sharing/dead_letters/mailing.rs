//! Getting a batch of letters committed: through a mailbox on this broker, and by Produce on another.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use crate::coordinator::peers::{self, Question};
use crate::protocol::TopicKey;
use crate::record::{RequestBudget, ValidBatch};
use crate::replication::{Acks, Commit};
use crate::runtime;
use crate::shard::Shard;
use crate::types::PartitionId;
use crate::types::limits::SHARE_COMMIT_TIMEOUT_MS;

pub struct Mailing {
    partition: PartitionId,
    batch: Bytes,
}

impl Mailing {
    pub fn new(partition: PartitionId, batch: &ValidBatch) -> Self {
        Self { partition, batch: [&batch.header.to_bytes()[..], &batch.body].concat().into() }
    }

    pub async fn send(self, shard: &Rc<Shard>) -> Result<()> {
        let PartitionId { topic, index } = self.partition;
        let route = shard.route(&TopicKey::Id(topic))?;
        let (leader, owner) =
            (route.topic.partitions[index as usize].leader, route.locate(index)?.1);
        let outcome = if leader == shard.config().node_id {
            shard.call(owner, async move |shard: Rc<Shard>| self.append(&shard).await).await
        } else {
            let answer = peers::ask(shard, leader, self).await;
            answer.with_context(|| format!("its partition {index} has no leader that answers"))?
        };
        outcome.with_context(|| format!("its partition {index} refuses the letters"))
    }

    async fn append(self, shard: &Shard) -> Result<(), ResponseError> {
        let (replica, now_ms) = (shard.replica(self.partition)?, runtime::wall_clock_ms());
        let batch = shard.validator.borrow_mut().validate(
            self.batch,
            &replica.config(),
            Self::VERSION,
            now_ms,
            &mut RequestBudget::default(),
        );
        let batch = batch.map_err(|rejection| rejection.error.code)?;
        let appended = replica.append(&batch, Acks::All, now_ms).map_err(|error| error.code)?;
        shard.count_traffic(self.partition.topic, |traffic| {
            traffic.produced_bytes += batch.header.size() as u64;
            traffic.produced_records += batch.header.record_count as u64;
        });
        let deadline = runtime::now() + Duration::from_millis(SHARE_COMMIT_TIMEOUT_MS);
        Commit::new(replica, appended).wait(Acks::All, Some(deadline)).await
    }
}

impl Question for Mailing {
    type Request = ProduceRequest;
    type Answer = Result<(), ResponseError>;

    const VERSION: i16 = 13;

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.batch.len()
    }

    fn request(questions: Vec<Self>) -> ProduceRequest {
        let topics = questions.into_iter().map(|Self { partition, batch }| {
            let data = PartitionProduceData::default()
                .with_index(partition.index)
                .with_records(Some(batch));
            TopicProduceData::default()
                .with_topic_id(partition.topic.0)
                .with_partition_data(vec![data])
        });
        ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(SHARE_COMMIT_TIMEOUT_MS as i32)
            .with_topic_data(topics.collect())
    }

    fn answers(response: ProduceResponse) -> Vec<Self::Answer> {
        let partitions = response.responses.into_iter().flat_map(|it| it.partition_responses);
        partitions
            .map(|it| ResponseError::try_from_code(it.error_code).map_or(Ok(()), Err))
            .collect()
    }
}
