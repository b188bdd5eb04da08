//! The requests that most tests need, and the client calls that wrap them.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest,
    FetchRequest, IncrementalAlterConfigsRequest, InitProducerIdRequest, ListOffsetsRequest,
    ProduceRequest, TopicName,
};
use kafka_protocol::protocol::StrBytes;

use crate::{Batch, Client, wait_for};

/// The newest version of Produce and of Fetch that names topics, where later ones use ids.
pub const LAST_VERSION_WITH_NAMES: i16 = 12;
/// As the type of a resource.
const BROKER: i8 = 4;
const TIMEOUT_MS: i32 = 60_000;

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// A topic with the broker's default replication factor.
pub fn creatable(name: &str, partitions: i32, settings: &[(&str, &str)]) -> CreatableTopic {
    let settings = settings.iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    });
    CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(partitions)
        .with_replication_factor(-1)
        .with_configs(settings.collect())
}

/// A topic with a partition for each list of replicas.
pub fn placed(name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) -> CreatableTopic {
    let assignments = (0..).zip(replicas).map(|(index, ids)| {
        CreatableReplicaAssignment::default()
            .with_partition_index(index)
            .with_broker_ids(ids.iter().map(|&id| id.into()).collect())
    });
    creatable(name, -1, settings).with_assignments(assignments.collect())
}

pub fn create_topics(topics: impl IntoIterator<Item = CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_topics(Vec::from_iter(topics)).with_timeout_ms(TIMEOUT_MS)
}

/// For versions up to 5, which list names.
pub fn grow_topic(name: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count);
    CreatePartitionsRequest::default()
        .with_topics(vec![topic.with_assignments(None)])
        .with_timeout_ms(TIMEOUT_MS)
}

pub fn delete_topics<'a>(names: impl IntoIterator<Item = &'a str>) -> DeleteTopicsRequest {
    let names = names.into_iter().map(topic_name).collect();
    DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(TIMEOUT_MS)
}

/// All before the given offset in each partition.
pub fn delete_records(
    topic: &str,
    offsets: impl IntoIterator<Item = (i32, i64)>,
) -> DeleteRecordsRequest {
    let partitions = offsets.into_iter().map(|(index, offset)| {
        DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset)
    });
    let topic = DeleteRecordsTopic::default()
        .with_name(topic_name(topic))
        .with_partitions(partitions.collect());
    DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

/// Sets some of the settings that all brokers share.
pub fn set_cluster(settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    set(BROKER, "", settings)
}

pub fn set_group(group: &str, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    const GROUP: i8 = 32;
    set(GROUP, group, settings)
}

/// Sets some of a resource's settings, and leaves the others.
fn set(resource_type: i8, name: &str, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    let settings = settings.iter().map(|(name, value)| {
        AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(resource_type)
        .with_resource_name(text(name))
        .with_configs(settings.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

/// With `acks=all`, the given bytes for each partition.
pub fn produce(topic: &str, batches: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
    let partitions = batches.into_iter().map(|(index, records)| {
        PartitionProduceData::default().with_index(index).with_records(Some(records))
    });
    let topic = TopicProduceData::default()
        .with_name(topic_name(topic))
        .with_partition_data(partitions.collect());
    ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

/// With no session and no wait, up to 1 MiB from each partition at its offset.
pub fn fetch(topic: &str, offsets: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    let partitions = offsets.into_iter().map(|(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20)
    });
    let topic =
        FetchTopic::default().with_topic(topic_name(topic)).with_partitions(partitions.collect());
    FetchRequest::default().with_topics(vec![topic])
}

/// A consumer's look-up of a timestamp in each partition.
pub fn list_offsets(
    topic: &str,
    times: impl IntoIterator<Item = (i32, i64)>,
) -> ListOffsetsRequest {
    let partitions = times.into_iter().map(|(index, timestamp)| {
        ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp)
    });
    let topic = ListOffsetsTopic::default()
        .with_name(topic_name(topic))
        .with_partitions(partitions.collect());
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

/// As an idempotent producer without transactions sends it.
pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(i32::MAX)
}

/// The error can be downcast to a `kafka_protocol::ResponseError`.
pub(crate) fn check(error_code: i16) -> Result<()> {
    error_code.err().map_or(Ok(()), |error| Err(error.into()))
}

impl Client {
    /// Returns once every partition has a leader, which in Kafka is after the reply.
    pub fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<()> {
        let partitions = self.create(creatable(name, partitions, settings))?;
        self.await_leaders(name, partitions)
    }

    /// Returns the number of partitions, and does not wait for their leaders.
    pub fn create(&mut self, topic: CreatableTopic) -> Result<i32> {
        let topic = self.call(7, &create_topics([topic]))?.topics.remove(0);
        check(topic.error_code)
            .with_context(|| format!("{}: {:?}", topic.name.0, topic.error_message))?;
        Ok(topic.num_partitions)
    }

    pub fn grow_topic(&mut self, name: &str, count: i32) -> Result<()> {
        check(self.call(3, &grow_topic(name, count))?.results[0].error_code)?;
        self.await_leaders(name, count)
    }

    pub fn set_topic(&mut self, name: &str, settings: &[(&str, &str)]) -> Result<()> {
        const TOPIC: i8 = 2;
        check(self.call(1, &set(TOPIC, name, settings))?.responses[0].error_code)
    }

    /// Returns the error code.
    pub fn set_broker(&mut self, id: i32, settings: &[(&str, &str)]) -> Result<i16> {
        Ok(self.call(1, &set(BROKER, &id.to_string(), settings))?.responses[0].error_code)
    }

    pub fn set_cluster(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        check(self.call(1, &set_cluster(settings))?.responses[0].error_code)
    }

    pub fn set_group(&mut self, group: &str, settings: &[(&str, &str)]) -> Result<()> {
        let reply = self.call(1, &set_group(group, settings))?.responses.remove(0);
        check(reply.error_code).with_context(|| format!("{:?}", reply.error_message))
    }

    /// Waits until the first `partitions` partitions of a topic answer requests.
    pub fn await_leaders(&mut self, topic: &str, partitions: i32) -> Result<()> {
        let request = list_offsets(topic, (0..partitions).map(|partition| (partition, -1)));
        wait_for("the partitions' leaders", || {
            let reply = self.call(7, &request)?;
            Ok(reply.topics[0].partitions.iter().all(|found| found.error_code == 0).then_some(()))
        })
    }

    /// A new producer id. Kafka has none to give until its first block of them arrives.
    pub fn producer_id(&mut self) -> Result<i64> {
        wait_for("a producer id", || {
            let reply = self.call(4, &init_producer_id())?;
            Ok((reply.error_code == 0).then_some(reply.producer_id.0))
        })
    }

    /// Appends a batch with `acks=all` and returns its base offset.
    pub fn produce(&mut self, topic: &str, partition: i32, batch: &Batch) -> Result<i64> {
        let request = produce(topic, [(partition, batch.encode())]);
        let reply = self.call(LAST_VERSION_WITH_NAMES, &request)?;
        let appended = &reply.responses[0].partition_responses[0];
        check(appended.error_code).map(|()| appended.base_offset)
    }

    /// Every batch from the one that holds `offset` up to the high watermark.
    pub fn consume(&mut self, topic: &str, partition: i32, mut offset: i64) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        loop {
            let reply = self.call(LAST_VERSION_WITH_NAMES, &fetch(topic, [(partition, offset)]))?;
            let fetched = &reply.responses[0].partitions[0];
            check(fetched.error_code)?;
            if offset >= fetched.high_watermark {
                return Ok(batches);
            }
            batches.extend(Batch::parse_all(fetched.records.as_ref().context("null records")?)?);
            let next_offset = batches.last().map_or(offset, Batch::next_offset);
            ensure!(next_offset > offset, "no batch at {offset}, below the high watermark");
            offset = next_offset;
        }
    }
}
