//! The one table of what is served. ApiVersions answers from it and the framing enforces it.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::BadRequest;
use crate::types::limits::{MAX_LIST_REQUEST_BYTES, MAX_PLAIN_REQUEST_BYTES};

#[derive(Debug)]
pub struct Api {
    pub key: ApiKey,
    pub advertised: RangeInclusive<i16>,
    pub served: RangeInclusive<i16>,
    /// Applies besides `socket.request.max.bytes`.
    pub max_frame_bytes: usize,
}

/// In the order of their keys, with the versions of a Kafka 4.4 broker.
pub const APIS: &[Api] = &[
    // librdkafka before 2.11.1 stops compressing unless it sees v0.
    Api { key: ApiKey::Produce, advertised: 0..=13, served: 3..=13, max_frame_bytes: usize::MAX },
    Api::new(ApiKey::Fetch, 4..=18, MAX_LIST_REQUEST_BYTES),
    // Burrow sends v0 without asking what is advertised.
    Api { served: 0..=11, ..Api::new(ApiKey::ListOffsets, 1..=11, MAX_LIST_REQUEST_BYTES) },
    Api::new(ApiKey::Metadata, 0..=13, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::OffsetCommit, 2..=10, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::OffsetFetch, 1..=10, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::FindCoordinator, 0..=6, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::JoinGroup, 0..=9, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::Heartbeat, 0..=4, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::LeaveGroup, 0..=5, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::SyncGroup, 0..=5, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DescribeGroups, 0..=6, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ListGroups, 0..=5, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::ApiVersions, 0..=5, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::CreateTopics, 2..=7, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DeleteTopics, 1..=6, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DeleteRecords, 0..=2, MAX_LIST_REQUEST_BYTES),
    // The schema has a v6, which Kafka marks unstable and does not offer.
    Api::new(ApiKey::InitProducerId, 0..=5, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::OffsetForLeaderEpoch, 2..=4, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AddPartitionsToTxn, 0..=5, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AddOffsetsToTxn, 0..=4, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::EndTxn, 0..=5, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::WriteTxnMarkers, 1..=2, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::TxnOffsetCommit, 0..=6, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DescribeConfigs, 1..=4, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AlterConfigs, 0..=2, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AlterReplicaLogDirs, 1..=2, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DescribeLogDirs, 1..=5, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::CreatePartitions, 0..=3, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DeleteGroups, 0..=3, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ElectLeaders, 0..=2, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::IncrementalAlterConfigs, 0..=1, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AlterPartitionReassignments, 0..=1, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ListPartitionReassignments, 0..=0, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::OffsetDelete, 0..=0, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::DescribeQuorum, 0..=2, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::DescribeCluster, 0..=2, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::DescribeProducers, 0..=0, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::UnregisterBroker, 0..=0, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::DescribeTransactions, 0..=0, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ListTransactions, 0..=2, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ConsumerGroupHeartbeat, 0..=1, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ConsumerGroupDescribe, 0..=1, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::ListConfigResources, 0..=1, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::DescribeTopicPartitions, 0..=0, MAX_LIST_REQUEST_BYTES),
    Api::new(ApiKey::AddRaftVoter, 0..=1, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::RemoveRaftVoter, 0..=0, MAX_PLAIN_REQUEST_BYTES),
    Api::new(ApiKey::UnregisterController, 0..=0, MAX_PLAIN_REQUEST_BYTES),
];

impl Api {
    const fn new(key: ApiKey, served: RangeInclusive<i16>, max_frame_bytes: usize) -> Self {
        Self { key, advertised: *served.start()..=*served.end(), served, max_frame_bytes }
    }

    pub fn find(key: i16) -> Result<&'static Self, BadRequest> {
        APIS.iter().find(|api| api.key as i16 == key).ok_or(BadRequest::UnknownApi { key })
    }
}
