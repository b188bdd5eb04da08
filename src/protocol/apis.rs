//! The one table of what is served, and to whom. ApiVersions answers from it, and the framing and
//! the dispatcher enforce it.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::AclOperation::*;
use super::BadRequest;
use super::Needs::{self, *};
use super::ResourceType::*;
use crate::types::limits::{MAX_LIST_REQUEST_BYTES as LIST, MAX_PLAIN_REQUEST_BYTES as PLAIN};

#[derive(Debug)]
pub struct Api {
    pub key: ApiKey,
    pub advertised: RangeInclusive<i16>,
    pub served: RangeInclusive<i16>,
    /// Applies besides `socket.request.max.bytes`.
    pub max_frame_bytes: usize,
    pub needs: Needs,
}

/// Write is for a group's dead-letter topic.
const ALTERING_CONFIGS: Needs = Rights(&[
    (AlterConfigs, Topic),
    (AlterConfigs, Group),
    (AlterConfigs, Cluster),
    (Write, Topic),
]);

/// In the order of their keys, with the versions of a Kafka 4.4 broker.
pub const APIS: &[Api] = &[
    // librdkafka before 2.11.1 stops compressing unless it sees v0.
    Api {
        key: ApiKey::Produce,
        advertised: 0..=13,
        served: 3..=13,
        max_frame_bytes: usize::MAX,
        needs: Rights(&[(Write, Topic), (Write, TransactionalId)]),
    },
    Api::new(ApiKey::Fetch, 4..=18, LIST, Rights(&[(Read, Topic), (ClusterAction, Cluster)])),
    // Burrow sends v0 without asking what is advertised.
    Api {
        served: 0..=11,
        ..Api::new(
            ApiKey::ListOffsets,
            1..=11,
            LIST,
            Rights(&[(Describe, Topic), (ClusterAction, Cluster)]),
        )
    },
    Api::new(
        ApiKey::Metadata,
        0..=13,
        LIST,
        Rights(&[(Describe, Topic), (Create, Topic), (Create, Cluster), (Describe, Cluster)]),
    ),
    Api::new(ApiKey::OffsetCommit, 2..=10, LIST, Rights(&[(Read, Group), (Read, Topic)])),
    Api::new(ApiKey::OffsetFetch, 1..=10, LIST, Rights(&[(Describe, Group), (Describe, Topic)])),
    Api::new(
        ApiKey::FindCoordinator,
        0..=6,
        LIST,
        Rights(&[(Describe, Group), (Describe, TransactionalId), (ClusterAction, Cluster)]),
    ),
    Api::new(ApiKey::JoinGroup, 0..=9, LIST, Rights(&[(Read, Group)])),
    Api::new(ApiKey::Heartbeat, 0..=4, PLAIN, Rights(&[(Read, Group)])),
    Api::new(ApiKey::LeaveGroup, 0..=5, LIST, Rights(&[(Read, Group)])),
    Api::new(ApiKey::SyncGroup, 0..=5, LIST, Rights(&[(Read, Group)])),
    Api::new(ApiKey::DescribeGroups, 0..=6, LIST, Rights(&[(Describe, Group)])),
    Api::new(ApiKey::ListGroups, 0..=5, PLAIN, Rights(&[(Describe, Cluster), (Describe, Group)])),
    Api::new(ApiKey::SaslHandshake, 0..=1, PLAIN, Nothing),
    Api::new(ApiKey::ApiVersions, 0..=5, PLAIN, Nothing),
    Api::new(
        ApiKey::CreateTopics,
        2..=7,
        LIST,
        Rights(&[(Create, Cluster), (Create, Topic), (DescribeConfigs, Topic)]),
    ),
    Api::new(
        ApiKey::DeleteTopics,
        1..=6,
        LIST,
        Rights(&[(Delete, Cluster), (Delete, Topic), (Describe, Topic)]),
    ),
    Api::new(ApiKey::DeleteRecords, 0..=2, LIST, Rights(&[(Delete, Topic)])),
    // The schema has a v6, which Kafka marks unstable and does not offer.
    Api::new(
        ApiKey::InitProducerId,
        0..=5,
        PLAIN,
        Rights(&[(Write, TransactionalId), (IdempotentWrite, Cluster), (Write, Topic)]),
    ),
    Api::new(
        ApiKey::OffsetForLeaderEpoch,
        2..=4,
        LIST,
        Rights(&[(ClusterAction, Cluster), (Describe, Topic)]),
    ),
    Api::new(
        ApiKey::AddPartitionsToTxn,
        0..=5,
        LIST,
        Rights(&[(Write, TransactionalId), (Write, Topic), (ClusterAction, Cluster)]),
    ),
    Api::new(
        ApiKey::AddOffsetsToTxn,
        0..=4,
        PLAIN,
        Rights(&[(Write, TransactionalId), (Read, Group)]),
    ),
    Api::new(ApiKey::EndTxn, 0..=5, PLAIN, Rights(&[(Write, TransactionalId)])),
    Api::new(
        ApiKey::WriteTxnMarkers,
        1..=2,
        LIST,
        Rights(&[(Alter, Cluster), (ClusterAction, Cluster)]),
    ),
    Api::new(
        ApiKey::TxnOffsetCommit,
        0..=6,
        LIST,
        Rights(&[(Write, TransactionalId), (Read, Group), (Read, Topic)]),
    ),
    Api::new(ApiKey::DescribeAcls, 1..=3, LIST, OnCluster(Describe)),
    Api::new(ApiKey::CreateAcls, 1..=3, LIST, OnCluster(Alter)),
    Api::new(ApiKey::DeleteAcls, 1..=3, LIST, OnCluster(Alter)),
    Api::new(
        ApiKey::DescribeConfigs,
        1..=4,
        LIST,
        Rights(&[(DescribeConfigs, Topic), (DescribeConfigs, Group), (DescribeConfigs, Cluster)]),
    ),
    Api::new(ApiKey::AlterConfigs, 0..=2, LIST, ALTERING_CONFIGS),
    Api::new(ApiKey::AlterReplicaLogDirs, 1..=2, LIST, OnCluster(Alter)),
    Api::new(ApiKey::DescribeLogDirs, 1..=5, LIST, OnCluster(Describe)),
    Api::new(ApiKey::SaslAuthenticate, 0..=2, LIST, Nothing),
    Api::new(ApiKey::CreatePartitions, 0..=3, LIST, Rights(&[(Alter, Topic)])),
    Api::new(ApiKey::CreateDelegationToken, 1..=3, PLAIN, Rights(&[(CreateTokens, User)])),
    // Only a token's owner and renewers may, whatever the ACLs say.
    Api::new(ApiKey::RenewDelegationToken, 1..=2, PLAIN, Nothing),
    Api::new(ApiKey::ExpireDelegationToken, 1..=2, PLAIN, Nothing),
    Api::new(
        ApiKey::DescribeDelegationToken,
        1..=3,
        PLAIN,
        Rights(&[(Describe, DelegationToken), (DescribeTokens, User)]),
    ),
    Api::new(ApiKey::DeleteGroups, 0..=3, LIST, Rights(&[(Delete, Group)])),
    Api::new(ApiKey::ElectLeaders, 0..=2, LIST, OnCluster(Alter)),
    Api::new(ApiKey::IncrementalAlterConfigs, 0..=1, LIST, ALTERING_CONFIGS),
    Api::new(ApiKey::AlterPartitionReassignments, 0..=1, LIST, OnCluster(Alter)),
    Api::new(ApiKey::ListPartitionReassignments, 0..=0, LIST, OnCluster(Describe)),
    Api::new(ApiKey::OffsetDelete, 0..=0, LIST, Rights(&[(Delete, Group), (Read, Topic)])),
    Api::new(ApiKey::DescribeClientQuotas, 0..=1, PLAIN, OnCluster(DescribeConfigs)),
    Api::new(ApiKey::AlterClientQuotas, 0..=1, LIST, OnCluster(AlterConfigs)),
    Api::new(ApiKey::DescribeUserScramCredentials, 0..=0, LIST, OnCluster(Describe)),
    Api::new(ApiKey::AlterUserScramCredentials, 0..=0, LIST, OnCluster(Alter)),
    Api::new(ApiKey::DescribeQuorum, 0..=2, PLAIN, OnCluster(Describe)),
    Api::new(ApiKey::UpdateFeatures, 0..=2, PLAIN, OnCluster(Alter)),
    Api::new(
        ApiKey::DescribeCluster,
        0..=2,
        PLAIN,
        Rights(&[(Describe, Cluster), (Alter, Cluster)]),
    ),
    Api::new(ApiKey::DescribeProducers, 0..=0, LIST, Rights(&[(Read, Topic)])),
    Api::new(ApiKey::UnregisterBroker, 0..=0, PLAIN, OnCluster(Alter)),
    Api::new(
        ApiKey::DescribeTransactions,
        0..=0,
        LIST,
        Rights(&[(Describe, TransactionalId), (Describe, Topic)]),
    ),
    Api::new(ApiKey::ListTransactions, 0..=2, LIST, Rights(&[(Describe, TransactionalId)])),
    Api::new(
        ApiKey::ConsumerGroupHeartbeat,
        0..=1,
        LIST,
        Rights(&[(Read, Group), (Describe, Topic)]),
    ),
    Api::new(
        ApiKey::ConsumerGroupDescribe,
        0..=1,
        LIST,
        Rights(&[(Describe, Group), (Describe, Topic)]),
    ),
    Api::new(ApiKey::ListConfigResources, 0..=1, PLAIN, OnCluster(DescribeConfigs)),
    Api::new(ApiKey::DescribeTopicPartitions, 0..=0, LIST, Rights(&[(Describe, Topic)])),
    Api::new(ApiKey::ShareGroupHeartbeat, 1..=1, LIST, Rights(&[(Read, Group), (Describe, Topic)])),
    Api::new(
        ApiKey::ShareGroupDescribe,
        1..=1,
        LIST,
        Rights(&[(Describe, Group), (Describe, Topic)]),
    ),
    Api::new(ApiKey::ShareFetch, 1..=2, LIST, Rights(&[(Read, Group), (Read, Topic)])),
    Api::new(ApiKey::ShareAcknowledge, 1..=2, LIST, Rights(&[(Read, Group), (Read, Topic)])),
    Api::new(ApiKey::AddRaftVoter, 0..=1, PLAIN, OnCluster(Alter)),
    Api::new(ApiKey::RemoveRaftVoter, 0..=0, PLAIN, OnCluster(Alter)),
    Api::new(
        ApiKey::StreamsGroupHeartbeat,
        0..=1,
        LIST,
        Rights(&[(Read, Group), (Describe, Topic), (Create, Topic), (Create, Cluster)]),
    ),
    Api::new(
        ApiKey::StreamsGroupDescribe,
        0..=1,
        LIST,
        Rights(&[(Describe, Group), (Describe, Topic)]),
    ),
    Api::new(
        ApiKey::DescribeShareGroupOffsets,
        0..=1,
        LIST,
        Rights(&[(Describe, Group), (Describe, Topic)]),
    ),
    Api::new(ApiKey::AlterShareGroupOffsets, 0..=0, LIST, Rights(&[(Read, Group), (Read, Topic)])),
    Api::new(
        ApiKey::DeleteShareGroupOffsets,
        0..=0,
        LIST,
        Rights(&[(Delete, Group), (Read, Topic)]),
    ),
    Api::new(ApiKey::StreamsGroupTopologyDescriptionUpdate, 0..=0, LIST, Rights(&[(Read, Group)])),
    Api::new(ApiKey::UnregisterController, 0..=0, PLAIN, OnCluster(Alter)),
];

/// Served to brokers, and not advertised.
pub const SHARE_STATE_APIS: &[Api] = &[
    Api::new(ApiKey::InitializeShareGroupState, 0..=0, LIST, Rights(&[(ClusterAction, Cluster)])),
    Api::new(ApiKey::ReadShareGroupState, 0..=0, LIST, Rights(&[(ClusterAction, Cluster)])),
    Api::new(ApiKey::WriteShareGroupState, 0..=1, LIST, Rights(&[(ClusterAction, Cluster)])),
    Api::new(ApiKey::DeleteShareGroupState, 0..=0, LIST, Rights(&[(ClusterAction, Cluster)])),
    Api::new(ApiKey::ReadShareGroupStateSummary, 0..=1, LIST, Rights(&[(ClusterAction, Cluster)])),
];

impl Api {
    const fn new(
        key: ApiKey,
        served: RangeInclusive<i16>,
        max_frame_bytes: usize,
        needs: Needs,
    ) -> Self {
        Self { key, advertised: *served.start()..=*served.end(), served, max_frame_bytes, needs }
    }

    pub fn find(key: i16) -> Result<&'static Self, BadRequest> {
        let mut served = APIS.iter().chain(SHARE_STATE_APIS);
        served.find(|api| api.key as i16 == key).ok_or(BadRequest::UnknownApi { key })
    }
}
