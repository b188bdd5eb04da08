//! The requests that name topics.

use harness::Batch;
use harness::acls::*;
use harness::requests::{self, creatable, delete_records, delete_topics, list_offsets, topic_name};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{ApiKey::*, *};

use super::{Case, ORDERS, case};
use crate::suite::Session;

pub const CASES: &[Case] = &[
    case(Produce, &[(WRITE, ORDERS)], |session, label| {
        let request = session.produce("orders", [(0, Batch::of(["next"]).encode())]);
        session.ask_from(3, label, &request);
    }),
    case(Produce, &[(WRITE, topic("missing"))], |session, label| {
        session.ask_at(12, label, &requests::produce("missing", [(0, Batch::of(["a"]).encode())]));
    }),
    case(Fetch, &[(READ, ORDERS)], |session, label| {
        session.ask_at_each(label, &session.fetch("orders", [(0, 0), (1, 0)]));
    }),
    case(Fetch, &[(CLUSTER_ACTION, CLUSTER)], |session, label| {
        let request = session.fetch("orders", [(0, 0)]);
        session.ask_at(12, label, &request.clone().with_replica_id(BrokerId(7)));
        let state = ReplicaState::default().with_replica_id(BrokerId(7));
        session.ask(label, &request.with_replica_state(state));
    }),
    case(ListOffsets, &[(DESCRIBE, ORDERS)], |session, label| {
        session.ask_at_each(label, &list_offsets("orders", [(0, -1), (1, -1)]));
    }),
    case(Metadata, &[(DESCRIBE, ORDERS)], |session, label| {
        session.ask_at_each(label, &metadata("orders"));
        let by_id = MetadataRequestTopic::default().with_topic_id(session.topic_id("orders"));
        let request = MetadataRequest::default().with_topics(Some(vec![by_id.with_name(None)]));
        session.ask(label, &request.with_include_topic_authorized_operations(true));
    }),
    case(Metadata, &[(DESCRIBE, ORDERS)], |session, label| {
        let all = MetadataRequest::default().with_topics(None);
        session.ask(label, &all.with_include_topic_authorized_operations(true));
    }),
    case(
        Metadata,
        &[(DESCRIBE, topic("by-mention")), (CREATE, topic("by-mention"))],
        |it, label| {
            it.ask(label, &metadata("by-mention").with_include_topic_authorized_operations(true));
            it.settle();
        },
    ),
    case(Metadata, &[(DESCRIBE, topic("mentioned")), (CREATE, CLUSTER)], |session, label| {
        session.ask(label, &metadata("mentioned"));
        session.settle();
    }),
    case(Metadata, &[(DESCRIBE, CLUSTER)], |session, label| {
        let none = MetadataRequest::default().with_topics(Some(Vec::new()));
        session.ask_at(10, label, &none.with_include_cluster_authorized_operations(true));
    }),
    case(DescribeTopicPartitions, &[(DESCRIBE, ORDERS)], |session, label| {
        let named = describe_topic_partitions_request::TopicRequest::default();
        let request = DescribeTopicPartitionsRequest::default();
        session.ask(label, &request);
        session.ask(label, &request.with_topics(vec![named.with_name(topic_name("orders"))]));
    }),
    case(OffsetForLeaderEpoch, &[(DESCRIBE, ORDERS)], end_of_epoch),
    case(OffsetForLeaderEpoch, &[(CLUSTER_ACTION, CLUSTER)], end_of_epoch),
    case(DescribeProducers, &[(READ, ORDERS)], |session, label| {
        let named = describe_producers_request::TopicRequest::default();
        let named = named.with_name(topic_name("orders")).with_partition_indexes(vec![0, 1]);
        session.ask(label, &DescribeProducersRequest::default().with_topics(vec![named]));
    }),
    case(DeleteRecords, &[(DELETE, ORDERS)], |session, label| {
        session.ask_at_each(label, &delete_records("orders", [(0, 1), (1, 1)]));
    }),
    case(
        CreateTopics,
        &[(CREATE, topic("made")), (DESCRIBE_CONFIGS, topic("made"))],
        |it, label| {
            let request = requests::create_topics([creatable("made", 1, &[])]);
            it.ask(label, &request.with_validate_only(true));
        },
    ),
    case(CreateTopics, &[(CREATE, CLUSTER)], |session, label| {
        session.ask_at(2, label, &requests::create_topics([creatable("made", 1, &[])]));
    }),
    case(CreatePartitions, &[(ALTER, ORDERS)], |session, label| {
        let more = CreatePartitionsTopic::default().with_name(topic_name("orders")).with_count(2);
        let request = CreatePartitionsRequest::default().with_timeout_ms(60_000);
        session.ask(label, &request.with_topics(vec![more.with_assignments(None)]));
    }),
    case(DeleteTopics, &[(DELETE, topic("doomed-by-name"))], |session, label| {
        session.ask_at(5, label, &delete_topics(["doomed-by-name"]));
    }),
    case(DeleteTopics, &[(DELETE, topic("doomed-by-id"))], |session, label| {
        let state = DeleteTopicState::default().with_topic_id(session.topic_id("doomed-by-id"));
        session.ask(label, &delete_topics([]).with_topics(vec![state]));
    }),
    case(DeleteTopics, &[(DELETE, CLUSTER)], |session, label| {
        session.ask_at(1, label, &delete_topics(["doomed-too"]));
    }),
    case(DeleteTopics, &[(DESCRIBE, topic("missing"))], |session, label| {
        session.ask_at(5, label, &delete_topics(["missing"]));
    }),
];

fn metadata(name: &str) -> MetadataRequest {
    let named = MetadataRequestTopic::default().with_name(Some(topic_name(name)));
    MetadataRequest::default().with_topics(Some(vec![named]))
}

fn end_of_epoch(session: &mut Session, label: &str) {
    let named = OffsetForLeaderTopic::default().with_topic(topic_name("orders"));
    let named = named.with_partitions(vec![OffsetForLeaderPartition::default()]);
    session.ask_at_each(label, &OffsetForLeaderEpochRequest::default().with_topics(vec![named]));
}
